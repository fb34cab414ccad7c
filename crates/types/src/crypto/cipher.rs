//! `encrypt` and `decrypt`, with AES.

use aes::cipher::block_padding::{NoPadding, Pkcs7};
use aes::cipher::{BlockModeDecrypt, BlockModeEncrypt, KeyInit, KeyIvInit};

use crate::error::{Error, Result};
use crate::size::check_size;
use crate::{bail, err};

pub(super) const BLOCK: usize = 16;

/// Takes data, a key, an initial vector and a method such as `aes-cbc/pad:pkcs`.
pub(crate) type Operation = fn(&[u8], &[u8], &[u8], &str) -> Result<Vec<u8>>;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Cbc,
    Ecb,
    Cfb,
}

/// Evaluates an expression with a name standing for the AES that takes a key of this length.
macro_rules! with_aes {
    ($key:expr, $aes:ident => $body:expr) => {
        with_aes!(@each $key, $aes, $body; 16 aes::Aes128, 24 aes::Aes192, 32 aes::Aes256)
    };
    (@each $key:expr, $aes:ident, $body:expr; $($length:literal $ty:ty),+) => {
        match $key.len() {
            $($length => {
                type $aes = $ty;
                $body
            })+
            _ => None,
        }
    };
}

pub(crate) fn encrypt(data: &[u8], key: &[u8], vector: &[u8], method: &str) -> Result<Vec<u8>> {
    let (mode, is_padded) = parse(method)?;
    check_size(data.len() + BLOCK)?;
    let (key, vector) = fitted(key, vector);
    let fits = is_padded || data.len().is_multiple_of(BLOCK);
    let sealed = with_aes!(key, Aes => match mode {
        Mode::Cfb => feedback(data, &key, &vector, true),
        Mode::Cbc => cbc::Encryptor::<Aes>::new_from_slices(&key, &vector).ok().map(|cbc| cbc.encrypt_padded_vec::<Pkcs7>(data)),
        Mode::Ecb => ecb::Encryptor::<Aes>::new_from_slice(&key).ok().map(|ecb| ecb.encrypt_padded_vec::<Pkcs7>(data)),
    });
    let mut sealed =
        sealed.filter(|_| fits || mode == Mode::Cfb).ok_or_else(|| failure("encrypt"))?;
    if !is_padded {
        sealed.truncate(data.len());
    }
    Ok(sealed)
}

pub(crate) fn decrypt(data: &[u8], key: &[u8], vector: &[u8], method: &str) -> Result<Vec<u8>> {
    let (mode, is_padded) = parse(method)?;
    let (key, vector) = fitted(key, vector);
    let opened = with_aes!(key, Aes => match mode {
        Mode::Cfb => feedback(data, &key, &vector, false),
        Mode::Cbc => cbc::Decryptor::<Aes>::new_from_slices(&key, &vector).ok().and_then(|cbc| unpad(cbc, data, is_padded)),
        Mode::Ecb => ecb::Decryptor::<Aes>::new_from_slice(&key).ok().and_then(|ecb| unpad(ecb, data, is_padded)),
    });
    opened.ok_or_else(|| failure("decrypt"))
}

fn unpad(mode: impl BlockModeDecrypt, data: &[u8], is_padded: bool) -> Option<Vec<u8>> {
    if is_padded {
        mode.decrypt_padded_vec::<Pkcs7>(data)
    } else {
        mode.decrypt_padded_vec::<NoPadding>(data)
    }
    .ok()
}

/// Applies cipher feedback, which OpenPGP uses too.
pub(super) fn feedback(data: &[u8], key: &[u8], vector: &[u8], encrypts: bool) -> Option<Vec<u8>> {
    let mut buffer = data.to_vec();
    with_aes!(key, Aes => match encrypts {
        true => cfb_mode::Encryptor::<Aes>::new_from_slices(key, vector).ok().map(|cfb| cfb.encrypt(&mut buffer)),
        false => cfb_mode::Decryptor::<Aes>::new_from_slices(key, vector).ok().map(|cfb| cfb.decrypt(&mut buffer)),
    })?;
    Some(buffer)
}

/// A key and a vector are cut, or filled with zeros, to a length that AES takes.
fn fitted(key: &[u8], vector: &[u8]) -> (Vec<u8>, Vec<u8>) {
    let fit = |bytes: &[u8], length| {
        bytes.iter().copied().chain(std::iter::repeat(0)).take(length).collect()
    };
    (fit(key, key.len().next_multiple_of(8).clamp(16, 32)), fit(vector, BLOCK))
}

fn parse(method: &str) -> Result<(Mode, bool)> {
    let lower = method.to_ascii_lowercase();
    let (cipher, padding) = lower.split_once("/pad:").unwrap_or((&lower, "pkcs"));
    let mode = match (cipher.split_once('-').unwrap_or((cipher, "cbc")), padding) {
        (("aes" | "rijndael", "cbc"), "pkcs" | "none") => Mode::Cbc,
        (("aes" | "rijndael", "ecb"), "pkcs" | "none") => Mode::Ecb,
        (("aes" | "rijndael", "cfb"), "pkcs" | "none") => Mode::Cfb,
        (("bf" | "blowfish" | "des" | "des3" | "3des" | "cast5", _), _) => {
            return Err(Error::unsupported(format_args!("the cipher \"{method}\"")));
        }
        _ => bail!(INVALID_PARAMETER_VALUE, "Cannot use \"{method}\": No such cipher algorithm"),
    };
    Ok((mode, padding == "pkcs"))
}

fn failure(verb: &str) -> Error {
    err!(
        EXTERNAL_ROUTINE_INVOCATION_EXCEPTION,
        "{verb} error: wrong key, or data that is not whole blocks"
    )
}
