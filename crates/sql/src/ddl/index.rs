//! Making and building indexes, and the keys that they enforce.

use super::index_method::check_method;
use super::partition_bound::check_covers_key;
use tarn_bind::TableName;
use tarn_bind::{ExprPurpose, IndexSpec, KeySpec};
use tarn_catalog::Collation;
use tarn_catalog::{
    Constraint, ConstraintKind, Index, IndexColumn, IndexKey, IndexKind, IntoSql, NameEntry, Oid,
    Privileges, Relation, RelationRef, Requirement, Timing, cannot_enforce, is_system_column,
};
use tarn_mvcc::View;
use tarn_mvcc::{Error as EngineError, LockMode, SpaceId};
use tarn_plan::Derivation;
use tarn_plan::Expr;
use tarn_plan::Slot;
use tarn_types::{Error, Result, bail, err, key};

use super::DdlExecutor;
use super::relation::name_taken;
use crate::table::{Entries, about_constraint};

const INDEX_COLUMNS_MAX: usize = 32;

impl DdlExecutor<'_> {
    pub(super) fn create_index(
        self,
        TableName { name: table, is_only }: &TableName,
        name: Option<&str>,
        if_not_exists: bool,
        spec: &IndexSpec,
        concurrently: bool,
    ) -> Result<()> {
        let mode = if concurrently { LockMode::ShareUpdateExclusive } else { LockMode::Share };
        let table = match self.open_relation(table, mode, Requirement::Ownership)? {
            relation @ (RelationRef::Table(_) | RelationRef::System(_)) => relation.into_rows()?,
            other @ RelationRef::Index(..) => {
                return Err(other.wrong_kind(format!("cannot open relation \"{}\"", table.name)));
            }
            other => {
                return Err(
                    other.wrong_kind(format!("cannot create index on relation \"{}\"", table.name))
                );
            }
        };
        if !table.is_temporary() {
            let schema = self.catalog.schema_name(table.schema)?.unwrap_or_default();
            self.context.auth().require_in_schema(table.schema, &schema, Privileges::CREATE)?;
        }
        self.require_unused("CREATE INDEX", table.oid, &table.name)?;
        let index = self.resolve_index(&table, spec)?;
        if let Some(name) = name.filter(|_| if_not_exists)
            && self.catalog.named(table.schema, name)?.is_some()
        {
            return self.skip_if(true, name_taken(name));
        }
        if concurrently && table.is_partitioned() {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "cannot create index on partitioned table \"{}\" concurrently",
                table.name
            );
        }
        if concurrently && !table.is_lake() {
            let mut draft = Relation::clone(&table);
            let position = self.add_empty_index(&mut draft, index, name, Timing::NotDeferrable)?;
            self.build_concurrently(&[(&draft, vec![position])], LockMode::Share)?;
            // GRANT may have changed the definition meanwhile.
            return self.edit_table(table.oid, |table| {
                table.indexes.extend(draft.indexes.pop());
                Ok(())
            });
        }
        for partition in
            if *is_only { Vec::new() } else { self.catalog.lock_descendants(&table, mode)? }
        {
            self.require_unused("CREATE INDEX", partition.oid, &partition.name)?;
        }
        self.passing_down(table.oid, *is_only, || {
            self.edit_table(table.oid, |table| {
                self.install_index(table, index, name, Timing::NotDeferrable)
            })
        })
    }

    /// Returns an index that has no OID, name or space yet.
    pub(super) fn resolve_index(self, table: &Relation, spec: &IndexSpec) -> Result<Index> {
        if spec.keys.len() + spec.included.len() > INDEX_COLUMNS_MAX {
            bail!(TOO_MANY_COLUMNS, "cannot use more than {INDEX_COLUMNS_MAX} columns in an index");
        }
        let mut columns: Vec<IndexColumn> = Vec::new();
        for key in &spec.keys {
            let column = self.index_column(table, spec, key)?;
            if spec.kind > IndexKind::Unique
                && columns.iter().any(|other| other.position() == column.position())
            {
                let constraint =
                    if spec.kind == IndexKind::PrimaryKey { "primary key" } else { "unique" };
                bail!(
                    DUPLICATE_COLUMN,
                    "column \"{}\" appears twice in {constraint} constraint",
                    key.name
                );
            }
            columns.push(column);
        }
        let record = |sql| {
            Ok::<_, Error>(
                tarn_bind::record_expr(&**self.context, table, sql, ExprPurpose::Predicate)?.0,
            )
        };
        let mut index = Index {
            oid: Oid(0),
            name: String::new(),
            space: SpaceId::ROOT,
            kind: spec.kind,
            columns,
            included: spec
                .included
                .iter()
                .map(|name| position(table, spec.kind, name))
                .collect::<Result<_>>()?,
            predicate: spec.predicate.as_deref().map(record).transpose()?,
            nulls_not_distinct: spec.nulls_not_distinct,
            is_deferrable: false,
            comment: None,
            has_default_formats: true,
            has_short_row_ids: false,
            unicode_tables: None,
            parameters: spec.parameters.clone(),
            method: spec.method,
            exclusion: spec.exclusion.clone(),
            stemmers: None,
            inherited_from: None,
            is_incomplete: false,
        };
        check_method(&index)?;
        self.choose_classes(&mut index).map(|()| index)
    }

    pub(super) fn index_column(
        self,
        table: &Relation,
        index: &IndexSpec,
        spec: &KeySpec,
    ) -> Result<IndexColumn> {
        let column = |at: usize| (IndexKey::Column(at), Expr::column(Slot(at), &table.columns[at]));
        let (key, value) = match &spec.expr {
            None => column(position(table, index.kind, &spec.name)?),
            Some(sql) => {
                let (source, expr) =
                    tarn_bind::record_expr(&**self.context, table, sql, ExprPurpose::IndexKey)?;
                let plain = expr.as_slot().filter(|slot| table.columns[slot.0].ty == expr.ty);
                (plain.map_or(IndexKey::Expression(source), |slot| IndexKey::Column(slot.0)), expr)
            }
        };
        let ty = value.ty;
        if spec.collation.is_none() && matches!(value.collation(), Derivation::Conflict { .. }) {
            bail!(
                INDETERMINATE_COLLATION,
                "could not determine which collation to use for index expression"
            );
        }
        if ty.is_pseudo() {
            bail!(INVALID_TABLE_DEFINITION, "column \"{}\" has pseudo-type {ty}", spec.name);
        }
        if spec.collation.is_some() {
            tarn_bind::require_collatable(ty)?;
        }
        let operator_class = spec
            .operator_class
            .as_ref()
            .map(|class| self.named_class(index.method, class, ty))
            .transpose()?
            .flatten();
        let extension =
            ty.extension().filter(|_| operator_class.as_deref() == Some("citext_pattern_ops"));
        let class_extension = extension.map_or(Ok(None), |name| self.hold_extension(name))?;
        Ok(IndexColumn {
            name: spec.name.clone(),
            key,
            ty,
            order: spec.order,
            operator_class,
            collation: spec.collation.or(self.collation_of(&value)),
            class_parameters: spec.class_parameters.clone(),
            class_extension,
            inversion: None,
        })
    }

    pub(super) fn collation_of(self, key: &Expr) -> Option<Collation> {
        let database = &self.catalog.database().locale;
        Collation::applies_to(key.ty)
            .then(|| key.collation().named().unwrap_or(database.collation()))
    }

    /// Names and builds an index, and adds it with its constraint to a table.
    pub(super) fn install_index(
        self,
        table: &mut Relation,
        index: Index,
        name: Option<&str>,
        timing: Timing,
    ) -> Result<()> {
        let position = self.add_empty_index(table, index, name, timing)?;
        self.build(table, position)?;
        self.add_key(table, position, timing)
    }

    /// Names an index and adds it to a table. Returns its position.
    fn add_empty_index(
        self,
        table: &mut Relation,
        mut index: Index,
        name: Option<&str>,
        timing: Timing,
    ) -> Result<usize> {
        check_one_primary_key(table, index.kind)?;
        check_covers_key(table, &index)?;
        for column in &mut index.columns {
            if let Some(position) = column.position() {
                column.name.clone_from(&table.columns[position].name);
            }
        }
        let included = index.included.iter().map(|&at| table.columns[at].name.as_str());
        let columns: Vec<_> =
            index.columns.iter().map(|column| column.name.as_str()).chain(included).collect();
        let parts = match index.kind {
            IndexKind::PrimaryKey => (&[][..], "pkey"),
            IndexKind::UniqueConstraint => (&columns[..], "key"),
            IndexKind::Plain if index.excludes() => (&columns[..], "excl"),
            IndexKind::Unique | IndexKind::Plain => (&columns[..], "idx"),
        };
        let oid = self.catalog.new_oid()?;
        let name = self.claim_name(table, NameEntry { oid, table: table.oid }, name, parts)?;
        let space = self.context.transaction.create_space_like(table.space).sql()?;
        let is_deferrable = timing != Timing::NotDeferrable;
        index.renew();
        table.indexes.push(Index {
            oid,
            name,
            space,
            is_deferrable,
            inherited_from: None,
            is_incomplete: false,
            ..index
        });
        Ok(table.indexes.len() - 1)
    }

    /// Turns an existing unique index into a key constraint.
    pub(super) fn adopt_index(
        self,
        table: &mut Relation,
        index_name: &str,
        kind: IndexKind,
        name: Option<&str>,
        timing: Timing,
    ) -> Result<()> {
        let Some(position) = table.indexes.iter().position(|index| index.name == index_name) else {
            bail!(UNDEFINED_OBJECT, "index \"{index_name}\" does not exist");
        };
        if table.is_partitioned() {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "ALTER TABLE / ADD CONSTRAINT USING INDEX is not supported on partitioned tables"
            );
        }
        check_one_primary_key(table, kind)?;
        let index = &mut table.indexes[position];
        // A constraint has no syntax for these, so a dump would restore it with another meaning.
        let has_default_order = index.columns.iter().all(|column| {
            let own = column.position().and_then(|position| table.columns[position].collation);
            column.order == key::Order::ASCENDING
                && column.operator_class.is_none()
                && column
                    .collation
                    .is_none_or(|used| used.oid == Collation::oid_for(column.ty, own))
        });
        match index.kind {
            IndexKind::Plain if !index.excludes() => {
                bail!(WRONG_OBJECT_TYPE, "\"{index_name}\" is not a unique index")
            }
            IndexKind::Unique if index.is_computed() || !has_default_order => {
                bail!(
                    WRONG_OBJECT_TYPE,
                    "index \"{index_name}\" is partial, or has an expression, a sort order, a collation or an operator class"
                )
            }
            IndexKind::Unique if timing != Timing::NotDeferrable => {
                return Err(Error::unsupported("a deferrable constraint with USING INDEX"));
            }
            IndexKind::Unique => index.kind = kind,
            _ => bail!(
                OBJECT_NOT_IN_PREREQUISITE_STATE,
                "index \"{index_name}\" is already associated with a constraint"
            ),
        }
        if let Some(name) = name.filter(|name| *name != index_name) {
            self.rename(table, table.indexes[position].oid, name)?;
        }
        self.add_key(table, position, timing)
    }

    /// Adds the constraints that an index stands for, if any.
    fn add_key(self, table: &mut Relation, position: usize, timing: Timing) -> Result<()> {
        let index = table.indexes[position].clone();
        if index.kind == IndexKind::PrimaryKey {
            index.positions().try_for_each(|position| self.add_not_null(table, position, None))?;
        }
        if !index.is_constraint() {
            return Ok(());
        }
        let constraint =
            Constraint::new(self.catalog.new_oid()?, index.name, ConstraintKind::Key(index.oid));
        table.push_constraint(Constraint { timing, ..constraint })
    }

    /// Fills an empty index. The table's lock keeps writers out, so the newest rows are all the rows.
    pub(super) fn build(self, table: &Relation, position: usize) -> Result<()> {
        if table.is_lake() {
            return Err(cannot_enforce(table, "an index, a primary key or a unique constraint"));
        }
        self.build_from(&self.context.transaction.newest_view(), table, position)
    }

    /// Fills an empty index with the rows that a view sees.
    pub(super) fn build_from(self, rows: &View, table: &Relation, position: usize) -> Result<()> {
        if rows.scan_all(table.space).advance().sql()?.is_none() {
            return Ok(());
        }
        let transaction = &self.context.transaction;
        let index = &table.indexes[position];
        // The entries of a deferrable index may repeat. So duplicates are found by building a copy
        // of the index that is not deferrable.
        if index.is_deferrable && !index.excludes() {
            let mut strict = table.clone();
            let space = transaction.create_space().sql()?;
            strict.indexes[position] = Index { space, is_deferrable: false, ..index.clone() };
            self.build_from(rows, &strict, position)?;
            transaction.drop_space(space).sql()?;
        }
        let mut evaluator = self.evaluator(table)?;
        let mut entries = Entries::default();
        let table_exprs = evaluator.table_exprs.clone();
        let index_exprs = &table_exprs.indexes[position];
        let columns = || {
            index_exprs
                .keys
                .iter()
                .chain(&index_exprs.predicate)
                .flat_map(Expr::slots)
                .map(|slot| slot.0)
        };
        let mut loader = transaction.loader(&transaction.newest_view(), index.space);
        let failure = self.context.as_maintainer(table.access.owner, || {
            self.scan_rows(rows, table, columns(), |row, values| {
                evaluator.entries(position, values, row, &mut entries)?;
                Ok(entries.iter().find_map(|(key, value)| loader.push(key, value).err()))
            })
        })?;
        let key = match failure.map_or_else(|| loader.finish(), Err) {
            Err(EngineError::DuplicateKey(key)) => key,
            Ok(()) if index.excludes() => {
                let violation = self.context.as_maintainer(table.access.owner, || {
                    self.scan_rows(rows, table, columns(), |row, values| {
                        evaluator.violation_in_build(position, row, values)
                    })
                })?;
                return violation
                    .map_or(Ok(()), |detail| Err(self.violation_in(table, index, detail)?));
            }
            result => return result.sql(),
        };
        // A key cannot be decoded, so this looks for a row that has the key.

        let shown = self.context.as_maintainer(table.access.owner, || {
            self.scan_rows(rows, table, columns(), |row, values| {
                evaluator.entries(position, values, row, &mut entries)?;
                let has_key = entries.iter().any(|(own, _)| *own == key[..]);
                has_key.then(|| evaluator.show_key(position, values)).transpose()
            })
        })?;
        Err(self.duplicate_in(table, index, shown)?)
    }

    /// The owner may read the row that has the key, but the caller may have only MAINTAIN.
    pub(super) fn duplicate_in(
        self,
        table: &Relation,
        index: &Index,
        key: Option<String>,
    ) -> Result<Error> {
        let may_see = self.context.auth().may_see_all(table)?;
        let mut error = err!(UNIQUE_VIOLATION, "could not create unique index \"{}\"", index.name);
        error.detail = key.filter(|_| may_see).map(|key| format!("Key {key} is duplicated."));
        Ok(about_constraint(error, table, &index.name, self.context))
    }

    fn violation_in(self, table: &Relation, index: &Index, detail: String) -> Result<Error> {
        let may_see = self.context.auth().may_see_all(table)?;
        let mut error =
            err!(EXCLUSION_VIOLATION, "could not create exclusion constraint \"{}\"", index.name);
        error.detail = may_see.then_some(detail);
        Ok(about_constraint(error, table, &index.name, self.context))
    }

    /// Frees the name and the space of an index.
    pub(super) fn discard_index(self, table: &Relation, index: &Index) -> Result<()> {
        self.catalog.free_name(table.schema, &index.name)?;
        self.context
            .transaction
            .drop_index_space(index.space, table.space, tarn_mvcc::Disposal::Dropped)
            .sql()
    }
}

fn position(table: &Relation, kind: IndexKind, name: &str) -> Result<usize> {
    if is_system_column(name) {
        bail!(FEATURE_NOT_SUPPORTED, "index creation on system columns is not supported");
    }
    let place = if kind > IndexKind::Unique { " named in key" } else { "" };
    table
        .find_column(name)
        .ok_or_else(|| err!(UNDEFINED_COLUMN, "column \"{name}\"{place} does not exist"))
}

fn check_one_primary_key(table: &Relation, kind: IndexKind) -> Result<()> {
    if kind == IndexKind::PrimaryKey && table.primary_key().is_some() {
        bail!(
            INVALID_TABLE_DEFINITION,
            "multiple primary keys for table \"{}\" are not allowed",
            table.name
        );
    }
    Ok(())
}
