//! COPY: moving many rows between a table and the client or a file on the server.

mod binary;
mod column_mapping;
mod conversion;
#[cfg(test)]
mod fixtures;
mod from;
mod place;
mod reader;
mod row_lines;
mod to;
mod writer;

use crate::transaction::Context;
use std::io;
use tarn_bind::CopyFormat;
use tarn_types::Charset;
use tarn_types::Env;

use tarn_bind::CopyStatement;
use tarn_types::{Error, Result, SqlState};

pub(crate) use self::column_mapping::ColumnMapping;
use crate::client::Client;
use crate::cluster::CopyProgress;
use crate::exec::Execution;

/// How much of a file is read or written at a time.
const CHUNK_BYTES: usize = 64 << 10;

fn file_error(failure: &str, cause: &io::Error) -> Error {
    Error::new(SqlState::of_file_error(cause), format!("{failure}: {cause}"))
}

/// Returns the error for a file that cannot be opened. The usual reason is a path that was meant
/// for the client's machine.
fn cannot_open(path: &str, purpose: &str, cause: &io::Error) -> Error {
    file_error(&format!("could not open file \"{path}\" for {purpose}"), cause).with_hint(
        "COPY names a file on the server. You may want a client-side facility such as psql's \\copy.",
    )
}

/// Runs COPY, and returns the number of rows.
pub(crate) fn run(
    copy: &CopyStatement,
    execution: Execution,
    client: &mut dyn Client,
) -> Result<u64> {
    match &copy.into {
        Some((target, positions)) => from::run(copy, target, positions, execution, client),
        None => to::run(copy, execution, client),
    }
}

fn progress(copy: &CopyStatement) -> CopyProgress {
    CopyProgress {
        table: copy.table,
        command: if copy.into.is_some() { "COPY FROM" } else { "COPY TO" },
        kind: if copy.file.is_some() { "FILE" } else { "PIPE" },
        ..CopyProgress::default()
    }
}

/// Returns the encoding of a COPY's lines, unless they need no conversion.
fn foreign_encoding(copy: &CopyStatement, context: &Context) -> Option<Charset> {
    let charset = copy.options.encoding.unwrap_or_else(|| context.client_encoding());
    (matches!(copy.options.layout, CopyFormat::Lines) && !charset.is_utf8()).then_some(charset)
}
