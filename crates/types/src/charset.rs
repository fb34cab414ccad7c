//! Character encodings. All text inside Tarn is UTF-8; the others are for clients and files.

use std::borrow::Cow;

use encoding_rs::{self as sets, DecoderResult, Encoding};

use crate::error::{Error, Result};
use crate::size::check_size;
use crate::{bail, err};

/// One of PostgreSQL's encodings, by its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Charset(u8);

#[derive(Clone, Copy)]
enum Conversion {
    /// The bytes are taken for UTF-8.
    None,
    /// `encoding_rs` takes this name for Windows-1252, as browsers do.
    Latin1,
    By(&'static Encoding),
    /// One of the two above, in which some characters stand for others. Each pair has PostgreSQL's
    /// character, and the one that `encoding_rs` has for the same bytes.
    Amended(&'static Conversion, &'static [(char, char)]),
    Missing,
}

const TURKISH: [(char, char); 6] =
    [('Ğ', 'Ð'), ('İ', 'Ý'), ('Ş', 'Þ'), ('ğ', 'ð'), ('ı', 'ý'), ('ş', 'þ')];
const UKRAINIAN: [(char, char); 2] = [('╝', 'ў'), ('╬', 'Ў')];
/// Shift JIS has one code for both characters of a pair. It is read as the second.
const SHIFT_JIS_TWINS: [(char, char); 5] =
    [('〜', '～'), ('‖', '∥'), ('¢', '￠'), ('£', '￡'), ('¬', '￢')];

/// Each encoding's names, of which the first is the usual one, in the order of their numbers.
static CHARSETS: [(&str, Conversion); 42] = {
    use Conversion::{Amended, By, Latin1, Missing};
    [
        ("SQL_ASCII", Conversion::None),
        ("EUC_JP", By(sets::EUC_JP)),
        ("EUC_CN", By(sets::GBK)),
        ("EUC_KR", By(sets::EUC_KR)),
        ("EUC_TW", Missing),
        ("EUC_JIS_2004", Missing),
        ("UTF8 unicode", Conversion::None),
        ("MULE_INTERNAL", Missing),
        ("LATIN1 iso88591", Latin1),
        ("LATIN2 iso88592", By(sets::ISO_8859_2)),
        ("LATIN3 iso88593", By(sets::ISO_8859_3)),
        ("LATIN4 iso88594", By(sets::ISO_8859_4)),
        ("LATIN5 iso88599", Amended(&Latin1, &TURKISH)),
        ("LATIN6 iso885910", By(sets::ISO_8859_10)),
        ("LATIN7 iso885913", By(sets::ISO_8859_13)),
        ("LATIN8 iso885914", By(sets::ISO_8859_14)),
        ("LATIN9 iso885915", By(sets::ISO_8859_15)),
        ("LATIN10 iso885916", By(sets::ISO_8859_16)),
        ("WIN1256 windows1256", By(sets::WINDOWS_1256)),
        ("WIN1258 windows1258 abc tcvn tcvn5712 vscii", By(sets::WINDOWS_1258)),
        ("WIN866 windows866 alt", By(sets::IBM866)),
        ("WIN874 windows874", By(sets::WINDOWS_874)),
        ("KOI8R koi8", By(sets::KOI8_R)),
        ("WIN1251 windows1251 win", By(sets::WINDOWS_1251)),
        ("WIN1252 windows1252", By(sets::WINDOWS_1252)),
        ("ISO_8859_5", By(sets::ISO_8859_5)),
        ("ISO_8859_6", By(sets::ISO_8859_6)),
        ("ISO_8859_7", By(sets::ISO_8859_7)),
        ("ISO_8859_8", By(sets::ISO_8859_8)),
        ("WIN1250 windows1250", By(sets::WINDOWS_1250)),
        ("WIN1253 windows1253", By(sets::WINDOWS_1253)),
        ("WIN1254 windows1254", By(sets::WINDOWS_1254)),
        ("WIN1255 windows1255", By(sets::WINDOWS_1255)),
        ("WIN1257 windows1257", By(sets::WINDOWS_1257)),
        ("KOI8U", Amended(&By(sets::KOI8_U), &UKRAINIAN)),
        ("SJIS shiftjis mskanji win932 windows932", By(sets::SHIFT_JIS)),
        ("BIG5 win950 windows950", By(sets::BIG5)),
        ("GBK win936 windows936", By(sets::GBK)),
        ("UHC win949 windows949", By(sets::EUC_KR)),
        ("GB18030", By(sets::GB18030)),
        ("JOHAB", Missing),
        ("SHIFT_JIS_2004", Missing),
    ]
};

impl Charset {
    pub const UTF8: Charset = Charset(6);

    pub fn all() -> impl Iterator<Item = Charset> {
        (0..CHARSETS.len() as u8).map(Charset)
    }

    /// Case and punctuation do not count in a name.
    pub fn named(name: &str) -> Option<Charset> {
        fn letters(name: &str) -> impl Iterator<Item = u8> {
            name.bytes().filter(u8::is_ascii_alphanumeric).map(|byte| byte.to_ascii_lowercase())
        }
        Charset::all().find(|charset| charset.names().any(|known| letters(known).eq(letters(name))))
    }

    pub fn number(self) -> i32 {
        self.0.into()
    }

    pub fn name(self) -> &'static str {
        self.names().next().unwrap_or_default()
    }

    fn names(self) -> impl Iterator<Item = &'static str> {
        CHARSETS[usize::from(self.0)].0.split(' ')
    }

    fn conversion(self) -> Conversion {
        CHARSETS[usize::from(self.0)].1
    }

    /// Fails if Tarn knows the encoding only by name.
    pub fn supported(self) -> Result<Charset> {
        match self.conversion() {
            Conversion::Missing => {
                Err(Error::unsupported(format_args!("the encoding {}", self.name())))
            }
            _ => Ok(self),
        }
    }

    /// Returns whether text passes as it is.
    #[inline]
    pub fn is_utf8(self) -> bool {
        matches!(self.conversion(), Conversion::None)
    }

    #[inline]
    pub fn decode(self, bytes: &[u8]) -> Result<Cow<'_, str>> {
        if self.is_utf8() {
            return utf8(bytes).map(Cow::Borrowed);
        }
        let mut text = Vec::new();
        self.decoder()?.push(bytes, true, &mut text)?;
        check_size(text.len())?;
        utf8(&text).map(|text| Cow::Owned(text.to_owned()))
    }

    pub fn decoder(self) -> Result<Decoder> {
        let state = match self.supported()?.conversion() {
            Conversion::By(encoding) | Conversion::Amended(&Conversion::By(encoding), _) => {
                Some(encoding.new_decoder_without_bom_handling())
            }
            _ => None,
        };
        Ok(Decoder { charset: self, state })
    }

    pub fn encode(self, text: &str) -> Result<Cow<'_, [u8]>> {
        self.supported()?.try_encode(text).ok_or_else(|| {
            let lacking = text.chars().find(|c| self.try_encode(c.encode_utf8(&mut [0; 4])).is_none());
            let bytes = shown(lacking.unwrap_or_default().encode_utf8(&mut [0; 4]).as_bytes());
            err!(
                UNTRANSLATABLE_CHARACTER,
                "character with byte sequence {bytes} in encoding \"UTF8\" has no equivalent in encoding \"{}\"",
                self.name()
            )
        })
    }

    /// Encodes a name or a message, which must get through, with `?` for what the encoding lacks.
    pub fn encode_lossy(self, text: &str) -> Cow<'_, [u8]> {
        self.try_encode(text).unwrap_or_else(|| {
            let one =
                |c: char| self.try_encode(c.encode_utf8(&mut [0; 4])).map_or(vec![b'?'], Vec::from);
            text.chars().flat_map(one).collect()
        })
    }

    /// Encodes the UTF-8 at the end of a buffer, from `start` on.
    #[inline]
    pub fn encode_from(self, start: usize, buffer: &mut Vec<u8>) -> Result<()> {
        if !self.is_utf8() && !buffer[start..].is_ascii() {
            let text = buffer.split_off(start);
            buffer.extend_from_slice(&self.encode(utf8(&text)?)?);
        }
        Ok(())
    }

    fn try_encode(self, text: &str) -> Option<Cow<'_, [u8]>> {
        self.conversion().try_encode(text)
    }
}

impl Conversion {
    fn try_encode(self, text: &str) -> Option<Cow<'_, [u8]>> {
        match self {
            Conversion::None => Some(text.as_bytes().into()),
            Conversion::Latin1 => {
                sets::mem::is_str_latin1(text).then(|| sets::mem::encode_latin1_lossy(text))
            }
            // `encoding_rs` writes these as others that look alike, which changes the text.
            Conversion::By(encoding)
                if encoding == sets::EUC_JP && text.contains(['¥', '‾', '−']) =>
            {
                None
            }
            Conversion::By(encoding) => {
                let twins = if encoding == sets::SHIFT_JIS { &SHIFT_JIS_TWINS[..] } else { &[] };
                let text = substitute(text, twins.iter().copied());
                let (bytes, _, has_gaps) = encoding.encode(&text);
                (!has_gaps).then(|| bytes.into_owned().into())
            }
            Conversion::Amended(_, pairs) if pairs.iter().any(|&(_, lost)| text.contains(lost)) => {
                None
            }
            Conversion::Amended(base, pairs) => {
                Some(base.try_encode(&substitute(text, pairs.iter().copied()))?.into_owned().into())
            }
            Conversion::Missing => None,
        }
    }
}

/// Replaces the first character of each pair by the second.
fn substitute(text: &str, pairs: impl Iterator<Item = (char, char)>) -> Cow<'_, str> {
    pairs.fold(text.into(), |text, (from, to)| match text.contains(from) {
        true => text.replace(from, to.encode_utf8(&mut [0; 4])).into(),
        false => text,
    })
}

/// Turns a stream into UTF-8. Its pieces may be cut anywhere.
pub struct Decoder {
    charset: Charset,
    state: Option<sets::Decoder>,
}

impl Decoder {
    pub fn push(&mut self, bytes: &[u8], is_last: bool, out: &mut Vec<u8>) -> Result<()> {
        let Some(state) = &mut self.state else {
            match self.charset.is_utf8() {
                true => out.extend(bytes),
                false => self.put(&sets::mem::decode_latin1(bytes), out),
            }
            return Ok(());
        };
        let room = state.max_utf8_buffer_length_without_replacement(bytes.len());
        let mut text = String::with_capacity(room.unwrap_or_default());
        let (result, read) = state.decode_to_string_without_replacement(bytes, &mut text, is_last);
        if let DecoderResult::Malformed(length, after) = result {
            let end = read.saturating_sub(after.into());
            bail!(
                CHARACTER_NOT_IN_REPERTOIRE,
                "invalid byte sequence for encoding \"{}\": {}",
                self.charset.name(),
                shown(&bytes[end.saturating_sub(length.into())..end])
            );
        }
        self.put(&text, out);
        Ok(())
    }

    fn put(&self, text: &str, out: &mut Vec<u8>) {
        let pairs = match self.charset.conversion() {
            Conversion::Amended(_, pairs) => pairs,
            _ => &[],
        };
        out.extend(substitute(text, pairs.iter().map(|&(ours, theirs)| (theirs, ours))).bytes());
    }
}

/// Checks that bytes are text: UTF-8 without NUL.
#[inline]
pub fn utf8(bytes: &[u8]) -> Result<&str> {
    match str::from_utf8(bytes) {
        Ok(text) if !bytes.contains(&0) => Ok(text),
        _ => Err(invalid_utf8(bytes)),
    }
}

#[cold]
fn invalid_utf8(bytes: &[u8]) -> Error {
    let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let rest = &bytes[valid.find('\0').unwrap_or(valid.len())..];
    let length = match rest.first().map(|byte| byte.leading_ones()) {
        Some(length @ 2..=4) => length as usize,
        _ => 1,
    };
    let bytes = shown(&rest[..length.min(rest.len())]);
    err!(CHARACTER_NOT_IN_REPERTOIRE, "invalid byte sequence for encoding \"UTF8\": {bytes}")
}

fn shown(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:#04x}")).collect::<Vec<_>>().join(" ")
}
