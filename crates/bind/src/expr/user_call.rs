//! Completing the call of a user's function, once it has been chosen.

use std::sync::Arc;

use tarn_catalog::{Attribute, Function, Name, Parameter, ParameterMode, StoredSql};
use tarn_plan::{Callee, Expr, Op};
use tarn_types::{Error, Result, Signature, Type, bail, extension_functions, resolve_function};

use super::arguments::{CallForm, Candidate, element_of, listed_parameters};
use super::coerce::array_of;
use super::operator::unresolved_error;
use crate::binder::Binder;
use crate::parse::malformed;
use crate::stored::ExprPurpose;

impl Binder<'_> {
    /// Puts the values in the order of the inputs, with the defaults and the variadic array, and gives
    /// the polymorphic types their meaning.
    pub(super) fn user_call(
        &mut self,
        name: &Name,
        function: &Arc<Function>,
        candidate: &Candidate,
        values: Vec<Expr>,
        form: CallForm,
    ) -> Result<Expr> {
        self.note_function(name, function)?;
        let parameters = listed_parameters(function, form);
        let mut given: Vec<_> = candidate.positions.iter().copied().zip(values).collect();
        let mut declared = candidate.types.clone();
        for (position, parameter) in parameters.iter().enumerate() {
            if !candidate.positions.contains(&position) {
                let source = parameter.input.and_then(|input| function.default_of(input));
                given.push((
                    position,
                    self.parameter_default(parameter, source.ok_or_else(malformed)?)?,
                ));
                declared.push(parameter.ty);
            }
        }
        let actual: Vec<_> = given.iter().map(|(_, value)| value.ty).collect();
        let meaning = |ty: Type| match ty.is_polymorphic() {
            false => Ok(ty),
            true => {
                let signature = Signature { arguments: &declared, variadic: false, returns: ty };
                resolve_function(&[signature], &actual).map(|resolved| resolved.returns).map_err(
                    |cause| {
                        let types: Vec<_> = actual.iter().map(Type::to_string).collect();
                        unresolved_error(
                            "function",
                            &format!(" {name}({})", types.join(", ")),
                            cause,
                        )
                    },
                )
            }
        };
        let mut args = Vec::new();
        for (position, parameter) in parameters.iter().enumerate() {
            let ty = meaning(parameter.ty)?;
            let is_packed = candidate.is_expanded && parameter.mode == ParameterMode::Variadic;
            let item_type = if is_packed { meaning(element_of(parameter.ty))? } else { ty };
            let mut items = Vec::new();
            for (_, value) in given.iter_mut().filter(|(at, _)| *at == position) {
                items.push(self.implicit(value.take(), item_type)?);
            }
            let value = match is_packed {
                true => {
                    self.fold(Expr::new(Op::Array { stacked: false }, items, array_of(item_type)?))
                }
                false => items.pop().ok_or_else(malformed)?,
            };
            // The argument for an output is never evaluated. It has only been given its type.
            if parameter.input.is_some() {
                args.push(self.in_domain(value, parameter.domain)?);
            }
        }
        let mut function = function.clone();
        if function.is_polymorphic() {
            let mut variant = Function::clone(&function);
            variant.parameter_types = args.iter().map(|arg| arg.ty).collect();
            for (_, ty) in &mut variant.results {
                *ty = meaning(*ty)?;
            }
            if variant.parameter_types.iter().any(|ty| ty.is_polymorphic()) {
                bail!(DATATYPE_MISMATCH, "cannot determine element type of \"anyarray\" argument");
            }
            function = self.env.catalog().function_variant(variant)?;
        }
        let returns = function.results.first().map_or(Type::VOID, |(_, ty)| *ty);
        self.call_of(&function, args, returns)
    }

    /// Makes the call of a function whose arguments are complete.
    pub(super) fn call_of(
        &mut self,
        function: &Arc<Function>,
        args: Vec<Expr>,
        returns: Type,
    ) -> Result<Expr> {
        let callee = match self.user_callee(function, &args)? {
            Callee::Builtin(native) => return self.collated_call(native, args, returns),
            written => written,
        };
        let types = args.iter().map(|arg| arg.ty).collect();
        Ok(Expr::new(Op::Call(callee, types), args, returns).declared_as(function.result_domain(0)))
    }

    fn parameter_default(&mut self, parameter: &Parameter, source: &StoredSql) -> Result<Expr> {
        let column = Attribute::new(parameter.name, parameter.ty, -1);
        self.stored_value(source, ExprPurpose::of_parameter(&column))
    }

    fn user_callee(&self, function: &Arc<Function>, args: &[Expr]) -> Result<Callee> {
        let catalog = self.env.catalog();
        if function.is_native && !self.mode.keeps_syntax() {
            if self.checks_privileges() {
                self.env.auth().require_execute(function)?;
            }
            let mut natives = extension_functions();
            let native = natives.find(|native| {
                native.name == function.name
                    && native.signature.arguments == function.parameter_types
            });
            return native
                .map(Callee::Builtin)
                .ok_or_else(|| Error::internal("an extension lacks its function"));
        }
        Ok(Callee::Sql(match self.common_collation(args)?.named() {
            // An atomic body was bound when it was created, under the default collation.
            Some(collation)
                if !function.is_atomic && collation.locale != catalog.database().locale.rules =>
            {
                catalog.function_under(function, collation)?
            }
            _ => function.clone(),
        }))
    }
}
