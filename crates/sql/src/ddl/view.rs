//! CREATE VIEW.

use tarn_bind::NewRelation;
use tarn_bind::ViewOptions;
use tarn_catalog::Dependency;
use tarn_catalog::Oid;
use tarn_catalog::{
    Attribute, Name, OnCommit, Persistence, Relation, RelationKind, Requirement, StoredSql,
};
use tarn_mvcc::{LockMode, Wait};
use tarn_types::{Result, bail, err};

use super::DdlExecutor;

impl DdlExecutor<'_> {
    pub(super) fn create_view(
        self,
        new: &NewRelation,
        columns: &[Attribute],
        (query, options): (&StoredSql, ViewOptions),
        replace: bool,
    ) -> Result<()> {
        let mut new = NewRelation {
            name: new.name.clone(),
            lake: None,
            parameters: Default::default(),
            ..*new
        };
        for object in &query.depends_on {
            let is_temporary =
                self.catalog.table(object.owner())?.is_some_and(|table| table.is_temporary());
            if is_temporary && new.persistence == Persistence::Permanent {
                new.persistence = Persistence::Temporary(OnCommit::PreserveRows);
                let notice = err!(
                    SUCCESSFUL_COMPLETION,
                    "view \"{}\" will be a temporary view",
                    new.name.name
                );
                self.context.connection.notice(notice);
            }
        }
        let body = options.body(query.clone());
        if replace {
            let schema = self.catalog.schema_name(self.schema_for(&new)?)?;
            let name = Name { schema: schema.as_deref().map(str::to_owned), ..new.name.clone() };
            if let Some(old) = self.catalog.lock_for(
                &name,
                LockMode::AccessExclusive,
                Wait::Block,
                Requirement::Ownership,
            )? {
                let oid = old.require(RelationKind::View)?.oid;
                self.require_unused("CREATE OR REPLACE VIEW", oid, &name.name)?;
                let view = self.catalog.table_for_update(oid)?;
                let is_longer = columns.len() > view.columns.len();
                let replace = || self.put_view(Relation { body, alias_of: None, ..view }, columns);
                if !is_longer {
                    return replace();
                }
                self.require_unnamed(oid, &[Dependency::Fields(oid)], &|_| false)?;
                return self.reshape(oid, replace);
            }
        }
        self.new_relation(&new, body)?.map_or(Ok(()), |view| self.put_view(view, columns))
    }

    pub(super) fn change_view_options(self, oid: Oid, options: ViewOptions) -> Result<()> {
        let mut view = self.catalog.table_for_update(oid)?;
        options.apply_to(&mut view.body);
        let columns = view.columns.clone();
        self.put_view(view, &columns)
    }

    fn put_view(self, mut view: Relation, columns: &[Attribute]) -> Result<()> {
        extend_columns(&mut view, columns)?;
        self.catalog.put_table(&view)?;
        if view.is_cached()
            && let Some(impurity) = tarn_bind::view_impurity(&**self.context, &view)?
        {
            return Err(err!(INVALID_OBJECT_DEFINITION, "a cached view cannot use {impurity}")
                .with_detail("Its result must depend on nothing but its tables."));
        }
        let is_checked = view.check_option().is_some();
        if is_checked && !tarn_bind::takes_new_rows(&**self.context, &view.into())? {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "WITH CHECK OPTION is supported only on automatically updatable views"
            );
        }
        Ok(())
    }
}

/// What depends on a view relies on the columns that it has.
fn extend_columns(view: &mut Relation, columns: &[Attribute]) -> Result<()> {
    let Some(added) = columns.get(view.columns.len()..) else {
        bail!(INVALID_TABLE_DEFINITION, "cannot drop columns from view");
    };
    for (old, new) in view.columns.iter().zip(columns) {
        let name = &old.name;
        if *name != new.name {
            let error = err!(
                INVALID_TABLE_DEFINITION,
                "cannot change name of view column \"{name}\" to \"{}\"",
                new.name
            );
            return Err(error.with_hint(
                "Use ALTER VIEW ... RENAME COLUMN ... to change name of view column instead.",
            ));
        }
        if (old.type_oid(), old.typmod) != (new.type_oid(), new.typmod) {
            let [from, to] = [old, new].map(|column| column.ty.format(column.typmod));
            bail!(
                INVALID_TABLE_DEFINITION,
                "cannot change data type of view column \"{name}\" from {from} to {to}"
            );
        }
        if old.collation != new.collation {
            bail!(INVALID_TABLE_DEFINITION, "cannot change collation of view column \"{name}\"");
        }
    }
    added.iter().try_for_each(|column| view.push_column(column.clone()).map(drop))
}
