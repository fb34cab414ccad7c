//! How a range type, its subtype and its multirange type belong together.

use super::Type;

/// A range type, with the type of its bounds and the type of its sets.
#[derive(Clone, Copy, Debug)]
pub struct RangeFamily {
    pub subtype: Type,
    pub range: Type,
    pub multirange: Type,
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

    /// Whether each range is rewritten to include its lower bound and exclude its upper one.
    pub fn is_discrete(self) -> bool {
        matches!(self.range, Type::INT4RANGE | Type::INT8RANGE | Type::DATERANGE)
    }
}

impl Type {
    /// Returns the family of a range type or a multirange type.
    pub fn range_family(self) -> Option<RangeFamily> {
        let mut families = RangeFamily::BUILT_IN.into_iter();
        families.find(|family| family.range == self || family.multirange == self)
    }

    pub fn is_range(self) -> bool {
        self.io() == super::Io::Range
    }

    pub fn is_multirange(self) -> bool {
        self.io() == super::Io::Multirange
    }

    /// Returns the type that is left inside any arrays and ranges. Its forms are part of theirs.
    pub fn innermost(self) -> Type {
        let inner = self.element().or_else(|| Some(self.range_family()?.subtype));
        inner.map_or(self, Type::innermost)
    }
}
