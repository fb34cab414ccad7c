//! COPY FROM.

use std::fs::File;
use std::io::Read;

use tarn_types::{Error, Format, Result, Value, Volatility};

use super::reader::Reader;
use super::{CHUNK_BYTES, Copy, cannot_open, file_error};
use crate::Client;
use crate::exec::Execution;
use crate::expr::{Callee, Expr, Op};
use crate::integrity;
use crate::plan::TableUse;
use crate::table::{self, Bulk, Storage, Writer, clip};

/// How much of a line or a field an error quotes.
const QUOTED_BYTES_MAX: usize = 100;

pub(super) fn run(
    copy: &Copy,
    target: &TableUse,
    positions: &[usize],
    execution: Execution,
    client: &mut dyn Client,
) -> Result<u64> {
    let (context, view) = (execution.context.clone(), execution.view.clone());
    table::check_storage(&target.table, &Storage::seen_by(&view, &target.table, &context)?)?;
    let load = Load {
        reader: Reader::new(&copy.options, &copy.columns),
        positions,
        writer: Writer::new(context, view, target.table.clone())?,
        execution,
    };
    let Some(path) = &copy.file else {
        client.copy_in(copy.columns.len())?;
        return load.run(|buffer| client.copy_read(buffer));
    };
    let file = File::open(path).map_err(|cause| cannot_open(path, "reading", &cause))?;
    let context = load.writer.context.clone();
    load.run(|buffer| {
        context.check()?;
        match (&file).take(CHUNK_BYTES as u64).read_to_end(buffer) {
            Ok(length) => Ok(length > 0),
            Err(cause) => Err(file_error(&format!("could not read from file \"{path}\""), &cause)),
        }
    })
}

struct Load<'a> {
    reader: Reader,
    positions: &'a [usize],
    writer: Writer,
    execution: Execution,
}

impl Load<'_> {
    fn run(mut self, mut fill: impl FnMut(&mut Vec<u8>) -> Result<bool>) -> Result<u64> {
        let program = self.execution.program.clone();
        let mut defaults: Vec<_> = program.query.outputs.iter().enumerate().collect();
        defaults.retain(|(position, _)| !self.positions.contains(position));
        // A volatile function may read the table, and must then find the rows before its own.
        let is_watched = defaults.iter().any(|(_, default)| {
            default.parts().any(|it| matches!(&it.op, Op::Call(Callee::Sql(it), _) if it.volatility == Volatility::Volatile))
        });
        let checks_from = self.writer.context.checks.lock().statement_start();
        let mut bulk = (!is_watched).then(|| Bulk::new(&self.writer));

        let mut values = vec![Value::Null; self.writer.table.columns.len()];
        let mut count = 0;
        while self.reader.next(&mut fill).map_err(|error| self.about_line(error))? {
            self.read_fields(&mut values)?;
            self.store(&defaults, &mut values, bulk.as_mut()).map_err(|it| self.about_line(it))?;
            count += 1;
        }
        bulk.map_or(Ok(()), Bulk::finish)?;
        integrity::finish_statement(&self.writer.context, checks_from).map(|()| count)
    }

    fn read_fields(&self, values: &mut [Value]) -> Result<()> {
        let (table, context) = (&self.writer.table, &self.writer.context);
        for (index, &position) in self.positions.iter().enumerate() {
            let column = &table.columns[position];
            let read = |text| {
                let value = column.ty.read(text, Format::Text, &**context)?;
                column.ty.apply_typmod(value, column.typmod, false)
            };
            values[position] = match self.reader.field(index) {
                None => Value::Null,
                Some(text) => read(text).map_err(|it| self.locate(it, Some(&column.name), text))?,
            };
        }
        Ok(())
    }

    fn store(
        &mut self,
        defaults: &[(usize, &Expr)],
        values: &mut [Value],
        bulk: Option<&mut Bulk>,
    ) -> Result<()> {
        self.writer.context.check()?;
        for &(position, default) in defaults {
            values[position] = self.execution.eval(default)?;
        }
        self.writer.generate(values)?;
        self.writer.check(values)?;
        match bulk {
            Some(bulk) => bulk.insert(&mut self.writer, values),
            None => self.writer.insert(self.writer.new_row_id()?, values, &[]),
        }
    }

    fn about_line(&self, error: Error) -> Error {
        self.locate(error, None, self.reader.line())
    }

    /// Adds PostgreSQL's line of context, as in `COPY t, line 3, column a: "x"`.
    #[cold]
    fn locate(&self, mut error: Error, column: Option<&str>, text: &[u8]) -> Error {
        let mut context = error.context.take().map(|inner| inner + "\n").unwrap_or_default();
        context += &format!("COPY {}, line {}", self.writer.table.name, self.reader.line_number());
        if let Some(column) = column {
            context += &format!(", column {column}");
        }
        if column.is_some() || !text.is_empty() {
            context += &format!(": \"{}\"", clip(&String::from_utf8_lossy(text), QUOTED_BYTES_MAX));
        }
        error.with_context(context)
    }
}
