//! The system tables that list columns and their types.

use super::routines::Routine;
use super::type_support::{Support, array_element};
use super::{options, texts};
use crate::exec::Request;
use tarn_catalog::Collation;
use tarn_catalog::ColumnTuning;
use tarn_catalog::{Attribute, Generation, Oid, RelationKind};
use tarn_types::Value::Null;
use tarn_types::{Result, Type, Value};

use super::letter;
use crate::transaction::Context;

/// The columns that every stored table has, by PostgreSQL's numbers.
const SYSTEM_COLUMNS: [(i16, &str, Type); 6] = [
    (-6, "tableoid", Type::OID),
    (-5, "cmax", Type::CID),
    (-4, "xmax", Type::XID),
    (-3, "cmin", Type::CID),
    (-2, "xmin", Type::XID),
    (-1, "ctid", Type::TID),
];

system_table!(PG_ATTRIBUTE: Table pg_attribute 1249, for column in columns by attrelid: Object {
    attrelid: OID = column.relation,
    attname: NAME = column.name,
    atttypid: OID = if column.is_dropped { 0 } else { column.ty.oid() },
    attlen: INT2 = column.ty.size(),
    attnum: INT2 = column.number,
    atttypmod: INT4 = column.typmod,
    attndims: INT2 = i16::from(array_element(column.ty).is_some()),
    attbyval: BOOL = is_by_value(column.ty),
    attalign: CHAR = letter(alignment(column.ty)),
    attstorage: CHAR = letter(column.tuning.storage.unwrap_or(storage(column.ty))),
    attcompression: CHAR = letter(column.tuning.compression.unwrap_or('\0')),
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
    attcollation: OID = Collation::oid_for(column.ty, column.collation),
    attstattarget: INT2 = column.tuning.statistics_target,
    attacl: ACLITEM_ARRAY = Null,
    attoptions: TEXT_ARRAY = texts(options(&column.tuning.parameters)),
    attfdwoptions: TEXT_ARRAY = Null,
    attmissingval: ANYARRAY = column.missing.map(|text| Value::array(vec![text.into()])),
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
    collation: Option<Collation>,
    tuning: ColumnTuning,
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
            collation: None,
            tuning: ColumnTuning::default(),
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
            collation: attribute.collation,
            tuning: attribute.tuning.clone(),
            ..column
        })
    }
}

fn columns(request: &Request) -> Result<Vec<AttributeRow>> {
    let &Request { context, .. } = request;
    let mut all = Vec::new();
    for table in request.system_tables()? {
        let collation = (table.kind == RelationKind::Table
            || table.schema == Oid::INFORMATION_SCHEMA)
            .then_some(Collation::C);
        let numbered = table.columns.iter().zip(1..);
        all.extend(numbered.map(|(&(name, ty), number)| AttributeRow {
            collation,
            ..AttributeRow::new(table.oid, number, name, ty)
        }));
    }
    for table in request.relations()? {
        for (number, name, ty) in SYSTEM_COLUMNS.into_iter().filter(|column| {
            table.kind() != RelationKind::View && (column.2 != Type::TID || !table.is_lake())
        }) {
            all.push(AttributeRow {
                not_null: true,
                ..AttributeRow::new(table.oid, number, name, ty)
            });
        }
        for (attribute, number) in table.columns.iter().zip(1..) {
            all.push(AttributeRow::of_table(table.oid, number, attribute, context)?);
        }
        for index in &table.indexes {
            let keys = index
                .columns
                .iter()
                .map(|column| (&column.name, column.ty, column.position(), column.collation));
            let included = index.included.iter().map(|&at| {
                (
                    &table.columns[at].name,
                    table.columns[at].ty,
                    Some(at),
                    table.columns[at].collation,
                )
            });
            for ((name, ty, position, collation), number) in keys.chain(included).zip(1..) {
                let typmod = position.map_or(-1, |at| table.columns[at].typmod);
                all.push(AttributeRow {
                    typmod,
                    collation,
                    ..AttributeRow::new(index.oid, number, name, ty)
                });
            }
        }
    }
    Ok(all)
}

system_table!(PG_TYPE: Table pg_type 1247, for ty in types by oid: Object, typname: Name {
    oid: OID = ty.oid(),
    typname: NAME = ty.name(),
    typnamespace: OID = Oid::PG_CATALOG,
    typowner: OID = Oid::POSTGRES_ROLE,
    typlen: INT2 = ty.size(),
    typbyval: BOOL = is_by_value(ty),
    typtype: CHAR = letter(match category(ty) { 'P' | 'X' => 'p', _ if ty.is_range() => 'r', _ if ty.is_multirange() => 'm', _ => 'b' }),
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
    typcollation: OID = Collation::oid_for(ty, None),
    typdefaultbin: PG_NODE_TREE = Null,
    typdefault: TEXT = Null,
    typacl: ACLITEM_ARRAY = Null,
});

fn types(request: &Request) -> Result<Vec<Type>> {
    let admitted = |ty: Type| {
        request
            .admits(Oid(ty.oid()), ty.name(), Oid::PG_CATALOG)
            .map(|is_wanted| is_wanted.then_some(ty))
            .transpose()
    };
    Type::all().filter_map(admitted).collect()
}

// The rest describes PostgreSQL's layout, by which some drivers choose their codecs.

fn category(ty: Type) -> char {
    if ty == Type::RECORD_ARRAY { 'P' } else { ty.category() }
}

fn is_by_value(ty: Type) -> bool {
    matches!(ty.size(), 1 | 2 | 4 | 8) && ty != Type::MACADDR8
}

fn alignment(ty: Type) -> char {
    match ty {
        _ if array_element(ty).is_some_and(|element| alignment(element) == 'd') => 'd',
        Type::BOOL | Type::CHAR | Type::NAME | Type::UNKNOWN | Type::CSTRING | Type::UUID => 'c',
        Type::INT2 | Type::TID => 's',
        Type::ACLITEM => 'd',
        Type::RECORD | Type::ANYRANGE | Type::ANYMULTIRANGE => 'd',
        Type::MACADDR8 => 'i',
        _ if ty.range_family().is_some_and(|family| alignment(family.subtype) == 'd') => 'd',
        Type::PG_SNAPSHOT | Type::TXID_SNAPSHOT | Type::ANYARRAY | Type::ANYCOMPATIBLEARRAY => 'd',
        _ if ty.size() >= 8 => 'd',
        _ => 'i',
    }
}

fn storage(ty: Type) -> char {
    match ty {
        Type::NUMERIC | Type::INET | Type::CIDR => 'm',
        Type::INT2VECTOR | Type::OIDVECTOR | Type::TSQUERY => 'p',
        _ if ty.size() == -1 => 'x',
        _ => 'p',
    }
}

fn support_oid(ty: Type, support: Support) -> Oid {
    let routine = support.of(ty).and_then(|function| Routine::built_in_named(&function.name));
    routine.map_or(Oid(0), |routine| routine.function.oid)
}
