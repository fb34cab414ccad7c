//! CREATE TABLE in its several forms, and TRUNCATE.

use std::sync::Arc;

use tarn_bind::{Alteration, ConstraintSpec, CreateAs, Element, NewRelation, SequenceOptions};
use tarn_catalog::{
    IntoSql, Name, Oid, Privileges, Relation, RelationBody, Requirement, no_relation_with_oid,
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
        for ((element, model), start) in elements.iter().zip(&models).zip(starts) {
            match (element, model) {
                (Element::Column(spec), _) => self.give_value(&mut table, start, spec)?,
                (Element::Like(like), Some(model)) => {
                    self.copy_parts(&mut table, start, model, like)?
                }
                (Element::Like(_), None) => {}
            }
        }
        self.add_constraints(&mut table, constraints)?;
        // A table without rows meets all its constraints.
        for constraint in table.constraints.iter_mut().filter(|constraint| constraint.is_enforced())
        {
            constraint.enforcement = Default::default();
        }
        self.catalog.put_table(&table)
    }

    pub(super) fn truncate(self, names: &[Name], restart: bool, cascade: bool) -> Result<()> {
        let requirement = Requirement::AnyOf(Privileges::TRUNCATE);
        let open =
            |name| self.open_relation(name, LockMode::AccessExclusive, requirement)?.into_table();
        let mut tables: Vec<_> = names.iter().map(open).collect::<Result<_>>()?;
        let mut next = 0;
        while let Some(table) = tables.get(next).cloned() {
            next += 1;
            self.require_unused("TRUNCATE", table.oid, &table.name)?;
            for child in self.children(table.oid)? {
                if tables.iter().any(|table| table.oid == child.oid) {
                    continue;
                }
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
                tables.extend(self.catalog.lock_table(child.oid, LockMode::AccessExclusive)?);
            }
        }
        for table in tables {
            self.empty(table.oid)?;
            let restart = restart.then(|| self.owned_sequences(table.oid)).transpose()?;
            for sequence in restart.into_iter().flatten() {
                let options = SequenceOptions { restart: Some(None), ..Default::default() };
                self.catalog.lock_table(sequence, Alteration::SEQUENCE_LOCK)?;
                self.context.auth().require(&table, Requirement::Ownership)?;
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
    let mut running = Running::new(start()?);
    let view = context.transaction.view(true).sql()?;
    let executor = DdlExecutor::new(context, &[]);
    let Some(mut table) = executor.new_relation(&create.table, RelationBody::Table)? else {
        return Ok(None);
    };
    let results = running.execution.program.columns.as_deref().unwrap_or_default();
    if create.names.len() > results.len() {
        bail!(SYNTAX_ERROR, "too many column names were specified");
    }
    for column in Column::attributes(results, &create.names) {
        executor.catalog.require_usage(&column)?;
        table.push_column(column)?;
    }
    executor.choose_method(&create.table, &mut table)?;
    executor.catalog.put_table(&table)?;
    if !create.with_data {
        return Ok(None);
    }
    let mut writer = Writer::new(context.clone(), view, Arc::new(table))?;
    let mut row = Vec::new();
    while running.next(&mut row)? {
        writer.load(&row)?;
    }

    writer.finish().map(|()| Some(running.count))
}
