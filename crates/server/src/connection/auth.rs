//! Who gets in: SCRAM-SHA-256 (RFC 5802 and 7677) for a role with a password, and otherwise only
//! a process of the system user that runs the server, or of root.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};
use tarn_sql::{Password, Verifier};
use tarn_types::{Error, Result, utf8};

use super::socket::{Socket, Wait};
use crate::fatal;
use crate::net::peer;
use crate::net::transport::Transport;
use crate::protocol::frontend::Body;

const MECHANISM: &str = "SCRAM-SHA-256";
const NONCE_BYTES: usize = 18;

/// The codes of the messages that ask for authentication.
const SASL: i32 = 10;
const SASL_CONTINUE: i32 = 11;
const SASL_FINAL: i32 = 12;

pub fn authenticate(
    socket: &mut Socket,
    user: &str,
    password: Password,
    client: &Transport,
    wait: Wait,
) -> Result<()> {
    let verifier = match password {
        Password::None if client.is_local() => return require_trusted(user, client),
        Password::Valid(verifier) => verifier,
        Password::None | Password::Expired => decoy(user),
    };
    socket.output.authentication(SASL, format!("{MECHANISM}\0\0").as_bytes());
    let mut body = Body(socket.exchange(wait)?);
    if body.string()? != MECHANISM {
        return Err(fatal!(
            PROTOCOL_VIOLATION,
            "client selected an invalid SASL authentication mechanism"
        ));
    }
    let first = body.value()?.ok_or_else(malformed)?;
    body.finish()?;
    let mut nonce = [0; NONCE_BYTES];
    getrandom::fill(&mut nonce)
        .map_err(|error| Error::internal(format!("could not make a nonce: {error}")))?;
    let exchange = ScramExchange::start(utf8(first)?, &verifier, &STANDARD.encode(nonce))?;

    socket.output.authentication(SASL_CONTINUE, exchange.challenge.as_bytes());
    let Some(signature) = exchange.finish(utf8(socket.exchange(wait)?)?, &verifier)? else {
        return Err(fatal!(INVALID_PASSWORD, "password authentication failed for user \"{user}\""));
    };
    socket.output.authentication(SASL_FINAL, signature.as_bytes());
    Ok(())
}

fn require_trusted(user: &str, client: &Transport) -> Result<()> {
    let refusal = fatal!(
        INVALID_AUTHORIZATION_SPECIFICATION,
        "peer authentication failed for user \"{user}\""
    );
    match peer::is_trusted(client) {
        Ok(true) => Ok(()),
        Ok(false) => Err(refusal
            .with_detail(
                "A role without a password admits only the system user that runs the server, and root.",
            )
            .with_hint("Have that user give the role a password with ALTER ROLE.")),
        Err(cause) => Err(refusal
            .with_detail(format!("The client's system user cannot be known: {cause}."))
            .with_hint("Connect through the server's Unix socket, or give the role a password.")),
    }
}

/// A verifier that no password fits. It makes a role that cannot log in look like a role whose
/// password is wrong.
fn decoy(user: &str) -> Verifier {
    static SECRET: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    let salt = [0, 1].into_iter().flat_map(|half| SECRET.hash_one((user, half)).to_le_bytes());
    Verifier { iterations: 4096, salt: salt.collect(), stored_key: [0; 32], server_key: [0; 32] }
}

struct ScramExchange {
    /// What the client's last message must start with.
    expected: String,
    /// The client's first message, without its header.
    request: String,
    challenge: String,
}

impl ScramExchange {
    fn start(first: &str, verifier: &Verifier, own_nonce: &str) -> Result<ScramExchange> {
        // With `y`, the client could have bound the channel, had that been offered.
        let (header @ ("n,," | "y,,"), request) =
            first.split_at_checked(3).ok_or_else(malformed)?
        else {
            return Err(malformed());
        };
        let nonce =
            request.strip_prefix("n=").and_then(|rest| rest.split(',').nth(1)?.strip_prefix("r="));
        let nonce = nonce
            .filter(|nonce| nonce.bytes().all(|byte| byte.is_ascii_graphic()))
            .ok_or_else(malformed)?;
        let salt = STANDARD.encode(&verifier.salt);
        let iterations = verifier.iterations;
        Ok(ScramExchange {
            expected: format!("c={},r={nonce}{own_nonce}", STANDARD.encode(header)),
            request: request.to_owned(),
            challenge: format!("r={nonce}{own_nonce},s={salt},i={iterations}"),
        })
    }

    /// Returns the server's last message, if the client has proved that it knows the password.
    fn finish(&self, last: &str, verifier: &Verifier) -> Result<Option<String>> {
        let (answer, proof) = last
            .rsplit_once(",p=")
            .filter(|(answer, _)| *answer == self.expected)
            .ok_or_else(malformed)?;
        let proof: [u8; 32] = STANDARD
            .decode(proof)
            .ok()
            .and_then(|bytes| bytes.try_into().ok())
            .ok_or_else(malformed)?;
        let sign = |key: &[u8]| -> Result<[u8; 32]> {
            let mac = Hmac::<Sha256>::new_from_slice(key)
                .map_err(|error| Error::internal(error.to_string()))?;
            Ok(mac
                .chain_update(format!("{},{},{answer}", self.request, self.challenge))
                .finalize()
                .into_bytes()
                .into())
        };
        let client_key: Vec<_> =
            proof.iter().zip(sign(&verifier.stored_key)?).map(|(a, b)| a ^ b).collect();
        // The time that this takes depends only on a hash that the client cannot steer.
        let is_proved = Sha256::digest(client_key)[..] == verifier.stored_key;
        is_proved
            .then(|| Ok(format!("v={}", STANDARD.encode(sign(&verifier.server_key)?))))
            .transpose()
    }
}

fn malformed() -> Error {
    fatal!(PROTOCOL_VIOLATION, "malformed SCRAM message")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The example of RFC 7677, whose password is `pencil`.
    const VERIFIER: &str = "SCRAM-SHA-256$4096:W22ZaJ0SNY7soEsUEjb6gQ==$WG5d8oPm3OtcPnkdi4Uo7BkeZkBFzpcXkuLmtbsT4qY=:wfPLwcE6nTWhTAmQ7tl2KeoiWGPlZqQxSrmfPwDl2dU=";
    const FIRST: &str = "n,,n=user,r=rOprNGfwEbeRWgbNEkqO";
    const NONCE: &str = "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
    const LAST: &str = "c=biws,r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=";

    fn run(first: &str, last: &str) -> Option<String> {
        let verifier = Verifier::parse(VERIFIER).unwrap();
        ScramExchange::start(first, &verifier, NONCE).ok()?.finish(last, &verifier).ok()?
    }

    #[test]
    fn only_the_exact_messages_of_the_rfc_get_in() {
        assert_eq!(run(FIRST, LAST).unwrap(), "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
        let variants = |text: &'static str| {
            (0..text.len()).flat_map(move |at| {
                let (before, rest) = text.split_at(at);
                ["", "y", ",", "=", "é"]
                    .map(|put| format!("{before}{put}{}", &rest[1..]))
                    .into_iter()
                    .chain([before.to_owned()])
            })
        };
        assert!(
            variants(FIRST).filter(|first| first != FIRST).all(|first| run(&first, LAST).is_none())
        );
        assert!(variants(LAST).filter(|last| last != LAST).all(|last| run(FIRST, &last).is_none()));
    }
}
