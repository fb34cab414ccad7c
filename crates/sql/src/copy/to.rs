//! COPY TO.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use tarn_types::{Format, Result, bail};

use super::writer::Writer;
use super::{CHUNK_BYTES, Copy, cannot_open, file_error};
use crate::Client;
use crate::exec::{Execution, Running};

pub(super) fn run(copy: &Copy, execution: Execution, client: &mut dyn Client) -> Result<u64> {
    let Some(path) = &copy.file else {
        client.copy_out(copy.columns.len())?;
        let count = write_lines(copy, execution, |line| client.copy_write(line))?;
        return client.copy_done().map(|()| count);
    };
    if !Path::new(path).is_absolute() {
        bail!(INVALID_NAME, "relative path not allowed for COPY to file");
    }
    let file = File::create(path).map_err(|cause| cannot_open(path, "writing", &cause))?;
    let mut file = BufWriter::with_capacity(CHUNK_BYTES, file);
    let failed = |cause| file_error(&format!("could not write to file \"{path}\""), &cause);
    let count = write_lines(copy, execution, |line| file.write_all(line).map_err(failed))?;
    file.flush().map_err(failed).map(|()| count)
}

fn write_lines(
    copy: &Copy,
    execution: Execution,
    mut write: impl FnMut(&[u8]) -> Result<()>,
) -> Result<u64> {
    let mut writer = Writer::new(&copy.options);
    if let Some(header) = writer.header(&copy.columns) {
        write(header)?;
    }
    let (context, program) = (execution.context.clone(), execution.program.clone());
    let mut running = Running::new(execution);
    let (mut row, mut text) = (Vec::new(), Vec::new());
    while running.next(&mut row)? {
        for (value, output) in row.iter().zip(&program.query.outputs) {
            if value.is_null() {
                writer.field(None);
            } else {
                text.clear();
                output.ty.write(value, Format::Text, &*context, &mut text)?;
                writer.field(Some(&text));
            }
        }
        write(writer.end_line())?;
    }
    Ok(running.count)
}
