//! Reading a table through an inverted index.
//!
//! The index has the same snapshot as the table. So a row that the search is sure of needs no test,
//! and if none of its columns is wanted, it is not read at all.

use std::sync::Arc;

use tarn_catalog::IntoSql;
use tarn_mvcc::Entry;
use tarn_plan::{InvertedAccess, Scan};
use tarn_types::{Error, Result, err};

use super::{Execution, Operator, SeqScan};
use crate::table::RowId;
use crate::table::inverted::Matches;

pub(crate) struct InvertedScan {
    scan: Arc<Scan>,
    state: State,
    tally_place: usize,
    /// A copy of the current row. A filter may run for long, and a read in the engine must not.
    stored: Vec<u8>,
}

enum State {
    Unopened,
    Searching {
        matches: Box<Matches>,
        reads_rows: bool,
    },
    /// The search has turned out to be no narrower than the table.
    ReadingAll(Box<SeqScan>),
}

impl InvertedScan {
    pub fn new(scan: Arc<Scan>) -> InvertedScan {
        InvertedScan { scan, state: State::Unopened, tally_place: 0, stored: Vec::new() }
    }

    fn open(&mut self, ex: &mut Execution) -> Result<State> {
        let scan = self.scan.clone();
        let access = scan.inverted().ok_or_else(unusable)?;
        let Some(matches) = ex.search(&scan, access)? else {
            return Ok(State::ReadingAll(Box::new(SeqScan::new(scan))));
        };
        self.tally_place =
            ex.tally.start(&ex.context, scan.source.table.indexes[access.index].oid, true);
        if let Some(trusting) = access.trusting.as_ref().filter(|_| matches.is_exact()) {
            self.scan = trusting.clone();
        }
        let Scan { filter, wanted, wants_system_columns, .. } = &*self.scan;
        let reads_rows = filter.is_some()
            || *wants_system_columns
            || wanted.iter().any(|columns| !columns.is_empty());
        Ok(State::Searching { matches: Box::new(matches), reads_rows })
    }
}

fn unusable() -> Error {
    Error::internal("an index is not usable")
}

impl Operator for InvertedScan {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        loop {
            match &mut self.state {
                State::Unopened if !ex.passes(&self.scan.gate)? => return Ok(false),
                State::Unopened => self.state = self.open(ex)?,
                State::ReadingAll(rows) => return rows.next(ex),
                State::Searching { matches, reads_rows } => {
                    let Some(row) = matches.next()? else { return Ok(false) };
                    ex.tally.add_rows(self.tally_place, 1);
                    if !*reads_rows || ex.load_found(&self.scan, row, &mut self.stored)? {
                        return Ok(true);
                    }
                }
            }
        }
    }
}

impl Execution {
    /// Starts a search. Returns `None` if any row of the table may pass.
    pub(super) fn search(
        &mut self,
        scan: &Scan,
        access: &InvertedAccess,
    ) -> Result<Option<Matches>> {
        let source = &scan.source;
        let mut searches = Vec::new();
        for term in &access.terms {
            let inversion = source.table.indexes[access.index].columns[term.column].inversion;
            let argument = self.eval(&term.argument)?;
            searches.push(inversion.ok_or_else(unusable)?.search(
                term.test,
                &argument,
                &*self.context,
            )?);
        }
        let parts: Vec<_> =
            access.terms.iter().map(|term| term.column as u8).zip(&searches).collect();
        let space = source.storage.indexes[access.index].ok_or_else(unusable)?;
        Matches::open(self.context.clone(), source.when.view(&self.view)?.clone(), space, &parts)
    }

    /// Reads a row that an index has found into `stored`, and then [loads](Self::load) it.
    pub(super) fn load_found(
        &mut self,
        scan: &Scan,
        row: RowId,
        stored: &mut Vec<u8>,
    ) -> Result<bool> {
        let source = &scan.source;
        let key = row.key();
        let stamps = source.when.view(&self.view)?.get(source.storage.rows, &key, |entry| {
            entry.value.clone_into(stored);
            entry.stamps
        });
        let Some(stamps) = stamps.sql()? else {
            let table = &source.table.name;
            return Err(err!(INDEX_CORRUPTED, "an index of \"{table}\" points to a missing row"));
        };
        self.load(scan, Entry { key: &key, value: stored, stamps })
    }
}
