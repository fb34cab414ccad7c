//! Cached views in plans, and which programs are pure enough for a cache.

use std::collections::BTreeSet;
use std::sync::Arc;
use tarn_types::writing_types;

use tarn_catalog::Relation;
use tarn_types::{Error, Result, Volatility};

use super::Step;
use super::program::Program;
use super::scan::When;
use crate::expr::{Callee, Expr, Op, Slot};

/// Reads all the rows of a view, from the cache if it has them.
pub struct CachedScan {
    pub view: Arc<Relation>,
    pub slots: Vec<Slot>,
    /// The view's query, planned alone so that its result serves every statement.
    pub program: Arc<Program>,
    /// All that the program was bound to. A statement binds to the newest definitions, whatever its
    /// snapshot, so the definitions are part of the result's cache key and not among its inputs.
    pub definitions: Arc<[u8]>,
    /// A function runs with its caller's privileges.
    pub calls_functions: bool,
}

impl CachedScan {
    /// `tables` are the relations that the program uses, the view aside.
    pub fn new<'a>(
        view: &'a Arc<Relation>,
        slots: Vec<Slot>,
        program: Arc<Program>,
        tables: impl Iterator<Item = &'a Arc<Relation>>,
    ) -> Result<CachedScan> {
        let tables: Vec<_> = tables.chain([view]).collect();
        let mut spaces = Vec::new();
        let mut nested = Vec::new();
        for step in program.steps() {
            match step {
                Step::Scan(scan) => spaces.push(scan.source.storage.rows),
                Step::CachedScan(scan) => nested.extend_from_slice(&scan.definitions),
                _ => {}
            }
        }
        // The order of scans is the planner's choice.
        spaces.sort_unstable();
        let mut functions: Vec<_> = (program.calls())
            .filter_map(
                |(callee, _)| {
                    if let Callee::Sql(function) = callee { Some(function) } else { None }
                },
            )
            .collect();
        functions.sort_unstable_by_key(|function| function.oid);
        let is_caller =
            |step: &Step| matches!(step, Step::CachedScan(scan) if scan.calls_functions);
        let calls_functions = !functions.is_empty() || program.steps().any(is_caller);
        // A definition names a user's type by its OID, which stays the same when the type changes.
        let parts = program.queries().flat_map(|query| query.exprs()).flat_map(Expr::parts);
        let types: BTreeSet<_> = parts
            .filter(|part| !part.ty.is_built_in())
            .map(|part| part.ty.transient_id())
            .collect();
        writing_types(|| serde_json::to_writer(&mut nested, &(tables, spaces, functions, types)))
            .map_err(|error| Error::internal(error.to_string()))?;
        Ok(CachedScan {
            view: view.clone(),
            slots,
            program,
            definitions: nested.into(),
            calls_functions,
        })
    }
}

impl Program {
    /// Names something besides its tables and the session's formats that the result depends on.
    ///
    /// An impurity that depends on a value, such as a cast of the text `today`, shows only when the
    /// program runs.
    pub fn impurity(&self) -> Option<String> {
        if let Some(write) = self.write() {
            return Some(write.to_owned());
        }
        let impure_step = self.steps().find_map(|step| match step {
            Step::System(scan) => Some(scan.table.name),
            Step::Scan(scan) if !matches!(scan.source.when, When::Now) => Some("tarn.as_of()"),
            Step::Scan(scan) if scan.source.table.is_transient() => {
                Some(match scan.source.table.name.as_str() {
                    "read_csv" => "read_csv()",
                    "read_json" => "read_json()",
                    _ => "read_parquet()",
                })
            }
            Step::Scan(scan) if scan.wants_system_columns => Some("a system column"),
            _ => None,
        });
        let is_impure = |(callee, call): &(&Callee, &Expr)| match callee {
            Callee::Session(_) => true,
            _ if callee.volatility() == Volatility::Volatile => true,
            Callee::Builtin(function) => {
                matches!(
                    (function.name, call.args.len()),
                    ("now" | "transaction_timestamp", 0) | ("age", 1)
                )
            }
            Callee::Sql(_) => false,
        };
        let impure_call = || Some(format!("{}()", self.calls().find(is_impure)?.0.name()));
        impure_step.map(str::to_owned).or_else(impure_call)
    }

    /// Returns whether the program reads a catalog, or calls a function that may read any table.
    pub fn may_look_beyond_its_tables(&self) -> bool {
        self.calls().any(|(callee, _)| !matches!(callee, Callee::Builtin(_)))
            || self.steps().any(|step| matches!(step, Step::System(_) | Step::CachedScan(_)))
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.queries().flat_map(|query| query.plan.steps())
    }

    pub fn calls(&self) -> impl Iterator<Item = (&Callee, &Expr)> {
        let parts = self.queries().flat_map(|query| query.exprs()).flat_map(Expr::parts);
        parts.filter_map(|part| match &part.op {
            Op::Call(callee, _) | Op::Quantified { test: callee, .. } => Some((callee, part)),
            _ => None,
        })
    }
}
