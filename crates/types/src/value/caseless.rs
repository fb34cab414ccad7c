//! The values of `citext`.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use compact_str::CompactString;

/// A text that compares and hashes as its lower case does. The two are stored together, so that
/// no comparison needs the database's locale, and no new version of Unicode moves an index entry.
#[derive(Clone, Debug)]
pub struct Caseless {
    pub text: CompactString,
    pub lower: CompactString,
}

impl PartialEq for Caseless {
    fn eq(&self, other: &Caseless) -> bool {
        self.lower == other.lower
    }
}

impl Eq for Caseless {}

impl Ord for Caseless {
    fn cmp(&self, other: &Caseless) -> Ordering {
        self.lower.cmp(&other.lower)
    }
}

impl PartialOrd for Caseless {
    fn partial_cmp(&self, other: &Caseless) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Caseless {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.lower.hash(state);
    }
}
