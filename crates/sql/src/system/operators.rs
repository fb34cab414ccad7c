//! The system tables that list operators, their classes, and casts.

use std::sync::LazyLock;
use tarn_catalog::{Index, IndexMethod, OperatorClass};
use tarn_types::extension_functions;

use tarn_catalog::{Access, CastContext, IndexColumn, Oid, Operator, RoutineId};
use tarn_types::{Body, Cast, Coercion, Function, Result, Type, operator_function};

use super::aggregates::function_with;
use super::letter;

use super::routines::{FIRST_BUILT_IN, Routine};
use crate::exec::Request;

/// A default class has this plus the OID of its type. The others come before it.
const FIRST_DEFAULT_CLASS: u32 = 10_000;

const OTHER_CLASSES: [(&str, Type); 4] = [
    ("text_pattern_ops", Type::TEXT),
    ("varchar_pattern_ops", Type::TEXT),
    ("bpchar_pattern_ops", Type::BPCHAR),
    ("varchar_ops", Type::TEXT),
];

/// The comparisons of an ordered index, in the order of their strategy numbers.
const STRATEGIES: [&str; 5] = ["<", "<=", "=", ">=", ">"];

pub(super) static OPERATORS: LazyLock<Vec<(u32, &Function)>> = LazyLock::new(|| {
    let mut all: Vec<_> = tarn_types::all_operators().collect();
    all.sort_by_key(|operator| operator.name);
    (FIRST_BUILT_IN..).zip(all).collect()
});

system_table!(PG_OPERATOR: Table pg_operator 2617, for listed in operators {
    oid: OID = listed.oid,
    oprname: NAME = listed.name.as_str(),
    oprnamespace: OID = listed.schema,
    oprowner: OID = listed.owner,
    oprkind: CHAR = letter(if listed.operands.len() == 2 { 'b' } else { 'l' }),
    oprcanmerge: BOOL = listed.details.merges,
    oprcanhash: BOOL = listed.details.hashes,
    oprleft: OID = if let [left, _] = listed.operands[..] { left } else { Oid(0) },
    oprright: OID = listed.operands.last().copied(),
    oprresult: OID = listed.result,
    oprcom: OID = listed.details.commutator.unwrap_or(Oid(0)),
    oprnegate: OID = listed.details.negator.unwrap_or(Oid(0)),
    oprcode: REGPROC = listed.code,
    oprrest: REGPROC = function_named(listed.details.restrict.as_deref()),
    oprjoin: REGPROC = function_named(listed.details.join.as_deref()),
});

struct ListedOperator {
    oid: Oid,
    name: String,
    schema: Oid,
    owner: Oid,
    operands: Vec<Oid>,
    result: Oid,
    code: Oid,
    details: Operator,
}

fn operators(request: &Request) -> Result<Vec<ListedOperator>> {
    let native = |oid, schema, operator: &Function| ListedOperator {
        oid,
        name: operator.name.to_owned(),
        schema,
        owner: Oid::POSTGRES_ROLE,
        operands: operator.signature.arguments.iter().map(|ty| Oid(ty.oid())).collect(),
        result: Oid(operator.signature.returns.oid()),
        code: function_named(operator_function(operator)),
        details: Operator {
            hashes: operator.name == "=",
            merges: operator.name == "=",
            ..Operator::default()
        },
    };
    let mut all = Vec::from_iter(
        OPERATORS.iter().map(|&(oid, operator)| native(Oid(oid), Oid::PG_CATALOG, operator)),
    );
    let stored = request.stored().functions()?;
    for function in stored.iter().filter(|function| function.is_operator()) {
        let Some(mut details) = function.operator.as_deref().cloned() else {
            let found = extension_functions().find(|own| {
                own.name == function.name && own.signature.arguments == function.parameter_types
            });
            all.extend(found.map(|operator| native(function.oid, function.schema, operator)));
            continue;
        };
        for link in [&mut details.commutator, &mut details.negator] {
            link.take_if(|oid| stored.iter().all(|other| other.oid != *oid));
        }
        all.push(ListedOperator {
            oid: function.oid,
            name: function.name.clone(),
            schema: function.schema,
            owner: function.access.owner,
            operands: function.parameter_oids(),
            result: if details.function.is_some() { function.result_oid(0) } else { Oid(0) },
            code: function_with(details.function.as_ref()),
            details,
        });
    }
    Ok(all)
}

fn function_named(name: Option<&str>) -> Oid {
    name.and_then(Routine::built_in_named).map_or(Oid(0), |routine| routine.function.oid)
}

/// Returns the OID of an operator in `pg_operator`.
pub(super) fn operator_with(id: &RoutineId) -> Oid {
    match id {
        RoutineId::User(oid) => *oid,
        RoutineId::BuiltIn { name, parameters } => {
            let found = OPERATORS
                .iter()
                .find(|(_, own)| own.name == name && own.signature.arguments == parameters);
            Oid(found.map_or(0, |(oid, _)| *oid))
        }
    }
}

/// Lists the estimators that an operator may name. They cannot be called.
pub(super) fn estimators() -> impl Iterator<Item = tarn_catalog::Function> {
    let restrict = vec![Type::INTERNAL, Type::OID, Type::INTERNAL, Type::INT4];
    let join = vec![Type::INTERNAL, Type::OID, Type::INTERNAL, Type::INT2, Type::INTERNAL];
    let all = Operator::ESTIMATORS
        .into_iter()
        .flat_map(move |twins| twins.into_iter().zip([restrict.clone(), join.clone()]));
    all.map(|(name, parameter_types)| tarn_catalog::Function {
        schema: Oid::PG_CATALOG,
        parameter_types,
        results: vec![(String::new(), Type::FLOAT8)],
        volatility: tarn_types::Volatility::Stable,
        strict: true,
        ..tarn_catalog::Function::new(name, Access::of(Oid::POSTGRES_ROLE))
    })
}

/// Returns the operators of an exclusion constraint.
pub(super) fn exclusion_operators(index: &Index) -> impl Iterator<Item = u32> {
    index.columns.iter().zip(&index.exclusion).map(|(column, symbol)| {
        let wanted = column.operator(symbol);
        let found = OPERATORS
            .iter()
            .find(|(_, own)| wanted.is_some_and(|wanted| std::ptr::eq(*own, wanted)));
        found.map_or(0, |&(oid, _)| oid)
    })
}

fn comparison(name: &str, ty: Type) -> Option<u32> {
    let mut fitting = OPERATORS
        .iter()
        .filter(|(_, operator)| operator.name == name && matches!(operator.body, Body::Compare(_)));
    fitting.find(|(_, operator)| operator.signature.arguments == [ty, ty]).map(|&(oid, _)| oid)
}

pub(super) fn equality_of(ty: Type) -> u32 {
    comparison("=", class_type(ty)).unwrap_or(0)
}

// Each class is a family of its own.
system_table!(PG_OPCLASS: Table pg_opclass 2616, for (class, schema) in listed_classes {
    oid: OID = class.oid,
    opcmethod: OID = class.method.oid(),
    opcname: NAME = class.name,
    opcnamespace: OID = schema,
    opcowner: OID = Oid::POSTGRES_ROLE,
    opcfamily: OID = class.oid,
    opcintype: OID = class.input.oid(),
    opcdefault: BOOL = class.is_default,
    opckeytype: OID = 0,
});

fn listed_classes(request: &Request) -> Result<Vec<(OperatorClass, Oid)>> {
    let extensions = request.stored().extensions()?;
    let of_btree = operator_classes(request)?.into_iter().map(|(oid, name, input)| OperatorClass {
        oid: Oid(oid),
        method: IndexMethod::Btree,
        name,
        input,
        is_default: oid >= FIRST_DEFAULT_CLASS,
        extension: None,
        inversion: None,
    });
    let with_schema = |class: OperatorClass| match class.extension {
        Some(name) => Some((class, extensions.iter().find(|known| known.name == name)?.schema)),
        None => Some((class, Oid::PG_CATALOG)),
    };
    Ok(of_btree.chain(OperatorClass::all().iter().cloned()).filter_map(with_schema).collect())
}

fn operator_classes(request: &Request) -> Result<Vec<(u32, String, Type)>> {
    let mut installed = Vec::new();
    for ty in Type::OF_EXTENSIONS {
        installed.extend(request.stored().stored_type(Oid(ty.oid()))?.map(|_| ty));
    }
    let plain = Type::all()
        .chain(installed)
        .filter(|&ty| ty.is_ordered() && class_type(ty) == ty && ty != Type::ANYARRAY)
        .map(|ty| (ty.name(), ty));
    let defaults = plain
        .chain([
            ("array", Type::ANYARRAY),
            ("enum", Type::ANYENUM),
            ("range", Type::ANYRANGE),
            ("multirange", Type::ANYMULTIRANGE),
        ])
        .map(|(stem, ty)| (FIRST_DEFAULT_CLASS + ty.oid(), format!("{stem}_ops"), ty));
    Ok(other_classes().map(|(oid, name, ty)| (oid, name.to_owned(), ty)).chain(defaults).collect())
}

fn other_classes() -> impl Iterator<Item = (u32, &'static str, Type)> {
    (0..FIRST_DEFAULT_CLASS).rev().zip(OTHER_CLASSES).map(|(oid, (name, ty))| (oid, name, ty))
}

/// Returns the type whose default class serves a type.
fn class_type(ty: Type) -> Type {
    match ty {
        Type::VARCHAR => Type::TEXT,
        Type::CIDR => Type::INET,
        _ if ty.is_range() => Type::ANYRANGE,
        _ if ty.is_multirange() => Type::ANYMULTIRANGE,
        _ if ty.element().is_some() => Type::ANYARRAY,
        _ if ty.category() == 'E' => Type::ANYENUM,
        _ if ty.is_composite() => Type::RECORD,
        _ if ty.name().starts_with("reg") => Type::OID,
        _ => ty,
    }
}

pub(super) fn default_class(ty: Type) -> u32 {
    FIRST_DEFAULT_CLASS + class_type(ty).oid()
}

pub(super) fn operator_class(method: IndexMethod, column: &IndexColumn) -> u32 {
    if let Ok(class) = OperatorClass::of(method, column) {
        return class.oid.0;
    }
    let chosen = other_classes().find(|class| Some(class.1) == column.operator_class.as_deref());
    chosen.map_or(FIRST_DEFAULT_CLASS + class_type(column.ty).oid(), |class| class.0)
}

system_table!(PG_AMOP: Table pg_amop 2602, for (oid, (family, ty, strategy, operator)) in members {
    oid: OID = oid,
    amopfamily: OID = family,
    amoplefttype: OID = ty.oid(),
    amoprighttype: OID = ty.oid(),
    amopstrategy: INT2 = strategy,
    amoppurpose: CHAR = letter('s'),
    amopopr: OID = operator,
    amopmethod: OID = IndexMethod::Btree.oid(),
    amopsortfamily: OID = 0,
});

type Member = (u32, Type, i16, u32);

fn members(request: &Request) -> Result<Vec<(u32, Member)>> {
    let all = operator_classes(request)?.into_iter().flat_map(|(family, _, ty)| {
        (1..)
            .zip(STRATEGIES)
            .filter_map(move |(strategy, name)| Some((family, ty, strategy, comparison(name, ty)?)))
    });
    Ok((FIRST_BUILT_IN..).zip(all).collect())
}

system_table!(PG_CAST: Table pg_cast 2605, for (oid, cast) in casts {
    oid: OID = oid,
    castsource: OID = cast.source,
    casttarget: OID = cast.target,
    castfunc: OID = cast.function,
    castcontext: CHAR = letter(cast.context),
    castmethod: CHAR = letter(cast.method),
});

struct ListedCast {
    source: Oid,
    target: Oid,
    function: Oid,
    context: char,
    method: char,
}

fn casts(request: &Request) -> Result<Vec<(u32, ListedCast)>> {
    let of_users = request.stored().casts()?.into_iter().map(|cast| {
        let listed = ListedCast {
            source: cast.source,
            target: cast.target,
            function: function_with(cast.function.as_ref()),
            context: match cast.context {
                CastContext::Implicit => 'i',
                CastContext::Assignment => 'a',
                CastContext::Explicit => 'e',
            },
            method: if cast.function.is_some() { 'f' } else { 'i' },
        };
        (cast.oid.0, listed)
    });
    Ok((FIRST_BUILT_IN..).zip(built_in_casts()).chain(of_users).collect())
}

/// As in PostgreSQL, the list leaves out the casts that every array, and every text form, has.
fn built_in_casts() -> Vec<ListedCast> {
    let plain = || Type::all().filter(|ty| ty.element().is_none() && !ty.is_pseudo());
    let pairs = plain().flat_map(|from| plain().map(move |to| (from, to)));
    let contexts =
        [(Coercion::Implicit, 'i'), (Coercion::Assignment, 'a'), (Coercion::Explicit, 'e')];
    let listed =
        pairs.filter(|(from, to)| from != to && (from.category() == 'S') == (to.category() == 'S'));
    let found = listed.filter_map(|(from, to)| {
        let (context, cast) = contexts
            .iter()
            .find_map(|&(context, letter)| Some((letter, Cast::find(from, to, context)?)))?;
        let method = if cast.is_noop() { 'b' } else { 'i' };
        Some(ListedCast {
            source: Oid(from.oid()),
            target: Oid(to.oid()),
            function: Oid(0),
            context,
            method,
        })
    });
    found.collect()
}
