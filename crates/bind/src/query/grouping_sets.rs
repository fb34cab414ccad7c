//! Reading a GROUP BY clause as keys, and as the sets of them by which rows are grouped.

use std::collections::BTreeSet;

use pg_query::protobuf::GroupingSetKind;
use pg_query::{Node, NodeEnum, protobuf as ast};
use tarn_plan::{Expr, check_stack};
use tarn_types::{Result, bail};

use super::select::{bare_name, find_target};
use crate::binder::{Binder, EnclosingClause, TargetEntry, check_target_count};
use crate::expr::require_equality;

const SETS_MAX: usize = 4096;
const CUBE_ITEMS_MAX: usize = 12;

/// Positions among the keys.
pub(crate) type KeySet = BTreeSet<usize>;

pub(crate) struct GroupBy {
    pub keys: Vec<Expr>,
    pub sets: Vec<KeySet>,
    /// For each key, the position of the result column that it is.
    pub results: Vec<Option<usize>>,
}

struct GroupByReader<'a, 'b> {
    binder: &'a mut Binder<'b>,
    targets: &'a mut [TargetEntry],
    keys: Vec<Expr>,
    results: Vec<Option<usize>>,
    /// Whether a set may leave keys out. Two result columns are then two keys, even if they are
    /// equal.
    has_sets: bool,
}

impl Binder<'_> {
    pub fn group_by(
        &mut self,
        select: &ast::SelectStmt,
        targets: &mut [TargetEntry],
    ) -> Result<GroupBy> {
        let is_set = |node: &Node| matches!(node.node, Some(NodeEnum::GroupingSet(_)));
        let has_sets = select.group_clause.iter().any(is_set);
        let mut reader = GroupByReader {
            binder: self,
            targets,
            keys: Vec::new(),
            results: Vec::new(),
            has_sets,
        };
        let mut sets = vec![KeySet::new()];
        for node in &select.group_clause {
            let factors = reader.sets(node)?;
            check_count(sets.len() * factors.len())?;
            sets = sets
                .iter()
                .flat_map(|set| factors.iter().map(move |factor| set | factor))
                .collect();
        }
        if select.group_distinct {
            let mut seen = BTreeSet::new();
            sets.retain(|set| seen.insert(set.clone()));
        }
        Ok(GroupBy { keys: reader.keys, sets, results: reader.results })
    }
}

impl GroupByReader<'_, '_> {
    fn sets(&mut self, node: &Node) -> Result<Vec<KeySet>> {
        check_stack()?;
        let Some(NodeEnum::GroupingSet(set)) = &node.node else {
            return Ok(vec![self.item(node)?]);
        };
        let mut sets = vec![KeySet::new()];
        match set.kind() {
            GroupingSetKind::GroupingSetRollup => {
                check_count(set.content.len() + 1)?;
                for node in &set.content {
                    sets.insert(0, &sets[0] | &self.item(node)?);
                }
            }
            GroupingSetKind::GroupingSetCube if set.content.len() > CUBE_ITEMS_MAX => {
                bail!(TOO_MANY_COLUMNS, "CUBE is limited to {CUBE_ITEMS_MAX} elements")
            }
            GroupingSetKind::GroupingSetCube => {
                for node in &set.content {
                    let item = self.item(node)?;
                    sets = sets.into_iter().flat_map(|set| [&set | &item, set]).collect();
                }
            }
            GroupingSetKind::GroupingSetSets => {
                sets.clear();
                for node in &set.content {
                    sets.extend(self.sets(node)?);
                    check_count(sets.len())?;
                }
            }
            _ => {}
        }
        Ok(sets)
    }

    /// Reads a key, or several in parentheses.
    fn item(&mut self, node: &Node) -> Result<KeySet> {
        check_stack()?;
        if let Some(NodeEnum::RowExpr(row)) = &node.node
            && row.row_format() == ast::CoercionForm::CoerceImplicitCast
        {
            return row.args.iter().try_fold(KeySet::new(), |set, arg| Ok(&set | &self.item(arg)?));
        }
        let (key, named) = self.key(node)?;
        let equal = || self.targets.iter().position(|target| target.expr == key);
        let result = self.has_sets.then(|| named.or_else(equal)).flatten();
        let mut known = self.keys.iter().zip(&self.results);
        let position = known
            .position(|known| {
                known == (&key, &result) && known.0.collation().named() == key.collation().named()
            })
            .unwrap_or_else(|| {
                self.keys.push(key);
                self.results.push(result);
                self.keys.len() - 1
            });
        check_target_count(self.keys.len())?;
        Ok([position].into())
    }

    /// Also returns the position of the result column, if the key names one.
    fn key(&mut self, node: &Node) -> Result<(Expr, Option<usize>)> {
        let GroupByReader { binder, targets, .. } = self;
        // Unlike in ORDER BY, a column of FROM wins over a result column of the same name.
        let input = bare_name(node).map(|name| binder.scope().column(name)).transpose()?.flatten();
        let target = if input.is_some() { None } else { find_target(node, targets, "GROUP BY")? };
        let key = match target {
            Some(position) => {
                targets[position].expr = binder.known(targets[position].expr.take())?;
                targets[position].expr.clone()
            }
            None => {
                let clause =
                    EnclosingClause { allows_sets: true, ..EnclosingClause::plain("GROUP BY") };
                let key = binder.in_clause(clause, |binder| binder.expr(node))?;
                binder.known(key)?
            }
        };
        let scope = binder.scope();
        let aggregates = scope.aggregates.iter().map(|(slot, _)| *slot);
        if key.reads_any(&aggregates.chain(scope.groupings.iter().map(|call| call.0)).collect()) {
            bail!(GROUPING_ERROR, "aggregate functions are not allowed in GROUP BY");
        }
        if key.reads_any(
            &scope.windows.iter().flat_map(|window| &window.calls).map(|call| call.0).collect(),
        ) {
            bail!(WINDOWING_ERROR, "window functions are not allowed in GROUP BY");
        }
        require_equality(key.ty)?;
        Ok((key, target))
    }
}

fn check_count(sets: usize) -> Result<()> {
    if sets > SETS_MAX {
        bail!(STATEMENT_TOO_COMPLEX, "too many grouping sets present (maximum {SETS_MAX})");
    }
    Ok(())
}
