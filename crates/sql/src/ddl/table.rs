//! CREATE TABLE in its several forms, and TRUNCATE.

use super::lake_types::declare_decimals;
use super::partition_bound::check_key_is_given;
use crate::table::DomainTest;
use crate::table::trigger::around_truncate;
use std::sync::Arc;
use tarn_bind::{Partitioning, TableName};
use tarn_plan::Expr;
use tarn_plan::Op;
use tarn_plan::Slot;
use tarn_plan::Step;
use tarn_plan::When;
use tarn_types::Cast;
use tarn_types::Coercion;

use tarn_bind::{Alteration, ConstraintSpec, CreateAs, Element, NewRelation, SequenceOptions};
use tarn_catalog::{
    IntoSql, Oid, Privileges, Relation, RelationBody, Requirement, no_relation_with_oid,
};
use tarn_mvcc::LockMode;
use tarn_plan::Column;
use tarn_types::{Result, bail, err};

use super::DdlExecutor;
use crate::exec::{Execution, Running};
use crate::table::{Writer, access_method};
use crate::transaction::Context;

impl DdlExecutor<'_> {
    pub(super) fn create_table(
        self,
        new: &NewRelation,
        elements: &[Element],
        constraints: &[ConstraintSpec],
        partitioning: &Partitioning,
    ) -> Result<()> {
        // The models of LIKE are opened before the new table's name can hide one of them.
        let models = elements.iter().map(|element| match element {
            Element::Like(like) => self.open_model(like).map(Some),
            Element::Column(_) => Ok(None),
        });
        let models: Vec<_> = models.collect::<Result<_>>()?;
        let Some(mut table) = self.new_relation(new, RelationBody::Table)? else { return Ok(()) };
        let mut starts = Vec::new();
        for (element, model) in elements.iter().zip(&models) {
            starts.push(table.columns.len());
            if let Element::Column(spec) = element {
                table.push_column(spec.attribute.clone())?;
                table.columns[starts[starts.len() - 1]].generation = spec.generation();
            }
            for (_, column) in model.iter().flat_map(|model| model.live_columns()) {
                self.catalog.require_usage(column)?;
                table.push_column(column.bare())?;
            }
        }
        self.choose_method(new, &mut table)?;
        // The table is stored now, since an expression may name the table itself.
        self.catalog.put_table(&table)?;
        self.set_partition_key(&mut table, partitioning)?;
        for ((element, model), start) in elements.iter().zip(&models).zip(starts) {
            match (element, model) {
                (Element::Column(spec), _) => self.give_value(&mut table, start, spec)?,
                (Element::Like(like), Some(model)) => {
                    self.copy_parts(&mut table, start, model, like)?
                }
                (Element::Like(_), None) => {}
            }
        }
        check_key_is_given(&table)?;
        self.add_constraints(&mut table, constraints)?;
        table.assume_valid_constraints();
        self.catalog.put_table(&table)
    }

    pub(super) fn truncate(self, names: &[TableName], restart: bool, cascade: bool) -> Result<()> {
        let requirement = Requirement::AnyOf(Privileges::TRUNCATE);
        let mut tables = Vec::new();
        for TableName { name, is_only } in names {
            let table =
                self.open_relation(name, LockMode::AccessExclusive, requirement)?.into_table()?;
            if *is_only && table.is_partitioned() {
                return Err(err!(WRONG_OBJECT_TYPE, "cannot truncate only a partitioned table").with_hint("Do not specify the ONLY keyword, or use TRUNCATE ONLY on the partitions directly."));
            }
            tables.extend(self.lock_tree(&table, LockMode::AccessExclusive)?);
        }
        let mut next = 0;
        while let Some(table) = tables.get(next).cloned() {
            next += 1;
            self.require_unused("TRUNCATE", table.oid, &table.name)?;
            for (child, _) in self.foreign_keys_into(&table)? {
                let is_listed = tables.iter().any(|table| table.oid == child);
                let Some(child) = self.catalog.table(child)?.filter(|_| !is_listed) else {
                    continue;
                };
                let name = &child.name;
                let parent = &table.name;
                if !cascade {
                    let message = "cannot truncate a table referenced in a foreign key constraint";
                    return Err(err!(FEATURE_NOT_SUPPORTED, "{message}")
                        .with_detail(format!("Table \"{name}\" references \"{parent}\"."))
                        .with_hint(format!("Truncate table \"{name}\" at the same time, or use TRUNCATE ... CASCADE.")));
                }
                self.context.auth().require(&child, requirement)?;
                let notice = err!(SUCCESSFUL_COMPLETION, "truncate cascades to table \"{name}\"");
                self.context.connection.notice(notice);
                if let Some(child) =
                    self.catalog.lock_table(child.oid, LockMode::AccessExclusive)?
                {
                    tables.extend(self.lock_tree(&child, LockMode::AccessExclusive)?);
                }
            }
        }
        around_truncate(self.context, &tables, || self.empty_all(&tables, restart))
    }

    fn empty_all(self, tables: &[Arc<Relation>], restart: bool) -> Result<()> {
        for table in tables {
            self.empty(table.oid)?;
            let restart = restart.then(|| self.owned_sequences(table.oid)).transpose()?;
            for sequence in restart.into_iter().flatten() {
                let options = SequenceOptions { restart: Some(None), ..Default::default() };
                self.catalog.lock_table(sequence, Alteration::SEQUENCE_LOCK)?;
                self.context.auth().require(table, Requirement::Ownership)?;
                self.alter_sequence(sequence, &options)?;
            }
        }
        Ok(())
    }

    pub(super) fn empty(self, oid: Oid) -> Result<()> {
        let table = self.catalog.table(oid)?.ok_or_else(|| no_relation_with_oid(oid))?;
        access_method(&table).truncate(self.context, &table)
    }

    /// Returns the other tables that have a foreign key to `parent`.
    pub(super) fn children(self, parent: Oid) -> Result<Vec<Relation>> {
        let mut children = self.catalog.newest().dependents(parent)?;
        children.retain(|child| child.foreign_keys_to(parent).next().is_some());
        Ok(children)
    }
}

/// Makes the table and fills it from the query that `start` starts. Returns the number of
/// rows, unless the query is not run.
pub(crate) fn create_table_as(
    create: &CreateAs,
    context: &Arc<Context>,
    start: impl FnOnce() -> Result<Execution>,
) -> Result<Option<u64>> {
    context.require_writable("CREATE TABLE AS")?;
    // The query may be bound again as it starts, and must not find the new table then.
    let running = Running::new(start()?);
    let view = context.transaction.view(true).sql()?;
    let executor = DdlExecutor::new(context, &[]);
    let Some(mut table) = executor.new_relation(&create.table, RelationBody::Table)? else {
        return Ok(None);
    };
    let results = running.execution.program.columns.as_deref().unwrap_or_default();
    if create.names.len() > results.len() {
        bail!(SYNTAX_ERROR, "too many column names were specified");
    }
    for mut column in Column::attributes(results, &create.names) {
        column.ty = match column.ty.is_anonymous() {
            true => executor.name_struct(table.schema, &table.name, &column)?,
            false => executor.catalog.refreshed(column.ty)?,
        };
        executor.catalog.require_usage(&column)?;
        table.push_column(column)?;
    }
    executor.choose_method(&create.table, &mut table)?;
    declare_decimals(&mut table, &running.execution.program);
    executor.catalog.put_table(&table)?;
    if !create.with_data {
        return Ok(None);
    }
    load_query(Writer::new(context.clone(), view, Arc::new(table))?, running).map(Some)
}

/// Fills a table with the rows of a query, and returns their number. Rows of the past have the types
/// of their time, so they take today's shape and must meet today's domains.
pub(super) fn load_query(mut writer: Writer, mut running: Running) -> Result<u64> {
    if let Some(rows) = running.load_directly(&mut writer)? {
        return writer.finish().map(|()| rows);
    }
    let program = running.execution.program.clone();
    let is_past =
        |step: &Step| matches!(step, Step::Scan(scan) if !matches!(scan.source.when, When::Now));
    let mut casts = Vec::new();
    let mut domains = Vec::new();
    if program.steps().any(is_past) {
        let results = program.columns.as_deref().unwrap_or_default();
        for (position, (result, column)) in results.iter().zip(&writer.table.columns).enumerate() {
            let types = [result.ty, column.ty];
            if !result.ty.is_built_in() && result.ty != column.ty {
                let cast =
                    Cast::find(result.ty, column.ty, Coercion::Implicit).ok_or_else(|| {
                        err!(DATATYPE_MISMATCH, "type {} has changed since that point", column.ty)
                    })?;
                let value = Expr::slot(Slot(position), result.ty, -1);
                casts.push((position, Expr::new(Op::Cast(cast, types), vec![value], column.ty)));
            }
            if let Some(domain) = column.domain {
                domains.push((position, DomainTest::new(&writer.context, domain)?));
            }
        }
    }
    let mut row = Vec::new();
    while running.next(&mut row)? {
        for (position, cast) in &casts {
            row[*position] = writer.eval(cast, &row)?;
        }
        for (position, test) in domains.iter_mut().filter(|(at, _)| !row[*at].is_null()) {
            test.check(&row[*position])?;
        }
        writer.load(&row)?;
    }
    writer.finish().map(|()| running.count)
}
