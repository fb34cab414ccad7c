//! COPY TO.

use super::conversion::exported_columns;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use tarn_types::utf8;

use tarn_bind::{CopyFormat, CopyStatement};

use tarn_types::{Format, Result, Value, bail};

use super::writer::LineWriter;
use super::{CHUNK_BYTES, binary, cannot_open, file_error};
use crate::client::Client;
use crate::cluster::CopyProgress;
use crate::exec::{Execution, Running};
use crate::lake::Encoder;

pub(super) fn run(
    copy: &CopyStatement,
    execution: Execution,
    client: &mut dyn Client,
) -> Result<u64> {
    // The encoder is made first, so that a type which Parquet cannot hold leaves an existing file
    // alone.
    let encoder = match &copy.options.layout {
        CopyFormat::Parquet(options) => Some(
            execution.context.lake()?.encoder(&exported_columns(&execution.program)?, options)?,
        ),
        CopyFormat::Lines | CopyFormat::Binary => None,
    };
    let progress = super::progress(copy).show(&execution.context.connection);
    let rows = RowSource { running: Running::new(execution), row: Vec::new(), progress: &progress };
    let Some(path) = &copy.file else {
        client.copy_out(copy.columns.len(), copy.options.format())?;
        rows.write(copy, encoder, &mut |bytes| client.copy_write(bytes))?;
        return client.copy_done().map(|()| progress.rows());
    };
    if !Path::new(path).is_absolute() {
        bail!(INVALID_NAME, "relative path not allowed for COPY to file");
    }
    let file = File::create(path).map_err(|cause| cannot_open(path, "writing", &cause))?;
    let mut file = BufWriter::with_capacity(CHUNK_BYTES, file);
    let failed = |cause| file_error(&format!("could not write to file \"{path}\""), &cause);
    rows.write(copy, encoder, &mut |bytes| file.write_all(bytes).map_err(failed))?;
    file.flush().map_err(failed).map(|()| progress.rows())
}

type ByteSink<'a> = dyn FnMut(&[u8]) -> Result<()> + 'a;

struct RowSource<'a> {
    running: Running,
    row: Vec<Value>,
    progress: &'a CopyProgress,
}

impl RowSource<'_> {
    fn write(
        self,
        copy: &CopyStatement,
        encoder: Option<Box<dyn Encoder>>,
        send: &mut ByteSink,
    ) -> Result<()> {
        let progress = self.progress;
        let charset = super::foreign_encoding(copy, &self.running.execution.context);
        let mut send = |bytes: &[u8]| {
            let bytes = charset.map_or(Ok(bytes.into()), |charset| charset.encode(utf8(bytes)?))?;
            send(&bytes).map(|()| progress.add(0, bytes.len()))
        };
        match (encoder, &copy.options.layout) {
            (Some(encoder), _) => self.parquet(encoder, &mut send),
            (None, CopyFormat::Binary) => self.binary(&mut send),
            (None, _) => self.lines(copy, &mut send),
        }
    }

    fn advance(&mut self) -> Result<bool> {
        self.running.next(&mut self.row).inspect(|&found| self.progress.add(found.into(), 0))
    }

    /// Yields, for each field of the current row, a closure that appends it, or `None` for null.
    fn fields(
        &self,
        format: Format,
    ) -> impl Iterator<Item = Option<impl FnOnce(&mut Vec<u8>) -> Result<()>>> {
        let Execution { context, program, .. } = &self.running.execution;
        self.row.iter().zip(&program.query.outputs).map(move |(value, output)| {
            (!value.is_null())
                .then_some(move |out: &mut _| output.ty.write(value, format, &**context, out))
        })
    }

    fn lines(mut self, copy: &CopyStatement, send: &mut ByteSink) -> Result<()> {
        let mut writer = LineWriter::new(&copy.options);
        let mut text = Vec::new();
        if let Some(header) = writer.header(&copy.columns) {
            send(header)?;
        }
        while self.advance()? {
            for write in self.fields(Format::Text) {
                text.clear();
                let written = write.map(|write| write(&mut text)).transpose()?;
                writer.field(written.map(|()| &text[..]));
            }
            send(writer.end_line())?;
        }
        Ok(())
    }

    /// Sends the binary format. The header goes with the first row, as clients expect of
    /// PostgreSQL.
    fn binary(mut self, send: &mut ByteSink) -> Result<()> {
        let mut out = binary::header();
        while self.advance()? {
            out.extend((self.row.len() as u16).to_be_bytes());
            self.fields(Format::Binary)
                .try_for_each(|write| binary::write_field(&mut out, write))?;
            send(&out)?;
            out.clear();
        }
        send(&[&out, binary::TRAILER].concat())
    }

    fn parquet(mut self, mut encoder: Box<dyn Encoder>, send: &mut ByteSink) -> Result<()> {
        while self.advance()? {
            encoder.write(&self.row)?.chunks(CHUNK_BYTES).try_for_each(&mut *send)?;
        }
        encoder.finish()?.chunks(CHUNK_BYTES).try_for_each(send)
    }
}
