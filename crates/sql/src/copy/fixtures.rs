//! What the tests of COPY data share.

use tarn_bind::CopyOptions;
use tarn_types::Result;

pub fn columns() -> [String; 2] {
    ["a".into(), "b".into()]
}

/// Parses what follows `COPY t`.
pub fn options(clause: &str) -> Result<CopyOptions> {
    CopyOptions::from_sql(&format!("COPY t {clause}"), &columns())
}
