//! The system tables that list functions and their languages.

use super::type_support::support_functions;
use crate::exec::Request;
use std::sync::LazyLock;

use tarn_bind::{element_of, show_body, show_parameter_default};
use tarn_catalog::{Access, Catalog, Function, Language, Oid, Parameter, ParameterMode};
use tarn_types::Value::Null;
use tarn_types::{Array, Body, Result, Type, Value, Volatility, quote_identifier};

use super::letter;
use super::roles::acl;
use crate::builtin::all_session_functions;
use crate::transaction::Context;

const INTERNAL: Oid = Oid(12);
const SQL: Oid = Oid(14);
const C: Oid = Oid(13);
pub(super) const PLPGSQL_LANGUAGE: Oid = Oid(14997);
pub(super) const LANGUAGES: [(Oid, &str); 4] =
    [(INTERNAL, "internal"), (C, "c"), (SQL, "sql"), (PLPGSQL_LANGUAGE, "plpgsql")];
/// Built-in functions, operators and casts are numbered from here, in the order of their names.
/// So their OIDs are not PostgreSQL's, and differ between versions.
pub(super) const FIRST_BUILT_IN: u32 = 4000;

/// A function of any kind. Only a user's function has a body.
#[derive(Clone)]
pub struct Routine {
    pub function: Function,
    pub is_aggregate: bool,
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
    all.extend(support_functions().chain(super::operators::estimators()).map(Routine::plain));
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

    pub(super) fn listed(request: &Request) -> Result<Vec<&'static Routine>> {
        request.built_in(BUILT_IN.iter(), |Routine { function, .. }| {
            (function.oid, &function.name, function.schema)
        })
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
    pub(crate) fn arguments(&self, context: &Context, with_defaults: bool) -> Result<String> {
        let mut items = Vec::new();
        for parameter in self.parameters() {
            let mode = match parameter.mode {
                ParameterMode::Table => continue,
                ParameterMode::In if self.function.is_procedure => "IN ",
                ParameterMode::In => "",
                ParameterMode::Out => "OUT ",
                ParameterMode::InOut => "INOUT ",
                ParameterMode::Variadic => "VARIADIC ",
            };
            let mut item = format!(
                "{mode}{}",
                named(context.catalog(), parameter.name, parameter.type_oid())?
            );
            if let Some(input) = parameter.input.filter(|_| with_defaults)
                && let Some(default) = show_parameter_default(context, &self.function, input)?
            {
                item += &format!(" DEFAULT {default}");
            }
            items.push(item);
        }
        Ok(items.join(", "))
    }

    fn parameters(&self) -> Vec<Parameter<'_>> {
        let mut parameters = self.function.parameters();
        let last_input = parameters.iter_mut().rfind(|parameter| parameter.input.is_some());
        if let Some(last) = last_input.filter(|_| self.is_variadic) {
            last.mode = ParameterMode::Variadic;
        }
        parameters
    }

    fn result_type(&self) -> Oid {
        let function = &self.function;
        let is_row =
            function.results.len() != 1 || (function.is_procedure && !function.returns_void());
        function.row_type.unwrap_or_else(|| {
            if is_row { Oid(Type::RECORD.oid()) } else { function.result_oid(0) }
        })
    }

    fn variadic_type(&self) -> Oid {
        let function = &self.function;
        match function.parameter_types.last() {
            Some(ty) if self.is_variadic => Oid(ty.oid()),
            Some(&ty) if function.is_variadic() => Oid(element_of(ty).oid()),
            _ => Oid(0),
        }
    }

    /// What follows RETURNS.
    pub(crate) fn result(&self, catalog: Catalog) -> Result<String> {
        let Function { results, returns_set, row_type, .. } = &self.function;
        let set = if *returns_set { "SETOF " } else { "" };
        if let Some(name) = row_type.map_or(Ok(None), |ty| catalog.type_name(ty))? {
            return Ok(format!("{set}{name}"));
        }
        Ok(match self.function.returns_table() {
            false => format!("{set}{}", named(catalog, "", self.result_type())?),
            true => format!(
                "TABLE({})",
                results
                    .iter()
                    .enumerate()
                    .map(|(at, result)| named(catalog, &result.0, self.function.result_oid(at)))
                    .collect::<Result<Vec<_>>>()?
                    .join(", ")
            ),
        })
    }

    /// Lists something of each parameter, unless all are plain inputs.
    fn all_arguments(&self, item: impl Fn(&Parameter) -> Value) -> Value {
        let parameters = self.function.parameters();
        let is_plain = parameters.iter().all(|parameter| parameter.mode == ParameterMode::In);
        (!is_plain).then(|| Value::array(parameters.iter().map(item).collect())).into()
    }

    fn argument_names(&self) -> Value {
        let parameters = self.function.parameters();
        let names = parameters.iter().map(|parameter| Value::text(parameter.name));
        let has_names = parameters.iter().any(|parameter| !parameter.name.is_empty());
        has_names.then(|| Value::array(names.collect())).into()
    }

    fn defaults(&self, context: &Context) -> Option<String> {
        let function = &self.function;
        // An old snapshot may list a default that no longer binds.
        let text = |input| {
            let written = function.default_of(input)?;
            show_parameter_default(context, function, input)
                .unwrap_or_else(|_| Some(written.sql.clone()))
        };
        let texts: Vec<_> = (0..function.parameter_types.len()).filter_map(text).collect();
        (!texts.is_empty()).then(|| texts.join(", "))
    }
}

fn mode_letter(mode: ParameterMode) -> Value {
    letter(match mode {
        ParameterMode::In => 'i',
        ParameterMode::Out => 'o',
        ParameterMode::InOut => 'b',
        ParameterMode::Variadic => 'v',
        ParameterMode::Table => 't',
    })
}

fn named(catalog: Catalog, name: &str, ty: Oid) -> Result<String> {
    let ty = catalog.type_name(ty)?.unwrap_or_default();
    Ok(if name.is_empty() { ty } else { format!("{} {ty}", quote_identifier(name)) })
}

system_table!(PG_PROC: Table pg_proc 1255, for ref routine @ Routine { ref function, .. } in routines(request)
    by oid: Object, proname: Name, pronamespace: Schema {
    oid: OID = function.oid,
    proname: NAME = function.name.as_str(),
    pronamespace: OID = function.schema,
    proowner: OID = function.access.owner,
    prolang: OID = if routine.is_built_in() || function.is_aggregate() { INTERNAL } else if function.is_native { C } else if function.language == Language::PlPgSql { PLPGSQL_LANGUAGE } else { SQL },
    procost: FLOAT4 = function.tuning.cost.map_or(if routine.is_built_in() || function.is_native { 1.0 } else { 100.0 }, f64::from),
    prorows: FLOAT4 = function.tuning.rows.map_or(if function.returns_set { 1000.0 } else { 0.0 }, f64::from),
    provariadic: OID = routine.variadic_type(),
    prosupport: REGPROC = 0,
    prokind: CHAR = letter(if routine.is_aggregate || function.is_aggregate() { 'a' } else if function.is_procedure { 'p' } else { 'f' }),
    prosecdef: BOOL = function.is_security_definer,
    proleakproof: BOOL = function.tuning.is_leakproof,
    proisstrict: BOOL = function.strict,
    proretset: BOOL = function.returns_set,
    provolatile: CHAR = letter(match function.volatility {
        Volatility::Immutable => 'i',
        Volatility::Stable => 's',
        Volatility::Volatile => 'v',
    }),
    proparallel: CHAR = letter(function.tuning.parallel.unwrap_or('u')),
    pronargs: INT2 = function.parameter_types.len() as i16,
    pronargdefaults: INT2 = function.defaults.len() as i16,
    prorettype: OID = routine.result_type(),
    proargtypes: OIDVECTOR = Array::vector(function.parameter_oids().into_iter().map(Value::from).collect()),
    proallargtypes: OID_ARRAY = routine.all_arguments(|parameter| parameter.type_oid().into()),
    proargmodes: CHAR_ARRAY = routine.all_arguments(|parameter| mode_letter(parameter.mode)),
    proargnames: TEXT_ARRAY = routine.argument_names(),
    proargdefaults: PG_NODE_TREE = routine.defaults(request.context),
    protrftypes: OID_ARRAY = Null,
    prosrc: TEXT = if routine.is_built_in() || function.is_native { &function.name } else if function.is_aggregate() { "aggregate_dummy" } else if function.is_atomic { "" } else { &function.body.sql },
    probin: TEXT = Null,
    prosqlbody: PG_NODE_TREE = function.is_atomic.then(|| atomic_body(request.context, function)),
    proconfig: TEXT_ARRAY = (!function.settings.is_empty()).then(|| Value::array(function.settings.iter().map(|(name, value)| format!("{name}={value}").into()).collect())),
    proacl: ACLITEM_ARRAY = acl(&*request.context.auth().roles()?, &function.access),
});

fn routines(request: &Request) -> Result<Vec<Routine>> {
    Ok(Routine::listed(request)?
        .into_iter()
        .cloned()
        .chain(
            request
                .functions()?
                .into_iter()
                .filter(|function| !function.is_operator())
                .map(Routine::plain),
        )
        .collect())
}

/// An old snapshot may list a body that no longer binds. Such a body is shown as it was written.
fn atomic_body(context: &Context, function: &Function) -> String {
    show_body(context, function).unwrap_or_else(|_| function.body.sql.clone())
}

system_table!(PG_LANGUAGE: Table pg_language 2612, for (oid, name) in languages {
    oid: OID = oid,
    lanname: NAME = name,
    lanowner: OID = Oid::POSTGRES_ROLE,
    lanispl: BOOL = oid == PLPGSQL_LANGUAGE,
    lanpltrusted: BOOL = oid == SQL || oid == PLPGSQL_LANGUAGE,
    lanplcallfoid: OID = 0,
    laninline: OID = 0,
    lanvalidator: OID = 0,
    lanacl: ACLITEM_ARRAY = Null,
});

fn languages(_: &Request) -> Result<[(Oid, &'static str); 4]> {
    Ok(LANGUAGES)
}
