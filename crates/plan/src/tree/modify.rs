//! The step that inserts, updates, deletes or merges.

use tarn_catalog::{Index, TriggerEvent};

use super::Recheck;
use super::policy::WritePolicies;
use super::scan::{SystemColumn, TableUse};
use crate::expr::{Expr, Slot};

/// Changes one row for each row of the input, and leaves the result in the target's slots.
#[derive(Clone)]
pub struct Modify {
    pub target: TableUse,
    pub action: Action,
    pub recheck: Recheck,
    /// What each written row must meet, with the view that has the CHECK OPTION.
    pub checks: Vec<(String, Expr)>,
    pub policies: Option<Box<WritePolicies>>,
    /// The slots of OLD and NEW, if RETURNING reads them.
    pub old: Option<TableUse>,
    pub new: Option<TableUse>,
    /// For a DELETE, the slots of the input that it or a later step reads.
    pub carried: Vec<Slot>,
}

#[derive(Clone)]
pub enum Action {
    /// Has a value for every column.
    Insert(Vec<Expr>, Option<OnConflict>),
    Change(Change),
    Merge(Merge),
}

/// What happens to a row that exists.
#[derive(Clone)]
pub enum Change {
    Update(Assignments),
    Delete,
}

#[derive(Clone, Default)]
pub struct Assignments {
    /// The subqueries that each give several of the values.
    pub rows: Vec<(Slot, Expr)>,
    pub values: Vec<(usize, Expr)>,
}

#[derive(Clone)]
pub struct OnConflict {
    /// The positions of the indexes whose conflicts are handled.
    pub arbiters: Vec<usize>,

    /// Whether the statement says which, and so reads their keys.
    pub names_arbiters: bool,
    pub update: Option<ConflictUpdate>,
}

#[derive(Clone)]
pub struct ConflictUpdate {
    /// The slots of the row that could not be inserted.
    pub excluded: TableUse,
    pub assignments: Assignments,
    pub condition: Option<Expr>,
}

#[derive(Clone)]
pub struct Merge {
    /// What follows ON.
    pub condition: Expr,
    pub has_source: Expr,
    pub source_slots: Vec<Slot>,
    /// Gets the name of what was done, for `merge_action()`.
    pub action: Slot,
    pub matched: Vec<WhenClause<Change>>,
    pub only_in_target: Vec<WhenClause<Change>>,
    /// Each with a value for every column.
    pub only_in_source: Vec<WhenClause<Vec<Expr>>>,
}

#[derive(Clone)]
pub struct WhenClause<T> {
    pub condition: Option<Expr>,
    /// `None` is DO NOTHING.
    pub action: Option<T>,
}

impl Modify {
    /// Returns the slots of the target that the change itself reads. To delete a row takes only its
    /// id and the keys of its indexes, among which are all that a foreign key can refer to.
    pub fn slots_read(&self) -> Vec<Slot> {
        let Modify { target, action, old, .. } = self;
        let indexes = &target.table.indexes;
        match action {
            Action::Insert(..) => Vec::new(),
            Action::Change(Change::Delete)
                if old.is_none()
                    && !target.has_partitions
                    && target.table.triggers.is_empty()
                    && !indexes.iter().any(Index::is_computed) =>
            {
                let keys = indexes.iter().flat_map(Index::positions);
                keys.map(|at| target.column(at))
                    .chain([target.system(SystemColumn::RowId)])
                    .collect()
            }
            Action::Change(_) | Action::Merge(_) => target.slots().collect(),
        }
    }

    /// Returns what the statement may do to a row, in the order in which its BEFORE STATEMENT
    /// triggers fire.
    pub fn events(&self) -> Vec<TriggerEvent> {
        let (inserts, deletes) = match &self.action {
            Action::Insert(..) => (true, false),
            Action::Change(change) => (false, matches!(change, Change::Delete)),
            Action::Merge(Merge { matched, only_in_target, only_in_source, .. }) => {
                let mut changes = matched.iter().chain(only_in_target);
                (
                    only_in_source.iter().any(|clause| clause.action.is_some()),
                    changes.any(|clause| matches!(clause.action, Some(Change::Delete))),
                )
            }
        };
        let insert = inserts.then_some(TriggerEvent::Insert);
        let update = (!self.assignments().is_empty()).then_some(TriggerEvent::Update);
        insert.into_iter().chain(update).chain(deletes.then_some(TriggerEvent::Delete)).collect()
    }

    /// Returns the positions of the columns that some SET names.
    pub fn assigned_columns(&self) -> Vec<usize> {
        let values = self.assignments().into_iter().flat_map(|assignments| &assignments.values);
        values.map(|(position, _)| *position).collect()
    }

    pub(super) fn fills(&self) -> Vec<Slot> {
        let uses = [&self.target].into_iter().chain(&self.old).chain(&self.new);
        let mut slots: Vec<_> = uses.flat_map(TableUse::slots).collect();
        slots.extend(
            self.assignments()
                .into_iter()
                .flat_map(|assignment| &assignment.rows)
                .map(|(slot, _)| *slot),
        );
        match &self.action {
            Action::Insert(_, on_conflict) => {
                slots.extend(
                    on_conflict
                        .iter()
                        .flat_map(|clause| &clause.update)
                        .flat_map(|update| update.excluded.slots()),
                );
            }
            Action::Merge(merge) => slots.push(merge.action),
            Action::Change(_) => {}
        }
        slots
    }

    pub(crate) fn exprs(&self) -> Vec<&Expr> {
        let checks = self.recheck.exprs().chain(self.checks.iter().map(|check| &check.1));
        let policies = self.policies.iter().flat_map(|policies| policies.exprs());
        checks.chain(policies).chain(self.action_exprs()).collect()
    }

    pub fn action_exprs(&self) -> Vec<&Expr> {
        let mut exprs = Vec::new();
        for Assignments { rows, values } in self.assignments() {
            exprs.extend(rows.iter().map(|row| &row.1).chain(values.iter().map(|value| &value.1)));
        }
        match &self.action {
            Action::Insert(values, on_conflict) => {
                exprs.extend(values);
                exprs.extend(
                    on_conflict
                        .iter()
                        .flat_map(|clause| &clause.update)
                        .flat_map(|update| &update.condition),
                );
            }
            Action::Merge(merge) => {
                exprs.extend([&merge.condition, &merge.has_source]);
                exprs.extend(
                    merge
                        .matched
                        .iter()
                        .chain(&merge.only_in_target)
                        .flat_map(|clause| &clause.condition),
                );
                for WhenClause { condition, action } in &merge.only_in_source {
                    exprs.extend(condition.iter().chain(action.iter().flatten()));
                }
            }
            Action::Change(_) => {}
        }
        exprs
    }

    fn assignments(&self) -> Vec<&Assignments> {
        match &self.action {
            Action::Insert(_, on_conflict) => on_conflict
                .iter()
                .flat_map(|clause| &clause.update)
                .map(|update| &update.assignments)
                .collect(),
            Action::Change(change) => change.assignments().into_iter().collect(),
            Action::Merge(Merge { matched, only_in_target, .. }) => matched
                .iter()
                .chain(only_in_target)
                .filter_map(|clause| clause.action.as_ref()?.assignments())
                .collect(),
        }
    }
}

impl Change {
    pub fn event(&self) -> TriggerEvent {
        if let Change::Delete = self { TriggerEvent::Delete } else { TriggerEvent::Update }
    }

    fn assignments(&self) -> Option<&Assignments> {
        if let Change::Update(assignments) = self { Some(assignments) } else { None }
    }
}
