//! Queries: SELECT and its clauses, and all that FROM can name.
mod files;
mod from;
mod group;
mod grouping_sets;
mod json_table;
mod locking;
mod partition;
mod past;
mod policy;
mod program;
mod recursion;
mod sample;
mod select;
mod set_call;
mod set_operation;
mod system;
mod transition;
mod view;
mod with;

pub(crate) use self::from::{alias_name, rename};
pub(crate) use self::locking::recheck;
pub use self::past::{needs_execution, not_executed};
pub use self::policy::record_policy;
pub(crate) use self::policy::{Guarded, PolicyRows};
pub(crate) use self::select::{key_order, value_lists};
pub(crate) use self::view::CACHED_MARK;
pub use self::view::{takes_new_rows, updatable_columns, view_impurity};

pub use self::program::check_returns_nothing;
