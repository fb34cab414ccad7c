//! The domains of `information_schema`.

use std::sync::{Arc, LazyLock};

use tarn_types::Type;

use super::{
    Attribute, Collation, Constraint, ConstraintKind, Relation, StoredSql, TypeBody, UserType,
};
use crate::access::Access;
use crate::oid::Oid;

pub static STANDARD_DOMAINS: LazyLock<[Arc<UserType>; 5]> = LazyLock::new(|| {
    let column = |ty: Type, arguments: &[i32]| Attribute {
        collation: Collation::applies_to(ty).then_some(Collation::C),
        ..Attribute::new("value", ty, ty.typmod(arguments).unwrap_or(-1))
    };
    let now = Attribute {
        default: Some(source("CURRENT_TIMESTAMP(2)")),
        ..column(Type::TIMESTAMPTZ, &[2])
    };
    [
        domain(
            13342,
            "cardinal_number",
            column(Type::INT4, &[]),
            Some(("cardinal_number_domain_check", "VALUE >= 0")),
        ),
        domain(13345, "character_data", column(Type::VARCHAR, &[]), None),
        domain(13347, "sql_identifier", column(Type::NAME, &[]), None),
        domain(13353, "time_stamp", now, None),
        domain(
            13355,
            "yes_or_no",
            column(Type::VARCHAR, &[3]),
            Some(("yes_or_no_check", "VALUE IN ('YES', 'NO')")),
        ),
    ]
});

/// A check comes with its name, and has the OID after that of its domain.
fn domain(oid: u32, name: &str, column: Attribute, check: Option<(&str, &str)>) -> Arc<UserType> {
    let access = Access::of(Oid::POSTGRES_ROLE);
    let schema = Oid::INFORMATION_SCHEMA;
    let mut row = Relation::of_domain(Oid(oid), schema, name, access.clone());
    row.columns.push(column);
    row.constraints.extend(check.map(|(name, sql)| {
        Constraint::new(Oid(oid + 1), name.to_owned(), ConstraintKind::Check(source(sql)))
    }));
    Arc::new(UserType {
        oid: row.oid,
        schema,
        name: name.to_owned(),
        body: TypeBody::Domain(row.into()),
        access,
        comment: None,
    })
}

fn source(sql: &str) -> StoredSql {
    StoredSql { sql: sql.to_owned(), ..StoredSql::default() }
}
