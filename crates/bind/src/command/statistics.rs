//! The statements on statistics objects.

use tarn_catalog::Name;

use super::{Dropping, RoleRef};

pub enum StatisticsDdl {
    Create(NewStatistics),
    Alter { name: Name, if_exists: bool, change: StatisticsChange },
    Drop(Vec<Name>, Dropping),
}

pub struct NewStatistics {
    pub name: Option<Name>,
    pub if_not_exists: bool,
    pub table: Name,
    /// The letters of the kinds that are asked for.
    pub kinds: String,
    pub columns: Vec<String>,
    pub expressions: Vec<String>,
}

pub enum StatisticsChange {
    Rename(String),
    SetSchema(String),
    SetOwner(RoleRef),
    SetTarget(Option<i16>),
}
