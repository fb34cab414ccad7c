//! Auto-parameterization: running a simple query with the plan of an earlier query that had the
//! same normalized text.
//!
//! A statement is parameterized only if its plan does not depend on its values: it finds its row by
//! a unique key, or it inserts. Whenever the parameterized statement might behave differently from
//! the text, as when a literal is invalid, the text is parsed after all.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use tarn_bind::{Command, Signature};
use tarn_plan::{Expr, Op, Program, Step};
use tarn_types::{Result, Type, Value};

use super::Session;
use super::normalize::NormalizedQuery;
use super::perform::Output;
use crate::client::Client;
use crate::exec::Execution;
use crate::transaction::{Context, Prepared};
use crate::utility::Tag;

const ENTRIES_MAX: usize = 256;
/// The memory that a session's parameterized statements may take together. A short text can have
/// large constants.
const BYTES_MAX: usize = 1 << 20;

/// What a session knows of each normalized text that it has run.
#[derive(Default)]
pub(super) struct ParameterizedStatements(HashMap<String, CacheEntry>);

enum CacheEntry {
    /// The text has come once. A text that never comes again is not worth binding twice.
    Seen,
    Unfit,
    Parameterized(Arc<ParameterizedStatement>),
}

struct ParameterizedStatement {
    prepared: Prepared,
    /// The types of the literals.
    types: Vec<Type>,
    /// The expressions that the planner would have folded, given the literals, and might have
    /// failed on.
    constants: Vec<Expr>,
    bytes: usize,
}

impl ParameterizedStatements {
    /// Notes a query, and parameterizes it if it has come before. The query must have just been
    /// bound, so that its locks are held.
    pub fn learn(&mut self, normalized: NormalizedQuery, context: &Context) {
        let entry = match self.0.get(&normalized.text) {
            None => CacheEntry::Seen,
            Some(CacheEntry::Seen) => ParameterizedStatement::new(&normalized, context)
                .map_or(CacheEntry::Unfit, |statement| CacheEntry::Parameterized(statement.into())),
            Some(CacheEntry::Unfit | CacheEntry::Parameterized(_)) => return,
        };
        if self.0.len() == ENTRIES_MAX
            || (matches!(entry, CacheEntry::Parameterized(_)) && self.bytes() > BYTES_MAX)
        {
            self.0.clear();
        }
        self.0.insert(normalized.text, entry);
    }

    fn bytes(&self) -> usize {
        let bytes = |entry: &CacheEntry| match entry {
            CacheEntry::Parameterized(parameterized) => parameterized.bytes,
            CacheEntry::Seen | CacheEntry::Unfit => 0,
        };
        self.0.values().map(bytes).sum()
    }
}

impl ParameterizedStatement {
    fn new(normalized: &NormalizedQuery, context: &Context) -> Option<ParameterizedStatement> {
        let [statement] = tarn_bind::parse(&normalized.text).ok()?.try_into().ok()?;
        let types: Vec<_> = normalized.literals.iter().map(|literal| literal.0).collect();
        let declared = types.iter().map(|&ty| Some(ty).filter(|&ty| ty != Type::UNKNOWN));
        let impure_calls = context.impure_calls.load(Relaxed);
        let prepared = Prepared::new(context, statement, Signature::of_client(declared.collect()))
            .ok()?
            .compacted();
        // A literal such as 'now'::date changes its meaning, and an interval's depends on its column.
        let is_interval = |ty: &Type| ty.element().unwrap_or(*ty) == Type::INTERVAL;
        if context.impure_calls.load(Relaxed) != impure_calls
            || prepared.parameter_types.iter().any(is_interval)
        {
            return None;
        }
        let bound = prepared.last_bound();
        let mut constants = Vec::new();
        match &bound.command {
            Command::Transaction(_) => {}
            Command::Query(program)
                if !bound.binds_each_run
                    && !program.wants_arguments
                    && suits_all_values(program)
                    && prepared.bytes() <= BYTES_MAX / 16 =>
            {
                program
                    .queries()
                    .flat_map(|query| query.exprs())
                    .for_each(|expr| find_constants(expr, &mut constants));
            }
            _ => return None,
        }
        Some(ParameterizedStatement { bytes: prepared.bytes(), prepared, types, constants })
    }

    /// Turns a query's literals into parameter values. Returns `None` if a literal has another type
    /// or is invalid, so that the text raises its own error.
    fn arguments(
        &self,
        normalized: &NormalizedQuery,
        context: &Arc<Context>,
    ) -> Option<Vec<Value>> {
        normalized.literals.iter().map(|literal| &literal.0).eq(&self.types).then_some(())?;
        let literals = normalized.literals.iter().zip(&self.prepared.parameter_types);
        let values: Vec<_> = literals
            .map(|((_, text), ty)| ty.parse(text, &**context).ok())
            .collect::<Option<_>>()?;
        if !self.constants.is_empty() {
            let view = context.transaction.newest_view();
            let program = Arc::new(Program::of_slots(0));
            let mut execution = Execution::new(context.clone(), view, program, values.clone());
            self.constants
                .iter()
                .try_for_each(|constant| execution.eval(constant).ok().map(drop))?;
        }
        Some(values)
    }
}

fn suits_all_values(program: &Program) -> bool {
    let is_fixed = |step: &Step| match step {
        Step::Scan(scan) => scan.index.as_ref().is_some_and(|index| index.is_single),
        Step::Values(_)
        | Step::Filter(_)
        | Step::Compute(_)
        | Step::Limit(_)
        | Step::Lock(_)
        | Step::Modify(_) => true,
        _ => false,
    };
    program.subqueries.is_empty() && program.query.plan.steps().all(is_fixed)
}

fn find_constants(expr: &Expr, found: &mut Vec<Expr>) {
    if !expr.is_constant() {
        expr.args.iter().for_each(|arg| find_constants(arg, found));
    } else if !expr.is_leaf() && expr.parts().any(|part| matches!(part.op, Op::Parameter(_))) {
        found.push(expr.clone());
    }
}

impl Session {
    /// Runs a query as a parameterized statement. Returns `None` if the text has to be parsed.
    pub(super) fn run_parameterized(
        &mut self,
        sql: &str,
        normalized: &NormalizedQuery,
        client: &mut dyn Client,
    ) -> Result<Option<Tag>> {
        let Some(CacheEntry::Parameterized(parameterized)) =
            self.parameterized.0.get(&normalized.text)
        else {
            return Ok(None);
        };
        let parameterized = parameterized.clone();
        self.start_statement(&sql.into())?;
        let prepared = &parameterized.prepared;
        let context = self.context_for(&parameterized.prepared.statement)?;
        if !prepared.is_current(&context)? {
            self.parameterized.0.remove(&normalized.text);
            return Ok(None);
        }
        let Some(arguments) = parameterized.arguments(normalized, &context) else {
            return Ok(None);
        };
        let bound = prepared.last_bound();
        bound.columns.iter().try_for_each(|columns| client.columns(columns))?;
        let columns = bound.columns.as_deref().unwrap_or_default();
        let output = &mut Output { client, context: &context, columns, buffered: None };
        self.perform(prepared, &bound, arguments, output).map(Some)
    }
}
