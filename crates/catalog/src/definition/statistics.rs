//! What the planner knows of a table's rows.

use serde::{Deserialize, Serialize};

/// What ANALYZE learned of a table.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Statistics {
    pub rows: f64,
    /// The number of distinct values, by column. Zero if it is not known.
    pub distinct: Vec<f64>,
    /// The fraction of the rows in which each column is null.
    #[serde(default)]
    pub nulls: Vec<f64>,
    /// For each column, as a stored row, values that are evenly spaced in its sorted order.
    #[serde(default)]
    pub quantiles: Vec<Vec<u8>>,
}
