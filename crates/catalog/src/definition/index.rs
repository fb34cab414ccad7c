//! Indexes, as a table's definition lists them.

use serde::{Deserialize, Serialize};
use tarn_mvcc::SpaceId;
use tarn_types::{Result, Type, bail, err, key};

use super::stored_sql::StoredSql;
use crate::oid::Oid;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Index {
    pub oid: Oid,
    pub name: String,
    pub space: SpaceId,
    pub kind: IndexKind,
    pub columns: Vec<IndexColumn>,
    /// The columns after INCLUDE. They are not stored, since every read goes on to the row.
    pub included: Vec<usize>,
    pub predicate: Option<StoredSql>,
    pub nulls_not_distinct: bool,
    /// Whether the index's constraint is deferrable, so that the index may hold duplicates for a
    /// while.
    pub is_deferrable: bool,
    pub comment: Option<String>,
    /// Whether its entries were made with the default `extra_float_digits` and `bytea_output`.
    #[serde(default)]
    pub has_default_formats: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum IndexKind {
    Plain,
    Unique,
    UniqueConstraint,
    PrimaryKey,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IndexColumn {
    /// The index keeps this name when a column of the table is renamed.
    pub name: String,
    pub key: IndexKey,
    pub ty: Type,
    pub order: key::Order,
    /// With one collation, every operator class of a type sorts alike.
    pub operator_class: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum IndexKey {
    Column(usize),
    Expression(StoredSql),
}

impl Index {
    /// Returns whether its keys are computed by the settings of whichever session writes.
    #[inline]
    pub fn follows_session(&self) -> bool {
        self.is_computed() && !self.has_default_formats
    }

    /// Returns whether the index never holds a key twice. A partial index says nothing of other
    /// rows.
    #[inline]
    pub fn is_unique(&self) -> bool {
        self.kind > IndexKind::Plain && !self.is_deferrable
    }

    pub fn is_constraint(&self) -> bool {
        self.kind > IndexKind::Unique
    }

    /// Returns whether an expression decides which rows the index lists, or under which keys.
    #[inline]
    pub fn is_computed(&self) -> bool {
        self.predicate.is_some() || self.columns.iter().any(|column| column.position().is_none())
    }

    /// Returns the columns of its key, up to the first expression.
    pub fn positions(&self) -> impl Iterator<Item = usize> {
        self.columns.iter().map_while(IndexColumn::position)
    }
}

impl IndexColumn {
    #[inline]
    pub fn position(&self) -> Option<usize> {
        if let IndexKey::Column(position) = self.key { Some(position) } else { None }
    }

    pub fn check_ordered(&self) -> Result<()> {
        if !self.ty.is_ordered() {
            bail!(
                UNDEFINED_OBJECT,
                "data type {} has no default operator class for access method \"btree\"",
                self.ty
            );
        }
        Ok(())
    }
}

/// Checks the name of an operator class, and returns it unless it is the type's default.
pub fn operator_class(name: &str, ty: Type) -> Result<Option<String>> {
    let stem = name.strip_suffix("_ops").unwrap_or_default();
    let accepted = match stem.strip_suffix("_pattern").unwrap_or(stem) {
        "text" | "varchar" => &[Type::TEXT, Type::VARCHAR][..],
        "bpchar" => &[Type::BPCHAR],
        "array" if ty.element().is_some() => &[ty],
        _ => &[Type::from_name(stem).map_err(|_| {
            err!(
                UNDEFINED_OBJECT,
                "operator class \"{name}\" does not exist for access method \"btree\""
            )
        })?],
    };
    if !accepted.contains(&ty) {
        bail!(DATATYPE_MISMATCH, "operator class \"{name}\" does not accept data type {ty}");
    }
    Ok((stem.ends_with("_pattern") || stem == "varchar").then(|| name.to_owned()))
}
