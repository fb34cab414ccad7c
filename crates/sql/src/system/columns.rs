//! The system tables that list columns and their types.

use super::routines::Routine;
use super::type_support::{Support, array_element};
use tarn_catalog::{Attribute, Generation, Oid, RelationKind};
use tarn_mvcc::View;
use tarn_types::Value::Null;
use tarn_types::{Result, Type, Value};

use super::{letter, stored};
use crate::transaction::Context;

const DEFAULT_COLLATION: Oid = Oid(100);
const C_COLLATION: Oid = Oid(950);

/// The columns that every stored table has, by PostgreSQL's numbers.
const SYSTEM_COLUMNS: [(i16, &str, Type); 5] = [
    (-6, "tableoid", Type::OID),
    (-5, "cmax", Type::CID),
    (-4, "xmax", Type::XID),
    (-3, "cmin", Type::CID),
    (-2, "xmin", Type::XID),
];

system_table!(PG_ATTRIBUTE: Table pg_attribute 1249, for column in columns {
    attrelid: OID = column.relation,
    attname: NAME = column.name,
    atttypid: OID = if column.is_dropped { 0 } else { column.ty.oid() },
    attlen: INT2 = column.ty.size(),
    attnum: INT2 = column.number,
    atttypmod: INT4 = column.typmod,
    attndims: INT2 = i16::from(array_element(column.ty).is_some()),
    attbyval: BOOL = is_by_value(column.ty),
    attalign: CHAR = letter(alignment(column.ty)),
    attstorage: CHAR = letter(storage(column.ty)),
    attcompression: CHAR = letter('\0'),
    attnotnull: BOOL = column.not_null,
    atthasdef: BOOL = column.has_default,
    atthasmissing: BOOL = column.missing.is_some(),
    attidentity: CHAR = letter(match column.generation {
        Some(Generation::Identity { always, .. }) => if always { 'a' } else { 'd' },
        _ => '\0',
    }),
    attgenerated: CHAR = letter(match column.generation {
        Some(Generation::Expression { is_virtual }) => if is_virtual { 'v' } else { 's' },
        _ => '\0',
    }),
    attisdropped: BOOL = column.is_dropped,
    attislocal: BOOL = true,
    attinhcount: INT2 = 0,
    attcollation: OID = collation(column.ty),
    attstattarget: INT2 = Null,
    attacl: TEXT_ARRAY = Null,
    attoptions: TEXT_ARRAY = Null,
    attfdwoptions: TEXT_ARRAY = Null,
    attmissingval: TEXT_ARRAY = column.missing.map(|text| Value::array(vec![text.into()])),
});

/// A column of a relation of any kind.
struct AttributeRow {
    relation: Oid,
    number: i16,
    name: String,
    ty: Type,
    typmod: i32,
    not_null: bool,
    has_default: bool,
    generation: Option<Generation>,
    is_dropped: bool,
    /// The text of its value in the rows that are older than the column.
    missing: Option<String>,
}

impl AttributeRow {
    fn new(relation: Oid, number: i16, name: &str, ty: Type) -> AttributeRow {
        let name = name.to_owned();
        AttributeRow {
            relation,
            number,
            name,
            ty,
            typmod: -1,
            not_null: false,
            has_default: false,
            generation: None,
            is_dropped: false,
            missing: None,
        }
    }

    fn of_table(
        table: Oid,
        number: i16,
        attribute: &Attribute,
        context: &Context,
    ) -> Result<AttributeRow> {
        let &Attribute { ty, typmod, not_null, generation, .. } = attribute;
        let column =
            AttributeRow { typmod, ..AttributeRow::new(table, number, &attribute.name, ty) };
        if attribute.dropped {
            let name = format!("........pg.dropped.{number}........");
            return Ok(AttributeRow { name, is_dropped: true, ..column });
        }
        let missing = match attribute.missing_value()? {
            Null => None,
            value => Some(ty.to_text(&value, context)?),
        };
        Ok(AttributeRow {
            not_null,
            has_default: attribute.default.is_some(),
            generation,
            missing,
            ..column
        })
    }
}

fn columns(context: &Context, view: &View) -> Result<Vec<AttributeRow>> {
    let mut all = Vec::new();
    for table in super::all() {
        let numbered = table.columns.iter().zip(1..);
        all.extend(
            numbered.map(|(&(name, ty), number)| AttributeRow::new(table.oid, number, name, ty)),
        );
    }
    for table in stored(context, view).relations()? {
        for (number, name, ty) in
            SYSTEM_COLUMNS.into_iter().filter(|_| table.kind() != RelationKind::View)
        {
            all.push(AttributeRow {
                not_null: true,
                ..AttributeRow::new(table.oid, number, name, ty)
            });
        }
        for (attribute, number) in table.columns.iter().zip(1..) {
            all.push(AttributeRow::of_table(table.oid, number, attribute, context)?);
        }
        for index in &table.indexes {
            let keys =
                index.columns.iter().map(|column| (&column.name, column.ty, column.position()));
            let included = index
                .included
                .iter()
                .map(|&at| (&table.columns[at].name, table.columns[at].ty, Some(at)));
            for ((name, ty, position), number) in keys.chain(included).zip(1..) {
                let typmod = position.map_or(-1, |at| table.columns[at].typmod);
                all.push(AttributeRow { typmod, ..AttributeRow::new(index.oid, number, name, ty) });
            }
        }
    }
    Ok(all)
}

system_table!(PG_TYPE: Table pg_type 1247, for ty in types {
    oid: OID = ty.oid(),
    typname: NAME = ty.name(),
    typnamespace: OID = Oid::PG_CATALOG,
    typowner: OID = Oid::POSTGRES_ROLE,
    typlen: INT2 = ty.size(),
    typbyval: BOOL = is_by_value(ty),
    typtype: CHAR = letter(if matches!(category(ty), 'P' | 'X') { 'p' } else { 'b' }),
    typcategory: CHAR = letter(category(ty)),
    typispreferred: BOOL = ty.is_preferred(),
    typisdefined: BOOL = true,
    typdelim: CHAR = letter(','),
    typrelid: OID = 0,
    typsubscript: REGPROC = support_oid(ty, Support::Subscript),
    typelem: OID = ty.element().map_or(0, Type::oid),
    typarray: OID = ty.array().map_or(0, Type::oid),
    typinput: REGPROC = support_oid(ty, Support::Input),
    typoutput: REGPROC = support_oid(ty, Support::Output),
    typreceive: REGPROC = support_oid(ty, Support::Receive),
    typsend: REGPROC = support_oid(ty, Support::Send),
    typmodin: REGPROC = support_oid(ty, Support::TypmodInput),
    typmodout: REGPROC = support_oid(ty, Support::TypmodOutput),
    typanalyze: REGPROC = support_oid(ty, Support::Analyze),
    typalign: CHAR = letter(alignment(ty)),
    typstorage: CHAR = letter(storage(ty)),
    typnotnull: BOOL = false,
    typbasetype: OID = 0,
    typtypmod: INT4 = -1,
    typndims: INT4 = 0,
    typcollation: OID = collation(ty),
    typdefaultbin: TEXT = Null,
    typdefault: TEXT = Null,
    typacl: TEXT_ARRAY = Null,
});

fn types(_: &Context, _: &View) -> Result<impl Iterator<Item = Type> + use<>> {
    Ok(Type::all())
}

pub(super) fn collation(ty: Type) -> Oid {
    match array_element(ty).unwrap_or(ty) {
        Type::NAME => C_COLLATION,
        Type::TEXT | Type::VARCHAR | Type::BPCHAR => DEFAULT_COLLATION,
        _ => Oid(0),
    }
}

// The rest describes PostgreSQL's layout, by which some drivers choose their codecs.

fn category(ty: Type) -> char {
    if ty == Type::RECORD_ARRAY { 'P' } else { ty.category() }
}

fn is_by_value(ty: Type) -> bool {
    (1..=8).contains(&ty.size())
}

fn alignment(ty: Type) -> char {
    match ty {
        _ if array_element(ty).is_some_and(|element| alignment(element) == 'd') => 'd',
        Type::BOOL | Type::CHAR | Type::NAME | Type::UNKNOWN | Type::CSTRING | Type::UUID => 'c',
        Type::INT2 => 's',
        Type::RECORD | Type::ANYMULTIRANGE => 'd',
        Type::PG_SNAPSHOT | Type::TXID_SNAPSHOT | Type::ANYARRAY | Type::ANYCOMPATIBLEARRAY => 'd',
        _ if ty.size() >= 8 => 'd',
        _ => 'i',
    }
}

fn storage(ty: Type) -> char {
    match ty {
        Type::NUMERIC => 'm',
        Type::INT2VECTOR | Type::OIDVECTOR => 'p',
        _ if ty.size() == -1 => 'x',
        _ => 'p',
    }
}

fn support_oid(ty: Type, support: Support) -> Oid {
    let routine = support.of(ty).and_then(|function| Routine::built_in_named(&function.name));
    routine.map_or(Oid(0), |routine| routine.function.oid)
}
