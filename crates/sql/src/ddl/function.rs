//! CREATE, ALTER and DROP FUNCTION.

use std::sync::Arc;
use tarn_catalog::RoleAttributes;

use tarn_bind::{Dropping, FunctionOptions, FunctionRef, RoutineKind};
use tarn_catalog::{Dependency, Function, Language, Name, ObjectKind};
use tarn_mvcc::{LockMode, Wait};
use tarn_types::{Error, Result, SqlState, Type, bail, err};

use super::DdlExecutor;
use crate::exec::parse_body;
use crate::transaction::Prepared;

impl DdlExecutor<'_> {
    pub(super) fn create_function(
        self,
        name: &Name,
        function: &Function,
        replace: bool,
    ) -> Result<()> {
        let oid = self.catalog.new_oid()?;
        let schema = self.catalog.creation_schema(name)?;
        let access =
            self.new_access(self.context.auth().role(), ObjectKind::Function, Some(schema))?;
        let mut function = Function { oid, schema, access, ..function.clone() };
        if function.is_atomic {
            function.body = tarn_bind::record_body(&**self.context, &function)?;
            self.check_body(&function)?;
        }
        self.check_settings(&function)?;
        if function.tuning.is_leakproof {
            self.require_superuser_for_leakproof()?;
        }
        while !self.catalog.add_function(&function)? {
            if !replace {
                let name = &function.name;
                bail!(
                    DUPLICATE_FUNCTION,
                    "function \"{name}\" already exists with same argument types"
                );
            }
            if let Some(old) = self.lock_function(&function)? {
                self.context.auth().require_owner(&old.access, old.noun(), &old.name)?;
                check_replacement(&old, &function)?;
                function.oid = old.oid;
                function.access = old.access;
                function.comment = old.comment;
                function.extension = old.extension;
                self.catalog.put_function(&function)?;
                break;
            }
        }
        // A quoted body is checked only now, so that it can call the function itself.
        let is_quoted = !function.is_atomic && !function.is_composed();
        if is_quoted && self.context.connection.settings.lock().check_function_bodies() {
            self.context.with_settings(&function.settings, || self.check_body(&function))?;
        }
        Ok(())
    }

    fn require_superuser_for_leakproof(self) -> Result<()> {
        self.context
            .auth()
            .require_attribute(RoleAttributes::SUPERUSER, "define a leakproof function")
    }

    fn check_body(self, function: &Function) -> Result<()> {
        let context = &**self.context;
        if function.language == Language::PlPgSql {
            let code =
                tarn_bind::compile(context, &with_plain_types(function), &function.name, true)?;
            return context.check_shadowing(&code);
        }
        let check = || {
            let statements = parse_body(context, &Arc::new(function.clone()))?;
            // Only a call can tell what the statements of a polymorphic function mean.
            for (statement, signature) in
                statements.into_iter().filter(|_| !function.is_polymorphic())
            {
                Prepared::new(context, statement, signature)?;
            }
            Ok(())
        };
        check().map_err(|mut error: Error| {
            // A position would point into the body, not into the statement.
            error.position = None;
            error.within(format_args!("SQL function \"{}\"", function.name))
        })
    }

    /// Checks that the current role could make the function's settings. Its owner may make them later.
    fn check_settings(self, function: &Function) -> Result<()> {
        self.context.with_settings(&function.settings, || Ok(()))
    }

    pub(super) fn move_function(
        self,
        target: &FunctionRef,
        schema: Option<&str>,
        new_name: Option<&str>,
    ) -> Result<()> {
        let old = self.open_function(target)?;
        if old.is_native {
            return Err(Error::unsupported("moving or renaming a function of an extension"));
        }
        let name = new_name.unwrap_or(&old.name).to_owned();
        let schema_name = self.catalog.schema_name(old.schema)?.unwrap_or_default().to_string();
        let schema = schema.unwrap_or(&schema_name);
        let place = Name { schema: Some(schema.to_owned()), name: name.clone() };
        let new = Function { schema: self.catalog.creation_schema(&place)?, name, ..old.clone() };
        if new_name.is_none() && new.schema == old.schema {
            return Ok(());
        }
        if new.schema != old.schema
            && (self.catalog.is_own_temporary(old.schema)?
                || self.catalog.is_own_temporary(new.schema)?)
        {
            bail!(FEATURE_NOT_SUPPORTED, "cannot move objects into or out of temporary schemas");
        }
        if new.is_atomic && self.check_body(&new).is_err() && self.check_body(&old).is_ok() {
            return Err(Error::unsupported("renaming a function whose atomic body uses its name"));
        }
        // Stored SQL knows the function by its old name, which an older build could not follow.
        self.catalog.require_routines()?;
        if !self.catalog.add_function(&new)? {
            bail!(
                DUPLICATE_FUNCTION,
                "function {} already exists in schema \"{schema}\"",
                new.signature()
            );
        }
        self.catalog.remove_function_name(&old)
    }

    pub(super) fn alter_function(
        self,
        target: &FunctionRef,
        options: &FunctionOptions,
    ) -> Result<()> {
        let mut function = self.open_function(target)?;
        refuse_aggregate(&function)?;
        if options.is_leakproof == Some(true) {
            self.require_superuser_for_leakproof()?;
        }
        options.apply(&mut function)?;
        self.check_settings(&function)?;
        self.catalog.put_function(&function)
    }

    pub(super) fn drop_functions(
        self,
        targets: &[Result<FunctionRef>],
        dropping: Dropping,
    ) -> Result<()> {
        let absent = [SqlState::UNDEFINED_FUNCTION, SqlState::INVALID_SCHEMA_NAME];
        let mut functions = Vec::new();
        for target in targets {
            let target = match target {
                Ok(target) => target,
                Err(no_type) => {
                    self.skip_if(dropping.if_exists, no_type.clone())?;
                    continue;
                }
            };
            match self.open_function(target) {
                Err(error) if dropping.if_exists && absent.contains(&error.code) => {
                    self.skip_if(true, self.no_function(target))?;
                }
                Ok(function) if target.kind == RoutineKind::Function => {
                    refuse_aggregate(&function)?;
                    functions.push(function);
                }
                function => functions.push(function?),
            }
        }
        functions.iter().try_for_each(|function| {
            self.require_no_member(Dependency::Function(function.oid), function.extension)
        })?;
        let doomed = functions.iter().map(|function| Dependency::Function(function.oid));
        self.drop_objects(&doomed.collect::<Vec<_>>(), dropping.cascade)
    }

    fn no_function(self, FunctionRef { name, types, kind }: &FunctionRef) -> Error {
        let types: Vec<_> =
            types.iter().flatten().filter_map(|&oid| self.catalog.type_name(oid).ok()?).collect();
        err!(UNDEFINED_FUNCTION, "{} {name}({}) does not exist", kind.noun(), types.join(", "))
    }

    /// Finds and locks a function, which must exist and belong to the current role.
    pub(super) fn open_function(self, target: &FunctionRef) -> Result<Function> {
        let check = |function: Function| {
            self.context
                .auth()
                .require_owner(&function.access, function.noun(), &function.name)
                .map(|()| function)
        };
        check(
            self.lock_function(&check(self.find_function(target)?)?)?
                .ok_or_else(|| self.no_function(target))?,
        )
    }

    pub(super) fn find_function(self, target: &FunctionRef) -> Result<Function> {
        let FunctionRef { name, types, kind } = target;
        let noun = kind.noun();
        let article = if *kind == RoutineKind::Aggregate { "an" } else { "a" };
        let mut found = self.catalog.functions(name)?;
        found.retain(|function| match types {
            Some(_) if function.is_operator() != (*kind == RoutineKind::Operator) => false,
            // A procedure may be named by all its parameters too.
            Some(types) => {
                let all =
                    || function.parameters().into_iter().map(|parameter| parameter.type_oid());
                *types == function.parameter_oids()
                    || (function.is_procedure
                        && *kind != RoutineKind::Function
                        && all().eq(types.iter().copied()))
            }
            None => kind.admits(function),
        });
        // A function hides those with the same parameters that are later on the search path.
        let first = found.first().map(|function| (function.oid, function.parameter_oids()));
        found.retain(|function| {
            first.as_ref().is_none_or(|(oid, types)| {
                *oid == function.oid || *types != function.parameter_oids()
            })
        });
        match &found[..] {
            [function] if !kind.admits(function) => {
                bail!(WRONG_OBJECT_TYPE, "{} is not {article} {noun}", function.signature())
            }
            [function] => Ok(Function::clone(function)),
            [] if types.is_some() => Err(self.no_function(target)),
            [] => bail!(UNDEFINED_FUNCTION, "could not find a {noun} named \"{name}\""),
            _ => Err(err!(AMBIGUOUS_FUNCTION, "{noun} name \"{name}\" is not unique")
                .with_hint("Specify the argument list to select the function unambiguously.")),
        }
    }

    /// Locks the function that has the name and the parameter types of `like`, and returns its
    /// definition once the lock is held. The lock keeps out other changes, but calls take no lock.
    pub(super) fn lock_function(self, like: &Function) -> Result<Option<Function>> {
        let mut locked = None;
        loop {
            let mut overloads =
                self.catalog.newest().overloads(like.schema, &like.name)?.into_iter();
            match overloads.find(|overload| overload.parameter_oids() == like.parameter_oids()) {
                Some(function) if locked.replace(function.oid) != Some(function.oid) => {
                    self.catalog.lock_oid(function.oid, LockMode::AccessExclusive, Wait::Block)?;
                }
                function => return Ok(function),
            }
        }
    }
}

fn refuse_aggregate(function: &Function) -> Result<()> {
    if function.is_aggregate() {
        bail!(WRONG_OBJECT_TYPE, "\"{}\" is an aggregate function", function.name);
    }
    Ok(())
}

/// Checks that a replacement keeps the results and the parameter names that callers have been bound
/// to.
fn check_replacement(old: &Function, new: &Function) -> Result<()> {
    let same_results = match (&old.results[..], &new.results[..]) {
        _ if old.followed_table().is_some() && old.row_type == new.row_type => true,
        ([_], [_]) => old.result_oid(0) == new.result_oid(0),
        (before, after) => before == after && old.domains == new.domains,
    };
    let mut names = old.parameter_names.iter().zip(&new.parameter_names);
    if (old.is_procedure, old.is_aggregate()) != (new.is_procedure, new.is_aggregate()) {
        let error = err!(WRONG_OBJECT_TYPE, "cannot change routine kind");
        return Err(error.with_detail(format!("\"{}\" is a {}.", old.name, old.noun())));
    }
    let error = if !same_results || old.returns_set != new.returns_set {
        err!(INVALID_FUNCTION_DEFINITION, "cannot change return type of existing function")
    } else if let Some((name, _)) = names.find(|(old, new)| !old.is_empty() && old != new) {
        err!(INVALID_FUNCTION_DEFINITION, "cannot change name of input parameter \"{name}\"")
    } else if new.defaults.len() < old.defaults.len() {
        err!(INVALID_FUNCTION_DEFINITION, "cannot remove parameter defaults from existing function")
    } else {
        return Ok(());
    };
    Err(error.with_hint(format!(
        "Use DROP {} {} first.",
        old.noun().to_uppercase(),
        old.signature()
    )))
}

/// Returns a function with some type for each polymorphic one, so that its code can be checked.
fn with_plain_types(function: &Function) -> Function {
    let mut plain = function.clone();
    let results = plain.results.iter_mut().map(|(_, ty)| ty);
    for ty in plain.parameter_types.iter_mut().chain(results).filter(|ty| ty.is_polymorphic()) {
        *ty = if tarn_bind::element_of(*ty) == *ty { Type::INT4 } else { Type::INT4_ARRAY };
    }
    plain
}
