//! The part of the catalog that only lake tables have.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tarn_mvcc::{LockMode, SpaceId};
use tarn_types::{Error, Result, err};

use super::column::Attribute;
use super::dependency::Dependency;
use super::relation::{Persistence, Relation, RelationBody};
use crate::access::Access;
use crate::oid::Oid;

/// The lake's schemas exist in every build, so that no data folder has users' schemas of these
/// names.
pub const LAKE_SCHEMAS: [(&str, Oid); 4] = [
    ("metastore", Oid(15000)),
    ("axe_catalog", Oid(15001)),
    ("ducklake", Oid(15002)),
    ("duckdb", Oid(15004)),
];

/// The schema that stands for DuckLake's `main`. It is created with its first lake table.
pub const MAIN_SCHEMA: &str = "main";

/// Whoever takes rows out of a lake table holds this lock. It keeps out other such writers, but not
/// inserts.
pub const LAKE_WRITER_LOCK: LockMode = LockMode::ShareUpdateExclusive;

/// The OIDs that a catalog server gives out, so that a table has the same one on every node.
pub const SHARED_OIDS: std::ops::Range<u32> = 0x7000_0000..0x8000_0000;

pub type LakeOptions = BTreeMap<String, String>;

/// The part of a table's definition that only a lake table has.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LakeSpec {
    pub storage: u32,
    /// The positions of the columns whose values each have their own files.
    pub partition: Vec<usize>,
    /// By position, the lake's types that are narrower than the columns' own.
    pub types: BTreeMap<usize, String>,
    pub write_options: LakeOptions,
    /// In a shared lake, a number that rises with each change to the definition.
    pub revision: u64,
    /// By position, the ids of a foreign lake's columns that are not in the order of their ids.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub field_ids: BTreeMap<usize, u64>,
    #[serde(skip)]
    pub origin: Origin,
    /// By position, what the columns are called in external files.
    #[serde(skip)]
    pub file_columns: Vec<FileColumn>,
    /// The external files, and all that the lake found out about them for the binder.
    #[serde(skip)]
    pub listing: Option<Arc<dyn Any + Send + Sync>>,
}

/// A column of a file. Its name need not be valid in SQL, nor unique.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FileColumn {
    pub name: String,
    /// How many columns before this one have the same name.
    pub repeat: usize,
}

/// Where a scan finds the files. Only the first kind of table is in the SQL catalog.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    #[default]
    Current,
    /// As of a lake snapshot.
    Snapshot(u64),
    /// External files, which the `listing` has, and an estimate of their rows.
    Outside { is_all_on_s3: bool, rows: u64 },
}

impl Relation {
    /// Returns a lake table that is in no catalog.
    pub fn transient(oid: Oid, name: &str, columns: Vec<Attribute>, spec: LakeSpec) -> Relation {
        Relation {
            oid,
            schema: Oid(0),
            name: name.to_owned(),
            body: RelationBody::Table,
            persistence: Persistence::Permanent,
            access: Access::of(Oid::POSTGRES_ROLE),
            space: SpaceId::ROOT,
            rewrites: 0,
            security: Default::default(),
            columns,
            indexes: Vec::new(),
            constraints: Vec::new(),
            triggers: Vec::new(),
            comment: None,
            lake: Some(spec),
            partition_key: None,
            partition_of: None,
            alias_of: None,
            disabled_keys: Default::default(),
            tuning: Default::default(),
            extension: None,
            materialization: None,
        }
    }

    /// For each column of external files, finds its position in `names`. Case is ignored if there
    /// is no exact match.
    pub fn targets_by_name(&self, names: &[&str]) -> Vec<Option<usize>> {
        let (mut targets, mut is_free) = (vec![None; self.columns.len()], vec![true; names.len()]);
        let keys = self.lake.as_ref().map_or(&[][..], |spec| &spec.file_columns);
        for is_same in [<str as PartialEq>::eq, str::eq_ignore_ascii_case] {
            for ((column, key), target) in self.columns.iter().zip(keys).zip(&mut targets) {
                let is_named = |name| {
                    is_same(name, &column.name) || (key.repeat == 0 && is_same(name, &key.name))
                };
                if target.is_none()
                    && let Some(at) =
                        (0..names.len()).find(|&at| is_free[at] && is_named(names[at]))
                {
                    (*target, is_free[at]) = (Some(at), false);
                }
            }
        }
        targets
    }

    pub fn is_transient(&self) -> bool {
        self.lake.as_ref().is_some_and(|spec| spec.origin != Origin::Current)
    }

    /// Returns a lake table without what is each node's own: its grants, and all OIDs but its own.
    pub fn shared(&self) -> Result<Relation> {
        let is_local = |on: Dependency| ![self.oid, self.schema].contains(&on.owner());
        if self.edges().iter().any(|edge| is_local(edge.on))
            || self.columns.iter().any(|column| column.identity_sequence().is_some())
        {
            let name = &self.name;
            return Err(err!(FEATURE_NOT_SUPPORTED, "lake table \"{name}\" cannot be shared")
                .with_detail(
                    "It uses a sequence, a function, a collation or a type that only this node has.",
                ));
        }
        let schema = Oid(0);
        let access = Access::of(Oid::POSTGRES_ROLE);
        let mut shared = Relation { schema, access, space: SpaceId::ROOT, ..self.clone() };
        shared.columns.iter_mut().for_each(|column| column.default_oid = Oid(0));
        shared.constraints.iter_mut().for_each(|constraint| constraint.oid = Oid(0));
        Ok(shared)
    }

    pub fn revision(&self) -> Option<u64> {
        self.lake.as_ref().map(|spec| spec.revision)
    }
}

pub fn cannot_enforce(table: &Relation, what: &str) -> Error {
    err!(FEATURE_NOT_SUPPORTED, "lake table \"{}\" cannot have {what}", table.name)
        .with_detail("Of the constraints, a lake table can enforce only NOT NULL and CHECK.")
}

/// The schema of DuckLake's tables.
pub const DUCKLAKE_SCHEMA: Oid = LAKE_SCHEMAS[2].1;

/// The OIDs of the tables that show inline rows. They last as long as the process.
pub const INLINED_TABLE_OIDS: std::ops::Range<u32> = 0x7F00_0000..SHARED_OIDS.end;
