//! What a query asks of files outside the lake.

use std::collections::BTreeMap;

use super::column::Attribute;

/// The value of a null in a folder named `column=value`.
pub const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileFormat {
    Parquet,
    Csv,
    Json,
}

impl FileFormat {
    pub fn of_function(name: &str) -> Option<FileFormat> {
        let all = [FileFormat::Parquet, FileFormat::Csv, FileFormat::Json];
        all.into_iter().find(|format| format.function() == name)
    }

    /// Returns the name of the function that reads such files.
    pub fn function(self) -> &'static str {
        match self {
            FileFormat::Parquet => "read_parquet",
            FileFormat::Csv => "read_csv",
            FileFormat::Json => "read_json",
        }
    }
}

/// A call of `read_parquet`, `read_csv` or `read_json`.
pub struct FileRequest {
    pub format: FileFormat,
    /// Files, folders and globs.
    pub paths: Vec<String>,
    /// The named arguments, as text. The lake interprets them.
    pub options: BTreeMap<String, String>,
    /// The columns whose types are not to be guessed.
    pub declared: Vec<Attribute>,
}

impl FileRequest {
    pub fn new(format: FileFormat, paths: Vec<String>) -> FileRequest {
        FileRequest { format, paths, options: BTreeMap::new(), declared: Vec::new() }
    }
}
