//! The secret that a server shares with its workers. It is never sent.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac;
use tarn_types::{Result, err};

use crate::error::internal;

pub const HEADER: &str = "x-tarn-token";
const TOKEN: &[u8] = b"token";
/// A fragment means the same only to the same version.
const VERSION: &str = env!("CARGO_PKG_VERSION");

pub struct Secret {
    root: hmac::Key,
    cipher: LessSafeKey,
}

impl Secret {
    pub fn new(secret: &str) -> Result<Secret> {
        let root = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
        let key = UnboundKey::new(&CHACHA20_POLY1305, hmac::sign(&root, b"fragments").as_ref());
        Ok(Secret { cipher: LessSafeKey::new(key.map_err(internal)?), root })
    }

    /// What a request must show before a worker reads its body.
    pub fn token(&self) -> String {
        STANDARD.encode(hmac::sign(&self.root, TOKEN))
    }

    pub fn accepts(&self, token: &[u8]) -> bool {
        STANDARD.decode(token).is_ok_and(|tag| hmac::verify(&self.root, TOKEN, &tag).is_ok())
    }

    /// Encrypts a fragment, which may hold S3's keys.
    pub fn seal(&self, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
        let nonce: [u8; NONCE_LEN] =
            ring::rand::generate(&ring::rand::SystemRandom::new()).map_err(internal)?.expose();
        let sealed = self.cipher.seal_in_place_append_tag(
            Nonce::assume_unique_for_key(nonce),
            Aad::from(VERSION),
            &mut bytes,
        );
        sealed.map(|()| [&nonce[..], &bytes].concat()).map_err(internal)
    }

    pub fn open(&self, sealed: &[u8]) -> Result<Vec<u8>> {
        let opened = sealed.split_first_chunk().and_then(|(nonce, rest)| {
            let (nonce, mut rest) = (Nonce::assume_unique_for_key(*nonce), rest.to_vec());
            Some(self.cipher.open_in_place(nonce, Aad::from(VERSION), &mut rest).ok()?.to_vec())
        });
        opened.ok_or_else(|| {
            err!(PROTOCOL_VIOLATION, "the server is not Tarn {VERSION}, as the worker is")
        })
    }
}
