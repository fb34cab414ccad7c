//! EXPLAIN: a plan as text, in PostgreSQL's layout and, where the steps are alike, its words.

use tarn_mvcc::Direction;
use tarn_types::{Result, Type, Value, quote_identifier, quote_literal};

use super::optimize::Planner;
use super::{IndexAccess, JoinKind, Plan, Probe, Program, Scan, SortKey, Step, TableUse};
use crate::context::Context;
use crate::error::check_stack;
use crate::expr::{Expr, Op, Slot, SubqueryKind};

struct Explainer<'a> {
    planner: Planner<'a>,
    program: &'a Program,
    costs: bool,
    /// Whether columns need the names of their tables.
    qualify: bool,
    lines: Vec<String>,
}

#[derive(Clone, Copy)]
pub(crate) struct ExplainOptions {
    pub costs: bool,
}

pub(crate) fn explain(
    context: &Context,
    program: &Program,
    ExplainOptions { costs }: ExplainOptions,
    _start: impl FnOnce() -> Result<crate::exec::Execution>,
) -> Result<Vec<Value>> {
    let queries = [&program.query].into_iter().chain(&program.subqueries);
    let steps = queries.flat_map(|query| query.plan.steps());
    let qualify = steps.filter(|it| matches!(it, Step::Scan(_) | Step::System { .. })).count() > 1;
    let planner = Planner::new(context);
    let mut explainer = Explainer { planner, program, costs, qualify, lines: Vec::new() };
    explainer.plan(&program.query.plan, None)?;
    for (index, subquery) in program.subqueries.iter().enumerate() {
        explainer.lines.push(format!("  SubPlan {}", index + 1));
        explainer.plan(&subquery.plan, Some(4))?;
    }
    Ok(explainer.lines.into_iter().map(Value::from).collect())
}

type Details = Vec<(&'static str, String)>;

impl Explainer<'_> {
    /// `arrow` is the column of the step's arrow. The root has none.
    fn plan(&mut self, plan: &Plan, arrow: Option<usize>) -> Result<()> {
        check_stack()?;
        if let Step::Compute(_) | Step::With(_) = plan.step {
            return self.plan(&plan.inputs[0], arrow);
        }
        let (mut title, details) = self.step(&plan.step)?;
        if self.costs {
            let estimate = self.planner.estimate(plan)?;
            title += &format!("  (cost={:.2} rows={:.0})", estimate.cost, estimate.rows);
        }
        let indent = arrow.map_or(2, |arrow| arrow + 6);
        self.lines.push(arrow.map_or(String::new(), |arrow| " ".repeat(arrow) + "->  ") + &title);
        let details = details.into_iter().filter(|(_, text)| !text.is_empty());
        self.lines.extend(details.map(|(name, text)| format!("{:indent$}{name}: {text}", "")));
        plan.inputs.iter().try_for_each(|input| self.plan(input, Some(indent)))
    }

    fn step(&self, step: &Step) -> Result<(String, Details)> {
        let plain = |title: &str| (title.to_owned(), Vec::new());
        Ok(match step {
            Step::Scan(scan) => self.scan(scan)?,
            Step::System { table, .. } => plain(&format!("Seq Scan on {}", table.name)),
            Step::Values(values) if values.rows.len() > 1 => plain("Values Scan"),
            Step::Values(_) | Step::Compute(_) | Step::With(_) => plain("Result"),
            Step::CteScan(scan) => plain(&format!("CTE Scan on {}", scan.name)),
            Step::WorkScan(scan) => plain(&format!("WorkTable Scan on {}", scan.name)),
            Step::Recursion(_) => plain("Recursive Union"),
            Step::Window(_) => plain("WindowAgg"),
            Step::Filter(condition) => ("Result".into(), vec![("Filter", self.expr(condition)?)]),
            Step::Expand(expand) => {
                let calls = self.list(expand.calls.iter().map(|(_, call)| call), ", ")?;
                ("Function Scan".into(), vec![("Function Call", calls)])
            }
            Step::Join(join) => {
                let keys = join.keys.iter().flatten().map(|(left, right)| {
                    Ok(format!("({} = {})", self.expr(left)?, self.expr(right)?))
                });
                let keys = keys.collect::<Result<Vec<_>>>()?.join(" AND ");
                let title = match (keys.is_empty(), join.kind) {
                    (true, JoinKind::Inner) => "Nested Loop".to_owned(),
                    (true, kind) => format!("Nested Loop {kind:?} Join"),
                    (false, JoinKind::Inner) => "Hash Join".to_owned(),
                    (false, kind) => format!("Hash {kind:?} Join"),
                };
                (title, vec![("Hash Cond", keys), ("Join Filter", self.list(&join.condition, "")?)])
            }
            Step::Aggregate(aggregate) if aggregate.keys.is_empty() => plain("Aggregate"),
            Step::Aggregate(aggregate) => {
                let keys = self.list(aggregate.keys.iter().map(|(_, key)| key), ", ")?;
                ("HashAggregate".into(), vec![("Group Key", keys)])
            }
            Step::Distinct(keys) => ("Unique".into(), vec![("Key", self.list(&**keys, ", ")?)]),
            Step::Sort(sort) => {
                let keys: Result<Vec<_>> = sort.keys.iter().map(|key| self.sort_key(key)).collect();
                ("Sort".into(), vec![("Sort Key", keys?.join(", "))])
            }
            Step::Limit(_) => plain("Limit"),
            Step::SetOperation(operation) => plain(&format!("{:?}", operation.kind)),
            Step::Lock(_) => plain("LockRows"),
            Step::Modify(modify) => {
                plain(&format!("{:?} on {}", self.program.verb, name(&modify.target)))
            }
        })
    }

    fn scan(&self, Scan { source, gate, index, filter, .. }: &Scan) -> Result<(String, Details)> {
        let gate = ("One-Time Filter", self.list(gate, "")?);
        let filter = ("Filter", self.list(filter, "")?);
        let Some(access) = index else {
            return Ok((format!("Seq Scan on {}", name(source)), vec![gate, filter]));
        };
        let direction = if access.direction == Direction::Backward { " Backward" } else { "" };
        let index = quote_identifier(&source.table.indexes[access.index].name);
        let title = format!("Index Scan{direction} using {index} on {}", name(source));
        Ok((title, vec![gate, ("Index Cond", self.index_condition(source, access)?), filter]))
    }

    fn index_condition(&self, source: &TableUse, access: &IndexAccess) -> Result<String> {
        let columns = &source.table.indexes[access.index].columns;
        let column = |at: usize| {
            quote_identifier(
                columns[at]
                    .position()
                    .map_or(&columns[at].name, |it| &source.table.columns[it].name),
            )
        };
        let mut parts = Vec::new();
        for (at, probe) in access.prefix.iter().enumerate() {
            parts.push(match probe {
                Probe::Equal(value) => format!("({} = {})", column(at), self.expr(value)?),
                Probe::Any(list) => format!("({} = ANY ({}))", column(at), self.expr(list)?),
                Probe::Null => format!("({} IS NULL)", column(at)),
            });
        }
        for (bound, symbol) in [(&access.lower, ">"), (&access.upper, "<")] {
            if let Some((value, inclusive)) = bound {
                let (column, equal) =
                    (column(access.prefix.len()), if *inclusive { "=" } else { "" });
                parts.push(format!("({column} {symbol}{equal} {})", self.expr(value)?));
            }
        }
        Ok(if parts.len() > 1 { format!("({})", parts.join(" AND ")) } else { parts.concat() })
    }

    fn sort_key(&self, SortKey { expr, order }: &SortKey) -> Result<String> {
        let suffix = match (order.descending, order.nulls_first) {
            (false, false) => "",
            (false, true) => " NULLS FIRST",
            (true, true) => " DESC",
            (true, false) => " DESC NULLS LAST",
        };
        Ok(self.expr(expr)? + suffix)
    }

    fn list<'e>(
        &self,
        exprs: impl IntoIterator<Item = &'e Expr>,
        separator: &str,
    ) -> Result<String> {
        Ok(exprs.into_iter().map(|it| self.expr(it)).collect::<Result<Vec<_>>>()?.join(separator))
    }

    fn expr(&self, expr: &Expr) -> Result<String> {
        check_stack()?;
        let arg = |position: usize| self.expr(&expr.args[position]);
        let call = |name: &str| Ok(format!("{name}({})", self.list(&expr.args, ", ")?));
        let infix =
            |symbol: &str| Ok(format!("({})", self.list(&expr.args, &format!(" {symbol} "))?));
        match &expr.op {
            Op::Const(value) => self.constant(value, expr.ty),
            Op::Parameter(index) => Ok(format!("${}", index + 1)),
            Op::Slot(slot) => Ok(self.slot(*slot)),
            Op::Call(callee, _) => match callee.name() {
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
            Op::Conform(_) => arg(0),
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
            _ => format!("{}::{ty}", quote_literal(&ty.to_text(value, self.planner.context)?)),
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

fn name(source: &TableUse) -> String {
    let table = quote_identifier(&source.table.name);
    if source.alias == source.table.name {
        table.into_owned()
    } else {
        format!("{table} {}", quote_identifier(&source.alias))
    }
}
