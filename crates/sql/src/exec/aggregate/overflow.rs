//! The rows that a full table of groups cannot take in.
//!
//! An accumulator cannot be written to a file. So the groups that are in memory stay there, and it
//! is rows that spill. They are sorted by their group, and each group takes in its rows when its
//! turn comes to be yielded. The sort is stable, so an aggregate meets its rows in their order.
//!
//! A spilled row starts with its group's *label*. That is the group's position and then nulls if
//! the group is in memory, and otherwise a hash above all positions and then the key.

use std::iter::repeat_n;

use tarn_plan::{Aggregate, AggregateCall};
use tarn_types::key::Order;
use tarn_types::{Result, Value};

use super::WHAT;
use super::state::{
    AggregateState, Ending, accumulate, distinct_width, held_exprs, holds_rows, is_plain,
};
use super::table::{GroupTable, compute_keys, is_empty_set, key_in_set, set_count};
use crate::exec::Execution;
use crate::exec::spill::{HASH_BITS, Quota, RowSorter, SortedRows, hash_of};

/// The accumulators of a full table may grow by this part of its size, and then take no more rows.
const GROWTH_DIVISOR: usize = 8;

pub(super) struct Overflow {
    /// After the label, for each plain call, whether the row passed its filter and the arguments.
    /// Every group that is not in memory has a row here.
    plain: RowSorter,
    /// For each call that is not plain, its held rows after their labels.
    held: Vec<Option<RowSorter>>,
    /// The size of the table beyond which its groups take in no more rows. It is zero once that has
    /// happened, since a group's later rows must not overtake those that have spilled.
    table_bytes_max: usize,
    /// The current row: what `plain` has after the label, and the held row of each other call.
    plain_values: Vec<Value>,
    held_values: Vec<Option<Vec<Value>>>,
}

fn key_width(aggregate: &Aggregate) -> usize {
    aggregate.keys.len() + usize::from(aggregate.sets.is_some())
}

pub(super) fn label_of(group: usize, aggregate: &Aggregate) -> impl Iterator<Item = Value> + use<> {
    [Value::Int(group as i64)].into_iter().chain(repeat_n(Value::Null, key_width(aggregate)))
}

impl Overflow {
    /// Also takes the held rows out of the table.
    pub fn new(table: &mut GroupTable, ex: &Execution) -> Result<Overflow> {
        let aggregate = &*table.aggregate;
        let calls = &aggregate.calls;
        let label_width = 1 + key_width(aggregate);
        let sorter = |call: &AggregateCall| {
            let width = if call.distinct { distinct_width(call) } else { call.order.len() };
            let orders = call.order.iter().map(|key| key.order);
            let orders = orders.chain(std::iter::repeat(Order::ASCENDING)).take(width);
            let orders = repeat_n(Order::ASCENDING, label_width).chain(orders);
            RowSorter::new(ex.connection(), WHAT, orders)
        };
        let mut held =
            Vec::from_iter(calls.iter().map(|(_, call)| (!is_plain(call)).then(|| sorter(call))));
        // A count of distinct values starts again, from the values that it has seen.
        for identity in std::mem::take(&mut table.seen) {
            let mut row = identity.into_vec();
            let state = row.pop().unwrap_or_default().as_int()? as usize;
            let position = state % calls.len();
            if let Some(sorter) = &mut held[position]
                && !holds_rows(&calls[position].1)
            {
                sorter.push(label_of(state / calls.len(), aggregate).chain(row))?;
            }
        }
        for (at, state) in table.states.iter_mut().enumerate() {
            let position = at % calls.len();
            let Some(sorter) = &mut held[position] else { continue };
            for row in std::mem::replace(state, AggregateState::new(&calls[position].1, ex)?).held {
                sorter.push(label_of(at / calls.len(), aggregate).chain(row))?;
            }
        }
        table.held_quota.clear();
        Ok(Overflow {
            plain: RowSorter::ascending(ex.connection(), WHAT, label_width),
            held,
            table_bytes_max: usize::MAX,
            plain_values: Vec::new(),
            held_values: vec![None; calls.len()],
        })
    }

    /// Takes in the current row. `aggregate` is the table's own.
    pub fn add_row(
        &mut self,
        table: &mut GroupTable,
        aggregate: &Aggregate,
        ex: &mut Execution,
    ) -> Result<()> {
        compute_keys(aggregate, ex)?;
        self.compute_arguments(aggregate, ex)?;
        let mut label = Vec::new();
        for set in 0..set_count(aggregate) {
            let key = key_in_set(aggregate, set, &ex.slots);
            label.clear();
            let group = match table.groups.get_index_of(&key) {
                None if table.quota.is_full() && !is_empty_set(aggregate, set) => {
                    label.push(Value::Int(1 << HASH_BITS | hash_of(&key.0)));
                    label.extend(key.0);
                    None
                }
                known => {
                    let group = known.map_or_else(|| table.group(key, ex), Ok)?;
                    label.extend(label_of(group, aggregate));
                    Some(group)
                }
            };
            match group.filter(|_| self.may_grow(table)) {
                Some(group) => {
                    let states = &mut table.states[group * aggregate.calls.len()..];
                    add_plain(aggregate, states, &self.plain_values, ex, &mut table.quota)?;
                }
                None => self.plain.push(label.iter().chain(&self.plain_values).cloned())?,
            }
            for (sorter, values) in self.held.iter_mut().zip(&self.held_values) {
                if let (Some(sorter), Some(values)) = (sorter, values) {
                    sorter.push(label.iter().chain(values).cloned())?;
                }
            }
        }
        Ok(())
    }

    fn compute_arguments(&mut self, aggregate: &Aggregate, ex: &mut Execution) -> Result<()> {
        self.plain_values.clear();
        for ((_, call), held) in aggregate.calls.iter().zip(&mut self.held_values) {
            match (is_plain(call), ex.passes(&call.filter)?) {
                (true, true) => {
                    self.plain_values.push(true.into());
                    self.plain_values.extend(ex.arguments(&call.call.args)?);
                }
                (true, false) => {
                    self.plain_values.extend(repeat_n(Value::Null, 1 + call.call.args.len()));
                }
                (false, true) => ex.eval_into(held_exprs(call), held.get_or_insert_default())?,
                (false, false) => *held = None,
            }
        }
        Ok(())
    }

    /// Returns whether the groups in memory still take in their rows. A lone group always does,
    /// since its accumulators must fit in memory in the end.
    fn may_grow(&mut self, table: &GroupTable) -> bool {
        let bytes = table.quota.bytes();
        if table.quota.is_full() && key_width(&table.aggregate) > 0 {
            self.table_bytes_max = match self.table_bytes_max.min(bytes + bytes / GROWTH_DIVISOR) {
                bytes_max if bytes > bytes_max => 0,
                bytes_max => bytes_max,
            };
        }
        self.table_bytes_max > 0
    }

    pub fn finish(self) -> Result<SortedOverflow> {
        let held = self.held.into_iter().map(|sorter| sorter.map(RowSorter::finish).transpose());
        Ok(SortedOverflow { plain: self.plain.finish()?, held: held.collect::<Result<_>>()? })
    }
}

/// Gives one row's arguments to the plain calls of a group.
fn add_plain(
    aggregate: &Aggregate,
    states: &mut [AggregateState],
    mut values: &[Value],
    ex: &Execution,
    quota: &mut Quota,
) -> Result<()> {
    let calls = aggregate.calls.iter().map(|(_, call)| call);
    for (call, state) in calls.zip(states).filter(|(call, _)| is_plain(call)) {
        let (own, rest) = values.split_at(1 + call.call.args.len());
        if let [Value::Bool(true), args @ ..] = own {
            accumulate(&mut *state.accumulator, &call.call, args, ex, quota)?;
        }
        values = rest;
    }
    Ok(())
}

/// The spilled rows, in the order of their labels.
pub(super) struct SortedOverflow {
    plain: SortedRows,
    held: Vec<Option<SortedRows>>,
}

impl SortedOverflow {
    /// Returns the label of the next group. All the groups that were in memory must be finished.
    pub fn next_label(&mut self, aggregate: &Aggregate) -> Result<Option<Vec<Value>>> {
        let mut label = None;
        self.plain.next_if(|row| {
            label = Some(row[..=key_width(aggregate)].to_vec());
            false
        })?;
        Ok(label)
    }

    /// Gives a group its spilled rows, and puts its results in their slots.
    pub fn finish_group(
        &mut self,
        aggregate: &Aggregate,
        label: &[Value],
        mut states: Vec<AggregateState>,
        ex: &mut Execution,
        quota: &mut Quota,
    ) -> Result<()> {
        while let Some(row) = self.plain.next_if(|row| row.starts_with(label))? {
            add_plain(aggregate, &mut states, &row[label.len()..], ex, quota)?;
        }
        for (((slot, call), state), rows) in aggregate.calls.iter().zip(states).zip(&mut self.held)
        {
            let Some(rows) = rows else {
                ex.slots[slot.0] = state.finish(call, ex, quota)?;
                continue;
            };
            let mut ending = Ending::new(state, call, ex);
            let mut last: Option<Vec<Value>> = None;
            while let Some(row) = rows.next_if(|row| row.starts_with(label))? {
                let row = &mut row[label.len()..];
                if call.distinct {
                    let identity = &row[..distinct_width(call)];
                    if last.as_deref() == Some(identity) {
                        continue;
                    }
                    identity.clone_into(last.get_or_insert_default());
                }
                ending.add(row, ex, quota)?;
            }
            ex.slots[slot.0] = ending.finish(ex)?;
        }
        Ok(())
    }
}
