//! Ordinary values, beside others in one index. The item is the value's key in an ordered index.

use super::{Inverter, Items, Search, Test};
use crate::encoding::key::{self, Order, PRESENT};
use crate::env::Env;
use crate::error::Result;
use crate::value::Value;

pub(super) struct Scalar;

pub(super) fn item(value: &Value) -> Vec<u8> {
    let mut item = Vec::new();
    key::encode(value, Order::ASCENDING, &mut item);
    item
}

impl Inverter for Scalar {
    fn items(&self, value: &Value, _: &dyn Env, add: &mut Items) -> Result<()> {
        add(&item(value));
        Ok(())
    }

    fn symbols(&self) -> &'static [&'static str] {
        &["=", "<", "<=", ">", ">="]
    }

    fn search(&self, test: Test, argument: &Value, _: &dyn Env) -> Result<Search> {
        let own = item(argument);
        let next = [&own[..], &[0]].concat();
        Ok(match test.symbol {
            "<" => Search::Between(vec![PRESENT], own),
            "<=" => Search::Between(vec![PRESENT], next),
            ">" => Search::Between(next, vec![PRESENT + 1]),
            ">=" => Search::Between(own, vec![PRESENT + 1]),
            _ => Search::Item(own),
        })
    }
}
