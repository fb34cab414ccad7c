//! `jsonb`. Each scalar is an item, together with the way to it:
//!
//! ```text
//! 'm' and the key, for each member on the way; 'v' and the scalar; the shape
//! ```
//!
//! The shape has a letter for each array and object on the way. It comes last because a `jsonpath`
//! looks through arrays, and so seeks all shapes. Whenever the bytes grow long, a checksum takes
//! their place. The default operator class also has an item for each key that `?` finds.

use super::scalar;
use super::{Inverter, Items, Search, Test};
use crate::env::Env;
use crate::error::Result;
use crate::jsonpath::{self, Expr, Path, Step};
use crate::value::{Comparison, Jsonb, Value};

const BYTES_MAX: usize = 80;
const KEY: u8 = b'k';
const MEMBER: u8 = b'm';
const SCALAR: u8 = b'v';
const CHECKSUM: u8 = b'#';
const IN_ARRAY: u8 = b'[';
const IN_OBJECT: u8 = b'{';

pub(super) struct Paths {
    pub has_keys: bool,
}

/// Appends a tag and a value, and shortens the result if it is long.
fn extended(way: &[u8], tag: u8, value: &Value) -> Vec<u8> {
    shortened([way, &[tag], &scalar::item(value)].concat())
}

fn shortened(bytes: Vec<u8>) -> Vec<u8> {
    if bytes.len() <= BYTES_MAX {
        bytes
    } else {
        [&[CHECKSUM][..], &crc32fast::hash(&bytes).to_be_bytes()].concat()
    }
}

fn with_scalar(way: &[u8], scalar: &Jsonb) -> Vec<u8> {
    extended(way, SCALAR, &scalar.clone().into())
}

fn key_item(key: &str) -> Vec<u8> {
    [&[KEY], key.as_bytes()].concat()
}

/// Lists the items of a part's scalars. Returns whether every document that has them all contains
/// the part. That is not so if they might be in different elements of an array.
fn scalars(part: &Jsonb, way: &[u8], shape: &[u8], add: &mut Items) -> bool {
    let inside = |container| shortened([shape, &[container]].concat());
    let mut is_exact = part.kind().is_scalar() || part.children().next().is_some();
    match part {
        Jsonb::Array(elements) => {
            let shape = inside(IN_ARRAY);
            for element in elements.iter() {
                is_exact &= scalars(element, way, &shape, add) && element.kind().is_scalar();
            }
        }
        Jsonb::Object(members) => {
            let shape = inside(IN_OBJECT);
            for (key, value) in members.iter() {
                is_exact &= scalars(value, &extended(way, MEMBER, &Value::text(key)), &shape, add);
            }
        }
        scalar => {
            let item = [&with_scalar(way, scalar), shape].concat();
            is_exact &= item[0] != CHECKSUM && shape.first() != Some(&CHECKSUM);
            add(&item);
        }
    }
    is_exact
}

impl Inverter for Paths {
    fn items(&self, value: &Value, _: &dyn Env, add: &mut Items) -> Result<()> {
        let document = value.as_jsonb()?;
        scalars(document, &[], &[], add);
        if self.has_keys {
            document.as_members().iter().for_each(|(key, _)| add(&key_item(key)));
            for part in document.as_elements().iter().chain([document]) {
                if let Jsonb::String(text) = part {
                    add(&key_item(text));
                }
            }
        }
        Ok(())
    }

    fn symbols(&self) -> &'static [&'static str] {
        if self.has_keys { &["@>", "@?", "@@", "?", "?|", "?&"] } else { &["@>", "@?", "@@"] }
    }

    fn search(&self, test: Test, argument: &Value, _: &dyn Env) -> Result<Search> {
        Ok(match test.symbol {
            "@>" => containing(argument.as_jsonb()?),
            "?" => Search::Item(key_item(argument.as_str()?)),
            "?|" | "?&" => {
                let keys = argument.as_array()?.elements().iter().filter(|key| !key.is_null());
                let items = keys.flat_map(Value::as_str).map(|key| Search::Item(key_item(key)));
                if test.symbol == "?|" { Search::any_of(items) } else { Search::all_of(items) }
            }
            symbol => match (symbol, &Path::parse(argument.as_str()?)?.body) {
                ("@@", Expr::Test(test)) => passing(test, None),
                ("@?", expr) => follow(expr, None).1,
                _ => Search::All,
            }
            .candidates(),
        })
    }
}

fn containing(part: &Jsonb) -> Search {
    let within = |shape: &[u8]| {
        let mut items = Vec::new();
        let is_exact = scalars(part, &[], shape, &mut |item| items.push(Search::Item(item.into())));
        Search::all_of(items).exact_if(is_exact)
    };
    // An array contains a scalar that it has, but only at the top.
    if part.kind().is_scalar() {
        Search::any_of([within(&[]), within(&[IN_ARRAY])])
    } else {
        within(&[])
    }
}

/// Returns the way to an expression's results, if there is only one, and the documents in which it
/// can have any. `current` is the way to `@`.
fn follow(expr: &Expr, current: Option<&[u8]>) -> (Option<Vec<u8>>, Search) {
    let Expr::Access(start, steps) = expr else {
        let way = match expr {
            Expr::Root => Some(Vec::new()),
            Expr::Current => current.map(Vec::from),
            _ => None,
        };
        return (way, Search::All);
    };
    let (mut way, search) = follow(start, current);
    let mut needed = vec![search];
    for step in steps {
        match step {
            Step::Member(key) => way = way.map(|way| extended(&way, MEMBER, &Value::text(key))),
            Step::Elements | Step::Subscripts(_) => {}
            Step::Filter(test) => needed.push(passing(test, way.as_deref())),
            _ => way = None,
        }
    }
    (way, Search::all_of(needed))
}

/// Returns the documents in which a test can be true.
fn passing(test: &jsonpath::Test, current: Option<&[u8]>) -> Search {
    use jsonpath::Test::{And, Compare, Exists, Or};
    match test {
        And(sides) => Search::all_of(sides.iter().map(|side| passing(side, current))),
        Or(sides) => Search::any_of(sides.iter().map(|side| passing(side, current))),
        Exists(expr) => follow(expr, current).1,
        Compare(Comparison::Eq, [expr, Expr::Literal(scalar)] | [Expr::Literal(scalar), expr]) => {
            let (way, search) = follow(expr, current);
            let equal = way.map(|way| Search::starting_with(with_scalar(&way, scalar)));
            Search::all_of(equal.into_iter().chain([search]))
        }
        _ => Search::All,
    }
}
