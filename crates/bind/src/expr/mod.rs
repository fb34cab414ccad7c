//! Binding expressions, other than operators and calls.

mod aggregate;
mod arguments;
mod call;
mod coerce;
mod collation;
mod column;
mod component;
mod composite;
mod constructor;
mod extension_operator;
mod json;
mod keyword;
mod literal;
mod naming;
mod operator;
mod ordered_set;
mod row;
mod row_type;
mod subquery;
mod subscript;
mod type_name;
mod user_call;
mod user_cast;
mod user_operator;
mod variable;
mod window;

pub(crate) use self::component::Component;
pub use self::component::{AggregateSteps, bind_aggregate, bind_moving_aggregate};
pub(crate) use self::type_name::common_declared;
use crate::parse::malformed;
use std::cmp::Ordering;
use tarn_catalog::Intrinsic;
use tarn_plan::{Callee, Derivation};
use tarn_types::{Comparison, Sensitivity, functions};

use pg_query::protobuf::a_const::Val;
use pg_query::{Node, NodeEnum, protobuf as ast};
use tarn_catalog::{Name, Oid};
use tarn_plan::{Expr, Op, check_stack};
use tarn_types::{Error, Result, Type, bail, err};

pub(crate) use self::aggregate::check_call_count;

pub use self::arguments::element_of;
pub(crate) use self::coerce::{array_of, require_equality, require_order};
pub use self::collation::require_collatable;
use self::keyword::keyword;
pub(crate) use self::keyword::{COLLATE, KEYWORD};
use self::naming::value_function_name;
pub(crate) use self::naming::{OF_SUBQUERY, column_name};
pub use self::user_cast::assignment_cast;
use crate::binder::{Binder, EnclosingClause, NameResolution};
use crate::parse::{child, contents, inner, location, required};

/// The wire protocol counts parameters in 16 bits.
const PARAMETERS_MAX: usize = 65535;

/// The largest argument that becomes a constant.
const INLINED_BYTES_MAX: usize = 8 << 10;

impl Binder<'_> {
    pub fn expr(&mut self, node: &Node) -> Result<Expr> {
        check_stack()?;
        self.env.check()?;
        let node = inner(node)?;
        let expr = self.unlocated(node).map_err(|error| self.locate(error, location(node)))?;
        // The collation is worked out once, or each enclosing expression would walk this one again.
        let collation = expr.collation();
        Ok(expr.collated(collation))
    }

    pub fn exprs(&mut self, nodes: &[Node]) -> Result<Vec<Expr>> {
        nodes.iter().map(|node| self.expr(node)).collect()
    }

    /// Binds the Boolean argument of a construct.
    pub fn condition(&mut self, construct: &str, node: &Node) -> Result<Expr> {
        let expr = self.expr(node)?;
        let location = location(inner(node)?);
        self.argument_of(construct, expr, Type::BOOL).map_err(|error| self.locate(error, location))
    }

    pub fn where_clause(&mut self, node: &Option<Box<Node>>) -> Result<Option<Expr>> {
        let bind = |node| {
            self.in_clause(EnclosingClause::plain("WHERE"), |binder| {
                binder.condition("WHERE", node)
            })
        };
        node.as_deref().map(bind).transpose()
    }

    fn unlocated(&mut self, node: &NodeEnum) -> Result<Expr> {
        match node {
            NodeEnum::AConst(constant) => self.constant(constant),
            NodeEnum::ColumnRef(column) => self.column_ref(column),
            NodeEnum::ParamRef(parameter) => self.parameter(parameter.number),
            NodeEnum::AExpr(operation) => self.operation(operation),
            NodeEnum::FuncCall(call) => self.call(call),
            NodeEnum::BoolExpr(logic) => self.logic(logic),
            NodeEnum::TypeCast(cast) => self.cast(cast),
            NodeEnum::NullTest(test) => self.null_test(test),
            NodeEnum::BooleanTest(test) => self.boolean_test(test),
            NodeEnum::CaseExpr(case) => self.case(case),
            NodeEnum::CoalesceExpr(coalesce) => {
                self.choice("COALESCE", Op::Coalesce, &coalesce.args)
            }
            NodeEnum::MinMaxExpr(extreme) => match extreme.op() {
                ast::MinMaxOp::IsGreatest => {
                    self.choice("GREATEST", Op::Extreme(Ordering::Greater), &extreme.args)
                }
                _ => self.choice("LEAST", Op::Extreme(Ordering::Less), &extreme.args),
            },
            NodeEnum::AArrayExpr(array) => self.array(array, None),
            NodeEnum::AIndirection(selection) => {
                self.indirection(child(&selection.arg)?, &selection.indirection)
            }
            NodeEnum::SubLink(link) => self.sublink(link),
            NodeEnum::GroupingFunc(call) => self.grouping_call(call),
            NodeEnum::SqlvalueFunction(function) => self.value_function(function),
            NodeEnum::CollateClause(collate) => {
                let expr = self.expr(child(&collate.arg)?)?;
                self.collate(expr, &collate.collname)
            }
            NodeEnum::SetToDefault(_) => {
                bail!(SYNTAX_ERROR, "DEFAULT is not allowed in this context")
            }
            NodeEnum::RowExpr(row) => self.row_constructor(row),
            NodeEnum::MergeSupportFunc(_) => self.merge_action(),
            NodeEnum::CurrentOfExpr(current) => self.current_of(&current.cursor_name),
            other => self.json_syntax(other),
        }
    }

    fn constant(&self, constant: &ast::AConst) -> Result<Expr> {
        Ok(match &constant.val {
            None => Expr::null(Type::UNKNOWN),
            Some(Val::Ival(value)) => Expr::constant(value.ival, Type::INT4),
            Some(Val::Boolval(value)) => Expr::constant(value.boolval, Type::BOOL),
            Some(Val::Sval(value)) => Expr {
                typmod: self.place_in_shown_text(constant.location),
                ..Expr::constant(&*value.sval, Type::UNKNOWN)
            },
            // Any other number takes the narrowest type that holds it.
            Some(Val::Fval(number)) => {
                let parse = |ty: Type| {
                    ty.parse(&number.fval, self.env).map(|value| Expr::constant(value, ty))
                };
                parse(Type::INT4)
                    .or_else(|_| parse(Type::INT8))
                    .or_else(|_| parse(Type::NUMERIC))?
            }
            Some(Val::Bsval(bits)) => {
                Expr::constant(Type::BIT.parse(&bits.bsval, self.env)?, Type::BIT)
            }
        })
    }

    fn parameter(&mut self, number: i32) -> Result<Expr> {
        if let Some(variable) = self.numbered_variable(number)? {
            return Ok(variable);
        }
        let types = &mut self.signature.types;
        let count = if self.signature.is_open { PARAMETERS_MAX } else { types.len() };
        let Some(index) = (number as usize).checked_sub(1).filter(|&index| index < count) else {
            bail!(UNDEFINED_PARAMETER, "there is no parameter ${number}");
        };
        types.resize(types.len().max(index + 1), None);
        let ty = types[index].unwrap_or(Type::UNKNOWN);
        self.draft.guessed_parameters.remove(&index);
        Ok(self.parameter_of(index, ty))
    }

    /// A function's parameters have the collation of its call. In a statement that is bound for one
    /// run, a parameter is a constant, unless its value is too large to copy for each use.
    fn parameter_of(&self, index: usize, ty: Type) -> Expr {
        let of_call = self.signature.function.as_ref().and_then(|(function, _)| function.collation);
        let argument = self.signature.arguments.as_ref().and_then(|arguments| arguments.get(index));
        let op = match argument {
            Some(value)
                if !ty.is_pseudo()
                    && ty != Type::UNKNOWN
                    && value.heap_bytes() <= INLINED_BYTES_MAX =>
            {
                Op::Const(value.clone())
            }
            _ => Op::Parameter(index),
        };
        let domain = self
            .signature
            .function
            .as_ref()
            .and_then(|(function, _)| function.domains.get(&index).copied());
        Expr::new(op, Vec::new(), ty)
            .collated(Derivation::of_column(ty, of_call))
            .declared_as(domain)
    }

    /// The table that the statement changes is the first in its scope.
    fn current_of(&mut self, cursor: &str) -> Result<Expr> {
        let target = self.scope().relations.first().ok_or_else(malformed)?;
        let address = target.system_columns.iter().find(|column| column.name == "ctid");
        let Some((address, table)) = address.zip(target.row_type) else {
            return Err(Error::unsupported("WHERE CURRENT OF on a view or a lake table"));
        };
        let address = address.expr.clone();
        let callee = Callee::Session(self.env.built_ins().intrinsic(Intrinsic::CurrentRow));
        let args = vec![self.cursor_name(cursor)?, Expr::constant(table, Type::OID)];
        let current = Expr::new(Op::Call(callee, [Type::TEXT, Type::OID].into()), args, Type::TID);
        Ok(Expr::boolean(Op::Compare(Comparison::Eq), vec![address, current]))
    }

    fn logic(&mut self, logic: &ast::BoolExpr) -> Result<Expr> {
        let (name, op) = match logic.boolop() {
            ast::BoolExprType::AndExpr => ("AND", Op::And),
            ast::BoolExprType::OrExpr => ("OR", Op::Or),
            _ => ("NOT", Op::Not),
        };
        let args = logic.args.iter().map(|arg| self.condition(name, arg));
        Ok(Expr::boolean(op, args.collect::<Result<_>>()?))
    }

    fn boolean_test(&mut self, test: &ast::BooleanTest) -> Result<Expr> {
        use ast::BoolTestType::*;
        let (name, op, is_negated) = match test.booltesttype() {
            IsTrue => ("IS TRUE", Op::Is(true), false),
            IsNotTrue => ("IS NOT TRUE", Op::Is(true), true),
            IsFalse => ("IS FALSE", Op::Is(false), false),
            IsNotFalse => ("IS NOT FALSE", Op::Is(false), true),
            IsUnknown => ("IS UNKNOWN", Op::IsNull, false),
            IsNotUnknown | Undefined => ("IS NOT UNKNOWN", Op::IsNull, true),
        };
        let test = Expr::boolean(op, vec![self.condition(name, child(&test.arg)?)?]);
        Ok(if is_negated { test.negated() } else { test })
    }

    fn cast(&mut self, cast: &ast::TypeCast) -> Result<Expr> {
        let target = self.recorded_type(required(&cast.type_name)?)?;
        let (ty, typmod) = (target.ty, target.typmod);
        let arg = child(&cast.arg)?;
        let expr = match (inner(arg)?, ty.element()) {
            (NodeEnum::AArrayExpr(array), Some(element)) => self.array(array, Some(element))?,
            _ => self.expr(arg)?,
        };
        let location = if expr.ty == Type::UNKNOWN { location(inner(arg)?) } else { cast.location };
        let expr = self.explicit(expr, ty, typmod).map_err(|error| self.locate(error, location))?;
        if ty == Type::RECORD { Ok(expr) } else { self.cast_to_declared(expr, &target) }
    }

    fn case(&mut self, case: &ast::CaseExpr) -> Result<Expr> {
        // A function that returns rows would run whichever branch is taken.
        let clause = EnclosingClause { allows_sets: false, ..self.scope().clause };
        self.in_clause(clause, |binder| match &case.arg {
            Some(subject) => {
                let subject = binder.expr(subject)?;
                let subject = binder.known(subject)?;
                binder.with_subject(subject, |binder, subject| binder.branches(case, Some(subject)))
            }
            None => binder.branches(case, None),
        })
    }

    fn branches(&mut self, case: &ast::CaseExpr, subject: Option<&Expr>) -> Result<Expr> {
        let mut args = Vec::new();
        for branch in &case.args {
            let branch = contents!(branch, CaseWhen)?;
            let mut test = self.expr(child(&branch.expr)?)?;
            if let Some(subject) = subject {
                test = self.operator("=", vec![subject.clone(), test])?;
            }
            args.push(self.argument_of("CASE/WHEN", test, Type::BOOL)?);
            args.push(self.expr(child(&branch.result)?)?);
        }
        let mut default = case
            .defresult
            .as_ref()
            .map_or(Ok(Expr::null(Type::UNKNOWN)), |node| self.expr(node))?;
        // As in PostgreSQL, the default has the first say in the type.
        let results = [&mut default].into_iter().chain(args.iter_mut().skip(1).step_by(2));
        let (ty, typmod) = self.unify("CASE", results)?;
        let declared = common_declared(args.iter().skip(1).step_by(2).chain([&default]));
        args.push(default);
        Ok(Expr::typed(Op::Case, args, ty, typmod).declared_as(declared))
    }

    /// Builds an expression that uses `subject` several times but evaluates it once.
    pub fn with_subject(
        &mut self,
        subject: Expr,
        body: impl FnOnce(&mut Self, &Expr) -> Result<Expr>,
    ) -> Result<Expr> {
        if subject.is_leaf() {
            return body(self, &subject);
        }
        let collation = subject.collation();
        let body = body(self, &Expr { op: Op::Subject, args: Vec::new(), collation, ..subject })?;
        let ty = body.ty;
        let typmod = body.typmod;
        let declared = body.declared;
        Ok(Expr::typed(Op::With, vec![subject, body], ty, typmod).declared_as(declared))
    }

    /// Binds a construct that picks one of its arguments.
    fn choice(&mut self, construct: &str, op: Op, args: &[Node]) -> Result<Expr> {
        let clause = EnclosingClause { allows_sets: false, ..self.scope().clause };
        let mut args = self.in_clause(clause, |binder| binder.exprs(args))?;
        let (ty, typmod) = self.unify(construct, &mut args)?;
        if matches!(op, Op::Extreme(_)) && !ty.is_ordered() {
            bail!(UNDEFINED_FUNCTION, "could not identify a comparison function for type {ty}");
        }
        if matches!(op, Op::Extreme(_))
            && self.locale_for(&args, Sensitivity::Order)?.is_linguistic()
        {
            let function = &functions(&format!("{construct} collated"))[0];
            return Ok(Expr { typmod, ..self.collated_call(function, args, ty)? });
        }
        let declared = common_declared(&args);
        Ok(Expr::typed(op, args, ty, typmod).declared_as(declared))
    }

    /// Binds `ARRAY[..]`. Under a cast, its elements are cast one by one.
    fn array(&mut self, array: &ast::AArrayExpr, element: Option<Type>) -> Result<Expr> {
        check_stack()?;
        let mut args = Vec::new();
        for node in &array.elements {
            args.push(match inner(node)? {
                NodeEnum::AArrayExpr(inner) => self.array(inner, element)?,
                _ => self.expr(node).and_then(|item| self.typed_row(item))?,
            });
        }
        let stacked = args
            .iter()
            .try_fold(false, |any, arg| coerce::stacks(arg.ty).map(|this| any || this))?;
        let ty = match element {
            Some(element) => {
                let ty = if stacked { array_of(element)? } else { element };
                args = args
                    .into_iter()
                    .map(|arg| self.explicit(arg, ty, -1))
                    .collect::<Result<_>>()?;
                ty
            }
            None if args.is_empty() => {
                bail!(INDETERMINATE_DATATYPE, "cannot determine type of empty array")
            }
            None => self.unify("ARRAY", &mut args)?.0,
        };
        let typmod = args.iter().map(|arg| arg.typmod).reduce(|a, b| if a == b { a } else { -1 });
        let ty = if stacked { ty } else { array_of(ty)? };
        let domain = common_declared(&args).filter(|_| !stacked && ty != Type::RECORD_ARRAY);
        Ok(self
            .fold(Expr::typed(Op::Array { stacked }, args, ty, typmod.unwrap_or(-1)))
            .declared_as(domain.map(Oid::array_type)))
    }

    fn value_function(&mut self, function: &ast::SqlValueFunction) -> Result<Expr> {
        let (name, ty) = match value_function_name(function.op()) {
            "current_date" => ("now", Type::DATE),
            "current_timestamp" => ("now", Type::TIMESTAMPTZ),
            "localtimestamp" => ("now", Type::TIMESTAMP),
            "current_role" | "user" => ("current_user", Type::NAME),
            "current_catalog" => ("current_database", Type::NAME),
            "current_time" => ("now", Type::TIMETZ),
            "localtime" => ("now", Type::TIME),
            name => (name, Type::NAME),
        };
        if self.mode.keeps_syntax() && function.typmod < 0 {
            return Ok(keyword(value_function_name(function.op()).to_uppercase(), ty));
        }
        let value = self.builtin_call(name)?;
        let typmod = if function.typmod < 0 { -1 } else { ty.typmod(&[function.typmod])? };
        self.explicit(value, ty, typmod)
    }

    pub fn operator_class_name(&self, name: &[Node]) -> Result<Option<String>> {
        self.built_in_name(name, |name| {
            err!(
                UNDEFINED_OBJECT,
                "operator class \"{name}\" does not exist for access method \"btree\""
            )
        })
    }

    /// Returns the bare name, if any is given, of a kind of object that only `pg_catalog` has.
    pub fn built_in_name(
        &self,
        name: &[Node],
        missing: impl FnOnce(&Name) -> Error,
    ) -> Result<Option<String>> {
        if name.is_empty() {
            return Ok(None);
        }
        let name = self.object_name(name)?;
        // An earlier release ignored the schema, and the definitions that it stored must still
        // bind.
        if let Some(schema) = name.schema.as_deref().filter(|&schema| schema != "pg_catalog")
            && !matches!(self.names, NameResolution::Recorded(_))
        {
            self.env.catalog().schema(schema)?;
            return Err(missing(&name));
        }
        Ok(Some(name.name))
    }
}

impl Binder<'_> {
    pub fn merge_action(&self) -> Result<Expr> {
        let Some(slot) = self.nesting.merge_action else {
            bail!(
                SYNTAX_ERROR,
                "MERGE_ACTION() can only be used in the RETURNING list of a MERGE command"
            );
        };
        Ok(Expr::slot(slot, Type::TEXT, -1))
    }
}
