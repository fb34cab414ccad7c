//! A relay on loopback, which a test can make lose or answer a request.

use std::io::{Read, Write, copy};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread::spawn;

use parking_lot::Mutex;

pub enum Verdict {
    Pass,
    /// The server gets the request, and the client is cut off.
    LoseReply,
    Answer(&'static [u8]),
}

pub struct Relay {
    pub address: SocketAddr,
}

impl Relay {
    /// The server is an address, or the path of a socket. `judge` sees each piece that a client sends.
    pub fn start(server: &str, judge: impl FnMut(&[u8]) -> Verdict + Send + 'static) -> Relay {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let server = server.to_owned();
        let judge = Arc::new(Mutex::new(judge));
        spawn(move || {
            for client in listener.incoming().flatten() {
                let server = server.clone();
                let judge = judge.clone();
                spawn(move || relay(client, &server, |piece| judge.lock()(piece)));
            }
        });
        Relay { address }
    }
}

fn relay(
    mut client: TcpStream,
    server: &str,
    judge: impl Fn(&[u8]) -> Verdict,
) -> std::io::Result<()> {
    client.set_nodelay(true)?;
    let mut server: UnixStream = match server.starts_with('/') {
        true => UnixStream::connect(server)?,
        false => OwnedFd::from(TcpStream::connect(server)?).into(),
    };
    let mut replies = server.try_clone()?;
    let mut to_client = client.try_clone()?;
    spawn(move || copy(&mut replies, &mut to_client).and(to_client.shutdown(Shutdown::Both)));
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = client.read(&mut buffer) {
        match judge(&buffer[..length]) {
            Verdict::Pass => {}
            Verdict::LoseReply => client.shutdown(Shutdown::Both)?,
            Verdict::Answer(reply) => {
                client.write_all(reply)?;
                break;
            }
        }
        server.write_all(&buffer[..length])?;
    }
    server.shutdown(Shutdown::Write)
}
