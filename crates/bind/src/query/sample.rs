//! Binding TABLESAMPLE, as a condition on a hash of each row's id.

use pg_query::protobuf as ast;
use tarn_plan::{Expr, Plan, Query, SubqueryKind, SystemColumn};
use tarn_types::{Result, Type, bail, err};

use crate::binder::{Binder, EnclosingClause};
use crate::parse::{child, contents};

impl Binder<'_> {
    pub(super) fn sampled_item(&mut self, sample: &ast::RangeTableSample) -> Result<Plan> {
        let missing = |name: &dyn std::fmt::Display| {
            err!(UNDEFINED_OBJECT, "tablesample method {name} does not exist")
        };
        let method = self.built_in_name(&sample.method, |name| missing(name))?.unwrap_or_default();
        if !matches!(&*method, "bernoulli" | "system") {
            return Err(missing(&method));
        }
        let [percent] = &sample.args[..] else {
            let count = sample.args.len();
            bail!(
                INVALID_TABLESAMPLE_ARGUMENT,
                "tablesample method {method} requires 1 argument, not {count}"
            );
        };
        let mut argument = |node, ty| {
            let clause = EnclosingClause::plain("TABLESAMPLE");
            let expr = self.in_clause(clause, |binder| binder.expr(node))?;
            self.argument_of("TABLESAMPLE", expr, ty)
        };
        let percent = argument(percent, Type::FLOAT4)?;
        let seed = match &sample.repeatable {
            Some(seed) => argument(seed, Type::FLOAT8)?,
            None => self.builtin_call("random")?,
        };
        let [percent, seed] = [percent, seed].map(|argument| self.once(argument));

        let name = contents!(child(&sample.relation)?, RangeVar)?;
        let is_of_with = name.schemaname.is_empty()
            && self.nesting.ctes.iter().any(|cte| cte.name == name.relname);
        let plan = self.named_item(name)?;
        let (Some(source), Some(item), false) =
            (plan.as_table(), self.scope().relations.last(), is_of_with)
        else {
            return Err(not_a_table());
        };
        if item.row_type != Some(source.table.oid) {
            return Err(not_a_table());
        }
        let id = Expr::slot(source.system(SystemColumn::RowId), Type::INT8, -1);
        let by_block = Expr::constant(method == "system", Type::BOOL);
        let is_valid =
            self.builtin("TABLESAMPLE arguments", vec![percent.clone(), seed.clone()])?;
        let is_chosen = self.builtin("TABLESAMPLE test", vec![id, by_block, percent, seed])?;
        Ok(plan.filter(vec![is_valid, is_chosen]))
    }

    /// Has a volatile expression evaluated once for the statement.
    fn once(&mut self, expr: Expr) -> Expr {
        let ty = expr.ty;
        match expr.is_volatile() {
            true => self.subquery(
                Query { plan: Plan::unit(), outputs: vec![expr] },
                SubqueryKind::Scalar,
                ty,
            ),
            false => expr,
        }
    }
}

fn not_a_table() -> tarn_types::Error {
    err!(
        FEATURE_NOT_SUPPORTED,
        "TABLESAMPLE clause can only be applied to tables and materialized views"
    )
}
