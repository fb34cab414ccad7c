//! Leases: what one node's clean-up must leave to the others.
//!
//! A node's lease covers the files that the node is writing, by their intents. It also covers the
//! files that the node may be reading: all that were scheduled after its mirror's version, and the
//! earlier ones that the lease lists.
//!
//! A lease that has not been renewed counts until some clean-up removes it. That removal and a
//! commit lock the same intents, so a file is either committed or cleaned up.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tarn_types::{Error, Result, err};
use tokio_postgres::Client;
use uuid::Uuid;

use super::failure::ServerFailure;
use crate::catalog::touched::Term;

#[derive(Clone)]
pub struct Lease {
    process: Uuid,
    term: Arc<AtomicU64>,
    pub duration: Duration,
}

impl Lease {
    pub fn new() -> Lease {
        Lease { process: Uuid::new_v4(), term: Arc::default(), duration: Duration::ZERO }
    }

    pub fn lasting(self, duration: Duration) -> Lease {
        Lease { duration, ..self }
    }

    pub fn term(&self) -> Term {
        Term(self.term.load(SeqCst))
    }

    pub fn id(&self, term: Term) -> String {
        format!("{}/{}", self.process, term.0)
    }

    /// Takes the lease that follows a lost one. Until it is renewed, the new lease covers every
    /// file.
    pub async fn take_after(&self, lost: Term, client: &Client) -> Result<(), ServerFailure> {
        let take = "INSERT INTO tarn_lease VALUES ($1, make_interval(secs => $2), now(), 0, '{}') ON CONFLICT DO NOTHING";
        client.execute(take, &[&self.id(Term(lost.0 + 1)), &self.duration.as_secs_f64()]).await?;
        self.term.fetch_max(lost.0 + 1, SeqCst);
        Ok(())
    }
}

pub fn lost() -> Error {
    err!(SERIALIZATION_FAILURE, "this node's lease on the lake ran out during the transaction")
        .with_detail(
            "Another node may have removed files that the transaction has written or needs.",
        )
}
