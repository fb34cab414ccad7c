//! What follows a write late: foreign keys, deferrable unique keys and AFTER triggers.
//!
//! A write only queues an event. The event is handled at the end of its statement, or at the commit
//! if the constraint is deferred. The writes of a foreign key's action add to the same queue, so a
//! cascade of any depth needs no stack.

mod firing;
mod foreign_key;
mod queue;
mod unique;

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::{Mutex, MutexGuard};
use tarn_catalog::{ColumnMap, Constraint, ConstraintKind, KeyAction, Name, Oid, Relation, Timing};
use tarn_mvcc::LockMode;
use tarn_plan::{TableExprs, is_identical};
use tarn_types::{Result, Value, bail, err};

use self::firing::Firing;
pub(crate) use self::firing::{is_firing_on, transition_tables, trigger_depth, while_firing};
pub(crate) use self::foreign_key::{require_unreferenced, validate};
use self::queue::{Change, Event, EventQueue};
use super::evaluator::RowEvaluator;
use super::trigger::{self, QueuedCall, StatementTriggers};
use crate::table::{RowId, all_columns, fetch};
use crate::transaction::{Context, Mark, Participant, ParticipantKind};

/// What a transaction has yet to check.
#[derive(Default)]
struct Checks {
    /// The events of the running statement, and of the statements that called it.
    immediate: EventQueue,
    /// The tables whose triggers have events there, each with the position of its first.
    triggered: Vec<(Oid, usize)>,
    deferred: EventQueue,
    progress: Progress,
    modes: DeferralModes,
    /// The triggers that are running, outermost first.
    firing: Vec<Firing>,
}

/// Which of the deferred events SET CONSTRAINTS has handled. A rollback can make them pending again.
#[derive(Clone, Default)]
struct Progress {
    /// The position before which all events have been handled.
    all: usize,
    /// The same, for the events of one constraint.
    named: HashMap<Oid, usize>,
    /// The position of the last event, for each written table and constraint.
    last: HashMap<(Oid, Oid), usize>,
    /// The position from which events are being handled just now.
    running_from: Option<usize>,
}

impl Progress {
    fn is_pending(&self, constraint: Oid, position: usize) -> bool {
        position >= self.all && self.named.get(&constraint).is_none_or(|&end| position >= end)
    }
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
    immediate: usize,
    deferred: usize,
    progress: Progress,
    modes: DeferralModes,
}

impl Checks {
    fn mark(&self) -> ChecksMark {
        ChecksMark {
            immediate: self.immediate.len(),
            deferred: self.deferred.len(),
            progress: self.progress.clone(),
            modes: self.modes.clone(),
        }
    }

    fn rollback_to(&mut self, mark: &ChecksMark) {
        self.forget_immediate(mark.immediate);
        self.deferred.truncate(mark.deferred);
        self.progress = mark.progress.clone();
        self.modes = mark.modes.clone();
    }

    fn forget_immediate(&mut self, from: usize) {
        self.immediate.truncate(from);
        self.triggered.retain(|&(_, first)| first < from);
    }

    /// Queues an event for the commit. `written` is the table whose write has caused it.
    fn defer(&mut self, context: &Context, written: Oid, event: Event) -> Result<()> {
        self.progress.last.insert((written, event.constraint), self.deferred.len());
        self.deferred.push(event, &context.transaction)
    }

    fn is_deferred(&self, constraint: &Constraint) -> bool {
        let mode = self.modes.named.get(&constraint.oid).copied().or(self.modes.all);
        constraint.timing != Timing::NotDeferrable
            && mode.unwrap_or(constraint.timing == Timing::InitiallyDeferred)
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

    /// Handles all the deferred events, and then those that their triggers have added.
    fn before_commit(&self, context: &Arc<Context>) -> Result<()> {
        while handle_deferred(context, &[])? {}
        Ok(())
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

/// Returns whether a write to a table awaits a deferred check, or has yet to fire a trigger.
pub(crate) fn has_pending_events(context: &Context, table: Oid) -> bool {
    context.joined::<PendingChecks>().is_some_and(|pending| {
        let Checks { progress, triggered, .. } = &*pending.0.lock();
        let mut of_table = progress.last.iter().filter(|((written, _), _)| *written == table);
        triggered.iter().any(|(written, _)| *written == table)
            || of_table.any(|(&(_, constraint), &position)| {
                progress.is_pending(constraint, position)
                    || progress.running_from.is_some_and(|start| position >= start)
            })
    })
}

/// Queues the call of an AFTER trigger.
pub(super) fn queue_trigger(
    context: &Context,
    table: &Relation,
    trigger: Oid,
    call: QueuedCall,
) -> Result<()> {
    let constraint = table.constraint_of_trigger(trigger);
    let event = Event {
        table: table.oid,
        constraint: constraint.map_or(trigger, |constraint| constraint.oid),
        change: Change::Trigger(call),
    };
    let checks = &mut *checks(context);
    if constraint.is_some_and(|constraint| checks.is_deferred(constraint)) {
        return checks.defer(context, table.oid, event);
    }
    if checks.triggered.iter().all(|(written, _)| *written != table.oid) {
        checks.triggered.push((table.oid, checks.immediate.len()));
    }
    checks.immediate.push(event, &context.transaction)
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
    for child @ (_, constraint) in &table_exprs.children {
        // What a move does to a key of an ancestor shows only once the row has arrived.
        let waits = evaluator.is_moving
            && constraint.foreign_key().is_some_and(|key| key.parent != table.oid);
        if let Some(old) = old.filter(|_| !waits) {
            note_lost_key(context, table, child, old, new)?;
        }
    }
    let Some(new) = new else { return Ok(()) };
    for constraint in &table.constraints {
        let needs_check = match &constraint.kind {
            ConstraintKind::ForeignKey(key) if constraint.is_enforced() => {
                differs(&key.columns) && !key.columns.iter().all(|&at| new[at].is_null())
            }
            ConstraintKind::Key(index) if constraint.timing != Timing::NotDeferrable => {
                let mut index = table.indexes.iter().filter(|candidate| candidate.oid == *index);
                index.any(|index| {
                    index.is_computed() || differs(&index.positions().collect::<Vec<_>>())
                })
            }
            _ => false,
        };
        if needs_check {
            queue_check(context, table, (table.oid, constraint), Change::Row(row), true)?;
        }
    }
    Ok(())
}

/// Queues the actions of the foreign keys to the ancestors of a partition that a row has left. The
/// row must still be below such an ancestor, to whose key the move is an update.
pub(crate) fn note_move(
    arrival: &RowEvaluator,
    (left, left_exprs): (&Relation, &TableExprs),
    old: &[Value],
    new: Option<&[Value]>,
) -> Result<()> {
    for child @ (_, constraint) in &left_exprs.children {
        if constraint.foreign_key().is_some_and(|key| key.parent != left.oid) {
            if arrival.table_exprs.children.iter().all(|(_, own)| own.oid != constraint.oid) {
                return Err(err!(FEATURE_NOT_SUPPORTED, "cannot move tuple across partitions when a non-root ancestor of the source partition is directly referenced in a foreign key").with_hint("Consider defining the foreign key on the root table."));
            }
            let columns = ColumnMap::new(&arrival.table, left)?;
            let new = new.map(|new| columns.row(new));
            note_lost_key(&arrival.context, left, child, old, new.as_deref())?;
        }
    }
    Ok(())
}

/// Queues the action of a child's foreign key, if a row of `table` no longer has its key.
fn note_lost_key(
    context: &Context,
    table: &Relation,
    (child, constraint): &(Oid, Constraint),
    old: &[Value],
    new: Option<&[Value]>,
) -> Result<()> {
    let Some(key) = constraint.foreign_key() else { return Ok(()) };
    let columns = &key.parent_columns;
    // A key that is equal but written differently, such as 2.50 for 2.5, cascades too.
    let is_rewritten = |new: &[Value]| columns.iter().any(|&at| !is_identical(&old[at], &new[at]));
    if !new.is_none_or(is_rewritten) || columns.iter().any(|&at| old[at].is_null()) {
        return Ok(());
    }
    let rows = [old].into_iter().chain(new);
    let values = rows.flat_map(|row| columns.iter().map(|&at| row[at].clone()));
    let action = if new.is_some() { key.on_update } else { key.on_delete };
    queue_check(
        context,
        table,
        (*child, constraint),
        Change::Key(values.collect()),
        action == KeyAction::NoAction,
    )
}

/// Queues an event for a write to `table`. The constraint comes with the table that has it.
fn queue_check(
    context: &Context,
    table: &Relation,
    (owner, constraint): (Oid, &Constraint),
    change: Change,
    may_wait: bool,
) -> Result<()> {
    let is_off = || {
        table.disabled_keys.contains(&constraint.oid)
            || context.connection.settings.lock().is_replica()
    };
    if constraint.foreign_key().is_some() && is_off() {
        return Ok(());
    }
    let event = Event { table: owner, constraint: constraint.oid, change };
    let mut checks = checks(context);
    if !(may_wait && checks.is_deferred(constraint)) {
        return checks.immediate.push(event, &context.transaction);
    }
    checks.defer(context, table.oid, event)
}

/// Handles the events of a statement that has run to its end.
pub(crate) fn finish_statement(
    context: &Arc<Context>,
    start: usize,
    statement: &mut StatementTriggers,
) -> Result<()> {
    if statement_start(context) <= start {
        return Ok(());
    }
    let handled =
        handle_from(context, |checks| &checks.immediate, start..usize::MAX, |_, _| true, statement);
    checks(context).forget_immediate(start);
    handled
}

/// Handles the deferred events of some constraints, or of all if none is named. Returns false if
/// no event was left.
fn handle_deferred(context: &Arc<Context>, named: &[Oid]) -> Result<bool> {
    let mut checks = checks(context);
    let end = checks.deferred.len();
    if checks.progress.all == end {
        return Ok(false);
    }
    let before = checks.progress.clone();
    if named.is_empty() {
        checks.progress.all = end;
    }
    checks.progress.named.extend(named.iter().map(|&constraint| (constraint, end)));
    checks.progress.running_from.get_or_insert(before.all);
    drop(checks);
    let is_due = |constraint, position| {
        before.is_pending(constraint, position) && (named.is_empty() || named.contains(&constraint))
    };
    // No deferred event has a transition table, or a statement's trigger.
    let statement = &mut StatementTriggers::default();
    handle_from(context, |checks| &checks.deferred, before.all..end, is_due, statement)?;
    self::checks(context).progress.running_from = before.running_from;
    Ok(true)
}

/// Handles the events of a queue that are in a range and are due. The queue may grow meanwhile.
fn handle_from(
    context: &Arc<Context>,
    queue: fn(&Checks) -> &EventQueue,
    Range { start: mut position, end }: Range<usize>,
    is_due: impl Fn(Oid, usize) -> bool,
    statement: &mut StatementTriggers,
) -> Result<()> {
    let mut locked_keys = foreign_key::LockedKeys::default();
    loop {
        let mut events = queue(&checks(context)).read(position)?;
        events.truncate(end - position);
        if events.is_empty() {
            return Ok(());
        }
        for event in events {
            if is_due(event.constraint, position) {
                handle(context, &event, &mut locked_keys, statement)?;
            }
            position += 1;
        }
    }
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
    drop(checks);
    if defer { Ok(()) } else { handle_deferred(context, &named).map(drop) }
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
            return with_heirs(context, found.iter().map(|constraint| constraint.oid).collect());
        }
    }
    bail!(UNDEFINED_OBJECT, "constraint \"{}\" does not exist", name.name)
}

/// Adds the constraints that partitions have inherited from some others.
fn with_heirs(context: &Context, mut constraints: Vec<Oid>) -> Result<Vec<Oid>> {
    let catalog = context.catalog();
    for original in constraints.clone() {
        let Some(table) = catalog.owner_of(original)? else { continue };
        for partition in catalog.lock_descendants(&table, LockMode::AccessShare)? {
            let is_heir = |own: &&Constraint| {
                own.inherited_from.is_some_and(|oid| constraints.contains(&oid))
            };
            constraints.extend(Vec::from_iter(
                partition.constraints.iter().filter(is_heir).map(|own| own.oid),
            ));
        }
    }
    Ok(constraints)
}

fn handle(
    context: &Arc<Context>,
    event: &Event,
    locked_keys: &mut foreign_key::LockedKeys,
    statement: &mut StatementTriggers,
) -> Result<()> {
    context.check()?;
    // The transaction itself may have dropped the constraint since, or stopped enforcing it.
    let Some(table) = context.catalog().table(event.table)? else { return Ok(()) };
    let constraint = table.constraint(event.constraint);
    let (row, constraint) = match (&event.change, constraint.filter(|found| found.is_enforced())) {
        (Change::Trigger(call), _) => {
            let trigger = constraint.and_then(Constraint::trigger).unwrap_or(event.constraint);
            return trigger::run_queued(context, &table, trigger, call, statement);
        }
        (_, None) => return Ok(()),
        (Change::Key(keys), _) => {
            return foreign_key::parent_changed(context, event, keys, statement);
        }
        (Change::Row(row), Some(constraint)) => (*row, constraint),
    };
    let mut values = vec![Value::Null; table.columns.len()];
    let view = context.transaction.newest_view();
    match (fetch(&view, &table, row, &all_columns(&table), &mut values)?, &constraint.kind) {
        (None, _) => Ok(()),
        (Some(_), ConstraintKind::Key(index)) => {
            unique::check(context, &table, *index, row, &values)
        }
        (Some(_), _) => foreign_key::child_changed(context, event, &values, locked_keys),
    }
}
