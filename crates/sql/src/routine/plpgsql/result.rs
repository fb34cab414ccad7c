//! Making a function's result from what RETURN gives, or from its output parameters.

use std::sync::Arc;

use tarn_bind::code::{Query, SqlId, SqlRole};
use tarn_catalog::Function;
use tarn_types::{Error, Field, Record, Result, Type, Value, bail, err};

use super::position::Stage;
use super::variable::{Declared, convert};
use super::{Frame, Typed};
use crate::exec::Returned;
use crate::transaction::Context;

/// Fails with `message` unless the fields have the types wanted.
pub(super) fn check_structure<'f>(
    given: impl Iterator<Item = &'f Field>,
    wanted: &[Field],
    message: &str,
) -> Result<()> {
    let given: Vec<_> = given.map(|field| field.ty).collect();
    let differing =
        (1..).zip(given.iter().zip(wanted)).find(|(_, (ty, field))| !ty.is_version_of(field.ty));
    let detail = match differing {
        Some((number, (ty, field))) => format!(
            "Returned type {ty} does not match expected type {} in column \"{}\" (position {number}).",
            field.ty, field.name
        ),
        None if given.len() == wanted.len() => return Ok(()),
        None => format!(
            "Number of returned columns ({}) does not match expected column count ({}).",
            given.len(),
            wanted.len()
        ),
    };
    Err(err!(DATATYPE_MISMATCH, "{message}").with_detail(detail))
}

/// Converts the columns of a row to the function's results.
fn as_results(
    context: &Arc<Context>,
    function: &Function,
    columns: impl Iterator<Item = Typed>,
) -> Result<Vec<Value>> {
    let declared = |at: usize| Declared {
        domain: function.result_domain(at),
        ..function.results[at].1.into()
    };
    columns.enumerate().map(|(at, column)| convert(context, column, declared(at))).collect()
}

/// Returns the type of a function's result, unless it has a result for each of several columns.
fn only_result(function: &Function) -> Option<Type> {
    match function.results[..] {
        [(_, ty)] if function.row_type.is_none() => Some(ty),
        _ => None,
    }
}

impl Frame<'_> {
    pub(super) fn result(&mut self, returned: Option<Typed>) -> Result<Returned> {
        self.position.move_to(0, Stage::Other(""));
        if let Some(rows) = self.rows.take() {
            return Ok(Returned::Set(rows));
        }
        Ok(Returned::Row(match returned {
            _ if !self.code.outputs.is_empty() => Some(self.outputs()?),
            _ if self.function.returns_void() => Some(vec![Value::text("")]),
            Some(value) => {
                let stage = Stage::Other("while casting return value to function's return type");
                self.position.move_to(0, stage);
                self.row_of(value)?
            }
            None => bail!(
                FUNCTION_EXECUTED_NO_RETURN_STATEMENT,
                "control reached end of function without RETURN"
            ),
        }))
    }

    fn outputs(&self) -> Result<Vec<Value>> {
        self.code.outputs.iter().map(|&variable| self.declared_value(variable)).collect()
    }

    /// Returns the results that a value stands for, or `None` for a table's row that is null.
    fn row_of(&self, (value, ty): Typed) -> Result<Option<Vec<Value>>> {
        const MISMATCH: &str = "returned record type does not match expected record type";
        let only = only_result(self.function);
        if only.is_none_or(Type::is_row) && !value.is_null() && !ty.is_row() {
            bail!(
                DATATYPE_MISMATCH,
                "cannot return non-composite value from function returning composite type"
            );
        }
        let columns = match (&value, only) {
            (Value::Record(record), None) => {
                let wanted: Vec<_> = self.function.result_fields().collect();
                check_structure(record.iter_as(ty)?.map(|(field, _)| field), &wanted, MISMATCH)?;
                record.iter_as(ty)?.map(|(field, value)| (value.clone(), field.ty)).collect()
            }
            (_, None) => return Ok(None),
            (Value::Record(record), Some(wanted))
                if !ty.is_version_of(wanted)
                    && let Some(composite) = wanted.as_composite() =>
            {
                check_structure(
                    record.iter_as(ty)?.map(|(field, _)| field),
                    &composite.fields,
                    MISMATCH,
                )?;
                vec![(value, ty)]
            }
            _ => vec![(value, ty)],
        };
        as_results(self.context(), self.function, columns.into_iter()).map(Some)
    }

    pub(super) fn return_next(&mut self, value: Option<SqlId>) -> Result<()> {
        let row = match value {
            Some(value) => {
                let value = self.eval(value)?;
                self.row_of(value)?
                    .unwrap_or_else(|| vec![Value::Null; self.function.results.len()])
            }
            None => self.outputs()?,
        };
        self.rows.as_mut().ok_or_else(no_set)?.push(row)
    }

    pub(super) fn return_query(&mut self, query: &Query) -> Result<()> {
        let ready = self.ready(query, SqlRole::Statement)?;
        let Some(ready) = ready.filter(|ready| ready.plan.columns.is_some()) else {
            bail!(SYNTAX_ERROR, "query does not return tuples");
        };
        let function = self.function;
        let fields = ready.plan.fields.clone();
        // The columns stand for the fields of a result that is a row.
        let row_type = only_result(function).filter(|ty| ty.is_row());
        let wanted = match row_type.map(Type::as_composite) {
            Some(Some(composite)) => composite.fields.clone(),
            Some(None) => fields.clone(),
            None => function.result_fields().collect(),
        };
        check_structure(
            fields.iter(),
            &wanted,
            "structure of query does not match function result type",
        )?;
        let context = self.context().clone();
        let mut rows = self.rows.take().ok_or_else(no_set)?;
        let before = rows.len();
        let outcome = self.run(ready, u64::MAX, &mut |row| {
            rows.push(if row_type.is_some() {
                let record = Record::new(fields.clone(), row.to_vec())?;
                as_results(&context, function, [(record.into(), Type::RECORD)].into_iter())?
            } else {
                as_results(
                    &context,
                    function,
                    row.iter().cloned().zip(fields.iter().map(|field| field.ty)),
                )?
            })
        });
        let count = (rows.len() - before) as u64;
        self.rows = Some(rows);
        outcome?;
        self.row_count = count;
        self.set_found(count > 0);
        Ok(())
    }
}

fn no_set() -> Error {
    Error::internal("the function returns no set")
}
