//! What an inverted index needs of a type: the *items* under which it lists a value, and the items
//! that a value must have to pass a test.
//!
//! An item is any bytes. They are part of the data format. To index another type, implement
//! [`Inverter`], add a variant to [`Inversion`], and give it a row among the catalog's operator
//! classes.

mod array;
mod interval;
mod jsonb;
mod ltree;
mod scalar;
mod text;

use serde::{Deserialize, Serialize};

use crate::env::Env;
use crate::error::Result;
use crate::locale::Locale;
use crate::value::Value;

/// A way to take values apart. An index stores its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Inversion {
    Elements,
    JsonbKeysAndPaths,
    JsonbPaths,
    Labels,
    Lexemes,
    Networks,
    Ranges,
    /// The one item is the value.
    Scalar,
    Trigrams,
}

/// Takes the items of a value. They may come in any order, and more than once.
pub type Items<'a> = dyn FnMut(&[u8]) + 'a;

/// An operator, with the indexed value on its left.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Test {
    pub symbol: &'static str,
    pub locale: Locale,
}

/// No method sees a null, which is not listed and passes no test.
trait Inverter: Sync {
    fn items(&self, value: &Value, env: &dyn Env, add: &mut Items) -> Result<()>;

    /// The operators that [`search`](Self::search) takes.
    fn symbols(&self) -> &'static [&'static str];

    fn search(&self, test: Test, argument: &Value, env: &dyn Env) -> Result<Search>;
}

/// A set of rows, by the items that they have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Search {
    /// Every row, even one that has no item. They have yet to be tested.
    All,
    Item(Vec<u8>),
    /// The rows with any item from the first up to, but not including, the second.
    Between(Vec<u8>, Vec<u8>),
    /// The rows that at least so many of the searches find.
    AtLeast(usize, Vec<Search>),
    /// The rows that a search finds, which have yet to be tested.
    Candidates(Box<Search>),
}

impl Search {
    pub const NONE: Search = Search::AtLeast(1, Vec::new());

    pub fn all_of(parts: impl IntoIterator<Item = Search>) -> Search {
        let mut is_exact = true;
        let mut kept = Vec::new();
        for part in parts {
            is_exact &= !matches!(part, Search::All | Search::Candidates(_));
            match part.without_test() {
                Search::All => {}
                Search::AtLeast(needed, inner) if needed == inner.len() => absorb(&mut kept, inner),
                part => kept.push(part),
            }
        }
        Search::at_least(kept.len(), kept).exact_if(is_exact)
    }

    pub fn any_of(parts: impl IntoIterator<Item = Search>) -> Search {
        let mut is_exact = true;
        let mut kept = Vec::new();
        for part in parts {
            is_exact &= !matches!(part, Search::Candidates(_));
            match part.without_test() {
                Search::All => return Search::All,
                Search::AtLeast(1, inner) => absorb(&mut kept, inner),
                part => kept.push(part),
            }
        }
        Search::at_least(1, kept).exact_if(is_exact)
    }

    fn at_least(needed: usize, mut parts: Vec<Search>) -> Search {
        match (needed, parts.len()) {
            (0, _) => Search::All,
            (1, 1) => parts.remove(0),
            _ => Search::AtLeast(needed, parts),
        }
    }

    /// The prefix must have a byte below 255.
    fn starting_with(prefix: Vec<u8>) -> Search {
        let mut end = prefix.clone();
        while end.pop_if(|last| *last == u8::MAX).is_some() {}
        end.last_mut().into_iter().for_each(|last| *last += 1);
        Search::Between(prefix, end)
    }

    fn candidates(self) -> Search {
        self.exact_if(false)
    }

    fn exact_if(self, is_exact: bool) -> Search {
        match self {
            Search::All | Search::Candidates(_) => self,
            _ if is_exact => self,
            _ => Search::Candidates(Box::new(self)),
        }
    }

    /// Returns the search for the same rows, whether or not they have yet to be tested.
    pub fn without_test(self) -> Search {
        if let Search::Candidates(inner) = self { *inner } else { self }
    }

    /// Puts bytes before each item.
    pub fn prefixed(self, prefix: &[u8]) -> Search {
        let long = |item: Vec<u8>| [prefix, &item].concat();
        match self {
            Search::All => Search::All,
            Search::Item(item) => Search::Item(long(item)),
            Search::Between(first, end) => Search::Between(long(first), long(end)),
            Search::AtLeast(needed, parts) => Search::AtLeast(
                needed,
                parts.into_iter().map(|part| part.prefixed(prefix)).collect(),
            ),
            Search::Candidates(inner) => inner.prefixed(prefix).candidates(),
        }
    }
}

/// Moves the shorter list to the longer, so that a chain of any shape is joined quickly.
fn absorb(kept: &mut Vec<Search>, mut more: Vec<Search>) {
    if more.len() > kept.len() {
        std::mem::swap(kept, &mut more);
    }
    kept.append(&mut more);
}

impl Test {
    /// Returns the same test with its operands swapped, if there is one.
    pub fn commuted(self) -> Option<Test> {
        const PAIRS: [[&str; 2]; 13] = [
            ["=", "="],
            ["<", ">"],
            ["<=", ">="],
            ["@>", "<@"],
            ["&&", "&&"],
            ["-|-", "-|-"],
            ["<<", ">>"],
            ["<<=", ">>="],
            ["@@", "@@"],
            ["@@@", "@@@"],
            ["%", "%"],
            ["<%", "%>"],
            ["<<%", "%>>"],
        ];
        let [left, right] = *PAIRS.iter().find(|pair| pair.contains(&self.symbol))?;
        Some(Test { symbol: if left == self.symbol { right } else { left }, ..self })
    }
}

impl Inversion {
    fn inverter(self) -> &'static dyn Inverter {
        match self {
            Inversion::Elements => &array::Elements,
            Inversion::JsonbKeysAndPaths => &jsonb::Paths { has_keys: true },
            Inversion::JsonbPaths => &jsonb::Paths { has_keys: false },
            Inversion::Labels => &ltree::Labels,
            Inversion::Lexemes => &text::Lexemes,
            Inversion::Networks => &interval::Networks,
            Inversion::Ranges => &interval::Ranges,
            Inversion::Scalar => &scalar::Scalar,
            Inversion::Trigrams => &text::Trigrams,
        }
    }

    pub fn items(self, value: &Value, env: &dyn Env, add: &mut Items) -> Result<()> {
        if value.is_null() { Ok(()) } else { self.inverter().items(value, env, add) }
    }

    /// Items are compared by their bytes, which a nondeterministic collation does not do.
    pub fn answers(self, test: Test) -> bool {
        test.locale.is_deterministic() && self.inverter().symbols().contains(&test.symbol)
    }

    /// Returns the rows that pass a test which the inversion [answers](Self::answers).
    pub fn search(self, test: Test, argument: &Value, env: &dyn Env) -> Result<Search> {
        if argument.is_null() {
            Ok(Search::NONE)
        } else {
            self.inverter().search(test, argument, env)
        }
    }
}
