//! The system tables that list schemas, tables and indexes.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use tarn_bind::{Style, index_text, show_expr};
use tarn_catalog::{
    Access, BUILT_IN_SCHEMAS, Constraint, ConstraintKind, Index, IndexColumn, IndexKey, IndexKind,
    Oid, Persistence, Relation, RelationKind, Schema,
};
use tarn_mvcc::{View, Xid};
use tarn_types::Value::Null;
use tarn_types::{Array, Result, Value};

use super::columns::collation;
use super::roles::acl;
use super::{letter, stored, xid_value};
use crate::transaction::Context;

const HEAP: Oid = Oid(2);
const LAKE: Oid = Oid(15004);
pub(super) const BTREE: Oid = Oid(403);

system_table!(PG_NAMESPACE: Table pg_namespace 2615, for (acl, schema) in schemas {
    oid: OID = schema.oid,
    nspname: NAME = schema.name,
    nspowner: OID = schema.access.owner,
    nspacl: TEXT_ARRAY = acl,
});

pub(super) fn schemas(context: &Context, view: &View) -> Result<Vec<(Value, Schema)>> {
    // No grants are shown for the built-in schemas, or dumps would try to repeat them.
    let built_in =
        BUILT_IN_SCHEMAS.map(|(name, oid)| Schema::new(oid, name, Access::of(Oid::POSTGRES_ROLE)));
    let roles = context.auth().roles()?;
    let all = built_in.into_iter().chain(stored(context, view).schemas()?);
    Ok(all.map(|schema| (acl(&roles, &schema.access), schema)).collect())
}

system_table!(PG_AM: Table pg_am 2601, for (oid, name, kind) in access_methods {
    oid: OID = oid,
    amname: NAME = name,
    amhandler: REGPROC = 0,
    amtype: CHAR = letter(kind),
});

fn access_methods(_: &Context, _: &View) -> Result<[(Oid, &'static str, char); 3]> {
    Ok([(HEAP, "heap", 't'), (LAKE, "lake", 't'), (BTREE, "btree", 'i')])
}

system_table!(PG_CLASS: Table pg_class 1259, for class in classes {
    oid: OID = class.oid,
    relname: NAME = class.name.clone(),
    relnamespace: OID = class.schema,
    reltype: OID = 0,
    reloftype: OID = 0,
    relowner: OID = class.owner,
    relam: OID = if class.is_lake { LAKE } else { method_oid(class.kind) },
    relfilenode: OID = class.space as u32,
    reltablespace: OID = 0,
    relpages: INT4 = 0,
    reltuples: FLOAT4 = class.rows.map_or(-1.0, |rows| f64::from(rows as f32)),
    relallvisible: INT4 = 0,
    relallfrozen: INT4 = 0,
    reltoastrelid: OID = 0,
    relhasindex: BOOL = class.has_indexes,
    relisshared: BOOL = class.oid == super::cluster::PG_DATABASE.oid,
    relpersistence: CHAR = letter(match class.persistence {
        Persistence::Permanent => 'p',
        Persistence::Unlogged => 'u',
        Persistence::Temporary(_) => 't',
    }),
    relkind: CHAR = letter(kind_letter(class.kind)),
    relnatts: INT2 = class.columns as i16,
    relchecks: INT2 = class.checks as i16,
    relhasrules: BOOL = class.kind == RelationKind::View,
    relhastriggers: BOOL = class.has_triggers,
    relhassubclass: BOOL = false,
    relrowsecurity: BOOL = false,
    relforcerowsecurity: BOOL = false,
    relispopulated: BOOL = true,
    relreplident: CHAR = letter(if class.is_user_table() { 'd' } else { 'n' }),
    relispartition: BOOL = false,
    relrewrite: OID = 0,
    relfrozenxid: XID = xid_value(class.frozen_xid),
    relminmxid: XID = i32::from(class.kind == RelationKind::Table),
    relacl: TEXT_ARRAY = class.acl.clone(),
    reloptions: TEXT_ARRAY = (!class.options.is_empty()).then(|| Value::array(class.options.clone())),
    relpartbound: TEXT = Null,
});

system_table!(PG_TABLES: View pg_tables 12033, for (schema, owner, class) in tables {
    schemaname: NAME = schema.as_deref(),
    tablename: NAME = class.name,
    tableowner: NAME = owner,
    tablespace: NAME = Null,
    hasindexes: BOOL = class.has_indexes,
    hasrules: BOOL = false,
    hastriggers: BOOL = class.has_triggers,
    rowsecurity: BOOL = false,
});

/// A relation of any kind.
struct ClassRow {
    oid: Oid,
    name: String,
    schema: Oid,
    kind: RelationKind,
    owner: Oid,
    acl: Value,
    /// The number of its key space, or zero if it is not stored.
    space: u64,
    columns: usize,
    /// The number of rows that ANALYZE last found.
    rows: Option<f64>,
    is_lake: bool,
    has_indexes: bool,
    checks: usize,
    /// In PostgreSQL, both tables of a foreign key have triggers.
    has_triggers: bool,
    persistence: Persistence,
    options: Vec<Value>,
    frozen_xid: Xid,
}

impl ClassRow {
    fn is_user_table(&self) -> bool {
        self.kind == RelationKind::Table && !self.schema.is_built_in_schema()
    }
}

fn classes(context: &Context, view: &View) -> Result<Vec<ClassRow>> {
    let class = |oid, name: &str, schema, kind, columns| ClassRow {
        oid,
        name: name.into(),
        schema,
        kind,
        owner: Oid::POSTGRES_ROLE,
        acl: Null,
        space: 0,
        columns,
        rows: None,
        is_lake: false,
        has_indexes: false,
        checks: 0,
        has_triggers: false,
        persistence: Persistence::Permanent,
        options: Vec::new(),
        // Xids never wrap, so nothing ever awaits freezing. Monitors should see a small age.
        frozen_xid: if kind == RelationKind::Table { view.snapshot().xmin() } else { Xid::NONE },
    };
    let system = super::all()
        .map(|table| class(table.oid, table.name, table.schema, table.kind, table.columns.len()));
    let mut classes: Vec<_> = system.collect();
    let stored = stored(context, view);
    let roles = context.auth().roles()?;
    let tables = stored.relations()?;
    let keys = tables.iter().flat_map(|table| {
        table
            .constraints
            .iter()
            .filter_map(Constraint::foreign_key)
            .flat_map(|key| [table.oid, key.parent])
    });
    let linked: BTreeSet<_> = keys.collect();
    for table @ &Relation { oid, schema, persistence, .. } in &tables {
        let rows = stored.statistics(oid)?.map(|statistics| statistics.rows);
        let kind = table.kind();
        classes.push(ClassRow {
            space: if kind == RelationKind::View { 0 } else { table.space.0 },
            rows,
            is_lake: table.is_lake(),
            has_indexes: !table.indexes.is_empty(),
            checks: table
                .constraints
                .iter()
                .filter(|constraint| matches!(constraint.kind, ConstraintKind::Check(_)))
                .count(),
            has_triggers: linked.contains(&oid),
            persistence,
            owner: table.access.owner,
            acl: acl(&roles, &table.access),
            options: Vec::from_iter(
                table
                    .check_option()
                    .map(|option| format!("check_option={option:?}").to_lowercase().into()),
            ),
            ..class(oid, &table.name, schema, kind, table.columns.len())
        });
        for Index { oid, name, space, columns, included, .. } in &table.indexes {
            let index =
                class(*oid, name, schema, RelationKind::Index, columns.len() + included.len());
            classes.push(ClassRow {
                owner: table.access.owner,
                space: space.0,
                rows,
                persistence,
                ..index
            });
        }
    }
    Ok(classes)
}

/// A table, after the names of its schema and its owner.
type ListedTable = (Option<Arc<str>>, String, ClassRow);

fn tables(context: &Context, view: &View) -> Result<Vec<ListedTable>> {
    let tables =
        classes(context, view)?.into_iter().filter(|class| class.kind == RelationKind::Table);
    tables
        .map(|class| {
            Ok((
                context.catalog().schema_name(class.schema)?,
                context.auth().roles()?.name(class.owner),
                class,
            ))
        })
        .collect()
}

system_table!(PG_INDEX: Table pg_index 2610, for ListedIndex { table, index, keys, predicate, .. } in indexes {
    indexrelid: OID = index.oid,
    indrelid: OID = table.oid,
    indnatts: INT2 = (index.columns.len() + index.included.len()) as i16,
    indnkeyatts: INT2 = index.columns.len() as i16,
    indisunique: BOOL = index.kind > IndexKind::Plain,
    indnullsnotdistinct: BOOL = index.nulls_not_distinct,
    indisprimary: BOOL = index.kind == IndexKind::PrimaryKey,
    indisexclusion: BOOL = false,
    indimmediate: BOOL = !index.is_deferrable,
    indisclustered: BOOL = false,
    indisvalid: BOOL = true,
    indcheckxmin: BOOL = false,
    indisready: BOOL = true,
    indislive: BOOL = true,
    indisreplident: BOOL = false,
    indkey: INT2VECTOR = column_numbers(&index),
    indcollation: OIDVECTOR = per_column(&index, |column| collation(column.ty).0),
    indclass: OIDVECTOR = per_column(&index, super::fixed::operator_class),
    indoption: INT2VECTOR = per_column(&index, option_bits),
    indexprs: TEXT = keys,
    indpred: TEXT = predicate,
});

system_table!(PG_INDEXES: View pg_indexes 12043, for ListedIndex { schema, table, index, definition, .. } in indexes {
    schemaname: NAME = &*schema,
    tablename: NAME = table.name.as_str(),
    indexname: NAME = index.name.as_str(),
    tablespace: NAME = Null,
    indexdef: TEXT = definition,
});

struct ListedIndex {
    schema: Arc<str>,
    table: Rc<Relation>,
    index: Index,
    /// The texts of those keys that are expressions.
    keys: Option<String>,
    predicate: Option<String>,
    definition: String,
}

fn indexes(context: &Context, view: &View) -> Result<Vec<ListedIndex>> {
    let mut all = Vec::new();
    for table in stored(context, view).tables()?.into_iter().map(Rc::new) {
        let schema = context.catalog().schema_name(table.schema)?.unwrap_or_default();
        let show = |source| show_expr(context, &table, source, Style::Exact);
        for index in &table.indexes {
            let keys = index.columns.iter().filter_map(|column| match &column.key {
                IndexKey::Expression(source) => Some(show(source)),
                IndexKey::Column(_) => None,
            });
            all.push(ListedIndex {
                schema: schema.clone(),
                table: table.clone(),
                index: index.clone(),
                keys: Some(keys.collect::<Result<Vec<_>>>()?.join(", "))
                    .filter(|text| !text.is_empty()),
                predicate: index.predicate.as_ref().map(show).transpose()?,
                definition: index_text(context, &table, index, Style::Exact)?,
            });
        }
    }
    Ok(all)
}

fn per_column(index: &Index, number: impl Fn(&IndexColumn) -> u32) -> Value {
    Array::vector(index.columns.iter().map(|column| number(column).into()).collect())
}

/// An expression has the number zero.
fn column_numbers(index: &Index) -> Value {
    let positions = index
        .columns
        .iter()
        .map(IndexColumn::position)
        .chain(index.included.iter().copied().map(Some));
    Array::vector(positions.map(|position| position.map_or(0, |at| at as u32 + 1).into()).collect())
}

fn option_bits(column: &IndexColumn) -> u32 {
    u32::from(column.order.descending) | u32::from(column.order.nulls_first) << 1
}

fn kind_letter(kind: RelationKind) -> char {
    match kind {
        RelationKind::Table => 'r',
        RelationKind::Index => 'i',
        RelationKind::View => 'v',
        RelationKind::Sequence => 'S',
    }
}

fn method_oid(kind: RelationKind) -> Oid {
    match kind {
        RelationKind::Table => HEAP,
        RelationKind::Index => BTREE,
        RelationKind::View | RelationKind::Sequence => Oid(0),
    }
}
