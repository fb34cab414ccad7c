//! What the name of a relation can stand for.

use std::sync::Arc;

use tarn_types::{Error, Result, err};

use super::built_in::SystemTable;
use super::relation::{Relation, RelationBody, RelationKind};
use crate::name::Name;
use crate::oid::Oid;

#[derive(Clone)]
pub enum RelationRef {
    Table(Arc<Relation>),
    View(Arc<Relation>),
    Sequence(Arc<Relation>),
    Composite(Arc<Relation>),
    /// The index at a position in a table's list.
    Index(Arc<Relation>, usize),
    System(&'static SystemTable),
}

impl RelationRef {
    pub fn of(table: Arc<Relation>) -> RelationRef {
        match table.body {
            RelationBody::Table => RelationRef::Table(table),
            RelationBody::View { .. } => RelationRef::View(table),
            RelationBody::Sequence(_) => RelationRef::Sequence(table),
            RelationBody::Composite | RelationBody::Domain => RelationRef::Composite(table),
        }
    }

    pub fn oid(&self) -> Oid {
        match self {
            RelationRef::Index(table, position) => table.indexes[*position].oid,
            _ => self.owner(),
        }
    }

    pub fn name(&self) -> &str {
        match self {
            RelationRef::Table(relation)
            | RelationRef::View(relation)
            | RelationRef::Sequence(relation)
            | RelationRef::Composite(relation) => &relation.name,
            RelationRef::Index(table, position) => &table.indexes[*position].name,
            RelationRef::System(table) => table.name,
        }
    }

    pub fn kind(&self) -> RelationKind {
        match self {
            RelationRef::Table(relation)
            | RelationRef::View(relation)
            | RelationRef::Sequence(relation)
            | RelationRef::Composite(relation) => relation.kind(),
            RelationRef::Index(..) => RelationKind::Index,
            RelationRef::System(table) => table.kind,
        }
    }

    /// Returns the stored definition of the relation, or of its table if it is an index.
    pub fn definition(&self) -> Option<&Arc<Relation>> {
        match self {
            RelationRef::Table(relation)
            | RelationRef::View(relation)
            | RelationRef::Sequence(relation)
            | RelationRef::Composite(relation)
            | RelationRef::Index(relation, _) => Some(relation),
            RelationRef::System(_) => None,
        }
    }

    /// Returns the definition, for a statement that is going to change it.
    pub fn changeable(&self) -> Result<&Arc<Relation>> {
        let name = self.name();
        let denied =
            || err!(INSUFFICIENT_PRIVILEGE, "permission denied: \"{name}\" is a system catalog");
        self.definition().ok_or_else(denied)
    }

    /// Returns the definition, for a statement that can work on only one kind of relation.
    pub fn require(&self, kind: RelationKind) -> Result<&Arc<Relation>> {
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

    pub fn into_table(self) -> Result<Arc<Relation>> {
        self.require(RelationKind::Table).cloned()
    }

    /// Returns a table or a materialized view.
    pub fn into_rows(self) -> Result<Arc<Relation>> {
        match self {
            RelationRef::Table(table) => Ok(table),
            other => other.into_table(),
        }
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

    /// Returns the OID under which the relation is locked: for an index, the OID of its table.
    pub(crate) fn owner(&self) -> Oid {
        match self {
            RelationRef::Table(relation)
            | RelationRef::View(relation)
            | RelationRef::Sequence(relation)
            | RelationRef::Composite(relation)
            | RelationRef::Index(relation, _) => relation.oid,
            RelationRef::System(table) => table.oid,
        }
    }
}

pub fn no_relation(name: &Name) -> Error {
    err!(UNDEFINED_TABLE, "relation \"{name}\" does not exist")
}

pub fn no_relation_with_oid(oid: Oid) -> Error {
    err!(UNDEFINED_TABLE, "relation with OID {oid} does not exist")
}
