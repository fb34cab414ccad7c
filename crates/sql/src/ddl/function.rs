//! CREATE, ALTER and DROP FUNCTION.

use std::sync::Arc;
use tarn_catalog::RoleAttributes;

use tarn_bind::{Dropping, FunctionOptions, FunctionRef};
use tarn_catalog::{Dependency, Function, Name, ObjectKind};
use tarn_mvcc::{LockMode, Wait};
use tarn_types::{Error, Result, SqlState, bail, err};

use super::DdlExecutor;
use crate::exec::prepare_body;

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
                self.context.auth().require_owner(&old.access, "function", &old.name)?;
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
        if !function.is_atomic && self.context.connection.settings.lock().check_function_bodies() {
            self.check_body(&function).map_err(|mut error| {
                // A position would point into the body, not into the statement.
                error.position = None;
                error.with_context(format!("SQL function \"{}\"", function.name))
            })?;
        }
        Ok(())
    }

    fn require_superuser_for_leakproof(self) -> Result<()> {
        self.context
            .auth()
            .require_attribute(RoleAttributes::SUPERUSER, "define a leakproof function")
    }

    fn check_body(self, function: &Function) -> Result<()> {
        prepare_body(self.context, &Arc::new(function.clone())).map(drop)
    }

    pub(super) fn alter_function(
        self,
        target: &FunctionRef,
        options: &FunctionOptions,
    ) -> Result<()> {
        let mut function = self.open_function(target)?;
        if options.is_leakproof == Some(true) {
            self.require_superuser_for_leakproof()?;
        }
        options.apply(&mut function)?;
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
                function => functions.push(function?),
            }
        }
        functions.iter().try_for_each(|function| {
            self.require_no_member(Dependency::Function(function.oid), function.extension)
        })?;
        let doomed = functions.iter().map(|function| Dependency::Function(function.oid));
        self.drop_objects(&doomed.collect::<Vec<_>>(), dropping.cascade)
    }

    fn no_function(self, FunctionRef { name, types }: &FunctionRef) -> Error {
        let types: Vec<_> =
            types.iter().flatten().filter_map(|&oid| self.catalog.type_name(oid).ok()?).collect();
        err!(UNDEFINED_FUNCTION, "function {name}({}) does not exist", types.join(", "))
    }

    /// Finds and locks a function, which must exist and belong to the current role.
    pub(super) fn open_function(self, target: &FunctionRef) -> Result<Function> {
        let check = |function: Function| {
            self.context
                .auth()
                .require_owner(&function.access, "function", &function.name)
                .map(|()| function)
        };
        check(
            self.lock_function(&check(self.find_function(target)?)?)?
                .ok_or_else(|| self.no_function(target))?,
        )
    }

    pub(super) fn find_function(self, target: &FunctionRef) -> Result<Function> {
        let FunctionRef { name, types } = target;
        let mut found = self.catalog.functions(name)?;
        found.retain(|function| {
            types.as_ref().is_none_or(|types| *types == function.parameter_oids())
        });
        match &found[..] {
            [function] => Ok(Function::clone(function)),
            [] if types.is_some() => Err(self.no_function(target)),
            [] => bail!(UNDEFINED_FUNCTION, "could not find a function named \"{name}\""),
            _ => Err(err!(AMBIGUOUS_FUNCTION, "function name \"{name}\" is not unique")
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

/// Checks that a replacement keeps the results and the parameter names that callers have been bound
/// to.
fn check_replacement(old: &Function, new: &Function) -> Result<()> {
    let same_results = match (&old.results[..], &new.results[..]) {
        _ if old.followed_table().is_some() && old.row_type == new.row_type => true,
        ([_], [_]) => old.result_oid(0) == new.result_oid(0),
        (before, after) => before == after && old.domains == new.domains,
    };
    let mut names = old.parameter_names.iter().zip(&new.parameter_names);
    let error = if !same_results || old.returns_set != new.returns_set {
        err!(INVALID_FUNCTION_DEFINITION, "cannot change return type of existing function")
    } else if let Some((name, _)) = names.find(|(old, new)| !old.is_empty() && old != new) {
        err!(INVALID_FUNCTION_DEFINITION, "cannot change name of input parameter \"{name}\"")
    } else {
        return Ok(());
    };
    Err(error.with_hint(format!("Use DROP FUNCTION {} first.", old.signature())))
}
