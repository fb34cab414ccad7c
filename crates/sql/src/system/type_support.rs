//! The functions by which PostgreSQL reads and writes each type.
//!
//! Drivers choose their codecs by these, so `pg_type` names them and `pg_proc` lists them. They
//! stand for Tarn's own codecs, and cannot be called.

use std::collections::BTreeMap;
use tarn_types::TypeNames;

use tarn_catalog::{Access, Function, Oid};
use tarn_types::{Type, Volatility};

/// A column of `pg_type` that names a function.
#[derive(Clone, Copy)]
pub(super) enum Support {
    Input,
    Output,
    Receive,
    Send,
    TypmodInput,
    TypmodOutput,
    Analyze,
    Subscript,
}

pub(super) const DOMAIN_IN: &str = "domain_in";
pub(super) const DOMAIN_RECV: &str = "domain_recv";

const WITH_TYPMOD: [Type; 10] = [
    Type::BIT,
    Type::VARBIT,
    Type::BPCHAR,
    Type::VARCHAR,
    Type::NUMERIC,
    Type::TIME,
    Type::TIMETZ,
    Type::TIMESTAMP,
    Type::TIMESTAMPTZ,
    Type::INTERVAL,
];

/// These types have no binary form in PostgreSQL.
const WITHOUT_BINARY: [Type; 13] = [
    Type::ANYENUM,
    Type::ACLITEM,
    Type::ANYRANGE,
    Type::ANY,
    Type::ANYELEMENT,
    Type::ANYNONARRAY,
    Type::ANYMULTIRANGE,
    Type::ANYCOMPATIBLE,
    Type::ANYCOMPATIBLENONARRAY,
    Type::ANYCOMPATIBLERANGE,
    Type::ANYCOMPATIBLEMULTIRANGE,
    Type::INTERNAL,
    Type::TRIGGER,
];

impl Support {
    const ALL: [Support; 8] = [
        Support::Input,
        Support::Output,
        Support::Receive,
        Support::Send,
        Support::TypmodInput,
        Support::TypmodOutput,
        Support::Analyze,
        Support::Subscript,
    ];

    /// Returns a type's function of this kind, if it has one. It has no OID yet.
    pub fn of(self, ty: Type) -> Option<Function> {
        let element = array_element(ty);
        let base = element.unwrap_or(ty);
        let (prefix, value) = match element {
            Some(_) => ("array_".to_owned(), Type::ANYARRAY),
            None if ty.category() == 'E' => ("enum_".to_owned(), Type::ANYENUM),
            None if ty.is_composite() => return self.of(Type::RECORD),
            None if ty == Type::REFCURSOR => return self.of(Type::TEXT),
            None if ty.is_range() => ("range_".to_owned(), Type::ANYRANGE),
            None if ty.is_multirange() => ("multirange_".to_owned(), Type::ANYMULTIRANGE),
            None if ty == Type::MONEY => ("cash_".to_owned(), ty),
            None if ty == Type::LTXTQUERY => ("ltxtq_".to_owned(), ty),
            None => (prefix(ty), ty),
        };
        let has_typmod = WITH_TYPMOD.contains(&base);
        let reading = |source| match element.is_some()
            || has_typmod
            || matches!(
                value,
                Type::RECORD
                    | Type::ANYRANGE
                    | Type::ANYMULTIRANGE
                    | Type::ANYCOMPATIBLERANGE
                    | Type::ANYCOMPATIBLEMULTIRANGE
            ) {
            true => vec![source, Type::OID, Type::INT4],
            false => vec![source],
        };
        let (name, parameter_types, returns) = match self {
            Support::Input => (prefix + "in", reading(Type::CSTRING), value),
            Support::Output => (prefix + "out", vec![value], Type::CSTRING),
            Support::Receive | Support::Send if WITHOUT_BINARY.contains(&ty) => return None,
            Support::Receive => (prefix + "recv", reading(Type::INTERNAL), value),
            Support::Send => (prefix + "send", vec![value], Type::BYTEA),
            Support::TypmodInput if has_typmod => {
                (format!("{}typmodin", base.name()), vec![Type::CSTRING_ARRAY], Type::INT4)
            }
            Support::TypmodOutput if has_typmod => {
                (format!("{}typmodout", base.name()), vec![Type::INT4], Type::CSTRING)
            }
            Support::Analyze if element.is_some() || ty.category() == 'R' => {
                (prefix + "typanalyze", vec![Type::INTERNAL], Type::BOOL)
            }
            Support::Analyze if ty == Type::TSVECTOR => {
                ("ts_typanalyze".into(), vec![Type::INTERNAL], Type::BOOL)
            }
            Support::Subscript if ty.element().is_some() => {
                ("array_subscript_handler".into(), vec![Type::INTERNAL], Type::INTERNAL)
            }
            Support::Subscript if matches!(ty, Type::JSONB | Type::HSTORE) => {
                (prefix + "subscript_handler", vec![Type::INTERNAL], Type::INTERNAL)
            }
            _ => return None,
        };
        Some(Function {
            schema: Oid::PG_CATALOG,
            parameter_types,
            results: vec![(String::new(), returns)],
            volatility: Volatility::Stable,
            strict: true,
            ..Function::new(&name, Access::of(Oid::POSTGRES_ROLE))
        })
    }
}

/// Lists each function once, though all arrays share theirs.
pub(super) fn support_functions() -> impl Iterator<Item = Function> {
    let names = TypeNames { oid: 0, name: "enum".into(), array_oid: 0, array_name: "_enum".into() };
    let all = Type::all()
        .chain(Type::define_enum(names, Vec::new()))
        .flat_map(|ty| Support::ALL.into_iter().filter_map(move |kind| kind.of(ty)));
    let of_domains = [(DOMAIN_IN, Support::Input), (DOMAIN_RECV, Support::Receive)]
        .into_iter()
        .filter_map(|(name, kind)| {
            Some(Function {
                name: name.into(),
                results: vec![(String::new(), Type::ANY)],
                strict: false,
                ..kind.of(Type::RECORD)?
            })
        });
    BTreeMap::from_iter(all.chain(of_domains).map(|function| (function.name.clone(), function)))
        .into_values()
}

/// Returns how the names of a type's functions start: `int4` in `int4in`, but `uuid_` in `uuid_in`.
fn prefix(ty: Type) -> String {
    let has_underscore = matches!(ty.category(), 'D' | 'T' | 'P' | 'V')
        || matches!(
            ty,
            Type::NUMERIC
                | Type::UUID
                | Type::JSON
                | Type::JSONB
                | Type::JSONPATH
                | Type::PG_SNAPSHOT
                | Type::TXID_SNAPSHOT
                | Type::PG_LSN
                | Type::INET
                | Type::CIDR
                | Type::MACADDR
                | Type::MACADDR8
                | Type::HSTORE
                | Type::LTREE
                | Type::LQUERY
                | Type::PG_NODE_TREE
                | Type::PG_NDISTINCT
                | Type::PG_DEPENDENCIES
                | Type::PG_MCV_LIST
        );
    format!("{}{}", ty.name(), if has_underscore { "_" } else { "" })
}

/// Returns the element type of a true array, which `int2vector` and `oidvector` are not.
pub(super) fn array_element(ty: Type) -> Option<Type> {
    ty.element().filter(|element| element.array() == Some(ty))
}
