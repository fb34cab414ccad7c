//! Which writers' statistics can be believed.
//!
//! Writers have compared bytes and unsigned integers as signed, and decimals as plain bytes. They
//! have miscounted the nulls of dictionaries. All those files claim the right order, so only the
//! name of the writer tells.

/// The first version of each writer that is taken to have none of those faults.
const SOUND_WRITERS: [(&str, [u32; 2]); 7] = [
    ("parquet-mr", [1, 10]),
    ("parquet-java", [1, 10]),
    ("parquet-cpp-arrow", [6, 0]),
    // Arrow's writer had this name before version 4.
    ("parquet-cpp", [u32::MAX, 0]),
    ("parquet-rs", [53, 0]),
    ("impala", [2, 10]),
    ("duckdb", [1, 0]),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    Nothing,
    /// Only the bounds of signed integers, which are the same in any order that a writer might use.
    SignedIntegers,
    Everything,
}

impl Trust {
    /// Judges a writer by its `created_by`, such as `parquet-mr version 1.8.1 (build 4aba4da)`.
    pub fn in_writer(created_by: Option<&str>) -> Trust {
        let created_by = created_by.unwrap_or_default().to_lowercase();
        let (name, version) = created_by.split_once(" version ").unwrap_or((&created_by, ""));
        let mut numbers = version.trim_start_matches('v').split(|c: char| !c.is_ascii_digit());
        let version =
            [(); 2].map(|()| numbers.next().and_then(|digits| digits.parse().ok()).unwrap_or(0));
        match SOUND_WRITERS.iter().find(|(known, _)| *known == name) {
            Some((_, first)) if version >= *first => Trust::Everything,
            Some(_) => Trust::Nothing,
            None => Trust::SignedIntegers,
        }
    }
}
