//! The constraints that span rows and are checked late: foreign keys and deferrable unique keys.
//!
//! A write only queues an event. The event is handled at the end of its statement, or at the commit
//! if the constraint is deferred. The writes of a foreign key's action add to the same queue, so a
//! cascade of any depth needs no stack.

mod foreign_key;
mod unique;

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use parking_lot::{Mutex, MutexGuard};
use tarn_catalog::{Budget, Constraint, ConstraintKind, IntoSql, KeyAction, Name, Oid, Timing};
use tarn_plan::is_identical;
use tarn_types::{Result, Value, bail};

pub(crate) use self::foreign_key::validate;
use super::evaluator::RowEvaluator;
use crate::table::{RowId, all_columns, decode};
use crate::transaction::{Context, Mark, Participant, ParticipantKind};

/// What a transaction has yet to check.
#[derive(Default)]
struct Checks {
    /// The events of the running statement, and of the statements that called it.
    immediate: Vec<ConstraintEvent>,
    deferred: Vec<ConstraintEvent>,
    /// The positions of the deferred events that SET CONSTRAINTS has handled. A rollback can make
    /// them pending again.
    settled: Vec<usize>,
    modes: DeferralModes,
    budget: Option<Budget>,
}

/// What SET CONSTRAINTS has said: whether all constraints, and each named one, are deferred.
#[derive(Clone, Default)]
struct DeferralModes {
    all: Option<bool>,
    named: HashMap<Oid, bool>,
}

/// The state of the checks at a savepoint.
#[derive(Default)]
struct ChecksMark {
    deferred: usize,
    settled: usize,
    modes: DeferralModes,
}

/// A write that a constraint has yet to check or act on.
#[derive(Clone)]
struct ConstraintEvent {
    /// The table that has the constraint.
    table: Oid,
    constraint: Oid,
    /// The table that was written.
    written: Oid,
    change: KeyChange,
}

#[derive(Clone)]
enum KeyChange {
    /// A row has a new key. The check uses whatever the row holds when its turn comes.
    Row(RowId),
    /// A parent's row has lost this key. After an update, the values of the new key follow those of
    /// the old.
    Key(Box<[Value]>),
}

impl Checks {
    fn mark(&self) -> ChecksMark {
        ChecksMark {
            deferred: self.deferred.len(),
            settled: self.settled.len(),
            modes: self.modes.clone(),
        }
    }

    fn rollback_to(&mut self, mark: &ChecksMark) {
        self.immediate.clear();
        self.deferred.truncate(mark.deferred);
        self.settled.truncate(mark.settled);
        self.modes = mark.modes.clone();
    }

    fn unsettled(&self) -> impl Iterator<Item = (usize, &ConstraintEvent)> {
        let settled: HashSet<_> = self.settled.iter().copied().collect();
        self.deferred.iter().enumerate().filter(move |(at, _)| !settled.contains(at))
    }

    fn is_deferred(&self, constraint: &Constraint) -> bool {
        let mode = self.modes.named.get(&constraint.oid).copied().or(self.modes.all);
        constraint.timing != Timing::NotDeferrable
            && mode.unwrap_or(constraint.timing == Timing::InitiallyDeferred)
    }

    fn push(&mut self, event: ConstraintEvent, is_deferred: bool, context: &Context) -> Result<()> {
        let budget = self
            .budget
            .get_or_insert_with(|| Budget::new(&context.connection.memory, "pending key checks"));
        budget.add(size_of::<ConstraintEvent>())?;
        if let KeyChange::Key(values) = &event.change {
            budget.add_row(values)?;
        }
        if is_deferred { &mut self.deferred } else { &mut self.immediate }.push(event);
        Ok(())
    }
}

#[derive(Default)]
struct PendingChecks(Mutex<Checks>);

impl Participant for PendingChecks {
    fn kind() -> ParticipantKind {
        ParticipantKind::Constraints
    }

    fn mark(&self) -> Option<Mark> {
        Some(Box::new(self.0.lock().mark()))
    }

    fn rollback_to(&self, _: &Context, mark: Option<&Mark>) {
        let mark = mark.and_then(|mark| mark.downcast_ref());
        self.0.lock().rollback_to(mark.unwrap_or(&ChecksMark::default()));
    }

    /// Handles all the deferred events. Their checks only read, so they add no more events.
    fn before_commit(&self, context: &Arc<Context>) -> Result<()> {
        let checks = std::mem::take(&mut *self.0.lock());
        let mut locked_keys = foreign_key::LockedKeys::default();
        checks.unsettled().try_for_each(|(_, event)| handle(context, event, &mut locked_keys))
    }

    fn after_end(&self, _: &Context) {
        *self.0.lock() = Checks::default();
    }
}

fn checks(context: &Context) -> MutexGuard<'_, Checks> {
    context.join::<PendingChecks>().0.lock()
}

/// Returns the position in the queue at which the events of a statement that starts now will begin.
pub(crate) fn statement_start(context: &Context) -> usize {
    context.joined::<PendingChecks>().map_or(0, |pending| pending.0.lock().immediate.len())
}

/// Returns whether a write to a table awaits a deferred check.
pub(crate) fn has_deferred_checks(context: &Context, table: Oid) -> bool {
    context.joined::<PendingChecks>().is_some_and(|pending| {
        pending.0.lock().unsettled().any(|(_, event)| event.written == table)
    })
}

/// Queues the checks and actions that the insert, update or delete of a row calls for.
pub(crate) fn note_write(
    evaluator: &RowEvaluator,
    row: RowId,
    old: Option<&[Value]>,
    new: Option<&[Value]>,
) -> Result<()> {
    let RowEvaluator { context, table, table_exprs, .. } = evaluator;
    let differs = |columns: &[usize]| match (old, new) {
        (Some(old), Some(new)) => columns.iter().any(|&at| old[at] != new[at]),
        _ => true,
    };
    let is_off = |key: Oid| {
        table.disabled_keys.contains(&key) || context.connection.settings.lock().is_replica()
    };
    let push = |owner, constraint: &Constraint, change, may_wait| {
        if constraint.foreign_key().is_some() && is_off(constraint.oid) {
            return Ok(());
        }
        let event = ConstraintEvent {
            table: owner,
            constraint: constraint.oid,
            written: table.oid,
            change,
        };
        let mut checks = checks(context);
        let is_deferred = may_wait && checks.is_deferred(constraint);
        checks.push(event, is_deferred, context)
    };
    for (child, constraint) in &table_exprs.children {
        let (Some(key), Some(old)) = (constraint.foreign_key(), old) else { continue };
        let columns = &key.parent_columns;
        // A key that is equal but written differently, such as 2.50 for 2.5, cascades too.
        let is_rewritten =
            |new: &[Value]| columns.iter().any(|&at| !is_identical(&old[at], &new[at]));
        if new.is_none_or(is_rewritten) && !columns.iter().any(|&at| old[at].is_null()) {
            let rows = [old].into_iter().chain(new);
            let values = rows.flat_map(|row| columns.iter().map(|&at| row[at].clone()));
            let action = if new.is_some() { key.on_update } else { key.on_delete };
            push(
                *child,
                constraint,
                KeyChange::Key(values.collect()),
                action == KeyAction::NoAction,
            )?;
        }
    }
    let Some(new) = new else { return Ok(()) };
    for constraint in &table.constraints {
        let needs_check = match &constraint.kind {
            ConstraintKind::ForeignKey(key) if constraint.is_enforced() => {
                differs(&key.columns) && !key.columns.iter().all(|&at| new[at].is_null())
            }
            ConstraintKind::Key(index) if constraint.timing != Timing::NotDeferrable => {
                let index = table.indexes.iter().filter(|candidate| candidate.oid == *index);
                differs(&index.flat_map(|index| index.positions()).collect::<Vec<_>>())
            }
            _ => false,
        };
        if needs_check {
            push(table.oid, constraint, KeyChange::Row(row), true)?;
        }
    }
    Ok(())
}

/// Handles the events of a statement that has run to its end.
pub(crate) fn finish_statement(context: &Arc<Context>, start: usize) -> Result<()> {
    if statement_start(context) <= start {
        return Ok(());
    }
    let mut queue = VecDeque::new();
    let mut locked_keys = foreign_key::LockedKeys::default();
    loop {
        queue.extend(checks(context).immediate.drain(start..));
        let Some(event) = queue.pop_front() else { break };
        handle(context, &event, &mut locked_keys)?;
    }
    let mut checks = checks(context);
    if checks.immediate.is_empty() && checks.deferred.is_empty() {
        checks.immediate = Vec::new();
        checks.budget = None;
    }
    Ok(())
}

/// Carries out SET CONSTRAINTS. An empty list of names means all constraints.
pub(crate) fn set_constraints(context: &Arc<Context>, names: &[Name], defer: bool) -> Result<()> {
    let mut named = Vec::new();
    for name in names {
        named.extend(find_deferrable(context, name, defer)?);
    }
    let mut checks = checks(context);
    if names.is_empty() {
        checks.modes = DeferralModes { all: Some(defer), named: HashMap::default() };
    }
    checks.modes.named.extend(named.iter().map(|&oid| (oid, defer)));
    if defer {
        return Ok(());
    }
    let is_due = |event: &ConstraintEvent| names.is_empty() || named.contains(&event.constraint);
    let due = checks.unsettled().filter(|(_, event)| is_due(event));
    let (positions, events): (Vec<_>, Vec<_>) = due.map(|(at, event)| (at, event.clone())).unzip();
    checks.settled.extend(positions);
    drop(checks);
    let mut locked_keys = foreign_key::LockedKeys::default();
    events.iter().try_for_each(|event| handle(context, event, &mut locked_keys))
}

/// Returns the constraints with a name, from the first schema that has any. If `must_be` is set,
/// they must be deferrable.
fn find_deferrable(context: &Context, name: &Name, must_be: bool) -> Result<Vec<Oid>> {
    let catalog = context.catalog();
    for schema in catalog.schemas_for(name)? {
        let constraints = catalog
            .newest()
            .dependents(schema)?
            .into_iter()
            .flat_map(|dependent| dependent.constraints);
        let found: Vec<_> = constraints.filter(|constraint| constraint.name == name.name).collect();
        if must_be && found.iter().any(|constraint| constraint.timing == Timing::NotDeferrable) {
            bail!(WRONG_OBJECT_TYPE, "constraint \"{}\" is not deferrable", name.name);
        }
        if !found.is_empty() {
            return Ok(found.iter().map(|constraint| constraint.oid).collect());
        }
    }
    bail!(UNDEFINED_OBJECT, "constraint \"{}\" does not exist", name.name)
}

fn handle(
    context: &Arc<Context>,
    event: &ConstraintEvent,
    locked_keys: &mut foreign_key::LockedKeys,
) -> Result<()> {
    context.check()?;
    // The transaction itself may have dropped the constraint since, or stopped enforcing it.
    let Some(table) = context.catalog().table(event.table)? else { return Ok(()) };
    let Some(constraint) =
        table.constraint(event.constraint).filter(|constraint| constraint.is_enforced())
    else {
        return Ok(());
    };
    let row = match &event.change {
        KeyChange::Key(keys) => return foreign_key::parent_changed(context, event, keys),
        KeyChange::Row(row) => *row,
    };
    let mut values = vec![Value::Null; table.columns.len()];
    let found = context.transaction.newest_view().get(table.space, &row.key(), |entry| {
        decode(&table, entry.value, &all_columns(&table), &mut values)
    });
    match (found.sql()?.transpose()?, &constraint.kind) {
        (None, _) => Ok(()),
        (Some(()), ConstraintKind::Key(index)) => {
            unique::check(context, &table, *index, row, &values)
        }
        (Some(()), _) => foreign_key::child_changed(context, event, &values, locked_keys),
    }
}
