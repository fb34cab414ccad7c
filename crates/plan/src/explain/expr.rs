//! Expressions as EXPLAIN shows them.

use crate::tree::ROW_ADDRESS;
use tarn_types::{Result, Type, Value, quote_identifier, quote_literal};

use super::Explainer;
use crate::expr::{Callee, Expr, Op, Slot, SubqueryKind};
use crate::stack::check_stack;
use crate::tree::SortKey;

impl Explainer<'_> {
    pub fn sort_key(&self, SortKey { expr, order }: &SortKey) -> Result<String> {
        let suffix = match (order.descending, order.nulls_first) {
            (false, false) => "",
            (false, true) => " NULLS FIRST",
            (true, true) => " DESC",
            (true, false) => " DESC NULLS LAST",
        };
        Ok(self.expr(expr)? + suffix)
    }

    pub fn list<'e>(
        &self,
        exprs: impl IntoIterator<Item = &'e Expr>,
        separator: &str,
    ) -> Result<String> {
        Ok(exprs
            .into_iter()
            .map(|expr| self.expr(expr))
            .collect::<Result<Vec<_>>>()?
            .join(separator))
    }

    pub fn expr(&self, expr: &Expr) -> Result<String> {
        check_stack()?;
        let arg = |position: usize| self.expr(&expr.args[position]);
        let call = |name: &str| Ok(format!("{name}({})", self.list(&expr.args, ", ")?));
        let infix =
            |symbol: &str| Ok(format!("({})", self.list(&expr.args, &format!(" {symbol} "))?));
        match &expr.op {
            Op::Const(value) => self.constant(value, expr.ty),
            Op::Parameter(index) => Ok(format!("${}", index + 1)),
            Op::Slot(slot) => Ok(self.slot(*slot)),
            Op::Call(..) if let Some((_, locale)) = expr.as_sort_key() => {
                Ok(format!("({} COLLATE \"{locale:?}\")", arg(0)?))
            }
            Op::Call(callee, _) if callee.name() == ROW_ADDRESS => arg(0),
            Op::Call(callee, _) => match callee.name() {
                // The last argument stands for the column definition list, and is no value.
                name if matches!(callee, Callee::Builtin(_)) && name.contains("_to_record") => {
                    Ok(format!("{name}({})", arg(0)?))
                }
                name if name.starts_with(|c: char| c.is_alphabetic() || c == '_') => call(name),
                symbol if expr.args.len() == 1 => Ok(format!("({symbol} {})", arg(0)?)),
                symbol => infix(symbol),
            },
            Op::Compare(comparison) => infix(comparison.symbol()),
            Op::Cast(_, [_, ty]) => Ok(format!("({})::{ty}", arg(0)?)),
            Op::Fit { ty, typmod, .. } => Ok(format!("({})::{}", arg(0)?, ty.format(*typmod))),
            Op::Same => infix("IS NOT DISTINCT FROM"),
            Op::And => infix("AND"),
            Op::Or => infix("OR"),
            Op::Not => Ok(format!("(NOT {})", arg(0)?)),
            Op::IsNull => Ok(format!("({} IS NULL)", arg(0)?)),
            Op::Is(value) => {
                Ok(format!("({} IS {})", arg(0)?, if *value { "TRUE" } else { "FALSE" }))
            }
            Op::Case => call("CASE"),
            Op::Coalesce => call("COALESCE"),
            Op::Extreme(ordering) => call(if ordering.is_gt() { "GREATEST" } else { "LEAST" }),
            Op::With => Ok(format!("({} WHERE it IS {})", arg(1)?, arg(0)?)),
            Op::Subject => Ok("it".into()),
            Op::Array { .. } => Ok(format!("ARRAY[{}]", self.list(&expr.args, ", ")?)),
            Op::Subscript => Ok(format!("{}[{}]", arg(0)?, self.list(&expr.args[1..], "][")?)),
            Op::Slice => Ok(format!("{}[{}]", arg(0)?, self.list(&expr.args[1..], ":")?)),
            Op::Row(_) => call("ROW"),
            Op::Field(position) => Ok(format!("({}).f{}", arg(0)?, position + 1)),
            Op::Conform(_) | Op::Sorted(_) => arg(0),
            Op::FieldsAreNull(true) => Ok(format!("({} IS NULL)", arg(0)?)),
            Op::FieldsAreNull(false) => Ok(format!("({} IS NOT NULL)", arg(0)?)),
            Op::CompareRows(comparison) => infix(comparison.symbol()),
            Op::QuantifiedRows { all, comparison } => {
                infix(&format!("{} {}", comparison.symbol(), if *all { "ALL" } else { "ANY" }))
            }
            Op::OrderedSet(function, _) => call(&format!("{function:?}")),
            Op::In { .. } => Ok(format!("({} = ANY ({}))", arg(0)?, arg(1)?)),
            Op::Quantified { all, test, .. } => Ok(format!(
                "({} {} {} ({}))",
                arg(0)?,
                test.name(),
                if *all { "ALL" } else { "ANY" },
                arg(1)?
            )),
            Op::Subquery { index, kind, .. } => {
                let prefix = if *kind == SubqueryKind::Exists { "EXISTS" } else { "" };
                Ok(format!("{prefix}(SubPlan {})", index + 1))
            }
        }
    }

    fn constant(&self, value: &Value, ty: Type) -> Result<String> {
        Ok(match (value, ty) {
            (Value::Null, _) => "NULL".into(),
            (Value::Bool(value), _) => value.to_string(),
            (Value::Int(value), Type::INT4) => value.to_string(),
            _ => format!("{}::{ty}", quote_literal(&ty.to_text(value, self.env)?)),
        })
    }

    fn slot(&self, slot: Slot) -> String {
        let label = &self.program.labels[slot.0];
        let column = quote_identifier(&label.column);
        if self.qualify && !label.relation.is_empty() {
            format!("{}.{column}", quote_identifier(&label.relation))
        } else {
            column.into_owned()
        }
    }
}
