//! Turning text into parse trees, within limits on memory and stack, and reading those trees.
mod admission;
mod grammar_error;
mod keywords;
mod secrets;
mod split;
mod stack;
mod syntax;

pub use self::admission::parse_counted;
pub use self::keywords::sql_keywords;
pub use self::secrets::without_secrets;
pub use self::split::Splitter;
pub(crate) use self::split::count_tokens;
pub(crate) use self::stack::{Subtree, with_stack_for};
pub use self::syntax::{Statement, parse};
pub(crate) use self::syntax::{
    child, contents, describe, flag, inner, is_query, keywords, literal, location, malformed,
    named, option_text, options, qualified_name, refuse, required, scan_tokens, string, strings,
};
