//! The keys and endpoints of S3: those of `create_simple_secret`, or else the environment's.
//!
//! They belong to the data folder. No backup, dump or catalog server gets them.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tarn_catalog::IntoSql;
use tarn_mvcc::{Change, Engine, SpaceId};
use tarn_types::{Result, err};

use super::s3::route::{AccessKeys, Route};
use crate::json;

const KEY: &[u8] = b"secrets";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Secret {
    pub name: String,
    /// The secret applies to the URIs that start with this.
    pub scope: String,
    /// `None` lets the client look for keys.
    pub keys: Option<AccessKeys>,
    pub region: Option<String>,
    /// The server's URL, with its scheme.
    pub endpoint: Option<String>,
    pub is_path_style: Option<bool>,
}

pub struct Secrets {
    engine: Arc<Engine>,
    all: Mutex<Vec<Secret>>,
}

impl Secrets {
    pub fn new(engine: &Arc<Engine>) -> Result<Secrets> {
        let stored = engine.view().get(SpaceId::LOCAL, KEY, |entry| json::decode(entry.value));
        let all = Mutex::new(stored.sql()?.transpose()?.unwrap_or_default());
        Ok(Secrets { engine: engine.clone(), all })
    }

    pub fn list(&self) -> Vec<Secret> {
        self.all.lock().clone()
    }

    /// Changes the secrets. This takes effect at once, whatever becomes of the caller's
    /// transaction.
    pub fn edit<T>(&self, edit: impl FnOnce(&mut Vec<Secret>) -> Result<T>) -> Result<T> {
        let mut all = self.all.lock();
        let mut edited = all.clone();
        let result = edit(&mut edited)?;
        let value = Some(&json::encode(&edited)?[..]);
        self.engine.system_commit(&[Change { space: SpaceId::LOCAL, key: KEY, value }]).sql()?;
        *all = edited;
        Ok(result)
    }

    pub fn route(&self, bucket: &str, uri: &str) -> Result<Route> {
        let uri = format!("{uri}/");
        let scoped = self.list().into_iter().filter(|secret| uri.starts_with(&secret.scope));
        let secret = match scoped.max_by_key(|secret| secret.scope.len()) {
            Some(secret) => secret,
            None => Secret { keys: Some(keys_of_environment(bucket)?), ..Secret::default() },
        };
        let region = secret.region.or_else(|| variable(&["AWS_REGION", "AWS_DEFAULT_REGION"]));
        let region = region.unwrap_or("us-east-1".into());
        let custom = secret
            .endpoint
            .or_else(|| variable(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"]));
        // AWS's certificates do not cover a host name with more dots.
        let is_path_style =
            secret.is_path_style.unwrap_or(custom.is_some() || bucket.contains('.'));
        let endpoint = custom.unwrap_or_else(|| format!("https://s3.{region}.amazonaws.com"));
        let url = match (endpoint.trim_end_matches('/'), is_path_style) {
            (endpoint, true) => format!("{endpoint}/{bucket}"),
            (endpoint, false) => endpoint.replacen("://", &format!("://{bucket}."), 1),
        };
        Ok(Route { bucket: bucket.to_owned(), url, region, keys: secret.keys })
    }
}

fn keys_of_environment(bucket: &str) -> Result<AccessKeys> {
    let found = variable(&["AWS_ACCESS_KEY_ID"]).zip(variable(&["AWS_SECRET_ACCESS_KEY"]));
    let (id, secret) = found.ok_or_else(|| {
        err!(INVALID_AUTHORIZATION_SPECIFICATION, "there are no keys for bucket \"{bucket}\"").with_hint(
            "Call duckdb.create_simple_secret(), or start the server with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
        )
    })?;
    Ok(AccessKeys { id, secret, session_token: variable(&["AWS_SESSION_TOKEN"]) })
}

fn variable(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
}
