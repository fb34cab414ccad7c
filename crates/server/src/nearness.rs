//! Moving a connection's thread to the core on which its client's messages arrive.
//!
//! Waking a thread on another core takes an interrupt, which on a virtual machine costs more than a
//! look-up by key. When all cores are busy the kernel leaves a thread wherever it happens to be.
//! The move is only a hint: the thread stays free to go, and if it does, is asked ever less often.

use std::net::TcpStream;

use rustix::net::sockopt::socket_incoming_cpu;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

/// How many transactions pass between two looks.
const INTERVAL_MIN: u32 = 32;
const INTERVAL_MAX: u32 = 4096;

pub struct Nearness {
    interval: u32,
    left: u32,
}

impl Nearness {
    pub fn new() -> Nearness {
        Nearness { interval: INTERVAL_MIN, left: INTERVAL_MIN }
    }

    /// Is called between transactions, since a move takes time and others may wait for locks.
    pub fn keep(&mut self, client: &TcpStream) {
        self.left -= 1;
        if self.left == 0 {
            let has_stayed = approach(client) == Ok(true);
            let interval = if has_stayed { self.interval / 2 } else { self.interval * 4 };
            self.interval = interval.clamp(INTERVAL_MIN, INTERVAL_MAX);
            self.left = self.interval;
        }
    }
}

/// Returns whether the thread was there already.
fn approach(client: &TcpStream) -> rustix::io::Result<bool> {
    let core = socket_incoming_cpu(client)? as usize;
    if core == sched_getcpu() {
        return Ok(true);
    }
    let (allowed, mut only) = (sched_getaffinity(None)?, CpuSet::new());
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
        let (server, allowed) = (listener.accept().unwrap().0, sched_getaffinity(None).unwrap());
        for core in (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)) {
            let send = || {
                let mut only = CpuSet::new();
                only.set(core);
                sched_setaffinity(None, &only).unwrap();
                (&client).write_all(b"x").unwrap();
            };
            std::thread::scope(|scope| drop(scope.spawn(send)));
            (&server).read_exact(&mut [0]).unwrap();
            approach(&server).unwrap();
            assert_eq!(sched_getaffinity(None).unwrap(), allowed);
        }
    }
}
