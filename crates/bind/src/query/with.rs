//! Binding WITH.
//!
//! Each query of the clause is bound once and joins the program's subqueries. A use of its name
//! is a scan of its rows, which the planner may replace with the query itself.

use std::sync::Arc;

use pg_query::{Node, NodeEnum, protobuf as ast};
use tarn_plan::{CteScan, Expr, Plan, Query, Slot, Slots, Step, Verb, With};
use tarn_types::{Error, Result, Type, bail};

use crate::binder::{
    Binder, BoundCte, Cte, CteState, CteTerm, FromItem, Selected, TargetEntry, WithClause,
};
use crate::parse::{Subtree, child, contents, describe, inner, strings};

impl Binder<'_> {
    pub fn with(
        &mut self,
        clause: &Option<ast::WithClause>,
        body: impl FnOnce(&mut Self) -> Result<Selected>,
    ) -> Result<Selected> {
        let Some(clause) = clause else { return body(self) };
        let first = self.nesting.ctes.len();
        let run = self.new_slot("", "run");
        let selected = self.define_all(clause, run).and_then(|()| body(self));
        let mut outer = Slots::new();
        let mut volatile = false;
        for cte in self.nesting.ctes.drain(first..) {
            if let CteState::Bound(definition) = cte.state {
                outer.extend(definition.outer);
                volatile |= definition.is_volatile;
            }
        }
        let Selected { mut plan, targets } = selected?;
        if !outer.is_empty() {
            let outer = outer.into_iter().map(|slot| Expr::slot(slot, Type::UNKNOWN, -1)).collect();
            plan = plan.then(Step::With(Arc::new(With { run, outer, volatile })));
        }
        Ok(Selected { plan, targets })
    }

    fn define_all(&mut self, with: &ast::WithClause, run: Slot) -> Result<()> {
        let first = self.nesting.ctes.len();
        let clause = WithClause {
            run,
            depth: self.scopes.len(),
            end: first + with.ctes.len(),
            may_write: self.scopes.is_empty() && !self.nesting.is_in_cte,
        };
        let mut names = foldhash::HashSet::default();
        for node in &with.ctes {
            let syntax = contents!(node, CommonTableExpr)?;
            let name = syntax.ctename.clone();
            let aliases = strings(&syntax.aliascolnames)?;
            if !names.insert(&syntax.ctename) {
                bail!(DUPLICATE_ALIAS, "WITH query name \"{name}\" specified more than once");
            }
            let state = match with.recursive {
                true => CteState::Waiting(Subtree::copy(syntax, self.text)),
                false => CteState::Bound(self.define(syntax, clause, None)?),
            };
            self.nesting.ctes.push(Cte { name, aliases, state, tracked: Vec::new(), clause });
        }
        (first..clause.end).try_for_each(|position| self.define_waiting(position))
    }

    fn define_waiting(&mut self, position: usize) -> Result<()> {
        let Cte { state, clause, .. } = &mut self.nesting.ctes[position];
        let clause = *clause;
        match std::mem::replace(state, CteState::Binding(CteTerm::Malformed)) {
            CteState::Waiting(syntax) => {
                let user = self.nesting.recursing.replace((clause.run, position));
                let definition = self.unwound_to(clause.depth, clause.end, |binder| {
                    binder.define(&syntax, clause, Some(position))
                });
                self.nesting.recursing = user;
                self.nesting.ctes[position].state = CteState::Bound(definition?);
            }
            other => *state = other,
        }
        Ok(())
    }

    /// `own_name` is the position of the query's name, if the query itself can use it.
    fn define(
        &mut self,
        syntax: &ast::CommonTableExpr,
        clause: WithClause,
        own_name: Option<usize>,
    ) -> Result<BoundCte> {
        if let Some(position) = own_name {
            self.nesting.ctes[position].tracked =
                self.in_scope(|binder| binder.tracked_columns(syntax))?;
        }
        let was_in_cte = std::mem::replace(&mut self.nesting.is_in_cte, true);
        let bound = self.cte_query(syntax, clause, own_name);
        self.nesting.is_in_cte = was_in_cte;
        let (verb, Selected { plan, mut targets }) = bound?;
        rename_columns(&syntax.ctename, &mut targets, &strings(&syntax.aliascolnames)?)?;
        for target in &mut targets {
            target.expr = self.output(target.expr.take())?;
        }
        let query =
            Query { plan, outputs: targets.iter().map(|target| target.expr.clone()).collect() };
        let tracked =
            own_name.map(|position| std::mem::take(&mut self.nesting.ctes[position].tracked));
        let query =
            self.with_search_and_cycle(syntax, query, &mut targets, tracked.unwrap_or_default())?;
        let index = self.draft.subqueries.len();
        let outer = query.outer_slots();
        let is_volatile = query.is_volatile();
        let has_effects = is_volatile || query.plan.steps().any(Step::writes_or_locks);
        let may_inline = syntax.ctematerialized() != ast::CteMaterialize::Always
            && outer.is_empty()
            && !has_effects;
        if verb != Verb::Select {
            self.draft.writes.push((index, verb));
        }
        self.draft.subqueries.push(query);
        let columns = (verb == Verb::Select || !targets.is_empty()).then_some(targets);
        Ok(BoundCte { index, columns, outer, is_volatile, may_inline })
    }

    fn cte_query(
        &mut self,
        syntax: &ast::CommonTableExpr,
        clause: WithClause,
        own_name: Option<usize>,
    ) -> Result<(Verb, Selected)> {
        let node: &Node = child(&syntax.ctequery)?;
        match inner(node)? {
            NodeEnum::SelectStmt(select) => {
                Ok((Verb::Select, self.select_or_recursion(select, own_name)?))
            }
            _ if !clause.may_write => bail!(
                FEATURE_NOT_SUPPORTED,
                "WITH clause containing a data-modifying statement must be at the top level"
            ),
            write => self.query(write)?.ok_or_else(|| Error::unsupported(describe(write))),
        }
    }

    /// Returns a scan of the WITH query that a name in FROM stands for, if it stands for one.
    pub fn cte_scan(
        &mut self,
        name: &ast::RangeVar,
        alias: &str,
    ) -> Result<Option<(Plan, FromItem)>> {
        let position = self.nesting.ctes.iter().rposition(|cte| cte.name == name.relname);
        let Some(position) = position.filter(|_| name.schemaname.is_empty()) else {
            return Ok(None);
        };
        self.define_waiting(position)?;
        let Cte { name, state, clause, .. } = &self.nesting.ctes[position];
        let CteState::Bound(BoundCte { index, columns, outer, may_inline, .. }) = state else {
            if self
                .nesting
                .recursing
                .is_some_and(|(run, user)| run == clause.run && user != position)
            {
                return Err(Error::unsupported("mutual recursion between WITH items"));
            }
            return self.work_scan(position, alias).map(Some);
        };
        let Some(columns) = columns.clone() else {
            bail!(FEATURE_NOT_SUPPORTED, "WITH query \"{name}\" does not have a RETURNING clause");
        };
        let mut scan = CteScan {
            name: name.into(),
            index: *index,
            slots: Vec::new(),
            run: (!outer.is_empty()).then(|| Expr::slot(clause.run, Type::INT8, -1)),
            may_inline: *may_inline,
        };
        let copies;
        (scan.slots, copies) = self.new_columns_like(alias, &columns);
        Ok(Some((Plan::leaf(Step::CteScan(Arc::new(scan))), FromItem::new(alias, copies))))
    }

    pub fn new_columns_like(
        &mut self,
        alias: &str,
        like: &[TargetEntry],
    ) -> (Vec<Slot>, Vec<TargetEntry>) {
        let copy = |TargetEntry { name, expr }: &TargetEntry| {
            let slot = self.new_slot(alias, name);
            (
                slot,
                TargetEntry {
                    name: name.clone(),
                    expr: expr.stored_in(slot).collated(expr.collation().as_column()),
                },
            )
        };
        like.iter().map(copy).unzip()
    }
}

pub(crate) fn rename_columns(
    cte: &str,
    columns: &mut [TargetEntry],
    aliases: &[String],
) -> Result<()> {
    let available = columns.len();
    let specified = aliases.len();
    if specified > available {
        bail!(
            INVALID_COLUMN_REFERENCE,
            "WITH query \"{cte}\" has {available} columns available but {specified} columns specified"
        );
    }
    columns.iter_mut().zip(aliases).for_each(|(column, alias)| column.name = alias.into());
    Ok(())
}
