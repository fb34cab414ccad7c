//! Loading a lake table from files without making rows of them.

use tarn_plan::{Action, Expr, Plan, Step};
use tarn_types::Result;

use super::modify::Modifier;
use super::{Execution, Input, Operator, Running};
use crate::lake::FileColumns;
use crate::table::Writer;

/// Returns the files and their columns, if the values are just those of every row of some files.
fn file_columns(plan: &Plan, values: &[Expr]) -> Option<FileColumns> {
    let (scan, computed) = match (&plan.step, plan.inputs.first().map(|input| &input.step)) {
        (Step::Scan(scan), _) => (scan, &[][..]),
        (Step::Compute(exprs), Some(Step::Scan(scan))) => (scan, &exprs[..]),
        _ => return None,
    };
    let table = &scan.source.table;
    if table.lake.as_ref().is_none_or(|spec| spec.listing.is_none())
        || scan.filter.is_some()
        || scan.gate.is_some()
        || computed.iter().any(|(_, expr)| expr.as_slot().is_none())
    {
        return None;
    }
    let position = |value: &Expr| {
        let slot = value.as_slot()?;
        let copied = computed.iter().find(|(computed, _)| *computed == slot);
        scan.source.position_of(copied.map_or(Some(slot), |(_, expr)| expr.as_slot())?)
    };
    let positions = values.iter().map(position).collect::<Option<_>>()?;
    Some(FileColumns { table: table.clone(), positions })
}

impl Running {
    /// Loads a query's whole result directly, and returns its number of rows. Returns `None`, having
    /// done nothing, if the rows must be loaded one by one.
    pub fn load_directly(&self, writer: &mut Writer) -> Result<Option<u64>> {
        let Execution { program, profile, .. } = &self.execution;
        let is_plain = program.writes.is_empty() && profile.is_none();
        let source = is_plain.then(|| file_columns(&program.query.plan, &program.query.outputs));
        source.flatten().map_or(Ok(None), |source| writer.load_files(&source))
    }
}

/// An INSERT that tries a direct load first.
struct DirectInsert {
    modifier: Modifier,
    source: Option<FileColumns>,
    /// How many of the loaded rows have yet to be counted, if the load was direct.
    uncounted: Option<u64>,
}

pub(super) fn open(modifier: Modifier, plan: &Plan, ex: &Execution) -> Input {
    let modify = &modifier.modify;
    let source = match &modify.action {
        Action::Insert(values, None) => file_columns(&plan.inputs[0], values),
        _ => None,
    };
    if source.is_none()
        || ex.program.reads_written_rows()
        || ex.profile.is_some()
        || modify.policies.is_some()
        || !modify.checks.is_empty()
    {
        return Box::new(modifier);
    }
    Box::new(DirectInsert { modifier, source, uncounted: None })
}

impl Operator for DirectInsert {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        if let Some(source) = self.source.take() {
            let target = &self.modifier.modify.target;
            crate::table::check_storage(&target.table, &target.storage)?;
            self.uncounted = self.modifier.writer.load_files(&source)?;
        }
        match &mut self.uncounted {
            None => self.modifier.next(ex),
            Some(0) => self.modifier.writer.finish().map(|()| false),
            Some(rows) => {
                *rows -= 1;
                Ok(true)
            }
        }
    }
}
