//! What the lake does with one bucket of S3.

pub mod client;
pub mod route;

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use http::header::{CONTENT_LENGTH, ETAG, HeaderName, LAST_MODIFIED};
use http::{Method, StatusCode};
use quick_cache::sync::Cache;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tarn_types::Result;

use self::client::{Client, Reply, Request, S3Failure};
use self::route::Route;
use super::ranges;

/// Ranges that are no further apart than this are fetched as one.
const GAP_BYTES_MAX: u64 = 1 << 20;
const PARALLEL_READS: usize = 10;

pub struct Bucket(Client);

/// What is known of a file without reading it.
pub struct Head {
    pub bytes: u64,
    /// Changes when the file is replaced.
    pub version: String,
}

/// A file that is going up in parts.
pub struct Multipart {
    id: String,
    tags: Vec<String>,
    bytes: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    #[serde(default)]
    contents: Vec<Object>,
    encoding_type: Option<String>,
    next_continuation_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Object {
    key: String,
    size: u64,
}

#[derive(Deserialize)]
struct Uploads {
    #[serde(default, rename = "Upload")]
    uploads: Vec<UploadEntry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct UploadEntry {
    #[serde(default)]
    key: String,
    upload_id: String,
}

impl Bucket {
    /// Returns the bucket for a route. Clients are cached, so that their connections are reused.
    pub fn open(route: Route) -> Result<Arc<Bucket>> {
        static OPEN: LazyLock<Cache<Route, Arc<Bucket>>> = LazyLock::new(|| Cache::new(64));
        OPEN.get_or_insert_with(&route, || Client::new(route.clone()).map(Bucket).map(Arc::new))
    }

    pub fn route(&self) -> &Route {
        &self.0.route
    }

    pub async fn head(&self, key: &str) -> Result<Head, S3Failure> {
        let reply =
            self.0.send(Request { method: Method::HEAD, key, ..Request::default() }).await?;
        let time = reply.header(LAST_MODIFIED).ok();
        let tag = reply.header(ETAG).ok();
        let bytes = reply.header(CONTENT_LENGTH)?.parse().map_err(S3Failure::of)?;
        Ok(Head { bytes, version: format!("{time:?} {tag:?}") })
    }

    pub async fn read(&self, key: &str, ranges: &[Range<u64>]) -> Result<Vec<Bytes>, S3Failure> {
        let covers = ranges::merged(ranges.to_vec(), GAP_BYTES_MAX);
        let fetch = |range| self.0.send(Request { key, range: Some(range), ..Request::default() });
        let replies = stream::iter(covers.clone()).map(fetch).buffered(PARALLEL_READS);
        let read: Vec<Bytes> =
            replies.map_ok(|reply| Bytes::from(reply.body)).try_collect().await?;
        Ok(ranges::cut(ranges, &covers, &read))
    }

    /// Lists the files in a folder, at any depth, and stops once it has `enough`. The markers that
    /// some programs leave for folders are left out.
    pub async fn list(&self, folder: &str, enough: usize) -> Result<Vec<String>, S3Failure> {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let mut objects = Vec::new();
        let mut token = None::<String>;
        loop {
            // XML cannot hold every key as it is.
            let mut query = vec![("encoding-type", "url"), ("list-type", "2"), ("prefix", &prefix)];
            query.extend(token.as_deref().map(|token| ("continuation-token", token)));
            let reply = self.0.send(Request { query: &query, ..Request::default() }).await?;
            let page: Page = reply.decode()?;
            for Object { key, size } in page.contents {
                let is_encoded = page.encoding_type.as_deref() == Some("url");
                objects.push((if is_encoded { url_decoded(&key) } else { key }, size));
            }
            token = page.next_continuation_token.filter(|token| !token.is_empty());
            if token.is_none() || objects.len() >= enough {
                break;
            }
        }
        objects.sort_unstable();
        let has_children = |key: &str| {
            let prefix = format!("{key}/");
            let next = objects.get(objects.partition_point(|(other, _)| *other < prefix));
            next.is_some_and(|(other, _)| other.starts_with(&prefix))
        };
        let is_marker = |key: &str, bytes| key.ends_with('/') || (bytes == 0 && has_children(key));
        let files = objects.iter().filter(|(key, bytes)| !is_marker(key, *bytes));
        Ok(files.map(|(key, _)| key.clone()).collect())
    }

    pub async fn put(&self, key: &str, body: Bytes) -> Result<(), S3Failure> {
        self.0
            .send(Request { method: Method::PUT, key, body, ..Request::default() })
            .await
            .map(drop)
    }

    pub async fn begin_upload(&self, key: &str) -> Result<Multipart, S3Failure> {
        let query = &[("uploads", "")];
        let reply = self.0.send(Request { method: Method::POST, key, query, ..Request::default() });
        let UploadEntry { upload_id, .. } = reply.await?.decode()?;
        Ok(Multipart { id: upload_id, tags: Vec::new(), bytes: 0 })
    }

    pub async fn put_part(
        &self,
        key: &str,
        upload: &mut Multipart,
        body: Bytes,
    ) -> Result<(), S3Failure> {
        upload.bytes += body.len() as u64;
        let number = (upload.tags.len() + 1).to_string();
        let query = &[("partNumber", &*number), ("uploadId", &upload.id)];
        let reply =
            self.0.send(Request { method: Method::PUT, key, query, body, range: None }).await?;
        upload.tags.push(reply.header(ETAG)?.to_owned());
        Ok(())
    }

    pub async fn complete_upload(&self, key: &str, upload: &Multipart) -> Result<(), S3Failure> {
        let part = |(number, tag): (usize, &String)| {
            let tag = quick_xml::escape::partial_escape(tag);
            format!("<Part><ETag>{tag}</ETag><PartNumber>{number}</PartNumber></Part>")
        };
        let parts: String = (1..).zip(&upload.tags).map(part).collect();
        let body = format!("<CompleteMultipartUpload>{parts}</CompleteMultipartUpload>").into();
        let query = &[("uploadId", &*upload.id)];
        match self.0.send(Request { method: Method::POST, key, query, body, range: None }).await {
            // An attempt whose reply was lost may have completed the upload.
            Err(failure) if failure.has_status(StatusCode::NOT_FOUND) => {
                let is_whole = self.head(key).await.is_ok_and(|head| head.bytes == upload.bytes);
                if is_whole { Ok(()) } else { Err(failure) }
            }
            outcome => outcome.map(drop),
        }
    }

    pub async fn abort_upload(&self, key: &str, upload: &Multipart) -> Result<(), S3Failure> {
        self.remove(key, &[("uploadId", &upload.id)]).await
    }

    /// Discards the parts of a file that was never finished. S3 keeps them, and charges for them.
    pub async fn abort_uploads(&self, key: &str) -> Result<(), S3Failure> {
        let query = &[("prefix", key), ("uploads", "")];
        let listed: Uploads = match self.0.send(Request { query, ..Request::default() }).await {
            Err(failure) if failure.has_status(StatusCode::NOT_IMPLEMENTED) => return Ok(()),
            reply => reply?.decode()?,
        };
        for upload in listed.uploads.iter().filter(|upload| upload.key == key) {
            self.remove(key, &[("uploadId", &upload.upload_id)]).await?;
        }
        Ok(())
    }

    /// Removes a file, which may be gone already.
    pub async fn delete(&self, key: &str) -> Result<(), S3Failure> {
        self.remove(key, &[]).await
    }

    async fn remove(&self, key: &str, query: &[(&str, &str)]) -> Result<(), S3Failure> {
        match self
            .0
            .send(Request { method: Method::DELETE, key, query, ..Request::default() })
            .await
        {
            Err(failure) if !failure.has_status(StatusCode::NOT_FOUND) => Err(failure),
            _ => Ok(()),
        }
    }
}

impl Reply {
    fn header(&self, name: HeaderName) -> Result<&str, S3Failure> {
        let value = self.headers.get(&name).and_then(|value| value.to_str().ok());
        value.ok_or_else(|| S3Failure::of(format_args!("the server's reply has no {name}")))
    }

    fn decode<T: DeserializeOwned>(&self) -> Result<T, S3Failure> {
        quick_xml::de::from_reader(&self.body[..])
            .map_err(|cause| S3Failure::of(format_args!("the server's reply is not S3's: {cause}")))
    }
}

fn url_decoded(key: &str) -> String {
    percent_encoding::percent_decode_str(&key.replace('+', " ")).decode_utf8_lossy().into_owned()
}
