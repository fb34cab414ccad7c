//! The built-in functions, operators and aggregates. Each topic's file adds its rows.
//!
//! A name needs a row for every overload that PostgreSQL has on the types built here. Without that
//! row, a call could resolve to a neighbour and quietly give another type of result. An overload
//! that is not built gets a row from [`Registry::missing`].
//!
//! A name with capitals and spaces, such as `IS JSON`, stands for syntax that the binder turns into
//! a call.

mod address;
mod aggregate;
mod array;
mod bits;
mod bytea;
mod citext;
mod collated;
mod compare;
mod composite;
mod datetime;
mod enumeration;
mod extension;
mod float;
mod formatting;
mod hash;
mod hstore;
mod integer;
mod json;
mod like;
mod ltree;
mod mac;
mod math;
mod money;
mod network;
mod numeric;
mod operator_names;
mod partition_hash;
mod random;
mod range;
mod regex;
mod search;
mod series;
mod steps;
mod system;
mod text;
mod trigram;
mod uuid;

pub use self::json::json_text;
use crate::locale::{Ctype, Locale};
use std::collections::HashMap;
use std::sync::LazyLock;
use std::sync::{Mutex, PoisonError};

use crate::codec::Format;
use crate::datetime::Interval;
use crate::env::Env;
use crate::error::{Error, Result};
use crate::numeric::Numeric;
use crate::resolve::Signature;
use crate::ty::Type;
use crate::value::{Array, Comparison, Jsonb, List, Value};
use crate::volatility::Volatility;

pub use self::extension::{extension_functions, operator_of_types};
pub use self::operator_names::operator_function;
pub use self::partition_hash::{has_partition_hash, partition_hash};

#[derive(Clone, Copy, Debug)]
pub struct Function {
    pub name: &'static str,
    pub signature: Signature<'static>,
    pub volatility: Volatility,
    /// Whether a null argument skips the call. The caller then returns null or no rows, or leaves
    /// the row out of an aggregate.
    pub strict: bool,
    pub body: Body,
    /// The names that the result has in FROM, if it has names of its own. With several, the result
    /// is a [`Record`](crate::Record).
    pub columns: &'static [(&'static str, Type)],
    /// The names of the parameters, if arguments can be passed by name.
    pub parameters: &'static [&'static str],
    /// The text forms of the defaults of the last parameters.
    pub defaults: &'static [&'static str],
    /// What it needs of the collation of its arguments, if anything.
    pub sensitivity: Option<Sensitivity>,
    /// C, unless the function comes from [`Function::under`].
    pub locale: Locale,
    /// The extension that has it, unless it is in `pg_catalog`.
    pub extension: Option<&'static str>,
}

/// The part of a locale that a result depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sensitivity {
    Equality,
    Order,
    /// Cases and classes.
    Ctype,
}

impl Sensitivity {
    /// Returns whether a locale differs from C in this part.
    #[inline]
    pub fn is_affected_by(self, locale: Locale) -> bool {
        match self {
            Sensitivity::Equality => !locale.is_deterministic(),
            Sensitivity::Order => locale.is_linguistic(),
            Sensitivity::Ctype => locale.ctype() != Ctype::Ascii,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Body {
    Scalar(fn(&Call) -> Result<Value>),
    /// A comparison by [`Value`]'s own order, which indexes and hash joins can therefore answer.
    Compare(Comparison),
    Set(fn(&Call) -> Result<Rows>),
    Aggregate(fn() -> Box<dyn Accumulator>),
}

/// The results of a set-returning function, made as they are asked for.
pub type Rows = Box<dyn Iterator<Item = Result<Value>> + Send>;

/// The state of an aggregate over one group.
pub trait Accumulator: Send {
    fn add(&mut self, call: &Call) -> Result<()>;
    /// The result so far. More rows may follow.
    fn finish(&mut self) -> Result<Value>;
    fn heap_bytes(&self) -> usize;
}

/// The arguments of one call.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub args: &'a [Value],
    /// The types of the arguments, as resolved.
    pub types: &'a [Type],
    pub env: &'a dyn Env,
    /// The [`Function::locale`] of the function that is called.
    pub locale: Locale,
}

impl<'a> Call<'a> {
    #[inline]
    fn int(&self, position: usize) -> Result<i64> {
        self.args[position].as_int()
    }

    #[inline]
    fn float(&self, position: usize) -> Result<f64> {
        self.args[position].as_float()
    }

    fn numeric(&self, position: usize) -> Result<&'a Numeric> {
        self.args[position].as_numeric()
    }

    fn str(&self, position: usize) -> Result<&'a str> {
        self.args[position].as_str()
    }

    fn bytes(&self, position: usize) -> Result<&'a [u8]> {
        self.args[position].as_bytes()
    }

    /// The bytes of a `bytea` or of any string.
    #[inline]
    fn octets(&self, position: usize) -> Result<&'a [u8]> {
        match &self.args[position] {
            Value::Bytes(bytes) => Ok(bytes),
            text => text.as_str().map(str::as_bytes),
        }
    }

    fn interval(&self, position: usize) -> Result<Interval> {
        self.args[position].as_interval()
    }

    fn jsonb(&self, position: usize) -> Result<&'a Jsonb> {
        self.args[position].as_jsonb()
    }

    fn array(&self, position: usize) -> Result<&'a Array> {
        self.args[position].as_array()
    }

    /// An argument that only the longer overloads have.
    fn optional<T>(&self, position: usize, read: fn(&'a Value) -> Result<T>) -> Result<Option<T>> {
        self.args.get(position).map(read).transpose()
    }
}

/// The overloads of a function or aggregate. `count(*)` is `count` with no arguments.
pub fn functions(name: &str) -> &'static [Function] {
    REGISTRY.functions.get(name).map_or(&[], Vec::as_slice)
}

/// The overloads of an operator. Prefix operators have one argument.
pub fn operators(symbol: &str) -> &'static [Function] {
    REGISTRY.operators.get(symbol).map_or(&[], Vec::as_slice)
}

pub fn all_functions() -> impl Iterator<Item = &'static Function> {
    REGISTRY.functions.values().flatten()
}

pub fn all_operators() -> impl Iterator<Item = &'static Function> {
    REGISTRY.operators.values().flatten()
}

static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
    let topics = [
        address::register,
        aggregate::register,
        array::register,
        bits::register,
        bytea::register,
        compare::register,
        composite::register,
        datetime::register,
        enumeration::register,
        float::register,
        formatting::register,
        hash::register,
        hstore::register_syntax,
        integer::register,
        json::register,
        like::register,
        mac::register,
        math::register,
        money::register,
        network::register,
        numeric::register,
        random::register,
        range::register,
        regex::register,
        search::register,
        series::register,
        steps::register,
        system::register,
        text::register,
        uuid::register,
    ];
    let mut registry = Registry::default();
    topics.into_iter().for_each(|register| register(&mut registry));
    collated::register(&mut registry);
    operator_names::register(&mut registry);
    registry
});

#[derive(Default)]
struct Registry {
    functions: HashMap<&'static str, Vec<Function>>,
    operators: HashMap<&'static str, Vec<Function>>,
}

impl Registry {
    /// Adds a row that is strict and immutable, unless the caller changes that.
    fn add(
        &mut self,
        name: &'static str,
        arguments: &[Type],
        returns: Type,
        body: Body,
    ) -> &mut Function {
        let is_word = name.starts_with(char::is_alphabetic);
        let table = if is_word { &mut self.functions } else { &mut self.operators };
        let signature =
            Signature { arguments: arguments.to_vec().leak(), variadic: false, returns };
        let volatility = Volatility::Immutable;
        table.entry(name).or_default().push_mut(Function {
            name,
            signature,
            volatility,
            strict: true,
            body,
            columns: &[],
            parameters: &[],
            defaults: &[],
            sensitivity: None,
            extension: None,
            locale: Locale::C,
        })
    }

    fn scalar(
        &mut self,
        name: &'static str,
        arguments: &[Type],
        returns: Type,
        body: fn(&Call) -> Result<Value>,
    ) -> &mut Function {
        self.add(name, arguments, returns, Body::Scalar(body))
    }

    fn set(
        &mut self,
        name: &'static str,
        arguments: &[Type],
        returns: Type,
        body: fn(&Call) -> Result<Rows>,
    ) -> &mut Function {
        self.add(name, arguments, returns, Body::Set(body))
    }

    /// Adds the functions that `pg_type` names for an extension's type. Drivers choose codecs by them.
    fn input_and_output(&mut self, ty: Type, [input, output, receive, send]: [&'static str; 4]) {
        self.missing(input, &[Type::CSTRING], ty);
        self.missing(output, &[ty], Type::CSTRING);
        self.missing(receive, &[Type::INTERNAL], ty);
        self.scalar(send, &[ty], Type::BYTEA, |call| {
            let mut bytes = Vec::new();
            call.types[0]
                .write(&call.args[0], Format::Binary, call.env, &mut bytes)
                .map(|()| bytes.into())
        })
        .stable();
    }

    /// Adds an overload that resolves as it does in PostgreSQL, and fails when it is called.
    fn missing(&mut self, name: &'static str, arguments: &[Type], returns: Type) -> &mut Function {
        self.scalar(name, arguments, returns, |call| {
            let types: Vec<_> = call.types.iter().map(Type::to_string).collect();
            Err(Error::unsupported(format!("this function or operator on ({})", types.join(", "))))
        })
        .takes_nulls()
    }
}

impl Function {
    /// Returns the function as it is in a locale. Two calls give the same address exactly if they
    /// give the same function.
    pub fn under(&'static self, locale: Locale) -> &'static Function {
        type Variants = HashMap<(usize, Locale), &'static Function>;
        static VARIANTS: LazyLock<Mutex<Variants>> = LazyLock::new(Mutex::default);
        if !self.sensitivity.is_some_and(|part| part.is_affected_by(locale)) {
            return self;
        }
        let mut variants = VARIANTS.lock().unwrap_or_else(PoisonError::into_inner);
        let make = || &*Box::leak(Box::new(Function { locale, ..*self }));
        variants.entry((std::ptr::from_ref(self).addr(), locale)).or_insert_with(make)
    }

    fn collated(&mut self, sensitivity: Sensitivity) -> &mut Function {
        self.sensitivity = Some(sensitivity);
        self
    }

    fn stable(&mut self) -> &mut Function {
        self.volatility = Volatility::Stable;
        self
    }

    /// Makes the function stable if the session's time zone bears on it.
    fn zoned(&mut self) -> &mut Function {
        if self.signature.arguments.contains(&Type::TIMESTAMPTZ) { self.stable() } else { self }
    }

    fn volatile(&mut self) -> &mut Function {
        self.volatility = Volatility::Volatile;
        self
    }

    fn takes_nulls(&mut self) -> &mut Function {
        self.strict = false;
        self
    }

    fn columns(&mut self, columns: &[(&'static str, Type)]) -> &mut Function {
        self.columns = columns.to_vec().leak();
        self
    }

    fn named(&mut self, parameters: &'static [&'static str]) -> &mut Function {
        self.parameters = parameters;
        self
    }

    fn defaults(&mut self, defaults: &'static [&'static str]) -> &mut Function {
        self.defaults = defaults;
        self
    }

    fn variadic(&mut self) -> &mut Function {
        self.signature.variadic = true;
        self
    }
}

impl List {
    fn rows(self) -> Rows {
        Box::new(self.values.into_iter().map(Ok))
    }
}
