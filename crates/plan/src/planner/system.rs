//! Choosing how to read a system table: in full, or by looking up one of its keys.

use std::sync::Arc;

use tarn_catalog::SystemKey;
use tarn_types::{Result, Type};

use super::Planner;
use super::access::probe;
use crate::expr::{Callee, Expr, Op, Slot, Slots};
use crate::tree::{Estimate, KeyTest, Narrowing, Plan, Probe, Step, SystemScan};

/// Decoding a definition, and making a row of it.
const ROW_COST: f64 = 20.0;

/// The built-in objects alone give this many rows.
const ROWS_MIN: f64 = 300.0;

const LOOKUP_ROWS: f64 = 3.0;

const PATTERN_OPERATORS: [&str; 4] = ["~", "~*", "~~", "~~*"];

impl Planner<'_> {
    pub fn plan_system(&self, scan: &SystemScan, conditions: Vec<Expr>) -> Result<Plan> {
        let own: Slots = scan.slots().collect();
        let mut ways = Vec::new();
        for &(name, key) in scan.table.keys {
            let position = scan.table.columns.iter().position(|column| column.0 == name);
            let slot = position.map(|at| Expr::slot(Slot(scan.first.0 + at), Type::UNKNOWN, -1));
            let pairs =
                slot.iter().flat_map(|slot| conditions.iter().map(move |test| (slot, test)));
            ways.extend(
                pairs.filter_map(|(slot, condition)| narrowing(condition, slot, key, &own)),
            );
        }
        let is_broad = |way: &Narrowing| {
            matches!(way.test, KeyTest::Matches(_)) || way.key >= SystemKey::Schema
        };
        // A broad look-up is too costly to repeat for each outer row.
        ways.retain(|way| !is_broad(way) || way.value.slots().next().is_none());
        let narrowing = ways.into_iter().min_by_key(|way| (is_broad(way), way.key));

        let all = (self.env.count_rows(self.env.catalog_space())? as f64).max(ROWS_MIN);
        let rows = match &narrowing {
            Some(way) if way.key >= SystemKey::Schema => all / 2.0,
            Some(Narrowing { test: KeyTest::Any, value, .. }) => {
                LOOKUP_ROWS * self.list_length(value)?
            }
            Some(_) => LOOKUP_ROWS,
            None => all,
        };
        let step = Step::System(Arc::new(SystemScan { narrowing, ..scan.clone() }));
        self.search(
            Plan { estimate: Estimate::new(rows, rows * ROW_COST), ..Plan::leaf(step) },
            conditions,
        )
    }
}

fn narrowing(condition: &Expr, column: &Expr, key: SystemKey, own: &Slots) -> Option<Narrowing> {
    let (test, value) = match (&condition.op, &condition.args[..]) {
        (Op::Call(Callee::Builtin(function), _), [name, pattern])
            if PATTERN_OPERATORS.contains(&function.name)
                && name == column
                && !pattern.reads_any(own) =>
        {
            (KeyTest::Matches(function), pattern.clone())
        }
        _ => match probe(condition, column, own)?.0 {
            Probe::Equal(value) => (KeyTest::Equal, value),
            Probe::Any(list) => (KeyTest::Any, list),
            Probe::Null => return None,
        },
    };
    Some(Narrowing { key, test, value })
}
