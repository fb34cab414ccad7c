//! Ctrl-C cancels the running statement, and is remembered so that no further statement starts.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use signal_hook::consts::SIGINT;
use signal_hook::iterator::Signals;
use tarn_sql::SessionHandle;
use tarn_types::{Result, bail};

use crate::could_not;

pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    pub fn watch(session: SessionHandle) -> Result<Self> {
        let flag = Arc::default();
        // A signal handler may set a flag, but cancelling takes locks and so needs a thread.
        let mut signals = signal_hook::flag::register(SIGINT, Arc::clone(&flag))
            .and_then(|_| Signals::new([SIGINT]))
            .map_err(could_not("handle signals"))?;
        thread::Builder::new()
            .spawn(move || signals.forever().for_each(|_| session.cancel()))
            .map_err(could_not("start a thread"))?;
        Ok(Self(flag))
    }

    pub fn check(&self) -> Result<()> {
        if self.0.load(Ordering::Relaxed) {
            bail!(QUERY_CANCELED, "canceling statement due to user request");
        }
        Ok(())
    }

    pub fn clear(&self) {
        self.0.store(false, Ordering::Relaxed);
    }
}
