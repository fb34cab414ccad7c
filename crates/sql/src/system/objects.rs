//! The system tables that list views, sequences and comments.

use super::extensions::installed;
use crate::exec::KeyValues;
use crate::exec::Request;
use std::sync::Arc;
use tarn_catalog::RelationKind;
use tarn_catalog::SystemKey;

use tarn_bind::show_view;
use tarn_catalog::{CatalogReader, Oid, Privileges, Relation, Sequence};
use tarn_mvcc::View;
use tarn_types::{Result, SqlState};

use super::letter;
use crate::transaction::Context;

/// The system table that lists an object.
#[derive(Clone, Copy)]
pub struct ObjectClass {
    pub name: &'static str,
    pub oid: Oid,
}

impl ObjectClass {
    pub const CAST: ObjectClass = ObjectClass { name: "pg_cast", oid: Oid(2605) };
    pub const COLLATION: ObjectClass = ObjectClass { name: "pg_collation", oid: Oid(3456) };
    pub const DEFAULT_ACL: ObjectClass = ObjectClass { name: "pg_default_acl", oid: Oid(826) };
    pub const LANGUAGE: ObjectClass = ObjectClass { name: "pg_language", oid: Oid(2612) };
    pub const TYPE: ObjectClass = ObjectClass { name: "pg_type", oid: Oid(1247) };
    pub const RELATION: ObjectClass = ObjectClass { name: "pg_class", oid: Oid(1259) };
    pub const CONSTRAINT: ObjectClass = ObjectClass { name: "pg_constraint", oid: Oid(2606) };
    pub const DATABASE: ObjectClass = ObjectClass { name: "pg_database", oid: Oid(1262) };
    pub const DEFAULT: ObjectClass = ObjectClass { name: "pg_attrdef", oid: Oid(2604) };
    pub const EXTENSION: ObjectClass = ObjectClass { name: "pg_extension", oid: Oid(3079) };
    pub const FUNCTION: ObjectClass = ObjectClass { name: "pg_proc", oid: Oid(1255) };
    pub const OPERATOR: ObjectClass = ObjectClass { name: "pg_operator", oid: Oid(2617) };
    pub const OPERATOR_CLASS: ObjectClass = ObjectClass { name: "pg_opclass", oid: Oid(2616) };
    pub const OPERATOR_FAMILY: ObjectClass = ObjectClass { name: "pg_opfamily", oid: Oid(2753) };
    pub const DICTIONARY: ObjectClass = ObjectClass { name: "pg_ts_dict", oid: Oid(3600) };
    pub const TEMPLATE: ObjectClass = ObjectClass { name: "pg_ts_template", oid: Oid(3764) };
    pub const POLICY: ObjectClass = ObjectClass { name: "pg_policy", oid: Oid(3256) };
    pub const ROLE: ObjectClass = ObjectClass { name: "pg_authid", oid: Oid(1260) };
    pub const TRIGGER: ObjectClass = ObjectClass { name: "pg_trigger", oid: Oid(2620) };
    pub const RULE: ObjectClass = ObjectClass { name: "pg_rewrite", oid: Oid(2618) };
    pub const STATISTICS: ObjectClass = ObjectClass { name: "pg_statistic_ext", oid: Oid(3381) };
    pub const SCHEMA: ObjectClass = ObjectClass { name: "pg_namespace", oid: Oid(2615) };
}

system_table!(PG_VIEWS: View pg_views 12028, for view in views(request)
    by viewname: Name, schemaname: SchemaName {
    schemaname: NAME = request.schema_name(view.schema)?,
    viewname: NAME = view.name.as_str(),
    viewowner: NAME = request.role_name(view.access.owner)?,
    definition: TEXT = definition(request.context, &view)?,
});

system_table!(PG_REWRITE: Table pg_rewrite 2618, for view in with_queries(request)
    by oid: Object, ev_class: Object {
    oid: OID = view.oid,
    rulename: NAME = "_RETURN",
    ev_class: OID = view.oid,
    ev_type: CHAR = letter('1'),
    ev_enabled: CHAR = letter('O'),
    is_instead: BOOL = true,
    ev_qual: PG_NODE_TREE = "<>",
    ev_action: PG_NODE_TREE = definition(request.context, &view)?,
});

pub(super) fn views(request: &Request) -> Result<Vec<Arc<Relation>>> {
    let mut all = request.relations()?;
    all.retain(|table| table.kind() == RelationKind::View);
    Ok(all)
}

fn with_queries(request: &Request) -> Result<Vec<Arc<Relation>>> {
    let mut all = request.relations()?;
    all.retain(|table| table.query().is_some());
    Ok(all)
}

/// An old snapshot may list a view that no longer binds. Such a view has no definition.
pub(super) fn definition(context: &Context, view: &Arc<Relation>) -> Result<Option<String>> {
    match show_view(context, view) {
        Err(error) if is_about_definition(error.code) => Ok(None),
        definition => definition.map(Some),
    }
}

fn is_about_definition(code: SqlState) -> bool {
    code.code().starts_with("42") || code == SqlState::SNAPSHOT_TOO_OLD
}

system_table!(PG_SEQUENCE: Table pg_sequence 2224, for (table, sequence) in sequences by seqrelid: Object {
    seqrelid: OID = table.oid,
    seqtypid: OID = sequence.ty.oid(),
    seqstart: INT8 = sequence.start,
    seqincrement: INT8 = sequence.increment,
    seqmax: INT8 = sequence.max,
    seqmin: INT8 = sequence.min,
    seqcache: INT8 = sequence.cache,
    seqcycle: BOOL = sequence.cycles,
});

system_table!(PG_SEQUENCES: View pg_sequences 12048, for (table, sequence) in sequences(request)
    by sequencename: Name, schemaname: SchemaName {
    schemaname: NAME = request.schema_name(table.schema)?,
    sequencename: NAME = table.name.as_str(),
    sequenceowner: NAME = request.role_name(table.access.owner)?,
    data_type: REGTYPE = sequence.ty.oid(),
    start_value: INT8 = sequence.start,
    min_value: INT8 = sequence.min,
    max_value: INT8 = sequence.max,
    increment_by: INT8 = sequence.increment,
    cycle: BOOL = sequence.cycles,
    cache_size: INT8 = sequence.cache,
    last_value: INT8 = last_value(request.context, &table)?,
});

pub(super) fn sequences(request: &Request) -> Result<Vec<(Arc<Relation>, Sequence)>> {
    Ok(request
        .relations()?
        .into_iter()
        .filter_map(|table| Some((table.clone(), table.as_sequence()?.clone())))
        .collect())
}

fn last_value(context: &Context, sequence: &Relation) -> Result<Option<i64>> {
    let position = context.sequence_position(sequence)?;
    let is_shown = position.is_called
        && context.auth().may(sequence, Privileges::USAGE | Privileges::SELECT)?;
    Ok(is_shown.then_some(position.value))
}

system_table!(PG_DESCRIPTION: Table pg_description 2609, for comment in comments by objoid: Object {
    objoid: OID = comment.object,
    classoid: OID = comment.class.oid,
    objsubid: INT4 = comment.column,
    description: TEXT = comment.text,
});

system_table!(PG_SHDESCRIPTION: Table pg_shdescription 2396, for comment in shared_comments {
    objoid: OID = comment.object,
    classoid: OID = comment.class.oid,
    description: TEXT = comment.text,
});

/// Lists the comments on databases and roles.
fn shared_comments(request: &Request) -> Result<Vec<Comment>> {
    let cluster = CatalogReader::of_cluster(&request.context.transaction.newest_view());
    let databases = cluster
        .databases()?
        .into_iter()
        .map(|database| comment(ObjectClass::DATABASE, database.oid, 0, &database.comment));
    let roles = cluster.roles(None)?;
    let roles = roles.all().map(|role| comment(ObjectClass::ROLE, role.oid, 0, &role.comment));
    Ok(databases.chain(roles).flatten().collect())
}

pub struct Comment {
    pub class: ObjectClass,
    pub object: Oid,
    /// The column's number from one, or zero for a whole object.
    pub column: i32,
    pub text: String,
}

fn comment(class: ObjectClass, object: Oid, column: i32, text: &Option<String>) -> Option<Comment> {
    Some(Comment { class, object, column, text: text.clone()? })
}

fn comments(request: &Request) -> Result<Vec<Comment>> {
    let relations = request.relations()?;
    let mut all: Vec<_> = relations.iter().flat_map(|table| comments_of(table)).collect();
    // An OID that is that of a relation or a part of one is that of nothing else.
    if relations.is_empty() || request.oids(SystemKey::Object)?.is_none_or(|oids| oids.len() > 1) {
        all.extend(local_comments(request)?);
    }
    Ok(all)
}

/// Lists the comments on a relation and its parts.
pub fn comments_of(table: &Relation) -> Vec<Comment> {
    let class = if table.is_composite() { ObjectClass::TYPE } else { ObjectClass::RELATION };
    let own = [comment(class, table.oid, 0, &table.comment)].into_iter();
    let columns = table.live_columns().map(|(at, column)| {
        comment(ObjectClass::RELATION, table.oid, at as i32 + 1, &column.comment)
    });
    let indexes = table
        .indexes
        .iter()
        .map(|index| comment(ObjectClass::RELATION, index.oid, 0, &index.comment));
    let constraints = table
        .constraints
        .iter()
        .map(|constraint| comment(ObjectClass::CONSTRAINT, constraint.oid, 0, &constraint.comment));
    let policies = table
        .security
        .policies
        .iter()
        .map(|policy| comment(ObjectClass::POLICY, policy.oid, 0, &policy.comment));

    let triggers = table.triggers.iter();
    let triggers =
        triggers.map(|trigger| comment(ObjectClass::TRIGGER, trigger.oid, 0, &trigger.comment));
    own.chain(columns)
        .chain(indexes)
        .chain(constraints)
        .chain(triggers)
        .chain(policies)
        .flatten()
        .collect()
}

fn local_comments(request: &Request) -> Result<Vec<Comment>> {
    let stored = request.stored();
    let mut all = Vec::new();
    all.extend(
        stored
            .schemas()?
            .iter()
            .map(|schema| comment(ObjectClass::SCHEMA, schema.oid, 0, &schema.comment)),
    );
    all.extend(request.functions()?.iter().map(|function| {
        let class =
            if function.is_operator() { ObjectClass::OPERATOR } else { ObjectClass::FUNCTION };
        comment(class, function.oid, 0, &function.comment)
    }));
    all.extend(
        stored.casts()?.iter().map(|cast| comment(ObjectClass::CAST, cast.oid, 0, &cast.comment)),
    );
    all.extend(
        request
            .statistics_objects()?
            .iter()
            .map(|object| comment(ObjectClass::STATISTICS, object.oid, 0, &object.comment)),
    );
    for ty in request.user_types()? {
        all.push(comment(ObjectClass::TYPE, ty.oid, 0, &ty.comment));
        all.extend(
            ty.constraints()
                .iter()
                .map(|check| comment(ObjectClass::CONSTRAINT, check.oid, 0, &check.comment)),
        );
    }
    all.extend(
        stored
            .collations()?
            .iter()
            .map(|collation| comment(ObjectClass::COLLATION, collation.oid, 0, &collation.comment)),
    );
    all.extend(
        installed(request)?
            .iter()
            .map(|extension| comment(ObjectClass::EXTENSION, extension.oid, 0, &extension.comment)),
    );
    Ok(all.into_iter().flatten().collect())
}

/// Lists some comments, among them any on an object that is no relation and no part of one.
pub fn other_comments(context: &Context, view: &View, object: Oid) -> Result<Vec<Comment>> {
    let request = Request {
        context,
        view,
        key: Some((SystemKey::Object, KeyValues::Listed(vec![object.into()]))),
        wanted: &[],
    };
    Ok(local_comments(&request)?.into_iter().chain(shared_comments(&request)?).collect())
}
