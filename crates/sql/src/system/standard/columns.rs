//! `information_schema.columns`.

use crate::exec::Request;
use std::sync::Arc;
use tarn_bind::{Style, show_default};
use tarn_catalog::Privileges;
use tarn_catalog::{Attribute, Generation, Sequence};
use tarn_catalog::{Oid, UserType};
use tarn_types::Value;
use tarn_types::Value::Null;
use tarn_types::{Result, Type};

use super::{ListedRelation, Qualifier, relations, yes_or_no};

/// The most that a string can take.
const STRING_BYTES_MAX: i32 = 1 << 30;

system_table!(COLUMNS: View columns 13416 in INFORMATION_SCHEMA, for row in columns(request)
    by table_name: Name, table_schema: SchemaName {
    table_catalog: NAME = row.qualifier.database.as_str(),
    table_schema: NAME = &*row.qualifier.schema,
    table_name: NAME = row.table.as_str(),
    column_name: NAME = row.column.name.as_str(),
    ordinal_position: INT4 = row.position as i32 + 1,
    column_default: VARCHAR = row.default.as_deref().filter(|_| !row.column.is_generated()),
    is_nullable: VARCHAR = yes_or_no(!row.column.not_null && !row.domain(request)?.and_then(|domain| Some(domain.as_domain()?.columns[0].not_null)).unwrap_or(false)),
    data_type: VARCHAR = match row.column.ty {
        ty if ty.element().is_some() => "ARRAY".into(),
        _ if !row.base_oid(request)?.is_built_in() => "USER-DEFINED".into(),
        ty => ty.to_string(),
    },
    character_maximum_length: INT4 = row.facts().characters(),
    character_octet_length: INT4 = row.facts().octets(),
    numeric_precision: INT4 = row.facts().digits().and_then(|digits| digits.0),
    numeric_precision_radix: INT4 = row.facts().digits().map(|digits| digits.1),
    numeric_scale: INT4 = row.facts().digits().and_then(|digits| digits.2),
    datetime_precision: INT4 = row.facts().fraction_digits(),
    interval_type: VARCHAR = row.column.ty.format(row.column.typmod).strip_prefix("interval ").map(str::to_uppercase),
    interval_precision: INT4 = Null,
    character_set_catalog: NAME = Null,
    character_set_schema: NAME = Null,
    character_set_name: NAME = Null,
    collation_catalog: NAME = row.collation.as_ref().map(|_| row.qualifier.database.as_str()),
    collation_schema: NAME = row.collation.as_ref().map(|(schema, _)| schema.clone()),
    collation_name: NAME = row.collation.as_ref().map(|(_, name)| name.as_str()),
    domain_catalog: NAME = row.domain(request)?.map(|_| row.qualifier.database.as_str()),
    domain_schema: NAME = row.domain(request)?.map(|domain| request.schema_name(domain.schema)).transpose()?,
    domain_name: NAME = row.domain(request)?.map(|domain| domain.name.clone()),
    udt_catalog: NAME = row.qualifier.database.as_str(),
    udt_schema: NAME = request.schema_name(row.base(request)?.0)?,
    udt_name: NAME = row.base(request)?.1,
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
    /// The schema and the name.
    collation: Option<(Value, String)>,
    is_updatable: bool,
}

fn columns(request: &Request) -> Result<Vec<ColumnRow>> {
    let &Request { context, .. } = request;
    let plain = |qualifier: &Qualifier, table: &str, position, column| ColumnRow {
        qualifier: qualifier.clone(),
        table: table.to_owned(),
        position,
        column,
        default: None,
        identity: None,
        collation: None,
        is_updatable: false,
    };
    let stored = request.stored();
    let mut all = Vec::new();
    for table in request.system_tables()? {
        let qualifier = Qualifier::of(context, table.schema)?;
        let columns = table.columns.iter().enumerate();
        all.extend(columns.map(|(at, &(name, ty))| {
            plain(&qualifier, table.name, at, Attribute::new(name, ty, -1))
        }));
    }
    for relation in relations(request)? {
        let updatable = relation.updatable(context)?;
        let ListedRelation { qualifier, table } = relation;
        let is_whole = context.auth().authority()?.includes(table.access.owner)
            || context.auth().may(&table, Privileges::all())?;
        for (position, column) in table.live_columns() {
            if !is_whole
                && !context.auth().may_in_column(&table, Some(position), Privileges::all())?
            {
                continue;
            }
            let sequence = column.identity_sequence().map_or(Ok(None), |oid| stored.table(oid))?;
            let collation = column
                .collation
                .map_or(Ok(None), |own| context.catalog().collation_with(own.oid))?;
            all.push(ColumnRow {
                collation: collation
                    .map(|own| request.schema_name(own.schema).map(|schema| (schema, own.name)))
                    .transpose()?,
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
    fn domain(&self, request: &Request) -> Result<Option<Arc<UserType>>> {
        self.column
            .domain
            .filter(|domain| domain.element_type().is_none())
            .map_or(Ok(None), |domain| request.context.catalog().user_type(domain))
    }

    /// Returns the column's type, or the type that its domain is declared over.
    fn base_oid(&self, request: &Request) -> Result<Oid> {
        let domain = self.domain(request)?;
        Ok(domain
            .as_ref()
            .and_then(|domain| domain.as_domain())
            .map_or(&self.column, |row| &row.columns[0])
            .type_oid())
    }

    /// Returns the schema and the name of that type.
    fn base(&self, request: &Request) -> Result<(Oid, String)> {
        let oid = self.base_oid(request)?;
        Ok(match request.context.catalog().element_or_type(oid)? {
            Some(user) => {
                (user.schema, if user.oid == oid { user.name.clone() } else { user.array_name() })
            }
            None => (Oid::PG_CATALOG, self.column.ty.name().into()),
        })
    }

    fn facts(&self) -> TypeFacts {
        TypeFacts { ty: self.column.ty, typmod: self.column.typmod }
    }
}

/// The sizes that the standard gives a type.
#[derive(Clone, Copy)]
pub(crate) struct TypeFacts {
    pub ty: Type,
    pub typmod: i32,
}

impl TypeFacts {
    pub fn octets(&self) -> Option<i32> {
        matches!(self.ty, Type::TEXT | Type::VARCHAR | Type::BPCHAR)
            .then(|| self.characters().map_or(STRING_BYTES_MAX, |count| count * 4))
    }

    /// Returns one of the numbers in the name of its type, as in `numeric(7,2)`.
    fn modifier(&self, at: usize) -> Option<i32> {
        let name = self.ty.format(self.typmod);
        name.split_once('(')?.1.split([',', ')']).nth(at)?.parse().ok()
    }

    pub fn characters(&self) -> Option<i32> {
        self.modifier(0)
            .filter(|_| matches!(self.ty, Type::VARCHAR | Type::BPCHAR | Type::BIT | Type::VARBIT))
    }

    /// Returns the precision, its radix and the scale of a number.
    pub fn digits(&self) -> Option<(Option<i32>, i32, Option<i32>)> {
        Some(match self.ty {
            ty @ (Type::INT2 | Type::INT4 | Type::INT8) => {
                (Some(i32::from(ty.size()) * 8), 2, Some(0))
            }
            Type::FLOAT4 => (Some(f32::MANTISSA_DIGITS as i32), 2, None),
            Type::FLOAT8 => (Some(f64::MANTISSA_DIGITS as i32), 2, None),
            Type::NUMERIC => (self.modifier(0), 10, self.modifier(1)),
            _ => return None,
        })
    }

    pub fn fraction_digits(&self) -> Option<i32> {
        match self.ty {
            Type::DATE => Some(0),
            ty => matches!(ty.category(), 'D' | 'T').then(|| self.modifier(0).unwrap_or(6)),
        }
    }
}
