//! Users' aggregates and operators. Each is stored as a function that has no body, and so has a
//! function's name, owner, dependencies and comment.

use serde::{Deserialize, Serialize};
use tarn_types::Type;

use super::dependency::Dependency;
use super::function::Function;
use crate::oid::Oid;

/// A function or an operator that a definition relies on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum RoutineId {
    User(Oid),
    /// One of `pg_catalog`, whose OID differs between versions.
    BuiltIn {
        name: String,
        parameters: Vec<Type>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Aggregate {
    pub method: AggregateMethod,
    /// The method for a frame whose start moves, and what takes a row out of its state.
    pub moving: Option<AggregateMethod>,
    pub inverse: Option<RoutineId>,
    /// The rest only offers PostgreSQL other ways to the same result, and is kept for dumps.
    pub combine: Option<RoutineId>,
    pub sort_operator: Option<RoutineId>,
}

/// How an aggregate's state begins, takes in a row, and becomes the result.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AggregateMethod {
    pub state: Type,
    pub initial: Option<String>,
    pub transition: RoutineId,
    pub finish: Option<RoutineId>,
    /// Whether `finish` also takes a null for each of the aggregate's arguments.
    pub takes_extra: bool,
    /// The letter of `pg_aggregate.aggfinalmodify`.
    pub modifies: char,
    pub state_bytes: i32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Operator {
    /// `None` for a shell, which another operator has named before it was defined.
    pub function: Option<RoutineId>,
    /// The rest only informs PostgreSQL's planner, and is kept for dumps. An operator that is named
    /// here may have been dropped since.
    pub commutator: Option<Oid>,
    pub negator: Option<Oid>,
    pub restrict: Option<String>,
    pub join: Option<String>,
    pub hashes: bool,
    pub merges: bool,
}

impl Operator {
    /// PostgreSQL's estimators of selectivity: each for RESTRICT, with its twin for JOIN.
    pub const ESTIMATORS: [[&str; 2]; 14] = [
        ["areasel", "areajoinsel"],
        ["arraycontsel", "arraycontjoinsel"],
        ["contsel", "contjoinsel"],
        ["eqsel", "eqjoinsel"],
        ["iclikesel", "iclikejoinsel"],
        ["likesel", "likejoinsel"],
        ["matchingsel", "matchingjoinsel"],
        ["neqsel", "neqjoinsel"],
        ["positionsel", "positionjoinsel"],
        ["regexeqsel", "regexeqjoinsel"],
        ["scalargesel", "scalargejoinsel"],
        ["scalargtsel", "scalargtjoinsel"],
        ["scalarlesel", "scalarlejoinsel"],
        ["scalarltsel", "scalarltjoinsel"],
    ];
}

impl RoutineId {
    pub fn dependency(&self) -> Option<Dependency> {
        if let RoutineId::User(oid) = self { Some(Dependency::Function(*oid)) } else { None }
    }
}

impl Function {
    pub fn is_aggregate(&self) -> bool {
        self.aggregate.is_some()
    }

    /// Returns whether it is an aggregate or an operator that a user has made of other functions.
    pub fn is_composed(&self) -> bool {
        self.aggregate.is_some() || self.operator.is_some()
    }

    /// Lists the functions that it is made of, and the types of an aggregate's states.
    pub(crate) fn components(&self) -> Vec<Dependency> {
        let mut routines = Vec::from_iter(self.operator.iter().flat_map(|own| &own.function));
        let mut types = Vec::new();
        if let Some(Aggregate { method, moving, inverse, combine, sort_operator }) =
            self.aggregate.as_deref()
        {
            routines.extend([inverse, combine, sort_operator].into_iter().flatten());
            for AggregateMethod { state, transition, finish, .. } in moving.iter().chain([method]) {
                routines.extend(finish.iter().chain([transition]));
                types.extend(Oid::of_user_type(*state).map(Dependency::Type));
            }
        }
        routines.into_iter().filter_map(RoutineId::dependency).chain(types).collect()
    }
}
