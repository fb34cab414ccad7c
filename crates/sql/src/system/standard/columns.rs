//! `information_schema.columns`.

use tarn_bind::{Style, show_default};
use tarn_catalog::{Attribute, Generation, Sequence};
use tarn_mvcc::View;
use tarn_types::Value::Null;
use tarn_types::{Result, Type};

use super::{ListedRelation, Qualifier, relations, yes_or_no};
use crate::system::stored;
use crate::transaction::Context;

/// The most that a string can take.
const STRING_BYTES_MAX: i32 = 1 << 30;

system_table!(COLUMNS: View columns 13416 in INFORMATION_SCHEMA, for row in columns {
    table_catalog: NAME = row.qualifier.database.as_str(),
    table_schema: NAME = &*row.qualifier.schema,
    table_name: NAME = row.table.as_str(),
    column_name: NAME = row.column.name.as_str(),
    ordinal_position: INT4 = row.position as i32 + 1,
    column_default: VARCHAR = row.default.as_deref().filter(|_| !row.column.is_generated()),
    is_nullable: VARCHAR = yes_or_no(!row.column.not_null),
    data_type: VARCHAR = if row.column.ty.element().is_some() { "ARRAY".into() } else { row.column.ty.to_string() },
    character_maximum_length: INT4 = row.characters(),
    character_octet_length: INT4 = matches!(row.column.ty, Type::TEXT | Type::VARCHAR | Type::BPCHAR)
        .then(|| row.characters().map_or(STRING_BYTES_MAX, |count| count * 4)),
    numeric_precision: INT4 = row.digits().and_then(|digits| digits.0),
    numeric_precision_radix: INT4 = row.digits().map(|digits| digits.1),
    numeric_scale: INT4 = row.digits().and_then(|digits| digits.2),
    datetime_precision: INT4 = row.fraction_digits(),
    interval_type: VARCHAR = row.column.ty.format(row.column.typmod).strip_prefix("interval ").map(str::to_uppercase),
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
    udt_catalog: NAME = row.qualifier.database.as_str(),
    udt_schema: NAME = "pg_catalog",
    udt_name: NAME = row.column.ty.name(),
    scope_catalog: NAME = Null,
    scope_schema: NAME = Null,
    scope_name: NAME = Null,
    maximum_cardinality: INT4 = Null,
    dtd_identifier: NAME = (row.position + 1).to_string(),
    is_self_referencing: VARCHAR = "NO",
    is_identity: VARCHAR = yes_or_no(row.identity.is_some()),
    identity_generation: VARCHAR = match row.column.generation {
        Some(Generation::Identity { always, .. }) => Some(if always { "ALWAYS" } else { "BY DEFAULT" }),
        _ => None,
    },
    identity_start: VARCHAR = row.identity.as_ref().map(|identity| identity.start.to_string()),
    identity_increment: VARCHAR = row.identity.as_ref().map(|identity| identity.increment.to_string()),
    identity_maximum: VARCHAR = row.identity.as_ref().map(|identity| identity.max.to_string()),
    identity_minimum: VARCHAR = row.identity.as_ref().map(|identity| identity.min.to_string()),
    identity_cycle: VARCHAR = yes_or_no(row.identity.as_ref().is_some_and(|identity| identity.cycles)),
    is_generated: VARCHAR = if row.column.is_generated() { "ALWAYS" } else { "NEVER" },
    generation_expression: VARCHAR = row.default.as_deref().filter(|_| row.column.is_generated()),
    is_updatable: VARCHAR = yes_or_no(row.is_updatable),
});

struct ColumnRow {
    qualifier: Qualifier,
    table: String,
    position: usize,
    column: Attribute,
    default: Option<String>,
    identity: Option<Sequence>,
    is_updatable: bool,
}

fn columns(context: &Context, view: &View) -> Result<Vec<ColumnRow>> {
    let plain = |qualifier: &Qualifier, table: &str, position, column| ColumnRow {
        qualifier: qualifier.clone(),
        table: table.to_owned(),
        position,
        column,
        default: None,
        identity: None,
        is_updatable: false,
    };
    let stored = stored(context, view);
    let mut all = Vec::new();
    for table in crate::system::all() {
        let qualifier = Qualifier::of(context, table.schema)?;
        let columns = table.columns.iter().enumerate();
        all.extend(columns.map(|(at, &(name, ty))| {
            plain(&qualifier, table.name, at, Attribute::new(name, ty, -1))
        }));
    }
    for ListedRelation { qualifier, table, updatable } in relations(context, view)? {
        for (position, column) in table.live_columns() {
            let sequence = column.identity_sequence().map_or(Ok(None), |oid| stored.table(oid))?;
            all.push(ColumnRow {
                default: show_default(context, &table, position, Style::Exact)?,
                identity: sequence.and_then(|sequence| sequence.as_sequence().cloned()),
                is_updatable: updatable.as_ref().is_some_and(|columns| columns[position]),
                ..plain(&qualifier, &table.name, position, column.clone())
            });
        }
    }
    Ok(all)
}

impl ColumnRow {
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
