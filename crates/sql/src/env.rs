//! The traits by which the catalog, the planner, the binder and built-in functions call back into
//! the transaction that they work for.

use crate::builtin::CHECK_DOMAIN;
use crate::builtin::CURRENT_ROW;
use crate::table::DomainTest;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use tarn_types::Charset;
use tarn_types::Locale;
use tarn_types::err;
use tarn_types::{Config, Similarity};

use tarn_bind::BinderEnv;
use tarn_catalog::{
    BuiltIns, CatalogChange, CatalogEnv, CatalogState, Identity, IntoSql, Intrinsic, LakeCatalog,
    Oid, Past, Relation, SessionCatalog, SessionFunction, Statistics, SystemTable, TableLookup,
    WorkingMemory,
};
use tarn_mvcc::{SpaceId, Transaction, View};
use tarn_plan::{
    PlanCacheMode, PlannerEnv, PlannerSettings, Program, TableExprs, formats_are_overridden,
};
use tarn_types::{DateStyle, Env, IntervalStyle, Result, TimeZone, Type, Value};

use crate::builtin::{
    IS_CALLED, LAST_VALUE, NEXT_IDENTITY, SET_ELEMENT, SET_SLICE, session_functions,
};
use crate::ddl::constant_default;
use crate::exec::{Execution, Running};
use crate::system;
use crate::table::access_method;
use crate::transaction::Context;

impl Env for Context {
    fn transaction_time(&self) -> i64 {
        self.impure_calls.fetch_add(1, Ordering::Relaxed);
        Value::timestamp(self.started).as_int().unwrap_or_default()
    }

    fn extra_float_digits(&self) -> i32 {
        if formats_are_overridden() {
            1
        } else {
            self.connection.settings.lock().extra_float_digits()
        }
    }

    fn locale(&self) -> Locale {
        self.connection.database().locale.rules
    }

    fn client_encoding(&self) -> Charset {
        self.connection.settings.lock().client_encoding()
    }

    fn newest_type(&self, ty: Type) -> Result<Type> {
        self.catalog().today().refreshed(ty)
    }

    fn parse_as(&self, ty: u32, text: &str) -> Result<Value> {
        let missing = || err!(UNDEFINED_OBJECT, "type with OID {ty} does not exist");
        let column = self.catalog().element_or_type(Oid(ty))?.ok_or_else(missing)?.column()?;
        let base = self.catalog().type_with(Oid(ty))?.ok_or_else(missing)?;
        let value = base.apply_typmod(base.parse(text, self)?, column.typmod, false)?;
        column.domain.map_or(Ok(()), |_| self.check_domain(ty, &value)).map(|()| value)
    }

    fn check_domain(&self, domain: u32, value: &Value) -> Result<()> {
        DomainTest::new(&self.shared()?, Oid(domain))?.check(value)
    }

    fn time_zone(&self) -> TimeZone {
        self.connection.settings.lock().timezone()
    }

    fn escapes_bytes(&self) -> bool {
        !formats_are_overridden() && self.connection.settings.lock().bytea_output() == "escape"
    }

    fn date_style(&self) -> DateStyle {
        self.connection.settings.lock().datestyle()
    }

    fn interval_style(&self) -> IntervalStyle {
        self.connection.settings.lock().interval_style()
    }

    fn text_search_config(&self) -> Config {
        self.connection.settings.lock().text_search_config()
    }

    fn threshold(&self, similarity: Similarity) -> Result<f64> {
        Ok(self.connection.settings.lock().threshold(similarity))
    }

    fn set_similarity_threshold(&self, threshold: f32) -> Result<()> {
        self.set("pg_trgm.similarity_threshold", Some(&threshold.to_string()), false)
    }

    fn check(&self) -> Result<()> {
        Context::check(self)
    }

    fn object_name(&self, ty: Type, oid: u32) -> Result<Option<String>> {
        self.impure_calls.fetch_add(1, Ordering::Relaxed);
        system::object_name(self.catalog(), ty, Oid(oid))
    }

    fn object_oid(&self, ty: Type, name: &str) -> Result<u32> {
        self.impure_calls.fetch_add(1, Ordering::Relaxed);
        Ok(system::object_oid(self.catalog(), ty, name)?.0)
    }
}

impl CatalogEnv for Context {
    fn transaction(&self) -> &Transaction {
        &self.transaction
    }

    fn session_catalog(&self) -> &SessionCatalog {
        &self.connection.catalog
    }

    fn catalog_state(&self) -> &CatalogState {
        &self.catalog_state
    }

    fn search_path(&self) -> Vec<String> {
        self.connection.settings.lock().search_path().to_vec()
    }

    fn identity(&self) -> Identity {
        Context::identity(self)
    }

    fn built_ins(&self) -> &'static dyn BuiltIns {
        &Registries
    }

    fn lake_catalog(&self) -> &dyn LakeCatalog {
        self
    }
}

/// The system tables and session functions, as the catalog looks them up.
struct Registries;

impl BuiltIns for Registries {
    fn table_named(&self, schema: Oid, name: &str) -> Option<&'static SystemTable> {
        system::find(schema, name)
    }

    fn table(&self, oid: Oid) -> Option<&'static SystemTable> {
        system::by_oid(oid)
    }

    fn shows_definitions(&self, table: &SystemTable) -> bool {
        system::shows_definitions(table)
    }

    fn functions(&self, name: &str) -> Vec<&'static SessionFunction> {
        session_functions(name).collect()
    }

    fn intrinsic(&self, which: Intrinsic) -> &'static SessionFunction {
        match which {
            Intrinsic::SetElement => &SET_ELEMENT,
            Intrinsic::SetSlice => &SET_SLICE,
            Intrinsic::LastValue => &LAST_VALUE,
            Intrinsic::IsCalled => &IS_CALLED,
            Intrinsic::NextIdentity => &NEXT_IDENTITY,
            Intrinsic::CurrentRow => &CURRENT_ROW,
            Intrinsic::CheckDomain => &CHECK_DOMAIN,
        }
    }
}

impl LakeCatalog for Context {
    fn inlined_table(&self, name: &str) -> Result<Option<&'static SystemTable>> {
        system::inlined_table(self, name)
    }

    fn validate(&self, table: &Relation) -> Result<()> {
        self.lake()?.validate(table)
    }

    fn admit(&self, old: Option<&Relation>, table: &Relation) -> Result<()> {
        let lake = self.lake()?;
        lake.admit_names(&self.newest_host()?, old, table)?;
        for (position, column) in table.live_columns() {
            let lake_type = |table: &Relation| {
                let declared =
                    table.lake.as_ref().and_then(|spec| spec.types.get(&position).cloned());
                table.columns.get(position).map(|column| (column.ty, column.typmod, declared))
            };
            let same_type = old.filter(|old| lake_type(old) == lake_type(table));
            let before = same_type.map(|old| &old.columns[position]);
            if before.is_none_or(|before| before.missing != column.missing) {
                lake.admit_default(table, position, column.missing_value()?)?;
            }
            if before.is_none_or(|before| before.default_oid != column.default_oid)
                && let Some(value) = constant_default(self, table, column)?
            {
                lake.admit_default(table, position, value)?;
            }
        }
        Ok(())
    }

    fn note(&self, change: CatalogChange) -> Result<()> {
        self.tell_lake(change)
    }

    fn table_at(&self, view: &View, snapshot: u64, which: TableLookup) -> Result<Option<Relation>> {
        self.lake()?.table_at(&self.host(view)?, snapshot, which)
    }
}

impl PlannerEnv for Context {
    fn planner_settings(&self) -> PlannerSettings {
        let has_lake = self.connection.cluster.0.lake.is_some();
        let settings = self.connection.settings.lock();
        PlannerSettings {
            enable_seqscan: settings.enable_seqscan(),
            enable_indexscan: settings.enable_indexscan() || settings.enable_bitmapscan(),
            enable_hashjoin: settings.enable_hashjoin(),
            enable_nestloop: settings.enable_nestloop(),
            accelerate_min_rows: settings.accelerate_min_rows().filter(|_| has_lake),
            has_workers: self.has_workers(),
            plan_cache_mode: match settings.plan_cache_mode() {
                "force_generic_plan" => PlanCacheMode::Generic,
                "force_custom_plan" => PlanCacheMode::Custom,
                _ => PlanCacheMode::Auto,
            },
        }
    }

    fn statistics(&self, table: &Relation) -> Result<Option<Arc<Statistics>>> {
        access_method(table).statistics(self, table)
    }

    fn count_rows(&self, space: SpaceId) -> Result<u64> {
        let size = self.engine().size(space).sql()?;
        // A version chain in memory may belong to a new row or to a changed one, so the two counts
        // overlap.
        Ok(size.current.max(size.chains).max(size.pending))
    }

    fn catalog_space(&self) -> SpaceId {
        self.connection.database().catalog
    }

    fn table_exprs(&self, table: &Arc<Relation>) -> Result<Arc<TableExprs>> {
        Context::table_exprs(self, table)
    }

    fn has_default_formats(&self) -> bool {
        Context::has_default_formats(self)
    }
}

impl BinderEnv for Context {
    fn memory(&self) -> &WorkingMemory {
        &self.connection.memory
    }

    fn show(&self, setting: &str) -> Result<(String, String)> {
        Context::show(self, setting)
    }

    fn impure_calls(&self) -> u64 {
        self.impure_calls.load(Ordering::Relaxed)
    }

    fn past_at(&self, point: &Value) -> Result<Past> {
        Context::past_at(self, point)
    }

    fn table_of_files(&self, request: &tarn_catalog::FileRequest) -> Result<Relation> {
        let host = self.newest_host()?;
        self.lake()?.table_of_files(&host, request)
    }

    fn evaluate(&self, program: Arc<Program>, view: View, parameters: Vec<Value>) -> Result<Value> {
        let mut row = Vec::new();
        Running::new(Execution::new(self.shared()?, view, program, parameters)).next(&mut row)?;
        Ok(row.pop().unwrap_or_default())
    }
}
