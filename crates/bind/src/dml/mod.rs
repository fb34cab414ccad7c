//! Binding INSERT, UPDATE, DELETE and MERGE.

mod assign;
mod conflict;
mod destination;
mod insert;
mod instead_of;
mod merge;
mod policy;
mod privilege;

use std::sync::Arc;

use pg_query::{Node, NodeEnum, protobuf as ast};
use tarn_plan::{
    Action, Change, Expr, Modify, Op, Plan, Recheck, Step, SystemColumn, TableUse, Verb,
};
use tarn_types::{Result, Type, bail};

pub(crate) use self::destination::Destination;
use crate::binder::{Binder, EnclosingClause, Selected};
use crate::parse::{contents, string};
use crate::query::recheck;

impl Binder<'_> {
    pub fn update(&mut self, update: &ast::UpdateStmt) -> Result<Selected> {
        self.in_scope(|binder| {
            let to = binder.destination(&update.relation, Verb::Update)?;
            let plan = binder.rows_of(&to, &update.from_clause, &update.where_clause)?;
            let change = Change::Update(binder.assignments(&update.target_list, &to)?);
            let recheck = recheck(&plan);
            binder.modify(plan, to, Action::Change(change), recheck, &update.returning_clause)
        })
    }

    pub fn delete(&mut self, delete: &ast::DeleteStmt) -> Result<Selected> {
        self.in_scope(|binder| {
            let to = binder.destination(&delete.relation, Verb::Delete)?;
            let plan = binder.rows_of(&to, &delete.using_clause, &delete.where_clause)?;
            let recheck = recheck(&plan);
            binder.modify(
                plan,
                to,
                Action::Change(Change::Delete),
                recheck,
                &delete.returning_clause,
            )
        })
    }

    fn rows_of(
        &mut self,
        to: &Destination,
        from: &[Node],
        condition: &Option<Box<Node>>,
    ) -> Result<Plan> {
        self.add_destination(to)?;
        let plan = self.join_items(Some(to.scan()), from)?;
        Ok(plan.filter(self.where_clause(condition)?.into_iter().collect()))
    }

    fn modify(
        &mut self,
        mut input: Plan,
        to: Destination,
        action: Action,
        recheck: Recheck,
        returning: &Option<ast::ReturningClause>,
    ) -> Result<Selected> {
        let mut targets = Vec::new();
        let mut images = [None, None];
        if let Some(returning) = returning {
            if !returning.options.is_empty() || !returning.exprs.iter().all(is_plain_column) {
                images = self.add_images(&to, &returning.options)?;
            }
            targets = self
                .in_clause(EnclosingClause::RETURNING, |binder| binder.targets(&returning.exprs))?;
        }
        let is_read = |image: &TableUse| {
            let slots = image.slots().collect();
            targets.iter().any(|target| target.expr.reads_any(&slots))
        };
        let [old, new] = images.map(|image| image.filter(is_read));
        let mut modify = Modify {
            checks: to.checks(),
            policies: None,
            target: to.source.clone(),
            action,
            // A view's rows are not locked, and so are never checked again.
            recheck: if to.source.table.has_rows() { recheck } else { Recheck::default() },
            old,
            new,
            carried: Vec::new(),
        };
        let needed = self.require_for_write(&to, &input, &modify, &targets)?;
        self.guard_write(&to, needed, &mut input, &mut modify, !targets.is_empty())?;
        Ok(Selected { plan: input.then(Step::Modify(Arc::new(modify))), targets })
    }

    /// Brings OLD and NEW into reach, unless something else has their names.
    fn add_images(&mut self, to: &Destination, options: &[Node]) -> Result<[Option<TableUse>; 2]> {
        let mut aliases = [None, None];
        for option in options {
            let option = contents!(option, ReturningOption)?;
            let is_new = option.option() == ast::ReturningOptionKind::ReturningOptionNew;
            if aliases[usize::from(is_new)].replace(option.value.as_str()).is_some() {
                bail!(
                    SYNTAX_ERROR,
                    "{} cannot be specified multiple times",
                    if is_new { "NEW" } else { "OLD" }
                );
            }
        }
        let mut images = [None, None];
        for (side, usual) in ["old", "new"].into_iter().enumerate() {
            let is_taken = aliases.contains(&Some(usual))
                || self.scope().relations.iter().any(|relation| relation.name == usual);
            let Some(alias) = aliases[side].or((!is_taken).then_some(usual)) else { continue };
            let Destination { source, mut relation, .. } = self.duplicate(to, alias)?;
            let witness = Expr::slot(source.system(SystemColumn::TableOid), Type::OID, -1);
            // What a view computes from a row that is not there is null too.
            for column in
                relation.columns.iter_mut().filter(|column| column.expr.as_slot().is_none())
            {
                let ty = column.expr.ty;
                let typmod = column.expr.typmod;
                let args = vec![witness.clone().null_test(), Expr::null(ty), column.expr.take()];
                column.expr = Expr::typed(Op::Case, args, ty, typmod);
            }
            (relation.needs_qualifier, relation.witness) = (true, Some(witness));
            self.add_relation(relation)?;
            images[side] = Some(source);
        }
        Ok(images)
    }
}

/// Returns whether an item of RETURNING plainly has no use for OLD and NEW.
fn is_plain_column(item: &Node) -> bool {
    match contents!(item, ResTarget).ok().and_then(|target| target.val.as_ref()?.node.as_ref()) {
        Some(NodeEnum::ColumnRef(column)) => {
            !column.fields.iter().any(|field| matches!(string(field), Ok("old" | "new")))
        }
        _ => false,
    }
}
