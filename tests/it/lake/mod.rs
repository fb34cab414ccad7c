//! The lake's files: what scenarios cannot do to them.

mod batch;
mod crash;
mod files;
mod foreign;
mod mock_s3;
mod odd_files;
mod relay;
mod s3;
mod s3_faults;
mod shared;
mod shared_safety;
mod text_files;
mod upkeep;
mod workers;

use std::fs;
use std::path::{Path, PathBuf};

/// Rows that do not compress, and more than any test waits for.
const ENDLESS: &str = "SELECT n, repeat(md5(n::text), 32) FROM generate_series(1, 1000000000) n";

/// Lists the files at any depth, by name.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = entries
        .flat_map(|entry| if entry.is_dir() { files_in(&entry) } else { vec![entry] })
        .collect();
    files.sort();
    files
}

/// Returns the SQLSTATE, and the message with its context.
#[track_caller]
fn failure(client: &mut postgres::Client, sql: &str) -> (String, String) {
    let error = client.batch_execute(sql).expect_err(sql);
    let error = error.as_db_error().unwrap();
    (
        error.code().code().into(),
        format!("{} {}", error.message(), error.where_().unwrap_or_default()),
    )
}
