//! The system tables whose rows are the same in every data folder.

use tarn_catalog::{IndexColumn, Oid};
use tarn_mvcc::View;
use tarn_types::Value::Null;
use tarn_types::{Result, Type};

use super::relations::BTREE;
use crate::transaction::Context;

/// Tarn's own schemas count as parts of this built-in extension, so that dumps leave them out.
pub const EXTENSION: Oid = Oid(14999);
pub const DEFAULT_TABLESPACE: Oid = Oid(1663);

/// The default class of a type has this plus the OID of that type. The others come before it.
const FIRST_DEFAULT_CLASS: u32 = 10_000;
const PATTERN_CLASSES: [(&str, Type); 3] = [
    ("text_pattern_ops", Type::TEXT),
    ("varchar_pattern_ops", Type::TEXT),
    ("bpchar_pattern_ops", Type::BPCHAR),
];

system_table!(PG_EXTENSION: Table pg_extension 3079, for () in one {
    oid: OID = EXTENSION,
    extname: NAME = "tarn",
    extowner: OID = Oid::POSTGRES_ROLE,
    extnamespace: OID = Oid::PG_CATALOG,
    extrelocatable: BOOL = false,
    extversion: TEXT = env!("CARGO_PKG_VERSION"),
    extconfig: OID_ARRAY = Null,
    extcondition: TEXT_ARRAY = Null,
});

system_table!(PG_TABLESPACE: Table pg_tablespace 1213, for () in one {
    oid: OID = DEFAULT_TABLESPACE,
    spcname: NAME = "pg_default",
    spcowner: OID = Oid::POSTGRES_ROLE,
    spcacl: TEXT_ARRAY = Null,
    spcoptions: TEXT_ARRAY = Null,
});

fn one(_: &Context, _: &View) -> Result<[(); 1]> {
    Ok([()])
}

system_table!(PG_OPCLASS: Table pg_opclass 2616, for (oid, name, ty) in operator_classes {
    oid: OID = oid,
    opcmethod: OID = BTREE,
    opcname: NAME = name,
    opcnamespace: OID = Oid::PG_CATALOG,
    opcowner: OID = Oid::POSTGRES_ROLE,
    opcfamily: OID = 0,
    opcintype: OID = ty.oid(),
    opcdefault: BOOL = oid >= FIRST_DEFAULT_CLASS,
    opckeytype: OID = 0,
});

fn operator_classes(_: &Context, _: &View) -> Result<Vec<(u32, String, Type)>> {
    let defaults = Type::all().filter(|ty| ty.is_ordered());
    let defaults =
        defaults.map(|ty| (FIRST_DEFAULT_CLASS + ty.oid(), format!("{}_ops", ty.name()), ty));
    Ok(pattern_classes()
        .map(|(oid, name, ty)| (oid, name.to_owned(), ty))
        .chain(defaults)
        .collect())
}

fn pattern_classes() -> impl Iterator<Item = (u32, &'static str, Type)> {
    (0..FIRST_DEFAULT_CLASS).rev().zip(PATTERN_CLASSES).map(|(oid, (name, ty))| (oid, name, ty))
}

pub(crate) fn operator_class(column: &IndexColumn) -> u32 {
    let chosen = pattern_classes().find(|class| Some(class.1) == column.operator_class.as_deref());
    chosen.map_or(FIRST_DEFAULT_CLASS + column.ty.oid(), |class| class.0)
}
