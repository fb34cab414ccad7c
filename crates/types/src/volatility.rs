//! How long the result of a function or a cast holds.

use serde::{Deserialize, Serialize};

/// For how long a function gives the same result for the same arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Volatility {
    /// The result never changes.
    Immutable,
    /// The result holds for one statement.
    Stable,
    Volatile,
}
