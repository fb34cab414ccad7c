//! Binding a query or a write as a whole, and handing it to the planner.

use std::sync::Arc;
use tarn_catalog::Collation;
use tarn_types::SqlState;

use pg_query::{Node, NodeEnum};
use tarn_catalog::Function;
use tarn_plan::{Column, Expr, Op, Program, Query, Slot, Verb};
use tarn_types::{Coercion, Error, Format, Result, Type, err};

use crate::binder::{Binder, Selected, TargetEntry};
use crate::parse::{child, describe, inner};

impl Binder<'_> {
    /// Binds a statement if it is one of those that have a plan.
    pub(crate) fn program(&mut self, tree: &NodeEnum) -> Result<Option<Arc<Program>>> {
        let Some((verb, selected)) = self.query(tree)? else { return Ok(None) };
        self.finish(verb, selected).map(Some)
    }

    /// Binds a query or a write, with its WITH clause.
    pub(crate) fn query(&mut self, tree: &NodeEnum) -> Result<Option<(Verb, Selected)>> {
        Ok(Some(match tree {
            NodeEnum::SelectStmt(select) => (Verb::Select, self.select(select)?),
            NodeEnum::InsertStmt(insert) => {
                (Verb::Insert, self.with(&insert.with_clause, |binder| binder.insert(insert))?)
            }
            NodeEnum::UpdateStmt(update) => {
                (Verb::Update, self.with(&update.with_clause, |binder| binder.update(update))?)
            }
            NodeEnum::DeleteStmt(delete) => {
                (Verb::Delete, self.with(&delete.with_clause, |binder| binder.delete(delete))?)
            }
            NodeEnum::MergeStmt(merge) => {
                (Verb::Merge, self.with(&merge.with_clause, |binder| binder.merge(merge))?)
            }
            _ => return Ok(None),
        }))
    }

    pub(crate) fn finish(
        &mut self,
        verb: Verb,
        Selected { mut plan, mut targets }: Selected,
    ) -> Result<Arc<Program>> {
        if let Some((function, true)) = self.signature.function.clone() {
            let mut computed = Vec::new();
            self.cast_results(&function, verb, &mut targets, &mut computed)?;
            plan = plan.compute(computed);
        }
        let mut columns = Vec::new();
        let mut outputs = Vec::new();
        for TargetEntry { name, expr } in targets {
            let expr = self.known(expr).and_then(|expr| self.typed_row(expr))?;
            let ty = expr.ty;
            let typmod = expr.declared_typmod();
            let origin = self.origin(&expr);
            let collation =
                expr.collation().named().filter(|&own| Some(own) != Collation::of_type(ty));
            columns.push(Column {
                name: name.into(),
                ty,
                typmod,
                origin,
                format: Format::Text,
                collation,
                domain: expr.declared.filter(|_| ty != Type::RECORD),
            });
            outputs.push(expr);
        }
        let query = Query { plan, outputs };
        self.require_readable(self.draft.subqueries.iter().chain([&query]).flat_map(Query::exprs))?;
        if self.is_recording() {
            let subqueries = self.draft.subqueries.clone();
            self.note_columns(subqueries.iter().chain([&query]).flat_map(Query::exprs));
        }
        let mut program = Program {
            verb,
            query,
            subqueries: std::mem::take(&mut self.draft.subqueries),
            columns: (verb == Verb::Select || !columns.is_empty()).then(|| columns.into()),
            writes: std::mem::take(&mut self.draft.writes),
            labels: std::mem::take(&mut self.draft.labels),
            locks_rows: self.draft.locks_rows,
            step_count: 0,
            assumed_sizes: Vec::new(),
            wants_arguments: false,
        };
        self.optimize(&mut program)?;
        Ok(Arc::new(program))
    }

    pub(crate) fn origin(&self, expr: &Expr) -> Option<(u32, i16)> {
        let (table, position) = self.column_in(expr.as_slot()?)?;
        (table.columns[position].ty == expr.ty).then_some((table.oid.0, position as i16 + 1))
    }

    pub fn inner_program(&mut self, query: &Option<Box<Node>>) -> Result<Arc<Program>> {
        let query = inner(child(query)?)?;
        self.program(query)?
            .ok_or_else(|| Error::unsupported(format_args!("{} here", describe(query))))
    }

    /// Casts the results of a function's last statement to those of the function. `computed` gets what must
    /// be put in slots first.
    pub fn cast_results(
        &mut self,
        function: &Function,
        verb: Verb,
        targets: &mut Vec<TargetEntry>,
        computed: &mut Vec<(Slot, Expr)>,
    ) -> Result<()> {
        // A call checks the types. The record of an atomic body needs only what its literals mean.
        if self.is_recording() || self.mode.shows() {
            let results = targets.iter_mut().zip(&function.results);
            for (target, (_, ty)) in results.filter(|(target, _)| target.expr.ty == Type::UNKNOWN) {
                if !ty.is_pseudo() && !ty.is_composite() {
                    target.expr = self.implicit(target.expr.take(), *ty)?;
                }
            }
            return Ok(());
        }
        if function.returns_void() || (verb != Verb::Select && targets.is_empty()) {
            return check_returns_nothing(function);
        }
        // Columns stand for the members of a composite result.
        if let [(_, ty)] = function.results[..]
            && ty.is_composite()
            && function.row_type.is_none()
            && !function.is_procedure
            && !matches!(&targets[..], [only] if only.expr.ty == Type::RECORD || only.expr.ty.is_version_of(ty))
        {
            let row = self.row(targets.drain(..).map(|target| target.expr).collect())?;
            targets.push(TargetEntry { name: function.name.as_str().into(), expr: row });
        }
        if let [(_, Type::RECORD)] = function.results[..]
            && !matches!(&targets[..], [only] if only.expr.ty.is_row())
        {
            let row = self.record(std::mem::take(targets))?;
            targets.push(TargetEntry { name: function.name.as_str().into(), expr: row });
        }
        // One whole row stands for its fields.
        if let [only] = &targets[..]
            && (function.row_type.is_some() || function.results.len() > 1)
        {
            let mut row = only.expr.clone();
            // Only a run can tell whether a record that a function returns has the right fields.
            if row.ty == Type::RECORD && self.fields(&row).is_none() {
                let shape = function.result_fields().map(|field| (field.name, field.ty, -1, None));
                let typmod = self.shape_number(shape.collect());
                let op = Op::Conform(function.result_fields().collect());
                row = Expr::typed(op, vec![row], Type::RECORD, typmod);
            }
            // Each field would compute the row again.
            if self.fields(&row).is_some() && !row.is_leaf() && !matches!(row.op, Op::Row(_)) {
                computed.push(row.move_to(self.new_slot("", "row")));
            }
            *targets = self.fields(&row).unwrap_or_else(|| targets.clone());
        }
        if targets.len() != function.results.len() {
            return Err(mismatch(function, "Final statement returns the wrong number of columns."));
        }
        for (at, (target, (_, ty))) in targets.iter_mut().zip(&function.results).enumerate() {
            let wrong = |actual| mismatch(function, &format!("Actual return type is {actual}."));
            let result = self
                .coerce(target.expr.take(), *ty, Coercion::Assignment, wrong)
                .map_err(|error| match &error.detail {
                    Some(detail) if error.code == SqlState::CANNOT_COERCE => {
                        mismatch(function, detail)
                    }
                    _ => error,
                })?;
            target.expr = self.in_domain(result, function.result_domain(at))?;
        }
        Ok(())
    }

    /// Binds a statement of a function's body.
    pub fn function_statement(&mut self, tree: &NodeEnum) -> Result<Arc<Program>> {
        let refusal = || Error::unsupported(format_args!("{} in a function", describe(tree)));
        self.program(tree)?.ok_or_else(refusal)
    }
}

/// Fails unless a function can do without a last statement that returns rows.
pub fn check_returns_nothing(function: &Function) -> Result<()> {
    if function.returns_void() {
        return Ok(());
    }
    Err(mismatch(
        function,
        "Function's final statement must be SELECT or INSERT/UPDATE/DELETE RETURNING.",
    ))
}

fn mismatch(function: &Function, detail: &str) -> Error {
    let declared = match &function.results[..] {
        [(_, ty)] => ty.to_string(),
        _ => "record".into(),
    };
    err!(
        INVALID_FUNCTION_DEFINITION,
        "return type mismatch in function declared to return {declared}"
    )
    .with_detail(detail)
}
