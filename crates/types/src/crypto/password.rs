//! `crypt` and `gen_salt`.

use base64::Engine;
use base64::alphabet::BCRYPT;
use base64::engine::GeneralPurpose;
use base64::engine::general_purpose::NO_PAD;

use super::random_bytes;
use crate::error::Result;
use crate::{bail, err};

/// A hash cannot be cancelled, so these limits keep it to seconds.
const BCRYPT_COST_MAX: i64 = 16;
const ROUNDS_MAX: i64 = 1_000_000;
const PASSWORD_BYTES_MAX: usize = 1024;

const DIGITS: &[u8; 64] = b"./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

pub(crate) fn crypt(password: &str, salt: &str) -> Result<String> {
    let invalid = || err!(INVALID_PARAMETER_VALUE, "invalid salt");
    let is_too_costly = match &salt.splitn(4, '$').collect::<Vec<_>>()[..] {
        _ if !salt.is_ascii() || salt.len() < 2 => return Err(invalid()),
        ["", "2a" | "2b" | "2y", cost, rest] if rest.len() >= 22 => {
            cost.parse::<i64>().map_err(|_| invalid())? > BCRYPT_COST_MAX
        }
        ["", "1" | "5" | "6", first, ..] => {
            let rounds = first.strip_prefix("rounds=").map_or(Ok(0), str::parse::<i64>);
            rounds.map_err(|_| invalid())? > ROUNDS_MAX || password.len() > PASSWORD_BYTES_MAX
        }
        ["", ..] => return Err(invalid()),
        // The last digit of the rounds is the highest.
        _ if salt.starts_with('_') => salt.get(4..9).ok_or_else(invalid)? > "1zzzz",
        _ => false,
    };
    if is_too_costly {
        bail!(PROGRAM_LIMIT_EXCEEDED, "this password and salt would take too long to hash");
    }
    pwhash::unix::crypt(password, salt).map_err(|_| invalid())
}

/// Zero rounds stands for the method's default.
pub(crate) fn salt(method: &str, rounds: i64) -> Result<String> {
    let random: [u8; 16] = random_bytes()?;
    let digit = |bits: i64| char::from(DIGITS[bits as usize % DIGITS.len()]);
    let letters =
        |count: usize| String::from_iter(random[..count].iter().map(|&byte| digit(byte.into())));
    let or = |default| if rounds == 0 { default } else { rounds };
    Ok(match (&*method.to_ascii_lowercase(), rounds) {
        ("des", _) => letters(2),
        ("md5", _) => format!("$1${}", letters(8)),
        ("xdes", 0..=0xFF_FFFF) if or(725) % 2 == 1 => {
            format!(
                "_{}{}",
                String::from_iter([0, 6, 12, 18].map(|shift| digit(or(725) >> shift))),
                letters(4)
            )
        }
        ("bf", 0 | 4..=31) => {
            format!("$2a${:02}${}", or(6), GeneralPurpose::new(&BCRYPT, NO_PAD).encode(random))
        }
        ("sha256crypt", 0 | 1000..=999_999_999) => {
            format!("$5$rounds={}${}", or(5000), letters(16))
        }
        ("sha512crypt", 0 | 1000..=999_999_999) => {
            format!("$6$rounds={}${}", or(5000), letters(16))
        }
        ("xdes" | "bf" | "sha256crypt" | "sha512crypt", _) => {
            bail!(INVALID_PARAMETER_VALUE, "gen_salt: Incorrect number of rounds")
        }
        _ => bail!(INVALID_PARAMETER_VALUE, "gen_salt: Unknown salt algorithm"),
    })
}
