//! The shell's end of a session: it prints results and supplies COPY data.

use std::io::{self, BufWriter, Stdout, Write};

use tarn_sql::{Client, Column, Row};
use tarn_types::{Error, Format, Result, bail};

use super::input::{Input, Line};
use super::interrupt::Interrupt;
use super::table::Table;
use crate::{could_not, report};

pub struct Console {
    pub input: Input,
    pub interrupt: Interrupt,
    output: BufWriter<Stdout>,
    result: Pending,
}

/// What the running statement has produced.
enum Pending {
    Nothing,
    /// Rows are kept until the last has come, since it may be the widest.
    Rows(Table),
    CopyData,
}

impl Console {
    pub fn new(input: Input, interrupt: Interrupt) -> Self {
        Self { input, interrupt, output: BufWriter::new(io::stdout()), result: Pending::Nothing }
    }

    /// Ends a run of statements, and forgets the rows of a statement that failed.
    pub fn flush(&mut self) -> Result<()> {
        self.result = Pending::Nothing;
        written(self.output.flush())
    }
}

impl Client for Console {
    fn columns(&mut self, columns: &[Column]) -> Result<()> {
        let headings =
            columns.iter().map(|column| (column.name.clone(), column.ty.category() == 'N'));
        self.result = Pending::Rows(Table::new(headings));
        Ok(())
    }

    fn row(&mut self, row: Row<'_>) -> Result<()> {
        let Pending::Rows(table) = &mut self.result else {
            return Err(Error::internal("a row came before its columns"));
        };
        let cells = row.values.iter().enumerate().map(|(index, value)| {
            let mut text = Vec::new();
            if !value.is_null() {
                row.write(index, &mut text)?;
            }
            Ok(String::from_utf8_lossy(&text).into_owned())
        });
        table.push(cells.collect::<Result<_>>()?);
        Ok(())
    }

    fn complete(&mut self, tag: &str) -> Result<()> {
        let shows_tag = match std::mem::replace(&mut self.result, Pending::Nothing) {
            Pending::Nothing => true,
            Pending::Rows(table) => {
                written(writeln!(self.output, "{table}"))?;
                ["INSERT", "UPDATE", "DELETE", "MERGE"].iter().any(|verb| tag.starts_with(verb))
            }
            // The output may be going to a file, which must hold only the data.
            Pending::CopyData => false,
        };
        if shows_tag { written(writeln!(self.output, "{tag}")) } else { Ok(()) }
    }

    fn empty(&mut self) -> Result<()> {
        Ok(())
    }

    fn notice(&mut self, notice: &Error) -> Result<()> {
        written(self.output.flush())?;
        report(notice);
        Ok(())
    }

    fn copy_in(&mut self, _: usize, format: Format) -> Result<()> {
        if format == Format::Binary {
            return Err(Error::unsupported("binary data on the shell's input")
                .with_hint("Name the file in COPY."));
        }
        if self.input.is_terminal() {
            written(writeln!(self.output, "Enter the rows, then \\. on a line by itself."))?;
        }
        written(self.output.flush())
    }

    fn copy_read(&mut self, buffer: &mut Vec<u8>) -> Result<bool> {
        let start = buffer.len();
        match self.input.read_line(">> ", buffer)? {
            Line::Read if matches!(&buffer[start..], b"\\." | b"\\.\n" | b"\\.\r\n") => {
                buffer.truncate(start);
                Ok(false)
            }
            Line::Read => Ok(true),
            // Ctrl-C also kills the writer of a pipe, and half its data must not be committed.
            Line::End => self.interrupt.check().map(|()| false),
            Line::Abandoned => bail!(QUERY_CANCELED, "COPY from stdin failed: canceled by user"),
        }
    }

    fn copy_out(&mut self, _: usize, _: Format) -> Result<()> {
        self.result = Pending::CopyData;
        Ok(())
    }

    fn copy_write(&mut self, line: &[u8]) -> Result<()> {
        written(self.output.write_all(line))
    }

    fn copy_done(&mut self) -> Result<()> {
        Ok(())
    }
}

fn written(outcome: io::Result<()>) -> Result<()> {
    outcome.map_err(could_not("write to standard output"))
}
