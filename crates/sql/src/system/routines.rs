//! The system tables that list functions, operators and casts.

use super::type_support::support_functions;
use std::sync::LazyLock;

use tarn_bind::show_body;
use tarn_catalog::{Access, Catalog, Function, Oid};
use tarn_mvcc::View;
use tarn_types::Value::Null;
use tarn_types::{Array, Body, Cast, Coercion, Result, Type, Value, Volatility, quote_identifier};

use super::roles::acl;
use super::{letter, stored};
use crate::builtin::all_session_functions;
use crate::transaction::Context;

const INTERNAL: Oid = Oid(12);
const SQL: Oid = Oid(14);
/// Built-in functions, operators and casts are numbered from here, in the order of their names.
/// So their OIDs are not PostgreSQL's, and differ between versions.
const FIRST_BUILT_IN: u32 = 4000;

/// A function of any kind. Only a user's function has a body.
#[derive(Clone)]
pub struct Routine {
    pub function: Function,
    is_aggregate: bool,
    is_variadic: bool,
}

static BUILT_IN: LazyLock<Vec<Routine>> = LazyLock::new(|| {
    let routine = |name: &str,
                   schema,
                   signature: tarn_types::Signature,
                   names: &[&str],
                   columns: &[(&str, Type)]| {
        let results = columns.iter().map(|&(name, ty)| (name.to_owned(), ty));
        let function = Function {
            schema,
            parameter_names: names.iter().map(|&name| name.to_owned()).collect(),
            parameter_types: signature.arguments.to_vec(),
            results: if columns.len() > 1 {
                results.collect()
            } else {
                vec![(String::new(), signature.returns)]
            },
            ..Function::new(name, Access::of(Oid::POSTGRES_ROLE))
        };
        Routine { function, is_aggregate: false, is_variadic: signature.variadic }
    };
    let pure = tarn_types::all_functions().map(|function| {
        let mut new = routine(
            function.name,
            Oid::PG_CATALOG,
            function.signature,
            function.parameters,
            function.columns,
        );
        (new.function.volatility, new.function.strict) = (function.volatility, function.strict);
        (new.function.returns_set, new.is_aggregate) =
            (matches!(function.body, Body::Set(_)), matches!(function.body, Body::Aggregate(_)));
        new
    });
    let of_session = all_session_functions().map(|function| {
        let mut new = routine(
            function.name,
            function.schema,
            function.signature,
            function.parameters,
            function.columns.unwrap_or_default(),
        );
        (new.function.volatility, new.function.strict) = (function.volatility, function.strict);
        new.function.returns_set = function.columns.is_some();
        new
    });
    // A name with a space stands for a piece of syntax.
    let mut all: Vec<_> =
        pure.chain(of_session).filter(|routine| !routine.function.name.contains(' ')).collect();
    all.extend(support_functions().map(Routine::plain));
    all.sort_by(|a, b| a.function.name.cmp(&b.function.name));
    all.iter_mut().zip(FIRST_BUILT_IN..).for_each(|(routine, oid)| routine.function.oid = Oid(oid));
    all
});

impl Routine {
    pub fn built_in() -> &'static [Routine] {
        &BUILT_IN
    }

    pub(super) fn built_in_named(name: &str) -> Option<&'static Routine> {
        let found = BUILT_IN.binary_search_by(|routine| routine.function.name.as_str().cmp(name));
        found.ok().map(|index| &BUILT_IN[index])
    }

    fn plain(function: Function) -> Routine {
        Routine { function, is_aggregate: false, is_variadic: false }
    }

    pub(crate) fn find(catalog: Catalog, oid: Oid) -> Result<Option<Routine>> {
        match oid.0.checked_sub(FIRST_BUILT_IN).and_then(|at| BUILT_IN.get(at as usize)) {
            Some(routine) => Ok(Some(routine.clone())),
            None => Ok(catalog.function(oid)?.map(Routine::plain)),
        }
    }

    pub fn is_built_in(&self) -> bool {
        self.function.schema.is_built_in_schema()
    }

    /// Returns the parameters as CREATE FUNCTION lists them.
    pub fn arguments(&self) -> String {
        let Function { parameter_names, parameter_types, .. } = &self.function;
        let each = parameter_types.iter().enumerate().map(|(at, ty)| {
            let mode =
                if self.is_variadic && at + 1 == parameter_types.len() { "VARIADIC " } else { "" };
            format!("{mode}{}", named(parameter_names.get(at).map_or("", |name| name), *ty))
        });
        each.collect::<Vec<_>>().join(", ")
    }

    /// What follows RETURNS.
    pub(crate) fn result(&self, catalog: Catalog) -> Result<String> {
        let Function { results, returns_set, row_type, .. } = &self.function;
        let set = if *returns_set { "SETOF " } else { "" };
        if let Some(name) =
            row_type.map_or(Ok(None), |ty| super::object_name(catalog, Type::REGCLASS, ty))?
        {
            return Ok(format!("{set}{name}"));
        }
        Ok(match &results[..] {
            [(name, ty)] if name.is_empty() => format!("{set}{ty}"),
            _ => format!(
                "TABLE({})",
                results
                    .iter()
                    .map(|result| named(&result.0, result.1))
                    .collect::<Vec<_>>()
                    .join(", ")
            ),
        })
    }

    /// The parameters and then the results, if those have names.
    fn all_arguments(
        &self,
        input: impl Fn(usize) -> Value,
        output: impl Fn(&(String, Type)) -> Value,
    ) -> Value {
        let Function { parameter_types, results, row_type, .. } = &self.function;
        let all = (0..parameter_types.len()).map(input).chain(results.iter().map(output));
        (row_type.is_none() && results.iter().all(|result| !result.0.is_empty()))
            .then(|| Value::array(all.collect()))
            .into()
    }

    fn argument_names(&self) -> Value {
        let names = &self.function.parameter_names;
        let name = |at: usize| Value::text(names.get(at).map_or("", |name| name));
        match self.all_arguments(name, |result| Value::text(&result.0)) {
            Null if names.iter().any(|name| !name.is_empty()) => {
                Value::array((0..names.len()).map(name).collect())
            }
            all => all,
        }
    }
}

fn named(name: &str, ty: Type) -> String {
    if name.is_empty() { ty.to_string() } else { format!("{} {ty}", quote_identifier(name)) }
}

system_table!(PG_PROC: Table pg_proc 1255, for (ref routine @ Routine { ref function, .. }, body, acl) in routines {
    oid: OID = function.oid,
    proname: NAME = function.name.as_str(),
    pronamespace: OID = function.schema,
    proowner: OID = function.access.owner,
    prolang: OID = if routine.is_built_in() { INTERNAL } else { SQL },
    procost: FLOAT4 = if routine.is_built_in() { 1.0 } else { 100.0 },
    prorows: FLOAT4 = if function.returns_set { 1000.0 } else { 0.0 },
    provariadic: OID = function.parameter_types.last().filter(|_| routine.is_variadic).map_or(0, |ty| ty.oid()),
    prosupport: REGPROC = 0,
    prokind: CHAR = letter(if routine.is_aggregate { 'a' } else { 'f' }),
    prosecdef: BOOL = false,
    proleakproof: BOOL = false,
    proisstrict: BOOL = function.strict,
    proretset: BOOL = function.returns_set,
    provolatile: CHAR = letter(match function.volatility {
        Volatility::Immutable => 'i',
        Volatility::Stable => 's',
        Volatility::Volatile => 'v',
    }),
    proparallel: CHAR = letter('u'),
    pronargs: INT2 = function.parameter_types.len() as i16,
    pronargdefaults: INT2 = 0,
    prorettype: OID = if let [(_, ty)] = function.results[..] { ty.oid() } else { Type::RECORD.oid() },
    proargtypes: OIDVECTOR = Array::vector(function.parameter_types.iter().map(|ty| ty.oid().into()).collect()),
    proallargtypes: OID_ARRAY = routine.all_arguments(|at| function.parameter_types[at].oid().into(), |result| result.1.oid().into()),
    proargmodes: CHAR_ARRAY = routine.all_arguments(|_| letter('i'), |_| letter('t')),
    proargnames: TEXT_ARRAY = routine.argument_names(),
    proargdefaults: TEXT = Null,
    protrftypes: OID_ARRAY = Null,
    prosrc: TEXT = if routine.is_built_in() { &function.name } else if function.is_atomic { "" } else { &function.body.sql },
    probin: TEXT = Null,
    prosqlbody: TEXT = body,
    proconfig: TEXT_ARRAY = Null,
    proacl: TEXT_ARRAY = acl,
});

fn routines(context: &Context, view: &View) -> Result<Vec<(Routine, Option<String>, Value)>> {
    let roles = context.auth().roles()?;
    let of_users = stored(context, view).functions()?;
    let all =
        BUILT_IN.iter().cloned().chain(of_users.into_iter().map(Routine::plain)).map(|routine| {
            // An old snapshot may list a body that no longer binds. Such a body is shown as it was
            // written.
            let shown = || {
                show_body(context, &routine.function)
                    .unwrap_or_else(|_| routine.function.body.sql.clone())
            };
            let body = routine.function.is_atomic.then(shown);
            let acl = acl(&roles, &routine.function.access);
            (routine, body, acl)
        });
    Ok(all.collect())
}

system_table!(PG_LANGUAGE: Table pg_language 2612, for (oid, name) in languages {
    oid: OID = oid,
    lanname: NAME = name,
    lanowner: OID = Oid::POSTGRES_ROLE,
    lanispl: BOOL = false,
    lanpltrusted: BOOL = oid == SQL,
    lanplcallfoid: OID = 0,
    laninline: OID = 0,
    lanvalidator: OID = 0,
    lanacl: TEXT_ARRAY = Null,
});

fn languages(_: &Context, _: &View) -> Result<[(Oid, &'static str); 2]> {
    Ok([(INTERNAL, "internal"), (SQL, "sql")])
}

system_table!(PG_OPERATOR: Table pg_operator 2617, for (oid, operator) in operators {
    oid: OID = oid,
    oprname: NAME = operator.name,
    oprnamespace: OID = Oid::PG_CATALOG,
    oprowner: OID = Oid::POSTGRES_ROLE,
    oprkind: CHAR = letter(if operator.signature.arguments.len() == 2 { 'b' } else { 'l' }),
    oprcanmerge: BOOL = false,
    oprcanhash: BOOL = operator.name == "=",
    oprleft: OID = if let [left, _] = operator.signature.arguments { left.oid() } else { 0 },
    oprright: OID = operator.signature.arguments.last().map(|ty| ty.oid()),
    oprresult: OID = operator.signature.returns.oid(),
    oprcom: OID = 0,
    oprnegate: OID = 0,
    oprcode: REGPROC = 0,
    oprrest: REGPROC = 0,
    oprjoin: REGPROC = 0,
});

fn operators(_: &Context, _: &View) -> Result<Vec<(u32, &'static tarn_types::Function)>> {
    let mut all: Vec<_> = tarn_types::all_operators().collect();
    all.sort_by_key(|operator| operator.name);
    Ok((FIRST_BUILT_IN..).zip(all).collect())
}

system_table!(PG_CAST: Table pg_cast 2605, for (oid, (from, to, context, cast)) in casts {
    oid: OID = oid,
    castsource: OID = from.oid(),
    casttarget: OID = to.oid(),
    castfunc: OID = 0,
    castcontext: CHAR = letter(context),
    castmethod: CHAR = letter(if cast.is_noop() { 'b' } else { 'i' }),
});

type ListedCast = (Type, Type, char, Cast);

/// As in PostgreSQL, the list leaves out the casts that every array, and every text form, has.
fn casts(_: &Context, _: &View) -> Result<Vec<(u32, ListedCast)>> {
    let plain = || Type::all().filter(|ty| ty.element().is_none() && !ty.is_pseudo());
    let pairs = plain().flat_map(|from| plain().map(move |to| (from, to)));
    let contexts =
        [(Coercion::Implicit, 'i'), (Coercion::Assignment, 'a'), (Coercion::Explicit, 'e')];
    let listed =
        pairs.filter(|(from, to)| from != to && (from.category() == 'S') == (to.category() == 'S'));
    let found = listed.filter_map(|(from, to)| {
        contexts
            .iter()
            .find_map(|&(context, letter)| Some((from, to, letter, Cast::find(from, to, context)?)))
    });
    Ok((FIRST_BUILT_IN..).zip(found).collect())
}
