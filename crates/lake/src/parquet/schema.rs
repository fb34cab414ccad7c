//! The lake's types in a Parquet schema.

use arrow::datatypes::DECIMAL256_MAX_PRECISION;
use std::sync::Arc;

use parquet::basic::{ConvertedType, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::errors::ParquetError;
use parquet::schema::types::{SchemaDescriptor, Type as Node, TypePtr};
use tarn_batch::{DECIMAL_DIGITS_MAX, SqlType};

use super::lake_type::LakeType;

/// The width of an INTERVAL and of an INT96.
pub(super) const TRIPLE_BYTES: usize = 12;

#[derive(Clone, Debug, PartialEq)]
pub struct ParquetColumn {
    pub name: String,
    /// Parquet's field id, which a rename keeps.
    pub id: Option<i32>,
    pub lake: LakeType,
    pub sql: SqlType,
}

impl ParquetColumn {
    /// Returns the node of a column that is not nested.
    pub(super) fn leaf(&self, repetition: Repetition) -> Result<TypePtr, ParquetError> {
        use LakeType::*;
        let integer = |bits: u8, is_signed| {
            let physical = if bits == 64 { Physical::INT64 } else { Physical::INT32 };
            (physical, Some(LogicalType::integer(bits as i8, is_signed)))
        };
        let timestamp =
            |is_utc, unit| (Physical::INT64, Some(LogicalType::timestamp(is_utc, unit)));
        let (physical, logical) = match self.lake {
            Boolean => (Physical::BOOLEAN, None),
            Int(bits) => integer(bits, true),
            UInt(bits) => integer(bits, false),
            Float(32) => (Physical::FLOAT, None),
            Float(_) | Numeric => (Physical::DOUBLE, None),
            Nested(_) | Unreadable => {
                return Err(ParquetError::General(format!("{} is no leaf", self.lake)));
            }
            Decimal { precision, scale } => {
                let physical = match precision {
                    ..=9 => Physical::INT32,
                    10..=18 => Physical::INT64,
                    _ => Physical::FIXED_LEN_BYTE_ARRAY,
                };
                (physical, Some(LogicalType::decimal(scale.into(), precision.into())))
            }
            Date => (Physical::INT32, Some(LogicalType::Date)),
            Time => (Physical::INT64, Some(LogicalType::time(false, TimeUnit::MICROS))),
            Timestamp(3) => timestamp(false, TimeUnit::MILLIS),
            Timestamp(9) => timestamp(false, TimeUnit::NANOS),
            Timestamp(_) => timestamp(false, TimeUnit::MICROS),
            TimestampTz => timestamp(true, TimeUnit::MICROS),
            Interval => (Physical::FIXED_LEN_BYTE_ARRAY, None),
            Varchar => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
            Blob => (Physical::BYTE_ARRAY, None),
            Json => (Physical::BYTE_ARRAY, Some(LogicalType::Json)),
            Uuid => (Physical::FIXED_LEN_BYTE_ARRAY, Some(LogicalType::Uuid)),
        };
        let node = Node::primitive_type_builder(&self.name, physical);
        let node = node.with_id(self.id).with_repetition(repetition).with_logical_type(logical);
        let node = match self.lake {
            Decimal { precision, scale } => {
                let node = node.with_precision(precision.into()).with_scale(scale.into());
                if precision > 18 { node.with_length(decimal_bytes(precision)) } else { node }
            }
            Interval => {
                node.with_converted_type(ConvertedType::INTERVAL).with_length(TRIPLE_BYTES as i32)
            }
            Uuid => node.with_length(16),
            _ => node,
        };
        node.build().map(Arc::new)
    }
}

/// Returns the fewest bytes that hold so many digits and a sign.
fn decimal_bytes(precision: u8) -> i32 {
    (10_u128.pow(precision.into()).ilog2() as i32 + 2 + 7) / 8
}

pub(super) fn root(fields: Vec<TypePtr>) -> Result<SchemaDescriptor, ParquetError> {
    Ok(SchemaDescriptor::new(Arc::new(
        Node::group_type_builder("schema").with_fields(fields).build()?,
    )))
}

/// Returns a node in which some leaves are plain bytes, or `None` if there are none such. Arrow's
/// reader would drop an INTERVAL's months, and an INT96's range or its nanoseconds. And it would
/// refuse a whole file for one decimal that is too long.
pub(super) fn with_raw_leaves(node: &Node) -> Result<Option<TypePtr>, ParquetError> {
    let info = node.get_basic_info();
    let raw = match *node {
        Node::GroupType { ref fields, .. } => {
            let raw: Vec<_> =
                fields.iter().map(|field| with_raw_leaves(field)).collect::<Result<_, _>>()?;
            if raw.iter().all(Option::is_none) {
                return Ok(None);
            }
            let fields = raw
                .into_iter()
                .zip(fields)
                .map(|(raw, field)| raw.unwrap_or_else(|| field.clone()));
            Node::GroupType { basic_info: info.clone(), fields: fields.collect() }
        }
        Node::PrimitiveType { physical_type, type_length, .. } => {
            let (physical, length) = match leaf_type(node) {
                LakeType::Unreadable => (physical_type, type_length),
                lake if lake == LakeType::Interval || physical_type == Physical::INT96 => {
                    (Physical::FIXED_LEN_BYTE_ARRAY, TRIPLE_BYTES as i32)
                }
                _ => return Ok(None),
            };
            let leaf = Node::primitive_type_builder(node.name(), physical).with_length(length);
            leaf.with_repetition(info.repetition()).build()?
        }
    };
    Ok(Some(Arc::new(raw)))
}

/// Lists the types of a node's leaves.
pub(super) fn leaf_types(node: &Node) -> Vec<LakeType> {
    if node.is_primitive() {
        return vec![leaf_type(node)];
    }
    let mut leaves = Vec::from_iter(node.get_fields().iter().flat_map(|field| leaf_types(field)));
    if let Some(LogicalType::Variant { .. }) = node.get_basic_info().logical_type_ref() {
        leaves.fill(LakeType::Unreadable);
    }
    leaves
}

fn leaf_type(node: &Node) -> LakeType {
    use ConvertedType as C;
    use LakeType::*;
    let logical = node.get_basic_info().logical_type_ref();
    let converted = node.get_basic_info().converted_type();
    // A file that has a logical type also gets the older, converted type, where there is one.
    match (logical, converted, node.get_physical_type()) {
        (Some(LogicalType::Timestamp(timestamp)), ..) => match timestamp.unit {
            _ if timestamp.is_adjusted_to_u_t_c => TimestampTz,
            TimeUnit::MILLIS => Timestamp(3),
            TimeUnit::MICROS => Timestamp(6),
            TimeUnit::NANOS => Timestamp(9),
        },
        (Some(LogicalType::Time(_)), ..) | (_, C::TIME_MILLIS | C::TIME_MICROS, _) => Time,
        (Some(LogicalType::Uuid), ..) => Uuid,
        (Some(LogicalType::Float16), ..) => Float(32),

        // A column of nothing but nulls.
        (Some(LogicalType::Unknown), ..) => Varchar,
        (_, C::TIMESTAMP_MILLIS | C::TIMESTAMP_MICROS, _) => TimestampTz,
        (_, C::DECIMAL, _) => {
            match (node.get_precision().try_into(), node.get_scale().try_into()) {
                (Ok(precision @ ..=DECIMAL_DIGITS_MAX), Ok(scale)) => Decimal { precision, scale },
                (Ok(..=DECIMAL256_MAX_PRECISION), Ok(_)) => Numeric,
                _ => Unreadable,
            }
        }
        (_, C::DATE, _) => Date,
        (_, C::INTERVAL, _) => Interval,
        (_, C::UTF8 | C::ENUM, _) => Varchar,
        (_, C::JSON, _) => Json,
        (_, C::INT_8, _) => Int(8),
        (_, C::INT_16, _) => Int(16),
        (_, C::UINT_8, _) => UInt(8),
        (_, C::UINT_16, _) => UInt(16),
        (_, C::UINT_32, _) => UInt(32),
        (_, C::UINT_64, _) => UInt(64),
        (.., Physical::BOOLEAN) => Boolean,
        (.., Physical::INT32) => Int(32),
        (.., Physical::INT64) => Int(64),
        (.., Physical::INT96) => Timestamp(6),
        (.., Physical::FLOAT) => Float(32),
        (.., Physical::DOUBLE) => Float(64),
        (.., Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY) => Blob,
    }
}
