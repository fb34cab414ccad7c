//! The statements that the lake runs inside a transaction of its host.

use std::sync::Arc;

use tarn_bind::{Command, Signature};
use tarn_catalog::{Attribute, Dependency, Name, Relation, RelationBody};
use tarn_plan::{Column, Verb, check_stack};
use tarn_types::{Error, Result, Value, err};

use crate::copy::ColumnMapping;
use crate::ddl;
use crate::exec::Running;
use crate::lake::{Host, Rows};
use crate::table::Writer;
use crate::transaction::Prepared;

impl Host {
    pub fn add_schema(&self, name: &str) -> Result<()> {
        ddl::add_lake_schema(&self.context, name)
    }

    /// Gives a table an alias in another schema. Everything but the binder treats the alias as a
    /// view.
    pub fn create_alias(&self, table: &Relation, schema: Option<&str>) -> Result<()> {
        let catalog = self.context.catalog();
        let name = table.name.clone();
        let schema = catalog
            .creation_schema(&Name { schema: schema.map(Into::into), name: name.clone() })?;
        let place = Relation { schema, ..table.clone() };
        self.define(&format!(
            "CREATE VIEW {} AS SELECT * FROM {}",
            self.quoted(&place)?,
            self.quoted(table)?
        ))?;
        let made =
            catalog.named(schema, &name)?.ok_or_else(|| Error::internal("the view is gone"))?;
        let mut alias =
            Relation { alias_of: Some(table.oid), ..catalog.table_for_update(made.oid)? };
        if let RelationBody::View { query, .. } = &mut alias.body {
            // With no record of the columns, the view's `*` stands for whichever columns the table
            // has.
            Arc::make_mut(&mut query.resolutions).layouts.clear();
            query.depends_on = [Dependency::Table(table.oid)].into();
        }
        catalog.put_table(&alias)
    }

    /// Runs one DDL statement.
    pub fn define(&self, sql: &str) -> Result<()> {
        let run = || match &self.prepare(sql)?.last_bound().command {
            Command::Ddl(ddl) => ddl::run(ddl, &self.context, &[]).map(drop),
            _ => Err(Error::internal("the statement defines nothing")),
        };
        run().map_err(without_position)
    }

    /// Starts a user's query, as a command of its own.
    pub fn query(&self, sql: &str) -> Result<(Vec<Attribute>, Rows)> {
        let prepared = self.prepare(sql).map_err(without_position)?;
        let bound = prepared.last_bound();
        let (Command::Query(program), Some(columns)) = (&bound.command, &bound.columns) else {
            return Err(not_a_query());
        };
        if program.verb != Verb::Select
            || program.changes_rows()
            || !prepared.parameter_types.is_empty()
        {
            return Err(not_a_query());
        }
        let mut running = Running::new(prepared.start(&bound, &self.context, Vec::new(), None)?);
        let rows = std::iter::from_fn(move || {
            let mut row = Vec::new();
            running.next(&mut row).map(|found| found.then_some(row)).transpose()
        });
        Ok((Column::attributes(columns, &[]), Box::new(rows)))
    }

    fn prepare(&self, sql: &str) -> Result<Prepared> {
        check_stack()?;
        let [statement] = tarn_bind::parse_counted(sql, &self.context.connection.memory)?
            .try_into()
            .map_err(|_| not_a_query())?;
        Prepared::new(&self.context, statement, Signature::default().executed())
    }

    /// Inserts rows that have a value for each of a table's columns, of the types `given`.
    pub fn load(&self, table: Arc<Relation>, given: &[Attribute], rows: Rows) -> Result<u64> {
        let positions: Vec<_> = table.live_columns().map(|(position, _)| position).collect();
        let mut values = vec![Value::Null; table.columns.len()];
        let mapping = ColumnMapping::new(&table, &positions, given)?;
        let mut writer = Writer::new(self.context.clone(), self.view.clone(), table)?;
        let mut count = 0;
        for row in rows {
            self.context.check()?;
            mapping.apply(row?, &mut values, self.env())?;
            writer.generate(&mut values)?;
            writer.check(&values)?;
            writer.insert(writer.new_row_id()?, &values, &[])?;
            count += 1;
        }
        writer.finish().map(|()| count)
    }
}
fn not_a_query() -> Error {
    err!(INVALID_PARAMETER_VALUE, "the text must be one SELECT statement, which changes nothing")
}

/// Removes an error's position, which would point into a text that the client did not send.
fn without_position(mut error: Error) -> Error {
    error.position = None;
    error
}
