//! Finding the rows that have a key, in an input that has no index on it.
//!
//! A correlated subquery or a recursive query does so again and again. The first few times the
//! input is scanned. After that it is read into a hash table, which lasts for the statement.

use std::sync::Arc;

use tarn_types::{Result, SqlState, Value};

use super::buffer::HashTable;
use super::{Execution, Input, Operator};
use crate::plan::{Lookup, Plan};

/// Building the table costs about as much as this many scans.
const SCANS_MAX: u32 = 3;

/// What is kept of an input whose rows are the same on every run.
pub(super) enum Kept {
    Scanned(u32),
    Hashed(Arc<HashTable>),
    TooLarge,
}

pub(super) struct Finder {
    lookup: Arc<Lookup>,
    /// `None` once the search has begun.
    input: Option<Plan>,
    wanted: Vec<Value>,
    search: Search,
}

enum Search {
    Done,
    Scan(Input),
    Table(Arc<HashTable>, usize),
}

impl Finder {
    pub fn new(input: &Plan, lookup: Arc<Lookup>) -> Finder {
        Finder { lookup, input: Some(input.clone()), wanted: Vec::new(), search: Search::Done }
    }

    fn begin(&mut self, input: &Plan, ex: &mut Execution) -> Result<Search> {
        ex.eval_into(self.lookup.keys.iter().map(|(wanted, _)| wanted), &mut self.wanted)?;
        if self.wanted.iter().any(Value::is_null) {
            return Ok(Search::Done);
        }
        let state = match ex.kept_tables.remove(&input.number).unwrap_or(Kept::Scanned(0)) {
            Kept::Scanned(SCANS_MAX) => match self.build(input, ex) {
                Err(error) if error.code == SqlState::OUT_OF_MEMORY => Kept::TooLarge,
                table => Kept::Hashed(Arc::new(table?)),
            },
            Kept::Scanned(count) => Kept::Scanned(count + 1),
            state => state,
        };
        let search = match &state {
            Kept::Hashed(table) => table
                .first(&self.wanted)
                .map_or(Search::Done, |row| Search::Table(table.clone(), row)),
            _ => Search::Scan(ex.open(input)?),
        };
        ex.kept_tables.insert(input.number, state);
        Ok(search)
    }

    fn build(&self, input: &Plan, ex: &mut Execution) -> Result<HashTable> {
        let (mut table, mut key) = (HashTable::new(ex, "a hash table"), Vec::new());
        let mut rows = ex.open(input)?;
        while rows.next(ex)? {
            ex.eval_into(self.lookup.keys.iter().map(|(_, key)| key), &mut key)?;
            table.insert(&key, &self.lookup.carried, ex)?;
        }
        Ok(table)
    }
}

impl Operator for Finder {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        ex.context.check()?;
        if let Some(input) = self.input.take() {
            self.search = self.begin(&input, ex)?;
        }
        match &mut self.search {
            Search::Done => Ok(false),
            Search::Scan(rows) => {
                'rows: while rows.next(ex)? {
                    for ((_, key), wanted) in self.lookup.keys.iter().zip(&self.wanted) {
                        if ex.eval(key)? != *wanted {
                            continue 'rows;
                        }
                    }
                    return Ok(true);
                }
                Ok(false)
            }
            Search::Table(table, row) => {
                table.rows.restore(*row, &self.lookup.carried, ex);
                match table.after(*row) {
                    Some(next) => *row = next,
                    None => self.search = Search::Done,
                }
                Ok(true)
            }
        }
    }
}
