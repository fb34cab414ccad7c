//! The version store: every version of every key, in memory and in the base.
//!
//! | File | Holds |
//! |---|---|
//! | `visibility` | The rule that says which stamps a reader sees |
//! | `pending` | The updates, deletes and row locks that went to the base before their commit |
//! | `chain` | The recent versions of one key |
//! | `gap` | The ranges of a space that are known to be empty |
//! | `changes` | The last commit that changed each key, for the caches |
//! | `fence` | The keys that may get no chain, because they are being deleted in bulk |
//! | `space` | The chains of each space, and the pins that keep them in memory |
//! | `extent` | The fate of the inserts that went to the base before their commit |
//! | `store` | All of these together, and the moves between memory and the base |
//! | `horizon` | How the store's windows move as time passes |

pub(crate) mod chain;
pub(crate) mod changes;
pub(crate) mod extent;
pub(crate) mod fence;
pub(crate) mod gap;
mod horizon;
pub(crate) mod pending;
pub(crate) mod space;
pub(crate) mod store;
pub(crate) mod visibility;
