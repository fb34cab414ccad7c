//! What CREATE STATISTICS declares. The planner makes no use of it, and it is kept so that the
//! catalogs and dumps show it.

use serde::{Deserialize, Serialize};

use super::{Dependency, Edge, StoredSql};
use crate::access::Access;
use crate::oid::Oid;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StatisticsObject {
    pub oid: Oid,
    pub schema: Oid,
    pub name: String,
    pub access: Access,
    pub table: Oid,
    /// The positions of its columns, in order.
    pub columns: Vec<usize>,
    pub expressions: Vec<StoredSql>,
    /// The letters of `pg_statistic_ext.stxkind`.
    pub kinds: String,
    pub target: Option<i16>,
    pub comment: Option<String>,
}

impl StatisticsObject {
    /// The kinds that can be asked for, with their letters.
    pub const KINDS: [(&str, char); 3] = [("ndistinct", 'd'), ("dependencies", 'f'), ("mcv", 'm')];

    pub fn edges(&self) -> impl Iterator<Item = Edge> {
        let columns = self.columns.iter().map(|&position| Dependency::Column(self.table, position));
        let of_expressions = self.expressions.iter().flat_map(|source| &source.depends_on).copied();
        let all = columns
            .chain(of_expressions)
            .chain([Dependency::Table(self.table), Dependency::Schema(self.schema)]);
        all.map(|on| Edge {
            object: Dependency::Statistics(self.oid),
            on,
            is_automatic: on.owner() == self.table,
        })
    }
}
