//! `jsonb`: a tree whose parts are shared between the values that hold them.

use std::cmp::Ordering;
use std::sync::Arc;

use compact_str::CompactString;

use crate::bail;
use crate::error::Result;
use crate::numeric::Numeric;
use crate::size::check_size;
use crate::value::Value;

/// Documents are read, compared and dropped by recursion, so their depth must be bounded.
pub(crate) const DEPTH_MAX: usize = 256;

pub(crate) fn check_depth(depth: usize) -> Result<()> {
    if depth > DEPTH_MAX {
        bail!(STATEMENT_TOO_COMPLEX, "JSON cannot be nested more than {DEPTH_MAX} deep");
    }
    Ok(())
}

/// The variants are in the order in which `jsonb` sorts them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum JsonKind {
    Null,
    String,
    Number,
    Boolean,
    Array,
    Object,
}

impl JsonKind {
    pub fn name(self) -> &'static str {
        ["null", "string", "number", "boolean", "array", "object"][self as usize]
    }

    pub fn is_scalar(self) -> bool {
        self < JsonKind::Array
    }
}

pub(crate) type Member = (CompactString, Jsonb);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Jsonb {
    Null,
    String(CompactString),
    Number(Numeric),
    Boolean(bool),
    Array(Arc<[Jsonb]>),
    /// The keys are distinct, and sorted by length and then by their bytes.
    Object(Arc<[Member]>),
}

fn key_order(a: &str, b: &str) -> Ordering {
    (a.len(), a).cmp(&(b.len(), b))
}

impl Jsonb {
    /// Makes an object. If several members have one key, the last wins.
    pub(crate) fn object(mut members: Vec<Member>) -> Jsonb {
        if !members.is_sorted_by(|a, b| key_order(&a.0, &b.0).is_lt()) {
            members.reverse();
            members.sort_by(|a, b| key_order(&a.0, &b.0));
            members.dedup_by(|later, earlier| later.0 == earlier.0);
        }
        Jsonb::Object(members.into())
    }

    /// Checks a tree that was put together from others against the limits on a value.
    pub(crate) fn checked(self) -> Result<Value> {
        check_depth(self.depth())?;
        check_size(self.heap_bytes())?;
        Ok(self.into())
    }

    pub(crate) fn kind(&self) -> JsonKind {
        match self {
            Jsonb::Null => JsonKind::Null,
            Jsonb::String(_) => JsonKind::String,
            Jsonb::Number(_) => JsonKind::Number,
            Jsonb::Boolean(_) => JsonKind::Boolean,
            Jsonb::Array(_) => JsonKind::Array,
            Jsonb::Object(_) => JsonKind::Object,
        }
    }

    /// The elements of an array. Anything else has none.
    pub(crate) fn as_elements(&self) -> &[Jsonb] {
        if let Jsonb::Array(elements) = self { elements } else { &[] }
    }

    /// The members of an object. Anything else has none.
    pub(crate) fn as_members(&self) -> &[Member] {
        if let Jsonb::Object(members) = self { members } else { &[] }
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Jsonb> {
        let members = self.as_members();
        members.binary_search_by(|member| key_order(&member.0, key)).ok().map(|at| &members[at].1)
    }

    pub(crate) fn children(&self) -> impl DoubleEndedIterator<Item = &Jsonb> {
        self.as_elements().iter().chain(self.as_members().iter().map(|member| &member.1))
    }

    fn depth(&self) -> usize {
        usize::from(!self.kind().is_scalar()) + self.children().map(Jsonb::depth).max().unwrap_or(0)
    }

    /// How many documents share this part.
    pub(crate) fn owners(&self) -> usize {
        match self {
            Jsonb::Array(elements) => Arc::strong_count(elements),
            Jsonb::Object(members) => Arc::strong_count(members),
            _ => 1,
        }
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        let own = match self {
            Jsonb::Null | Jsonb::Boolean(_) => 0,
            Jsonb::String(text) => text.len(),
            Jsonb::Number(number) => number.heap_bytes(),
            Jsonb::Array(elements) => size_of_val(&**elements),
            Jsonb::Object(members) => {
                members.iter().map(|member| size_of_val(member) + member.0.len()).sum()
            }
        };
        own + self.children().map(Jsonb::heap_bytes).sum::<usize>()
    }

    /// An empty array sorts before everything else, but only as a whole value.
    pub(crate) fn sorts_first(&self) -> bool {
        matches!(self, Jsonb::Array(elements) if elements.is_empty())
    }
}

impl Ord for Jsonb {
    fn cmp(&self, other: &Jsonb) -> Ordering {
        match (self, other) {
            (Jsonb::String(a), Jsonb::String(b)) => a.cmp(b),
            (Jsonb::Number(a), Jsonb::Number(b)) => a.cmp(b),
            (Jsonb::Boolean(a), Jsonb::Boolean(b)) => a.cmp(b),
            (Jsonb::Array(a), Jsonb::Array(b)) => (a.len(), a).cmp(&(b.len(), b)),
            (Jsonb::Object(a), Jsonb::Object(b)) => (a.len(), a).cmp(&(b.len(), b)),
            _ => self.kind().cmp(&other.kind()),
        }
    }
}

impl PartialOrd for Jsonb {
    fn partial_cmp(&self, other: &Jsonb) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
