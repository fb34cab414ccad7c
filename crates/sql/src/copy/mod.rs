//! COPY: moving rows in bulk between a table and the client or a file on the server.

mod assignment;
mod binary;
mod from;
mod options;
mod progress;
mod reader;
mod to;
mod writer;

use std::io;

pub(crate) use assignment::Assignment;
pub(crate) use options::CopyOptions;
pub use progress::Progress;
use tarn_types::{Error, Result, SqlState};

use crate::Client;
use crate::catalog::Oid;
use crate::exec::Execution;
use crate::plan::TableUse;

/// How much of a file is read or written at a time.
const CHUNK_BYTES: usize = 64 << 10;

/// A COPY statement, apart from its program.
///
/// The program of COPY TO yields the rows. That of COPY FROM is never run: its outputs are the
/// defaults of the table's columns.
pub(crate) struct Copy {
    pub options: CopyOptions,
    pub columns: Vec<String>,
    /// `None` for a query.
    pub table: Option<Oid>,
    /// `None` for STDIN or STDOUT.
    pub file: Option<String>,
    /// For COPY FROM, the table and the position in it of each field.
    pub into: Option<(TableUse, Vec<usize>)>,
}

impl Copy {
    /// Returns the number of rows.
    pub fn run(&self, execution: Execution, client: &mut dyn Client) -> Result<u64> {
        match &self.into {
            Some((target, positions)) => from::run(self, target, positions, execution, client),
            None => to::run(self, execution, client),
        }
    }

    fn progress(&self) -> Progress {
        Progress {
            table: self.table,
            command: if self.into.is_some() { "COPY FROM" } else { "COPY TO" },
            kind: if self.file.is_some() { "FILE" } else { "PIPE" },
            ..Progress::default()
        }
    }
}

fn file_error(failure: &str, cause: &io::Error) -> Error {
    Error::new(SqlState::of_file_error(cause), format!("{failure}: {cause}"))
}

/// The usual reason is a path that was meant for the client's machine.
fn cannot_open(path: &str, purpose: &str, cause: &io::Error) -> Error {
    file_error(&format!("could not open file \"{path}\" for {purpose}"), cause).with_hint(
        "COPY names a file on the server. You may want a client-side facility such as psql's \\copy.",
    )
}
