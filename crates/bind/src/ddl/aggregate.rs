//! Reading CREATE AGGREGATE.

use foldhash::HashMap;
use pg_query::{NodeEnum, protobuf as ast};
use tarn_catalog::{Aggregate, AggregateMethod, Function, Name, RoutineId};
use tarn_types::{Error, Result, Type, bail, err, operators};

use super::parameter::decides;
use crate::binder::Binder;
use crate::command::OperatorDdl;
use crate::expr::Component;
use crate::parse::{flag, literal, option_text, options, refuse};

/// The attributes that have not been read yet, by name.
type Attributes<'a> = HashMap<&'a str, &'a ast::DefElem>;

/// One way to compute an aggregate, with what its functions are like.
struct Method {
    definition: AggregateMethod,
    is_strict: bool,
    /// The last function that it calls.
    result: Component,
}

impl Binder<'_> {
    pub(super) fn create_aggregate(&self, define: &ast::DefineStmt) -> Result<OperatorDdl> {
        let name = self.object_name(&define.defnames)?;
        let mut attributes = Attributes::default();
        for option in options(&define.definition) {
            let (name, option) = option?;
            // These are the names from the time when an aggregate could have two states.
            let is_old = matches!(name, "sfunc1" | "stype1" | "initcond1");
            attributes.insert(if is_old { &name[..name.len() - 1] } else { name }, option);
        }
        if let Some(missing) =
            ["stype", "sfunc"].into_iter().find(|name| !attributes.contains_key(name))
        {
            bail!(INVALID_FUNCTION_DEFINITION, "aggregate {missing} must be specified");
        }
        let mut function = self.composed_function(&name);
        self.add_aggregated(&mut function, define, attributes.remove("basetype"))?;
        if let Some(parallel) = attributes.remove("parallel").map(option_text).transpose()? {
            if !matches!(&*parallel, "safe" | "restricted" | "unsafe") {
                bail!(SYNTAX_ERROR, "parameter \"parallel\" must be SAFE, RESTRICTED, or UNSAFE");
            }
            function.tuning.parallel = parallel.chars().next();
        }
        let plain = self.aggregate_method(&function, "", &mut attributes)?;
        self.set_result(&mut function, &plain.result)?;
        let state = plain.definition.state;
        let combine = attributes.remove("combinefunc").map(|option| self.step(option, &[state; 2]));
        let sort_operator =
            attributes.remove("sortop").map(|option| self.sort_operator(&function, option));
        let (moving, inverse) = self.moving_method(&function, &mut attributes)?.unzip();
        if attributes.contains_key("serialfunc") || attributes.contains_key("deserialfunc") {
            bail!(
                INVALID_FUNCTION_DEFINITION,
                "serialization functions may be specified only when the aggregate transition data type is internal"
            );
        }
        function.aggregate = Some(Box::new(Aggregate {
            method: plain.definition,
            moving,
            inverse,
            combine: combine.transpose()?.map(|combine| combine.id),
            sort_operator: sort_operator.transpose()?,
        }));
        let mut unknown: Vec<_> = attributes.into_keys().map(str::to_owned).collect();
        unknown.sort_unstable();
        Ok(OperatorDdl::CreateAggregate {
            name,
            aggregate: function.into(),
            replace: define.replace,
            unknown,
        })
    }

    /// Reads the parameters, which the old syntax gives as BASETYPE.
    fn add_aggregated(
        &self,
        function: &mut Function,
        define: &ast::DefineStmt,
        base: Option<&ast::DefElem>,
    ) -> Result<()> {
        match (&define.args[..], base) {
            ([], None) => {
                bail!(INVALID_FUNCTION_DEFINITION, "aggregate input type must be specified")
            }
            ([], Some(base)) if option_text(base)?.eq_ignore_ascii_case("any") => {}
            ([], Some(base)) => {
                let input = self.type_attribute(base)?;
                function.parameter_names.push(String::new());
                function.parameter_types.push(input.ty);
                function.domains.extend(input.domain.map(|domain| (0, domain)));
            }
            ([list, .., direct], None) => {
                refuse([(literal(direct)? != "-1", "a user's ordered-set aggregate")])?;
                if let Some(NodeEnum::List(list)) = &list.node {
                    self.add_parameters(function, &list.items)?;
                }
            }
            _ => bail!(
                INVALID_FUNCTION_DEFINITION,
                "basetype is redundant with aggregate input type specification"
            ),
        }
        function.parameter_types.iter().try_for_each(|&ty| refuse_pseudo(ty))
    }

    /// Reads the attributes of one method, whose names start with `prefix`.
    fn aggregate_method(
        &self,
        function: &Function,
        prefix: &str,
        attributes: &mut Attributes,
    ) -> Result<Method> {
        let mut take = |name: &str| attributes.remove(&*format!("{prefix}{name}"));
        let inputs = &function.parameter_types[..];
        let (Some(state), Some(transition)) = (take("stype"), take("sfunc")) else {
            bail!(
                INVALID_FUNCTION_DEFINITION,
                "aggregate msfunc must be specified when mstype is specified"
            );
        };
        let state = self.type_attribute(state)?;
        refuse([(state.domain.is_some(), "a domain as the state of an aggregate")])?;
        let state = state.ty;
        refuse_pseudo(state)?;
        let is_decided =
            |ty: Type| !ty.is_polymorphic() || inputs.iter().any(|&input| decides(input, ty));
        if !is_decided(state) {
            bail!(INVALID_FUNCTION_DEFINITION, "cannot determine transition data type");
        }
        let initial = take("initcond").map(option_text).transpose()?;
        if let Some(text) = initial.as_ref().filter(|_| !state.is_polymorphic()) {
            state.parse(text, self.env)?;
        }
        let with_inputs = [&[state], inputs].concat();
        let transition = self.step(transition, &with_inputs)?;
        let is_strict = transition.is_strict;
        // A strict function gets the first row's value as its first state.
        let starts_as_input =
            |&input: &Type| input == state || (input, state) == (Type::VARCHAR, Type::TEXT);
        if is_strict && initial.is_none() && !inputs.first().is_some_and(starts_as_input) {
            bail!(
                INVALID_FUNCTION_DEFINITION,
                "must not omit initial value when transition function is strict and transition type is not compatible with input type"
            );
        }
        let takes_extra = take("finalfunc_extra").map_or(Ok(false), flag)?;
        let last = if takes_extra { &with_inputs[..] } else { &with_inputs[..1] };
        let finish =
            take("finalfunc").map(|name| self.fitting_component(&self.name_attribute(name)?, last));
        let finish = finish.transpose()?;
        if takes_extra && finish.as_ref().is_some_and(|finish| finish.is_strict) {
            bail!(
                INVALID_FUNCTION_DEFINITION,
                "final function with extra arguments must not be declared STRICT"
            );
        }
        if !finish.iter().all(|finish| is_decided(finish.returns)) {
            bail!(DATATYPE_MISMATCH, "cannot determine result data type");
        }
        let modifies = match take("finalfunc_modify").map(option_text).transpose()?.as_deref() {
            None | Some("read_only") => 'r',
            Some("shareable") => 's',
            Some("read_write") => 'w',
            Some(_) => bail!(
                SYNTAX_ERROR,
                "parameter \"{prefix}finalfunc_modify\" must be READ_ONLY, SHAREABLE, or READ_WRITE"
            ),
        };
        let no_integer = |_| err!(SYNTAX_ERROR, "{prefix}sspace requires an integer value");
        let state_bytes = take("sspace")
            .map_or(Ok(0), |bytes| option_text(bytes)?.parse().map_err(no_integer))?;
        let definition = AggregateMethod {
            state,
            initial,
            transition: transition.id.clone(),
            finish: finish.as_ref().map(|finish| finish.id.clone()),
            takes_extra,
            modifies,
            state_bytes,
        };
        Ok(Method { definition, is_strict, result: finish.unwrap_or(transition) })
    }

    /// Reads the method for moving frames, with its inverse transition.
    fn moving_method(
        &self,
        function: &Function,
        attributes: &mut Attributes,
    ) -> Result<Option<(AggregateMethod, RoutineId)>> {
        if !attributes.contains_key("mstype") {
            let mut names =
                ["msfunc", "minvfunc", "mfinalfunc", "msspace", "minitcond"].into_iter();
            return names.find(|name| attributes.contains_key(name)).map_or(Ok(None), |name| {
                bail!(
                    INVALID_FUNCTION_DEFINITION,
                    "aggregate {name} must not be specified without mstype"
                )
            });
        }
        let Some(inverse) = attributes.remove("minvfunc") else {
            bail!(
                INVALID_FUNCTION_DEFINITION,
                "aggregate minvfunc must be specified when mstype is specified"
            );
        };
        let Method { definition, is_strict, result } =
            self.aggregate_method(function, "m", attributes)?;
        let inverse =
            self.step(inverse, &[&[definition.state], &function.parameter_types[..]].concat())?;
        if inverse.is_strict != is_strict {
            bail!(
                INVALID_FUNCTION_DEFINITION,
                "strictness of aggregate's forward and inverse transition functions must match"
            );
        }
        let (moving, plain) = (result.returns, function.results[0].1);
        if moving != plain {
            bail!(
                INVALID_FUNCTION_DEFINITION,
                "moving-aggregate implementation returns type {moving}, but plain implementation returns type {plain}"
            );
        }
        Ok(Some((definition, inverse.id)))
    }

    /// Finds a function that takes a state and more, and returns the next state.
    fn step(&self, option: &ast::DefElem, types: &[Type]) -> Result<Component> {
        let name = self.name_attribute(option)?;
        let step = self.fitting_component(&name, types)?;
        if step.returns != types[0] {
            bail!(
                DATATYPE_MISMATCH,
                "return type of transition function {name} is not {}",
                types[0]
            );
        }
        Ok(step)
    }

    fn sort_operator(&self, function: &Function, option: &ast::DefElem) -> Result<RoutineId> {
        let [ty] = function.parameter_types[..] else {
            bail!(
                INVALID_FUNCTION_DEFINITION,
                "sort operator can only be specified for single-argument aggregates"
            );
        };
        let name = self.name_attribute(option)?;
        if operators(&name.name).iter().any(|operator| operator.signature.arguments == [ty; 2]) {
            let Name { name, .. } = name;
            return Ok(RoutineId::BuiltIn { name, parameters: vec![ty; 2] });
        }
        let stored = self.env.catalog().functions(&name)?;
        let found = stored.iter().find(|operator| operator.parameter_types == [ty; 2]);
        let missing = || err!(UNDEFINED_FUNCTION, "operator does not exist: {ty} {name} {ty}");
        found.map(|operator| RoutineId::User(operator.oid)).ok_or_else(missing)
    }
}

fn refuse_pseudo(ty: Type) -> Result<()> {
    if ty.is_pseudo() && !ty.is_polymorphic() {
        return Err(Error::unsupported(format_args!("type {ty} in a user's aggregate")));
    }
    Ok(())
}
