//! The order of commits, the snapshots of it that are in use, and how much of it stays readable.
//!
//! A `snapshot` is one place in that order, and a `window` keeps all the recent places readable.
//! The `timeline` publishes commits and registers snapshots. `retention` is the rule that says,
//! from both, which versions must stay.

pub(crate) mod retention;
pub(crate) mod snapshot;
pub(crate) mod timeline;
pub(crate) mod window;
