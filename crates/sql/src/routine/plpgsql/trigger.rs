//! Running a trigger's function.

use std::sync::Arc;

use tarn_bind::code::{Shape, TriggerVariable};
use tarn_catalog::{Function, IntoSql, Relation};
use tarn_types::{Array, Dimension, Field, Record, Result, Value, bail};

use super::position::Stage;
use super::result::check_structure;
use super::{Frame, Typed, compile};
use crate::exec::TriggerCall;
use crate::transaction::{CompiledCode, Context, Work};

pub(in crate::routine) fn run_trigger(
    context: &Arc<Context>,
    function: &Arc<Function>,
    call: &TriggerCall,
) -> Result<Option<Vec<Value>>> {
    let trigger = call.transition.map(|names| names.trigger);
    let compiled = context.trigger_code(function.oid, call.relation.oid, trigger, || {
        // The caller may hold a definition that has been replaced, which later calls must not get.
        let newest = context.catalog().callable(function.oid, function.schema, &function.name)?;
        let compiled = compile(
            context,
            newest.as_ref().unwrap_or(function),
            row_shape(context, call.relation)?,
        )?;
        Ok(Arc::new(CompiledCode { transition: call.transition.cloned(), ..compiled }))
    })?;
    let view =
        call.view.map_or_else(|| context.transaction.view(false).sql(), |view| Ok(view.clone()))?;
    let _work = context.during(Work::Trigger { table: call.relation.oid });
    let mut frame = Frame::new(context, view, function, &compiled, None);
    frame.fire(call).map_err(|error| frame.position.locate(error))
}

fn row_shape(context: &Context, relation: &Relation) -> Result<Shape> {
    let field =
        |(_, column): (usize, &tarn_catalog::Attribute)| Field::new(&column.name, column.ty);
    let fields: Arc<[Field]> = relation.live_columns().map(field).collect();
    let row_type =
        context.catalog().user_type(relation.oid)?.map(|found| found.column()).transpose()?;
    let typed = row_type.map(|column| Shape::Type(column.ty));
    Ok(typed.filter(|shape| shape.fields() == Some(&fields)).unwrap_or(Shape::Fields(fields)))
}

impl Frame<'_> {
    fn fire(&mut self, call: &TriggerCall) -> Result<Option<Vec<Value>>> {
        for &(meaning, variable) in &self.code.trigger_variables {
            if let TriggerVariable::New | TriggerVariable::Old = meaning {
                self.shapes[variable.0] = self.compiled.row.clone();
            }
            self.replace(variable, self.trigger_value(meaning, call)?)?;
        }
        let returned = self.run_body()?;
        self.position
            .move_to(0, Stage::Other(if returned.is_some() { "during function exit" } else { "" }));
        match returned {
            Some(row) => self.stored_row(row, call.relation),
            None => bail!(
                FUNCTION_EXECUTED_NO_RETURN_STATEMENT,
                "control reached end of trigger procedure without RETURN"
            ),
        }
    }

    fn trigger_value(&self, meaning: TriggerVariable, call: &TriggerCall) -> Result<Value> {
        let relation = call.relation;
        let record = |row: Option<&[Value]>| -> Result<Value> {
            let Some(row) = row else { return Ok(Value::Null) };
            let values =
                relation.live_columns().map(|(position, _)| row[position].clone()).collect();
            Ok(match &self.compiled.row {
                Shape::Fields(fields) => Record::new(fields.clone(), values)?.into(),
                _ => Record::composite(values)?.into(),
            })
        };
        Ok(match meaning {
            TriggerVariable::New => record(call.new)?,
            TriggerVariable::Old => record(call.old)?,
            TriggerVariable::Name => Value::text(call.name),
            TriggerVariable::When => Value::text(call.when),
            TriggerVariable::Level => Value::text(call.level),
            TriggerVariable::Operation => Value::text(call.operation),
            TriggerVariable::TableOid => relation.oid.into(),
            TriggerVariable::TableName => Value::text(&relation.name),
            TriggerVariable::TableSchema => Value::text(
                &self.context().catalog().schema_name(relation.schema)?.unwrap_or_default(),
            ),
            TriggerVariable::ArgumentCount => Value::Int(call.arguments.len() as i64),
            TriggerVariable::Arguments if call.arguments.is_empty() => Value::Null,
            TriggerVariable::Arguments => {
                let dimension = Dimension { lower: 0, length: call.arguments.len() as i32 };
                let elements = call.arguments.iter().map(|argument| Value::text(argument));
                Array::new(vec![dimension], elements.collect())?.into()
            }
        })
    }

    /// Puts the fields of a returned record at the positions of the relation's columns.
    fn stored_row(&self, (value, ty): Typed, relation: &Relation) -> Result<Option<Vec<Value>>> {
        let record = match &value {
            Value::Null => return Ok(None),
            Value::Record(record) => record,
            _ => bail!(
                DATATYPE_MISMATCH,
                "cannot return non-composite value from function returning composite type"
            ),
        };
        let is_own_type = self.compiled.row == Shape::Type(ty);
        if !is_own_type {
            check_structure(
                record.iter_as(ty)?.map(|(field, _)| field),
                self.compiled.row.fields().map_or(&[], |fields| fields),
                "returned row structure does not match the structure of the triggering table",
            )?;
        }
        let mut row = vec![Value::Null; relation.columns.len()];
        for ((position, column), (field, value)) in relation.live_columns().zip(record.iter_as(ty)?)
        {
            row[position] = match is_own_type {
                true => value.clone(),
                false => super::variable::convert(
                    self.context(),
                    (value.clone(), field.ty),
                    column.into(),
                )?,
            };
        }
        Ok(Some(row))
    }
}
