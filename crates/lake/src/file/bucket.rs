//! A client for one bucket of S3.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use object_store::aws::{AmazonS3, AmazonS3Builder, AwsAuthorizer};
use object_store::client::{HttpClient, HttpConnector, HttpRequestBody, ReqwestConnector};
use object_store::multipart::MultipartStore;
use object_store::path::Path;
use object_store::{BackoffConfig, ClientOptions, RetryConfig};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};
use tarn_types::{Result, err};
use tokio::runtime::Runtime;

use crate::network;

/// A request is tried again after a 5xx, a 429 or a broken connection, for this long.
const RETRY_TIME: Duration = Duration::from_secs(20);

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// All that it takes to reach a bucket.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Route {
    pub bucket: String,
    /// With the bucket's name, in the host or as the path.
    pub url: String,
    pub region: String,
    /// Without keys, the client looks for some as AWS's own do, on the network too.
    pub keys: Option<Keys>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Keys {
    pub id: String,
    pub secret: String,
    pub session_token: Option<String>,
}

pub struct Bucket {
    pub route: Route,
    pub store: AmazonS3,
    pub runtime: &'static Runtime,
    http: HttpClient,
}

#[derive(Deserialize)]
struct Uploads {
    #[serde(default, rename = "Upload")]
    uploads: Vec<Upload>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Upload {
    key: String,
    upload_id: String,
}

impl Bucket {
    /// Clients are kept, for the sake of their connections.
    pub fn open(route: Route) -> Result<Arc<Bucket>> {
        static OPEN: LazyLock<Cache<Route, Arc<Bucket>>> = LazyLock::new(|| Cache::new(64));
        OPEN.get_or_insert_with(&route, || Bucket::new(route.clone()).map(Arc::new))
    }

    fn new(route: Route) -> Result<Bucket> {
        let invalid = |cause: &dyn std::fmt::Display| {
            err!(
                INVALID_PARAMETER_VALUE,
                "cannot use bucket \"{}\" at {}: {cause}",
                route.bucket,
                route.url
            )
        };
        // `object_store` panics on what a request cannot hold.
        url::Url::parse(&route.url).map_err(|cause| invalid(&cause))?;
        route.url.parse::<http::Uri>().map_err(|cause| invalid(&cause))?;
        let sent = route.keys.iter().flat_map(|it| it.session_token.iter().chain([&it.id]));
        if sent.chain([&route.region]).any(|text| !text.bytes().all(|it| it.is_ascii_graphic())) {
            return Err(invalid(&"its region, key id or token has a space or a special character"));
        }
        let builder = match route.keys.clone() {
            None => AmazonS3Builder::from_env(),
            Some(Keys { id, secret, session_token }) => {
                let builder =
                    AmazonS3Builder::new().with_access_key_id(id).with_secret_access_key(secret);
                session_token.into_iter().fold(builder, AmazonS3Builder::with_token)
            }
        };
        let options = ClientOptions::new().with_allow_http(route.url.starts_with("http://"));
        let backoff = BackoffConfig { max_backoff: RETRY_TIME / 8, ..BackoffConfig::default() };
        let store = builder
            .with_bucket_name(&route.bucket)
            .with_region(&route.region)
            // In this style the endpoint is taken as it is.
            .with_virtual_hosted_style_request(true)
            .with_config(object_store::aws::AmazonS3ConfigKey::S3Endpoint, &route.url)
            .with_client_options(options.clone())
            .with_retry(RetryConfig { backoff, max_retries: 10, retry_timeout: RETRY_TIME })
            .build()
            .map_err(|cause| invalid(&cause))?;
        let http =
            ReqwestConnector::default().connect(&options).map_err(|cause| invalid(&cause))?;
        Ok(Bucket { store, http, runtime: network::runtime()?, route })
    }

    /// Discards the parts of a file that was never finished. S3 keeps them, and charges for them.
    pub async fn abort_uploads(&self, path: &Path) -> Result<(), Cause> {
        // `object_store` has no call for ListMultipartUploads.
        let prefix = utf8_percent_encode(path.as_ref(), NON_ALPHANUMERIC);
        let url = format!("{}?uploads=&prefix={prefix}", self.route.url);
        let mut request = http::Request::get(url).body(HttpRequestBody::empty())?;
        let credential = self.store.credentials().get_credential().await?;
        AwsAuthorizer::new(&credential, "s3", &self.route.region).authorize(&mut request, None);
        let response = self.http.execute(request).await?;
        if !response.status().is_success() {
            return Err(format!("listing its uploads gave {}", response.status()).into());
        }
        let listed: Uploads = quick_xml::de::from_reader(&response.into_body().bytes().await?[..])?;
        for upload in listed.uploads.iter().filter(|it| it.key == path.as_ref()) {
            match self.store.abort_multipart(path, &upload.upload_id).await {
                Ok(()) | Err(object_store::Error::NotFound { .. }) => {}
                Err(cause) => return Err(cause.into()),
            }
        }
        Ok(())
    }
}
