//! Enum types.
//!
//! A value is the sort key of its label, as an integer. So values compare without their type, and
//! renaming a label, or adding one between two others, changes no stored row or index key.

use super::interner::{Properties, TypeNames, intern};
use super::{Compares, Io, Type, TypeKind};
use crate::bail;
use crate::error::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Label {
    pub name: String,
    /// The label's value. A label keeps it for as long as the type exists.
    pub sort_key: i64,
}

/// The labels of an enum.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Labels {
    in_order: Vec<Label>,
    /// The indexes into `in_order`, sorted by the labels' names.
    by_name: Vec<usize>,
}

impl Labels {
    fn new(mut in_order: Vec<Label>) -> Result<Labels> {
        in_order.sort_by_key(|label| label.sort_key);
        if in_order.windows(2).any(|pair| pair[0].sort_key == pair[1].sort_key) {
            return Err(Error::internal("two labels of an enum have one sort key"));
        }
        let name = |index: usize| &in_order[index].name;
        let mut by_name = Vec::from_iter(0..in_order.len());
        by_name.sort_by_key(|&index| name(index));
        if let Some(pair) = by_name.windows(2).find(|pair| name(pair[0]) == name(pair[1])) {
            bail!(DUPLICATE_OBJECT, "enum label \"{}\" already exists", name(pair[0]));
        }
        Ok(Labels { in_order, by_name })
    }

    pub fn in_order(&self) -> &[Label] {
        &self.in_order
    }

    pub(crate) fn named(&self, name: &str) -> Option<&Label> {
        let found = self.by_name.binary_search_by_key(&name, |&index| &self.in_order[index].name);
        Some(&self.in_order[self.by_name[found.ok()?]])
    }

    pub(crate) fn with_sort_key(&self, sort_key: i64) -> Option<&Label> {
        let found = self.in_order.binary_search_by_key(&sort_key, |label| label.sort_key);
        Some(&self.in_order[found.ok()?])
    }
}

impl Type {
    pub fn is_enum(self) -> bool {
        matches!(self.kind(), TypeKind::Enum(_))
    }

    /// The enum with these names and labels, which may be given in any order.
    pub fn define_enum(names: TypeNames, labels: Vec<Label>) -> Result<Type> {
        let properties =
            Properties { size: 4, category: 'E', compares: Compares::Order, io: Io::Enum };
        intern(names, TypeKind::Enum(Labels::new(labels)?), properties)
    }
}
