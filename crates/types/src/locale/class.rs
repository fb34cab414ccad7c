//! The classes of characters, such as `alpha`, as PostgreSQL's providers define them.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use icu_properties::props::{
    Alphabetic, BinaryProperty, ChangesWhenCasemapped, GeneralCategory,
    GeneralCategoryGroup as Group, Lowercase, Uppercase, WhiteSpace,
};
use icu_properties::{CodePointMapData, CodePointSetData};

use super::Ctype;

pub(crate) type Ranges = Vec<RangeInclusive<char>>;

impl Ctype {
    pub fn is_alphanumeric(self, c: char) -> bool {
        let category = || CodePointMapData::<GeneralCategory>::new().get(c);
        let is_digit = || category() == GeneralCategory::DecimalNumber;
        let is_alphabetic = || CodePointSetData::new::<Alphabetic>().contains(c);
        match self {
            _ if c.is_ascii() => c.is_ascii_alphanumeric(),
            Ctype::Ascii => false,
            Ctype::Simple => is_alphabetic(),
            Ctype::Full => is_alphabetic() || is_digit(),
            Ctype::Icu => Group::Letter.contains(category()) || is_digit(),
        }
    }

    /// Whether a character takes no room of its own, or attaches to the one before it.
    pub fn is_mark(self, c: char) -> bool {
        let category = CodePointMapData::<GeneralCategory>::new().get(c);
        Group::Mark.contains(category) || category == GeneralCategory::Format
    }

    /// Returns the members of a class, in no order.
    pub fn class(self, name: &str) -> Option<Ranges> {
        let both = |first, second| Some([self.class(first)?, self.class(second)?].concat());
        let without =
            |ranges: Ranges, others: Ranges| complement([complement(ranges), others].concat());
        Some(match (name, self) {
            ("alnum", _) => both("alpha", "digit")?,
            ("word", _) => [self.class("alnum")?, between("__")].concat(),
            ("ascii", _) => between("\0\x7F"),
            ("blank", _) => between("\t\t  "),
            ("cntrl", _) => between("\0\x1F\x7F\u{9F}"),
            ("xdigit", _) => between("09AFaf"),

            ("digit", Ctype::Ascii | Ctype::Simple) => between("09"),
            ("alpha", Ctype::Ascii) => between("AZaz"),
            ("graph", Ctype::Ascii) => between("!~"),
            ("lower", Ctype::Ascii) => between("az"),
            ("print", Ctype::Ascii) => between(" ~"),
            ("punct", Ctype::Ascii) => between("!/:@[`{~"),
            ("space", Ctype::Ascii) => between("\t\r  "),
            ("upper", Ctype::Ascii) => between("AZ"),

            ("alpha", Ctype::Icu) => of(&[Group::Letter]),
            ("graph", Ctype::Icu) => complement(of(&[
                Group::Control,
                Group::Format,
                Group::Unassigned,
                Group::Separator,
            ])),
            ("lower", Ctype::Icu) => of(&[Group::LowercaseLetter]),
            ("print", Ctype::Icu) => complement(of(&[Group::Other])),
            ("space", Ctype::Icu) => {
                [of(&[Group::Separator]), between("\t\r\x1C\x1F\u{85}\u{85}")].concat()
            }
            ("upper", Ctype::Icu) => of(&[Group::UppercaseLetter]),

            ("alpha", _) => with::<Alphabetic>(),
            ("digit", _) => of(&[Group::DecimalNumber]),
            ("graph", _) => {
                without(complement(of(&[Group::Control, Group::Unassigned])), with::<WhiteSpace>())
            }
            ("lower", _) => with::<Lowercase>(),
            ("print", _) => [self.class("graph")?, of(&[Group::SpaceSeparator])].concat(),
            ("punct", Ctype::Simple) => {
                without(of(&[Group::Punctuation, Group::Symbol]), with::<Alphabetic>())
            }
            ("punct", _) => of(&[Group::Punctuation]),
            ("space", _) => with::<WhiteSpace>(),
            ("upper", _) => with::<Uppercase>(),
            _ => return None,
        })
    }

    /// Returns the other cases of the characters in a range.
    pub fn other_cases(self, range: &RangeInclusive<char>) -> impl Iterator<Item = char> {
        static CASED: LazyLock<Vec<char>> =
            LazyLock::new(|| with::<ChangesWhenCasemapped>().into_iter().flatten().collect());
        let first = CASED.partition_point(|c| c < range.start());
        let last = if self == Ctype::Ascii { 'z'.min(*range.end()) } else { *range.end() };
        let cased = CASED[first..].iter().take_while(move |&&c| c <= last);
        cased.flat_map(move |&c| [self.lower(c), self.upper(c)]).filter(|c| !range.contains(c))
    }
}

/// Reads a text as the first and the last character of each range in turn.
fn between(bounds: &str) -> Ranges {
    let bounds: Vec<_> = bounds.chars().collect();
    bounds.chunks(2).map(|pair| pair[0]..=pair[1]).collect()
}

fn with<P: BinaryProperty>() -> Ranges {
    CodePointSetData::new::<P>().iter_ranges().filter_map(characters).collect()
}

fn of(groups: &[Group]) -> Ranges {
    let categories = CodePointMapData::<GeneralCategory>::new();
    let ranges = groups.iter().flat_map(|&group| categories.iter_ranges_for_group(group));
    ranges.filter_map(characters).collect()
}

/// Leaves the surrogates out of the ends of a range of code points.
fn characters(codes: RangeInclusive<u32>) -> Option<RangeInclusive<char>> {
    Some(codes.clone().find_map(char::from_u32)?..=codes.rev().find_map(char::from_u32)?)
}

/// Returns all other characters, in rising order.
pub(crate) fn complement(mut ranges: Ranges) -> Ranges {
    ranges.sort_unstable_by_key(|range| *range.start());
    let mut gaps = Ranges::new();
    let mut next = 0;
    for range in ranges {
        if let Some(before) = u32::from(*range.start()).checked_sub(1) {
            gaps.extend(characters(next..=before));
        }
        next = next.max(u32::from(*range.end()) + 1);
    }
    gaps.extend(characters(next..=char::MAX.into()));
    gaps
}
