//! Ranges and networks, as intervals on a line of 64-bit numbers.
//!
//! An item is the interval's *level*, which says that it is shorter than 8^level, and its start. An
//! interval of some level can reach a place only if it starts less than 8^level before it. So the
//! intervals that overlap another are in one short run of items for each level.

use super::{Inverter, Items, Search, Test};
use crate::env::Env;
use crate::error::Result;
use crate::value::{Network, Value, float_rank};

const LEVEL_BITS: u32 = 3;
const LEVEL_MAX: u32 = u64::BITS.div_ceil(LEVEL_BITS);
/// The item of an empty range.
const EMPTY: &[u8] = &[u8::MAX];

/// The first and the last number.
type Interval = (u64, u64);

fn item(level: u32, start: u64) -> Vec<u8> {
    [&[level as u8][..], &start.to_be_bytes()].concat()
}

fn item_of((first, last): Interval) -> Vec<u8> {
    item((u64::BITS - (last - first).leading_zeros()).div_ceil(LEVEL_BITS), first)
}

/// The runs are in rising order.
fn overlapping((first, last): Interval) -> Search {
    let runs = (0..=LEVEL_MAX).map(|level| {
        let reach = 1_u64.checked_shl(level * LEVEL_BITS).map_or(u64::MAX, |length| length - 1);
        Search::Between(
            item(level, first.saturating_sub(reach)),
            [item(level, last), vec![0]].concat(),
        )
    });
    Search::any_of(runs).candidates()
}

pub(super) struct Ranges;

/// Maps a bound to the line. Several may share a place, but none changes its order.
fn place(bound: &Value) -> u64 {
    match bound {
        Value::Int(n) => n.cast_unsigned() ^ (1 << 63),
        Value::Float(x) => float_rank(*x),
        Value::Numeric(n) => float_rank(n.to_string().parse().unwrap_or(f64::NAN)),
        _ => {
            let key = super::scalar::item(bound);
            u64::from_be_bytes(std::array::from_fn(|at| key.get(1 + at).copied().unwrap_or(0)))
        }
    }
}

/// Returns the interval around a range, a multirange or an element, unless it is empty. No index has
/// elements that are ranges or arrays themselves.
fn hull(value: &Value) -> Option<Interval> {
    if !matches!(value, Value::Range(_) | Value::Array(_)) {
        return Some((place(value), place(value)));
    }
    let first = value.ranges().next()?.lower().value().map_or(0, place);
    Some((first, value.ranges().next_back()?.upper().value().map_or(u64::MAX, place)))
}

impl Inverter for Ranges {
    fn items(&self, value: &Value, _: &dyn Env, add: &mut Items) -> Result<()> {
        add(&hull(value).map_or(EMPTY.to_vec(), item_of));
        Ok(())
    }

    fn symbols(&self) -> &'static [&'static str] {
        &["&&", "@>", "<@", "-|-", "="]
    }

    fn search(&self, test: Test, argument: &Value, _: &dyn Env) -> Result<Search> {
        let empty = Search::Item(EMPTY.to_vec());
        Ok(match (test.symbol, hull(argument)) {
            ("@>", None) => Search::All,
            ("<@" | "=", None) => empty,
            (_, None) => Search::NONE,
            ("@>", Some((first, _))) => overlapping((first, first)),
            ("<@", Some(interval)) => Search::any_of([overlapping(interval), empty]),
            ("=", Some(interval)) => Search::Item(item_of(interval)).candidates(),
            (_, Some(interval)) => overlapping(interval),
        })
    }
}

pub(super) struct Networks;

/// An IPv6 network is known by its first 64 bits.
fn addresses(value: &Value) -> Result<Interval> {
    let network = Network::of(value)?.without_host();
    let place = |address: u128| (address >> network.width.saturating_sub(64)) as u64;
    Ok((place(network.address), place(network.address | network.host_mask())))
}

impl Inverter for Networks {
    fn items(&self, value: &Value, _: &dyn Env, add: &mut Items) -> Result<()> {
        addresses(value).map(|interval| add(&item_of(interval)))
    }

    fn symbols(&self) -> &'static [&'static str] {
        &["&&", "<<", "<<=", ">>", ">>=", "="]
    }

    fn search(&self, test: Test, argument: &Value, _: &dyn Env) -> Result<Search> {
        let interval = addresses(argument)?;
        Ok(match test.symbol {
            "=" => Search::Item(item_of(interval)).candidates(),
            ">>" | ">>=" => overlapping((interval.0, interval.0)),
            _ => overlapping(interval),
        })
    }
}
