//! Firing triggers.
//!
//! BEFORE and INSTEAD OF triggers run as their statement writes. An AFTER trigger becomes an event,
//! which waits in the same queue as the checks of [`integrity`](super::integrity). That gives both
//! PostgreSQL's order, and lets any number of them wait.

mod built_in;
mod call;
mod statement;

use std::sync::Arc;
use tarn_catalog::ColumnMap;
use tarn_catalog::IntoSql;

use tarn_catalog::{Oid, Relation, Trigger, TriggerEvent, TriggerTiming};
use tarn_mvcc::View;
use tarn_plan::BoundTriggers;
use tarn_types::{Result, Value};

pub(crate) use self::built_in::BUILT_IN_TRIGGERS;
use self::call::Occasion;
use self::statement::Group;
pub(super) use self::statement::GroupId;
pub(crate) use self::statement::{StatementTriggers, TransitionTables};
use super::integrity;
use crate::exec::Execution;
use crate::transaction::Context;

/// PostgreSQL enforces foreign keys by triggers whose names start so, and fires all by their names.
const FOREIGN_KEY_TRIGGERS: &str = "RI_ConstraintTrigger_";

/// The rows that an event is about, with a value at each of the table's positions.
#[derive(Clone, Copy, Default)]
pub(crate) struct Images<'a> {
    pub old: Option<&'a [Value]>,
    pub new: Option<&'a [Value]>,
}

/// A call of an AFTER trigger that waits for its turn.
#[derive(Clone)]
pub(super) struct QueuedCall {
    pub event: TriggerEvent,
    /// The role that wrote the row, as which the trigger runs.
    pub role: Oid,
    pub group: GroupId,
    /// For a statement's trigger, the group's [`round`](Group::round) when it was queued.
    pub round: usize,
    /// The old row, the new row, or one after the other.
    pub rows: Arc<[Value]>,
}

/// The triggers of one relation, for one command that writes to it.
pub(crate) struct Triggers {
    table: Arc<Relation>,
    bound: Arc<BoundTriggers>,
    /// Evaluates the WHEN conditions.
    execution: Execution,
    /// One for each event that the command may cause, in the order of their BEFORE triggers.
    causes: Vec<Cause>,
    /// In a partition, how its rows become those of the table that the command names.
    to_named: Option<ColumnMap>,
    /// Whether the row that is being deleted or inserted is one that an update moves.
    pub is_moving: bool,
    /// The positions of the columns that the command assigns to.
    assigned: Vec<usize>,
}

struct Cause {
    event: TriggerEvent,
    /// The positions of the triggers that are on for it.
    triggers: Vec<usize>,
    group: GroupId,
    transition: Option<Arc<TransitionTables>>,
}

impl Triggers {
    /// Fires the BEFORE STATEMENT triggers of a command that may cause `events`, and assigns to the
    /// columns `assigned`.
    pub fn begin(
        context: &Arc<Context>,
        view: &View,
        table: &Arc<Relation>,
        (events, assigned): (&[TriggerEvent], &[usize]),
        statement: &mut StatementTriggers,
    ) -> Result<Box<Triggers>> {
        let mut triggers = Triggers::new(context, view, table, assigned)?;
        statement.view.get_or_insert_with(|| view.clone());
        for &event in events {
            let on = triggers.that_are_on(event);
            let (group, is_first) = statement.open(table.oid, event);
            let transition =
                statement.group(group).capture(context, on.iter().map(|&at| &table.triggers[at]));
            triggers.causes.push(Cause { event, triggers: on, group, transition });
            if is_first {
                triggers.run_now(event, false, None, None)?;
            }
        }
        Ok(triggers)
    }

    /// Returns the row triggers of a partition that a command reaches through a table whose own
    /// are `named`. Its rows go to that table's transition tables.
    pub fn of_partition(
        context: &Arc<Context>,
        view: &View,
        table: &Arc<Relation>,
        assigned: &[usize],
        named: Option<&Triggers>,
    ) -> Result<Option<Box<Triggers>>> {
        let named =
            named.filter(|named| named.causes.iter().any(|cause| cause.transition.is_some()));
        if table.triggers.is_empty() && named.is_none() {
            return Ok(None);
        }
        let mut triggers = Triggers::new(context, view, table, assigned)?;
        let columns = named.map(|named| ColumnMap::new(table, &named.table)).transpose()?;
        triggers.to_named = columns.filter(|columns| !columns.is_identity());
        for event in [TriggerEvent::Insert, TriggerEvent::Update, TriggerEvent::Delete] {
            let transition =
                named.and_then(|named| named.causes[named.cause_of(event)?].transition.clone());
            // Only statement triggers and transition tables have a use for the group.
            triggers.causes.push(Cause {
                event,
                triggers: triggers.that_are_on(event),
                group: GroupId(0),
                transition,
            });
        }
        Ok(Some(triggers))
    }

    fn new(
        context: &Arc<Context>,
        view: &View,
        table: &Arc<Relation>,
        assigned: &[usize],
    ) -> Result<Box<Triggers>> {
        let bound = context.bound_triggers(table)?;
        let program = bound.program.clone();
        let execution = Execution::new(context.clone(), view.clone(), program, Vec::new());
        Ok(Box::new(Triggers {
            table: table.clone(),
            bound,
            execution,
            causes: Vec::new(),
            assigned: assigned.to_vec(),
            to_named: None,
            is_moving: false,
        }))
    }

    /// Returns the positions of the triggers that an event fires.
    fn that_are_on(&self, event: TriggerEvent) -> Vec<usize> {
        let table = &self.table;
        let is_replica = self.execution.context.connection.settings.lock().is_replica();
        let is_on = |trigger: &Trigger| {
            trigger.is_on(is_replica)
                && trigger.events.contains(&event)
                && (event != TriggerEvent::Update || minds(table, trigger, &self.assigned))
        };
        (0..table.triggers.len()).filter(|&at| is_on(&table.triggers[at])).collect()
    }

    /// Queues the AFTER STATEMENT triggers, in place of those that an earlier command of the same
    /// statement has queued.
    pub fn end(&mut self, statement: &mut StatementTriggers) -> Result<()> {
        for cause in (0..self.causes.len()).rev() {
            let Group { round, .. } = statement.group(self.causes[cause].group);
            *round += 1;
            self.enqueue(cause, *round, Images::default(), |trigger| !trigger.is_per_row)?;
        }
        Ok(())
    }

    /// Returns whether any trigger runs before the write of a row, or instead of it.
    pub fn precedes(&self, event: TriggerEvent) -> bool {
        let mut on = self
            .causes
            .iter()
            .filter(|cause| cause.event == event)
            .flat_map(|cause| &cause.triggers);
        on.any(|&at| {
            self.table.triggers[at].is_per_row
                && self.table.triggers[at].timing != TriggerTiming::After
        })
    }

    /// Runs those triggers, which may replace the new row. Returns false if one skips the row.
    pub fn before_row(
        &mut self,
        event: TriggerEvent,
        old: Option<&[Value]>,
        new: Option<&mut Vec<Value>>,
    ) -> Result<bool> {
        self.run_now(event, true, old, new)
    }

    /// Queues the AFTER ROW triggers of a row around those checks of its keys that `write` queues.
    pub fn around_write(
        &mut self,
        event: TriggerEvent,
        images: Images,
        write: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let Some(cause) = self.cause_of(event) else { return write() };
        let is_early = |trigger: &Trigger| trigger.name.as_str() < FOREIGN_KEY_TRIGGERS;
        self.enqueue(cause, 0, images, |trigger| trigger.is_per_row && is_early(trigger))?;
        write()?;
        self.capture(if self.is_moving { TriggerEvent::Update } else { event }, images)?;
        self.enqueue(cause, 0, images, |trigger| trigger.is_per_row && !is_early(trigger))
    }

    /// Adds rows to the transition tables of an event, if it has any.
    fn capture(&self, event: TriggerEvent, images: Images) -> Result<()> {
        let Some(tables) =
            self.cause_of(event).and_then(|cause| self.causes[cause].transition.as_ref())
        else {
            return Ok(());
        };
        let Some(columns) = &self.to_named else { return tables.push(images) };
        let [old, new] = [images.old, images.new].map(|row| row.map(|row| columns.row(row)));
        tables.push(Images { old: old.as_deref(), new: new.as_deref() })
    }

    fn cause_of(&self, event: TriggerEvent) -> Option<usize> {
        self.causes.iter().position(|cause| cause.event == event)
    }

    fn run_now(
        &mut self,
        event: TriggerEvent,
        is_per_row: bool,
        old: Option<&[Value]>,
        mut new: Option<&mut Vec<Value>>,
    ) -> Result<bool> {
        let Some(cause) = self.cause_of(event) else { return Ok(true) };
        let Triggers { table, bound, execution, causes, assigned, .. } = self;
        for &position in &causes[cause].triggers {
            let trigger = &table.triggers[position];
            let images = Images { old, new: new.as_deref().map(Vec::as_slice) };
            if trigger.is_per_row != is_per_row
                || trigger.timing == TriggerTiming::After
                || !admits(table, bound, position, images, execution)?
            {
                continue;
            }
            let view = Some(&execution.view);
            let occasion =
                Occasion { table, bound, event, assigned, images, transition: None, view };
            match (occasion.call(&execution.context, position)?, &mut new) {
                (None, _) if is_per_row => return Ok(false),
                (Some(row), Some(new)) => **new = row,
                _ => {}
            }
        }
        Ok(true)
    }

    fn enqueue(
        &mut self,
        cause: usize,
        round: usize,
        images: Images,
        is_meant: impl Fn(&Trigger) -> bool,
    ) -> Result<()> {
        let Triggers { table, bound, execution, causes, .. } = self;
        let Cause { event, triggers, group, .. } = &causes[cause];
        let mut rows = None;
        for &position in triggers {
            let trigger = &table.triggers[position];
            if trigger.timing != TriggerTiming::After
                || !is_meant(trigger)
                || !admits(table, bound, position, images, execution)?
            {
                continue;
            }
            let context = &execution.context;
            let (old, new) = (images.old.unwrap_or_default(), images.new.unwrap_or_default());
            let rows =
                Arc::clone(rows.get_or_insert_with(|| old.iter().chain(new).cloned().collect()));
            let call = QueuedCall {
                event: *event,
                role: context.auth().role(),
                group: *group,
                round,
                rows,
            };
            integrity::queue_trigger(context, table, trigger.oid, call)?;
        }
        Ok(())
    }
}

/// Tests the WHEN condition of the trigger at `position`.
fn admits(
    table: &Relation,
    bound: &BoundTriggers,
    position: usize,
    images: Images,
    execution: &mut Execution,
) -> Result<bool> {
    let Some(condition) = &bound.triggers[position].condition else { return Ok(true) };
    execution.holds_for_images(condition, table.oid, images.old, images.new)
}

/// Returns whether an UPDATE that assigns to some columns concerns a trigger.
fn minds(table: &Relation, trigger: &Trigger, assigned: &[usize]) -> bool {
    let changes_rows = |other: &Trigger| {
        other.is_per_row
            && other.timing == TriggerTiming::Before
            && other.events.contains(&TriggerEvent::Update)
    };
    let is_generated_anew = |position: usize| {
        let column = &table.columns[position];
        let mut inputs = column.default.iter().flat_map(|source| source.columns_of(table.oid));
        column.is_generated()
            && (inputs.any(|at| assigned.contains(&at)) || table.triggers.iter().any(changes_rows))
    };
    trigger.columns.is_empty()
        || trigger.columns.iter().any(|&at| assigned.contains(&at) || is_generated_anew(at))
}

/// Runs an AFTER trigger whose turn has come, unless it has been dropped since.
pub(super) fn run_queued(
    context: &Arc<Context>,
    table: &Arc<Relation>,
    trigger: Oid,
    call: &QueuedCall,
    statement: &mut StatementTriggers,
) -> Result<()> {
    let Some(position) = table.triggers.iter().position(|own| own.oid == trigger) else {
        return Ok(());
    };
    let trigger = &table.triggers[position];
    if !trigger.is_per_row && statement.group(call.group).round != call.round {
        return Ok(());
    }
    let has_transition = trigger.old_table.is_some() || trigger.new_table.is_some();
    let transition = has_transition.then(|| statement.group(call.group).close()).flatten();
    let images = match call.event {
        _ if !trigger.is_per_row => Images::default(),
        TriggerEvent::Insert => Images { old: None, new: Some(&call.rows) },
        TriggerEvent::Update => {
            let (old, new) = call.rows.split_at(call.rows.len() / 2);
            Images { old: Some(old), new: Some(new) }
        }
        _ => Images { old: Some(&call.rows), new: None },
    };
    let bound = context.bound_triggers(table)?;
    let occasion = Occasion {
        table,
        bound: &bound,
        event: call.event,
        assigned: &[],
        images,
        transition,
        view: statement.view.as_ref(),
    };
    let run = || occasion.call(context, position).map(drop);
    // The writer may have been a foreign key's action or a SECURITY DEFINER function, so the session's
    // search path need not be of its choosing.
    if context.auth().role() == call.role { run() } else { context.as_owner(call.role, run) }
}

/// Truncates tables by calling `truncate`, between their BEFORE and their AFTER triggers.
pub(crate) fn around_truncate(
    context: &Arc<Context>,
    tables: &[Arc<Relation>],
    truncate: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let start = integrity::statement_start(context);
    let mut statement = StatementTriggers::default();
    let mut all = Vec::new();
    for table in tables.iter().filter(|table| !table.triggers.is_empty()) {
        let view = context.transaction.view(false).sql()?;
        all.push(Triggers::begin(
            context,
            &view,
            table,
            (&[TriggerEvent::Truncate], &[]),
            &mut statement,
        )?);
    }
    truncate()?;
    all.iter_mut().try_for_each(|triggers| triggers.end(&mut statement))?;
    integrity::finish_statement(context, start, &mut statement)
}
