//! Unpacking a wide value.

use tarn_catalog::IntoSql;
use tarn_mvcc::{Direction, Reservation, SpaceId, View};
use tarn_types::{Result, Value, row};

use super::{Chunks, Packed, Place, damaged};

/// Turns the body of a packed value into the value.
pub(crate) trait Unpack {
    fn unpack(&mut self, body: &[u8]) -> Result<Value>;
}

/// The wide values of the rows that a view sees in a space.
#[derive(Clone, Copy)]
pub(crate) struct Annex<'a> {
    pub view: &'a View,
    pub rows: SpaceId,
}

impl Unpack for Annex<'_> {
    fn unpack(&mut self, body: &[u8]) -> Result<Value> {
        unpack(body, |chunks| {
            // Whoever changes a value changes its row too, so Serializable need not hear of this.
            let view = self.view.untracked();
            let mut scan = view.scan(self.rows.annex(), chunks.keys(), Direction::Forward);
            let mut data = Vec::new();
            for _ in 0..chunks.count {
                data.extend_from_slice(scan.advance().sql()?.ok_or_else(damaged)?.value);
            }
            Ok(Some(data))
        })?
        .ok_or_else(damaged)
    }
}

impl<F: FnMut(&[u8]) -> Result<Value>> Unpack for F {
    fn unpack(&mut self, body: &[u8]) -> Result<Value> {
        self(body)
    }
}

/// Unpacks a value of a row that the view may not see. Returns `None` if clean-up has erased the
/// value ahead of its row.
pub(crate) fn read_any_version(
    Annex { view, rows }: Annex,
    body: &[u8],
    memory: Reservation,
) -> Result<Option<Value>> {
    unpack(body, |chunks| {
        let mut versions =
            view.untracked().versions_within(rows.annex(), chunks.keys(), memory).sql()?;
        let mut data = Vec::new();
        for _ in 0..chunks.count {
            let Some(chunk) = versions.advance().sql()? else { return Ok(None) };
            data.extend_from_slice(&chunk.value);
        }
        Ok(Some(data))
    })
}

fn unpack(
    body: &[u8],
    gather: impl FnOnce(Chunks) -> Result<Option<Vec<u8>>>,
) -> Result<Option<Value>> {
    let Packed { is_compressed, plain_bytes, place } = Packed::decode(body)?;
    let data = match place {
        Place::InRow(data) => Some(data.to_vec()),
        Place::Apart(chunks) => gather(chunks)?,
    };
    let Some(mut data) = data else { return Ok(None) };
    if is_compressed {
        data = zstd::bulk::decompress(&data, plain_bytes as usize).map_err(|_| damaged())?;
    }
    row::Reader::new(&data).next()?.ok_or_else(damaged).map(Some)
}
