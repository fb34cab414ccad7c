//! `ltree`. The one item is the path, whose bytes begin with those of each of its ancestors.

use super::{Inverter, Items, Search, Test};
use crate::env::Env;
use crate::error::Result;
use crate::ltree::{Pattern, labels, path};
use crate::value::Value;

/// The ancestors of a path take the square of its length, so a longer one is not looked up.
const ANCESTORS_BYTES_MAX: usize = 2048;

pub(super) struct Labels;

/// No item is empty, as a path may be.
fn item(path: &[u8]) -> Vec<u8> {
    [b"p", path].concat()
}

impl Inverter for Labels {
    fn items(&self, value: &Value, _: &dyn Env, add: &mut Items) -> Result<()> {
        add(&item(value.as_bytes()?));
        Ok(())
    }

    fn symbols(&self) -> &'static [&'static str] {
        &["=", "<@", "@>", "~"]
    }

    fn search(&self, test: Test, argument: &Value, env: &dyn Env) -> Result<Search> {
        Ok(match (test.symbol, argument) {
            ("=", Value::Bytes(own)) => Search::Item(item(own)),
            ("<@", Value::Bytes(ancestor)) => Search::starting_with(item(ancestor)),
            ("@>", Value::Bytes(bytes)) if bytes.len() <= ANCESTORS_BYTES_MAX => {
                let labels = labels(argument)?;
                let ancestor = |count| Ok(Search::Item(item(path(&labels[..count])?.as_bytes()?)));
                Search::any_of((0..=labels.len()).map(ancestor).collect::<Result<Vec<_>>>()?)
            }
            ("~", Value::Text(pattern)) => {
                match &Pattern::parse(pattern, env.locale())?.first_labels()[..] {
                    [] => Search::All,
                    labels => Search::starting_with(item(path(labels)?.as_bytes()?)).candidates(),
                }
            }
            _ => Search::All,
        })
    }
}
