//! Statements that change the catalog, and VACUUM and ANALYZE.
//!
//! Each statement takes the locks that PostgreSQL takes, then works from the newest state, whatever
//! its transaction's snapshot is. No statement undoes anything after an error: the rollback does
//! that.

mod access;
mod alter;
mod alter_tree;
mod analyze;
mod cast;
mod collation;
mod column;
mod comment;
mod composite;
mod concurrent;
mod constraint;
mod database;
mod dependency;
mod domain;
mod extension;
mod file_struct;
mod foreign_key;
mod function;
mod grant;
mod index;
mod index_method;
mod inherit;
mod inherit_trigger;
mod lake;
mod lake_types;
mod like;
mod maintain;
mod materialized;
mod mirror;
mod operator;
mod owner;
mod partition;
mod partition_bound;
mod policy;
mod range_type;
mod reindex;
mod relation;
mod rewrite;
mod role;
mod schema;
mod sequence;
mod statistics;
mod table;
mod temporary;
mod trigger;
mod tuning;
mod upgrade;
mod user_type;
mod view;

use std::sync::Arc;
use tarn_mvcc::View;

use tarn_bind::Ddl;
use tarn_catalog::{Catalog, IntoSql, Name, Oid, Relation, RelationRef, Requirement};
use tarn_mvcc::{LockMode, Wait};
use tarn_types::{Error, Result, SqlState, Value, bail};

pub(crate) use self::analyze::analyze_table;
pub(crate) use self::extension::{
    AVAILABLE_EXTENSIONS, AvailableExtension, PLPGSQL, TARN_EXTENSION,
};
pub(crate) use self::lake::{add_lake_schema, constant_default};
pub(crate) use self::table::create_table_as;
pub(crate) use self::temporary::{drop_leftovers, drop_temporary_schema};
pub(crate) use self::upgrade::upgrade_indexes;
use crate::table::{RowEvaluator, RowId, access_method, has_pending_events, is_firing_on};
use crate::transaction::Context;

/// Runs the statement. `in_use` lists the tables that the session's open cursors read. Returns the
/// number of rows, if the statement fills a new materialized view.
pub(crate) fn run(ddl: &Ddl, context: &Arc<Context>, in_use: &[Oid]) -> Result<Option<u64>> {
    if !matches!(ddl, Ddl::Maintain(_) | Ddl::DiscardTemporary) {
        context.require_writable(ddl.tag())?;
        context.transaction.view(true).sql()?;
    }
    if ddl.makes_room() {
        context.will_make_room();
    }
    let executor = DdlExecutor::new(context, in_use);
    let mut count = None;
    match ddl {
        Ddl::Access(access) => executor.access(access),
        Ddl::CreateDatabase { name, owner, locale } => {
            executor.create_database(name, owner, locale)
        }
        Ddl::RenameDatabase { name, new_name } => executor.rename_database(name, new_name),
        Ddl::Statistics(statistics) => executor.statistics(statistics),
        Ddl::Operator(operator) => executor.operator(operator),
        Ddl::Trigger(trigger) => executor.trigger(trigger),
        Ddl::Collation(collation) => executor.collation(collation),
        Ddl::Type(says_domain, ddl) => executor.user_type(*says_domain, ddl),
        Ddl::CreateMaterializedView { view, columns, query, with_data } => executor
            .create_materialized_view(view, columns, query, *with_data)
            .map(|filled| count = filled),
        Ddl::Refresh { view, concurrently, with_data } => {
            executor.refresh(view, *concurrently, *with_data)
        }
        Ddl::Extension(extension) => executor.extension(extension),
        Ddl::DropAbsent { missing, if_exists, .. } => {
            missing.iter().try_for_each(|error| executor.skip_if(*if_exists, error.clone()))
        }
        Ddl::DropIndexConcurrently(name, dropping) => {
            executor.drop_index_concurrently(name, *dropping)
        }
        Ddl::AlterDatabase(name, assignment) => executor.alter_database(name, assignment),
        Ddl::DropDatabase { name, if_exists, force } => {
            executor.drop_database(name, *if_exists, *force)
        }
        Ddl::CreateSchema { name, owner, if_not_exists, elements } => {
            executor.create_schema(name.as_deref(), owner, *if_not_exists, elements)
        }
        Ddl::RenameSchema { name, new_name } => executor.rename_schema(name, new_name),
        Ddl::DropSchemas(names, dropping) => executor.drop_schemas(names, *dropping),
        Ddl::CreateTable { table, elements, constraints, partitioning } => {
            match &partitioning.parent {
                Some(parent) => {
                    executor.create_partition(table, parent, elements, constraints, partitioning)
                }
                None => executor.create_table(table, elements, constraints, partitioning),
            }
        }
        Ddl::CreateView { view, columns, query, options, replace } => {
            executor.create_view(view, columns, (query, *options), *replace)
        }
        Ddl::Policy(policy) => executor.policy(policy),
        Ddl::CreateSequence(sequence, options) => executor.create_sequence(sequence, options),
        Ddl::CreateIndex { table, name, if_not_exists, index, concurrently } => {
            executor.create_index(table, name.as_deref(), *if_not_exists, index, *concurrently)
        }
        Ddl::Alter { kind, name, is_only, if_exists, alterations } => {
            executor.alter(*kind, (name, *is_only), *if_exists, alterations)
        }
        Ddl::DropRelations(kind, names, dropping) => {
            executor.drop_relations(*kind, names, *dropping)
        }
        Ddl::Truncate { tables, restart, cascade } => executor.truncate(tables, *restart, *cascade),
        Ddl::Comment(object, comment) => executor.comment(object, comment.clone()),
        Ddl::Reindex { target, concurrently } => executor.reindex(target, *concurrently),
        Ddl::DiscardTemporary => executor.discard_temporary(),
        Ddl::CreateFunction { name, function, replace } => {
            executor.create_function(name, function, *replace)
        }
        Ddl::AlterFunction(function, options) => executor.alter_function(function, options),
        Ddl::MoveFunction { function, schema, new_name } => {
            executor.move_function(function, schema.as_deref(), new_name.as_deref())
        }
        Ddl::DropFunctions(_, functions, dropping) => executor.drop_functions(functions, *dropping),
        Ddl::Maintain(maintenance) => executor.maintain(maintenance),
    }?;
    Ok(count)
}

/// Runs DDL statements in a transaction. Each file of this folder adds the methods for its subject.
#[derive(Clone, Copy)]
struct DdlExecutor<'a> {
    context: &'a Arc<Context>,
    catalog: Catalog<'a>,
    in_use: &'a [Oid],
}

impl<'a> DdlExecutor<'a> {
    fn new(context: &'a Arc<Context>, in_use: &'a [Oid]) -> DdlExecutor<'a> {
        DdlExecutor { context, catalog: context.catalog(), in_use }
    }

    /// Fails with `error`, unless IF EXISTS or IF NOT EXISTS makes a notice of it.
    fn skip_if(self, may_skip: bool, mut error: Error) -> Result<()> {
        if !may_skip {
            return Err(error);
        }
        // PostgreSQL keeps the code of a duplicate, but not that of a missing object.
        let duplicates = [
            SqlState::DUPLICATE_TABLE,
            SqlState::DUPLICATE_COLUMN,
            SqlState::DUPLICATE_SCHEMA,
            SqlState::DUPLICATE_OBJECT,
        ];
        if !duplicates.contains(&error.code) {
            error.code = SqlState::SUCCESSFUL_COMPLETION;
        }
        error.message.push_str(", skipping");
        self.context.connection.notice(error);
        Ok(())
    }

    /// Finds and locks a relation. If there is none, skips or fails with `missing`, or with the
    /// absence of its schema.
    fn lock_or_skip(
        self,
        name: &Name,
        (mode, requirement): (LockMode, Requirement),
        if_exists: bool,
        missing: Error,
    ) -> Result<Option<RelationRef>> {
        let relation = self.catalog.lock_for(name, mode, Wait::Block, requirement)?;
        if relation.is_none() {
            let no_schema =
                name.schema.as_deref().and_then(|schema| self.catalog.schema(schema).err());
            self.skip_if(if_exists, no_schema.unwrap_or(missing))?;
        }
        Ok(relation)
    }

    /// Fails if the session's own cursors or deferred checks use a table. No lock protects those
    /// from the session itself.
    fn require_unused(self, action: &str, table: Oid, name: &str) -> Result<()> {
        let reason = if self.in_use.contains(&table) || is_firing_on(self.context, table) {
            "it is being used by active queries in this session"
        } else if has_pending_events(self.context, table) {
            "it has pending trigger events"
        } else {
            return Ok(());
        };
        bail!(OBJECT_IN_USE, "cannot {action} \"{name}\" because {reason}")
    }

    /// Returns an evaluator for the rows of a table, whose definition need not be stored yet.
    fn evaluator(self, table: &Relation) -> Result<RowEvaluator> {
        let table_exprs = tarn_bind::bind_table_exprs(&**self.context, table)?;
        let view = self.context.transaction.newest_view();
        Ok(RowEvaluator::new(
            self.context.clone(),
            view,
            Arc::new(table.clone()),
            Arc::new(table_exprs),
        ))
    }

    fn is_empty(self, table: &Relation) -> Result<bool> {
        Ok(self.find_row(table, [].into_iter(), |_, _| Ok(Some(())))?.is_none())
    }

    /// Changes the definition of a table that is locked.
    fn edit_table(self, oid: Oid, edit: impl FnOnce(&mut Relation) -> Result<()>) -> Result<()> {
        let mut table = self.catalog.table_for_update(oid)?;
        edit(&mut table)?;
        self.catalog.put_table(&table)
    }

    /// Passes a table's newest rows to `visit`, with only some columns decoded, until it returns
    /// something. `visit` runs as the table's owner, whose expressions it may evaluate.
    fn find_row<T>(
        self,
        table: &Relation,
        positions: impl Iterator<Item = usize>,
        visit: impl FnMut(RowId, &[Value]) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        self.context.as_owner(table.access.owner, || {
            self.scan_rows(&self.context.transaction.newest_view(), table, positions, visit)
        })
    }

    fn scan_rows<T>(
        self,
        view: &View,
        table: &Relation,
        positions: impl Iterator<Item = usize>,
        mut visit: impl FnMut(RowId, &[Value]) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let mut found = None;
        access_method(table).visit(
            self.context,
            view,
            table,
            &wanted(positions),
            &mut |row, values| {
                found = visit(row, values)?;
                Ok(found.is_none())
            },
        )?;
        Ok(found)
    }
}

/// Turns positions into the `wanted` list that [`decode`](crate::table::decode) takes.
fn wanted(positions: impl Iterator<Item = usize>) -> Vec<bool> {
    let mut wanted = Vec::new();
    for position in positions {
        wanted.resize(wanted.len().max(position + 1), false);
        wanted[position] = true;
    }
    wanted
}
