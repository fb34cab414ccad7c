//! The expressions in a table's definition: defaults, generated columns, checks and index keys.

use crate::binder::parse_expr;
use std::sync::Arc;

use pg_query::{NodeEnum, protobuf as ast};
use tarn_catalog::{
    Attribute, Dependency, Generation, Intrinsic, Relation, Resolutions, StoredSql,
};
use tarn_plan::{Callee, DefaultFormats, Expr, Op, Plan, Program, Slot, Verb};
use tarn_types::{Coercion, Result, Type, Volatility, bail, err};

use crate::binder::{
    BindMode, Binder, EnclosingClause, FromItem, Selected, Signature, TargetEntry,
};
use crate::env::BinderEnv;
use crate::parse::{child, contents, malformed};

/// What an expression is for, which decides its type and what it may use.
#[derive(Clone, Copy)]
pub enum ExprPurpose<'a> {
    Default(&'a Attribute),
    /// Any such expression, as it is before it is cast to the type that is needed.
    Bare,
    Generation(&'a Attribute),
    /// What follows USING, with the column as it is to become.
    Conversion(&'a Attribute),
    Check,
    IndexKey,
    Predicate,
    Statistics,
    PartitionKey,
    /// A value in the bound of a partition, with the key's column.
    Bound(&'a Attribute),
    /// What follows WHEN. The slots are the columns of OLD, and then those of NEW.
    TriggerCondition,
}

impl<'a> ExprPurpose<'a> {
    /// The default of a polymorphic parameter keeps its own type.
    pub(crate) fn of_parameter(column: &'a Attribute) -> ExprPurpose<'a> {
        if column.ty.is_polymorphic() { ExprPurpose::Bare } else { ExprPurpose::Default(column) }
    }

    /// Returns whether the expression must give one answer for a row, whichever session writes the
    /// row.
    fn needs_default_formats(self) -> bool {
        matches!(
            self,
            ExprPurpose::Generation(_)
                | ExprPurpose::Check
                | ExprPurpose::IndexKey
                | ExprPurpose::Predicate
                | ExprPurpose::PartitionKey
        )
    }

    /// Returns what messages call one such expression, and several.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            ExprPurpose::Default(_) => ("DEFAULT expression", EnclosingClause::DEFAULT.name),
            ExprPurpose::Generation(_) => {
                ("column generation expression", "column generation expressions")
            }
            ExprPurpose::Conversion(_) => ("transform expression", "transform expressions"),
            ExprPurpose::Bare => ("expression", "expressions"),
            ExprPurpose::Check => ("check constraint", "check constraints"),
            ExprPurpose::IndexKey => ("index expression", "index expressions"),
            ExprPurpose::Predicate => ("index predicate", "index predicates"),
            ExprPurpose::Statistics => ("statistics expression", "statistics expressions"),
            ExprPurpose::PartitionKey => ("partition key expression", "partition key expressions"),
            ExprPurpose::Bound(_) => ("partition bound", EnclosingClause::BOUND.name),
            ExprPurpose::TriggerCondition => ("trigger WHEN condition", "trigger WHEN conditions"),
        }
    }
}

/// Checks an expression over a table's row. Returns it as it is to be stored, and as [`row_expr`]
/// would.
pub fn record_expr(
    env: &dyn BinderEnv,
    table: &Relation,
    sql: &str,
    purpose: ExprPurpose,
) -> Result<(StoredSql, Expr)> {
    let statement = parse_expr(sql)?;
    let mut signature = Signature::default();
    let NodeEnum::SelectStmt(select) = &statement.tree else { return Err(malformed()) };
    let mut binder = Binder::new(env, &statement.text, &mut signature, None);
    let recorded = binder.recording(sql, |binder| {
        let expr = binder.over_row(Some(table), select, purpose)?;
        binder.note_columns([&expr].into_iter());
        Ok(expr)
    });
    let (mut source, expr) = recorded.map_err(|mut error| {
        error.position = None;
        error
    })?;
    if let ExprPurpose::TriggerCondition = purpose {
        return Ok((source, expr));
    }
    let used: Vec<_> = expr.slots().map(|slot| slot.0).collect();
    if !matches!(purpose, ExprPurpose::Check) {
        source.depends_on.extend(used.iter().map(|&at| Dependency::Column(table.oid, at)));
    }
    for layout in &mut Arc::make_mut(&mut source.resolutions).layouts {
        layout.columns.retain(|(at, _)| used.contains(at));
    }
    check_steady(table, &expr, purpose)?;
    Ok((source, expr))
}

/// Checks the default of a function's parameter, and returns it as it is to be stored.
pub(crate) fn record_parameter_default(
    env: &dyn BinderEnv,
    sql: &str,
    parameter: &Attribute,
) -> Result<StoredSql> {
    let statement = parse_expr(sql)?;
    let NodeEnum::SelectStmt(select) = &statement.tree else { return Err(malformed()) };
    let mut signature = Signature::default();
    let bind =
        |binder: &mut Binder| binder.over_row(None, select, ExprPurpose::of_parameter(parameter));
    let recorded = Binder::new(env, "", &mut signature, None).recording(sql, bind);
    recorded.map(|(source, _)| source)
}

/// Binds a stored expression. A column's slot number is its position in the table.
pub fn row_expr(
    env: &dyn BinderEnv,
    table: &Relation,
    source: &StoredSql,
    purpose: ExprPurpose,
) -> Result<Expr> {
    let mut signature = Signature::default();
    let bind = |binder: &mut Binder, select: &_| binder.over_row(Some(table), select, purpose);
    Binder::new(env, "", &mut signature, None).replaying(source, &parse_expr(&source.sql)?, bind)
}

/// Binds the value that a column gets when it is given none.
pub fn default_expr(env: &dyn BinderEnv, column: &Attribute) -> Result<Expr> {
    Binder::new(env, "", &mut Signature::default(), None).default(column)
}

/// Returns a program that has the slots which [`row_expr`] reads.
pub fn row_program(env: &dyn BinderEnv, table: &Relation) -> Result<Arc<Program>> {
    let mut signature = Signature::default();
    let mut binder = Binder::new(env, "", &mut signature, None);
    binder.columns_of(table, &table.name);
    binder.finish(Verb::Select, Selected { plan: Plan::unit(), targets: Vec::new() })
}

/// What is stored, or decides an index entry, must follow from the row alone.
fn check_steady(table: &Relation, expr: &Expr, purpose: ExprPurpose) -> Result<()> {
    let is_steady = expr.parts().all(|part| {
        matches!(part.op, Op::Slot(_) | Op::Subject)
            || part.own_volatility() == Volatility::Immutable
    });
    let mut columns = expr.slots().filter_map(|slot| table.columns.get(slot.0));
    match purpose {
        ExprPurpose::Generation(_)
            if let Some(column) = columns.find(|column| column.is_generated()) =>
        {
            bail!(
                INVALID_OBJECT_DEFINITION,
                "cannot use generated column \"{}\" in column generation expression",
                column.name
            )
        }
        ExprPurpose::Generation(_) if !is_steady => {
            bail!(INVALID_OBJECT_DEFINITION, "generation expression is not immutable")
        }
        ExprPurpose::IndexKey | ExprPurpose::Predicate | ExprPurpose::PartitionKey
            if !is_steady =>
        {
            let name = purpose.names().0;
            bail!(INVALID_OBJECT_DEFINITION, "functions in {name} must be marked IMMUTABLE")
        }
        _ => Ok(()),
    }
}

impl Binder<'_> {
    /// Returns null for a generated column, which is computed when the row is written.
    pub fn default(&mut self, column: &Attribute) -> Result<Expr> {
        match (column.generation, &column.default) {
            (Some(Generation::Identity { sequence, .. }), _) => {
                let op = Op::Call(
                    Callee::Session(self.env.built_ins().intrinsic(Intrinsic::NextIdentity)),
                    [Type::REGCLASS].into(),
                );
                let call =
                    Expr::new(op, vec![Expr::constant(sequence, Type::REGCLASS)], Type::INT8);
                self.assignment(call, column, "default expression")
            }
            (None, Some(source)) => self.stored_value(source, ExprPurpose::Default(column)),
            (None, None)
                if let Some(domain) = column.domain
                    && domain.element_type().is_none() =>
            {
                let base = self.env.catalog().domain(domain)?.columns[0].clone();
                self.default(&Attribute { domain: None, ..base })
            }
            _ => Ok(Expr::null(column.ty)),
        }
    }

    /// Binds a stored expression that reads no row.
    pub fn stored_value(&mut self, source: &StoredSql, purpose: ExprPurpose) -> Result<Expr> {
        self.replaying(source, &parse_expr(&source.sql)?, |binder, select| {
            binder.over_row(None, select, purpose)
        })
    }

    /// Brings a table's columns into reach, as the first slots.
    fn add_row(&mut self, table: &Relation, purpose: ExprPurpose) -> Result<()> {
        if let ExprPurpose::TriggerCondition = purpose {
            let after_rows = 2 * table.columns.len();
            self.add_image(table, "old", Slot(after_rows))?;
            self.add_image(table, "new", Slot(after_rows + 1))?;
            self.new_slot("old", "tableoid");
            self.new_slot("new", "tableoid");
            return Ok(());
        }
        self.columns_of(table, &table.name);
        let layout = self.layout(table)?;
        let (name, schema) =
            layout.as_ref().map_or((&table.name, table.schema), |old| (&old.name, old.schema.1));
        let target = |at: usize, name: &str| TargetEntry {
            name: name.into(),
            expr: Expr::column(Slot(at), &table.columns[at]),
        };
        let today = table.live_columns().map(|(at, column)| target(at, &column.name));
        let mut relation = FromItem::new(name, today.collect());
        // What is stored of a whole row could not follow the table without a rewrite.
        if let ExprPurpose::Check = purpose {
            self.follow_table(&mut relation, table, layout.as_ref());
        }
        relation.columns =
            self.visible_columns(table)?.iter().map(|(at, name)| target(*at, name)).collect();
        relation.schema = Some(schema);
        self.add_relation(relation)
    }

    /// Brings OLD or NEW into reach, in the next slots. Its whole row follows the table.
    fn add_image(&mut self, table: &Relation, name: &str, table_oid: Slot) -> Result<()> {
        let first = self.next_slot().0;
        let positions = || table.live_columns().map(|(at, _)| at);
        let mut image = self.columns_of(table, name);
        image.row_type = Some(table.oid);
        image.keep_row(positions(), self.layout(table)?.as_ref());
        let columns = positions().map(|at| (Slot(first + at), Dependency::Column(table.oid, at)));
        self.draft.row_uses.slots.extend(columns);
        let target = |(at, name): (usize, String)| TargetEntry {
            name: name.into(),
            expr: Expr::column(Slot(first + at), &table.columns[at]),
        };
        image.columns = self.visible_columns(table)?.into_iter().map(target).collect();
        let table_oid = Expr::slot(table_oid, Type::OID, -1);
        image.system_columns.push(TargetEntry { name: "tableoid".into(), expr: table_oid });
        self.add_relation(image)
    }

    pub fn over_row(
        &mut self,
        table: Option<&Relation>,
        select: &ast::SelectStmt,
        purpose: ExprPurpose,
    ) -> Result<Expr> {
        let [target] = &select.target_list[..] else { return Err(malformed()) };
        let target = contents!(target, ResTarget)?;
        let (name, clause) = purpose.names();
        let subqueries = self.draft.subqueries.len();
        // Constants are worked out here.
        let _formats = purpose
            .needs_default_formats()
            .then(|| DefaultFormats::start(self.env.has_default_formats()));
        let expr = self.in_scope(|binder| {
            if let Some(table) = table.filter(|_| clause != EnclosingClause::DEFAULT.name) {
                binder.add_row(table, purpose)?;
            }
            binder.in_clause(EnclosingClause::plain(clause), |binder| {
                binder.expr(child(&target.val)?)
            })
        })?;
        if self.draft.subqueries.len() > subqueries {
            bail!(FEATURE_NOT_SUPPORTED, "cannot use subquery in {name}");
        }
        match purpose {
            ExprPurpose::Default(column) | ExprPurpose::Generation(column) => {
                self.assignment(expr, column, "default expression")
            }
            ExprPurpose::Conversion(column @ Attribute { name, ty, .. }) => {
                let expr = self.coerce(expr, *ty, Coercion::Assignment, |_| {
                    err!(
                        DATATYPE_MISMATCH,
                        "column \"{name}\" cannot be cast automatically to type {ty}"
                    )
                    .with_hint(format!("You might need to specify \"USING {name}::{ty}\"."))
                })?;
                self.assignment(expr, column, "expression")
            }
            ExprPurpose::Bare => Ok(expr),
            ExprPurpose::TriggerCondition => self.argument_of("WHEN", expr, Type::BOOL),
            ExprPurpose::Check => self.argument_of("CHECK", expr, Type::BOOL),
            ExprPurpose::Predicate => self.argument_of("WHERE", expr, Type::BOOL),
            ExprPurpose::IndexKey | ExprPurpose::Statistics | ExprPurpose::PartitionKey => {
                self.known(expr)
            }
            ExprPurpose::Bound(column) => self.assignment(expr, column, "the value in the bound"),
        }
    }
}

/// Completes the record of an expression whose literals have new types, because its columns do.
pub fn pin_literals(
    env: &dyn BinderEnv,
    table: &Relation,
    source: &mut StoredSql,
    purpose: ExprPurpose,
) -> Result<()> {
    let mut signature = Signature::default();
    let mut binder = Binder::new(env, "", &mut signature, None);
    binder.mode = BindMode::PinLiterals(Resolutions::default());
    let bind = |binder: &mut Binder, select: &_| binder.over_row(Some(table), select, purpose);
    binder.replaying(source, &parse_expr(&source.sql)?, bind)?;
    if let BindMode::PinLiterals(found) = binder.mode {
        Arc::make_mut(&mut source.resolutions).literals.extend(found.literals);
    }

    Ok(())
}
