//! What a join makes of its two inputs, whatever its method.

use arrow::datatypes::SchemaRef;
use tarn_plan::{JoinKind, Slot};
use tarn_types::{Error, Result};

use crate::column::form::Form;
use crate::column::record_batch;
use crate::kernel::Kernel;
use crate::operator::batch_stream::BatchStream;

/// How to join two inputs, each of which has its keys and then its columns.
pub struct Pairing {
    pub kind: JoinKind,
    pub key_count: usize,
    pub condition: Option<(PairColumns, Kernel)>,
    pub outputs: PairColumns,
}

impl Pairing {
    pub fn reads(&self, side: Side, at: usize) -> bool {
        let mut all = self.condition.iter().map(|(columns, _)| columns).chain([&self.outputs]);
        all.any(|columns| columns.sources.contains(&(side, at)))
    }

    /// Says which build rows are yielded alone at the end: those with a partner (true), those
    /// without (false), or none.
    pub fn tail(&self) -> Option<bool> {
        match self.kind {
            JoinKind::RightSemi => Some(true),
            kind => kind.keeps_unmatched_right().then_some(false),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Probe,
    Build,
}

/// Some columns of a pair of rows.
pub struct PairColumns {
    pub sources: Vec<(Side, usize)>,
    pub layout: Vec<(Slot, Form)>,
    pub schema: SchemaRef,
}

impl PairColumns {
    pub fn new(
        slots: &[Slot],
        key_count: usize,
        probe: &BatchStream,
        build: &BatchStream,
    ) -> Result<PairColumns> {
        let find = |&slot: &Slot| {
            [(Side::Build, build), (Side::Probe, probe)].into_iter().find_map(|(side, stream)| {
                let at = stream.layout.iter().position(|(known, _)| *known == slot)?;
                Some(((side, key_count + at), stream.layout[at]))
            })
        };
        let found: Option<(_, Vec<_>)> = slots.iter().map(find).collect();
        let (sources, layout) = found.ok_or_else(|| Error::internal("a join lacks a slot"))?;
        Ok(PairColumns { sources, schema: record_batch::schema_of(&layout), layout })
    }
}
