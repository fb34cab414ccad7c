//! `information_schema.columns`.

use tarn_mvcc::View;
use tarn_types::Value::Null;
use tarn_types::{Result, Type};

use super::{Listed, Place, relations, yes_or_no};
use crate::bind::{Style, show_default};
use crate::catalog::system::{self, stored};
use crate::catalog::{Attribute, Generation, Sequence};
use crate::context::Context;

/// The most that a string can take.
const STRING_BYTES_MAX: i32 = 1 << 30;

system_table!(COLUMNS: View columns 13416 in INFORMATION_SCHEMA, for it in columns {
    table_catalog: NAME = it.place.database.as_str(),
    table_schema: NAME = &*it.place.schema,
    table_name: NAME = it.table.as_str(),
    column_name: NAME = it.column.name.as_str(),
    ordinal_position: INT4 = it.position as i32 + 1,
    column_default: VARCHAR = it.default.as_deref().filter(|_| !it.column.is_generated()),
    is_nullable: VARCHAR = yes_or_no(!it.column.not_null),
    data_type: VARCHAR = if it.column.ty.element().is_some() { "ARRAY".into() } else { it.column.ty.to_string() },
    character_maximum_length: INT4 = it.characters(),
    character_octet_length: INT4 = matches!(it.column.ty, Type::TEXT | Type::VARCHAR | Type::BPCHAR)
        .then(|| it.characters().map_or(STRING_BYTES_MAX, |count| count * 4)),
    numeric_precision: INT4 = it.digits().and_then(|it| it.0),
    numeric_precision_radix: INT4 = it.digits().map(|it| it.1),
    numeric_scale: INT4 = it.digits().and_then(|it| it.2),
    datetime_precision: INT4 = it.fraction_digits(),
    interval_type: VARCHAR = it.column.ty.format(it.column.typmod).strip_prefix("interval ").map(str::to_uppercase),
    interval_precision: INT4 = Null,
    character_set_catalog: NAME = Null,
    character_set_schema: NAME = Null,
    character_set_name: NAME = Null,
    collation_catalog: NAME = Null,
    collation_schema: NAME = Null,
    collation_name: NAME = Null,
    domain_catalog: NAME = Null,
    domain_schema: NAME = Null,
    domain_name: NAME = Null,
    udt_catalog: NAME = it.place.database.as_str(),
    udt_schema: NAME = "pg_catalog",
    udt_name: NAME = it.column.ty.name(),
    scope_catalog: NAME = Null,
    scope_schema: NAME = Null,
    scope_name: NAME = Null,
    maximum_cardinality: INT4 = Null,
    dtd_identifier: NAME = (it.position + 1).to_string(),
    is_self_referencing: VARCHAR = "NO",
    is_identity: VARCHAR = yes_or_no(it.identity.is_some()),
    identity_generation: VARCHAR = match it.column.generation {
        Some(Generation::Identity { always, .. }) => Some(if always { "ALWAYS" } else { "BY DEFAULT" }),
        _ => None,
    },
    identity_start: VARCHAR = it.identity.as_ref().map(|it| it.start.to_string()),
    identity_increment: VARCHAR = it.identity.as_ref().map(|it| it.increment.to_string()),
    identity_maximum: VARCHAR = it.identity.as_ref().map(|it| it.max.to_string()),
    identity_minimum: VARCHAR = it.identity.as_ref().map(|it| it.min.to_string()),
    identity_cycle: VARCHAR = yes_or_no(it.identity.as_ref().is_some_and(|it| it.cycles)),
    is_generated: VARCHAR = if it.column.is_generated() { "ALWAYS" } else { "NEVER" },
    generation_expression: VARCHAR = it.default.as_deref().filter(|_| it.column.is_generated()),
    is_updatable: VARCHAR = yes_or_no(it.is_updatable),
});

struct Column {
    place: Place,
    table: String,
    position: usize,
    column: Attribute,
    default: Option<String>,
    identity: Option<Sequence>,
    is_updatable: bool,
}

fn columns(context: &Context, view: &View) -> Result<Vec<Column>> {
    let plain = |place: &Place, table: &str, position, column| Column {
        place: place.clone(),
        table: table.to_owned(),
        position,
        column,
        default: None,
        identity: None,
        is_updatable: false,
    };
    let (stored, mut all) = (stored(context, view), Vec::new());
    for table in system::all() {
        let (place, columns) =
            (Place::of(context, table.schema)?, table.columns.iter().enumerate());
        all.extend(
            columns.map(|(at, &(name, ty))| {
                plain(&place, table.name, at, Attribute::new(name, ty, -1))
            }),
        );
    }
    for Listed { place, table, updatable } in relations(context, view)? {
        for (position, column) in table.live_columns() {
            let sequence = column.identity_sequence().map_or(Ok(None), |oid| stored.table(oid))?;
            all.push(Column {
                default: show_default(context, &table, position, Style::Exact)?,
                identity: sequence.and_then(|it| it.as_sequence().cloned()),
                is_updatable: updatable.as_ref().is_some_and(|it| it[position]),
                ..plain(&place, &table.name, position, column.clone())
            });
        }
    }
    Ok(all)
}

impl Column {
    /// Returns one of the numbers in the name of its type, as in `numeric(7,2)`.
    fn modifier(&self, at: usize) -> Option<i32> {
        let name = self.column.ty.format(self.column.typmod);
        name.split_once('(')?.1.split([',', ')']).nth(at)?.parse().ok()
    }

    fn characters(&self) -> Option<i32> {
        self.modifier(0).filter(|_| matches!(self.column.ty, Type::VARCHAR | Type::BPCHAR))
    }

    /// Returns the precision, its radix and the scale of a number.
    fn digits(&self) -> Option<(Option<i32>, i32, Option<i32>)> {
        Some(match self.column.ty {
            ty @ (Type::INT2 | Type::INT4 | Type::INT8) => {
                (Some(i32::from(ty.size()) * 8), 2, Some(0))
            }
            Type::FLOAT4 => (Some(f32::MANTISSA_DIGITS as i32), 2, None),
            Type::FLOAT8 => (Some(f64::MANTISSA_DIGITS as i32), 2, None),
            Type::NUMERIC => (self.modifier(0), 10, self.modifier(1)),
            _ => return None,
        })
    }

    fn fraction_digits(&self) -> Option<i32> {
        match self.column.ty {
            Type::DATE => Some(0),
            ty => matches!(ty.category(), 'D' | 'T').then(|| self.modifier(0).unwrap_or(6)),
        }
    }
}
