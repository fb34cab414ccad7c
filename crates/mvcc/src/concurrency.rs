//! Concurrency control: who must wait for whom, and who must fail. It knows nothing of versions.

use crate::lock::Locks;
use crate::ssi::Ssi;

pub(crate) struct ConcurrencyControl {
    pub locks: Locks,
    pub ssi: Ssi,
}
