//! Finding and calling the functions that users' aggregates, operators and casts are made of.

use std::sync::Arc;

use tarn_catalog::{AggregateMethod, Function, Name, Oid, RoutineId};
use tarn_plan::{Callee, Derivation, Expr, Program, Slot};
use tarn_types::{
    Error, Result, Signature, Type, Unresolved, Value, Volatility, bail, err, is_postgres_function,
    resolve_function,
};

use super::arguments::{CallArguments, CallForm, signature};
use super::call::is_aggregate;
use super::operator::unresolved_error;
use crate::binder::{self, Binder, NameResolution};
use crate::env::BinderEnv;

/// A function that a definition has named.
pub(crate) struct Component {
    pub id: RoutineId,
    pub returns: Type,
    pub domain: Option<Oid>,
    pub is_strict: bool,
}

/// What computes a user's aggregate. The first slot has the state, and the others the arguments.
pub struct AggregateSteps {
    pub initial: Value,
    pub transition: Expr,
    /// Takes the oldest row out of the state again, or gives null if it cannot.
    pub inverse: Option<Expr>,
    /// Whether the transition passes over rows that have a null.
    pub is_strict: bool,
    pub finish: Option<Expr>,
    pub program: Arc<Program>,
}

/// Binds the steps of an aggregate, as a call has it: with actual types in place of polymorphic ones.
pub fn bind_aggregate(env: &dyn BinderEnv, function: &Function) -> Result<AggregateSteps> {
    let aggregate = function.aggregate.as_ref().ok_or_else(|| dropped(function.oid))?;
    bind_method(env, function, &aggregate.method, None)
}

/// Binds the steps for a frame whose start moves, if the aggregate has any.
pub fn bind_moving_aggregate(
    env: &dyn BinderEnv,
    function: &Function,
) -> Result<Option<AggregateSteps>> {
    let Some(aggregate) = &function.aggregate else { return Ok(None) };
    let bind = |method| bind_method(env, function, method, aggregate.inverse.as_ref());
    aggregate.moving.as_ref().map(bind).transpose()
}

fn bind_method(
    env: &dyn BinderEnv,
    function: &Function,
    method: &AggregateMethod,
    inverse: Option<&RoutineId>,
) -> Result<AggregateSteps> {
    let declared = env.catalog().function(function.oid)?.ok_or_else(|| dropped(function.oid))?;
    let pattern =
        Signature { arguments: &declared.parameter_types, variadic: false, returns: method.state };
    let state = match method.state.is_polymorphic() {
        false => method.state,
        true => {
            resolve_function(&[pattern], &function.parameter_types)
                .map_err(|cause| {
                    unresolved_error("function", &format!(" {}", function.signature()), cause)
                })?
                .returns
        }
    };
    let types = [&[state], &function.parameter_types[..]].concat();
    let slot = |(position, &ty): (usize, &Type)| {
        Expr::slot(Slot(position), ty, -1).collated(Derivation::of_column(ty, function.collation))
    };
    let slots: Vec<_> = types.iter().enumerate().map(slot).collect();
    let extra = function.parameter_types.iter().filter(|_| method.takes_extra);
    let last = [slots[0].clone()].into_iter().chain(extra.map(|&ty| Expr::null(ty))).collect();

    let mut parameters = binder::Signature::default();
    let mut binder = Binder::new(env, "", &mut parameters, None);
    types.iter().for_each(|_| _ = binder.new_slot("", ""));
    Ok(AggregateSteps {
        initial: method.initial.as_ref().map_or(Ok(Value::Null), |text| state.parse(text, env))?,
        is_strict: binder.callee_of(&method.transition)?.is_strict(),
        inverse: inverse
            .map(|inverse| binder.component_call(inverse, slots.clone()))
            .transpose()?,
        transition: binder.component_call(&method.transition, slots)?,
        finish: method
            .finish
            .as_ref()
            .map(|finish| binder.component_call(finish, last))
            .transpose()?,
        program: Arc::new(Program::of_slots(binder.next_slot().0)),
    })
}

impl Binder<'_> {
    /// Returns an aggregate as a call of it is to have it: volatile if one of its steps is.
    pub(super) fn with_volatility(&self, aggregate: &Arc<Function>) -> Result<Arc<Function>> {
        let steps = bind_aggregate(self.env, aggregate)?;
        Ok(match steps.finish.iter().chain([&steps.transition]).any(Expr::is_volatile) {
            true => Arc::new(Function {
                volatility: Volatility::Volatile,
                ..Function::clone(aggregate)
            }),
            false => aggregate.clone(),
        })
    }

    pub(super) fn callee_of(&self, id: &RoutineId) -> Result<Callee> {
        match id {
            &RoutineId::User(oid) => {
                let catalog = self.env.catalog();
                let function = catalog.function(oid)?.ok_or_else(|| dropped(oid))?;
                let shared = catalog.callable(oid, function.schema, &function.name)?;
                shared.map(Callee::Sql).ok_or_else(|| dropped(oid))
            }
            RoutineId::BuiltIn { name, parameters } => {
                let qualified = Name { schema: Some("pg_catalog".into()), name: name.clone() };
                let mut overloads = self.candidates(&qualified)?.into_iter();
                let found = overloads.find(|callee| signature(callee).arguments == parameters);
                found.ok_or_else(|| Error::unsupported(format_args!("the function {name}")))
            }
        }
    }

    pub(super) fn component_call(&mut self, id: &RoutineId, values: Vec<Expr>) -> Result<Expr> {
        let callee = self.callee_of(id)?;
        let name = Name { schema: None, name: callee.name().to_owned() };
        let args = CallArguments { values, names: Vec::new() };
        let form = CallForm { gives_array: true, ..CallForm::default() };
        // A stored text does not name the function, so its record must not either.
        let names = std::mem::replace(&mut self.names, NameResolution::Current);
        let call = self.resolve_in_form(&name, vec![callee], args, form);
        self.names = names;
        call.map(|call| self.fold(call))
    }

    /// Finds the function that has exactly these parameters.
    pub(crate) fn exact_component(&self, name: &Name, types: &[Oid]) -> Result<Component> {
        let is_exact = |callee: &&Callee| match callee {
            Callee::Sql(function) => function.parameter_oids() == types,
            built_in => signature(built_in)
                .arguments
                .iter()
                .map(|ty| Oid(ty.oid()))
                .eq(types.iter().copied()),
        };
        let candidates = self.candidates(name)?;
        let Some(callee) = candidates.iter().find(is_exact) else {
            return Err(self.no_component(name, &candidates, types)?);
        };
        self.component(callee, signature(callee).returns)
    }

    /// Finds the function that takes values of these types as they are. The types may be polymorphic.
    pub(crate) fn fitting_component(&self, name: &Name, types: &[Type]) -> Result<Component> {
        let mut candidates = self.candidates(name)?;
        candidates.retain(|callee| !signature(callee).variadic);
        let signatures: Vec<_> = candidates.iter().map(signature).collect();
        if let Some(at) = signatures.iter().position(|own| own.arguments == types) {
            return self.component(&candidates[at], signatures[at].returns);
        }
        let concrete: Vec<_> = types.iter().map(|&ty| stand_in(ty)).collect();
        let oids: Vec<_> = types.iter().map(|ty| Oid(ty.oid())).collect();
        let resolved = match resolve_function(&signatures, &concrete) {
            Ok(resolved) => resolved,
            Err(Unresolved::NoMatch) => return Err(self.no_component(name, &candidates, &oids)?),
            Err(cause) => return Err(unresolved_error("function", &format!(" {name}"), cause)),
        };
        let is_kept = |(&given, &taken): (&Type, &Type)| {
            given == taken
                || matches!((given, taken), (Type::VARCHAR, Type::TEXT) | (Type::CIDR, Type::INET))
        };
        if !concrete.iter().zip(&resolved.arguments).all(is_kept) {
            bail!(DATATYPE_MISMATCH, "function {name} requires run-time type coercion");
        }
        let is_polymorphic = types.iter().any(|ty| ty.is_polymorphic());
        let mut meanings = types.iter().copied().chain(STAND_INS.iter().map(|pair| pair.0));
        let meant = meanings.find(|&ty| is_polymorphic && stand_in(ty) == resolved.returns);
        self.component(&candidates[resolved.index], meant.unwrap_or(resolved.returns))
    }

    fn component(&self, callee: &Callee, returns: Type) -> Result<Component> {
        let name = callee.name();
        if callee.returns_set() {
            bail!(DATATYPE_MISMATCH, "function {name} returns a set");
        }
        let (id, domain) = match callee {
            _ if is_aggregate(callee) => {
                bail!(UNDEFINED_FUNCTION, "{name} is not a normal function")
            }
            Callee::Sql(function) if function.is_procedure => {
                bail!(UNDEFINED_FUNCTION, "{name} is a procedure")
            }
            Callee::Sql(function) if function.results.len() > 1 || function.row_type.is_some() => {
                return Err(Error::unsupported(
                    "building on a function that returns several columns or a table's row",
                ));
            }
            Callee::Sql(function) => {
                self.env.auth().require_execute(function)?;
                (RoutineId::User(function.oid), function.result_domain(0))
            }
            Callee::Session(function) if function.schema != Oid::PG_CATALOG => {
                return Err(Error::unsupported(format_args!("building on the function {name}")));
            }
            built_in => {
                let parameters = signature(built_in).arguments.to_vec();
                (RoutineId::BuiltIn { name: name.to_owned(), parameters }, None)
            }
        };
        Ok(Component { id, returns, domain, is_strict: callee.is_strict() })
    }

    fn no_component(&self, name: &Name, candidates: &[Callee], types: &[Oid]) -> Result<Error> {
        if candidates.is_empty() && is_postgres_function(&name.name) {
            return Ok(Error::unsupported(format_args!("the function {name}")));
        }
        let names =
            types.iter().map(|&ty| Ok(self.env.catalog().type_name(ty)?.unwrap_or_default()));
        let list = names.collect::<Result<Vec<_>>>()?.join(", ");
        Ok(err!(UNDEFINED_FUNCTION, "function {name}({list}) does not exist"))
    }
}

/// Each polymorphic type, with a type that can stand for it: one that has no implicit casts, and that
/// hardly any function takes by name.
const STAND_INS: [(Type, Type); 6] = [
    (Type::ANYELEMENT, Type::CID),
    (Type::ANYNONARRAY, Type::CID),
    (Type::ANYARRAY, Type::CID_ARRAY),
    (Type::ANYCOMPATIBLE, Type::ACLITEM),
    (Type::ANYCOMPATIBLENONARRAY, Type::ACLITEM),
    (Type::ANYCOMPATIBLEARRAY, Type::ACLITEM_ARRAY),
];

fn stand_in(ty: Type) -> Type {
    STAND_INS.iter().find(|pair| pair.0 == ty).map_or(ty, |pair| pair.1)
}

fn dropped(oid: Oid) -> Error {
    err!(UNDEFINED_FUNCTION, "function {oid} has been dropped")
}
