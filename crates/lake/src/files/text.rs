//! A file as UTF-8, a piece at a time. Its first bytes show whether it is compressed.

use std::io::{self, ErrorKind, Write};

use bytes::{Buf, Bytes};
use encoding_rs::{DecoderResult, Encoding, UTF_8};
use flate2::write::MultiGzDecoder;
use tarn_types::{Charset, Decoder, Error, Result, bail};
use zstd::stream::raw::{self, Operation};

use crate::error::{damaged, internal};
use crate::storage::file::File;

/// Reads start small, since a guess needs only the start of a file.
const FIRST_PIECE_BYTES: u64 = 64 << 10;
const DISK_PIECE_BYTES: u64 = 1 << 20;
const S3_PIECE_BYTES: u64 = 8 << 20;
/// The most text that one step adds.
const STEP_BYTES: usize = 128 << 10;
const BOM_BYTES_MAX: usize = 3;

pub struct Text {
    pub file: File,
    /// The text that has been read and not yet taken.
    pub bytes: Vec<u8>,
    /// Whether `bytes` reaches the end of the file.
    pub is_whole: bool,
    /// How much of the file has been read, and what of that is still to be decompressed.
    offset: u64,
    packed: Bytes,
    /// How much text there has been.
    yielded: u64,
    codec: Codec,
    transcoder: Transcoder,
}

enum Codec {
    Plain,
    Gzip(Box<MultiGzDecoder<Vec<u8>>>),
    Zstd { decoder: raw::Decoder<'static>, is_in_frame: bool },
}

enum Transcoder {
    /// The first bytes wait here, until they show whether there is a byte order mark.
    Undecided(Option<Charset>, Vec<u8>),
    Utf8,
    Utf16(encoding_rs::Decoder),
    Named(Decoder),
}

impl Text {
    pub fn new(file: File, encoding: Option<Charset>) -> Text {
        Text {
            file,
            bytes: Vec::new(),
            is_whole: false,
            offset: 0,
            packed: Bytes::new(),
            yielded: 0,
            codec: Codec::Plain,
            transcoder: Transcoder::Undecided(encoding, Vec::new()),
        }
    }

    /// Returns the size of the whole text, if the rest is compressed as the start was.
    pub fn estimated_bytes(&self) -> f64 {
        let taken = self.offset - self.packed.len() as u64;
        self.file.bytes as f64 * self.yielded as f64 / taken.max(1) as f64
    }

    /// Reads on until there are so many bytes, or the file ends.
    pub async fn fill(&mut self, wanted: usize) -> Result<()> {
        while !self.is_whole && self.bytes.len() < wanted {
            if self.packed.is_empty() && self.offset < self.file.bytes {
                self.fetch().await?;
            }
            let is_drained = self.packed.is_empty();
            let piece = self.codec.step(&mut self.packed);
            let piece = piece.map_err(|cause| damaged(&self.file.place, cause))?;
            self.is_whole = is_drained && piece.is_empty();
            let before = self.bytes.len();
            let pushed = self.transcoder.push(&piece, self.is_whole, &mut self.bytes);
            pushed.map_err(|error| self.blame(error))?;
            self.yielded += (self.bytes.len() - before) as u64;
        }
        Ok(())
    }

    pub fn blame(&self, error: Error) -> Error {
        error.with_context(format!("file \"{}\"", self.file.place))
    }

    async fn fetch(&mut self) -> Result<()> {
        let most = if self.file.place.is_on_disk() { DISK_PIECE_BYTES } else { S3_PIECE_BYTES };
        let end =
            self.file.bytes.min(self.offset + (4 * self.offset).clamp(FIRST_PIECE_BYTES, most));
        let range = self.offset..end;
        self.packed = self.file.read(&[range]).await?.pop().unwrap_or_default();
        if self.packed.len() as u64 != end - self.offset {
            return Err(damaged(&self.file.place, "it became shorter while it was read"));
        }
        if end == self.file.bytes && self.offset > 0 {
            self.file.require_unchanged().await?;
        }
        if std::mem::replace(&mut self.offset, end) == 0 {
            self.codec = match self.packed[..] {
                [0x1F, 0x8B, ..] => Codec::Gzip(Box::new(MultiGzDecoder::new(Vec::new()))),
                [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => Codec::Zstd {
                    decoder: raw::Decoder::new().map_err(internal)?,
                    is_in_frame: true,
                },
                _ => Codec::Plain,
            };
        }
        Ok(())
    }
}

impl Codec {
    /// Takes some of the input, and returns a bounded amount of output. No input means the end.
    fn step(&mut self, input: &mut Bytes) -> io::Result<Bytes> {
        match self {
            Codec::Plain => Ok(input.split_to(input.len().min(STEP_BYTES))),
            Codec::Gzip(decoder) => {
                if input.is_empty() {
                    decoder.try_finish()?;
                } else {
                    match decoder.write(input)? {
                        0 => return Err(ErrorKind::InvalidData.into()),
                        taken => input.advance(taken),
                    }
                }
                Ok(std::mem::take(decoder.get_mut()).into())
            }
            Codec::Zstd { is_in_frame: false, .. } if input.is_empty() => Ok(Bytes::new()),
            Codec::Zstd { decoder, is_in_frame } => {
                let mut output = vec![0; STEP_BYTES];
                let status = decoder.run_on_buffers(input, &mut output)?;
                *is_in_frame = status.remaining > 0;
                if input.is_empty() && status.bytes_written == 0 && *is_in_frame {
                    return Err(ErrorKind::UnexpectedEof.into());
                }
                input.advance(status.bytes_read);
                output.truncate(status.bytes_written);
                Ok(output.into())
            }
        }
    }
}

impl Transcoder {
    fn push(&mut self, bytes: &[u8], is_last: bool, out: &mut Vec<u8>) -> Result<()> {
        match self {
            Transcoder::Utf8 => out.extend_from_slice(bytes),
            Transcoder::Named(decoder) => decoder.push(bytes, is_last, out)?,
            Transcoder::Utf16(decoder) => {
                let room = decoder.max_utf8_buffer_length_without_replacement(bytes.len());
                let start = out.len();
                out.resize(start + room.unwrap_or_default(), 0);
                let (result, _, written) =
                    decoder.decode_to_utf8_without_replacement(bytes, &mut out[start..], is_last);
                out.truncate(start + written);
                if result != DecoderResult::InputEmpty {
                    bail!(
                        CHARACTER_NOT_IN_REPERTOIRE,
                        "invalid byte sequence for encoding \"UTF16\""
                    );
                }
            }
            Transcoder::Undecided(charset, first) => {
                first.extend_from_slice(bytes);
                if first.len() < BOM_BYTES_MAX && !is_last {
                    return Ok(());
                }
                let first = std::mem::take(first);
                let mark = Encoding::for_bom(&first);
                *self = match (mark, *charset) {
                    (Some((encoding, _)), _) if encoding != UTF_8 => {
                        Transcoder::Utf16(encoding.new_decoder_without_bom_handling())
                    }
                    (None, Some(charset)) => Transcoder::Named(charset.decoder()?),
                    _ => Transcoder::Utf8,
                };
                self.push(&first[mark.map_or(0, |(_, length)| length)..], is_last, out)?;
            }
        }
        Ok(())
    }
}
