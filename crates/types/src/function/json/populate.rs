//! `json_populate_record` and its kin, which fill the fields of a row from an object.

use super::{convert, name};
use crate::bail;
use crate::error::Result;
use crate::function::{Call, Registry, Rows};
use crate::json::{Document, JsonText};
use crate::ty::{Field, Member, Type as T};
use crate::value::{JsonKind, List, Record, Value};

pub(super) fn register(r: &mut Registry) {
    for ty in [T::JSON, T::JSONB] {
        r.scalar(name(ty, "populate_record"), &[T::ANYELEMENT, ty], T::ANYELEMENT, populate)
            .takes_nulls()
            .stable();
        r.set(name(ty, "populate_recordset"), &[T::ANYELEMENT, ty], T::ANYELEMENT, populate_set)
            .takes_nulls()
            .stable();
    }
    r.scalar("jsonb_populate_record_valid", &[T::ANYELEMENT, T::JSONB], T::BOOL, is_valid)
        .takes_nulls()
        .stable();
}

/// The row that a call fills.
struct Template<'a> {
    call: &'a Call<'a>,
    /// The row whose fields the result has, unless its type gives them.
    model: Option<&'a Record>,
    members: Vec<Member>,
}

impl<'a> Template<'a> {
    /// The binder adds an argument for a column definition list: a record whose values are typmods.
    fn of(call: &'a Call, suffix: &str) -> Result<Template<'a>> {
        let function = || format!("{}_{suffix}", call.types[1]);
        if let Some(row) = call.types[0].as_composite() {
            return Ok(Template { call, model: None, members: row.members.clone() });
        }
        if call.types[0] != T::RECORD {
            bail!(DATATYPE_MISMATCH, "first argument of {} must be a row type", function());
        }
        let (model, has_typmods) = match call.args {
            [Value::Record(base), ..] => (base, false),
            [_, _, Value::Record(columns)] => (columns, true),
            _ => bail!(
                FEATURE_NOT_SUPPORTED,
                "could not determine row type for result of {}",
                function()
            ),
        };
        let member = |(position, (field, value)): (usize, (&Field, &Value))| {
            let typmod = if has_typmods { value.as_int()? as i32 } else { -1 };
            Ok(Member {
                name: field.name.clone(),
                ty: field.ty,
                typmod,
                position,
                domain: None,
                is_collated: false,
            })
        };
        let members = model.iter().enumerate().map(member).collect::<Result<_>>()?;
        Ok(Template { call, model: Some(model), members })
    }

    fn fill<'d>(&self, object: impl Document<'d>) -> Result<Value> {
        let values = convert::members(object, &self.members, &self.call.args[0], self.call.env)?;
        Ok(match self.model {
            Some(model) => model.with_values(values)?,
            None => Record::composite(values)?,
        }
        .into())
    }

    fn fill_each<'d>(&self, array: impl Document<'d>) -> Result<Rows> {
        let ty = self.call.types[1];
        if array.kind() != JsonKind::Array {
            let what = match array.kind() {
                _ if ty == T::JSONB => "a non-array",
                JsonKind::Object => "an object",
                _ => "a scalar",
            };
            bail!(INVALID_PARAMETER_VALUE, "cannot call {ty}_populate_recordset on {what}");
        }
        let mut rows = List::default();
        for item in array.items() {
            self.call.env.check()?;
            let object = item?.value;
            if object.kind() != JsonKind::Object {
                bail!(
                    INVALID_PARAMETER_VALUE,
                    "argument of {ty}_populate_recordset must be an array of objects"
                );
            }
            rows.push(self.fill(object)?)?;
        }
        Ok(rows.rows())
    }
}

fn populate(call: &Call) -> Result<Value> {
    let template = Template::of(call, "populate_record")?;
    match &call.args[1] {
        Value::Null => Ok(call.args[0].clone()),
        Value::Jsonb(tree) => template.fill(&**tree),
        text => template.fill(JsonText::of(text)?),
    }
}

fn populate_set(call: &Call) -> Result<Rows> {
    let template = Template::of(call, "populate_recordset")?;
    match &call.args[1] {
        Value::Null => Ok(List::default().rows()),
        Value::Jsonb(tree) => template.fill_each(&**tree),
        text => template.fill_each(JsonText::of(text)?),
    }
}

/// Only a fault of the data, or a domain's constraint, makes a document invalid.
fn is_valid(call: &Call) -> Result<Value> {
    match populate(call) {
        Err(error) if matches!(&error.code.code()[..2], "22" | "23") => Ok(false.into()),
        result => result.map(|_| true.into()),
    }
}
