//! The read path: what a view sees of the version store.
//!
//! | File | Job |
//! |---|---|
//! | `view` | The view, and the parts of the engine that every read uses |
//! | `pending` | What a view makes of a key's pending changes |
//! | `get` | Reading one key |
//! | `scan` | Reading a range of keys |
//! | `decoded` | Reading one key through the cache of decoded values |
//! | `record` | Noting the reads of a computation whose result may be cached |
//! | `metadata` | Reading the engine's own spaces |
//! | `versions` | Listing every stored version, visible or not |

pub(crate) mod decoded;
mod get;
mod metadata;
mod pending;
mod record;
pub(crate) mod scan;
pub(crate) mod versions;
pub(crate) mod view;
