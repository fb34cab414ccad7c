//! Reading a cached view.

use std::sync::Arc;

use tarn_catalog::{Budget, IntoSql};
use tarn_mvcc::View;
use tarn_plan::CachedScan;
use tarn_types::{Result, Value};

use super::{Execution, Operator, Running};
use crate::transaction::Caller;

/// The key that the rows of a view are cached under.
#[derive(PartialEq, Eq, Hash)]
struct CacheKey {
    definitions: Arc<[u8]>,
    formats: Arc<str>,
    /// Set only if the view calls functions, whose bodies depend on the caller.
    caller: Option<Caller>,
}

#[derive(Default)]
pub(super) struct CachedRows {
    count: usize,
    /// The values of all the rows, end to end.
    values: Vec<Value>,
}

pub(super) struct CachedReader {
    scan: Arc<CachedScan>,
    /// The number of the reader's step.
    number: usize,
    rows: Option<Arc<CachedRows>>,
    next: usize,
    /// Yields the rows after `rows`, if there are too many for the cache.
    rest: Option<Box<(Running, Budget)>>,
}

impl CachedReader {
    pub fn new(scan: Arc<CachedScan>, number: usize, ex: &Execution) -> CachedReader {
        let rows = ex.cached_rows.get(&number).cloned();
        CachedReader { scan, number, rows, next: 0, rest: None }
    }

    fn fetch(&mut self, ex: &mut Execution) -> Result<Arc<CachedRows>> {
        let context = &ex.context;
        let caller = self.scan.calls_functions.then(|| context.caller()).transpose()?;
        let key = CacheKey {
            definitions: self.scan.definitions.clone(),
            formats: context.formats(),
            caller,
        };
        let mut is_hit = true;
        let compute = |view: View, _: &CacheKey| {
            is_hit = false;
            context.purely(&view.clone(), || self.collect(view, ex))
        };
        let rows = context.transaction.derive(&ex.view, key, compute).sql()??;
        context.connection.cluster.0.cache_uses.count(&self.scan.view, is_hit);
        if self.rest.is_none() {
            ex.cached_rows.insert(self.number, rows.clone());
        }
        Ok(rows)
    }

    fn collect(&mut self, view: View, ex: &Execution) -> Result<(CachedRows, usize)> {
        let context = ex.context.clone();
        let program = self.scan.program.clone();
        let mut running = Running::new(Execution::new(context, view, program, Vec::new()));
        let mut budget = Budget::new(&ex.context.connection.memory, "the rows of a cached view");
        let bytes_max = ex.context.engine().value_cache_bytes() / 2;
        let mut rows = CachedRows::default();
        let mut row = Vec::new();
        while running.next(&mut row)? {
            let fits = budget.add_row(&row).is_ok() && budget.bytes() <= bytes_max;
            rows.values.append(&mut row);
            rows.count += 1;
            if !fits {
                running.execution.view.mark_uncacheable();
                self.rest = Some(Box::new((running, budget)));
                return Ok((rows, 0));
            }
        }
        rows.values.shrink_to_fit();
        Ok((rows, budget.bytes() + self.scan.definitions.len()))
    }
}

impl Operator for CachedReader {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        ex.context.check()?;
        if self.rows.is_none() {
            self.rows = Some(self.fetch(ex)?);
        }
        let slots = &self.scan.slots;
        if let Some(rows) = self.rows.as_ref().filter(|rows| self.next < rows.count) {
            ex.restore(slots, rows.values[self.next * slots.len()..].iter().cloned());
            self.next += 1;
            return Ok(true);
        }
        let mut row = Vec::new();
        let exists = self.rest.as_mut().map_or(Ok(false), |rest| rest.0.next(&mut row))?;
        ex.restore(slots, row);
        Ok(exists)
    }
}
