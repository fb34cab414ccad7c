//! The statements on enums, domains, composite types and range types.

use tarn_catalog::{Attribute, Name};

use super::{ConstraintSpec, Dropping};

pub enum TypeDdl {
    CreateEnum(Name, Vec<String>),
    CreateComposite(Name, Vec<Attribute>),
    /// The changes give the domain its default and its constraints.
    CreateDomain(Name, Box<Attribute>, Vec<TypeChange>),
    CreateRange(Name, Box<RangeSpec>),
    Alter(Name, TypeChange),
    Drop(Vec<Name>, Dropping),
}

pub struct RangeSpec {
    /// A nameless column of the subtype, with the collation that was given.
    pub subtype: Attribute,
    pub difference: Option<Name>,
    pub multirange: Option<Name>,
}

pub enum TypeChange {
    Rename(String),
    SetSchema(String),
    /// Without a neighbour, the label goes last.
    AddLabel {
        label: String,
        neighbour: Option<String>,
        is_after: bool,
        if_not_exists: bool,
    },
    RenameLabel(String, String),
    Default(Option<String>),
    AddConstraint(ConstraintSpec),
    DropNotNull,
    DropConstraint {
        name: String,
        if_exists: bool,
    },
    RenameConstraint(String, String),
    ValidateConstraint(String),
}
