//! The form in which passwords are stored.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::digest::{SHA256, digest};
use ring::hmac;
use ring::rand::{SecureRandom, SystemRandom};
use tarn_types::{Error, Result};

use super::saslprep;

/// PostgreSQL's defaults.
const ITERATIONS: u32 = 4096;
const SALT_BYTES: usize = 16;

/// What lets a server check a password that it does not know, by RFC 5803.
pub struct Verifier {
    pub iterations: u32,
    pub salt: Vec<u8>,
    pub stored_key: [u8; 32],
    pub server_key: [u8; 32],
}

impl Verifier {
    pub fn parse(text: &str) -> Option<Verifier> {
        let (work, keys) = text.strip_prefix("SCRAM-SHA-256$")?.split_once('$')?;
        let (iterations, salt) = work.split_once(':')?;
        let (stored_key, server_key) = keys.split_once(':')?;
        let key = |text| STANDARD.decode(text).ok()?.try_into().ok();
        Some(Verifier {
            iterations: iterations.parse().ok()?,
            salt: STANDARD.decode(salt).ok()?,
            stored_key: key(stored_key)?,
            server_key: key(server_key)?,
        })
    }

    /// Returns the text to store for a password, which a client may have hashed itself. The empty
    /// password, in either form, is no password.
    pub fn text_for(password: &str, check: &dyn Fn() -> Result<()>) -> Result<Option<String>> {
        let md5 = password.strip_prefix("md5");
        if md5.is_some_and(|hash| {
            hash.len() == 32 && hash.bytes().all(|byte| byte.is_ascii_hexdigit())
        }) {
            return Err(Error::unsupported("an MD5 password"));
        }
        if let Some(given) = Verifier::parse(password) {
            let empty = Verifier::of("", given.salt, given.iterations, check)?;
            let is_empty =
                empty.server_key == given.server_key || empty.stored_key == given.stored_key;
            return Ok((!is_empty).then(|| password.to_owned()));
        }
        if password.is_empty() {
            return Ok(None);
        }
        let mut salt = vec![0; SALT_BYTES];
        SystemRandom::new()
            .fill(&mut salt)
            .map_err(|_| Error::internal("could not make a salt"))?;
        let made = Verifier::of(&saslprep(password), salt, ITERATIONS, check)?;
        let [salt, stored_key, server_key] = [&made.salt[..], &made.stored_key, &made.server_key]
            .map(|bytes| STANDARD.encode(bytes));
        Ok(Some(format!("SCRAM-SHA-256${ITERATIONS}:{salt}${stored_key}:{server_key}")))
    }

    /// PBKDF2 is spelled out, since a client chooses the iterations and a cancel must end them.
    fn of(
        password: &str,
        salt: Vec<u8>,
        iterations: u32,
        check: &dyn Fn() -> Result<()>,
    ) -> Result<Verifier> {
        let key = hmac::Key::new(hmac::HMAC_SHA256, password.as_bytes());
        let mut block = array(hmac::sign(&key, &[&salt[..], &1_u32.to_be_bytes()].concat()));
        let mut salted = block;
        for _ in 1..iterations {
            check()?;
            block = array(hmac::sign(&key, &block));
            salted.iter_mut().zip(block).for_each(|(salted, byte)| *salted ^= byte);
        }
        let key = hmac::Key::new(hmac::HMAC_SHA256, &salted);
        let stored_key = array(digest(&SHA256, hmac::sign(&key, b"Client Key").as_ref()));
        Ok(Verifier {
            iterations,
            salt,
            stored_key,
            server_key: array(hmac::sign(&key, b"Server Key")),
        })
    }
}

fn array(hash: impl AsRef<[u8]>) -> [u8; 32] {
    let mut bytes = [0; 32];
    bytes.copy_from_slice(hash.as_ref());
    bytes
}
