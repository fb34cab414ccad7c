//! CREATE, ALTER and DROP STATISTICS.

use tarn_bind::{ExprPurpose, NewStatistics, StatisticsChange, StatisticsDdl};
use tarn_catalog::{
    Access, Dependency, Name, Oid, Relation, RelationRef, Requirement, StatisticsObject, StoredSql,
    default_name, is_system_column,
};
use tarn_mvcc::{LockMode, Wait};
use tarn_types::{Error, Result, SqlState, Type, bail, err};

use super::DdlExecutor;
use super::grant::OwnedObject;

const LOCK: LockMode = LockMode::ShareUpdateExclusive;

impl DdlExecutor<'_> {
    pub(super) fn statistics(self, ddl: &StatisticsDdl) -> Result<()> {
        match ddl {
            StatisticsDdl::Create(new) => self.create_statistics(new),
            StatisticsDdl::Alter { name, if_exists, change } => self
                .open_or_skip(name, *if_exists)?
                .map_or(Ok(()), |old| self.alter_statistics(old, change)),
            StatisticsDdl::Drop(names, dropping) => {
                let mut targets = Vec::new();
                for name in names {
                    targets.extend(
                        self.open_or_skip(name, dropping.if_exists)?
                            .map(|found| Dependency::Statistics(found.oid)),
                    );
                }
                self.drop_objects(&targets, dropping.cascade)
            }
        }
    }

    fn create_statistics(self, new: &NewStatistics) -> Result<()> {
        let table = match self.open_relation(&new.table, LOCK, Requirement::Ownership)? {
            relation @ (RelationRef::Table(_) | RelationRef::System(_)) => {
                relation.changeable()?.clone()
            }
            other => {
                return Err(other.wrong_kind(format!(
                    "cannot define statistics for relation \"{}\"",
                    other.name()
                )));
            }
        };
        let (columns, expressions) = self.statistics_keys(&table, new)?;
        let is_single = columns.len() + expressions.len() < 2;
        if is_single && expressions.is_empty() {
            bail!(INVALID_OBJECT_DEFINITION, "extended statistics require at least 2 columns");
        }
        if is_single && !new.kinds.is_empty() {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "when building statistics on a single expression, statistics kinds may not be specified"
            );
        }
        let asked = StatisticsObject::KINDS
            .iter()
            .map(|kind| kind.1)
            .filter(|&kind| !is_single && (new.kinds.is_empty() || new.kinds.contains(kind)));
        let kinds = asked.chain((!expressions.is_empty()).then_some('e')).collect();
        let schema = self.catalog.schema_name(table.schema)?.as_deref().map(str::to_owned);
        let name = new.name.clone().unwrap_or(Name { schema, name: String::new() });
        let object = StatisticsObject {
            oid: Oid(0),
            schema: self.catalog.creation_schema(&name)?,
            name: name.name,
            access: Access::of(table.access.owner),
            table: table.oid,
            columns,
            expressions,
            kinds,
            target: None,
            comment: None,
        };
        self.add_statistics(&table, object, new.if_not_exists)
    }

    fn statistics_keys(
        self,
        table: &Relation,
        new: &NewStatistics,
    ) -> Result<(Vec<usize>, Vec<StoredSql>)> {
        let mut columns = Vec::new();
        for name in &new.columns {
            if is_system_column(name) {
                bail!(
                    FEATURE_NOT_SUPPORTED,
                    "statistics creation on system columns is not supported"
                );
            }
            columns.push(
                table
                    .find_column(name)
                    .ok_or_else(|| err!(UNDEFINED_COLUMN, "column \"{name}\" does not exist"))?,
            );
        }
        let mut sources = Vec::new();
        let mut exprs = Vec::new();
        for sql in &new.expressions {
            let (source, expr) =
                tarn_bind::record_expr(&**self.context, table, sql, ExprPurpose::Statistics)?;
            match expr.as_slot().filter(|slot| table.columns[slot.0].ty == expr.ty) {
                Some(slot) => columns.push(slot.0),
                None if exprs.contains(&expr) => {
                    bail!(DUPLICATE_COLUMN, "duplicate expression in statistics definition")
                }
                None => {
                    sources.push(source);
                    exprs.push(expr);
                }
            }
        }
        columns.sort_unstable();
        if !columns.is_sorted_by(|a, b| a < b) {
            bail!(DUPLICATE_COLUMN, "duplicate column name in statistics definition");
        }
        let mut types =
            columns.iter().map(|&at| table.columns[at].ty).chain(exprs.iter().map(|expr| expr.ty));
        if columns.len() + exprs.len() > 1
            && let Some(ty) = types.find(|&ty| !Type::is_ordered(ty))
        {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "type {ty} cannot be used in statistics because it has no default btree operator class"
            );
        }
        Ok((columns, sources))
    }

    /// Stores a new object for the current role. One that has no name gets the first free one like `t_a_b_stat`.
    pub(super) fn add_statistics(
        self,
        table: &Relation,
        mut object: StatisticsObject,
        if_not_exists: bool,
    ) -> Result<()> {
        object.oid = self.catalog.new_oid()?;
        object.access = Access::of(self.context.auth().use_role(self.context.auth().role())?);
        if !object.name.is_empty() {
            return self.store_statistics(&object, if_not_exists);
        }
        let columns = object.columns.iter().map(|&at| table.columns[at].name.as_str());
        let keys =
            Vec::from_iter(columns.chain(object.expressions.iter().map(|_| "expr"))).join("_");
        for attempt in 0.. {
            object.name = default_name(&table.name, &[&keys], "stat", attempt);
            if self.catalog.add_statistics_object(&object)? {
                break;
            }
        }
        Ok(())
    }

    fn store_statistics(self, object: &StatisticsObject, if_not_exists: bool) -> Result<()> {
        if self.catalog.add_statistics_object(object)? {
            return Ok(());
        }
        self.skip_if(
            if_not_exists,
            err!(DUPLICATE_OBJECT, "statistics object \"{}\" already exists", object.name),
        )
    }

    fn alter_statistics(self, old: StatisticsObject, change: &StatisticsChange) -> Result<()> {
        let mut new = old.clone();
        match change {
            StatisticsChange::SetOwner(owner) => {
                return self.change_owner(&OwnedObject::of_statistics(old), self.role(owner)?);
            }
            StatisticsChange::SetTarget(target) => new.target = *target,
            StatisticsChange::Rename(name) => new.name.clone_from(name),
            StatisticsChange::SetSchema(schema) => {
                new.schema = self.catalog.creation_schema(&Name {
                    schema: Some(schema.clone()),
                    name: old.name.clone(),
                })?
            }
        }
        self.catalog.remove_statistics_object(&old)?;
        self.store_statistics(&new, false)
    }

    fn open_or_skip(self, name: &Name, if_exists: bool) -> Result<Option<StatisticsObject>> {
        match self.open_statistics(name) {
            Err(error)
                if [SqlState::UNDEFINED_OBJECT, SqlState::INVALID_SCHEMA_NAME]
                    .contains(&error.code) =>
            {
                self.skip_if(if_exists, error).map(|()| None)
            }
            found => found.map(Some),
        }
    }

    /// Finds and locks an object, which must exist and belong to the current role.
    pub(super) fn open_statistics(self, name: &Name) -> Result<StatisticsObject> {
        let missing =
            || -> Error { err!(UNDEFINED_OBJECT, "statistics object \"{name}\" does not exist") };
        let found = self.catalog.find_statistics_object(name)?.ok_or_else(missing)?;
        self.context.auth().require_owner(&found.access, "statistics object", &found.name)?;
        self.lock_statistics(found.oid)?.ok_or_else(missing)
    }

    pub(super) fn lock_statistics(self, oid: Oid) -> Result<Option<StatisticsObject>> {
        self.catalog.lock_oid(oid, LOCK, Wait::Block)?;
        self.catalog.statistics_object(oid)
    }
}
