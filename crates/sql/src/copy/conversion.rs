//! Converting between the types of a file and those of a table or a query.

use tarn_catalog::Attribute;
use tarn_plan::{Column, Program};
use tarn_types::{
    Array, Cast, Coercion, Composite, Env, Jsonb, Member, Record, Result, Type, Value, bail,
};

/// Returns the columns of a file that holds a query's rows. A `numeric` of a known scale is a decimal.
pub(super) fn exported_columns(program: &Program) -> Result<Vec<Attribute>> {
    let mut columns = Column::attributes(program.columns.as_deref().unwrap_or_default(), &[]);
    for (column, scale) in columns.iter_mut().zip(program.numeric_scales()) {
        if let Some(scale) = scale {
            column.typmod = Type::NUMERIC.typmod(&[38, scale.into()])?;
        }
    }
    Ok(columns)
}

/// How a file's value becomes a column's. That is as in INSERT, but for what a file cannot say.
pub(super) enum Conversion {
    Cast(Cast),
    /// Older writers do not mark their strings, which are then read as bytes.
    Utf8(Type),
    /// A map is read as `jsonb`.
    Hstore,
    Elements(Box<Conversion>),
    /// For each member of a composite type, the position of its field and how that is converted.
    Members(Vec<(&'static Member, usize, Conversion)>),
    /// A column of nothing but nulls is read as text, and fits any type.
    Nulls(Type),
}

impl Conversion {
    pub fn find(from: Type, to: Type) -> Option<Conversion> {
        if let Some((from, to)) = from.element().zip(to.element()) {
            return Some(Conversion::Elements(Conversion::find(from, to)?.into()));
        }
        Some(match (from, to) {
            (Type::BYTEA, _) if to.category() == 'S' => Conversion::Utf8(to),
            (Type::JSONB, Type::HSTORE) => Conversion::Hstore,
            (Type::TEXT, _) if to.is_enum() => Conversion::Cast(Cast::by_text_form(from, to)),
            _ if from.is_anonymous() && to.is_composite() => {
                Conversion::members(from.as_composite()?, to.as_composite()?)?
            }
            _ => match Cast::find(from, to, Coercion::Assignment) {
                None if from == Type::TEXT => Conversion::Nulls(to),
                cast => Conversion::Cast(cast?),
            },
        })
    }

    /// Matches fields as columns are matched: by name, or by position if no name says otherwise.
    fn members(from: &Composite, to: &'static Composite) -> Option<Conversion> {
        let named = |member: &Member| {
            let position = |is_same: fn(&str, &str) -> bool| {
                from.members.iter().position(|field| is_same(&field.name, &member.name))
            };
            position(str::eq).or_else(|| position(str::eq_ignore_ascii_case))
        };
        let positions =
            Vec::from_iter((0..).zip(&to.members).map(|(at, member)| named(member).unwrap_or(at)));
        let mut sorted = positions.clone();
        sorted.sort_unstable();
        if !sorted.into_iter().eq(0..from.members.len()) {
            return None;
        }
        let pair = |(member, at): (&'static Member, usize)| {
            Some((member, at, Conversion::find(from.members[at].ty, member.ty)?))
        };
        to.members.iter().zip(positions).map(pair).collect::<Option<_>>().map(Conversion::Members)
    }

    pub fn apply(&self, value: Value, env: &dyn Env) -> Result<Value> {
        match self {
            _ if value.is_null() => Ok(value),
            Conversion::Cast(cast) => cast.apply(value, env),
            Conversion::Utf8(to) => match str::from_utf8(value.as_bytes()?) {
                Ok(text) if !text.contains('\0') => to.parse(text, env),
                _ => bail!(
                    CHARACTER_NOT_IN_REPERTOIRE,
                    "invalid byte sequence for encoding \"UTF8\""
                ),
            },
            Conversion::Hstore => match value.as_jsonb()? {
                Jsonb::Object(pairs)
                    if pairs
                        .iter()
                        .all(|pair| matches!(pair.1, Jsonb::String(_) | Jsonb::Null)) =>
                {
                    Ok(value)
                }
                _ => bail!(DATATYPE_MISMATCH, "only a map of strings can be an hstore"),
            },
            Conversion::Elements(each) => {
                let array = value.as_array()?;
                let elements =
                    array.elements().iter().map(|element| each.apply(element.clone(), env));
                Ok(Array::new(array.dimensions().to_vec(), elements.collect::<Result<_>>()?)?
                    .into())
            }
            Conversion::Members(members) => {
                let fields = value.as_record()?.values();
                let values = members.iter().map(|(member, at, conversion)| {
                    member.admit(conversion.apply(fields[*at].clone(), env)?, env)
                });
                Ok(Record::composite(values.collect::<Result<_>>()?)?.into())
            }
            Conversion::Nulls(to) => {
                bail!(DATATYPE_MISMATCH, "the column is of type {to} but the data is of type text")
            }
        }
    }
}
