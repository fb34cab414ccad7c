//! OpenPGP messages under a password, as RFC 4880 lays them out, with AES and an integrity check.

use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::read::{DeflateDecoder, DeflateEncoder, ZlibDecoder, ZlibEncoder};

use super::cipher::{BLOCK, feedback};
use super::{Digest, random_bytes};
use crate::err;
use crate::error::{Error, Result};
use crate::size::{VALUE_BYTES_MAX, check_size};

/// The tags of packets.
const SESSION_KEY: u8 = 3;
const COMPRESSED: u8 = 8;
const LITERAL: u8 = 11;
const PROTECTED: u8 = 18;

/// Comes before the SHA-1 that ends protected data.
const CHECK_HEADER: [u8; 2] = [0xD3, 20];

/// The standard's numbers for AES with keys of 16, 24 and 32 bytes.
const CIPHERS: std::ops::RangeInclusive<u8> = 7..=9;

const DIGESTS: [(u8, Digest); 5] = [
    (1, Digest::Md5),
    (2, Digest::Sha1),
    (8, Digest::Sha256),
    (9, Digest::Sha384),
    (10, Digest::Sha512),
];

pub(crate) struct Options {
    cipher: u8,
    compression: u8,
    /// How many bytes are hashed to make a key of the password, in the standard's code.
    count: u8,
}

impl Options {
    pub fn parse(text: &str) -> Result<Options> {
        let mut options = Options { cipher: *CIPHERS.start(), compression: 0, count: 96 };
        for option in
            text.to_ascii_lowercase().split(',').filter(|option| !option.trim().is_empty())
        {
            let (name, value) =
                option.split_once('=').ok_or_else(|| failure("Illegal argument to function"))?;
            match (name.trim(), value.trim()) {
                ("cipher-algo", "aes" | "aes128") => options.cipher = 7,
                ("cipher-algo", "aes192") => options.cipher = 8,
                ("cipher-algo", "aes256") => options.cipher = 9,
                ("compress-algo", number @ ("0" | "1" | "2")) => {
                    options.compression = number.as_bytes()[0] - b'0'
                }
                ("s2k-count", bytes) if let Ok(bytes @ 1024..=65_011_712) = bytes.parse() => {
                    options.count =
                        (0..=u8::MAX).find(|&code| hashed_bytes(code) >= bytes).unwrap_or(u8::MAX);
                }
                ("s2k-mode", "3") | ("s2k-digest-algo", "sha1") | ("compress-level", "6") => {}
                ("convert-crlf" | "disable-mdc" | "sess-key" | "unicode-mode", "0") => {}
                _ => {
                    return Err(Error::unsupported(format_args!(
                        "the PGP option \"{}\"",
                        option.trim()
                    )));
                }
            }
        }
        Ok(options)
    }
}

pub(crate) fn encrypt(
    data: &[u8],
    is_text: bool,
    password: &[u8],
    options: &Options,
) -> Result<Vec<u8>> {
    check_size(data.len() + 128)?;
    let salt: [u8; 8] = random_bytes()?;
    let session = [&[4, options.cipher, 3, 2], &salt[..], &[options.count]].concat();
    let key = session_key(&session, password).ok_or_else(corrupt)?;

    let mut content =
        packet(LITERAL, &[&[if is_text { b't' } else { b'b' }, 0, 0, 0, 0, 0], data].concat());
    if options.compression > 0 {
        let mut packed = vec![options.compression];
        match options.compression {
            1 => DeflateEncoder::new(&content[..], Compression::default()).read_to_end(&mut packed),
            _ => ZlibEncoder::new(&content[..], Compression::default()).read_to_end(&mut packed),
        }
        .map_err(|error| Error::internal(error.to_string()))?;
        content = packet(COMPRESSED, &packed);
    }
    let start: [u8; BLOCK] = random_bytes()?;
    let mut plain = [&start, &start[BLOCK - 2..], &content, &CHECK_HEADER].concat();
    plain.extend(Digest::Sha1.of(&plain));
    let sealed = feedback(&plain, &key, &[0; BLOCK], true).ok_or_else(corrupt)?;
    Ok([packet(SESSION_KEY, &session), packet(PROTECTED, &[&[1], &sealed[..]].concat())].concat())
}

pub(crate) fn decrypt(message: &[u8], as_text: bool, password: &[u8]) -> Result<Vec<u8>> {
    let (format, data) = open(message, password).ok_or_else(corrupt)?;
    if as_text && format == b'b' {
        return Err(failure("Not text data"));
    }
    check_size(data.len()).map(|()| data)
}

/// Returns the format of a message's data, and that data.
fn open(mut message: &[u8], password: &[u8]) -> Option<(u8, Vec<u8>)> {
    let (SESSION_KEY, session) = next_packet(&mut message)? else { return None };
    let (PROTECTED, sealed) = next_packet(&mut message)? else { return None };
    let plain = feedback(
        sealed.strip_prefix(&[1])?,
        &session_key(&session, password)?,
        &[0; BLOCK],
        false,
    )?;
    let (checked, check) = plain.split_last_chunk::<20>()?;
    (Digest::Sha1.of(checked) == check).then_some(())?;
    let mut found = next_packet(&mut checked.strip_suffix(&CHECK_HEADER)?.get(BLOCK + 2..)?)?;
    if let (COMPRESSED, packed) = found {
        let unpacker: Box<dyn Read> = match packed.split_first()? {
            (1, stream) => Box::new(DeflateDecoder::new(stream)),
            (2, stream) => Box::new(ZlibDecoder::new(stream)),
            _ => return None,
        };
        let mut content = Vec::new();
        unpacker.take(VALUE_BYTES_MAX as u64 + 512).read_to_end(&mut content).ok()?;
        found = next_packet(&mut &content[..])?;
    }
    let (LITERAL, [format, name_length, rest @ ..]) = (found.0, &found.1[..]) else { return None };
    // The file's name and date come before the data.
    Some((*format, rest.get(usize::from(*name_length) + 4..)?.to_vec()))
}

fn session_key(packet: &[u8], password: &[u8]) -> Option<Vec<u8>> {
    let [4, cipher, mode, digest, rest @ ..] = packet else { return None };
    let digest = DIGESTS.iter().find(|known| known.0 == *digest)?.1;
    let (salt, count, sealed_key) = match (mode, rest.split_at_checked(8)) {
        (0, _) => (&[][..], 0, rest),
        (1, Some((salt, sealed_key))) => (salt, 0, sealed_key),
        (3, Some((salt, [code, sealed_key @ ..]))) => (salt, hashed_bytes(*code), sealed_key),
        _ => return None,
    };
    let salted = [salt, password].concat();
    let mut input = salted.repeat(count.div_ceil(salted.len().max(1)).max(1));
    input.truncate(count.max(salted.len()));
    let length =
        CIPHERS.contains(cipher).then(|| 16 + 8 * usize::from(cipher - CIPHERS.start()))?;
    let parts = (0..).flat_map(|zeros| digest.of(&[&vec![0; zeros], &input[..]].concat()));
    let key: Vec<_> = parts.take(length).collect();
    if sealed_key.is_empty() {
        return Some(key);
    }
    let opened = feedback(sealed_key, &key, &[0; BLOCK], false)?;
    CIPHERS.contains(&opened[0]).then(|| opened[1..].to_vec())
}

fn hashed_bytes(code: u8) -> usize {
    (16 + usize::from(code & 15)) << ((code >> 4) + 6)
}

fn packet(tag: u8, body: &[u8]) -> Vec<u8> {
    let length = match body.len() {
        length @ ..192 => vec![length as u8],
        length => [&[0xFF], &(length as u32).to_be_bytes()[..]].concat(),
    };
    [&[0xC0 | tag], &length[..], body].concat()
}

fn next_packet(input: &mut &[u8]) -> Option<(u8, Vec<u8>)> {
    let number = |input: &mut &[u8], bytes: usize| {
        Some(
            input
                .split_off(..bytes)?
                .iter()
                .fold(0, |number, &byte| number << 8 | usize::from(byte)),
        )
    };
    let header = number(input, 1)? as u8;
    if header & 0x40 == 0 {
        // The older format has the size of its length in the header.
        let length = if header & 3 == 3 { input.len() } else { number(input, 1 << (header & 3))? };
        return Some((header >> 2 & 15, input.split_off(..length)?.to_vec()));
    }
    let mut body = Vec::new();
    loop {
        let first = number(input, 1)?;
        let length = match first {
            ..192 => first,
            192..224 => ((first - 192) << 8) + number(input, 1)? + 192,
            224..255 => 1 << (first & 31),
            _ => number(input, 4)?,
        };
        body.extend(input.split_off(..length)?);
        if !(224..255).contains(&first) {
            return Some((header & 63, body));
        }
    }
}

pub(crate) fn armor(data: &[u8]) -> Result<String> {
    check_size(data.len() / 2 * 3)?;
    let lines: String = data.chunks(57).map(|line| STANDARD.encode(line) + "\n").collect();
    Ok(format!(
        "-----BEGIN PGP MESSAGE-----\n\n{lines}={}\n-----END PGP MESSAGE-----\n",
        checksum(data)
    ))
}

pub(crate) fn dearmor(text: &str) -> Result<Vec<u8>> {
    let lines = text.lines().map(str::trim).skip_while(|line| !line.starts_with("-----BEGIN"));
    let mut lines = lines.skip_while(|line| !line.is_empty()).peekable();
    let digits: String =
        std::iter::from_fn(|| lines.next_if(|line| line.len() != 5 || !line.starts_with('=')))
            .collect();
    let data = STANDARD
        .decode(digits)
        .ok()
        .filter(|data| lines.next().is_some_and(|line| line[1..] == checksum(data)));
    data.ok_or_else(|| failure("Corrupt ascii-armor"))
}

/// Returns the standard's CRC-24, in Base64.
fn checksum(data: &[u8]) -> String {
    let step = |sum: u32, _| if sum & 0x80_0000 == 0 { sum << 1 } else { sum << 1 ^ 0x186_4CFB };
    let sum =
        data.iter().fold(0xB7_04CE, |sum, &byte| (0..8).fold(sum ^ u32::from(byte) << 16, step));
    STANDARD.encode(&sum.to_be_bytes()[1..])
}

fn corrupt() -> Error {
    failure("Wrong key or corrupt data")
}

fn failure(message: &str) -> Error {
    err!(EXTERNAL_ROUTINE_INVOCATION_EXCEPTION, "{message}")
}
