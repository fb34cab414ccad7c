//! Which objects depend on which. Every dependency follows from a definition.

use super::collation::{Collation, CollationDefinition};
use super::extension::Extension;
use std::collections::BTreeSet;
use tarn_types::Type;

use serde::{Deserialize, Serialize};

use super::constraint::ConstraintKind;
use super::function::Function;
use super::index::IndexKey;
use super::relation::Relation;
use super::stored_sql::StoredSql;
use crate::oid::Oid;

/// Something that can be dropped. A part of a table starts with the OID of that table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Dependency {
    Schema(Oid),
    Function(Oid),
    Collation(Oid),
    Extension(Oid),
    /// An enum, a domain, or the row type of the relation that has this OID.
    Type(Oid),
    /// A table, a view or a sequence.
    Table(Oid),
    Column(Oid, usize),
    Default(Oid, usize),
    /// An index, together with the key constraint that it enforces, if any.
    Index(Oid, Oid),
    Constraint(Oid, Oid),
    Trigger(Oid, Oid),
    /// The name of a member of a row type.
    Field(Oid, usize),
    /// The number and the order of the members of a row type.
    Fields(Oid),
    Statistics(Oid),
    Cast(Oid),
    Policy(Oid, Oid),
}

#[derive(Clone, Copy)]
pub struct Edge {
    pub object: Dependency,
    pub on: Dependency,
    /// Whether dropping `on` drops `object` even without CASCADE.
    pub is_automatic: bool,
}

impl Dependency {
    /// Returns the object whose stored definition contains this object.
    pub fn owner(self) -> Oid {
        match self {
            Dependency::Schema(oid)
            | Dependency::Function(oid)
            | Dependency::Collation(oid)
            | Dependency::Extension(oid)
            | Dependency::Type(oid)
            | Dependency::Table(oid)
            | Dependency::Column(oid, _)
            | Dependency::Default(oid, _)
            | Dependency::Index(oid, _)
            | Dependency::Trigger(oid, _)
            | Dependency::Field(oid, _)
            | Dependency::Fields(oid)
            | Dependency::Statistics(oid)
            | Dependency::Cast(oid)
            | Dependency::Policy(oid, _)
            | Dependency::Constraint(oid, _) => oid,
        }
    }

    /// Returns whether dropping this drops `part`.
    pub fn covers(self, part: Dependency) -> bool {
        match (self, part) {
            (Dependency::Table(table), _) => part.owner() == table,
            (Dependency::Column(a, m), Dependency::Default(b, n) | Dependency::Field(b, n)) => {
                (a, m) == (b, n)
            }
            _ => self == part,
        }
    }
}

impl Relation {
    pub fn edges(&self) -> Vec<Edge> {
        let oid = self.oid;
        let mut edges = Vec::new();
        let mut add = |object, on, is_automatic| edges.push(Edge { object, on, is_automatic });
        let whole = Dependency::Table(oid);
        let column = |&position: &usize| Dependency::Column(oid, position);
        let owner = self.as_sequence().and_then(|sequence| sequence.owner);
        add(whole, Dependency::Schema(self.schema), false);
        self.extension.into_iter().for_each(|on| add(whole, Dependency::Extension(on), true));
        owner.into_iter().for_each(|(table, at)| add(whole, Dependency::Column(table, at), true));
        if let Some(query) = self.query() {
            query.depends_on.iter().for_each(|&on| add(whole, on, false));
        }
        for (at, attribute) in self.live_columns() {
            let object =
                if attribute.is_generated() { column(&at) } else { Dependency::Default(oid, at) };
            needs(&attribute.default).for_each(|on| add(object, on, false));
            let user = if self.query().is_none() { column(&at) } else { whole };
            let of_type = attribute.user_type().map(Dependency::Type);
            of_users(attribute.collation).chain(of_type).for_each(|on| add(user, on, false));
        }
        for column in self.partition_key.iter().flat_map(|key| &key.columns) {
            let source =
                if let IndexKey::Expression(source) = &column.key { Some(source) } else { None };
            let all = needs(source)
                .chain(of_users(column.collation))
                .chain(Oid::of_user_type(column.ty).map(Dependency::Type));
            all.filter(|on| on.owner() != oid).for_each(|on| add(whole, on, false));
        }
        for policy in &self.security.policies {
            let all = needs(policy.using.iter().chain(&policy.check)).chain([whole]);
            for on in all.collect::<BTreeSet<_>>() {
                add(Dependency::Policy(oid, policy.oid), on, on == whole);
            }
        }
        // Dropping a column drops the indexes and constraints of its own table without CASCADE.
        let mut add_part = |object, on: Dependency| add(object, on, on.owner() == oid);
        for index in &self.indexes {
            let keys = index.columns.iter().flat_map(|indexed| match &indexed.key {
                IndexKey::Column(position) => vec![column(position)],
                IndexKey::Expression(source) => needs([source]).collect(),
            });
            let all = keys.chain(index.included.iter().map(column)).chain(needs(&index.predicate));
            let all =
                all.chain(index.columns.iter().flat_map(|indexed| of_users(indexed.collation)));
            let extensions = index.columns.iter().filter_map(|indexed| indexed.class_extension);
            let all = all.chain(extensions.map(Dependency::Extension));
            let computed = index.columns.iter().filter(|indexed| indexed.position().is_none());
            let types = computed.filter_map(|indexed| Oid::of_user_type(indexed.ty));
            all.chain(types.map(Dependency::Type))
                .for_each(|on| add_part(Dependency::Index(oid, index.oid), on));
        }
        for constraint in &self.constraints {
            let all = match &constraint.kind {
                ConstraintKind::NotNull(position) => vec![column(position)],
                ConstraintKind::Check(source) => needs([source]).collect(),
                ConstraintKind::Key(_) | ConstraintKind::Trigger(_) => Vec::new(),
                ConstraintKind::ForeignKey(key) => key.columns.iter().map(column).collect(),
            };
            all.into_iter()
                .for_each(|on| add_part(Dependency::Constraint(oid, constraint.oid), on));
        }
        for constraint in &self.constraints {
            let Some(key) = constraint.foreign_key() else { continue };
            let columns = key.parent_columns.iter().map(|&at| Dependency::Column(key.parent, at));
            for on in columns.chain([Dependency::Index(key.parent, key.parent_index)]) {
                add(Dependency::Constraint(oid, constraint.oid), on, false);
            }
        }
        edges.extend(self.triggers.iter().flat_map(|trigger| trigger.edges(oid)));
        edges
    }

    /// Returns the other objects that any part of this one depends on.
    pub(crate) fn referenced(&self) -> BTreeSet<Oid> {
        self.edges().iter().map(|edge| edge.on.owner()).filter(|&oid| oid != self.oid).collect()
    }
}

impl Function {
    pub fn edges(&self) -> impl Iterator<Item = Edge> {
        let object = Dependency::Function(self.oid);
        let results = (0..self.results.len()).filter(|_| self.followed_table().is_none());
        let types = self.parameter_oids().into_iter().chain(results.map(|at| self.result_oid(at)));
        let types = types
            .filter(|oid| Type::from_oid(oid.0).is_none())
            .map(|oid| oid.element_type().unwrap_or(oid));
        let all = needs([&self.body].into_iter().chain(&self.defaults))
            .chain([Dependency::Schema(self.schema)])
            .chain(self.components())
            .chain(types.map(Dependency::Type));
        let member = self.extension.map(|oid| Edge {
            object,
            on: Dependency::Extension(oid),
            is_automatic: true,
        });
        all.map(move |on| Edge { object, on, is_automatic: false }).chain(member)
    }
}

impl CollationDefinition {
    pub fn edge(&self) -> Edge {
        Edge {
            object: Dependency::Collation(self.oid),
            on: Dependency::Schema(self.schema),
            is_automatic: false,
        }
    }
}

impl Extension {
    pub fn edge(&self) -> Edge {
        Edge {
            object: Dependency::Extension(self.oid),
            on: Dependency::Schema(self.schema),
            is_automatic: false,
        }
    }
}

fn needs<'a>(sources: impl IntoIterator<Item = &'a StoredSql>) -> impl Iterator<Item = Dependency> {
    sources.into_iter().flat_map(|source| &source.depends_on).copied()
}

/// A built-in collation cannot be dropped, so nothing depends on one.
fn of_users(collation: Option<Collation>) -> impl Iterator<Item = Dependency> {
    let oid = collation.map(|collation| collation.oid);
    oid.filter(|oid| !oid.is_built_in()).map(Dependency::Collation).into_iter()
}
