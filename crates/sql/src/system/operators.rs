//! The system tables that list operators, their classes, and casts.

use std::sync::LazyLock;
use tarn_catalog::{Index, IndexMethod, OperatorClass};
use tarn_types::extension_functions;

use tarn_catalog::{IndexColumn, Oid};
use tarn_types::{Body, Cast, Coercion, Function, Result, Type, operator_function};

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

system_table!(PG_OPERATOR: Table pg_operator 2617, for (oid, schema, operator) in operators {
    oid: OID = oid,
    oprname: NAME = operator.name,
    oprnamespace: OID = schema,
    oprowner: OID = Oid::POSTGRES_ROLE,
    oprkind: CHAR = letter(if operator.signature.arguments.len() == 2 { 'b' } else { 'l' }),
    oprcanmerge: BOOL = operator.name == "=",
    oprcanhash: BOOL = operator.name == "=",
    oprleft: OID = if let [left, _] = operator.signature.arguments { left.oid() } else { 0 },
    oprright: OID = operator.signature.arguments.last().map(|ty| ty.oid()),
    oprresult: OID = operator.signature.returns.oid(),
    oprcom: OID = 0,
    oprnegate: OID = 0,
    oprcode: REGPROC = operator_function(operator).and_then(Routine::built_in_named).map_or(Oid(0), |routine| routine.function.oid),
    oprrest: REGPROC = 0,
    oprjoin: REGPROC = 0,
});

fn operators(request: &Request) -> Result<Vec<(u32, Oid, &'static Function)>> {
    let stored = request.stored().functions()?;
    let of_extensions =
        stored.iter().filter(|function| function.is_operator()).filter_map(|function| {
            let native = extension_functions().find(|native| {
                native.name == function.name
                    && native.signature.arguments == function.parameter_types
            });
            Some((function.oid.0, function.schema, native?))
        });
    let built_in = OPERATORS.iter().map(|&(oid, operator)| (oid, Oid::PG_CATALOG, operator));
    Ok(built_in.chain(of_extensions).collect())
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
fn casts(_: &Request) -> Result<Vec<(u32, ListedCast)>> {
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
