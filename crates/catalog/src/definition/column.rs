//! The columns of relations.

use super::collation::Collation;
use super::tuning::ColumnTuning;
use super::tuning::is_default;
use serde::{Deserialize, Serialize};
use tarn_types::{Result, Type, Value, row};

use super::stored_sql::StoredSql;
use crate::oid::Oid;

/// A column of a table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attribute {
    pub name: String,
    pub ty: Type,
    pub typmod: i32,
    /// Whether the table has a NOT NULL constraint on the column.
    pub not_null: bool,
    /// The default, or the expression of a generated column.
    pub default: Option<StoredSql>,
    /// What `pg_attrdef` calls the default, if there is one.
    pub default_oid: Oid,
    pub generation: Option<Generation>,
    /// The value, as a stored row, of the rows that are older than the column.
    pub missing: Vec<u8>,
    pub dropped: bool,
    pub comment: Option<String>,
    /// `None` for the collation of its type.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub collation: Option<Collation>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tuning: ColumnTuning,
    /// Its domain, or its domain's array type. `ty` and `typmod` are then those of the base type.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub domain: Option<Oid>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Generation {
    Identity {
        sequence: Oid,
        always: bool,
    },
    /// A virtual column is stored too. Its expression is immutable, so its values are the same.
    Expression {
        is_virtual: bool,
    },
}

impl Attribute {
    pub fn new(name: &str, ty: Type, typmod: i32) -> Attribute {
        Attribute {
            name: name.to_owned(),
            ty,
            typmod,
            not_null: false,
            default: None,
            default_oid: Oid(0),
            generation: None,
            missing: Vec::new(),
            dropped: false,
            comment: None,
            collation: None,
            tuning: ColumnTuning::default(),
            domain: None,
        }
    }

    /// Returns a column that has only this one's name, type and collation.
    pub fn bare(&self) -> Attribute {
        Attribute {
            collation: self.collation,
            domain: self.domain,
            ..Attribute::new(&self.name, self.ty, self.typmod)
        }
    }

    /// Keeps only the name and the type, since the column still has its place in stored rows.
    pub fn mark_dropped(&mut self) {
        // A user's type may be dropped next.
        let ty = if self.ty.is_built_in() { self.ty } else { Type::INT4 };
        *self = Attribute { dropped: true, ..Attribute::new(&self.name, ty, self.typmod) };
    }

    /// Returns the user's type or domain that the column, or each of its elements, has.
    pub fn user_type(&self) -> Option<Oid> {
        self.domain.map(|oid| oid.element_type().unwrap_or(oid)).or(Oid::of_user_type(self.ty))
    }

    /// Returns the OID of the type that the column was declared with.
    pub fn type_oid(&self) -> Oid {
        self.domain.unwrap_or(Oid(self.ty.oid()))
    }

    /// Returns the typmod that the column was declared with.
    pub fn declared_typmod(&self) -> i32 {
        if self.domain.is_some() { -1 } else { self.typmod }
    }

    pub fn is_generated(&self) -> bool {
        matches!(self.generation, Some(Generation::Expression { .. }))
    }

    pub fn identity_sequence(&self) -> Option<Oid> {
        match self.generation {
            Some(Generation::Identity { sequence, .. }) => Some(sequence),
            _ => None,
        }
    }

    #[inline]
    pub fn missing_value(&self) -> Result<Value> {
        Ok(row::Reader::new(&self.missing).next()?.unwrap_or_default())
    }
}
