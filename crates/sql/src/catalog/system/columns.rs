//! The system tables that list columns and their types.

use tarn_mvcc::View;
use tarn_types::Value::Null;
use tarn_types::{Result, Type, Value};

use super::{letter, stored};
use crate::catalog::{Attribute, Generation, Oid, RelationKind};
use crate::context::Context;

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
    attndims: INT2 = i16::from(is_array(column.ty)),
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
struct Column {
    relation: Oid,
    number: i16,
    name: String,
    ty: Type,
    typmod: i32,
    not_null: bool,
    has_default: bool,
    generation: Option<Generation>,
    is_dropped: bool,
    /// The text of its value in the rows that are older than it.
    missing: Option<String>,
}

impl Column {
    fn new(relation: Oid, number: i16, name: &str, ty: Type) -> Column {
        let name = name.to_owned();
        Column {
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
    ) -> Result<Column> {
        let &Attribute { ty, typmod, not_null, generation, .. } = attribute;
        let column = Column { typmod, ..Column::new(table, number, &attribute.name, ty) };
        if attribute.dropped {
            let name = format!("........pg.dropped.{number}........");
            return Ok(Column { name, is_dropped: true, ..column });
        }
        let missing = match attribute.missing_value()? {
            Null => None,
            value => Some(ty.to_text(&value, context)?),
        };
        Ok(Column {
            not_null,
            has_default: attribute.default.is_some(),
            generation,
            missing,
            ..column
        })
    }
}

fn columns(context: &Context, view: &View) -> Result<Vec<Column>> {
    let mut all = Vec::new();
    for table in super::all() {
        let numbered = table.columns.iter().zip(1..);
        all.extend(numbered.map(|(&(name, ty), number)| Column::new(table.oid, number, name, ty)));
    }
    for table in stored(context, view).relations()? {
        for (number, name, ty) in
            SYSTEM_COLUMNS.into_iter().filter(|_| table.relation_kind() != RelationKind::View)
        {
            all.push(Column { not_null: true, ..Column::new(table.oid, number, name, ty) });
        }
        for (attribute, number) in table.columns.iter().zip(1..) {
            all.push(Column::of_table(table.oid, number, attribute, context)?);
        }
        for index in &table.indexes {
            let keys = index.columns.iter().map(|it| (&it.name, it.ty, it.position()));
            let included = index
                .included
                .iter()
                .map(|&at| (&table.columns[at].name, table.columns[at].ty, Some(at)));
            for ((name, ty, position), number) in keys.chain(included).zip(1..) {
                let typmod = position.map_or(-1, |at| table.columns[at].typmod);
                all.push(Column { typmod, ..Column::new(index.oid, number, name, ty) });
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
    typtype: CHAR = letter(if ty.is_pseudo() { 'p' } else { 'b' }),
    typcategory: CHAR = letter(ty.category()),
    typispreferred: BOOL = ty.is_preferred(),
    typisdefined: BOOL = true,
    typdelim: CHAR = letter(','),
    typrelid: OID = 0,
    typsubscript: TEXT = if ty.element().is_some() { "array_subscript_handler" } else { "-" },
    typelem: OID = ty.element().map_or(0, Type::oid),
    typarray: OID = ty.array().map_or(0, Type::oid),
    typinput: TEXT = routine(ty, "in"),
    typoutput: TEXT = routine(ty, "out"),
    typreceive: TEXT = routine(ty, "recv"),
    typsend: TEXT = routine(ty, "send"),
    typmodin: TEXT = typmod_routine(ty, "in"),
    typmodout: TEXT = typmod_routine(ty, "out"),
    typanalyze: TEXT = if is_array(ty) { "array_typanalyze" } else { "-" },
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

/// Returns the element type of a true array, which `int2vector` and `oidvector` are not.
fn array_element(ty: Type) -> Option<Type> {
    ty.element().filter(|element| element.array() == Some(ty))
}

fn is_array(ty: Type) -> bool {
    array_element(ty).is_some()
}

pub(super) fn collation(ty: Type) -> Oid {
    match array_element(ty).unwrap_or(ty) {
        Type::NAME => C_COLLATION,
        Type::TEXT | Type::VARCHAR | Type::BPCHAR => DEFAULT_COLLATION,
        _ => Oid(0),
    }
}

// The rest describes PostgreSQL's layout and routines, by which some drivers choose their codecs.

fn is_by_value(ty: Type) -> bool {
    (1..=8).contains(&ty.size())
}

fn alignment(ty: Type) -> char {
    match ty {
        _ if array_element(ty).is_some_and(|element| alignment(element) == 'd') => 'd',
        Type::BOOL | Type::CHAR | Type::NAME | Type::UNKNOWN => 'c',
        Type::INT2 => 's',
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

fn routine(ty: Type, verb: &str) -> String {
    let name = ty.name();
    match ty {
        _ if is_array(ty) => format!("array_{verb}"),
        Type::NUMERIC | Type::PG_SNAPSHOT | Type::TXID_SNAPSHOT => format!("{name}_{verb}"),
        _ if matches!(ty.category(), 'D' | 'T' | 'P') => format!("{name}_{verb}"),
        _ => format!("{name}{verb}"),
    }
}

fn typmod_routine(ty: Type, verb: &str) -> String {
    match array_element(ty).unwrap_or(ty) {
        base @ (Type::BPCHAR
        | Type::VARCHAR
        | Type::NUMERIC
        | Type::TIMESTAMP
        | Type::TIMESTAMPTZ
        | Type::INTERVAL) => {
            format!("{}typmod{verb}", base.name())
        }
        _ => "-".into(),
    }
}
