//! The least and the greatest values of a column, which let a scan skip what cannot match.

use serde::{Deserialize, Serialize};
use tarn_sql::lake::Test;
use tarn_types::{Comparison, Neutral, Numeric, Result, TIMESTAMPS, Type, Value};

use super::lake_type::LakeType;
use super::schema::ParquetColumn;

/// Longer strings get a shorter bound that is further out.
const TEXT_BOUND_BYTES_MAX: usize = 128;

/// What is known of some values. `Null` stands for a bound that is not known.
pub struct Bounds {
    pub min: Value,
    pub max: Value,
    pub may_be_null: bool,
    pub may_be_value: bool,
}

impl Bounds {
    pub fn exactly(value: &Value) -> Bounds {
        let is_null = value.is_null();
        Bounds {
            min: value.clone(),
            max: value.clone(),
            may_be_null: is_null,
            may_be_value: !is_null,
        }
    }

    pub fn may_pass(&self, test: &Test) -> bool {
        match test {
            Test::IsNull => self.may_be_null,
            Test::IsNotNull => self.may_be_value,
            Test::Compare(comparison, value) => self.may_compare(*comparison, value),
            Test::In(values) => values.iter().any(|value| self.may_compare(Comparison::Eq, value)),
        }
    }

    fn may_compare(&self, comparison: Comparison, value: &Value) -> bool {
        let Bounds { min, max, .. } = self;
        let below = |or_equal| min.is_null() || min < value || (or_equal && min == value);
        // `Null` sorts last, so an unknown maximum is above everything.
        let above = |or_equal| max > value || (or_equal && max == value);
        let may_hold = match comparison {
            Comparison::Lt => below(false),
            Comparison::Le => below(true),
            Comparison::Eq => below(true) && above(true),
            Comparison::Ne => below(false) || above(false),
            Comparison::Ge => above(true),
            Comparison::Gt => above(false),
        };
        self.may_be_value && !value.is_null() && may_hold
    }
}

/// The statistics of one column of one file, as the catalog has them. The bounds are text, and
/// leave NaN out.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ColumnStats {
    pub bytes: u64,
    pub values: u64,
    pub nulls: u64,
    pub min: Option<String>,
    pub max: Option<String>,
    pub has_nan: bool,
}

impl ColumnStats {
    /// Returns statistics that rule nothing out.
    pub fn unknown() -> ColumnStats {
        ColumnStats { values: 1, nulls: 1, ..ColumnStats::default() }
    }

    pub fn bounds(&self, ty: Type) -> Bounds {
        let min = parse_bound(&self.min, ty);
        let max = parse_bound(&self.max, ty);
        let max = if self.has_nan { Value::Null } else { max };
        Bounds { min, max, may_be_null: self.nulls > 0, may_be_value: self.values > 0 }
    }

    /// Widens these statistics to cover another file as well.
    pub fn include(&mut self, other: &ColumnStats, ty: Type) {
        let pick = |ours: &mut Option<String>, theirs: &Option<String>, outwards| {
            let a = parse_bound(ours, ty);
            let b = parse_bound(theirs, ty);
            if self.values == 0 || b.is_null() || (!a.is_null() && b.cmp(&a) == outwards) {
                ours.clone_from(theirs);
            }
        };
        if other.values > 0 {
            pick(&mut self.min, &other.min, std::cmp::Ordering::Less);
            pick(&mut self.max, &other.max, std::cmp::Ordering::Greater);
        }
        self.bytes += other.bytes;
        self.values += other.values;
        self.nulls += other.nulls;
        self.has_nan |= other.has_nan;
    }
}

/// A `real` has the bounds of a `double precision`, so that they still hold once it is widened. An
/// enum has those of its sort keys, which no rename changes.
fn bound_type(ty: Type) -> Type {
    match ty {
        Type::FLOAT4 => Type::FLOAT8,
        _ if ty.is_enum() => Type::INT8,
        _ => ty,
    }
}

fn parse_bound(text: &Option<String>, ty: Type) -> Value {
    text.as_ref().and_then(|text| bound_type(ty).parse(text, &Neutral).ok()).unwrap_or_default()
}

/// Gathers a column's [`ColumnStats`] from its values.
#[derive(Clone, Default)]
pub struct Extremes {
    stats: ColumnStats,
    range: Option<(Value, Value)>,
}

impl Extremes {
    pub fn add(&mut self, values: &[Value]) {
        let mut range: Option<(&Value, &Value)> = self.range.as_ref().map(|(min, max)| (min, max));
        let mut nulls = 0;
        for value in values {
            match (value, &mut range) {
                (Value::Null, _) => nulls += 1,
                (Value::Float(x), _) if x.is_nan() => self.stats.has_nan = true,
                (Value::Numeric(Numeric::NaN), _) => self.stats.has_nan = true,
                (Value::Array(_) | Value::Record(_), _) => {}
                (_, None) => range = Some((value, value)),
                (_, Some((_, max))) if value > *max => *max = value,
                (_, Some((min, _))) if value < *min => *min = value,
                _ => {}
            }
        }
        self.range = range.map(|(min, max)| (min.clone(), max.clone()));
        self.stats.nulls += nulls;
        self.stats.values += values.len() as u64 - nulls;
    }

    /// Adds values of which only the least and the greatest are given, and how many there are.
    pub fn add_range(&mut self, range: Option<(Value, Value)>, values: u64, nulls: u64) {
        let before = self.stats.values;
        range.into_iter().for_each(|(min, max)| self.add(&[min, max]));
        self.stats.values = before + values;
        self.stats.nulls += nulls;
    }

    pub fn include(&mut self, other: Extremes) {
        self.add_range(other.range, other.stats.values, other.stats.nulls);
        self.stats.has_nan |= other.stats.has_nan;
    }

    pub fn finish(self, column: &ParquetColumn, bytes: u64) -> Result<ColumnStats> {
        let (min, max) = self.range.unwrap_or_default();
        let min = show_bound(min, column, -1)?;
        let max = show_bound(max, column, 1)?;
        Ok(ColumnStats { bytes, min, max, ..self.stats })
    }
}

/// Writes a bound as DuckLake does. A bound that cannot be exact moves `outwards` or is left out.
fn show_bound(value: Value, column: &ParquetColumn, outwards: i64) -> Result<Option<String>> {
    let show = |value: &Value| bound_type(column.sql.ty).to_text(value, &Neutral);
    Ok(match (&value, column.lake) {
        (Value::Null, _)
        | (_, LakeType::Interval | LakeType::Json | LakeType::Blob | LakeType::Nested(_)) => None,
        (&Value::Bool(value), _) => Some(u8::from(value).to_string()),
        (Value::Text(text), _) if text.len() > TEXT_BOUND_BYTES_MAX => {
            let mut prefix = text[..text.floor_char_boundary(TEXT_BOUND_BYTES_MAX)].to_owned();
            match outwards {
                ..0 => Some(prefix),
                _ => prefix
                    .pop()
                    .and_then(|last| (last..=char::MAX).nth(1))
                    .map(|next| format!("{prefix}{next}")),
            }
        }
        (_, LakeType::Varchar | LakeType::Numeric) => {
            Some(show(&value)?).filter(|text| text.len() <= TEXT_BOUND_BYTES_MAX)
        }
        // Other readers see the nanoseconds that Tarn has rounded.
        (&Value::Int(micros), LakeType::Timestamp(9)) if TIMESTAMPS.contains(&micros) => {
            Some(show(&(micros + outwards).into())?)
        }
        // Other readers write the era differently.
        _ => Some(show(&value)?).filter(|text| !text.ends_with(" BC")),
    })
}
