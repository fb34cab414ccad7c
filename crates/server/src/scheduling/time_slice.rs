//! Asking Linux to give a connection's thread a short time slice.
//!
//! When all cores are busy, a thread that wakes may wait out another thread's whole time slice, and
//! every session that needs its row locks waits too. A thread with a shorter time slice runs
//! sooner, though no more in total. Kernels before 6.12 ignore the request.

#![expect(unsafe_code, reason = "rustix lacks the call, which cuts pgbench's p99 by a sixth")]

use std::io;

use libc::{SYS_sched_getattr, SYS_sched_setattr, sched_attr};

/// Several times what a statement takes that finds its row by key.
const TIME_SLICE_NANOS: u64 = 400_000;
const THIS_THREAD: libc::c_long = 0;
const NO_FLAGS: libc::c_long = 0;

/// The thread keeps its priority, and any policy that the operator has chosen.
pub fn shorten() -> io::Result<()> {
    let mut attributes = attributes()?;
    if attributes.sched_policy != libc::SCHED_OTHER as u32 {
        return Ok(());
    }
    attributes.sched_runtime = TIME_SLICE_NANOS;
    // Threads that this thread starts, such as the batch engine's, must not inherit the time slice.
    attributes.sched_flags |= libc::SCHED_FLAG_RESET_ON_FORK as u64;
    // SAFETY: the kernel reads `attributes.size` bytes, which it has set to no more than the struct's.
    check(unsafe { libc::syscall(SYS_sched_setattr, THIS_THREAD, &raw const attributes, NO_FLAGS) })
}

fn attributes() -> io::Result<sched_attr> {
    // SAFETY: the struct is all integers, and the kernel writes no more than the size it is given.
    unsafe {
        let mut attributes = std::mem::zeroed::<sched_attr>();
        let size = size_of::<sched_attr>();
        check(libc::syscall(SYS_sched_getattr, THIS_THREAD, &raw mut attributes, size, NO_FLAGS))?;
        Ok(attributes)
    }
}

fn check(status: libc::c_long) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_keeps_its_priority_and_passes_no_time_slice_on() {
        let before = attributes().unwrap();
        shorten().unwrap();
        let after = attributes().unwrap();
        assert_eq!(
            (after.sched_policy, after.sched_nice),
            (before.sched_policy, before.sched_nice)
        );
        // An older kernel shows no time slice.
        if before.sched_runtime != 0 && before.sched_policy == libc::SCHED_OTHER as u32 {
            assert_eq!(after.sched_runtime, TIME_SLICE_NANOS);
        }
        let child = std::thread::spawn(attributes).join().unwrap().unwrap();
        assert_eq!(child.sched_runtime, before.sched_runtime);
    }
}
