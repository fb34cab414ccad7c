//! The syntax of the SQL/JSON path language. A `jsonpath` value is the usual spelling of its text.
//! Following a path needs casts, so that is in `function::json`.

mod escape;
mod parse;
mod print;

use crate::numeric::Numeric;
use crate::regex::Options;
use crate::ty::Type;
use crate::value::{Comparison, Jsonb};

pub(crate) struct Path {
    /// Unless a path is strict, arrays are wrapped and unwrapped as needed, and a missing item is
    /// no error.
    pub is_strict: bool,
    pub body: Expr,
    /// Whether it has `.keyvalue()`.
    pub needs_object_ids: bool,
}

pub(crate) enum Expr {
    Literal(Jsonb),
    /// `$`
    Root,
    /// `@`
    Current,
    /// The last index of the array that is being subscripted.
    Last,
    Variable(String),
    Access(Box<Expr>, Vec<Step>),
    Sign(char, Box<Expr>),
    Arithmetic(char, Box<[Expr; 2]>),
    Test(Box<Test>),
}

/// A condition, which is true, false or unknown.
pub(crate) enum Test {
    And(Box<[Test; 2]>),
    Or(Box<[Test; 2]>),
    Not(Box<Test>),
    IsUnknown(Box<Test>),
    Exists(Expr),
    Compare(Comparison, [Expr; 2]),
    StartsWith([Expr; 2]),
    LikeRegex { text: Expr, pattern: String, flags: String },
}

pub(crate) enum Step {
    Member(String),
    Members,
    /// Each subscript is an index, or the two ends of a range.
    Subscripts(Vec<(Expr, Option<Expr>)>),
    Elements,
    /// `.**`, between two depths. `last` is the greatest number.
    Descendants(u32, u32),
    Filter(Test),
    Method(&'static str),
    /// `.decimal()`, with its precision and scale if it has them.
    Decimal(Vec<Numeric>),
    /// `.datetime()`, perhaps with a format pattern.
    DateTime(Option<String>),
    /// A method such as `.time()` that reads one type, perhaps with a precision.
    Moment(&'static str, Type, Option<Numeric>),
}

const METHODS: [&str; 12] = [
    "type", "size", "abs", "floor", "ceiling", "double", "number", "integer", "bigint", "boolean",
    "string", "keyvalue",
];

const MOMENT_METHODS: [(&str, Type); 5] = [
    ("date", Type::DATE),
    ("time", Type::TIME),
    ("time_tz", Type::TIMETZ),
    ("timestamp", Type::TIMESTAMP),
    ("timestamp_tz", Type::TIMESTAMPTZ),
];

/// XQuery's flags, in which `.` does not match a newline unless `s` says so.
pub(crate) fn regex_options(flags: &str) -> Options {
    Options {
        ignores_case: flags.contains('i'),
        stops_at_newline: !flags.contains('s'),
        anchors_at_newline: flags.contains('m'),
        is_expanded: false,
        is_literal: flags.contains('q'),
        ..Options::default()
    }
}
