//! The system tables that list schemas, tables and indexes.

use super::{options, real, texts};
use crate::exec::Request;
use crate::table::{RowId, access_method, space_bytes};
use std::sync::Arc;
use tarn_catalog::Collation;
use tarn_catalog::IndexMethod;
use tarn_catalog::ReplicaIdentity;
use tarn_catalog::Statistics;
use tarn_mvcc::SpaceId;

use tarn_bind::{Style, index_text, show_expr};
use tarn_catalog::{
    Access, ConstraintKind, Index, IndexColumn, IndexKey, IndexKind, Oid, Persistence, Relation,
    RelationKind, Schema,
};
use tarn_mvcc::Xid;
use tarn_types::Value::Null;
use tarn_types::{Array, Result, Value};

use super::roles::acl;
use super::{letter, xid_value};
use crate::transaction::Context;

const PAGE_BYTES: u64 = 8192;
/// The system tables that all databases share.
const SHARED: [u32; 11] = [1213, 1214, 1260, 1261, 1262, 2396, 2964, 3592, 6000, 6100, 6243];

const HEAP: Oid = Oid(2);
const LAKE: Oid = Oid(15004);

system_table!(PG_NAMESPACE: Table pg_namespace 2615, for (acl, schema) in schemas {
    oid: OID = schema.oid,
    nspname: NAME = schema.name,
    nspowner: OID = schema.access.owner,
    nspacl: ACLITEM_ARRAY = acl,
});

pub(super) fn schemas(request: &Request) -> Result<Vec<(Value, Schema)>> {
    let &Request { context, .. } = request;
    // No grants are shown for the built-in schemas, or dumps would try to repeat them.
    let built_in = request
        .built_in_schemas()?
        .into_iter()
        .map(|(name, oid)| Schema::new(oid, name, Access::of(Oid::POSTGRES_ROLE)));
    let roles = context.auth().roles()?;
    let all = built_in.chain(request.stored().schemas()?);
    Ok(all.map(|schema| (acl(&roles, &schema.access), schema)).collect())
}

system_table!(PG_AM: Table pg_am 2601, for (oid, name, kind) in access_methods {
    oid: OID = oid,
    amname: NAME = name,
    amhandler: REGPROC = 0,
    amtype: CHAR = letter(kind),
});

fn access_methods(_: &Request) -> Result<Vec<(Oid, &'static str, char)>> {
    let of_indexes = IndexMethod::ALL.map(|method| (method.oid(), method.name(), 'i'));
    Ok([(HEAP, "heap", 't'), (LAKE, "lake", 't')].into_iter().chain(of_indexes).collect())
}

system_table!(PG_CLASS: Table pg_class 1259, for class in classes(request)
    by oid: Object, relname: Name, relnamespace: Schema {
    oid: OID = class.oid,
    relname: NAME = class.name.clone(),
    relnamespace: OID = class.schema,
    reltype: OID = if class.has_row_type() { class.oid } else { Oid(0) },
    reloftype: OID = 0,
    relowner: OID = class.owner(),
    relam: OID = class.method(),
    relfilenode: OID = if class.is_partitioned() { 0 } else { class.space as u32 },
    reltablespace: OID = 0,
    relpages: INT4 = class.pages(request)?,
    reltuples: FLOAT4 = class.statistics(request)?.map_or(-1.0, |statistics| real(statistics.rows)),
    relallvisible: INT4 = 0,
    relallfrozen: INT4 = 0,
    reltoastrelid: OID = class.own().and_then(toast_class).map_or(Oid(0), |toast| toast.oid),
    relhasindex: BOOL = class.has_indexes(),
    relisshared: BOOL = SHARED.contains(&class.oid.0),
    relpersistence: CHAR = letter(match class.table.as_ref().map_or(Persistence::Permanent, |table| table.persistence) {
        Persistence::Permanent => 'p',
        Persistence::Unlogged => 'u',
        Persistence::Temporary(_) => 't',
    }),
    relkind: CHAR = letter(class.letter()),
    relnatts: INT2 = class.columns as i16,
    relchecks: INT2 = class.checks() as i16,
    relhasrules: BOOL = matches!(class.kind, RelationKind::View | RelationKind::MaterializedView),
    relhastriggers: BOOL = class.has_triggers(request)?,
    relhassubclass: BOOL = class.is_partitioned() && class.has_partitions(request)?,
    relrowsecurity: BOOL = class.own().is_some_and(|table| table.security.is_enabled),
    relforcerowsecurity: BOOL = class.own().is_some_and(|table| table.security.is_forced),
    relispopulated: BOOL = !class.own().is_some_and(Relation::is_unpopulated),
    relreplident: CHAR = letter(class.replica_identity()),
    relispartition: BOOL = class.is_partition(),
    relrewrite: OID = 0,
    relfrozenxid: XID = // Xids never wrap, so nothing ever awaits freezing. Monitors should see a small age.
        xid_value(if class.kind == RelationKind::Table && !class.is_partitioned() { request.view.snapshot().xmin() } else { Xid::NONE }),
    relminmxid: XID = i32::from(class.kind == RelationKind::Table && !class.is_partitioned()),
    relacl: ACLITEM_ARRAY = acl(&*request.context.auth().roles()?, class.own().filter(|table| !table.is_composite()).map_or(&Access::of(class.owner()), |table| &table.access)),
    reloptions: TEXT_ARRAY = texts(class.options()),
    relpartbound: PG_NODE_TREE = class.own().map_or(Ok(None), |table| tarn_bind::bound_text(request.context, table))?,
});

system_table!(PG_TABLES: View pg_tables 12033, for class in tables(request)
    by tablename: Name, schemaname: SchemaName {
    schemaname: NAME = request.schema_name(class.schema)?,
    tablename: NAME = class.name.as_str(),
    tableowner: NAME = request.role_name(class.owner())?,
    tablespace: NAME = Null,
    hasindexes: BOOL = class.has_indexes(),
    hasrules: BOOL = false,
    hastriggers: BOOL = class.has_triggers(request)?,
    rowsecurity: BOOL = class.own().is_some_and(|table| table.security.is_enabled),
});

/// A relation of any kind.
struct ClassRow {
    oid: Oid,
    name: String,
    schema: Oid,
    kind: RelationKind,
    /// The number of its key space, or zero if it is not stored.
    space: u64,
    columns: usize,
    /// Its definition, or that of an index's table. `None` for a system table.
    table: Option<Arc<Relation>>,
}

impl ClassRow {
    fn own(&self) -> Option<&Relation> {
        self.table.as_deref().filter(|table| table.oid == self.oid)
    }

    fn has_row_type(&self) -> bool {
        self.table.is_none() || self.own().is_some_and(|table| table.as_sequence().is_none())
    }

    fn is_toast(&self) -> bool {
        self.schema == Oid::PG_TOAST
    }

    fn letter(&self) -> char {
        match self.kind {
            _ if self.is_toast() => 't',
            RelationKind::Table if self.is_partitioned() => 'p',
            RelationKind::Index if self.is_partitioned() => 'I',
            kind => kind_letter(kind),
        }
    }

    fn is_partitioned(&self) -> bool {
        self.table.as_ref().is_some_and(|table| table.is_partitioned())
    }

    fn is_partition(&self) -> bool {
        let mut indexes = self.table.iter().flat_map(|table| &table.indexes);
        self.own().is_some_and(|table| table.parent().is_some())
            || indexes.any(|index| index.oid == self.oid && index.inherited_from.is_some())
    }

    fn has_partitions(&self, request: &Request) -> Result<bool> {
        let Some(table) = &self.table else { return Ok(false) };
        for (oid, _) in request.stored().partition_bounds(table.oid)? {
            let has_heir = |partition: Relation| partition.heir_of_index(self.oid).is_some();
            if table.oid == self.oid || request.stored().table(oid)?.is_some_and(has_heir) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn owner(&self) -> Oid {
        self.table.as_ref().map_or(Oid::POSTGRES_ROLE, |table| table.access.owner)
    }

    fn method(&self) -> Oid {
        let mut indexes = self.table.iter().flat_map(|table| &table.indexes);
        match indexes.find(|index| index.oid == self.oid) {
            Some(index) => index.method.oid(),
            None if self.own().is_some_and(Relation::is_lake) => LAKE,
            None if self.is_partitioned() => Oid(0),
            None if matches!(self.kind, RelationKind::Table | RelationKind::MaterializedView) => {
                HEAP
            }
            None => Oid(0),
        }
    }

    fn has_indexes(&self) -> bool {
        self.own().is_some_and(|table| !table.indexes.is_empty())
    }

    fn checks(&self) -> usize {
        self.own()
            .into_iter()
            .flat_map(|table| &table.constraints)
            .filter(|constraint| matches!(constraint.kind, ConstraintKind::Check(_)))
            .count()
    }

    /// In PostgreSQL, both tables of a foreign key have triggers.
    fn has_triggers(&self, request: &Request) -> Result<bool> {
        let Some(table) = self.own() else { return Ok(false) };
        if !table.triggers.is_empty()
            || table.constraints.iter().any(|constraint| constraint.foreign_key().is_some())
        {
            return Ok(true);
        }
        for dependent in request.stored().dependent_oids(table.oid)? {
            if request
                .relation(dependent)?
                .is_some_and(|child| child.foreign_keys_to(table.oid).next().is_some())
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn statistics(&self, request: &Request) -> Result<Option<Statistics>> {
        match &self.table {
            Some(table) if table.is_lake() && !request.view.snapshot().is_past() => {
                Ok(access_method(table).statistics(request.context, table)?.as_deref().cloned())
            }
            Some(table) => request.stored().statistics(table.oid),
            None => Ok(None),
        }
    }

    /// Returns the pages that the rows which ANALYZE found would fill. A lake table has none, so
    /// that no program tries to split it by `ctid`.
    fn pages(&self, request: &Request) -> Result<i32> {
        if self.own().is_none_or(Relation::is_lake) {
            return Ok(0);
        }
        let Some(Statistics { rows, details, nulls, .. }) = self.statistics(request)? else {
            return Ok(0);
        };
        let widths = details
            .iter()
            .zip(nulls)
            .filter_map(|(column, nulls)| Some(column.as_ref()?.width * (1.0 - nulls)));
        Ok((rows * (RowId::BYTES as f64 + widths.sum::<f64>()) / PAGE_BYTES as f64).ceil() as i32)
    }

    fn replica_identity(&self) -> char {
        match self.own().filter(|table| table.has_rows()).map(|table| table.tuning.replica_identity)
        {
            Some(ReplicaIdentity::Default) => 'd',
            Some(ReplicaIdentity::Full) => 'f',
            Some(ReplicaIdentity::Index(_)) => 'i',
            Some(ReplicaIdentity::Nothing) | None => 'n',
        }
    }

    fn options(&self) -> Vec<String> {
        let Some(table) = &self.table else { return Vec::new() };
        let check =
            table.check_option().map(|option| format!("check_option={option:?}").to_lowercase());
        let parameters = table
            .index_position(self.oid)
            .map_or(&table.tuning.parameters, |at| &table.indexes[at].parameters);
        let security = [
            ("security_barrier", table.is_barrier()),
            ("security_invoker", table.checks_invoker()),
        ];
        let security = security
            .into_iter()
            .filter(|(_, is_on)| *is_on)
            .map(|(name, _)| format!("{name}=true"));
        options(&parameters.split()[usize::from(self.is_toast())])
            .chain(security)
            .chain(check)
            .collect()
    }
}

fn classes(request: &Request) -> Result<Vec<ClassRow>> {
    let system = request.system_tables()?.into_iter();
    let mut all: Vec<_> = system
        .map(|table| ClassRow {
            oid: table.oid,
            name: table.name.into(),
            schema: table.schema,
            kind: table.kind,
            space: 0,
            columns: table.columns.len(),
            table: None,
        })
        .collect();
    for table in request.relations()? {
        let class = |oid, name: &str, kind, space: SpaceId, columns| ClassRow {
            oid,
            name: name.into(),
            schema: table.schema,
            kind,
            space: if matches!(kind, RelationKind::View | RelationKind::Composite) {
                0
            } else {
                space.0
            },
            columns,
            table: Some(table.clone()),
        };
        all.push(class(table.oid, &table.name, table.kind(), table.space, table.columns.len()));
        all.extend(
            toast_class(&table).map(|toast| ClassRow { table: Some(table.clone()), ..toast }),
        );
        all.extend(table.indexes.iter().map(|index| {
            class(
                index.oid,
                &index.name,
                RelationKind::Index,
                index.space,
                index.columns.len() + index.included.len(),
            )
        }));
    }
    Ok(all)
}

/// A table's wide values are listed as a TOAST table only if they have parameters to show.
fn toast_class(table: &Relation) -> Option<ClassRow> {
    let [_, parameters] = table.tuning.parameters.split();
    (!parameters.0.is_empty()).then(|| ClassRow {
        oid: table.oid.toast_twin(),
        name: format!("pg_toast_{}", table.oid),
        schema: Oid::PG_TOAST,
        kind: RelationKind::Table,
        space: 0,
        columns: 0,
        table: None,
    })
}

fn tables(request: &Request) -> Result<Vec<ClassRow>> {
    let mut all = classes(request)?;
    all.retain(|class| class.kind == RelationKind::Table && !class.is_toast());
    Ok(all)
}

/// Returns the size of a table or of one of its indexes. That of a row table is in whole pages.
pub(crate) fn relation_bytes(
    context: &Context,
    table: &Relation,
    index: Option<&Index>,
) -> Result<u64> {
    let bytes = match index {
        _ if table.is_partitioned() => 0,
        Some(index) => space_bytes(context, index.space)?.max(1),
        None if matches!(table.kind(), RelationKind::View | RelationKind::Composite) => 0,
        None if table.as_sequence().is_some() => 1,
        None => access_method(table).bytes(context, table)?,
    };
    Ok(if table.is_lake() { bytes } else { bytes.next_multiple_of(PAGE_BYTES) })
}

system_table!(PG_INDEX: Table pg_index 2610, for (table, index) in indexes(request)
    by indexrelid: Object, indrelid: Object {
    indexrelid: OID = index.oid,
    indrelid: OID = table.oid,
    indnatts: INT2 = (index.columns.len() + index.included.len()) as i16,
    indnkeyatts: INT2 = index.columns.len() as i16,
    indisunique: BOOL = index.kind > IndexKind::Plain,
    indnullsnotdistinct: BOOL = index.nulls_not_distinct,
    indisprimary: BOOL = index.kind == IndexKind::PrimaryKey,
    indisexclusion: BOOL = index.excludes(),
    indimmediate: BOOL = !index.is_deferrable,
    indisclustered: BOOL = table.tuning.clustered_on == Some(index.oid),
    indisvalid: BOOL = !index.is_incomplete,
    indcheckxmin: BOOL = false,
    indisready: BOOL = true,
    indislive: BOOL = true,
    indisreplident: BOOL = table.tuning.replica_identity == ReplicaIdentity::Index(index.oid),
    indkey: INT2VECTOR = column_numbers(&index),
    indcollation: OIDVECTOR = per_column(&index, |column| Collation::oid_for(column.ty, column.collation).0),
    indclass: OIDVECTOR = per_column(&index, |column| super::operators::operator_class(index.method, column)),
    indoption: INT2VECTOR = per_column(&index, option_bits),
    indexprs: PG_NODE_TREE = key_expressions(request.context, &table, &index)?,
    indpred: PG_NODE_TREE = index.predicate.as_ref().map(|source| show_expr(request.context, &table, source, Style::Exact)).transpose()?,
});

system_table!(PG_INDEXES: View pg_indexes 12043, for (table, index) in indexes(request)
    by tablename: Name, indexname: Name, schemaname: SchemaName {
    schemaname: NAME = request.schema_name(table.schema)?,
    tablename: NAME = table.name.as_str(),
    indexname: NAME = index.name.as_str(),
    tablespace: NAME = Null,
    indexdef: TEXT = index_text(request.context, &table, &index, Style::Exact)?,
});

pub(super) fn indexes(request: &Request) -> Result<Vec<(Arc<Relation>, Index)>> {
    let mut all = Vec::new();
    for table in request.tables()? {
        all.extend(table.indexes.iter().map(|index| (table.clone(), index.clone())));
    }
    Ok(all)
}

/// Returns the texts of those keys that are expressions.
fn key_expressions(context: &Context, table: &Relation, index: &Index) -> Result<Option<String>> {
    let keys = index.columns.iter().filter_map(|column| match &column.key {
        IndexKey::Expression(source) => Some(show_expr(context, table, source, Style::Exact)),
        IndexKey::Column(_) => None,
    });
    Ok(Some(keys.collect::<Result<Vec<_>>>()?.join(", ")).filter(|text| !text.is_empty()))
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
        RelationKind::MaterializedView => 'm',
        RelationKind::Composite => 'c',
    }
}
