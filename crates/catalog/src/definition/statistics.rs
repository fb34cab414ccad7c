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
    /// What only the catalogs show, by column. `None` for a column that was not analyzed.
    #[serde(default)]
    pub details: Vec<Option<ColumnDetails>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ColumnDetails {
    /// The mean bytes of a value that is not null.
    pub width: f64,
    /// The most common values, as a stored row.
    pub common: Vec<u8>,
    /// The fraction of the rows that has each of those.
    pub frequencies: Vec<f64>,
    /// How well the order of the rows agrees with that of the values, from -1 to 1.
    pub correlation: Option<f64>,
}
