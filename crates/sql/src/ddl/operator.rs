//! CREATE AGGREGATE, and CREATE and ALTER OPERATOR. All else treats them as the functions that they
//! are stored as.

use tarn_bind::{OperatorDdl, OperatorOptions};
use tarn_catalog::{Access, Function, Name, Oid, Operator, UserCast};
use tarn_types::{Error, Result, Type, bail, err, operators};

use super::DdlExecutor;

/// The ways in which two operators can be each other's counterpart.
#[derive(Clone, Copy)]
enum Link {
    Commutator,
    Negator,
}

impl Link {
    fn noun(self) -> &'static str {
        if let Link::Commutator = self { "commutator" } else { "negator" }
    }

    fn of(self, operator: &mut Function) -> &mut Option<Oid> {
        let Operator { commutator, negator, .. } = &mut **operator.operator.get_or_insert_default();
        if let Link::Commutator = self { commutator } else { negator }
    }
}

impl DdlExecutor<'_> {
    pub(super) fn operator(self, ddl: &OperatorDdl) -> Result<()> {
        match ddl {
            OperatorDdl::CreateAggregate { name, aggregate, replace, unknown } => {
                self.warn_of_attributes("aggregate", unknown);
                self.create_function(name, aggregate, *replace)
            }
            OperatorDdl::CreateOperator(name, operator, options) => {
                self.warn_of_attributes("operator", &options.unknown);
                self.tune_operator(self.define_operator(name, operator)?, options)
            }
            OperatorDdl::AlterOperator(target, options) => match self.open_function(target)? {
                operator if operator.is_native => {
                    Err(Error::unsupported("changing an extension's operator"))
                }
                operator => self.tune_operator(operator, options),
            },
            OperatorDdl::CreateCast(cast) => self.create_cast(cast),
            OperatorDdl::CommentOnCast(types, comment) => self
                .catalog
                .put_cast(&UserCast { comment: comment.clone(), ..self.open_cast(*types)? }),
            OperatorDdl::DropCast(types, dropping) => self.drop_cast(types, *dropping),
        }
    }

    fn warn_of_attributes(self, noun: &str, unknown: &[String]) {
        for name in unknown {
            self.context
                .connection
                .warn(err!(SYNTAX_ERROR, "{noun} attribute \"{name}\" not recognized"));
        }
    }

    /// Stores an operator, or a shell, in place of any shell that has its name and operands.
    fn define_operator(self, name: &Name, operator: &Function) -> Result<Function> {
        let operator = Function {
            oid: self.catalog.new_oid()?,
            schema: self.catalog.creation_schema(name)?,
            name: name.name.clone(),
            access: Access::of(self.context.auth().role()),
            ..operator.clone()
        };
        if self.catalog.add_function(&operator)? {
            return Ok(operator);
        }
        let is_shell =
            |old: &Function| old.operator.as_ref().is_some_and(|own| own.function.is_none());
        let Some(shell) = self.lock_function(&operator)?.filter(is_shell) else {
            bail!(DUPLICATE_FUNCTION, "operator {} already exists", name.name);
        };
        self.context.auth().require_owner(&shell.access, "operator", &shell.name)?;
        Ok(Function { oid: shell.oid, ..operator })
    }

    fn tune_operator(self, mut operator: Function, options: &OperatorOptions) -> Result<()> {
        check_options(&operator, options)?;
        for (link, name) in
            [(Link::Commutator, &options.commutator), (Link::Negator, &options.negator)]
        {
            name.iter().try_for_each(|name| self.link(&mut operator, link, name))?;
        }
        let Operator { restrict, join, hashes, merges, .. } =
            &mut **operator.operator.get_or_insert_default();
        *restrict = options.restrict.clone().unwrap_or(restrict.take());
        *join = options.join.clone().unwrap_or(join.take());
        for (name, flag, wanted) in
            [("hashes", hashes, options.hashes), ("merges", merges, options.merges)]
        {
            if *flag && wanted == Some(false) {
                return Err(already_set(name));
            }
            *flag |= wanted == Some(true);
        }
        self.catalog.put_function(&operator)
    }

    /// Makes an operator and the one that is named each other's counterpart.
    fn link(self, operator: &mut Function, link: Link, name: &Name) -> Result<()> {
        let noun = link.noun();
        let mut other = self.counterpart(operator, link, name)?;
        if matches!(link, Link::Negator) && other.oid == operator.oid {
            bail!(INVALID_FUNCTION_DEFINITION, "operator cannot be its own negator");
        }
        let standing = |oid: Option<Oid>| oid.map_or(Ok(None), |oid| self.catalog.function(oid));
        if standing(*link.of(operator))?.is_some_and(|known| known.oid != other.oid) {
            return Err(already_set(noun));
        }
        if let Some(third) =
            standing(*link.of(&mut other))?.filter(|known| known.oid != operator.oid)
        {
            bail!(
                INVALID_FUNCTION_DEFINITION,
                "{noun} operator {} is already the {noun} of operator {}",
                other.name,
                third.name
            );
        }
        *link.of(operator) = Some(other.oid);
        *link.of(&mut other) = Some(operator.oid);
        if other.oid == operator.oid { Ok(()) } else { self.catalog.put_function(&other) }
    }

    /// Finds and locks the operator that a link names, or makes a shell for it.
    fn counterpart(self, operator: &Function, link: Link, name: &Name) -> Result<Function> {
        let mut shell =
            Function { operator: Some(Box::default()), comment: None, ..operator.clone() };
        if let Link::Commutator = link {
            shell.parameter_types.reverse();
            let swapped =
                |(&at, &domain): (&usize, &Oid)| (if at < 2 { 1 - at } else { at }, domain);
            shell.domains = operator.domains.iter().map(swapped).collect();
        }
        let stored = self.catalog.functions(name)?;
        let found = stored.iter().find(|other| other.parameter_oids() == shell.parameter_oids());
        let is_built_in =
            |other: &tarn_types::Function| other.signature.arguments == shell.parameter_types;
        match found.map_or(Ok(None), |other| self.lock_function(other))? {
            Some(other) if other.is_composed() => self
                .context
                .auth()
                .require_owner(&other.access, "operator", &other.name)
                .map(|()| other),
            None if !shell.domains.is_empty() || !operators(&name.name).iter().any(is_built_in) => {
                self.define_operator(name, &shell)
            }
            _ => bail!(
                INVALID_FUNCTION_DEFINITION,
                "built-in operator {name} cannot get another {}",
                link.noun()
            ),
        }
    }
}

fn check_options(operator: &Function, options: &OperatorOptions) -> Result<()> {
    let is_binary = operator.parameter_types.len() == 2;
    let is_boolean = operator.results[0].1 == Type::BOOL;
    // Each claim, with whether it is made, and whether the operator is binary and boolean enough.
    let claims = [
        ("have commutators", options.commutator.is_some(), is_binary, true),
        ("have negators", options.negator.is_some(), true, is_boolean),
        (
            "have restriction selectivity",
            matches!(options.restrict, Some(Some(_))),
            true,
            is_boolean,
        ),
        ("have join selectivity", matches!(options.join, Some(Some(_))), is_binary, is_boolean),
        ("merge join", options.merges == Some(true), is_binary, is_boolean),
        ("hash", options.hashes == Some(true), is_binary, is_boolean),
    ];
    for (claim, _, is_binary, is_boolean) in claims.into_iter().filter(|claim| claim.1) {
        if !is_binary || !is_boolean {
            let kind = if is_binary { "boolean" } else { "binary" };
            bail!(INVALID_FUNCTION_DEFINITION, "only {kind} operators can {claim}");
        }
    }
    Ok(())
}

fn already_set(attribute: &str) -> Error {
    err!(
        INVALID_FUNCTION_DEFINITION,
        "operator attribute \"{attribute}\" cannot be changed if it has already been set"
    )
}
