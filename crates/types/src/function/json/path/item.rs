//! What a path works on: items, variables, and errors that can be silenced.

use crate::error::Error;
use crate::formatting::datetime::Moment;
use crate::value::Jsonb;

/// Whether an error is about the data, which makes a condition unknown, and can be silenced.
pub(super) fn is_suppressible(error: &Error) -> bool {
    error.code.to_string().starts_with("22")
}

/// Whether a path may use the session's time zone, which an immutable function may not.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Zones {
    Refused,
    Allowed,
}

/// A JSON value, or a date or a time together with the string that stands for it in JSON.
#[derive(Clone)]
pub(super) struct Item {
    pub json: Jsonb,
    pub moment: Option<Moment>,
}

impl Item {
    pub fn as_string(&self) -> Option<&str> {
        match (&self.json, self.moment) {
            (Jsonb::String(text), None) => Some(text),
            _ => None,
        }
    }

    pub fn type_name(&self) -> String {
        self.moment.map_or_else(|| self.json.kind().name().into(), |moment| moment.ty.to_string())
    }
}

impl From<Jsonb> for Item {
    fn from(json: Jsonb) -> Item {
        Item { json, moment: None }
    }
}

impl From<&Jsonb> for Item {
    fn from(json: &Jsonb) -> Item {
        json.clone().into()
    }
}

pub(super) struct Variables {
    /// An object, or null if the function takes no variables.
    pub values: Jsonb,
    /// Those of the variables that are dates or times.
    pub moments: Vec<(String, Item)>,
}

impl Variables {
    pub fn get(&self, name: &str) -> Option<Item> {
        let moment = self.moments.iter().find(|(known, _)| known == name);
        moment.map(|(_, item)| item.clone()).or_else(|| self.values.get(name).map(Item::from))
    }
}
