//! The opening of a connection, up to the point where the client has said what it wants.

use tarn_types::{Error, Result, bail};

use super::socket::{Socket, Wait};
use crate::net::stream::Tls;
use crate::protocol::CancelKey;
use crate::protocol::frontend::Body;

/// A packet opens with a protocol version, or with a request disguised as one.
const PROTOCOL_3_0: i32 = 3 << 16;
const CANCEL_REQUEST: i32 = 1234 << 16 | 5678;
const TLS_REQUEST: i32 = 1234 << 16 | 5679;
const GSS_REQUEST: i32 = 1234 << 16 | 5680;

pub enum Request {
    Login(Login),
    Cancel(CancelKey),
}

#[derive(Default)]
pub struct Login {
    pub user: String,
    pub database: String,
    /// A later entry overrides an earlier one.
    pub settings: Vec<(String, String)>,
}

/// Reads the client's request, and starts TLS on the way if both sides can.
pub fn read_request(socket: &mut Socket, tls: Option<&Tls>, wait: Wait) -> Result<Request> {
    let mut answered = Vec::new();
    loop {
        let mut body = Body(socket.read_packet(wait)?);
        match body.int32()? {
            request @ (TLS_REQUEST | GSS_REQUEST) if !answered.contains(&request) => {
                answered.push(request);
                socket.answer_encryption(tls.filter(|_| request == TLS_REQUEST), wait)?;
            }
            CANCEL_REQUEST => {
                let key = CancelKey { pid: body.int32()?, secret: body.int32()? };
                return body.finish().map(|()| Request::Cancel(key));
            }
            version if version >> 16 == 3 => {
                let (login, extensions) = decode_login(body)?;
                if version != PROTOCOL_3_0 || !extensions.is_empty() {
                    socket.output.negotiate_protocol(PROTOCOL_3_0, &extensions);
                }
                return Ok(Request::Login(login));
            }
            version => {
                let major = version.cast_unsigned() >> 16;
                let minor = version & 0xffff;
                bail!(
                    FEATURE_NOT_SUPPORTED,
                    "unsupported frontend protocol {major}.{minor}: server supports 3.0 to 3.0"
                );
            }
        }
    }
}

/// Decodes a start-up message. Also returns the protocol extensions that were asked for, of which
/// Tarn has none.
fn decode_login(mut body: Body) -> Result<(Login, Vec<String>)> {
    let mut login = Login::default();
    let mut extensions = Vec::new();
    loop {
        let name = body.string()?;
        if name.is_empty() {
            break body.finish()?;
        }
        let value = body.string()?;
        match name {
            "user" => login.user = value.to_owned(),
            "database" => login.database = value.to_owned(),
            // The options go first, because a parameter of the same name wins.
            "options" => drop(login.settings.splice(..0, parse_options(value)?)),
            "replication" if matches!(value, "false" | "off" | "no" | "0") => {}
            "replication" => return Err(Error::unsupported("replication")),
            _ if name.starts_with("_pq_.") => extensions.push(name.to_owned()),
            _ => login.settings.push((name.to_owned(), value.to_owned())),
        }
    }
    if login.user.is_empty() {
        bail!(
            INVALID_AUTHORIZATION_SPECIFICATION,
            "no PostgreSQL user name specified in startup packet"
        );
    }
    if login.database.is_empty() {
        login.database.clone_from(&login.user);
    }
    Ok((login, extensions))
}

/// Reads settings written as `-c name=value` or `--name=value`.
fn parse_options(options: &str) -> Result<Vec<(String, String)>> {
    let mut words = split_words(options).into_iter();
    let mut settings = Vec::new();
    while let Some(word) = words.next() {
        let setting = match word.split_at_checked(2) {
            Some(("-c", "")) => words.next().unwrap_or_default(),
            Some(("-c" | "--", setting)) => setting.to_owned(),
            _ => bail!(SYNTAX_ERROR, "invalid command-line argument for server process: {word}"),
        };
        let Some((name, value)) = setting.split_once('=') else {
            bail!(SYNTAX_ERROR, "-c {setting} requires a value");
        };
        settings.push((name.replace('-', "_"), value.to_owned()));
    }
    Ok(settings)
}

/// Splits at white space. A backslash makes the next character literal.
fn split_words(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut word = String::new();
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => word.extend(characters.next()),
            _ if character.is_ascii_whitespace() => words.push(std::mem::take(&mut word)),
            _ => word.push(character),
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_come_in_three_spellings() {
        let settings = parse_options(r" -c a=1  -cb=x\ y\\ --c-d=e=f").unwrap();
        let expected = [("a", "1"), ("b", r"x y\"), ("c_d", "e=f")];
        assert_eq!(settings, expected.map(|(name, value)| (name.into(), value.into())));
        for bad in ["-c", "-c a", "-x", "é"] {
            assert_eq!(parse_options(bad).unwrap_err().code.code(), "42601");
        }
    }
}
