//! Binding a WITH query that uses its own name, and its SEARCH and CYCLE clauses.

use std::sync::Arc;

use pg_query::{Node, protobuf as ast};
use tarn_catalog::{Collation, Oid};
use tarn_plan::{
    Expr, JoinKind, Op, Plan, Query, Recursion, SetKind, Slot, Step, WorkScan, check_stack,
};
use tarn_types::{Error, Result, Sensitivity, Type, bail, err};

use super::with::rename_columns;
use crate::binder::{Binder, CteState, CteTerm, FromItem, NameResolution, Selected, TargetEntry};
use crate::expr::require_equality;
use crate::parse::{child, malformed, refuse, required, strings};

impl Binder<'_> {
    /// Binds the UNION of the WITH query at `position`, which may turn out not to be recursive.
    pub fn recursive_union(
        &mut self,
        select: &ast::SelectStmt,
        position: usize,
    ) -> Result<Selected> {
        self.nesting.ctes[position].state = CteState::Binding(CteTerm::First);
        let mut first = self.select(required(&select.larg)?)?;
        let mut columns = first.targets.clone();
        for column in columns.iter_mut().filter(|column| column.expr.ty == Type::UNKNOWN) {
            column.expr.ty = Type::TEXT;
        }
        let round = self.new_slot("", "round");
        let cte = &mut self.nesting.ctes[position];
        rename_columns(&cte.name, &mut columns, &cte.aliases)?;
        cte.state = CteState::Binding(CteTerm::Repeated { columns, round, is_used: false });
        let mut again = self.select(required(&select.rarg)?)?;

        let cte = &mut self.nesting.ctes[position];
        let state = std::mem::replace(&mut cte.state, CteState::Binding(CteTerm::Malformed));
        let CteState::Binding(CteTerm::Repeated { columns, is_used: true, .. }) = state else {
            return self.combine(select, first, again);
        };
        let name = cte.name.clone();
        refuse([
            (!select.sort_clause.is_empty(), "ORDER BY in a recursive query"),
            (select.limit_offset.is_some(), "OFFSET in a recursive query"),
            (select.limit_count.is_some(), "LIMIT in a recursive query"),
        ])?;
        let outputs = again.targets.iter().map(|target| &target.expr);
        check_subqueries(outputs, round, &name)?;
        check_placement(&again.plan, round, &name, None)?;
        let (slots, targets) = self.unify_sides("UNION", &mut first, &mut again)?;
        for ((overall, own), number) in targets.iter().zip(&columns).zip(1..) {
            let overall = &overall.expr;
            let own = &own.expr;
            if overall.ty != own.ty || (overall.typmod != own.typmod && !own.is_of_records()) {
                let [own, overall] =
                    [own, overall].map(|expr| expr.ty.format(expr.declared_typmod()));
                let error = err!(
                    DATATYPE_MISMATCH,
                    "recursive query \"{name}\" column {number} has type {own} in non-recursive term but type {overall} overall"
                );
                return Err(error
                    .with_hint("Cast the output of the non-recursive term to the correct type."));
            }
            // A stored query may be older than collations.
            let is_stored = matches!(self.names, NameResolution::Recorded(_));
            if !is_stored && collation_oid(own) != collation_oid(overall) {
                bail!(
                    COLLATION_MISMATCH,
                    "recursive query \"{name}\" column {number} has another collation in non-recursive term than overall"
                );
            }
            if !select.all {
                require_equality(own.ty)?;
                if !self
                    .locale_for(std::slice::from_ref(overall), Sensitivity::Equality)?
                    .is_deterministic()
                {
                    return Err(Error::unsupported(
                        "a recursive UNION under a nondeterministic collation",
                    ));
                }
            }
        }
        let outputs = [first.exprs(), again.exprs()];
        let recursion = Recursion { slots, outputs, distinct: !select.all, round };
        let step = Step::Recursion(Arc::new(recursion));
        Ok(Selected { plan: Plan::new(step, vec![first.plan, again.plan]), targets })
    }

    /// Binds a query's use of its own name.
    pub fn work_scan(&mut self, position: usize, alias: &str) -> Result<(Plan, FromItem)> {
        let cte = &mut self.nesting.ctes[position];
        let name = cte.name.clone();
        let (columns, round) = match &mut cte.state {
            CteState::Binding(CteTerm::Repeated { columns, round, is_used: is_used @ false }) => {
                *is_used = true;
                (columns.clone(), *round)
            }
            CteState::Binding(CteTerm::Repeated { .. }) => {
                return Err(misplaced(&name, "more than once"));
            }
            CteState::Binding(CteTerm::First) => {
                return Err(misplaced(&name, "within its non-recursive term"));
            }
            _ => bail!(
                INVALID_RECURSION,
                "recursive query \"{name}\" does not have the form non-recursive-term UNION [ALL] recursive-term"
            ),
        };
        self.scope().is_recursive_term = true;
        let (mut slots, columns) = self.new_columns_like(alias, &columns);
        // The columns of SEARCH and CYCLE can be named, but are no part of `*`.
        let (tracked_slots, tracked) =
            self.new_columns_like(alias, &self.nesting.ctes[position].tracked.clone());
        slots.extend(tracked_slots);
        self.nesting.ctes[position].tracked = tracked.clone();
        let relation = FromItem { system_columns: tracked, ..FromItem::new(alias, columns) };
        let scan = WorkScan { name: name.into(), slots, round: Expr::slot(round, Type::INT8, -1) };
        Ok((Plan::leaf(Step::WorkScan(Arc::new(scan))), relation))
    }

    /// Returns the names and types of the columns that SEARCH and CYCLE add.
    pub fn tracked_columns(&mut self, syntax: &ast::CommonTableExpr) -> Result<Vec<TargetEntry>> {
        let column = |name: &String, ty| TargetEntry { name: name.into(), expr: Expr::null(ty) };
        let mut columns = Vec::new();
        if let Some(search) = &syntax.search_clause {
            let ty = if search.search_breadth_first { Type::RECORD } else { Type::RECORD_ARRAY };
            columns.push(column(&search.search_seq_column, ty));
        }
        if let Some(cycle) = &syntax.cycle_clause {
            columns.push(column(&cycle.cycle_mark_column, self.cycle_marks(cycle)?[0].ty));
            columns.push(column(&cycle.cycle_path_column, Type::RECORD_ARRAY));
        }
        Ok(columns)
    }

    /// Returns the mark of a row that closes a cycle, and that of any other.
    fn cycle_marks(&mut self, cycle: &ast::CteCycleClause) -> Result<[Expr; 2]> {
        let mut marks = [
            self.expr(child(&cycle.cycle_mark_value)?)?,
            self.expr(child(&cycle.cycle_mark_default)?)?,
        ];
        self.unify("CYCLE", &mut marks).map(|_| marks)
    }

    /// Adds the columns that SEARCH and CYCLE ask for.
    pub fn with_search_and_cycle(
        &mut self,
        syntax: &ast::CommonTableExpr,
        mut query: Query,
        columns: &mut Vec<TargetEntry>,
        tracked: Vec<TargetEntry>,
    ) -> Result<Query> {
        if syntax.search_clause.is_none() && syntax.cycle_clause.is_none() {
            return Ok(query);
        }
        let Step::Recursion(recursion) = &mut query.plan.step else {
            bail!(SYNTAX_ERROR, "WITH query is not recursive");
        };
        let mut tracker = SearchCycleTracker {
            recursion: Arc::make_mut(recursion),
            again: &mut query.plan.inputs[1],
            columns,
            tracked: tracked.into_iter(),
        };
        if let Some(search) = &syntax.search_clause {
            let keys = tracker.keys("search", &search.search_col_list)?;
            if search.search_breadth_first {
                self.track_depth(&mut tracker, &search.search_seq_column, keys)?;
            } else {
                self.track_path(&mut tracker, &search.search_seq_column, keys)?;
            }
        }
        if let Some(cycle) = &syntax.cycle_clause {
            self.in_scope(|binder| binder.track_cycles(&mut tracker, cycle))?;
        }
        query.outputs = columns.iter().map(|column| column.expr.clone()).collect();
        Ok(query)
    }

    fn track_depth(
        &mut self,
        tracker: &mut SearchCycleTracker,
        name: &str,
        keys: TermKeys,
    ) -> Result<()> {
        let [first, again] = keys;
        let first = self.row([Expr::constant(0, Type::INT8)].into_iter().chain(first).collect())?;
        let earlier = Expr { typmod: first.typmod, ..tracker.earlier()? };
        let depth = Expr::new(Op::Field(0), vec![earlier.clone()], Type::INT8);
        let depth = self.operator("+", vec![depth, Expr::constant(1, Type::INT8)])?;
        let again = self.row([depth].into_iter().chain(again).collect())?;
        tracker.add(name, self.new_slot("", name), &earlier, [first, again])
    }

    fn track_path(
        &mut self,
        tracker: &mut SearchCycleTracker,
        name: &str,
        keys: TermKeys,
    ) -> Result<()> {
        let earlier = tracker.earlier()?;
        let paths = self.paths(&earlier, keys)?;
        tracker.add(name, self.new_slot("", name), &earlier, paths)
    }

    fn paths(&mut self, earlier: &Expr, keys: TermKeys) -> Result<[Expr; 2]> {
        let [first, again] = keys.map(|keys| {
            let row = self.row(keys)?;
            Ok::<_, Error>(Expr::new(Op::Array { stacked: false }, vec![row], Type::RECORD_ARRAY))
        });
        Ok([first?, self.operator("||", vec![earlier.clone(), again?])?])
    }

    fn track_cycles(
        &mut self,
        tracker: &mut SearchCycleTracker,
        cycle: &ast::CteCycleClause,
    ) -> Result<()> {
        let mark_name = &cycle.cycle_mark_column;
        let path_name = &cycle.cycle_path_column;
        let keys = tracker.keys("cycle", &cycle.cycle_col_list)?;
        let [marked, unmarked] = self.cycle_marks(cycle)?;
        let mark = tracker.earlier()?;
        let path = tracker.earlier()?;
        let ty = marked.ty;
        let row = self.row(keys[1].clone())?;
        if self.has_collated_fields(&row, Sensitivity::Equality) {
            return Err(Error::unsupported("CYCLE under a nondeterministic collation"));
        }
        let repeats = Expr::boolean(Op::In { sorted: false }, vec![row, path.clone()]);
        let next = Expr::new(Op::Case, vec![repeats, marked.clone(), unmarked.clone()], ty);
        tracker.add(mark_name, self.new_slot("", mark_name), &mark, [unmarked, next])?;
        let paths = self.paths(&path, keys)?;
        tracker.add(path_name, self.new_slot("", path_name), &path, paths)?;
        let goes_on = self.operator("<>", vec![mark, marked])?;
        *tracker.again = std::mem::replace(tracker.again, Plan::unit()).filter(vec![goes_on]);
        Ok(())
    }
}

/// Some of a recursive query's columns, as each of its two terms computes them.
type TermKeys = [Vec<Expr>; 2];

/// Adds columns to a recursive query that has been bound.
struct SearchCycleTracker<'a> {
    recursion: &'a mut Recursion,
    again: &'a mut Plan,
    columns: &'a mut Vec<TargetEntry>,
    tracked: std::vec::IntoIter<TargetEntry>,
}

impl SearchCycleTracker<'_> {
    /// Returns where the repeated term finds the next added column's value from the round before.
    fn earlier(&mut self) -> Result<Expr> {
        self.tracked.next().map(|column| column.expr).ok_or_else(malformed)
    }

    fn keys(&self, clause: &str, names: &[Node]) -> Result<TermKeys> {
        let mut keys = TermKeys::default();
        for name in strings(names)? {
            let Some(position) = self.columns.iter().position(|column| column.name == name) else {
                bail!(SYNTAX_ERROR, "{clause} column \"{name}\" not in WITH query column list");
            };
            for (keys, outputs) in keys.iter_mut().zip(&self.recursion.outputs) {
                keys.push(outputs[position].clone());
            }
        }
        Ok(keys)
    }

    fn add(&mut self, name: &str, slot: Slot, earlier: &Expr, values: [Expr; 2]) -> Result<()> {
        if self.columns.iter().any(|column| column.name == name) {
            bail!(SYNTAX_ERROR, "column name \"{name}\" already used in WITH query column list");
        }
        if !passes_work_rows(self.again, self.recursion.round) {
            return Err(Error::unsupported(
                "SEARCH or CYCLE on a recursive term that groups or combines rows",
            ));
        }
        self.recursion.slots.push(slot);
        self.recursion.outputs.iter_mut().zip(values).for_each(|(all, value)| all.push(value));
        self.columns.push(TargetEntry { name: name.into(), expr: earlier.stored_in(slot) });
        Ok(())
    }
}

fn collation_oid(expr: &Expr) -> Oid {
    Collation::oid_for(expr.ty, expr.collation().named())
}

fn passes_work_rows(plan: &Plan, round: Slot) -> bool {
    match &plan.step {
        Step::WorkScan(scan) => scan.round.as_slot() == Some(round),
        Step::Filter(_) | Step::Compute(_) | Step::Join(_) | Step::Expand(_) => {
            plan.inputs.iter().any(|input| passes_work_rows(input, round))
        }
        _ => false,
    }
}

/// Each round sees only the rows of the round before, so nothing may depend on a row's absence.
fn check_placement(plan: &Plan, round: Slot, name: &str, within: Option<&str>) -> Result<()> {
    check_stack()?;
    if let (Step::WorkScan(scan), Some(within)) = (&plan.step, within)
        && scan.round.as_slot() == Some(round)
    {
        return Err(misplaced(name, within));
    }
    check_subqueries(plan.step.exprs(), round, name)?;
    plan.inputs.iter().enumerate().try_for_each(|(side, input)| {
        let here = match (&plan.step, side) {
            (Step::Join(join), 1) if join.kind == JoinKind::Left => Some("within an outer join"),
            (Step::Join(join), _) if join.kind == JoinKind::Full => Some("within an outer join"),
            (Step::SetOperation(operation), 1) if operation.kind == SetKind::Except => {
                Some("within EXCEPT")
            }
            _ => None,
        };
        check_placement(input, round, name, here.or(within))
    })
}

fn check_subqueries<'a>(
    exprs: impl IntoIterator<Item = &'a Expr>,
    round: Slot,
    name: &str,
) -> Result<()> {
    let mut parts = exprs.into_iter().flat_map(Expr::parts);
    let reads_round = |part: &Expr| part.slots().any(|slot| slot == round);
    if parts.any(|part| matches!(part.op, Op::Subquery { .. }) && reads_round(part)) {
        return Err(misplaced(name, "within a subquery"));
    }
    Ok(())
}

fn misplaced(name: &str, place: &str) -> Error {
    err!(INVALID_RECURSION, "recursive reference to query \"{name}\" must not appear {place}")
}
