//! Storing values in variables, and converting them to the variables' types.

use crate::exec::{Execution, Running};
use std::sync::Arc;

use tarn_bind::code::{Place, Shape, VariableId};
use tarn_catalog::{Attribute, Budget, IntoSql, Oid};
use tarn_types::{Cast, Coercion, Field, Member, Record, Result, Type, Value, bail, err};

use super::{Frame, Typed};
use crate::table::DomainTest;
use crate::transaction::Context;

/// The type that a value is to have.
#[derive(Clone, Copy)]
pub(super) struct Declared {
    pub ty: Type,
    pub typmod: i32,
    pub domain: Option<Oid>,
}

impl From<Type> for Declared {
    fn from(ty: Type) -> Declared {
        Declared { ty, typmod: -1, domain: None }
    }
}

impl From<&Attribute> for Declared {
    fn from(&Attribute { ty, typmod, domain, .. }: &Attribute) -> Declared {
        Declared { ty, typmod, domain }
    }
}

impl From<&Member> for Declared {
    fn from(member: &Member) -> Declared {
        Declared { ty: member.ty, typmod: member.typmod, domain: member.domain.map(Oid) }
    }
}

/// Converts by an assignment cast, or else by way of text.
pub(super) fn convert(context: &Arc<Context>, (value, from): Typed, to: Declared) -> Result<Value> {
    let value = match &value {
        _ if from == to.ty || value.is_null() => value,
        _ if let Some(program) = tarn_bind::assignment_cast(&**context, from, to.ty)? => {
            let view = context.transaction.view(false).sql()?;
            let mut row = Vec::new();
            Running::new(Execution::new(context.clone(), view, program, vec![value]))
                .next(&mut row)?;
            row.pop().unwrap_or_default()
        }
        Value::Record(record) if to.ty.is_composite() && !from.is_version_of(to.ty) => {
            let columns = record.iter_as(from)?.map(|(field, value)| (value.clone(), field.ty));
            composite_of(context, columns, to.ty)?
        }
        _ => match Cast::find(from, to.ty, Coercion::Assignment) {
            Some(cast) => cast.apply(value, &**context)?,
            None => to.ty.parse_for(&from.to_text(&value, &**context)?, to.typmod, &**context)?,
        },
    };
    let is_free = to.typmod < 0 || value.is_null();
    let value = if is_free { value } else { to.ty.apply_typmod(value, to.typmod, false)? };
    if let Some(domain) = to.domain {
        DomainTest::new(context, domain)?.check(&value)?;
    }
    Ok(value)
}

/// Fills the members of a composite type in turn. Those that are left over are null.
fn composite_of(
    context: &Arc<Context>,
    mut columns: impl Iterator<Item = Typed>,
    ty: Type,
) -> Result<Value> {
    let members = ty.as_composite().map_or(&[][..], |composite| &composite.members);
    let fill = |member: &Member| {
        convert(context, columns.next().unwrap_or((Value::Null, member.ty)), member.into())
    };
    Ok(Record::composite(members.iter().map(fill).collect::<Result<_>>()?)?.into())
}

impl Frame<'_> {
    pub(super) fn value(&self, variable: VariableId) -> &Value {
        &self.evaluator.parameters[variable.0]
    }

    /// Returns a variable's type, with the changes that the code has made to it.
    pub(super) fn declared(&self, variable: VariableId) -> Declared {
        let declared = Declared::from(&self.code.variables[variable.0].column);
        match self.shapes[variable.0] {
            Shape::Type(ty) if declared.ty != Type::RECORD => Declared { ty, ..declared },
            _ => declared,
        }
    }

    /// Brings the variables of users' types up to date, after a statement that may have altered those.
    pub(super) fn follow_altered_types(&mut self) -> Result<()> {
        for variable in (0..self.shapes.len()).map(VariableId) {
            let old = self.declared(variable).ty;
            if !old.is_built_in()
                && let Some(new) = self.context().catalog().type_with(Oid(old.oid()))?
                && new != old
            {
                let value =
                    convert(self.context(), (self.value(variable).clone(), old), new.into())?;
                self.shapes[variable.0] = Shape::Type(new);
                self.replace(variable, value)?;
            }
        }
        Ok(())
    }

    pub(super) fn set_found(&mut self, found: bool) {
        self.evaluator.parameters[self.code.found.0] = Value::Bool(found);
    }

    /// Stores a value that has the variable's type, or any value in a record.
    pub(super) fn store_as_is(&mut self, variable: VariableId, (value, ty): Typed) -> Result<()> {
        if self.code.variables[variable.0].column.ty == Type::RECORD {
            self.shapes[variable.0] = match &value {
                Value::Record(record) if ty == Type::RECORD => match &self.shapes[variable.0] {
                    Shape::Fields(known) if **known == *record.fields() => {
                        Shape::Fields(known.clone())
                    }
                    _ => Shape::Fields(record.fields().into()),
                },
                _ if ty == Type::RECORD => Shape::Unassigned,
                _ => Shape::Type(ty),
            };
        }
        self.replace(variable, value)
    }

    /// Changes a variable's value, and leaves its shape.
    pub(super) fn replace(&mut self, variable: VariableId, value: Value) -> Result<()> {
        let bytes = value.heap_bytes();
        if !self.held.is_empty() || bytes >= Budget::STEP_BYTES {
            self.hold(variable, bytes)?;
        }
        self.evaluator.parameters[variable.0] = value;
        Ok(())
    }

    pub(super) fn assign(&mut self, place: &Place, value: Typed) -> Result<()> {
        match &place.field {
            Some(field) => self.assign_field(place.variable, field, value),
            None => self.assign_whole(place.variable, value),
        }
    }

    pub(super) fn assign_whole(&mut self, variable: VariableId, (value, ty): Typed) -> Result<()> {
        let column = &self.code.variables[variable.0].column;
        if column.not_null && value.is_null() {
            bail!(
                NULL_VALUE_NOT_ALLOWED,
                "null value cannot be assigned to variable \"{}\" declared NOT NULL",
                column.name
            );
        }
        match column.ty {
            Type::RECORD if value.is_null() => self.store_as_is(variable, (value, Type::RECORD)),
            Type::RECORD if ty.is_row() => self.store_as_is(variable, (value, ty)),
            Type::RECORD => {
                bail!(DATATYPE_MISMATCH, "cannot assign non-composite value to a record variable")
            }
            _ => self
                .replace(variable, convert(self.context(), (value, ty), self.declared(variable))?),
        }
    }

    fn assign_field(&mut self, id: VariableId, name: &str, value: Typed) -> Result<()> {
        let variable = &self.code.variables[id.0];
        let shape = match variable.column.ty {
            Type::RECORD => self.shapes[id.0].clone(),
            _ => Shape::Type(self.declared(id).ty),
        };
        let fields = shape.fields().ok_or_else(|| variable.unassigned())?;
        let position = fields.iter().position(|field| field.name == name);
        let position = position.ok_or_else(|| variable.lacks(name))?;
        let mut values = match self.value(id) {
            Value::Record(record) => record.values().to_vec(),
            _ => vec![Value::Null; fields.len()],
        };
        let row: Value = if let Shape::Type(ty) = shape
            && let Some(composite) = ty.as_composite()
        {
            values[position] =
                convert(self.context(), value, (&composite.members[position]).into())?;
            Record::composite(values)?.into()
        } else {
            values[position] = convert(self.context(), value, fields[position].ty.into())?;
            Record::new(fields.clone(), values)?.into()
        };
        let declared = self.declared(id);
        self.replace(id, convert(self.context(), (row, declared.ty), declared)?)
    }

    /// Assigns a row to one variable that has fields, or its columns to a list of places. With no row,
    /// all columns are null.
    pub(super) fn assign_row(
        &mut self,
        targets: &[Place],
        fields: &Arc<[Field]>,
        row: Option<Vec<Value>>,
    ) -> Result<()> {
        let row = row.unwrap_or_else(|| vec![Value::Null; fields.len()]);
        let whole = self.row_variable(targets);
        if let Some((variable, Type::RECORD)) = whole {
            self.shapes[variable.0] = Shape::Fields(fields.clone());
            return self.replace(variable, Record::new(fields.clone(), row)?.into());
        }
        let composite = whole.and_then(|(_, ty)| ty.as_composite());
        if row.len() != composite.map_or(targets.len(), |composite| composite.members.len()) {
            let finding = || {
                err!(
                    DATATYPE_MISMATCH,
                    "number of source and target fields in assignment does not match"
                )
            };
            self.context().report_extra("strict_multi_assignment", finding)?;
        }
        let mut columns = row.into_iter().zip(fields.iter().map(|field| field.ty));
        if let Some((variable, ty)) = whole {
            return self.assign_whole(variable, (composite_of(self.context(), columns, ty)?, ty));
        }
        let mut next = || columns.next().unwrap_or((Value::Null, Type::TEXT));
        targets.iter().try_for_each(|place| self.assign(place, next()))
    }

    /// Returns the only target and its type, if it is a variable that has fields.
    pub(super) fn row_variable(&self, targets: &[Place]) -> Option<(VariableId, Type)> {
        let &[Place { variable, field: None }] = targets else { return None };
        Some((variable, self.declared(variable).ty)).filter(|(_, ty)| ty.is_row())
    }

    /// Returns a variable's value as one of its declared type.
    pub(super) fn declared_value(&self, variable: VariableId) -> Result<Value> {
        let value = self.value(variable).clone();
        match self.shapes[variable.0] {
            Shape::Type(ty) => convert(
                self.context(),
                (value, ty),
                (&self.code.variables[variable.0].column).into(),
            ),
            _ => Ok(value),
        }
    }
}
