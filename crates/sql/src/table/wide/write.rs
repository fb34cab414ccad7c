//! Encoding a table's rows, and keeping their wide values in step with them.

use tarn_catalog::{IntoSql, Relation};
use tarn_mvcc::{Counter, Feature, Loader, View, check_size};
use tarn_types::{Error, Result, Value, row};

use super::{Chunks, Packed, Place, WideValueId, values_apart};
use crate::table::RowId;
use crate::transaction::Context;

/// A row up to this size is stored as it is. Two such rows fill a page.
const ROW_BYTES_MAX: usize = 2000;
/// In a wider row, a value above this size is packed. It goes apart if it stays above.
const VALUE_BYTES_MAX: usize = 512;
/// Two chunks fill a page. A longer value would take a power of two of pages.
const CHUNK_BYTES: usize = 2000;
/// The fastest of Zstandard's usual levels.
const COMPRESSION_LEVEL: i32 = 1;

/// Encodes the rows that one command writes to one table.
#[derive(Default)]
pub(crate) struct RowEncoder {
    row: Vec<u8>,
    /// Made for the first wide row.
    packer: Option<Box<Packer>>,
}

struct Packer {
    compressor: zstd::bulk::Compressor<'static>,
    loader: Option<Loader>,
}

/// The command that writes a row, and its table.
#[derive(Clone, Copy)]
pub(crate) struct Destination<'a> {
    pub context: &'a Context,
    pub view: &'a View,
    pub table: &'a Relation,
}

/// Why a row is encoded.
#[derive(Clone, Copy)]
pub(crate) enum Purpose<'a> {
    Insert,
    /// Nobody will read the row before [`RowEncoder::finish`].
    Load,
    /// It replaces a locked row, which has these values.
    Update(RowId, &'a [Value]),
}

impl RowEncoder {
    /// Returns a row's stored form, once the values that it keeps apart have been written.
    #[inline]
    pub fn encode(&mut self, to: Destination, values: &[Value], purpose: Purpose) -> Result<&[u8]> {
        self.row.clear();
        row::encode(values, &mut self.row);
        if self.row.len() > ROW_BYTES_MAX {
            self.pack_row(to, purpose)?;
        }
        Ok(&self.row)
    }

    fn pack_row(&mut self, to: Destination, purpose: Purpose) -> Result<()> {
        check_size(&[], Some(&self.row)).sql()?;
        let packer = match &mut self.packer {
            Some(packer) => packer,
            none => none.insert(Box::new(Packer::new()?)),
        };
        let (replaced, old_values) = match purpose {
            Purpose::Update(row, old) => {
                (to.context.transaction.await_newest(to.table.space, &row.key()).sql()?, old)
            }
            Purpose::Insert | Purpose::Load => (None, &[][..]),
        };
        let mut old_row = row::Reader::new(replaced.as_ref().map_or(&[], |entry| &entry.value));
        let mut new_row = row::Reader::new(&self.row);
        let mut packed = Vec::new();
        for (position, column) in to.table.columns.iter().enumerate() {
            let Some(new) = new_row.next_stored()? else { break };
            let old = old_row.next_stored()?.filter(|old| old.packed.is_some());
            if new.bytes.len() <= VALUE_BYTES_MAX {
                packed.extend_from_slice(new.bytes);
            } else if let Some(old) = old.filter(|_| encodes_as(&old_values[position], new.bytes)) {
                packed.extend_from_slice(old.bytes);
            } else {
                packer.pack(to, purpose, column.tuning.storage, new.bytes, &mut packed)?;
            }
        }
        self.row = packed;
        Ok(())
    }

    /// Deletes the values that a replaced row kept apart, but for those that `new` keeps too.
    #[inline]
    pub fn release(to: Destination, replaced: &[u8], new: &[u8]) -> Result<()> {
        for chunks in values_apart(replaced)? {
            if values_apart(new)?.contains(&chunks) {
                continue;
            }
            let view = to.view.untracked();
            for key in (0..chunks.count).map(|number| chunks.key(number)) {
                to.context.check()?;
                to.context.transaction.delete(&view, to.table.space.annex(), &key).sql()?;
            }
        }
        Ok(())
    }

    pub fn finish(&mut self) -> Result<()> {
        self.packer.take().and_then(|packer| packer.loader).map_or(Ok(()), Loader::finish).sql()
    }
}

fn encodes_as(value: &Value, plain: &[u8]) -> bool {
    let mut encoded = Vec::with_capacity(plain.len());
    row::encode(std::slice::from_ref(value), &mut encoded);
    encoded == plain
}

impl Packer {
    fn new() -> Result<Packer> {
        let compressor = zstd::bulk::Compressor::new(COMPRESSION_LEVEL)
            .map_err(|error| Error::internal(error.to_string()))?;
        Ok(Packer { compressor, loader: None })
    }

    /// Appends a wide value to a row. `storage` is the letter of the column's STORAGE clause.
    fn pack(
        &mut self,
        to: Destination,
        purpose: Purpose,
        storage: Option<char>,
        plain: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let may_compress = !matches!(storage, Some('p' | 'e'));
        let may_go_apart = !matches!(storage, Some('p' | 'm'));
        let compressed = may_compress.then(|| self.compress(plain)).flatten();
        let data = compressed.as_deref().unwrap_or(plain);
        let goes_apart = may_go_apart && data.len() > VALUE_BYTES_MAX;
        if compressed.is_none() && !goes_apart {
            out.extend_from_slice(plain);
            return Ok(());
        }
        to.context.engine().require_feature(Feature::WIDE_VALUES).sql()?;
        let place = match goes_apart {
            true => Place::Apart(self.write_chunks(to, purpose, data)?),
            false => Place::InRow(data),
        };
        let is_compressed = compressed.is_some();
        Packed { is_compressed, plain_bytes: plain.len() as u32, place }.encode(out);
        Ok(())
    }

    /// Returns `None` unless compression saves an eighth, which pays for undoing it at each read.
    fn compress(&mut self, plain: &[u8]) -> Option<Vec<u8>> {
        let mut compressed = Vec::with_capacity(plain.len() - plain.len() / 8);
        self.compressor.compress_to_buffer(plain, &mut compressed).ok().map(|_| compressed)
    }

    fn write_chunks(&mut self, to: Destination, purpose: Purpose, data: &[u8]) -> Result<Chunks> {
        let transaction = &to.context.transaction;
        let view = to.view.untracked();
        let annex = to.table.space.annex();
        let value = WideValueId(to.context.engine().next_id(Counter::WideValue).sql()?);
        let chunks = Chunks { value, count: data.len().div_ceil(CHUNK_BYTES) as u32 };
        for (number, chunk) in (0..).zip(data.chunks(CHUNK_BYTES)) {
            to.context.check()?;
            let key = chunks.key(number);
            match purpose {
                Purpose::Load => self
                    .loader
                    .get_or_insert_with(|| transaction.loader(&view, annex))
                    .push(&key, chunk),
                Purpose::Insert | Purpose::Update(..) => {
                    transaction.insert_fresh(&view, annex, &key, chunk)
                }
            }
            .sql()?;
        }
        Ok(chunks)
    }
}
