//! Enforcing foreign keys, by running ordinary statements.
//!
//! A child's writer locks the parent's row FOR KEY SHARE, and a transaction that takes that row's
//! key away needs a conflicting lock. If the child's writer comes second, it finds the row gone. If
//! the child's writer comes first, the parent's writer waits for it to end and then looks for
//! children in the newest state, whatever its own snapshot is. So no isolation level can leave an
//! orphan.

use std::sync::Arc;
use tarn_catalog::ColumnMap;

use foldhash::HashSet;
use tarn_bind::Signature;
use tarn_catalog::{Constraint, ForeignKey, IntoSql, KeyAction, Oid, Relation};
use tarn_mvcc::{Conflict, LockMode, View};
use tarn_types::{Error, Result, Type, Value, err, quote_identifier};

use super::queue::Event;
use crate::exec::Running;
use crate::table::trigger::StatementTriggers;
use crate::table::{about_constraint, show_values};
use crate::transaction::{Context, ForeignKeyTask, Prepared};

/// Bounds the memory of [`LockedKeys`].
const LOCKED_KEYS_MAX: usize = 4096;

/// The parent keys that have been found and locked, by constraint. If the transaction itself
/// removes such a key, the removal is checked as an event of its own.
pub(super) type LockedKeys = HashSet<(Oid, Vec<Value>)>;

/// A foreign key with its two tables.
struct Reference<'a> {
    context: &'a Arc<Context>,
    child: &'a Relation,
    parent: &'a Relation,
    constraint: &'a Constraint,
    key: &'a ForeignKey,
}

/// Works with a foreign key, unless it has been dropped. The lock on the parent keeps it from being
/// dropped meanwhile.
fn with_reference(
    context: &Arc<Context>,
    (child, constraint): (Oid, Oid),
    child_mode: LockMode,
    work: impl FnOnce(Reference) -> Result<()>,
) -> Result<()> {
    let catalog = context.catalog();
    let Some(child) = catalog.lock_table(child, child_mode)? else { return Ok(()) };
    let Some(constraint) = child.constraint(constraint) else { return Ok(()) };
    let Some(key) = constraint.foreign_key() else { return Ok(()) };
    let Some(parent) = catalog.lock_table(key.parent, LockMode::RowShare)? else { return Ok(()) };
    work(Reference { context, child: &child, parent: &parent, constraint, key })
}

pub(super) fn child_changed(
    context: &Arc<Context>,
    event: &Event,
    row: &[Value],
    locked_keys: &mut LockedKeys,
) -> Result<()> {
    with_reference(context, (event.table, event.constraint), LockMode::RowExclusive, |reference| {
        let key: Vec<_> = reference.key.columns.iter().map(|&at| row[at].clone()).collect();
        if key.iter().any(Value::is_null) {
            let is_allowed = !reference.key.match_full || key.iter().all(Value::is_null);
            return if is_allowed { Ok(()) } else { Err(reference.orphan_error(&key)?) };
        }
        if locked_keys.len() >= LOCKED_KEYS_MAX {
            locked_keys.clear();
        }
        if locked_keys.insert((event.constraint, key.clone()))
            && reference.find(ForeignKeyTask::FindParent, reference.new_command()?, &key)?.is_none()
        {
            return Err(reference.orphan_error(&key)?);
        }
        Ok(())
    })
}

pub(super) fn parent_changed(
    context: &Arc<Context>,
    event: &Event,
    keys: &[Value],
    statement: &mut StatementTriggers,
) -> Result<()> {
    with_reference(context, (event.table, event.constraint), LockMode::RowShare, |reference| {
        let (old, new) = keys.split_at(reference.key.columns.len());
        let action = if new.is_empty() { reference.key.on_delete } else { reference.key.on_update };
        let view = reference.new_command()?;
        let is_repeatable = view.is_repeatable();
        match action {
            KeyAction::NoAction | KeyAction::Restrict => {}
            _ if new.is_empty() => {
                reference.change(ForeignKeyTask::OnDelete(action), view, old, statement)?
            }
            KeyAction::Cascade => {
                reference.change(ForeignKeyTask::OnUpdate(action), view, keys, statement)?
            }
            _ => reference.change(ForeignKeyTask::OnUpdate(action), view, old, statement)?,
        }
        let may_remain =
            matches!(action, KeyAction::NoAction | KeyAction::Restrict | KeyAction::SetDefault);
        if !may_remain && !is_repeatable {
            return Ok(());
        }
        let newest = || context.transaction.newest_view();
        if matches!(action, KeyAction::NoAction | KeyAction::SetDefault)
            && reference.find(ForeignKeyTask::FindSuccessor, newest(), old)?.is_some()
        {
            return Ok(());
        }
        match reference.find(ForeignKeyTask::FindChild, newest(), old)? {
            None => Ok(()),
            Some(_) if may_remain => Err(reference.referenced_error(old, action)?),
            // The action missed a child that is newer than the snapshot.
            Some(_) => Err(Conflict::Update).sql(),
        }
    })
}

/// Checks all the rows of a child table. Writers of the child and of the parent must be locked out.
pub(crate) fn validate(context: &Arc<Context>, child: Oid, constraint: Oid) -> Result<()> {
    with_reference(context, (child, constraint), LockMode::AccessShare, |reference| {
        let orphan =
            reference.find(ForeignKeyTask::FindOrphan, context.transaction.newest_view(), &[])?;
        orphan.map_or(Ok(()), |key| Err(reference.orphan_error(&key)?))
    })
}

/// Fails if a child refers to a row of a table that has just been detached from its parent.
pub(crate) fn require_unreferenced(
    context: &Arc<Context>,
    child: Oid,
    constraint: Oid,
    detached: &Relation,
) -> Result<()> {
    with_reference(context, (child, constraint), LockMode::AccessShare, |reference| {
        let parent_columns =
            ColumnMap::new(reference.parent, detached)?.positions(&reference.key.parent_columns);
        let key = &ForeignKey { parent_columns, ..reference.key.clone() };
        let reference = Reference { parent: detached, key, ..reference };
        let Some(found) =
            reference.find(ForeignKeyTask::FindReferrer, context.transaction.newest_view(), &[])?
        else {
            return Ok(());
        };
        let Reference { child, constraint, .. } = reference;
        let shown = reference.show(child, &key.columns, &found)?;
        let error = err!(
            FOREIGN_KEY_VIOLATION,
            "removing partition \"{}\" violates foreign key constraint \"{}\"",
            detached.name,
            constraint.name
        );
        Err(error
            .with_detail(format!("Key {shown} is still referenced from table \"{}\".", child.name)))
    })
}

impl Reference<'_> {
    fn new_command(&self) -> Result<View> {
        self.context.transaction.view(true).sql()
    }

    fn find(
        &self,
        task: ForeignKeyTask,
        view: View,
        parameters: &[Value],
    ) -> Result<Option<Vec<Value>>> {
        let is_of_parent =
            matches!(task, ForeignKeyTask::FindParent | ForeignKeyTask::FindSuccessor);
        let table = if is_of_parent { self.parent } else { self.child };
        let mut row = Vec::new();
        let find = || self.start(task, view, parameters)?.next(&mut row);
        Ok(self.context.as_owner(table.access.owner, find)?.then_some(row))
    }

    fn change(
        &self,
        task: ForeignKeyTask,
        view: View,
        parameters: &[Value],
        statement: &mut StatementTriggers,
    ) -> Result<()> {
        let act = || {
            let mut running = self.start(task, view, parameters)?;
            // The action's events join the queue that is being worked through.
            running.checks_from = None;
            running.execution.triggers = std::mem::take(statement);
            while running.next(&mut Vec::new())? {}
            *statement = running.execution.triggers;
            Ok(())
        };
        // An action counts for `pg_trigger_depth`, by which a trigger can tell a cascade.
        super::while_firing(self.context, self.parent.oid, None, || {
            self.context.as_owner(self.child.access.owner, act)
        })
    }

    fn start(&self, task: ForeignKeyTask, view: View, parameters: &[Value]) -> Result<Running> {
        let context = self.context;
        let statement = context.key_statement(self.constraint.oid, task, || {
            let statement = tarn_bind::parse(&self.sql(task)?)?.remove(0);
            let types = self.parameter_types(task).cycle().take(parameters.len());
            let signature = Signature::of_client(types.map(Some).collect()).trusted();
            Prepared::new(context, statement, signature).map(Arc::new)
        })?;
        let bound = statement.bound(context)?;
        statement.start_in(view, &bound, context, parameters.to_vec()).map(Running::new)
    }

    fn parameter_types(&self, task: ForeignKeyTask) -> impl Iterator<Item = Type> + Clone {
        let (table, columns) = match task {
            ForeignKeyTask::FindParent => (self.child, &self.key.columns),
            _ => (self.parent, &self.key.parent_columns),
        };
        columns.iter().map(|&at| table.columns[at].ty)
    }

    fn sql(&self, task: ForeignKeyTask) -> Result<String> {
        let ForeignKey { columns, parent_columns, cleared, match_full, .. } = self.key;
        let catalog = self.context.catalog();
        let child = catalog.qualified_name(self.child)?;
        let parent = catalog.qualified_name(self.parent)?;
        let ours = names(self.child, columns);
        let theirs = names(self.parent, parent_columns);
        let each = |names: &[String], separator: &str, part: &dyn Fn(usize, &str) -> String| {
            let parts = names.iter().enumerate().map(|(at, name)| part(at, name));
            parts.collect::<Vec<_>>().join(separator)
        };
        // Both sides compare in the parent's type, as its unique index does.
        let as_parent = |at: usize, value: String| {
            let from = self.child.columns[columns[at]].ty;
            match self.parent.columns[parent_columns[at]].ty {
                to if to != from && to.category() == 'S' => format!("{value}::{}", to.name()),
                _ => value,
            }
        };
        let is_parent = each(&theirs, " AND ", &|at, name| {
            format!("{name} = {}", as_parent(at, format!("${}", at + 1)))
        });
        let is_child = each(&ours, " AND ", &|at, name| {
            let has_padding = self.parent.columns[parent_columns[at]].ty == Type::BPCHAR;
            let column = if has_padding { as_parent(at, name.into()) } else { name.into() };
            format!("{column} = ${}", at + 1)
        });
        let set = |names: &[String], value: &str| {
            let list = each(names, ", ", &|_, name| format!("{name} = {value}"));
            format!("UPDATE {child} SET {list} WHERE {is_child}")
        };
        let cleared = if cleared.is_empty() { ours.clone() } else { names(self.child, cleared) };
        Ok(match task {
            ForeignKeyTask::FindParent | ForeignKeyTask::FindSuccessor => {
                format!("SELECT FROM {parent} WHERE {is_parent} FOR KEY SHARE")
            }
            ForeignKeyTask::FindChild => {
                format!("SELECT FROM {child} WHERE {is_child} FOR KEY SHARE")
            }
            ForeignKeyTask::FindOrphan | ForeignKeyTask::FindReferrer => {
                let not = if task == ForeignKeyTask::FindOrphan { "NOT" } else { "" };
                let separator = if *match_full { " OR " } else { " AND " };
                let has_key = each(&ours, separator, &|_, name| format!("{name} IS NOT NULL"));
                let joins = each(&ours, " AND ", &|at, name| {
                    format!("p.{} = {}", theirs[at], as_parent(at, format!("c.{name}")))
                });
                format!(
                    "SELECT {} FROM {child} c WHERE ({has_key}) \
                     AND {not} EXISTS (SELECT FROM {parent} p WHERE {joins})",
                    ours.join(", ")
                )
            }
            ForeignKeyTask::OnDelete(KeyAction::SetNull) => set(&cleared, "NULL"),
            ForeignKeyTask::OnDelete(KeyAction::SetDefault) => set(&cleared, "DEFAULT"),
            ForeignKeyTask::OnDelete(_) => format!("DELETE FROM {child} WHERE {is_child}"),
            ForeignKeyTask::OnUpdate(KeyAction::SetNull) => set(&ours, "NULL"),
            ForeignKeyTask::OnUpdate(KeyAction::SetDefault) => set(&ours, "DEFAULT"),
            ForeignKeyTask::OnUpdate(_) => {
                let list =
                    each(&ours, ", ", &|at, name| format!("{name} = ${}", ours.len() + at + 1));
                format!("UPDATE {child} SET {list} WHERE {is_child}")
            }
        })
    }

    fn orphan_error(&self, key: &[Value]) -> Result<Error> {
        let Reference { child, parent, constraint, .. } = self;
        let detail = if key.iter().any(Value::is_null) {
            "MATCH FULL does not allow mixing of null and nonnull key values.".to_owned()
        } else {
            let key = self.show(child, &self.key.columns, key)?;
            format!("Key {key} is not present in table \"{}\".", parent.name)
        };
        let error = err!(
            FOREIGN_KEY_VIOLATION,
            "insert or update on table \"{}\" violates foreign key constraint \"{}\"",
            child.name,
            constraint.name
        );
        Ok(about_constraint(error.with_detail(detail), child, &constraint.name, self.context))
    }

    fn referenced_error(&self, key: &[Value], action: KeyAction) -> Result<Error> {
        let key = self.show(self.parent, &self.key.parent_columns, key)?;
        let child = &self.child.name;
        let name = &self.constraint.name;
        let start = format!("update or delete on table \"{}\" violates", self.parent.name);
        let end = format!("foreign key constraint \"{name}\" on table \"{child}\"");
        let error = if action == KeyAction::Restrict {
            err!(RESTRICT_VIOLATION, "{start} RESTRICT setting of {end}")
                .with_detail(format!("Key {key} is referenced from table \"{child}\"."))
        } else {
            err!(FOREIGN_KEY_VIOLATION, "{start} {end}")
                .with_detail(format!("Key {key} is still referenced from table \"{child}\"."))
        };
        Ok(about_constraint(error, self.child, name, self.context))
    }

    fn show(&self, table: &Relation, columns: &[usize], key: &[Value]) -> Result<String> {
        let names: Vec<_> = columns.iter().map(|&at| table.columns[at].name.as_str()).collect();
        let values = show_values(table, columns.iter().copied().zip(key), self.context)?;
        Ok(format!("({})=({values})", names.join(", ")))
    }
}

fn names(table: &Relation, positions: &[usize]) -> Vec<String> {
    positions.iter().map(|&at| quote_identifier(&table.columns[at].name).into_owned()).collect()
}
