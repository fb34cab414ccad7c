//! A thread that works for a data folder now and then, without keeping the folder open.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender, TryRecvError};
use std::thread::JoinHandle;
use std::time::Duration;

use tarn_types::{Result, err};

use super::Cluster;

/// One round of the work. It should end early once its second argument returns true.
type Round = fn(&Cluster, &dyn Fn() -> bool);

/// The thread ends when this is dropped.
pub(crate) struct Periodic {
    running: Sender<()>,
    thread: JoinHandle<()>,
}

impl Periodic {
    pub fn start(
        cluster: &Cluster,
        name: &str,
        interval: Duration,
        round: Round,
    ) -> Result<Periodic> {
        let state = Arc::downgrade(&cluster.0);
        let (running, stop) = mpsc::channel();
        let work = move || {
            while stop.recv_timeout(interval) == Err(RecvTimeoutError::Timeout)
                && let Some(state) = state.upgrade()
            {
                round(&Cluster(state), &|| stop.try_recv() != Err(TryRecvError::Empty));
            }
        };
        match std::thread::Builder::new().name(name.into()).spawn(work) {
            Ok(thread) => Ok(Periodic { running, thread }),
            Err(cause) => Err(err!(INSUFFICIENT_RESOURCES, "could not start a thread: {cause}")),
        }
    }

    /// Waits for the end of any round that is under way.
    pub fn stop(self) {
        drop(self.running);
        let _ = self.thread.join();
    }
}
