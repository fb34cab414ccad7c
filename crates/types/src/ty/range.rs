//! How a range type, its subtype and its multirange type belong together.

use std::hash::{Hash, Hasher};
use std::sync::OnceLock;

use super::interner::{Properties, TypeNames, intern};
use super::{Compares, Io, Type, TypeKind};
use crate::error::Result;

/// A range type, with the type of its bounds and the type of its sets.
#[derive(Clone, Copy, Debug)]
pub struct RangeFamily {
    pub subtype: Type,
    pub range: Type,
    pub multirange: Type,
}

/// A range type that a user has defined.
#[derive(Debug)]
pub struct RangeKind {
    subtype: Type,
    multirange_names: TypeNames,
    /// It follows from the rest, but can be defined only after the range type.
    multirange: OnceLock<Type>,
}

impl PartialEq for RangeKind {
    fn eq(&self, other: &RangeKind) -> bool {
        self.subtype == other.subtype && self.multirange_names == other.multirange_names
    }
}

impl Eq for RangeKind {}

impl Hash for RangeKind {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.subtype, &self.multirange_names).hash(state);
    }
}

impl RangeFamily {
    pub const BUILT_IN: [RangeFamily; 6] = [
        RangeFamily::new(Type::INT4, Type::INT4RANGE, Type::INT4MULTIRANGE),
        RangeFamily::new(Type::NUMERIC, Type::NUMRANGE, Type::NUMMULTIRANGE),
        RangeFamily::new(Type::TIMESTAMP, Type::TSRANGE, Type::TSMULTIRANGE),
        RangeFamily::new(Type::TIMESTAMPTZ, Type::TSTZRANGE, Type::TSTZMULTIRANGE),
        RangeFamily::new(Type::DATE, Type::DATERANGE, Type::DATEMULTIRANGE),
        RangeFamily::new(Type::INT8, Type::INT8RANGE, Type::INT8MULTIRANGE),
    ];

    const fn new(subtype: Type, range: Type, multirange: Type) -> RangeFamily {
        RangeFamily { subtype, range, multirange }
    }

    pub fn define(subtype: Type, range: TypeNames, multirange: TypeNames) -> Result<RangeFamily> {
        let properties = |io| Properties { size: -1, category: 'R', compares: Compares::Order, io };
        let kind = RangeKind {
            subtype,
            multirange_names: multirange.clone(),
            multirange: OnceLock::new(),
        };
        let range = intern(range, TypeKind::Range(kind.into()), properties(Io::Range))?;
        let multirange =
            intern(multirange, TypeKind::Multirange(range), properties(Io::Multirange))?;
        if let TypeKind::Range(kind) = range.kind() {
            kind.multirange.get_or_init(|| multirange);
        }
        Ok(RangeFamily { subtype, range, multirange })
    }

    /// Whether each range is rewritten to include its lower bound and exclude its upper one.
    pub fn is_discrete(self) -> bool {
        matches!(self.range, Type::INT4RANGE | Type::INT8RANGE | Type::DATERANGE)
    }
}

impl Type {
    /// Returns the family of a range type or a multirange type.
    pub fn range_family(self) -> Option<RangeFamily> {
        match self.kind() {
            TypeKind::Range(kind) => {
                Some(RangeFamily::new(kind.subtype, self, *kind.multirange.get()?))
            }
            TypeKind::Multirange(range) => range.range_family(),
            _ => RangeFamily::BUILT_IN
                .into_iter()
                .find(|family| family.range == self || family.multirange == self),
        }
    }

    pub fn is_range(self) -> bool {
        self.io() == Io::Range
    }

    pub fn is_multirange(self) -> bool {
        self.io() == Io::Multirange
    }

    /// Returns the type that is left inside any arrays and ranges. Its forms are part of theirs.
    pub fn innermost(self) -> Type {
        let inner = self.element().or_else(|| Some(self.range_family()?.subtype));
        inner.map_or(self, Type::innermost)
    }
}
