//! What the catalog stores. These are kept as JSON, so a new field needs only a default.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};
use tarn_mvcc::{Realm, SpaceId};
use tarn_types::{Error, Result, Type, Value, Volatility, err, key, row};

/// Names a database, or an object in one, for as long as it exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Oid(pub u32);

impl Oid {
    pub const POSTGRES_DATABASE: Oid = Oid(5);
    pub const POSTGRES_ROLE: Oid = Oid(10);
    pub const PG_CATALOG: Oid = Oid(11);
    pub const PUBLIC: Oid = Oid(2200);
    pub const INFORMATION_SCHEMA: Oid = Oid(13000);
    pub const TARN: Oid = Oid(14000);
}

impl fmt::Display for Oid {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl From<Oid> for Value {
    fn from(oid: Oid) -> Value {
        oid.0.into()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Database {
    pub oid: Oid,
    pub name: String,
    pub catalog: SpaceId,
    /// What ALTER DATABASE has made the defaults of new sessions, by names in lower case.
    pub settings: BTreeMap<String, String>,
}

impl Database {
    pub fn realm(&self) -> Realm {
        self.catalog.realm()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Table {
    pub oid: Oid,
    pub schema: Oid,
    pub name: String,
    /// Maps row ids to rows. TRUNCATE replaces it.
    pub space: SpaceId,
    /// A dropped column keeps its place, so that stored rows need not change.
    pub columns: Vec<Attribute>,
    pub indexes: Vec<Index>,
}

/// A column of a table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attribute {
    pub name: String,
    pub ty: Type,
    pub typmod: i32,
    pub not_null: bool,
    /// The name of the NOT NULL constraint, if it was given one.
    pub not_null_name: Option<String>,
    pub default: Option<Source>,
    /// The value, as a stored row, of the rows that are older than the column.
    pub missing: Vec<u8>,
    pub dropped: bool,
}

/// SQL text that is bound again wherever it is used.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    pub sql: String,
    /// What may not be dropped while this exists.
    pub depends_on: BTreeSet<Dependency>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Dependency {
    Table(Oid),
    Column(Oid, usize),
    Function(Oid),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Index {
    pub oid: Oid,
    pub name: String,
    pub space: SpaceId,
    pub kind: IndexKind,
    pub columns: Vec<IndexColumn>,
    pub nulls_not_distinct: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum IndexKind {
    Plain,
    Unique,
    UniqueConstraint,
    PrimaryKey,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IndexColumn {
    pub position: usize,
    pub order: key::Order,
}

/// A function written in SQL.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Function {
    pub oid: Oid,
    pub schema: Oid,
    pub name: String,
    pub parameter_names: Vec<String>,
    pub parameter_types: Vec<Type>,
    /// The one column of a plain result has no name.
    pub results: Vec<(String, Type)>,
    pub returns_set: bool,
    pub volatility: Volatility,
    pub strict: bool,
    pub body: Source,
}

/// What ANALYZE learned of a table.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Statistics {
    pub rows: f64,
    /// The number of distinct values, by column. Zero if it is not known.
    pub distinct: Vec<f64>,
    /// The part of the rows in which each column is null.
    #[serde(default)]
    pub nulls: Vec<f64>,
    /// For each column, as a stored row, values that are evenly spaced in its sorted order.
    #[serde(default)]
    pub quantiles: Vec<Vec<u8>>,
}

impl Table {
    /// Returns the columns that have not been dropped, with their positions.
    pub fn live_columns(&self) -> impl Iterator<Item = (usize, &Attribute)> {
        self.columns.iter().enumerate().filter(|(_, column)| !column.dropped)
    }

    pub fn find_column(&self, name: &str) -> Option<usize> {
        self.live_columns().find(|(_, column)| column.name == name).map(|(position, _)| position)
    }

    pub fn column(&self, name: &str) -> Result<usize> {
        self.find_column(name).ok_or_else(|| self.no_column(name))
    }

    pub fn no_column(&self, name: &str) -> Error {
        err!(UNDEFINED_COLUMN, "column \"{name}\" of relation \"{}\" does not exist", self.name)
    }

    pub fn primary_key(&self) -> Option<&Index> {
        self.indexes.iter().find(|index| index.kind == IndexKind::PrimaryKey)
    }

    /// Returns the columns that a foreign key could refer to, which the row locks call keys.
    pub fn key_columns(&self) -> impl Iterator<Item = usize> {
        self.indexes.iter().filter(|index| index.is_unique()).flat_map(Index::positions)
    }

    pub fn spaces(&self) -> impl Iterator<Item = SpaceId> {
        self.indexes.iter().map(|index| index.space).chain([self.space])
    }
}

impl Attribute {
    pub fn missing_value(&self) -> Result<Value> {
        Ok(row::Reader::new(&self.missing).next()?.unwrap_or_default())
    }
}

impl Index {
    pub fn is_unique(&self) -> bool {
        self.kind > IndexKind::Plain
    }

    pub fn is_constraint(&self) -> bool {
        self.kind > IndexKind::Unique
    }

    pub fn positions(&self) -> impl Iterator<Item = usize> {
        self.columns.iter().map(|column| column.position)
    }
}

impl Function {
    pub fn returns_void(&self) -> bool {
        matches!(self.results[..], [(_, Type::VOID)])
    }

    /// Returns the name and the parameter types, as messages show them.
    pub fn signature(&self) -> String {
        let types: Vec<_> = self.parameter_types.iter().map(Type::to_string).collect();
        format!("{}({})", self.name, types.join(","))
    }
}
