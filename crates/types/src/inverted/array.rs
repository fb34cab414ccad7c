//! Arrays. An item is an element. An array that is empty has the empty item.

use super::scalar::item;
use super::{Inverter, Items, Search, Test};
use crate::env::Env;
use crate::error::Result;
use crate::value::Value;

pub(super) struct Elements;

impl Inverter for Elements {
    fn items(&self, value: &Value, _: &dyn Env, add: &mut Items) -> Result<()> {
        let elements = value.as_array()?.elements();
        if elements.is_empty() {
            add(&[]);
        }
        elements
            .iter()
            .filter(|element| !element.is_null())
            .for_each(|element| add(&item(element)));
        Ok(())
    }

    fn symbols(&self) -> &'static [&'static str] {
        &["@>", "<@", "&&", "="]
    }

    fn search(&self, test: Test, argument: &Value, _: &dyn Env) -> Result<Search> {
        let elements = argument.as_array()?.elements();
        let present = elements.iter().filter(|element| !element.is_null());
        let items = present.map(|element| Search::Item(item(element)));
        let empty = Search::Item(Vec::new());
        Ok(match test.symbol {
            "@>" if elements.contains(&Value::Null) => Search::NONE,
            "@>" => Search::all_of(items),
            "&&" => Search::any_of(items),
            "<@" => Search::any_of(items.chain([empty])).candidates(),
            _ if elements.is_empty() => empty,
            _ => Search::all_of(items).candidates(),
        })
    }
}
