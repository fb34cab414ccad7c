//! Stored SQL: views, defaults, checks, index expressions and function bodies.
//!
//! The SQL is stored as text, beside a record of what each name in it meant when it was written.
//! Binding it again follows that record, so no rename, new column or search path changes its
//! meaning, and the stored form does not depend on the planner's data structures.

use super::collation::Collation;
use super::tuning::is_default;
use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tarn_types::Type;

use super::dependency::Dependency;
use crate::name::Name;
use crate::oid::Oid;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StoredSql {
    pub sql: String,
    #[serde(rename = "meanings")]
    pub resolutions: Arc<Resolutions>,
    /// What may not be dropped while this exists.
    pub depends_on: BTreeSet<Dependency>,
}

/// What the names and the literals in stored SQL meant when it was written.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Resolutions {
    pub relations: Vec<(Name, Oid)>,
    /// The tables of `tarn.as_of`, each with its schema. They go by name, since they may be gone.
    pub past_tables: Vec<Name>,
    pub layouts: Vec<RelationLayout>,
    /// The functions that are called, each with the OID of its schema and its own OID.
    pub functions: Vec<(Name, Oid, Oid)>,
    /// The literals whose value depends on the moment or the session, each as a stored row.
    pub literals: Vec<(String, Type, Vec<u8>)>,
    /// The intervals that the default `IntervalStyle` would read otherwise, each with its typmod.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub intervals: Vec<(String, Type, i32, Vec<u8>)>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub collations: Vec<(Name, Collation)>,
    /// The users' types that it names.
    #[serde(default, skip_serializing_if = "is_default")]
    pub types: Vec<(Name, Oid)>,
    /// The users' casts that it applies, as they were defined.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub casts: Vec<super::cast::UserCast>,
    /// Whether the text knows the system tables' columns by their real types, such as `inet`. An
    /// older text knows those as `text`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub knows_catalog_types: bool,
}

/// The names that a relation, its schema and its columns had.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RelationLayout {
    pub relation: Oid,
    pub schema: (String, Oid),
    pub name: String,
    /// The columns' positions and names.
    pub columns: Vec<(usize, String)>,
}

impl RelationLayout {
    pub fn name_of(&self, position: usize) -> Option<&str> {
        self.columns.iter().find(|(at, _)| *at == position).map(|(_, name)| name.as_str())
    }
}

impl StoredSql {
    /// Casts a text that is one literal, or one `ROW(..)`.
    pub fn cast_to(&mut self, ty: Type, typmod: i32) {
        self.sql = format!("{}::{}", self.sql, ty.format(typmod));
        if let Some(oid) = Oid::of_user_type(ty) {
            let name = Name { schema: None, name: ty.element().unwrap_or(ty).name().to_owned() };
            Arc::make_mut(&mut self.resolutions).types.push((name, oid));
            self.depends_on.insert(Dependency::Type(oid));
        }
    }

    /// Returns the columns of a table that the SQL reads.
    pub fn columns_of(&self, table: Oid) -> impl Iterator<Item = usize> {
        self.depends_on.iter().filter_map(move |object| match *object {
            Dependency::Column(owner, position) if owner == table => Some(position),
            _ => None,
        })
    }
}
