//! The system table that lists columns.

use super::acl_of;
use super::type_support::array_element;
use super::types::{alignment, is_by_value, storage};
use super::{options, texts};
use crate::exec::Request;
use tarn_catalog::Collation;
use tarn_catalog::ColumnTuning;
use tarn_catalog::Grant;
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
    atttypid: OID = if column.is_dropped { Oid(0) } else { column.declared },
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
    attislocal: BOOL = !column.is_inherited,
    attinhcount: INT2 = i16::from(column.is_inherited),
    attcollation: OID = Collation::oid_for(column.ty, column.collation),
    attstattarget: INT2 = column.tuning.statistics_target,
    attacl: ACLITEM_ARRAY = column.acl,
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
    is_inherited: bool,
    /// The OID of its type or its domain.
    declared: Oid,
    collation: Option<Collation>,
    tuning: ColumnTuning,
    /// The text of its value in the rows that are older than the column.
    missing: Option<String>,
    acl: Value,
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
            is_inherited: false,
            declared: Oid(ty.oid()),
            collation: None,
            tuning: ColumnTuning::default(),
            missing: None,
            acl: Null,
        }
    }

    fn of_table(
        table: Oid,
        number: i16,
        attribute: &Attribute,
        grants: &[Grant],
        context: &Context,
    ) -> Result<AttributeRow> {
        let &Attribute { ty, not_null, generation, .. } = attribute;
        let column = AttributeRow {
            typmod: attribute.declared_typmod(),
            declared: attribute.type_oid(),
            ..AttributeRow::new(table, number, &attribute.name, ty)
        };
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
            acl: if grants.is_empty() { Null } else { acl_of(&*context.auth().roles()?, grants) },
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
            !matches!(table.kind(), RelationKind::View | RelationKind::Composite)
                && (column.2 != Type::TID || !table.is_lake())
        }) {
            all.push(AttributeRow {
                not_null: true,
                ..AttributeRow::new(table.oid, number, name, ty)
            });
        }
        for (attribute, number) in table.columns.iter().zip(1..) {
            let grants = table.access.column_grants(number as usize - 1);
            let is_inherited = table.parent().is_some() && !attribute.dropped;
            all.push(AttributeRow {
                is_inherited,
                ..AttributeRow::of_table(table.oid, number, attribute, grants, context)?
            });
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
                let typmod = position.map_or(-1, |at| table.columns[at].declared_typmod());
                let mut targets = table.tuning.key_targets.iter();
                let statistics_target = targets
                    .find(|target| (target.0, target.1 as i16 + 1) == (index.oid, number))
                    .map(|target| target.2);
                all.push(AttributeRow {
                    tuning: ColumnTuning { statistics_target, ..ColumnTuning::default() },
                    typmod,
                    collation,
                    declared: position.map_or(Oid(ty.oid()), |at| table.columns[at].type_oid()),
                    ..AttributeRow::new(index.oid, number, name, ty)
                });
            }
        }
    }
    Ok(all)
}
