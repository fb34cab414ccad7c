//! PostgreSQL's values, casts and functions.
//!
//! A [`Value`] is only a physical form; the [`Type`] that the binder knows gives it a meaning.
//! Text is UTF-8, and compares by its bytes.
//!
//! The modules are in layers, and each uses only those before it:
//!
//! | Modules | Job |
//! |---|---|
//! | `error`, `ascii`, `charset`, `names`, `size`, `volatility` | What all the others use |
//! | `numeric`, `datetime` | Arithmetic, which needs no SQL type |
//! | `ty` | Types: built in, or defined at run time |
//! | `value`, `encoding` | Values and their order; their forms on disk, [`row`] and [`key`] |
//! | `locale` | Linguistic orders, cases and classes of characters |
//! | `env` | What the layers above may ask of a session |
//! | `json`, `regex`, `jsonpath`, `hstore`, `ltree` | Small languages, each with its parser |
//! | `search` | The glue to the crate that has text search and trigrams |
//! | `codec` | The text and binary forms of each type |
//! | `cast`, `resolve` | Conversions, and the choice among overloads |
//! | `crypto` | The formats of `pgcrypto` |
//! | `formatting` | The format patterns of `to_char` and its inverses |
//! | `function` | Functions, operators and aggregates |
//! | `inverted` | The items under which an inverted index lists a value, and those that answer an operator |
//!
//! A new type is a row in `ty/built_in.rs`, a file in `codec/`, rows in `cast/`, and a file in
//! `function/`. If no [`Value`] has its order, it also needs a form in `value/` and `encoding/`.
//! A grammar or an algorithm of its own goes in a module beside `json`.

mod ascii;
mod cast;
mod charset;
mod codec;
mod crypto;
mod datetime;
mod encoding;
mod env;
mod error;
mod formatting;
mod function;
mod hstore;
mod inverted;
mod json;
mod jsonpath;
mod locale;
mod ltree;
mod names;
mod numeric;
mod regex;
mod resolve;
mod search;
mod size;
mod ty;
mod value;
mod volatility;

pub use cast::{Cast, Coercion, check_field_count};
pub use charset::{Charset, Decoder, utf8};
pub use codec::Format;
pub use datetime::{
    DATES, DateOrder, DateOutput, DateStyle, Interval, IntervalStyle, TIMESTAMPS, TimeZone,
    ZoneState,
};
pub use encoding::{key, row};
pub use env::{Env, Neutral};
pub use error::{Error, Report, Result, Severity, SqlState};
pub use function::{
    Accumulator, Body, Call, Function, Rows, Sensitivity, all_functions, all_operators,
    extension_functions, functions, operator_function, operator_of_types, operators,
};
pub use function::{has_partition_hash, json_text, partition_hash};
pub use inverted::{Inversion, Items, Search, Test};
pub use json::{JsonMember, json_members};
pub use locale::{Locale, LocaleSpec, Provider, UNICODE_TABLES, language_tag};
pub use names::{is_postgres_function, is_postgres_operator, quote_identifier, quote_literal};
pub use numeric::{Numeric, Wide};
pub use resolve::{
    Resolved, Signature, Unresolved, common_type, resolve_function, resolve_operator,
};
pub use search::{
    Config, Dictionary, STEMMERS, Similarity, TokenKind, UNACCENT_DICTIONARY, config_named,
    tsvector_of,
};
pub use size::VALUE_BYTES_MAX;
pub use size::check_size;
pub use ty::RangeFamily;
pub use ty::{
    Composite, Label, Labels, Member, Type, TypeKind, TypeNames, reading_types, writing_types,
};

pub use value::{Array, Comparison, Dimension, Field, Jsonb, PgSnapshot, Record, Tid, Value, lsn};
pub use value::{Caseless, Cut, Range, Side};
pub use volatility::Volatility;
