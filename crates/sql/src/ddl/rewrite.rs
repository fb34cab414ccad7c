//! Changing the types of columns, and writing all the rows of a table anew.

use crate::table::wide::{Destination, Purpose, RowEncoder};
use tarn_bind::{Alteration, ExprPurpose, Retype, SequenceOptions};
use tarn_catalog::Oid;
use tarn_catalog::{Attribute, ConstraintKind, Dependency, IndexKey, IntoSql, Relation};
use tarn_mvcc::LockMode;
use tarn_plan::{Expr, Op, Slot};
use tarn_types::{Cast, Coercion, Result, Type, Value, bail, err, quote_identifier};

use super::DdlExecutor;
use super::column::own_column;
use super::foreign_key::check_comparable;
use super::sequence::check_identity_type;
use crate::table::replace_spaces;

impl DdlExecutor<'_> {
    /// Copies the rows that `old` describes to new spaces, with new values in some columns.
    pub(super) fn rewrite(
        self,
        old: &Relation,
        table: &mut Relation,
        changes: &[(usize, Expr)],
    ) -> Result<()> {
        if table.is_lake() {
            return self.convert_lake_table(old, table, changes);
        }
        let transaction = &self.context.transaction;
        replace_spaces(self.context, table, tarn_mvcc::Disposal::Rebuilt)?;
        table.rewrites += 1;
        table.columns.iter_mut().for_each(|column| column.missing.clear());
        let view = transaction.newest_view();
        let mut loader = transaction.loader(&view, table.space);
        let destination = Destination { context: self.context, view: &view, table };
        let mut evaluator = self.evaluator(old)?;
        let mut encoder = RowEncoder::default();
        let dropped: Vec<_> =
            (0..old.columns.len()).filter(|&at| table.columns[at].dropped).collect();
        self.find_row(old, old.live_columns().map(|(position, _)| position), |row, values| {
            let mut new = values.to_vec();
            // Dropped columns at the end are not read.
            new.resize(old.columns.len(), Value::Null);
            for (position, expr) in changes {
                new[*position] = match table.columns[*position].is_generated() {
                    true => evaluator.eval_table_expr(expr, values)?,
                    false => evaluator.eval(expr, values)?,
                };
            }
            dropped.iter().for_each(|&position| new[position] = Value::Null);
            let stored = encoder.encode(destination, &new, Purpose::Load)?;
            loader.push(&row.key(), stored).sql().map(|()| None::<()>)
        })?;
        encoder.finish()?;
        loader.finish().sql()?;
        (0..table.indexes.len()).try_for_each(|position| self.build(table, position))
    }

    /// Changes several types in one pass, so that each USING sees the old values. `found` is the table
    /// as the statement found it: USING may read the columns that have been dropped since.
    pub(super) fn convert_columns(self, found: &Relation, retypes: &[&Retype]) -> Result<()> {
        let oid = found.oid;
        let mut table = self.catalog.table_for_update(oid)?;
        let mut changes = Vec::new();
        let mut old = table.clone();
        for (position, column) in found.live_columns().filter(|(at, _)| table.columns[*at].dropped)
        {
            old.columns[position] = Attribute { missing: column.missing.clone(), ..column.bare() };
        }
        for Retype { column: name, ty, typmod, collation, domain, using } in retypes {
            let position = own_column(&table, name)?;
            if changes.iter().any(|(at, _)| *at == position) {
                bail!(FEATURE_NOT_SUPPORTED, "cannot alter type of column \"{name}\" twice");
            }
            if ty.is_pseudo() {
                bail!(INVALID_TABLE_DEFINITION, "column \"{name}\" has pseudo-type {ty}");
            }
            let column = &mut table.columns[position];
            if column.is_generated() && using.is_some() {
                bail!(
                    INVALID_COLUMN_DEFINITION,
                    "cannot specify USING when altering type of generated column"
                );
            }
            column.ty = *ty;
            column.typmod = *typmod;
            column.collation = *collation;
            column.domain = *domain;
            column.tuning.storage = None;
            column.tuning.compression = None;
            let sql = using.as_deref().map_or(quote_identifier(name), Into::into);
            changes.push((
                position,
                tarn_bind::record_expr(
                    &**self.context,
                    &old,
                    &sql,
                    ExprPurpose::Conversion(column),
                )?
                .1,
            ));
            self.require_no_users(&old, position)?;
            self.retype_default(&old, &old.columns[position], column)?;
        }
        let positions: Vec<_> = changes.iter().map(|(position, _)| *position).collect();
        if let Some(spec) = &mut table.lake {
            spec.types.retain(|position, _| !positions.contains(position));
        }
        self.pin_literals(&mut table)?;
        for object in
            self.catalog.newest().statistics_objects()?.iter().filter(|object| object.table == oid)
        {
            // An expression must still bind, or the object could not be dumped.
            object.expressions.iter().try_for_each(|source| {
                tarn_bind::row_expr(&**self.context, &table, source, ExprPurpose::Statistics)
                    .map(drop)
            })?;
        }
        let table_exprs = self.evaluator(&table)?.table_exprs;
        let mut moves_entries = false;
        let old_exprs = self.evaluator(&self.catalog.table_for_update(oid)?)?.table_exprs;
        for ((index, index_exprs), before) in
            table.indexes.iter_mut().zip(&table_exprs.indexes).zip(&old_exprs.indexes)
        {
            for ((column, key), old_key) in
                index.columns.iter_mut().zip(&index_exprs.keys).zip(&before.keys)
            {
                let order = column.sort_locale();
                // A key keeps only a collation that it was given in place of its own.
                let given =
                    column.collation.filter(|_| column.collation != self.collation_of(old_key));
                column.collation = self.collation_of(key).map(|own| given.unwrap_or(own));
                column.ty = key.ty;
                moves_entries |= order != column.sort_locale();
            }
            self.choose_classes(index)?;
            let mut slots =
                index_exprs.keys.iter().chain(&index_exprs.predicate).flat_map(Expr::slots);
            moves_entries |= (index.is_computed() || index.is_inverted())
                && slots.any(|slot| positions.contains(&slot.0));
        }
        if moves_entries
            || table.is_lake()
            || !changes.iter().all(|(at, expr)| keeps_values(&old, *at, expr))
        {
            self.rewrite(&old, &mut table, &changes)?;
            self.catalog.put_statistics(oid, None)?;
        }
        self.catalog.put_table(&table)
    }

    pub(super) fn revalidate_retyped(self, oid: Oid, retypes: &[&Retype]) -> Result<()> {
        let table = self.catalog.table_for_update(oid)?;
        let positions = retypes.iter().map(|retype| table.column(&retype.column));
        self.revalidate(&table, &positions.collect::<Result<Vec<_>>>()?)
    }

    /// Records the literals of checks and indexes anew. A literal that is compared with a column
    /// gets the column's new type, by this session's settings.
    fn pin_literals(self, table: &mut Relation) -> Result<()> {
        let retyped = table.clone();
        let pin =
            |source, purpose| tarn_bind::pin_literals(&**self.context, &retyped, source, purpose);
        for constraint in &mut table.constraints {
            if let ConstraintKind::Check(source) = &mut constraint.kind {
                pin(source, ExprPurpose::Check)?;
            }
        }
        for index in &mut table.indexes {
            for column in &mut index.columns {
                if let IndexKey::Expression(source) = &mut column.key {
                    pin(source, ExprPurpose::IndexKey)?;
                }
            }
            index
                .predicate
                .iter_mut()
                .try_for_each(|source| pin(source, ExprPurpose::Predicate))?;
        }
        Ok(())
    }

    /// Fails if a view, a function or a generated column uses a column. Only the column's own
    /// expressions, its checks and its indexes can follow a change of type.
    fn require_no_users(self, table: &Relation, position: usize) -> Result<()> {
        let stored = self.catalog.newest();
        let column = Dependency::Column(table.oid, position);
        let mut edges = table.edges();
        edges.extend(stored.dependents(table.oid)?.iter().flat_map(Relation::edges));
        edges.extend(stored.functions()?.iter().flat_map(|function| function.edges()));
        for edge in edges.iter().filter(|edge| edge.on == column && !edge.is_automatic) {
            let user = match edge.object {
                Dependency::Table(_) => "view or rule",
                Dependency::Function(_) => "function or procedure",
                Dependency::Column(..) => "generated column",
                Dependency::Policy(..) => "policy",
                Dependency::Trigger(..) => "trigger definition",
                _ => continue,
            };
            let object = self.catalog.describe(edge.object)?;
            let name = &table.columns[position].name;
            return Err(err!(
                FEATURE_NOT_SUPPORTED,
                "cannot alter type of a column used by a {user}"
            )
            .with_detail(format!("{object} depends on column \"{name}\"")));
        }
        Ok(())
    }

    fn retype_default(self, table: &Relation, old: &Attribute, new: &mut Attribute) -> Result<()> {
        if let Some(sequence) = old.identity_sequence() {
            check_identity_type(new)?;
            self.catalog.lock_table(sequence, Alteration::SEQUENCE_LOCK)?;
            self.alter_sequence(
                sequence,
                &SequenceOptions { ty: Some(new.ty), ..Default::default() },
            )?;
        }
        let Some(source) = new.default.as_mut().filter(|_| !old.is_generated()) else {
            return Ok(());
        };
        let mut from = tarn_bind::row_expr(&**self.context, table, source, ExprPurpose::Bare)?.ty;
        // A quoted default was read as a value of the old type, and keeps that type.
        if from == Type::UNKNOWN {
            let typmod = if old.ty == Type::INTERVAL { old.typmod } else { -1 };
            from = old.ty;
            source.cast_to(old.ty, typmod);
        }
        if from != new.ty && Cast::find(from, new.ty, Coercion::Assignment).is_none() {
            let Attribute { name, ty, .. } = new;
            bail!(
                DATATYPE_MISMATCH,
                "default for column \"{name}\" cannot be cast automatically to type {ty}"
            );
        }
        Ok(())
    }

    /// Checks again the constraints that involve some columns. The table's definition must have
    /// been stored.
    pub(super) fn revalidate(self, table: &Relation, positions: &[usize]) -> Result<()> {
        positions.iter().try_for_each(|&position| self.validate_domain(table, position))?;
        let touches = |columns: &[usize]| columns.iter().any(|at| positions.contains(at));
        let children = self.children(table.oid)?;
        for owner in [table].into_iter().chain(&children) {
            for constraint in &owner.constraints {
                let is_own = owner.oid == table.oid;
                let is_involved = match &constraint.kind {
                    ConstraintKind::NotNull(position) => is_own && positions.contains(position),
                    ConstraintKind::Check(source) => {
                        is_own && source.columns_of(table.oid).any(|at| touches(&[at]))
                    }
                    ConstraintKind::Key(_) | ConstraintKind::Trigger(_) => false,
                    ConstraintKind::ForeignKey(key) => {
                        (is_own && touches(&key.columns))
                            || (key.parent == table.oid && touches(&key.parent_columns))
                    }
                };
                if is_involved && let Some(key) = constraint.foreign_key() {
                    self.catalog.lock_table(owner.oid, LockMode::AccessExclusive)?;
                    if let Some(parent) = self.lock_referenced(key, LockMode::AccessExclusive)? {
                        check_comparable(&constraint.name, owner, key, &parent)?;
                    }
                }
                if is_involved && constraint.is_valid() {
                    self.validate(owner, constraint)?;
                }
            }
        }
        Ok(())
    }
}

/// Returns whether a conversion leaves every stored value of a column as it is.
fn keeps_values(table: &Relation, position: usize, conversion: &Expr) -> bool {
    let old = &table.columns[position];
    match (&conversion.op, &conversion.args[..]) {
        (Op::Fit { ty: Type::VARCHAR, typmod, .. }, [value]) => {
            old.ty == Type::VARCHAR
                && (0..=*typmod).contains(&old.typmod)
                && keeps_values(table, position, value)
        }
        _ => conversion.as_slot() == Some(Slot(position)),
    }
}
