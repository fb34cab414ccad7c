//! Bringing expressions to types.

use tarn_catalog::Attribute;
use tarn_plan::{Callee, Expr, Op, call_builtin};
use tarn_types::{
    Array, Cast, Coercion, Error, Result, Type, Value, Volatility, bail, common_type, err,
};

use crate::binder::Binder;

/// A call whose result is this much larger than its arguments is left to run time.
const FOLDED_GROWTH_MAX: usize = 16 << 20;

impl Binder<'_> {
    /// Converts an expression. `mismatch` makes the error from its type if there is no such cast.
    pub fn coerce(
        &mut self,
        expr: Expr,
        to: Type,
        coercion: Coercion,
        mismatch: impl FnOnce(Type) -> Error,
    ) -> Result<Expr> {
        let collation = expr.collation();
        Ok(self.convert(expr, to, coercion, mismatch)?.collated(collation))
    }

    fn convert(
        &mut self,
        expr: Expr,
        to: Type,
        coercion: Coercion,
        mismatch: impl FnOnce(Type) -> Error,
    ) -> Result<Expr> {
        let from = expr.ty;
        match &expr.op {
            _ if from == to => return Ok(expr),
            Op::Const(Value::Null) if from == Type::UNKNOWN => return Ok(Expr::null(to)),
            Op::Const(_) if from == Type::UNKNOWN => return self.literal(&expr, to, -1),
            Op::Parameter(index) if from == Type::UNKNOWN => {
                let earlier = *self.signature.types[*index].get_or_insert(to);
                if !earlier.is_version_of(to) {
                    let error = err!(
                        AMBIGUOUS_PARAMETER,
                        "inconsistent types deduced for parameter ${}",
                        index + 1
                    );
                    return Err(error.with_detail(format!("{earlier} versus {to}")));
                }
                return Ok(Expr { ty: to, ..expr });
            }
            _ if from == Type::RECORD && to.is_composite() => {
                return self.record_as(expr, to, coercion);
            }
            _ => {}
        }
        match self.user_cast(&expr, to)? {
            Some(cast) if cast.is_allowed(coercion) => return self.apply_user_cast(cast, expr, to),
            Some(_) => return Err(mismatch(from)),
            None => {}
        }
        let cast = Cast::find(from, to, coercion);
        if cast.is_none() && coercion == Coercion::Assignment && self.draft.assigns_by_text {
            let text = self.explicit(expr, Type::TEXT, -1)?;
            return self.explicit(text, to, -1);
        }
        Ok(match cast.ok_or_else(|| mismatch(from))? {
            cast if cast.is_noop() && !self.mode.keeps_syntax() => {
                Expr { ty: to, typmod: -1, declared: None, ..expr }
            }
            cast => self.fold(Expr::new(Op::Cast(cast, [from, to]), vec![expr], to)),
        })
    }

    /// Converts an expression that type resolution has already found to be convertible.
    pub fn implicit(&mut self, expr: Expr, to: Type) -> Result<Expr> {
        self.coerce(expr, to, Coercion::Implicit, |from| cannot_cast(from, to))
    }

    pub fn explicit(&mut self, expr: Expr, to: Type, typmod: i32) -> Result<Expr> {
        match (expr.ty, to) {
            // Only the length tells which bits of an integer are wanted.
            (Type::INT4 | Type::INT8, Type::BIT) if typmod > 1 => {
                let bits = self.builtin("bit", vec![expr, Expr::constant(typmod, Type::INT4)])?;
                return Ok(Expr { typmod, ..bits });
            }
            (Type::INT4_ARRAY | Type::INT8_ARRAY, Type::BIT_ARRAY) if typmod > 1 => {
                return Err(Error::unsupported("a cast of integers to an array of bit(n)"));
            }
            _ => {}
        }
        let expr = self.literal_for(expr, to, typmod)?;
        let expr = self.coerce(expr, to, Coercion::Explicit, |from| cannot_cast(from, to))?;
        Ok(Expr { typmod, ..self.fit(expr, typmod, true) })
    }

    /// Converts a value that is to be stored. `what` is "expression" or "default expression".
    pub fn assignment(&mut self, expr: Expr, column: &Attribute, what: &str) -> Result<Expr> {
        let Attribute { name, ty, typmod, .. } = column;
        let catalog = self.env.catalog();
        let expr = self.literal_for(expr, *ty, *typmod)?;
        let expr = self.coerce(expr, *ty, Coercion::Assignment, |from| {
            let ty = column
                .domain
                .and_then(|oid| catalog.type_name(oid).ok()?)
                .unwrap_or(ty.to_string());
            err!(
                DATATYPE_MISMATCH,
                "column \"{name}\" is of type {ty} but {what} is of type {from}"
            )
            .with_hint("You will need to rewrite or cast the expression.")
        })?;
        Ok(self.fit(expr, *typmod, false))
    }

    /// Converts the argument of a construct, such as WHERE or LIMIT, that needs one type.
    pub fn argument_of(&mut self, construct: &str, expr: Expr, to: Type) -> Result<Expr> {
        self.coerce(expr, to, Coercion::Assignment, |from| {
            err!(DATATYPE_MISMATCH, "argument of {construct} must be type {to}, not type {from}")
        })
    }

    /// Makes text of a literal or a parameter that nothing has given a type.
    pub fn known(&mut self, expr: Expr) -> Result<Expr> {
        if expr.ty == Type::UNKNOWN { self.implicit(expr, Type::TEXT) } else { Ok(expr) }
    }

    /// Makes a query's result into a column for the query around it.
    pub fn output(&mut self, expr: Expr) -> Result<Expr> {
        let expr = self.known(expr)?;
        let collation = expr.collation().as_column();
        Ok(expr.collated(collation))
    }

    /// Brings expressions to their common type, and returns that with their common typmod.
    pub fn unify<'e>(
        &mut self,
        construct: &str,
        exprs: impl IntoIterator<Item = &'e mut Expr>,
    ) -> Result<(Type, i32)> {
        let mut exprs: Vec<_> = exprs.into_iter().collect();
        // A record that meets a composite type takes that type.
        let row = exprs.iter().map(|expr| expr.ty).find(|ty| ty.is_composite());
        let types =
            exprs.iter().map(|expr| row.filter(|_| expr.ty == Type::RECORD).unwrap_or(expr.ty));
        let ty = common_type(construct, types)?;
        for expr in &mut exprs {
            let cannot =
                |from| err!(CANNOT_COERCE, "{construct} could not convert type {from} to {ty}");
            **expr = self.coerce(expr.take(), ty, Coercion::Implicit, cannot)?;
        }
        self.common_collation(exprs.iter().map(|expr| &**expr))?;
        let typmod =
            exprs.iter().map(|expr| expr.typmod).reduce(|a, b| if a == b { a } else { -1 });
        Ok((ty, typmod.unwrap_or(-1)))
    }

    /// A typmod can bear on how a literal is read: `INTERVAL '3' MONTH`.
    pub(super) fn literal_for(&mut self, expr: Expr, to: Type, typmod: i32) -> Result<Expr> {
        match (&expr.op, expr.ty) {
            (Op::Const(Value::Text(_)), Type::UNKNOWN) => {
                Ok(self.literal(&expr, to, typmod)?.collated(expr.collation))
            }
            _ => Ok(expr),
        }
    }

    pub fn fit(&self, expr: Expr, typmod: i32, explicit: bool) -> Expr {
        if typmod < 0 || expr.typmod == typmod {
            return expr;
        }
        let ty = expr.ty;
        Expr { typmod, ..self.fold(Expr::new(Op::Fit { ty, typmod, explicit }, vec![expr], ty)) }
    }

    /// Computes an immutable operation on constants now. An operation that fails is kept, so that
    /// it fails only if it is reached.
    pub fn fold(&self, expr: Expr) -> Expr {
        if expr.own_volatility() != Volatility::Immutable || self.mode.keeps_syntax() {
            return expr;
        }
        let args: Option<Vec<Value>> =
            expr.args.iter().map(|arg| arg.as_const().cloned()).collect();
        let Some(args) = args else { return expr };
        let has_null = args.iter().any(Value::is_null);
        let given: usize = args.iter().map(Value::heap_bytes).sum();
        let value = match (&expr.op, &args[..]) {
            (Op::Cast(..) | Op::Fit { .. }, _) if has_null => Ok(Value::Null),
            (Op::Cast(cast, _), [arg]) => cast.apply(arg.clone(), self.env),
            (Op::Fit { ty, typmod, explicit }, [arg]) => {
                ty.apply_typmod(arg.clone(), *typmod, *explicit)
            }
            (Op::Array { stacked: false }, _) => Array::of(args),
            (Op::Call(Callee::Builtin(function), types), args)
                if !has_null && !self.draft.stops_folding.get() =>
            {
                call_builtin(function, args, types, self.env)
            }
            _ => return expr,
        };
        let Ok(value) = value else { return expr };
        let growth = value.heap_bytes().saturating_sub(given);
        if growth > FOLDED_GROWTH_MAX || self.count(growth).is_err() {
            self.draft.stops_folding.set(true);
            return expr;
        }
        Expr { op: Op::Const(value), args: Vec::new(), collation: expr.collation(), ..expr }
    }
}

pub(crate) fn array_of(element: Type) -> Result<Type> {
    element
        .array()
        .ok_or_else(|| err!(UNDEFINED_OBJECT, "could not find array type for data type {element}"))
}

/// Returns whether values of a type make an array of one more dimension. PostgreSQL would keep its two
/// kinds of vector whole, in array types that Tarn lacks.
pub(crate) fn stacks(ty: Type) -> Result<bool> {
    match ty {
        Type::INT2VECTOR | Type::OIDVECTOR => {
            Err(Error::unsupported(format_args!("an array of {ty}")))
        }
        _ => Ok(ty.element().is_some()),
    }
}

fn cannot_cast(from: Type, to: Type) -> Error {
    err!(CANNOT_COERCE, "cannot cast type {from} to {to}")
}

pub(crate) fn require_equality(ty: Type) -> Result<()> {
    if !ty.has_equality() {
        bail!(UNDEFINED_FUNCTION, "could not identify an equality operator for type {ty}");
    }
    Ok(())
}

pub(crate) fn require_order(ty: Type) -> Result<()> {
    if !ty.is_ordered() {
        bail!(UNDEFINED_FUNCTION, "could not identify an ordering operator for type {ty}");
    }
    Ok(())
}
