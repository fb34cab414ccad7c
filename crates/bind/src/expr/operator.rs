//! Binding operators, and the constructs that are made of them.

use crate::parse::string;
use pg_query::protobuf::AExprKind;
use pg_query::{Node, protobuf as ast};
use tarn_plan::{Callee, Expr, Op, Query, SubqueryKind};
use tarn_types::Sensitivity;
use tarn_types::{
    Body, Cast, Coercion, Comparison, Error, Function, Resolved, Result, Type, Unresolved, Value,
    bail, common_type, err, is_postgres_operator, operator_of_types, operators, resolve_operator,
};

use super::coerce::array_of;
use super::user_operator::operand;
use crate::binder::Binder;
use crate::parse::{child, contents, malformed};

/// The bounds of BETWEEN SYMMETRIC are copied, so nesting it doubles an expression each time.
const SYMMETRIC_PARTS_MAX: usize = 10_000;

impl Binder<'_> {
    pub fn operation(&mut self, operation: &ast::AExpr) -> Result<Expr> {
        if let Some(expr) = self.row_operation(operation)? {
            return Ok(expr);
        }
        let right = child(&operation.rexpr)?;
        let Some(left) = &operation.lexpr else {
            let operand = self.expr(right)?;
            return self.written_operator(operation, vec![operand]);
        };
        let left = self.expr(left)?;
        let kind = operation.kind();
        match kind {
            AExprKind::AexprIn => {
                let symbol = self.symbol(&operation.name)?;
                let items = self.exprs(&contents!(right, List)?.items)?;
                if self.mode.shows() {
                    let types: Vec<_> =
                        [&left].into_iter().chain(&items).map(|expr| expr.ty).collect();
                    self.note_membership(operation.location, &symbol, &types, true)?;
                }
                return self.in_list(&symbol, left, items);
            }
            AExprKind::AexprBetween
            | AExprKind::AexprNotBetween
            | AExprKind::AexprBetweenSym
            | AExprKind::AexprNotBetweenSym => {
                let bounds = self.exprs(&contents!(right, List)?.items)?;
                let [low, high] = &bounds[..] else { return Err(malformed()) };
                self.note_between(operation, &[left.ty, low.ty, high.ty])?;
                return self.between(kind, left, low, high);
            }
            _ => {}
        }
        let right = self.expr(right)?;
        match kind {
            AExprKind::AexprOpAny | AExprKind::AexprOpAll => {
                let find = |binder: &mut Self, args: &mut [Expr]| {
                    binder.written_user_operator(operation, args)
                };
                if let Some(test) =
                    self.user_quantified(kind == AExprKind::AexprOpAll, (&left, &right), find)?
                {
                    return Ok(test);
                }
                let test = self.resolve_written(operation, &[left.ty, element_type(&right)?])?;
                self.quantified_array(test, kind == AExprKind::AexprOpAll, left, right)
            }
            AExprKind::AexprDistinct => Ok(self.not_distinct(left, right)?.negated()),
            AExprKind::AexprNotDistinct => self.not_distinct(left, right),
            AExprKind::AexprNullif => self.nullif(left, right),
            _ => self.written_operator(operation, vec![left, right]),
        }
    }

    /// Binds an operator that the text names, which may be an extension's.
    fn written_operator(&mut self, operation: &ast::AExpr, mut args: Vec<Expr>) -> Result<Expr> {
        if let Some(found) = self.written_user_operator(operation, &mut args)? {
            return self.apply_user_operator(found, args);
        }
        let args = self.typed_operands(args)?;
        let types: Vec<_> = args.iter().map(|arg| arg.ty).collect();
        let found = self.resolve_written(operation, &types)?;
        self.apply_operator(found, args)
    }

    fn resolve_written(
        &mut self,
        operation: &ast::AExpr,
        types: &[Type],
    ) -> Result<(&'static Function, Resolved)> {
        match self.extension_operator(operation, types)? {
            Some(found) => Ok(found),
            None if operation.name.len() > 1 => {
                resolve_built_in(&self.symbol(&operation.name)?, types)
            }
            None => resolve(&self.symbol(&operation.name)?, types),
        }
    }

    fn symbol(&self, name: &[Node]) -> Result<String> {
        let name = self.object_name(name)?;
        if name.schema.as_ref().is_some_and(|schema| schema != "pg_catalog") {
            bail!(UNDEFINED_FUNCTION, "operator does not exist: {name}");
        }
        Ok(name.name)
    }

    /// Gives a row its type where it meets a composite value, a literal or an `hstore`.
    fn typed_operands(&mut self, args: Vec<Expr>) -> Result<Vec<Expr>> {
        if args.iter().any(|arg| arg.ty == Type::RECORD)
            && args
                .iter()
                .any(|arg| arg.ty.is_composite() || matches!(arg.ty, Type::UNKNOWN | Type::HSTORE))
        {
            return args.into_iter().map(|arg| self.typed_row(arg)).collect();
        }
        Ok(args)
    }

    pub fn operator(&mut self, symbol: &str, mut args: Vec<Expr>) -> Result<Expr> {
        if let Some(found) = self.implied_user_operator(symbol, &mut args)? {
            return self.apply_user_operator(found, args);
        }
        let args = self.typed_operands(args)?;
        let types: Vec<_> = args.iter().map(|arg| arg.ty).collect();
        self.apply_operator(resolve(symbol, &types)?, args)
    }

    fn apply_operator(
        &mut self,
        (function, resolved): (&'static Function, Resolved),
        args: Vec<Expr>,
    ) -> Result<Expr> {
        let args = self.coerce_arguments(args, &resolved)?;
        self.collated_call(function, args, resolved.returns).map(|call| self.fold(call))
    }

    fn not_distinct(&mut self, left: Expr, right: Expr) -> Result<Expr> {
        let is_null =
            |expr: &Expr| expr.ty == Type::UNKNOWN && expr.as_const().is_some_and(Value::is_null);
        if is_null(&left) || is_null(&right) {
            return Ok(if is_null(&left) { right } else { left }.null_test());
        }
        let mut operands = [left, right];
        if let Some(equal) = self.implied_user_operator("=", &mut operands)? {
            return self.user_not_distinct(equal, operands);
        }
        let [left, right] = operands;
        let (equal, resolved) = resolve("=", &[left.ty, right.ty])?;
        let mut args = self.coerce_arguments(vec![left, right], &resolved)?;
        // Some pairs of types, such as a date and a timestamp, have values that do not compare as
        // they are.
        if !matches!(equal.body, Body::Compare(_)) && args[0].ty.category() == args[1].ty.category()
        {
            self.unify("IS DISTINCT FROM", &mut args)?;
        }
        self.compare_by_keys(&mut args, Sensitivity::Equality)?;
        Ok(Expr::boolean(Op::Same, args))
    }

    fn nullif(&mut self, left: Expr, right: Expr) -> Result<Expr> {
        // The result is the first argument as the operator takes it.
        let mut operands = [left, right];
        let taken = match self.implied_user_operator("=", &mut operands)? {
            Some(equal) => equal.operands,
            None => resolve("=", &operands.each_ref().map(|operand| operand.ty))?.1.arguments,
        };
        let [left, right] = operands;
        let left = self.implicit(left, taken[0])?;
        let collation = self.common_collation([&left, &right])?;
        self.with_subject(left, |binder, left| {
            let equal = binder.operator("=", vec![left.clone(), right])?;
            Ok(Expr {
                op: Op::Case,
                args: vec![equal, Expr::null(left.ty), left.clone()],
                collation,
                declared: None,
                ..*left
            })
        })
    }

    fn between(&mut self, kind: AExprKind, value: Expr, low: &Expr, high: &Expr) -> Result<Expr> {
        let is_symmetric =
            matches!(kind, AExprKind::AexprBetweenSym | AExprKind::AexprNotBetweenSym);
        if is_symmetric && low.parts().chain(high.parts()).nth(SYMMETRIC_PARTS_MAX).is_some() {
            bail!(STATEMENT_TOO_COMPLEX, "the bounds of BETWEEN SYMMETRIC are too complex");
        }
        let between = self.with_subject(value, |binder, value| {
            let mut within = |low: &Expr, high: &Expr| -> Result<Expr> {
                let above = binder.operator(">=", vec![value.clone(), low.clone()])?;
                let below = binder.operator("<=", vec![value.clone(), high.clone()])?;
                Ok(Expr::boolean(Op::And, vec![above, below]))
            };
            if is_symmetric {
                Ok(Expr::boolean(Op::Or, vec![within(low, high)?, within(high, low)?]))
            } else {
                within(low, high)
            }
        })?;
        let is_negated = matches!(kind, AExprKind::AexprNotBetween | AExprKind::AexprNotBetweenSym);
        Ok(if is_negated { between.negated() } else { between })
    }

    /// `symbol` is `=` for IN and `<>` for NOT IN.
    fn in_list(&mut self, symbol: &str, value: Expr, mut items: Vec<Expr>) -> Result<Expr> {
        let all = symbol != "=";
        // As in PostgreSQL, the items that read no column of this query become one array, and each
        // of the others is compared, and evaluated, only if need be.
        let first_slot = self.scope().first_slot;
        // Plain columns of the value's own type make an array too, which an index can look up.
        let are_columns = items.iter().all(|item| item.as_slot().is_some() && item.ty == value.ty);
        let is_fixed = |item: &Expr| are_columns || item.slots().all(|slot| slot < first_slot);
        let fixed = items.iter().filter(|item| is_fixed(item));
        let types: Vec<_> = [&value].into_iter().chain(fixed).map(|expr| expr.ty).collect();
        let converts = |to| {
            types.iter().all(|&ty| ty == to || Cast::find(ty, to, Coercion::Implicit).is_some())
        };
        let common = common_type("IN", types.iter().copied()).ok();
        let mut array = None;
        if let Some(ty) =
            common.filter(|&ty| types.len() > 2 && ty.array().is_some() && converts(ty))
        {
            let fixed = items.extract_if(.., |item| is_fixed(item));
            let elements = fixed.map(|item| self.implicit(item, ty)).collect::<Result<_>>()?;
            array =
                Some(self.fold(Expr::new(Op::Array { stacked: false }, elements, array_of(ty)?)));
        }
        if let Some(array) = array.take_if(|_| items.is_empty()) {
            return self.against_list(symbol, all, value, array);
        }
        self.with_subject(value, |binder, value| {
            let in_array =
                array.map(|array| binder.against_list(symbol, all, value.clone(), array));
            let others =
                items.into_iter().map(|item| binder.operator(symbol, vec![value.clone(), item]));
            let mut tests = in_array.into_iter().chain(others).collect::<Result<Vec<_>>>()?;
            Ok(match tests.len() {
                1 => tests.remove(0),
                _ => Expr::boolean(if all { Op::And } else { Op::Or }, tests),
            })
        })
    }

    fn quantified_array(
        &mut self,
        test: (&'static Function, Resolved),
        all: bool,
        value: Expr,
        array: Expr,
    ) -> Result<Expr> {
        let element = element_type(&array)?;
        let (test, types) = as_test(test)?;
        let value = self.implicit(value, types[0])?;
        let array =
            if element == types[1] { array } else { self.implicit(array, array_of(types[1])?)? };
        let mut pair = [value, array];
        let test = self.collated_test(test, &mut pair)?;
        let sorted = is_membership(test, all) && self.sort_list(&mut pair[1]);
        Ok(quantified(test, all, types, pair, sorted))
    }

    fn against_list(&mut self, symbol: &str, all: bool, value: Expr, list: Expr) -> Result<Expr> {
        let find =
            |binder: &mut Self, args: &mut [Expr]| binder.implied_user_operator(symbol, args);
        if let Some(test) = self.user_quantified(all, (&value, &list), find)? {
            return Ok(test);
        }
        self.quantified_array(resolve(symbol, &[value.ty, element_type(&list)?])?, all, value, list)
    }

    /// Applies the collation of a value and its list, either to them or to the test between them.
    fn collated_test(
        &mut self,
        test: &'static Function,
        pair: &mut [Expr; 2],
    ) -> Result<&'static Function> {
        match (test.body, test.sensitivity) {
            (_, None) => Ok(test),
            (Body::Compare(_), Some(part)) => self.compare_by_keys(pair, part).map(|()| test),
            (_, Some(part)) if pair.iter().any(|side| self.has_collated_fields(side, part)) => {
                self.compare_by_keys(pair, part).map(|()| test)
            }
            (_, Some(part)) => Ok(test.under(self.locale_for(pair, part)?)),
        }
    }

    /// Has a list sorted if it is the same for every row, and returns whether it did.
    fn sort_list(&mut self, list: &mut Expr) -> bool {
        let is_fixed = list.parts().any(|part| matches!(part.op, Op::Parameter(_)))
            && !list.parts().any(|part| matches!(part.op, Op::Slot(_) | Op::Subject))
            && !list.is_volatile();
        match &mut list.op {
            Op::Const(Value::Array(array)) => {
                let mut elements = array.elements().to_vec();
                elements.sort_unstable();
                list.op = Op::Const(Value::array(elements));
            }
            // A subquery that is shared has one result for all its uses.
            Op::Subquery { kind: kind @ SubqueryKind::Array, .. }
                if self.scope().subqueries.is_none() =>
            {
                *kind = SubqueryKind::SortedArray;
            }
            _ if is_fixed => {
                let op = Op::Sorted(self.new_slot("", "list"));
                let ty = list.ty;
                *list = Expr::new(op, vec![list.take()], ty);
            }
            _ => return false,
        }
        true
    }

    /// Binds `value op ANY (query)` or `ALL`, as a test against an array of the query's rows.
    pub fn quantified_subquery(
        &mut self,
        name: &[Node],
        all: bool,
        value: Expr,
        mut query: Query,
    ) -> Result<Expr> {
        let mut operands =
            [&value, &query.outputs[0]].map(|side| operand(side.ty).declared_as(side.declared));
        let found = match name {
            [] => self.implied_user_operator("=", &mut operands)?,
            _ => self.user_operator(&self.object_name(name)?, &mut operands)?,
        };
        if let Some(found) = found {
            let (test, types) = self.user_test(found)?;
            let value = self.implicit(value, types[0])?;
            query.outputs[0] = self.implicit(query.outputs[0].take(), types[1])?;
            let array = self.subquery(query, SubqueryKind::UnsortedArray, Type::ANYARRAY);
            return Ok(Expr::boolean(Op::Quantified { all, test, types }, vec![value, array]));
        }
        let symbol = match name {
            [] => "=".into(),
            [schema, symbol]
                if value.ty.extension().is_some() && string(schema)? != "pg_catalog" =>
            {
                string(symbol)?.to_owned()
            }
            _ => self.symbol(name)?,
        };
        let (test, types) = as_test(resolve(&symbol, &[value.ty, query.outputs[0].ty])?)?;
        let value = self.implicit(value, types[0])?;
        let mut pair = [value, self.implicit(query.outputs[0].take(), types[1])?];
        let test = self.collated_test(test, &mut pair)?;
        let [value, output] = pair;
        query.outputs[0] = output;
        let sorted = is_membership(test, all);
        let kind = if sorted { SubqueryKind::SortedArray } else { SubqueryKind::UnsortedArray };
        let array = self.subquery(query, kind, Type::ANYARRAY);
        Ok(quantified(test, all, types, [value, array], sorted))
    }
}

/// Returns whether a test is `= ANY` or its negation, `<> ALL`.
fn is_membership(test: &Function, all: bool) -> bool {
    matches!(
        (test.body, all),
        (Body::Compare(Comparison::Eq), false) | (Body::Compare(Comparison::Ne), true)
    )
}

fn quantified(
    test: &'static Function,
    all: bool,
    types: [Type; 2],
    args: [Expr; 2],
    sorted: bool,
) -> Expr {
    if !is_membership(test, all) {
        return Expr::boolean(
            Op::Quantified { all, test: Callee::Builtin(test), types },
            args.into(),
        );
    }
    let is_in = Expr::boolean(Op::In { sorted }, args.into());
    if all { is_in.negated() } else { is_in }
}

pub(super) fn element_type(array: &Expr) -> Result<Type> {
    let element = array.ty.element().or((array.ty == Type::UNKNOWN).then_some(array.ty));
    element
        .ok_or_else(|| err!(WRONG_OBJECT_TYPE, "op ANY/ALL (array) requires array on right side"))
}

fn as_test(found: (&'static Function, Resolved)) -> Result<(&'static Function, [Type; 2])> {
    let (function, Resolved { arguments, returns, .. }) = found;
    if returns != Type::BOOL {
        bail!(WRONG_OBJECT_TYPE, "op ANY/ALL (array) requires operator to yield boolean");
    }
    Ok((function, [arguments[0], arguments[1]]))
}

fn resolve(symbol: &str, types: &[Type]) -> Result<(&'static Function, Resolved)> {
    operator_of_types(symbol, types).map_or_else(|| resolve_built_in(symbol, types), Ok)
}

fn resolve_built_in(symbol: &str, types: &[Type]) -> Result<(&'static Function, Resolved)> {
    let candidates = operators(symbol);
    if candidates.is_empty() && is_postgres_operator(symbol) {
        return Err(Error::unsupported(format_args!("the operator {symbol}")));
    }
    // Two values of one composite type compare as values do, which indexes and joins can use.
    if let [left, right] = *types
        && let Some(ty) = [left, right].into_iter().find(|ty| ty.is_composite() && ty.is_ordered())
        && types.iter().all(|other| other.is_version_of(ty) || *other == Type::UNKNOWN)
        && let Some(index) = candidates.iter().position(|function| {
            matches!(function.body, Body::Compare(_))
                && function.signature.arguments == [Type::ANYARRAY; 2]
        })
    {
        return Ok((
            &candidates[index],
            Resolved { index, arguments: vec![ty; 2], returns: Type::BOOL },
        ));
    }
    let signatures: Vec<_> = candidates.iter().map(|function| function.signature).collect();
    let resolved = resolve_operator(&signatures, types).map_err(|unresolved| match types {
        [left, right] => {
            unresolved_error("operator", &format!(": {left} {symbol} {right}"), unresolved)
        }
        _ => unresolved_error("operator", &format!(": {symbol} {}", types[0]), unresolved),
    })?;
    let function = &candidates[resolved.index];
    // An array compares only as its elements do.
    match (function.body, resolved.arguments[0].element()) {
        (Body::Compare(Comparison::Eq | Comparison::Ne), Some(ty)) if !ty.has_equality() => {
            bail!(UNDEFINED_FUNCTION, "could not identify an equality operator for type {ty}")
        }
        (Body::Compare(Comparison::Eq | Comparison::Ne), _) => Ok((function, resolved)),
        (Body::Compare(_), Some(ty)) if !ty.is_ordered() => {
            bail!(UNDEFINED_FUNCTION, "could not identify a comparison function for type {ty}")
        }
        _ => Ok((function, resolved)),
    }
}

/// `kind` is "operator" or "function". An operator's call follows the verb, after a colon.
pub(crate) fn unresolved_error(kind: &str, call: &str, unresolved: Unresolved) -> Error {
    let (before, after) = if call.starts_with(':') { ("", call) } else { (call, "") };
    let (error, hint) = match unresolved {
        Unresolved::NoMatch => (
            err!(UNDEFINED_FUNCTION, "{kind}{before} does not exist{after}"),
            format!("No {kind} matches the given name and argument types."),
        ),
        Unresolved::Untyped => {
            return err!(
                DATATYPE_MISMATCH,
                "could not determine polymorphic type because input has type unknown"
            );
        }
        Unresolved::Ambiguous => (
            err!(AMBIGUOUS_FUNCTION, "{kind}{before} is not unique{after}"),
            format!("Could not choose a best candidate {kind}."),
        ),
    };
    error.with_hint(hint + " You might need to add explicit type casts.")
}
