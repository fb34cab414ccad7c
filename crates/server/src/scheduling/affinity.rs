//! CPU affinity: moving a connection's thread to the core on which its client's messages arrive.
//!
//! Waking a thread on another core takes an interrupt, which on a virtual machine costs more than a
//! look-up by key. When all cores are busy the kernel leaves a thread wherever it happens to be.
//! The move is only a hint: the thread stays free to leave, and a thread that keeps leaving is
//! moved ever less often.

use std::net::TcpStream;

use rustix::net::sockopt::socket_incoming_cpu;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

/// How many transactions pass between two checks of the core.
const INTERVAL_MIN: u32 = 32;
const INTERVAL_MAX: u32 = 4096;

pub struct Affinity {
    interval: u32,
    left: u32,
}

impl Affinity {
    pub fn new() -> Affinity {
        Affinity { interval: INTERVAL_MIN, left: INTERVAL_MIN }
    }

    /// Call this between transactions, since a move takes time and others may be waiting for a
    /// transaction's locks.
    pub fn follow(&mut self, client: &TcpStream) {
        self.left -= 1;
        if self.left == 0 {
            let has_stayed = move_to_client_core(client) == Ok(true);
            let interval = if has_stayed { self.interval / 2 } else { self.interval * 4 };
            self.interval = interval.clamp(INTERVAL_MIN, INTERVAL_MAX);
            self.left = self.interval;
        }
    }
}

/// Returns whether the thread was on the client's core already.
fn move_to_client_core(client: &TcpStream) -> rustix::io::Result<bool> {
    let core = socket_incoming_cpu(client)? as usize;
    if core == sched_getcpu() {
        return Ok(true);
    }
    let allowed = sched_getaffinity(None)?;
    let mut only = CpuSet::new();
    if core < CpuSet::MAX_CPU && allowed.is_set(core) {
        only.set(core);
        sched_setaffinity(None, &only)?;
        sched_setaffinity(None, &allowed)?;
    }
    Ok(false)
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn a_thread_keeps_the_cores_that_it_was_allowed() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let server = listener.accept().unwrap().0;
        let allowed = sched_getaffinity(None).unwrap();
        for core in (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)) {
            let send = || {
                let mut only = CpuSet::new();
                only.set(core);
                sched_setaffinity(None, &only).unwrap();
                (&client).write_all(b"x").unwrap();
            };
            std::thread::scope(|scope| drop(scope.spawn(send)));
            (&server).read_exact(&mut [0]).unwrap();
            move_to_client_core(&server).unwrap();
            assert_eq!(sched_getaffinity(None).unwrap(), allowed);
        }
    }
}
