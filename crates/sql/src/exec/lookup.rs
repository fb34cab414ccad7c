//! Finding the rows that have a key, in an input that has no index on it.
//!
//! A correlated subquery or a recursive query repeats such a search many times. The first few
//! searches scan the input. After that the input is read into a hash table, which lasts for the
//! statement.

use std::sync::Arc;

use tarn_plan::{Lookup, Plan};
use tarn_types::{Result, Value};

use super::spill::{HashTable, HashTableBuilder};
use super::{Execution, Input, Operator};

/// Building the table costs about as much as this many scans.
const SCANS_MAX: u32 = 3;

/// What a statement remembers of an input whose rows are the same on every run.
pub(super) enum ReusedInput {
    Scanned(u32),
    Hashed(Arc<HashTable>),
}

pub(super) struct LookupScan {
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

impl LookupScan {
    pub fn new(input: &Plan, lookup: Arc<Lookup>) -> LookupScan {
        LookupScan { lookup, input: Some(input.clone()), wanted: Vec::new(), search: Search::Done }
    }

    fn begin(&mut self, input: &Plan, ex: &mut Execution) -> Result<Search> {
        ex.eval_into(self.lookup.keys.iter().map(|(wanted, _)| wanted), &mut self.wanted)?;
        if self.wanted.iter().any(Value::is_null) {
            return Ok(Search::Done);
        }
        let state = match ex.reused_inputs.remove(&input.number).unwrap_or(ReusedInput::Scanned(0))
        {
            ReusedInput::Scanned(SCANS_MAX) => {
                ReusedInput::Hashed(Arc::new(self.build(input, ex)?))
            }
            ReusedInput::Scanned(count) => ReusedInput::Scanned(count + 1),
            state => state,
        };
        let search = match &state {
            ReusedInput::Hashed(table) => table
                .first(&self.wanted)?
                .map_or(Search::Done, |row| Search::Table(table.clone(), row)),
            _ => Search::Scan(ex.open(input)?),
        };
        ex.reused_inputs.insert(input.number, state);
        Ok(search)
    }

    fn build(&self, input: &Plan, ex: &mut Execution) -> Result<HashTable> {
        let mut table = HashTableBuilder::new(ex.connection(), "a hash table");
        let mut key = Vec::new();
        let mut rows = ex.open(input)?;
        while rows.next(ex)? {
            ex.eval_into(self.lookup.keys.iter().map(|(_, key)| key), &mut key)?;
            table.insert(&key, ex.save(&self.lookup.carried))?;
        }
        table.finish()
    }
}

impl Operator for LookupScan {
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
                table.restore(*row, &self.lookup.carried, &mut ex.slots)?;
                match table.after(*row, &self.wanted)? {
                    Some(next) => *row = next,
                    None => self.search = Search::Done,
                }
                Ok(true)
            }
        }
    }
}
