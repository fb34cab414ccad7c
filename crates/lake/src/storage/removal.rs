//! Removing what failed writers have left on S3, without making a rollback wait for a slow server.
//!
//! A removal goes on in the background, with all its attempts. Its intent stays open until some
//! later clean-up asks for the same removal, and finds it done.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::executor::block_on;
use futures::future::{BoxFuture, Shared, join_all};
use parking_lot::Mutex;
use tarn_types::{Env, Result};
use tokio::sync::Semaphore;

use super::place::Place;
use crate::error::internal;
use crate::network;

/// Nobody waits for S3 once a removal has been under way for this long.
const WAIT_MAX: Duration = Duration::from_millis(750);

static TURNS: Semaphore = Semaphore::const_new(16);

#[derive(Clone, Copy)]
pub enum Leftover {
    /// A file, which may be half written.
    File,
    Folder,
}

#[derive(Default)]
pub struct Removals(Mutex<BTreeMap<String, Removal>>);

#[derive(Clone)]
struct Removal {
    began: Instant,
    outcome: Shared<BoxFuture<'static, Result<()>>>,
}

impl Removals {
    /// Removes a file or a folder. Returns false if the removal is still under way.
    pub fn remove(&self, place: Place, leftover: Leftover) -> Result<bool> {
        let name = place.to_string();
        let is_on_disk = place.is_on_disk();
        let work = async move {
            match leftover {
                Leftover::File => place.abandon().await,
                Leftover::Folder => place.erase_folder().await,
            }
        };
        if is_on_disk {
            return block_on(work).map(|()| true);
        }
        let runtime = network::runtime()?;
        let mut all = self.0.lock();
        let own = all.entry(name.clone()).or_insert_with(|| {
            let task = runtime.spawn(async {
                let _turn = TURNS.acquire().await;
                work.await
            });
            let outcome = task.map(|joined| joined.map_err(internal).flatten()).boxed().shared();
            Removal { began: Instant::now(), outcome }
        });
        let own = own.clone();
        let running = all.values().filter(|other| other.outcome.clone().now_or_never().is_none());
        let deadline = running.map(|other| other.began).min().unwrap_or(own.began) + WAIT_MAX;
        drop(all);
        let outcome =
            network::poll_until(own.outcome, || (Instant::now() > deadline).then_some(()));
        let Ok(outcome) = outcome else { return Ok(false) };
        self.0.lock().remove(&name);
        outcome.map(|()| true)
    }

    /// Waits until the removals that are under way have succeeded or failed.
    pub fn settle(&self, env: &dyn Env) -> Result<()> {
        let outcomes: Vec<_> =
            self.0.lock().values().map(|removal| removal.outcome.clone()).collect();
        network::wait(env, join_all(outcomes).map(|_| Ok(())))
    }
}
