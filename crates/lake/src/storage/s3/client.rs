//! Signing a request to S3, sending it, and trying it again.
//!
//! `object_store` supplies the keys, the signature and the connections. Its own requests are not
//! used: they cannot name every key, limit the whole transfer instead of its silences, and take any
//! reply that has the word `SlowDown` in it for an error.

use std::fmt;
use std::ops::Range;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::TryStreamExt;
use http::header::{CONTENT_LENGTH, CONTENT_RANGE, ETAG, RANGE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use object_store::ClientOptions;
use object_store::aws::{AmazonS3Builder, AwsAuthorizer, AwsCredentialProvider};
use object_store::client::{HttpClient, HttpConnector, HttpError, HttpRequest, ReqwestConnector};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use tarn_types::{Result, SqlState, err};
use tokio::runtime::Runtime;
use tokio::time::{sleep, timeout};

use super::route::{AccessKeys, Route};
use crate::error::root_cause;
use crate::network;

/// A request is tried again until it has failed for this long without getting any further.
const RETRY_TIME: Duration = Duration::from_secs(20);
const PAUSES: Range<Duration> = Duration::from_millis(50)..Duration::from_millis(2500);
/// A connection that brings nothing for this long is broken.
const SILENCE_MAX: Duration = Duration::from_secs(30);
/// The progress of sending a body cannot be seen, so a request gets the time that this rate needs.
const UPLOAD_BYTES_PER_SECOND_MIN: u64 = 32 << 10;
/// Errors that call for another attempt, even if S3 sends them with a status that does not.
const PASSING_ERRORS: [&str; 4] =
    ["InternalError", "RequestTimeout", "ServiceUnavailable", "SlowDown"];

const ESCAPED_IN_QUERY: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const ESCAPED_IN_KEY: &AsciiSet = &ESCAPED_IN_QUERY.remove(b'/');

pub struct Client {
    pub route: Route,
    credentials: AwsCredentialProvider,
    http: HttpClient,
    runtime: &'static Runtime,
}

/// A request to S3. Sending it twice must do no harm.
#[derive(Default)]
pub struct Request<'a> {
    pub method: Method,
    /// Empty for the bucket itself.
    pub key: &'a str,
    pub query: &'a [(&'a str, &'a str)],
    pub body: Bytes,
    pub range: Option<Range<u64>>,
}

#[derive(Default)]
pub struct Reply {
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

#[derive(Debug)]
pub enum S3Failure {
    Refused(StatusCode, ErrorBody),
    /// The connection failed.
    Broken(String),
    /// Another attempt would end the same way.
    Final(String),
}

/// The body of an error.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct ErrorBody {
    code: String,
    #[serde(default)]
    message: String,
}

impl Client {
    pub fn new(route: Route) -> Result<Client> {
        let invalid = |cause: &dyn fmt::Display| {
            let Route { bucket, url, .. } = &route;
            err!(INVALID_PARAMETER_VALUE, "cannot use bucket \"{bucket}\" at {url}: {cause}")
        };
        // `object_store` panics on what a request cannot hold.
        url::Url::parse(&route.url).map_err(|cause| invalid(&cause))?;
        route.url.parse::<http::Uri>().map_err(|cause| invalid(&cause))?;
        let sent = route.keys.iter().flat_map(|keys| keys.session_token.iter().chain([&keys.id]));
        if !sent.chain([&route.region]).flat_map(|text| text.bytes()).all(|b| b.is_ascii_graphic())
        {
            return Err(invalid(&"its region, key id or token has a space or a special character"));
        }
        let builder = match route.keys.clone() {
            None => AmazonS3Builder::from_env(),
            Some(AccessKeys { id, secret, session_token }) => {
                let builder =
                    AmazonS3Builder::new().with_access_key_id(id).with_secret_access_key(secret);
                session_token.into_iter().fold(builder, AmazonS3Builder::with_token)
            }
        };
        let options = ClientOptions::new().with_allow_http(route.url.starts_with("http://"));
        let store = builder
            .with_bucket_name(&route.bucket)
            .with_region(&route.region)
            .with_client_options(options.clone())
            .build()
            .map_err(|cause| invalid(&cause))?;
        let http = ReqwestConnector::default().connect(&options.with_timeout_disabled());
        Ok(Client {
            credentials: store.credentials().clone(),
            http: http.map_err(|cause| invalid(&cause))?,
            runtime: network::runtime()?,
            route,
        })
    }

    /// Sends a request. Any thread may await this. A range that breaks off is taken up where it
    /// ended.
    pub async fn send(&self, request: Request<'_>) -> Result<Reply, S3Failure> {
        network::within(self.runtime, self.send_with_retries(request)).await
    }

    async fn send_with_retries(&self, request: Request<'_>) -> Result<Reply, S3Failure> {
        let mut reply = Reply::default();
        let mut failing_since = None;
        loop {
            let received = reply.body.len();
            let Err(failure) = self.attempt(&request, &mut reply).await else { return Ok(reply) };
            if request.range.is_none() {
                reply.body.clear();
            }
            if reply.body.len() > received {
                failing_since = None;
            }
            let failing_for = failing_since.get_or_insert_with(Instant::now).elapsed();
            if !failure.may_pass() || failing_for >= RETRY_TIME {
                return Err(failure);
            }
            let Request { method, key, .. } = &request;
            tracing::info!("trying {method} s3://{}/{key} again: {failure}", self.route.bucket);
            // Jitter keeps the threads that failed together from coming back together.
            let pause = failing_for.clamp(PAUSES.start, PAUSES.end);
            sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        }
    }

    async fn attempt(&self, request: &Request<'_>, reply: &mut Reply) -> Result<(), S3Failure> {
        let rest = request.range.clone().map(|all| all.start + reply.body.len() as u64..all.end);
        if rest.as_ref().is_some_and(Range::is_empty) {
            return Ok(());
        }
        let signed = self.sign(request, rest.as_ref()).await?;
        let sending = Duration::from_secs(request.body.len() as u64 / UPLOAD_BYTES_PER_SECOND_MIN);
        let (head, body) =
            unless_silent(sending + SILENCE_MAX, self.http.execute(signed)).await?.into_parts();
        if !head.status.is_success() {
            let body = unless_silent(SILENCE_MAX, body.bytes()).await.unwrap_or_default();
            return Err(S3Failure::Refused(head.status, ErrorBody::of(&body).unwrap_or_default()));
        }
        if let Some(rest) = rest {
            let given = head.headers.get(CONTENT_RANGE).map_or(&[][..], HeaderValue::as_bytes);
            let is_same =
                reply.body.is_empty() || head.headers.get(ETAG) == reply.headers.get(ETAG);
            if !given.starts_with(format!("{}/", byte_range(' ', &rest)).as_bytes()) || !is_same {
                return Err(S3Failure::Final(
                    "it has changed, or the server sent other bytes".into(),
                ));
            }
            reply.body.reserve_exact((rest.end - rest.start) as usize);
        }
        reply.headers = head.headers;
        let mut pieces = body.bytes_stream();
        while let Some(piece) = unless_silent(SILENCE_MAX, pieces.try_next()).await? {
            reply.body.extend_from_slice(&piece);
        }
        if let Some(range) = &request.range
            && reply.body.len() as u64 != range.end - range.start
        {
            return Err(S3Failure::Broken("the reply broke off".into()));
        }
        // S3 sends the status of a slow POST before it knows the outcome.
        match (request.method == Method::POST).then(|| ErrorBody::of(&reply.body)).flatten() {
            Some(error_body) => Err(S3Failure::Refused(head.status, error_body)),
            None => Ok(()),
        }
    }

    async fn sign(
        &self,
        Request { method, key, query, body, .. }: &Request<'_>,
        range: Option<&Range<u64>>,
    ) -> Result<HttpRequest, S3Failure> {
        let mut url = self.route.url.clone();
        if !key.is_empty() {
            url += &format!("/{}", utf8_percent_encode(key, ESCAPED_IN_KEY));
        }
        for (at, (name, value)) in query.iter().enumerate() {
            let separator = if at == 0 { '?' } else { '&' };
            url += &format!("{separator}{name}={}", utf8_percent_encode(value, ESCAPED_IN_QUERY));
        }
        let mut request = http::Request::builder().method(method).uri(url);
        if let Some(range) = range {
            request = request.header(RANGE, byte_range('=', range));
        }
        if [Method::PUT, Method::POST].contains(method) {
            request = request.header(CONTENT_LENGTH, body.len());
        }
        let mut request = request.body(body.clone().into()).map_err(S3Failure::of)?;
        let credential = self.credentials.get_credential().await.map_err(S3Failure::of)?;
        AwsAuthorizer::new(&credential, "s3", &self.route.region).authorize(&mut request, None);
        Ok(request)
    }
}

fn byte_range(separator: char, range: &Range<u64>) -> String {
    format!("bytes{separator}{}-{}", range.start, range.end - 1)
}

async fn unless_silent<T>(
    limit: Duration,
    step: impl Future<Output = Result<T, HttpError>>,
) -> Result<T, S3Failure> {
    let silent = |_| S3Failure::Broken(format!("it was silent for {} seconds", limit.as_secs()));
    let broken = |error: HttpError| S3Failure::Broken(root_cause(&error).to_string());
    timeout(limit, step).await.map_err(silent)?.map_err(broken)
}

impl ErrorBody {
    fn of(body: &[u8]) -> Option<ErrorBody> {
        quick_xml::de::from_reader(body).ok()
    }
}

impl S3Failure {
    pub fn of(cause: impl fmt::Display) -> S3Failure {
        S3Failure::Final(cause.to_string())
    }

    pub fn has_status(&self, wanted: StatusCode) -> bool {
        matches!(self, S3Failure::Refused(status, _) if *status == wanted)
    }

    pub fn code(&self) -> SqlState {
        match self {
            S3Failure::Refused(StatusCode::NOT_FOUND, _) => SqlState::UNDEFINED_FILE,
            S3Failure::Refused(StatusCode::FORBIDDEN | StatusCode::UNAUTHORIZED, _) => {
                SqlState::INSUFFICIENT_PRIVILEGE
            }
            _ => SqlState::IO_ERROR,
        }
    }

    fn may_pass(&self) -> bool {
        match self {
            S3Failure::Refused(StatusCode::NOT_IMPLEMENTED, _) | S3Failure::Final(_) => false,
            S3Failure::Refused(StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS, _)
            | S3Failure::Broken(_) => true,
            S3Failure::Refused(status, error_body) => {
                status.is_server_error() || PASSING_ERRORS.contains(&&*error_body.code)
            }
        }
    }
}

impl fmt::Display for S3Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            S3Failure::Refused(status, ErrorBody { code, .. }) if code.is_empty() => {
                write!(f, "the server answered {status}")
            }
            S3Failure::Refused(status, ErrorBody { code, message }) => {
                write!(f, "the server answered {status}, {code}: {message}")
            }
            S3Failure::Broken(cause) => write!(f, "the connection to the server failed: {cause}"),
            S3Failure::Final(cause) => f.write_str(cause),
        }
    }
}
