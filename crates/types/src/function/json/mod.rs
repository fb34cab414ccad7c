//! Operators and functions on `json` and `jsonb`.

mod build;
mod convert;
mod edit;
mod path;
mod populate;
mod read;

pub use self::build::json_text;
use super::Registry;

pub(super) fn register(r: &mut Registry) {
    build::register(r);
    edit::register(r);
    path::register(r);
    populate::register(r);
    read::register(r);
}

/// The name of a function for `json` or for `jsonb`: `name(ty, "each")` may be `jsonb_each`.
fn name(ty: crate::Type, suffix: &str) -> &'static str {
    format!("{}_{suffix}", ty.name()).leak()
}
