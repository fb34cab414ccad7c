//! Pairing the rows of one batch with those of a hash join's table.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{Array, AsArray, RecordBatch};
use tarn_plan::JoinKind;
use tarn_types::Result;

use super::table::{JoinTable, NO_ROW};
use crate::column::record_batch::BATCH_ROWS;

/// One batch of the probe side. Its pairs are made a batch at a time, in the order of its rows.
pub struct Probe {
    table: Arc<JoinTable>,
    batch: RecordBatch,
    /// For each row, the places of the partners that are left to try.
    places: Vec<Range<u32>>,
    is_matched: Vec<bool>,
    /// The first row that may have a partner left.
    next: usize,
}

impl Probe {
    pub fn new(table: Arc<JoinTable>, batch: RecordBatch) -> Probe {
        let places = table.index.find(&batch.columns()[..table.pairing.key_count]);
        Probe { is_matched: vec![false; places.len()], table, batch, places, next: 0 }
    }

    pub fn advance(&mut self) -> Result<Option<RecordBatch>> {
        if self.next == self.places.len() {
            return Ok(None);
        }
        let first = self.next;
        let (mut probe, mut build) = self.next_pairs();
        let table = &self.table;
        let pairing = &self.table.pairing;
        if let Some((columns, condition)) = &pairing.condition {
            let passes =
                condition.eval(&table.gather(columns, Some((&self.batch, &probe)), &build)?)?;
            let passes = passes.as_boolean();
            let passes = passes
                .nulls()
                .map_or_else(|| passes.values().clone(), |nulls| nulls.inner() & passes.values());
            [probe, build] =
                [probe, build].map(|rows| passes.set_indices().map(|at| rows[at]).collect());
        }
        if !table.is_matched.is_empty() {
            // A needless write would take the cache line from the other threads.
            let marks = build.iter().map(|&row| &table.is_matched[row as usize]);
            marks.filter(|mark| !mark.load(Relaxed)).for_each(|mark| mark.store(true, Relaxed));
        }
        let mark =
            |is_matched: &mut [bool]| probe.iter().for_each(|&row| is_matched[row as usize] = true);
        let done = first as u32..self.next as u32;
        match pairing.kind {
            JoinKind::Inner | JoinKind::Right => {}
            JoinKind::RightSemi | JoinKind::RightAnti => {
                probe.clear();
                build.clear();
            }
            JoinKind::Semi | JoinKind::Anti => {
                mark(&mut self.is_matched);
                let wanted = pairing.kind == JoinKind::Semi;
                probe = done.filter(|&row| self.is_matched[row as usize] == wanted).collect();
                build.clear();
            }
            JoinKind::Left | JoinKind::Full => {
                mark(&mut self.is_matched);
                let alone =
                    done.filter(|&row| !self.is_matched[row as usize]).map(|row| (row, NO_ROW));
                let mut pairs: Vec<_> = probe.into_iter().zip(build).chain(alone).collect();
                // The sort finds the two sorted runs, and merges them.
                pairs.sort_by_key(|pair| pair.0);
                (probe, build) = pairs.into_iter().unzip();
            }
        }
        table.gather(&pairing.outputs, Some((&self.batch, &probe)), &build).map(Some)
    }

    /// Returns the next rows of each side that have equal keys. It leaves out the pairs that cannot
    /// change the result of a semi-join or an anti-join.
    fn next_pairs(&mut self) -> (Vec<u32>, Vec<u32>) {
        let JoinTable { pairing, index, is_matched, .. } = &*self.table;
        let is_plain = pairing.condition.is_none();
        let tests_probe = pairing.kind.only_tests_left();
        let tests_build = matches!(pairing.kind, JoinKind::RightSemi | JoinKind::RightAnti);
        let mut probe = Vec::with_capacity(self.places.len());
        let mut build = Vec::with_capacity(self.places.len());
        while let Some(places) = self.places.get_mut(self.next) {
            let last = || index.rows()[places.end as usize - 1] as usize;
            if tests_probe && (is_plain || self.is_matched[self.next]) {
                places.end = places.end.min(places.start + u32::from(is_plain));
            } else if tests_build
                && is_plain
                && places.start < places.end
                && is_matched[last()].load(Relaxed)
            {
                places.end = places.start;
            }
            for place in places.by_ref().take(BATCH_ROWS - build.len()) {
                probe.push(self.next as u32);
                build.push(place);
            }
            if places.start < places.end {
                break;
            }
            self.next += 1;
        }
        // These look-ups have a loop of their own, so that their cache misses overlap.
        build.iter_mut().for_each(|place| *place = index.rows()[*place as usize]);
        (probe, build)
    }
}
