//! Joins: the keys, the condition and the columns, and the choice of a method.

mod hash;
mod index;
mod merge;
mod probe;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use tarn_sql::lake::bulk::{Expr, JoinKind, Node, Slot};
use tarn_types::{Error, Result, Type, Value};

use super::form::Form;
use super::kernel::Kernel;
use super::sieve::Sieve;
use super::stage::{self, Stage};
use super::{Builder, Flow, Wishes};

pub struct Join<'a> {
    pub kind: JoinKind,
    /// Of the probing side, and of the kept one.
    pub keys: Vec<(Expr, Expr)>,
    pub condition: Option<Expr>,
    pub outputs: &'a [Slot],
}

impl Builder<'_> {
    pub(super) fn join(
        &mut self,
        join: &Join,
        probe: Node,
        kept: Node,
        mut wishes: Wishes,
    ) -> Result<Flow> {
        // Any row that a sieve drops below would be dropped above, be it with nulls for a partner.
        let mut kept_wishes = Wishes { share: None, ..wishes.clone() };
        let mut sieves = Vec::new();
        for (at, (probe_key, kept_key)) in join.keys.iter().enumerate() {
            let Some(slot) = probe_key.as_slot() else { continue };
            if !join.kind.keeps_unmatched_right() {
                kept_wishes.sieves.extend(wishes.sieves.through(&[(slot, kept_key.clone())]));
            }
            if !join.kind.keeps_unmatched_left() && !self.manner.is_frugal() {
                let sieve = Arc::<Sieve>::default();
                wishes.sieves.add(slot, sieve.clone());
                sieves.push((at, sieve));
            }
        }
        let (kept, probe) = (self.build(kept, kept_wishes)?, self.build(probe, wishes)?);

        let one = Expr::constant(Value::Int(1), Type::INT4);
        let all_pairs = join.keys.is_empty().then(|| (one.clone(), one));
        let (mut kept_keys, mut probe_keys) = (Vec::new(), Vec::new());
        for (probe_key, kept_key) in join.keys.iter().chain(&all_pairs) {
            let kept_key = self.compiler(&kept.layout).value(kept_key)?;
            let [kept_key, probe_key] =
                kept_key.keys(self.compiler(&probe.layout).value(probe_key)?);
            kept_keys.push(kept_key);
            probe_keys.push(probe_key);
        }
        sieves.retain(|(at, _)| Sieve::takes(kept_keys[*at].form));
        let key_count = kept_keys.len();
        let columns = |slots: &[Slot]| Columns::new(slots, key_count, &probe, &kept);
        let condition = join.condition.as_ref().map(|condition| {
            let mut slots: Vec<_> = condition.slots().collect();
            // The merge join takes the kept columns to come first.
            slots.sort_by_key(|slot| (kept.layout.iter().all(|(kept, _)| kept != slot), *slot));
            slots.dedup();
            let columns = columns(&slots)?;
            self.compiler(&columns.layout).condition(condition).map(|kernel| (columns, kernel))
        });
        let (condition, outputs) = (condition.transpose()?, columns(join.outputs)?);
        let layout = outputs.layout.clone();
        let pairing = Pairing { kind: join.kind, key_count, condition, outputs };
        let inputs = [keyed(probe, probe_keys), keyed(kept, kept_keys)];
        let stage = match self.manner.is_frugal() {
            true => merge::join(pairing, inputs)?,
            false => hash::join(pairing, inputs, sieves),
        };
        Ok(Flow { stage, layout })
    }
}

/// What to make of two inputs, each of which has its keys and then its columns.
struct Pairing {
    kind: JoinKind,
    key_count: usize,
    condition: Option<(Columns, Kernel)>,
    outputs: Columns,
}

impl Pairing {
    fn reads(&self, side: Side, at: usize) -> bool {
        let mut all = self.condition.iter().map(|it| &it.0).chain([&self.outputs]);
        all.any(|columns| columns.sources.contains(&(side, at)))
    }

    /// If kept rows are yielded alone at the end, returns whether they are those with a partner.
    fn tail(&self) -> Option<bool> {
        match self.kind {
            JoinKind::RightSemi => Some(true),
            kind => kind.keeps_unmatched_right().then_some(false),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Probe,
    Kept,
}

/// Some columns of a pair of rows.
struct Columns {
    sources: Vec<(Side, usize)>,
    layout: Vec<(Slot, Form)>,
    schema: SchemaRef,
}

impl Columns {
    fn new(slots: &[Slot], key_count: usize, probe: &Flow, kept: &Flow) -> Result<Columns> {
        let find = |&slot: &Slot| {
            [(Side::Kept, kept), (Side::Probe, probe)].into_iter().find_map(|(side, flow)| {
                let at = flow.layout.iter().position(|(known, _)| *known == slot)?;
                Some(((side, key_count + at), flow.layout[at]))
            })
        };
        let found: Option<(_, Vec<_>)> = slots.iter().map(find).collect();
        let (sources, layout) = found.ok_or_else(|| Error::internal("a join lacks a slot"))?;
        Ok(Columns { sources, schema: stage::schema_of(&layout), layout })
    }
}

fn keyed(flow: Flow, mut keys: Vec<Kernel>) -> Stage {
    keys.extend(flow.layout.iter().enumerate().map(|(at, (_, form))| Kernel::column(at, *form)));
    flow.stage.project(keys)
}
