//! Where a bucket is, and the keys to it.

use serde::{Deserialize, Serialize};

/// All that it takes to reach a bucket.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Route {
    pub bucket: String,
    /// The URL has the bucket's name, in the host or as the path.
    pub url: String,
    pub region: String,
    /// Without keys, the client looks for some as AWS's own clients do, on the network too.
    pub keys: Option<AccessKeys>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AccessKeys {
    pub id: String,
    pub secret: String,
    pub session_token: Option<String>,
}
