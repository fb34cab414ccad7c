//! Waking a connection's thread while it waits for its client.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::net::transport::Transport;

/// One end of a pair of sockets. Any thread rings by writing to the other.
pub struct Doorbell(UnixStream);

impl Doorbell {
    /// Returns the bell, and a function that rings it and never blocks.
    pub fn new() -> io::Result<(Doorbell, impl Fn() + Send + Sync)> {
        let (bell, button) = UnixStream::pair()?;
        bell.set_nonblocking(true)?;
        button.set_nonblocking(true)?;
        // A write fails only if the bell is ringing already, or gone.
        Ok((Doorbell(bell), move || _ = (&button).write(&[0])))
    }

    /// Waits for the client, a ring or the time-out. Returns whether the client's socket can be read.
    pub fn wait(&self, transport: &Transport, timeout: Option<Duration>) -> io::Result<bool> {
        let mut ends =
            [transport.as_fd(), self.0.as_fd()].map(|end| PollFd::new(end, PollFlags::POLLIN));
        // The time is rounded up, so that a deadline has passed when the wait ends.
        let rounded = |timeout| PollTimeout::try_from(timeout + Duration::from_millis(1));
        let timeout = timeout.map_or(Ok(PollTimeout::NONE), rounded).unwrap_or(PollTimeout::MAX);
        match poll(&mut ends, timeout) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error.into()),
        }
        let [has_input, has_rung] = ends.map(|end| end.any().unwrap_or(true));
        if has_rung {
            let _ = (&self.0).read(&mut [0; 64]);
        }
        Ok(has_input)
    }
}
