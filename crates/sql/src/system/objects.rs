//! The system tables that list views, sequences, comments and dependencies.

use std::sync::Arc;

use tarn_bind::show_view;
use tarn_catalog::{
    BUILT_IN_SCHEMAS, CatalogReader, Dependency, Edge, Oid, Privileges, Relation, RelationBody,
    Sequence,
};
use tarn_mvcc::View;
use tarn_types::Value::Null;
use tarn_types::{Result, SqlState};

use super::fixed::EXTENSION;
use super::{Routine, letter, stored};
use crate::transaction::Context;

/// The system table that lists an object.
#[derive(Clone, Copy)]
pub struct ObjectClass {
    pub name: &'static str,
    oid: Oid,
}

impl ObjectClass {
    pub const RELATION: ObjectClass = ObjectClass { name: "pg_class", oid: Oid(1259) };
    const CONSTRAINT: ObjectClass = ObjectClass { name: "pg_constraint", oid: Oid(2606) };
    const DATABASE: ObjectClass = ObjectClass { name: "pg_database", oid: Oid(1262) };
    const DEFAULT: ObjectClass = ObjectClass { name: "pg_attrdef", oid: Oid(2604) };
    const EXTENSION: ObjectClass = ObjectClass { name: "pg_extension", oid: Oid(3079) };
    const FUNCTION: ObjectClass = ObjectClass { name: "pg_proc", oid: Oid(1255) };
    const ROLE: ObjectClass = ObjectClass { name: "pg_authid", oid: Oid(1260) };
    const RULE: ObjectClass = ObjectClass { name: "pg_rewrite", oid: Oid(2618) };
    const SCHEMA: ObjectClass = ObjectClass { name: "pg_namespace", oid: Oid(2615) };

    fn is_shared(self) -> bool {
        [ObjectClass::DATABASE.oid, ObjectClass::ROLE.oid].contains(&self.oid)
    }
}

system_table!(PG_VIEWS: View pg_views 12028, for (schema, owner, view, definition) in views {
    schemaname: NAME = &*schema,
    viewname: NAME = view.name.as_str(),
    viewowner: NAME = owner,
    definition: TEXT = definition,
});

system_table!(PG_REWRITE: Table pg_rewrite 2618, for (_, _, view, definition) in views {
    oid: OID = view.oid,
    rulename: NAME = "_RETURN",
    ev_class: OID = view.oid,
    ev_type: CHAR = letter('1'),
    ev_enabled: CHAR = letter('O'),
    is_instead: BOOL = true,
    ev_qual: TEXT = "<>",
    ev_action: TEXT = definition,
});

type ListedView = (Arc<str>, String, Arc<Relation>, Option<String>);

/// An old snapshot may list a view that no longer binds. Such a view has no definition.
pub(super) fn views(context: &Context, view: &View) -> Result<Vec<ListedView>> {
    let mut all = Vec::new();
    for table in stored(context, view).relations()?.into_iter().map(Arc::new) {
        if matches!(table.body, RelationBody::View { .. }) {
            let definition = match show_view(context, &table) {
                Err(error) if is_about_definition(error.code) => None,
                definition => Some(definition?),
            };
            all.push((
                context.catalog().schema_name(table.schema)?.unwrap_or_default(),
                context.auth().roles()?.name(table.access.owner),
                table,
                definition,
            ));
        }
    }
    Ok(all)
}

fn is_about_definition(code: SqlState) -> bool {
    code.code().starts_with("42") || code == SqlState::SNAPSHOT_TOO_OLD
}

system_table!(PG_SEQUENCE: Table pg_sequence 2224, for (_, _, table, sequence, _) in sequences {
    seqrelid: OID = table.oid,
    seqtypid: OID = sequence.ty.oid(),
    seqstart: INT8 = sequence.start,
    seqincrement: INT8 = sequence.increment,
    seqmax: INT8 = sequence.max,
    seqmin: INT8 = sequence.min,
    seqcache: INT8 = sequence.cache,
    seqcycle: BOOL = sequence.cycles,
});

system_table!(PG_SEQUENCES: View pg_sequences 12048, for (schema, owner, table, sequence, last) in sequences {
    schemaname: NAME = &*schema,
    sequencename: NAME = table.name,
    sequenceowner: NAME = owner,
    data_type: REGTYPE = sequence.ty.oid(),
    start_value: INT8 = sequence.start,
    min_value: INT8 = sequence.min,
    max_value: INT8 = sequence.max,
    increment_by: INT8 = sequence.increment,
    cycle: BOOL = sequence.cycles,
    cache_size: INT8 = sequence.cache,
    last_value: INT8 = last,
});

type ListedSequence = (Arc<str>, String, Relation, Sequence, Option<i64>);

pub(super) fn sequences(context: &Context, view: &View) -> Result<Vec<ListedSequence>> {
    let mut all = Vec::new();
    for table in stored(context, view).relations()? {
        if let Some(sequence) = table.as_sequence().cloned() {
            let schema = context.catalog().schema_name(table.schema)?;
            let position = context.sequence_position(&table)?;
            let is_shown = position.is_called
                && context.auth().may(&table, Privileges::USAGE | Privileges::SELECT)?;
            let owner = context.auth().roles()?.name(table.access.owner);
            all.push((
                schema.unwrap_or_default(),
                owner,
                table,
                sequence,
                is_shown.then_some(position.value),
            ));
        }
    }
    Ok(all)
}

system_table!(PG_DESCRIPTION: Table pg_description 2609, for comment in comments {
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

fn shared_comments(context: &Context, view: &View) -> Result<Vec<Comment>> {
    Ok(other_comments(context, view)?
        .into_iter()
        .filter(|comment| comment.class.is_shared())
        .collect())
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

fn comments(context: &Context, view: &View) -> Result<Vec<Comment>> {
    let mut all = other_comments(context, view)?;
    all.retain(|comment| !comment.class.is_shared());
    all.extend(stored(context, view).relations()?.iter().flat_map(comments_of));
    Ok(all)
}

/// Lists the comments on a relation and its parts.
pub fn comments_of(table: &Relation) -> Vec<Comment> {
    let own = [comment(ObjectClass::RELATION, table.oid, 0, &table.comment)].into_iter();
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
    own.chain(columns).chain(indexes).chain(constraints).flatten().collect()
}

/// Lists the comments on schemas, functions, databases and roles.
pub fn other_comments(context: &Context, view: &View) -> Result<Vec<Comment>> {
    let stored = stored(context, view);
    let cluster = CatalogReader::of_cluster(&context.transaction.newest_view());
    let schemas = stored
        .schemas()?
        .into_iter()
        .map(|schema| comment(ObjectClass::SCHEMA, schema.oid, 0, &schema.comment));
    let functions = stored
        .functions()?
        .into_iter()
        .map(|function| comment(ObjectClass::FUNCTION, function.oid, 0, &function.comment));
    let databases = cluster
        .databases()?
        .into_iter()
        .map(|database| comment(ObjectClass::DATABASE, database.oid, 0, &database.comment));
    let roles = cluster.roles(None)?;
    let roles = roles.all().map(|role| comment(ObjectClass::ROLE, role.oid, 0, &role.comment));
    Ok(schemas.chain(functions).chain(databases).chain(roles).flatten().collect())
}

system_table!(PG_DEPEND: Table pg_depend 2608, for (object, on, kind) in dependencies {
    classid: OID = object.0.oid,
    objid: OID = object.1,
    objsubid: INT4 = object.2,
    refclassid: OID = on.0.oid,
    refobjid: OID = on.1,
    refobjsubid: INT4 = on.2,
    deptype: CHAR = letter(kind),
});

/// An object, and a column's number or zero.
type Address = (ObjectClass, Oid, i32);

fn dependencies(context: &Context, view: &View) -> Result<Vec<(Address, Address, char)>> {
    let stored = stored(context, view);
    let mut all = Vec::new();
    for table in stored.relations()? {
        for Edge { object, on, is_automatic } in table.edges() {
            let is_of_view = matches!(table.body, RelationBody::View { .. })
                && !matches!(on, Dependency::Schema(_));
            let from = match object {
                Dependency::Table(oid) if is_of_view => (ObjectClass::RULE, oid, 0),
                Dependency::Index(_, index) if let Some(key) = table.constraint_of(index) => {
                    (ObjectClass::CONSTRAINT, key.oid, 0)
                }
                Dependency::Default(_, position) => {
                    (ObjectClass::DEFAULT, table.columns[position].default_oid, 0)
                }
                _ => address(object),
            };
            let kind = if table.as_sequence().is_some_and(|sequence| sequence.is_identity) {
                'i'
            } else {
                'a'
            };
            all.push((from, address(on), if is_automatic { kind } else { 'n' }));
        }
        if let RelationBody::View { .. } = table.body {
            all.push((
                (ObjectClass::RULE, table.oid, 0),
                (ObjectClass::RELATION, table.oid, 0),
                'i',
            ));
        }
        for (position, column) in table.live_columns().filter(|entry| entry.1.default.is_some()) {
            let kind = if column.is_generated() { 'i' } else { 'a' };
            all.push((
                (ObjectClass::DEFAULT, column.default_oid, 0),
                address(Dependency::Column(table.oid, position)),
                kind,
            ));
        }
        for index in &table.indexes {
            let key = table.constraint_of(index.oid);
            all.extend(key.map(|key| {
                ((ObjectClass::RELATION, index.oid, 0), (ObjectClass::CONSTRAINT, key.oid, 0), 'i')
            }));
        }
    }
    for function in stored.functions()? {
        all.extend(function.edges().map(|edge| (address(edge.object), address(edge.on), 'n')));
    }
    let is_own = |schema: &Oid| ![Oid::PG_CATALOG, Oid::INFORMATION_SCHEMA].contains(schema);
    let schemas = BUILT_IN_SCHEMAS.iter().map(|schema| (ObjectClass::SCHEMA, schema.1, schema.1));
    let tables = super::all().map(|table| (ObjectClass::RELATION, table.oid, table.schema));
    let functions = Routine::built_in()
        .iter()
        .map(|routine| (ObjectClass::FUNCTION, routine.function.oid, routine.function.schema));
    let own = schemas.chain(tables).chain(functions).filter(|object| is_own(&object.2));
    all.extend(
        own.map(|(class, oid, _)| ((class, oid, 0), (ObjectClass::EXTENSION, EXTENSION, 0), 'e')),
    );
    Ok(all)
}

fn address(object: Dependency) -> Address {
    match object {
        Dependency::Schema(oid) => (ObjectClass::SCHEMA, oid, 0),
        Dependency::Function(oid) => (ObjectClass::FUNCTION, oid, 0),
        Dependency::Table(oid) | Dependency::Index(_, oid) => (ObjectClass::RELATION, oid, 0),
        Dependency::Column(oid, at) | Dependency::Default(oid, at) => {
            (ObjectClass::RELATION, oid, at as i32 + 1)
        }
        Dependency::Constraint(_, oid) => (ObjectClass::CONSTRAINT, oid, 0),
    }
}

system_table!(PG_COLLATION: Table pg_collation 3456, for (oid, name) in collations {
    oid: OID = oid,
    collname: NAME = name,
    collnamespace: OID = Oid::PG_CATALOG,
    collowner: OID = Oid::POSTGRES_ROLE,
    collprovider: CHAR = letter(if name == "default" { 'd' } else { 'c' }),
    collisdeterministic: BOOL = true,
    collencoding: INT4 = -1,
    collcollate: TEXT = (name != "default").then_some(name),
    collctype: TEXT = (name != "default").then_some(name),
    colllocale: TEXT = Null,
    collicurules: TEXT = Null,
    collversion: TEXT = Null,
});

fn collations(_: &Context, _: &View) -> Result<[(Oid, &'static str); 3]> {
    Ok([(Oid(100), "default"), (Oid(950), "C"), (Oid(951), "POSIX")])
}
