//! What `pgcrypto` adds to the libraries that it stands on: their names, limits and formats.

pub(crate) mod cipher;
pub(crate) mod password;
pub(crate) mod pgp;

use hmac::{Hmac, KeyInit, Mac};
use sha2::Digest as _;

use crate::bail;
use crate::error::{Error, Result};

/// Applications use these bytes as secrets, so they come from the operating system.
pub(crate) fn fill_random(bytes: &mut [u8]) -> Result<()> {
    getrandom::fill(bytes)
        .map_err(|error| Error::internal(format!("could not generate random values: {error}")))
}

pub(crate) fn random_bytes<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    fill_random(&mut bytes).map(|()| bytes)
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Digest {
    Md5,
    Sha1,
    Sha224,
    Sha256,
    Sha384,
    Sha512,
}

/// Evaluates an expression with a name standing for the type of a digest's hasher.
macro_rules! with_hasher {
    ($digest:expr, $hasher:ident => $body:expr) => {
        with_hasher!(@each $digest, $hasher, $body; Md5 md_5::Md5, Sha1 sha1::Sha1, Sha224 sha2::Sha224,
            Sha256 sha2::Sha256, Sha384 sha2::Sha384, Sha512 sha2::Sha512)
    };
    (@each $digest:expr, $hasher:ident, $body:expr; $($variant:ident $ty:ty),+) => {
        match $digest {
            $(Digest::$variant => {
                type $hasher = $ty;
                $body
            })+
        }
    };
}

impl Digest {
    pub fn named(name: &str) -> Result<Digest> {
        Ok(match &*name.to_ascii_lowercase().replace('-', "") {
            "md5" => Digest::Md5,
            "sha1" => Digest::Sha1,
            "sha224" => Digest::Sha224,
            "sha256" => Digest::Sha256,
            "sha384" => Digest::Sha384,
            "sha512" => Digest::Sha512,
            _ => bail!(INVALID_PARAMETER_VALUE, "Cannot use \"{name}\": No such hash algorithm"),
        })
    }

    pub fn of(self, data: &[u8]) -> Vec<u8> {
        with_hasher!(self, Hasher => Hasher::digest(data).to_vec())
    }

    pub fn hmac(self, data: &[u8], key: &[u8]) -> Result<Vec<u8>> {
        with_hasher!(self, Hasher => {
            let mac = Hmac::<Hasher>::new_from_slice(key).map_err(|error| Error::internal(error.to_string()))?;
            Ok(mac.chain_update(data).finalize().into_bytes().to_vec())
        })
    }
}
