//! SQL types: handles to definitions that never change.
//!
//! - `built_in` has the table of PostgreSQL's own types, which are constants.
//! - `interner` keeps the definitions that are made at run time, and says what makes two the same.
//! - `enumeration` defines an enum, and `composite` a type that has fields.
//! - `range` relates range types to their subtypes and multiranges.
//! - `sql_name` reads a type's name.
//! - `stored` serializes a type.
//!
//! A definition says how its values are read and written only by an [`Io`] tag. So this module
//! knows no values, and a value can carry a type.

mod built_in;
mod composite;
mod enumeration;
mod interner;
mod range;
mod sql_name;
mod stored;

use std::fmt;

pub use composite::{Composite, Field, Member};
pub use enumeration::{Label, Labels};
pub use interner::TypeNames;
pub use range::RangeFamily;
pub(crate) use sql_name::type_with_arguments;
pub use stored::{reading_types, writing_types};

/// A SQL type: the index of its definition in this process. Two types are equal if their
/// definitions are.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Type(u32);

/// How a type is made, with what only types of that kind have.
#[derive(Debug, PartialEq, Eq, Hash)]
pub enum TypeKind {
    /// A built-in type, other than the array type of another.
    Base,
    /// The array type of [`Type::element`].
    Array,
    Enum(Labels),
    Composite(Composite),
    Range(Box<range::RangeKind>),
    /// The multirange type of a user's range type.
    Multirange(Type),
}

/// Which comparisons a type has for sorting and grouping.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Compares {
    Never,
    Equality,
    Order,
}

/// Which input and output functions a type has. `codec` has an implementation for each variant.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Io {
    Address,
    Array,
    Bits,
    Bool,
    Byte,
    Bytea,
    Caseless,
    Date,
    Enum,
    Float,
    Hstore,
    Id,
    Integer,
    Interval,
    Json,
    Ltree,
    Mac,
    Money,
    Multirange,
    NamedOid,
    Network,
    Numeric,
    Placeholder,
    Range,
    Record,
    Snapshot,
    Text,
    Time,
    Timestamp,
    TsQuery,
    TsVector,
    Uuid,
    Vector,
    Void,
}

/// What `pg_type` says about a type.
struct Definition {
    oid: u32,
    name: &'static str,
    sql_name: &'static str,
    size: i16,
    category: char,
    compares: Compares,
    io: Io,
    kind: &'static TypeKind,
    array: Option<Type>,
    element: Option<Type>,
}

impl Definition {
    const fn array(
        element: Type,
        compares: Compares,
        oid: u32,
        name: &'static str,
        sql_name: &'static str,
    ) -> Definition {
        Definition {
            oid,
            name,
            sql_name,
            size: -1,
            category: 'A',
            compares,
            io: Io::Array,
            kind: &TypeKind::Array,
            array: None,
            element: Some(element),
        }
    }
}

impl Type {
    #[inline]
    fn definition(self) -> &'static Definition {
        match built_in::DEFINITIONS.get(self.0 as usize) {
            Some(definition) => definition,
            None => interner::definition(self).expect("a handle is made after its definition"),
        }
    }

    pub fn is_built_in(self) -> bool {
        (self.0 as usize) < built_in::COUNT && self.oid() < Type::EXTENSION_OIDS.start
    }

    /// The OID. Unless the type is built in, it means something only in one database.
    #[inline]
    pub fn oid(self) -> u32 {
        self.definition().oid
    }

    /// Returns whether two handles stand for one type, perhaps as it was at different times.
    pub fn is_version_of(self, other: Type) -> bool {
        self == other
            || (self.oid() == other.oid() && !self.is_anonymous() && !other.is_anonymous())
    }

    pub fn kind(self) -> &'static TypeKind {
        self.definition().kind
    }

    pub fn name(self) -> &'static str {
        self.definition().name
    }

    /// `pg_type.typlen`: the size in bytes, or negative if it varies.
    pub fn size(self) -> i16 {
        self.definition().size
    }

    pub fn category(self) -> char {
        self.definition().category
    }

    /// Whether overload resolution favours this type within its category.
    pub fn is_preferred(self) -> bool {
        [
            Type::BOOL,
            Type::FLOAT8,
            Type::OID,
            Type::TEXT,
            Type::TIMESTAMPTZ,
            Type::INTERVAL,
            Type::INET,
            Type::VARBIT,
        ]
        .contains(&self)
    }

    /// Whether a value is an OID that is shown as its object's name.
    pub fn is_named_oid(self) -> bool {
        self.io() == Io::NamedOid
    }

    /// Whether no column can have this type.
    pub fn is_pseudo(self) -> bool {
        matches!(self.element().unwrap_or(self).category(), 'P' | 'X')
    }

    /// Whether the type stands for another, which each call of a function decides.
    pub fn is_polymorphic(self) -> bool {
        self != Type::ANY && self.is_pseudo() && self.name().starts_with("any")
    }

    pub fn array(self) -> Option<Type> {
        self.definition().array
    }

    pub fn element(self) -> Option<Type> {
        self.definition().element
    }

    /// Whether ORDER BY and indexes accept this type.
    pub fn is_ordered(self) -> bool {
        self.definition().compares >= Compares::Order
    }

    /// Whether GROUP BY and DISTINCT accept this type.
    pub fn has_equality(self) -> bool {
        self.definition().compares >= Compares::Equality
    }

    #[inline]
    pub(crate) fn io(self) -> Io {
        self.definition().io
    }

    /// Names the type in a row that this process will read again, as from a spill file. For a
    /// built-in type that is the OID alone, which any process can read.
    pub fn transient_id(self) -> i64 {
        let index = if self.is_built_in() { 0 } else { self.0 };
        i64::from(index) << 32 | i64::from(self.oid())
    }

    pub(crate) fn from_transient_id(id: i64) -> Option<Type> {
        let oid = id as u32;
        match (id >> 32) as u32 {
            0 => Type::from_oid(oid),
            index if (index as usize) < built_in::COUNT => {
                Some(Type(index)).filter(|ty| ty.oid() == oid)
            }
            index => (interner::definition(Type(index))?.oid == oid).then_some(Type(index)),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.definition().sql_name)
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}
