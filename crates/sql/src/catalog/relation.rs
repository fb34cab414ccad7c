//! What the name of a relation can stand for.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tarn_types::{Error, Result, err};

use super::system::SystemTable;
use super::{Oid, Table, TableKind};

/// The name of a relation or a function, as a statement wrote it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Name {
    pub schema: Option<String>,
    pub name: String,
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.schema {
            Some(schema) => write!(f, "{schema}.{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

#[derive(Clone)]
pub enum Relation {
    Table(Arc<Table>),
    View(Arc<Table>),
    Sequence(Arc<Table>),
    /// The index at a position in a table's list.
    Index(Arc<Table>, usize),
    System(&'static SystemTable),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RelationKind {
    Table,
    View,
    Sequence,
    Index,
}

impl Relation {
    pub fn of(table: Arc<Table>) -> Relation {
        match table.kind {
            TableKind::Rows => Relation::Table(table),
            TableKind::View { .. } => Relation::View(table),
            TableKind::Sequence(_) => Relation::Sequence(table),
        }
    }

    pub fn oid(&self) -> Oid {
        match self {
            Relation::Index(table, position) => table.indexes[*position].oid,
            _ => self.owner(),
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Relation::Table(it) | Relation::View(it) | Relation::Sequence(it) => &it.name,
            Relation::Index(table, position) => &table.indexes[*position].name,
            Relation::System(table) => table.name,
        }
    }

    pub fn kind(&self) -> RelationKind {
        match self {
            Relation::Table(it) | Relation::View(it) | Relation::Sequence(it) => it.relation_kind(),
            Relation::Index(..) => RelationKind::Index,
            Relation::System(table) => table.kind,
        }
    }

    /// Returns the stored definition that holds the relation's own.
    pub fn definition(&self) -> Option<&Arc<Table>> {
        match self {
            Relation::Table(it)
            | Relation::View(it)
            | Relation::Sequence(it)
            | Relation::Index(it, _) => Some(it),
            Relation::System(_) => None,
        }
    }

    /// Returns the definition, for a statement that is going to change it.
    pub fn changeable(&self) -> Result<&Arc<Table>> {
        let name = self.name();
        let denied =
            || err!(INSUFFICIENT_PRIVILEGE, "permission denied: \"{name}\" is a system catalog");
        self.definition().ok_or_else(denied)
    }

    /// Returns the definition, for a statement that can work on only one kind of relation.
    pub fn require(&self, kind: RelationKind) -> Result<&Arc<Table>> {
        let definition = self.changeable()?;
        if self.kind() != kind {
            return Err(err!(
                WRONG_OBJECT_TYPE,
                "\"{}\" is not {}",
                self.name(),
                kind.with_article()
            ));
        }
        Ok(definition)
    }

    pub fn into_table(self) -> Result<Arc<Table>> {
        self.require(RelationKind::Table).cloned()
    }

    /// Makes the error for an action that this kind of relation does not allow.
    pub fn wrong_kind(&self, message: impl Into<String>) -> Error {
        let plural = match self.kind() {
            RelationKind::Index => "indexes".to_owned(),
            kind => format!("{}s", kind.noun()),
        };
        err!(WRONG_OBJECT_TYPE, "{}", message.into())
            .with_detail(format!("This operation is not supported for {plural}."))
    }

    /// Returns the OID that its locks go by.
    pub(super) fn owner(&self) -> Oid {
        match self {
            Relation::Table(it)
            | Relation::View(it)
            | Relation::Sequence(it)
            | Relation::Index(it, _) => it.oid,
            Relation::System(table) => table.oid,
        }
    }
}

impl Table {
    pub fn relation_kind(&self) -> RelationKind {
        match self.kind {
            TableKind::Rows => RelationKind::Table,
            TableKind::View { .. } => RelationKind::View,
            TableKind::Sequence(_) => RelationKind::Sequence,
        }
    }
}

impl RelationKind {
    pub fn noun(self) -> &'static str {
        match self {
            RelationKind::Table => "table",
            RelationKind::View => "view",
            RelationKind::Sequence => "sequence",
            RelationKind::Index => "index",
        }
    }

    pub fn with_article(self) -> String {
        format!("{} {}", if self == RelationKind::Index { "an" } else { "a" }, self.noun())
    }
}

pub fn no_relation(name: &Name) -> Error {
    err!(UNDEFINED_TABLE, "relation \"{name}\" does not exist")
}
