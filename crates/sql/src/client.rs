//! The other end of a session: where results go, and where COPY data comes from.

use tarn_plan::Column;
use tarn_types::{Env, Error, Format, Result, Value};

/// Receives what a session's statements produce.
///
/// An error from any method fails the running statement.
pub trait Client {
    /// Announces the rows that follow. Only [`Session::run`](crate::Session::run) and
    /// [`Session::call`](crate::Session::call) call this. In the extended protocol, the client asks
    /// for a portal's columns.
    fn columns(&mut self, columns: &[Column]) -> Result<()>;

    fn row(&mut self, row: Row<'_>) -> Result<()>;

    /// Ends a statement with PostgreSQL's command tag, such as `INSERT 0 1`.
    fn complete(&mut self, tag: &str) -> Result<()>;

    /// Stands in for [`complete`](Self::complete) when the text held no statement.
    fn empty(&mut self) -> Result<()>;

    /// Passes on a notice or a warning.
    fn notice(&mut self, notice: &Error) -> Result<()>;

    /// Starts `COPY FROM STDIN`.
    fn copy_in(&mut self, _columns: usize, _format: Format) -> Result<()> {
        Err(no_copy())
    }

    /// Appends the next piece of COPY data, cut anywhere. Returns false after the last.
    fn copy_read(&mut self, _buffer: &mut Vec<u8>) -> Result<bool> {
        Err(no_copy())
    }

    /// Starts `COPY TO STDOUT`.
    fn copy_out(&mut self, _columns: usize, _format: Format) -> Result<()> {
        Err(no_copy())
    }

    /// Takes one row of COPY data, or a piece of a Parquet file.
    fn copy_write(&mut self, _line: &[u8]) -> Result<()> {
        Err(no_copy())
    }

    /// Ends `COPY TO STDOUT`.
    fn copy_done(&mut self) -> Result<()> {
        Err(no_copy())
    }
}

fn no_copy() -> Error {
    Error::unsupported("COPY with STDIN or STDOUT in an embedded connection")
}

/// A row of a result, valid until the next one.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub columns: &'a [Column],
    pub values: &'a [Value],
    pub(crate) env: &'a dyn Env,
}

impl Row<'_> {
    /// Appends a value that is not null, in its column's format.
    pub fn write(&self, index: usize, out: &mut Vec<u8>) -> Result<()> {
        let column = &self.columns[index];
        let start = out.len();
        column.ty.write(&self.values[index], column.format, self.env, out)?;
        // A binary form has converted the text in it already.
        if column.format == Format::Text && !out[start..].is_ascii() {
            self.env.client_encoding().encode_from(start, out)?;
        }
        Ok(())
    }
}

/// A client that discards everything that it is sent.
pub(crate) struct Silent;

impl Client for Silent {
    fn columns(&mut self, _: &[Column]) -> Result<()> {
        Ok(())
    }

    fn row(&mut self, _: Row<'_>) -> Result<()> {
        Ok(())
    }

    fn complete(&mut self, _: &str) -> Result<()> {
        Ok(())
    }

    fn empty(&mut self) -> Result<()> {
        Ok(())
    }

    fn notice(&mut self, _: &Error) -> Result<()> {
        Ok(())
    }
}
