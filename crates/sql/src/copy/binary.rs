//! COPY's binary format: a header, then each row's count of fields and each field's length and bytes.

use std::ops::Range;

use tarn_types::{Result, VALUE_BYTES_MAX, bail, err};

use super::reader::Fill;

const SIGNATURE: &[u8] = b"PGCOPY\n\xff\r\n\0";
pub const TRAILER: &[u8] = &[0xFF; 2];

/// Returns a header with no flags and no extension.
pub fn header() -> Vec<u8> {
    [SIGNATURE, &[0; 8]].concat()
}

/// Appends a field, whose bytes `write` appends. `None` is null.
pub fn write_field(
    out: &mut Vec<u8>,
    write: Option<impl FnOnce(&mut Vec<u8>) -> Result<()>>,
) -> Result<()> {
    let start = out.len();
    out.extend((-1_i32).to_be_bytes());
    if let Some(write) = write {
        write(out)?;
        let length = (out.len() - start - 4) as u32;
        out[start..start + 4].copy_from_slice(&length.to_be_bytes());
    }
    Ok(())
}

#[derive(Default)]
pub struct Reader {
    buffer: Vec<u8>,
    position: usize,
    fields: Vec<Option<Range<usize>>>,
    /// The number of the current row, from 1.
    pub number: u64,
}

impl Reader {
    /// Moves to the next row. Returns false, with all input consumed, if there is none.
    pub fn next(&mut self, columns: usize, fill: &mut Fill) -> Result<bool> {
        if self.number == 0 {
            self.read_header(fill)?;
        }
        // The buffer is compacted only once half of it is used up, so that no byte is moved twice.
        if self.position > self.buffer.len() / 2 {
            self.buffer.drain(..std::mem::take(&mut self.position));
        }
        self.number += 1;
        if !self.has(1, fill)? {
            return Ok(false);
        }
        match i16::from_be_bytes(self.bytes(fill)?) {
            -1 if self.has(1, fill)? => {
                bail!(BAD_COPY_FILE_FORMAT, "received copy data after EOF marker")
            }
            -1 => return Ok(false),
            count if count as usize == columns => {}
            count => bail!(BAD_COPY_FILE_FORMAT, "row field count is {count}, expected {columns}"),
        }
        self.fields.clear();
        for _ in 0..columns {
            let field = match i32::from_be_bytes(self.bytes(fill)?) {
                -1 => None,
                length => Some(self.take(length, fill)?),
            };
            self.fields.push(field);
        }
        Ok(true)
    }

    pub fn field(&self, index: usize) -> Option<&[u8]> {
        self.fields[index].clone().map(|range| &self.buffer[range])
    }

    fn read_header(&mut self, fill: &mut Fill) -> Result<()> {
        if !self.has(SIGNATURE.len(), fill)? || !self.buffer.starts_with(SIGNATURE) {
            bail!(BAD_COPY_FILE_FORMAT, "COPY file signature not recognized");
        }
        self.position = SIGNATURE.len();
        if u32::from_be_bytes(self.bytes(fill)?) >> 16 != 0 {
            bail!(BAD_COPY_FILE_FORMAT, "unrecognized critical flags in COPY file header");
        }
        let extension = i32::from_be_bytes(self.bytes(fill)?);
        self.take(extension, fill).map(drop)
    }

    fn bytes<const COUNT: usize>(&mut self, fill: &mut Fill) -> Result<[u8; COUNT]> {
        let range = self.take(COUNT as i32, fill)?;
        Ok(std::array::from_fn(|at| self.buffer[range.start + at]))
    }

    fn take(&mut self, length: i32, fill: &mut Fill) -> Result<Range<usize>> {
        let length = usize::try_from(length).ok().filter(|&length| length <= VALUE_BYTES_MAX);
        let length = length.ok_or_else(|| err!(BAD_COPY_FILE_FORMAT, "invalid field size"))?;
        if !self.has(length, fill)? {
            bail!(BAD_COPY_FILE_FORMAT, "unexpected EOF in COPY data");
        }
        self.position += length;
        Ok(self.position - length..self.position)
    }

    fn has(&mut self, count: usize, fill: &mut Fill) -> Result<bool> {
        while self.buffer.len() - self.position < count {
            if !fill(&mut self.buffer)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
