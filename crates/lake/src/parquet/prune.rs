//! Which rows of a row group may pass a test, by the statistics of the group and of its pages.

use std::ops::Range;

use arrow::array::ArrayRef;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::{ColumnOrder, Type as Physical};
use roaring::RoaringBitmap;
use tarn_batch::{SqlType, vector};
use tarn_sql::lake::Test;
use tarn_types::{Type, Value};

use super::bounds::Bounds;
use super::convert;
use super::footer::Footer;
use super::lake_type::LakeType;
use super::trust::Trust;

/// The statistics of one column of one row group. A statistic that cannot be read counts as
/// unknown.
pub(super) struct ChunkStats<'a> {
    pub footer: &'a Footer,
    pub group: usize,
    pub rows: Range<u32>,
    pub column: usize,
    pub sql: SqlType,
}

impl ChunkStats<'_> {
    /// Removes from `rows` the rows that cannot pass the test.
    pub fn prune(&self, test: &Test, rows: &mut RoaringBitmap) {
        let metadata = &self.footer.metadata;
        // The statistics of a double say too little of a `numeric`, and those of a label or a part nothing.
        if self.footer.columns[self.column].lake.is_nested()
            || vector::data_type(self.sql).is_none()
        {
            return;
        }
        match self.footer.trust {
            Trust::Everything => {}
            Trust::SignedIntegers if self.is_signed_integer() => {}
            _ => return,
        }
        let field = metadata.schema().field(self.column);
        let Ok(converter) =
            StatisticsConverter::from_column_index(self.leaf(), field, metadata.parquet_schema())
        else {
            return;
        };
        let converter = converter.with_missing_null_counts_as_zero(false);
        if self.whole(&converter).is_some_and(|bounds| !bounds.may_pass(test)) {
            return rows.clear();
        }
        for (page, bounds) in self.pages(&converter).into_iter().flatten() {
            if !bounds.may_pass(test) {
                rows.remove_range(page);
            }
        }
    }

    fn leaf(&self) -> usize {
        self.footer.roots[self.column].leaves.start
    }

    fn whole(&self, converter: &StatisticsConverter) -> Option<Bounds> {
        let group = self.footer.metadata.metadata().row_group(self.group);
        let statistics = group.column(self.leaf()).statistics()?;
        // Old writers compared everything as signed, bytes included.
        let is_trusted = self.is_signed_integer()
            || (self.is_in_type_order() && !statistics.is_min_max_deprecated());
        let mins = self.values(converter.row_group_mins([group]).ok().filter(|_| is_trusted));
        let maxes = self.values(converter.row_group_maxes([group]).ok().filter(|_| is_trusted));
        Some(self.bounds(mins.first(), maxes.first(), statistics.null_count_opt(), &self.rows))
    }

    fn pages(&self, converter: &StatisticsConverter) -> Option<Vec<(Range<u32>, Bounds)>> {
        let metadata = self.footer.metadata.metadata();
        let group = [self.group];
        let (index, offsets) = metadata.column_index().zip(metadata.offset_index())?;
        let pages = offsets.get(self.group)?.get(self.leaf())?.page_locations();
        let nulls = converter.data_page_null_counts(index, offsets, &group).ok()?;
        if pages.len() < 2 || pages.len() != nulls.len() || !self.is_in_type_order() {
            return None;
        }
        let mins = self.values(converter.data_page_mins(index, offsets, &group).ok());
        let maxes = self.values(converter.data_page_maxes(index, offsets, &group).ok());
        let start = |at: usize| match pages.get(at) {
            Some(page) => self.rows.start.saturating_add(page.first_row_index as u32),
            None => self.rows.end,
        };
        let page = |(at, nulls)| {
            let rows = start(at)..start(at + 1);
            (rows.clone(), self.bounds(mins.get(at), maxes.get(at), nulls, &rows))
        };
        Some(nulls.iter().enumerate().map(page).collect())
    }

    fn is_signed_integer(&self) -> bool {
        let physical = self.footer.metadata.parquet_schema().column(self.leaf()).physical_type();
        let order = self.footer.metadata.metadata().file_metadata().column_order(self.leaf());
        matches!(physical, Physical::INT32 | Physical::INT64)
            && !matches!(self.footer.columns[self.column].lake, LakeType::UInt(_))
            && order != ColumnOrder::UNKNOWN
    }

    fn is_in_type_order(&self) -> bool {
        let order = self.footer.metadata.metadata().file_metadata().column_order(self.leaf());
        matches!(order, ColumnOrder::TYPE_DEFINED_ORDER(_))
    }

    fn values(&self, stored: Option<ArrayRef>) -> Vec<Value> {
        let is_raw = self.footer.metadata.parquet_schema().column(self.leaf()).physical_type()
            == Physical::FIXED_LEN_BYTE_ARRAY;
        let sorts_as_stored = match self.sql.ty {
            Type::BPCHAR | Type::JSON | Type::JSONB | Type::INTERVAL => false,
            Type::TIMESTAMP | Type::TIMESTAMPTZ => !is_raw,
            _ => true,
        };
        let vector = stored
            .filter(|_| sorts_as_stored)
            .and_then(|array| convert::decode(&array, self.sql).ok());
        vector.and_then(|bounds| vector::to_values(self.sql, &bounds).ok()).unwrap_or_default()
    }

    fn bounds(
        &self,
        min: Option<&Value>,
        max: Option<&Value>,
        nulls: Option<u64>,
        rows: &Range<u32>,
    ) -> Bounds {
        // Bounds that have NaN, or are the wrong way round, come from a faulty writer.
        let is_nan = |bound: &Value| matches!(bound, Value::Float(x) if x.is_nan());
        let sound = min.zip(max).filter(|(min, max)| min <= max && !is_nan(min) && !is_nan(max));
        let (min, max) = sound.map(|(min, max)| (min.clone(), max.clone())).unwrap_or_default();
        let nulls = nulls.filter(|_| self.footer.trust == Trust::Everything);
        Bounds {
            min,
            // Parquet leaves NaN out of its bounds, while in SQL NaN is the greatest float.
            max: if matches!(max, Value::Float(_)) { Value::Null } else { max },
            may_be_null: nulls != Some(0),
            may_be_value: nulls != Some(rows.len() as u64),
        }
    }
}
