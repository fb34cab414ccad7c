//! A running statement, as the lake sees it.

use std::any::Any;
use std::sync::Arc;

use tarn_catalog::{
    Access, Attribute, Authority, Database, IntoSql, LakeSpec, Name, Oid, Privileges, Relation,
    RelationRef, Requirement,
};
use tarn_mvcc::{Engine, LockMode, Reservation, Transaction, View, Wait};
use tarn_types::{Env, Error, Result, bail, quote_identifier};

use super::participant::LakeParticipant;
use super::{Lake, Urgency};
use crate::cluster::CopyProgress;
use crate::temp::TempFiles;
use crate::transaction::Context;

/// A transaction, and one of its views.
#[derive(Clone)]
pub struct Host {
    pub(crate) context: Arc<Context>,
    pub view: View,
}

impl Host {
    /// Counts a scan of a table, and the rows of the files that it reads.
    pub fn count_scan(&self, table: Oid, rows: u64) {
        self.context.connection.count(|usage| {
            let relation = usage.relations.entry(table).or_default();
            relation.scans += 1;
            relation.rows_read += rows;
            relation.last_scan = Some(self.context.started);
            usage.database.returned += rows;
        });
    }

    pub fn env(&self) -> &dyn Env {
        &*self.context
    }

    pub fn engine(&self) -> &Engine {
        self.context.engine()
    }

    pub fn transaction(&self) -> &Transaction {
        &self.context.transaction
    }

    pub fn database(&self) -> &Database {
        self.context.connection.database()
    }

    pub fn lake<L: Lake>(&self) -> Result<&L> {
        let lake: &dyn Any = self.context.lake()?;
        lake.downcast_ref().ok_or_else(|| Error::internal("the lake is of another kind"))
    }

    /// Returns the lake's state for the transaction. If a transaction never asks for it, the lake
    /// is not told of that transaction's end.
    pub fn state<T: Default + Send + Sync + 'static>(&self) -> Result<&T> {
        let state =
            self.context.join::<LakeParticipant>().state.get_or_init(|| Box::new(T::default()));
        state.downcast_ref().ok_or_else(|| Error::internal("the lake's state is of another kind"))
    }

    pub fn notice(&self, notice: Error) {
        self.context.connection.notice(notice);
    }

    /// Starts a claim that draws on the overdraft first.
    pub fn reserve_transient(&self, what: &'static str) -> Reservation {
        self.engine().reserve_transient(&self.context.connection.backend, what)
    }

    pub fn temp_files(&self) -> TempFiles {
        self.context.connection.temp_files()
    }

    pub fn free_bytes_min(&self) -> u64 {
        self.context.connection.settings.lock().lake_min_free_kilobytes() << 10
    }

    /// Returns how many rows a transaction may leave inline in one table.
    pub fn inline_rows_max(&self) -> usize {
        self.context.connection.settings.lock().lake_inline_rows()
    }

    pub fn require_writable(&self, name: &str) -> Result<()> {
        self.context.require_writable(name)
    }

    /// Starts a command that writes. At Read Committed the command has a new snapshot, so the
    /// caller must take its locks first.
    pub fn command(&self, name: &str) -> Result<Host> {
        self.context.require_writable(name)?;
        self.context.follow_lake(Urgency::Needed)?;
        self.context.host(&self.transaction().view(true).sql()?)
    }

    pub fn newest(&self) -> Result<Host> {
        self.context.newest_host()
    }

    /// Returns the same host, with reads that Serializable does not track.
    pub fn untracked(&self) -> Host {
        Host { context: self.context.clone(), view: self.view.untracked() }
    }

    pub fn new_oid(&self) -> Result<Oid> {
        self.context.catalog().new_oid()
    }

    pub fn lock(&self, object: Oid, mode: LockMode) -> Result<()> {
        self.context.catalog().lock_oid(object, mode, Wait::Block).map(drop)
    }

    pub fn parse_name(&self, text: &str) -> Result<Name> {
        self.context.catalog().parse_name(text)
    }

    /// Finds and locks a table, also by an alias.
    pub fn open_table(&self, name: &Name, mode: LockMode) -> Result<Option<Arc<Relation>>> {
        let catalog = self.context.catalog();
        let Some(relation) = catalog.lock(name, mode, Wait::Block)? else { return Ok(None) };
        catalog.behind_alias(relation, mode)?.into_table().map(Some)
    }

    /// Finds and locks a table or a view, and returns its columns.
    pub fn columns_of(&self, name: &Name) -> Result<Vec<Attribute>> {
        let relation = self.context.catalog().open(name, LockMode::AccessShare)?;
        let (RelationRef::Table(table) | RelationRef::View(table)) = relation else {
            bail!(WRONG_OBJECT_TYPE, "\"{name}\" is not a table");
        };
        let column =
            |(_, column): (_, &Attribute)| Attribute { not_null: column.not_null, ..column.bare() };
        Ok(table.live_columns().map(column).collect())
    }

    /// Returns the newest definition of a table.
    pub fn table(&self, oid: Oid) -> Result<Option<Arc<Relation>>> {
        self.context.catalog().table(oid)
    }

    /// Returns the newest definition of a type.
    pub fn type_with(&self, oid: Oid) -> Result<Option<tarn_types::Type>> {
        self.context.catalog().today().type_with(oid)
    }

    pub fn authority(&self) -> Result<Arc<Authority>> {
        self.context.auth().authority()
    }

    pub fn is_administrator(&self) -> Result<bool> {
        Ok(self.authority()?.includes(Oid::METASTORE_ADMIN))
    }

    pub fn require(&self, table: &Relation, privilege: Privileges) -> Result<()> {
        self.context.auth().require(table, Requirement::AnyOf(privilege))?;
        self.context.auth().require_all_rows(table, "the lake's procedures")
    }

    /// Returns whether the current role may read all of a table today.
    pub fn may_read(&self, table: Oid) -> Result<bool> {
        let today = self.context.catalog().today().table(table)?;
        let auth = self.context.auth();
        today.map_or(Ok(false), |table| {
            Ok(auth.may_read_now(&table, Privileges::SELECT)? && !auth.hides_rows(&table)?)
        })
    }

    /// Returns whether the current role may read the past of a table, given that it may read the
    /// table.
    pub fn may_read_past_of(&self, table: Oid) -> Result<bool> {
        let today = self.context.catalog().today().table(table)?;
        today.map_or(Ok(false), |table| self.context.auth().may_read_past_of(&table))
    }

    pub fn reads_all_history(&self) -> Result<bool> {
        self.context.auth().reads_all_history()
    }

    /// Finds the role that a grant is for, and keeps it from being dropped.
    pub fn grantee(&self, name: &str) -> Result<Oid> {
        match name.eq_ignore_ascii_case("public") {
            true => Ok(Oid::PUBLIC_ROLE),
            false => self.context.auth().use_role(self.context.auth().roles()?.named(name)?.oid),
        }
    }

    pub fn authority_of(&self, role: Oid) -> Result<Arc<Authority>> {
        self.context.auth().authority_of(role)
    }

    /// Changes the grants on a table that is locked.
    pub fn edit_access(
        &self,
        table: Oid,
        edit: impl FnOnce(&mut Access) -> Result<()>,
    ) -> Result<()> {
        let mut table = self.context.catalog().table_for_update(table)?;
        edit(&mut table.access)?;
        self.context.catalog().put_table(&table)
    }

    pub fn lake_tables(&self) -> Result<Vec<Relation>> {
        Ok(self
            .context
            .catalog()
            .newest()
            .tables()?
            .into_iter()
            .filter(|table| table.is_lake())
            .collect())
    }

    /// Lists the relations of a schema whose names pass a test.
    pub fn relations_named(
        &self,
        schema: Oid,
        test: impl Fn(&str) -> bool,
    ) -> Result<Vec<Relation>> {
        self.context.catalog().newest().relations_named(schema, test)
    }

    pub fn schema_names(&self) -> Result<Vec<String>> {
        Ok(self
            .context
            .catalog()
            .newest()
            .schemas()?
            .into_iter()
            .map(|schema| schema.name)
            .collect())
    }

    pub fn has_schema(&self, name: &str) -> Result<bool> {
        Ok(self.context.catalog().find_schema(name)?.is_some())
    }

    /// Returns whether a schema is one of the system's own, or a session's.
    pub fn is_reserved_schema(&self, name: &str) -> Result<bool> {
        let is_built_in =
            self.context.catalog().find_schema(name)?.is_some_and(Oid::is_built_in_schema);
        Ok(is_built_in || name.starts_with("pg_"))
    }

    pub fn is_empty(&self, table: &Relation) -> Result<bool> {
        Ok(self.context.lake()?.scan(self.newest()?, table, &[], &[])?.advance()?.is_none())
    }

    pub fn schema_of(&self, table: &Relation) -> Result<String> {
        Ok(self.context.catalog().schema_name(table.schema)?.unwrap_or_default().to_string())
    }

    /// Returns a table's qualified name as SQL.
    pub fn quoted(&self, table: &Relation) -> Result<String> {
        Ok(format!(
            "{}.{}",
            quote_identifier(&self.schema_of(table)?),
            quote_identifier(&table.name)
        ))
    }

    /// Changes the lake settings of a table that is locked.
    pub fn edit_spec(&self, table: Oid, edit: impl FnOnce(&mut LakeSpec)) -> Result<()> {
        let mut table = self.context.catalog().table_for_update(table)?;
        table.lake.as_mut().map(edit);
        self.context.catalog().put_table(&table)
    }

    pub fn aliases(&self, table: Oid) -> Result<Vec<Relation>> {
        self.context.catalog().aliases(table)
    }

    /// Returns whether a table asks nothing of a row but that some columns are not null.
    pub fn has_only_plain_rules(&self, table: &Arc<Relation>) -> Result<bool> {
        let table_exprs = self.context.table_exprs(table)?;
        Ok(table_exprs.checks.is_empty() && table_exprs.generated.is_empty())
    }

    /// Shows a load in `pg_stat_progress_copy`, unless the statement is shown there already.
    pub fn show_load(&self, table: &Relation) -> Option<Arc<CopyProgress>> {
        CopyProgress::of_load(&self.context.connection, table.oid)
    }
}
