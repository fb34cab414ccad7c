//! The clauses that tune parts of PostgreSQL which Tarn does not have. They change no result, and
//! are kept so that the catalogs and dumps show what was declared.

use serde::{Deserialize, Serialize};

use crate::oid::Oid;

/// Storage parameters, in the order in which they were set.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StorageParameters(pub Vec<(String, String)>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TableTuning {
    pub parameters: StorageParameters,
    pub replica_identity: ReplicaIdentity,
    pub clustered_on: Option<Oid>,
    /// The statistics targets of indexes' keys, each after the index and the key's position.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub key_targets: Vec<(Oid, usize, i16)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReplicaIdentity {
    #[default]
    Default,
    Nothing,
    Full,
    Index(Oid),
}

/// The letters are those of `pg_attribute`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ColumnTuning {
    pub statistics_target: Option<i16>,
    pub storage: Option<char>,
    pub compression: Option<char>,
    pub parameters: StorageParameters,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FunctionTuning {
    pub cost: Option<f32>,
    pub rows: Option<f32>,
    /// The letter of `pg_proc`.
    pub parallel: Option<char>,
    pub is_leakproof: bool,
}

impl StorageParameters {
    /// Begins the name of a parameter that PostgreSQL gives to a table's TOAST table.
    pub const TOAST: &str = "toast.";

    /// Returns the parameters of the relation itself, and those of its TOAST table.
    pub fn split(&self) -> [StorageParameters; 2] {
        let mut parts = <[StorageParameters; 2]>::default();
        for (name, value) in &self.0 {
            let (part, name) =
                name.strip_prefix(Self::TOAST).map_or((0, &name[..]), |name| (1, name));
            parts[part].0.push((name.to_owned(), value.clone()));
        }
        parts
    }

    /// Sets the parameters that have a value, and resets the others.
    pub fn change(&mut self, changes: &[(String, Option<String>)]) {
        for (name, value) in changes {
            self.0.retain(|(known, _)| known != name);
            self.0.extend(value.clone().map(|value| (name.clone(), value)));
        }
    }
}

/// Keeps a field that says nothing out of the stored form.
pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
