//! Asking the kernel which system user a client on this machine runs as.
//!
//! A Unix socket says so itself. For TCP, Linux tells the owner of the socket at the connection's
//! other end. Only an established socket counts: a closed socket shows as root's.

use std::io;

use nix::unistd::Uid;

use crate::net::transport::Transport;

/// Returns whether the client runs as root, or as the user that runs the server.
pub fn is_trusted(transport: &Transport) -> io::Result<bool> {
    let user = user_of(transport)?;
    Ok(user.is_root() || user == Uid::effective())
}

#[cfg(target_os = "linux")]
fn user_of(transport: &Transport) -> io::Result<Uid> {
    let user = match transport {
        Transport::Unix(stream) => rustix::net::sockopt::socket_peercred(stream)?.uid.as_raw(),
        Transport::Tcp(stream, client) => {
            let ends = tcp::Ends::new(*client, stream.local_addr()?);
            let owner = tcp::owner_by_netlink(ends).or_else(|_| tcp::owner_by_proc(ends))?;
            // Once this connection has been reset, somebody else's may have the same two ends.
            stream.peer_addr()?;
            owner.ok_or_else(|| io::Error::other("its socket is not among this machine's"))?
        }
    };
    Ok(Uid::from_raw(user))
}

#[cfg(not(target_os = "linux"))]
fn user_of(transport: &Transport) -> io::Result<Uid> {
    match transport {
        Transport::Unix(stream) => Ok(nix::unistd::getpeereid(stream)?.0),
        Transport::Tcp(..) => Err(io::Error::other("this system does not tell that for TCP")),
    }
}

#[cfg(target_os = "linux")]
mod tcp {
    use std::fs::File;
    use std::io::{self, BufRead, BufReader};
    use std::net::{IpAddr, SocketAddr};

    use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

    const ESTABLISHED: u8 = 1;
    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const HEADER_BYTES: usize = 16;
    const REQUEST_BYTES: u32 = 72;

    /// The two ends of the client's socket. An IPv6 socket may have IPv4 addresses, so all are
    /// in their canonical form.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub struct Ends {
        own: SocketAddr,
        other: SocketAddr,
    }

    impl Ends {
        pub fn new(own: SocketAddr, other: SocketAddr) -> Ends {
            let canonical = |end: SocketAddr| SocketAddr::new(end.ip().to_canonical(), end.port());
            Ends { own: canonical(own), other: canonical(other) }
        }
    }

    /// Looks the socket up by sock_diag(7), which not every kernel has.
    pub fn owner_by_netlink(Ends { own, other }: Ends) -> io::Result<Option<u32>> {
        let padded = |address| match address {
            IpAddr::V4(address) => [&address.octets()[..], &[0; 12]].concat(),
            IpAddr::V6(address) => address.octets().to_vec(),
        };
        let family = if own.is_ipv4() { libc::AF_INET } else { libc::AF_INET6 };
        let request = [
            // nlmsghdr: the length, the type, the flags, and no sequence number or port.
            &REQUEST_BYTES.to_ne_bytes()[..],
            &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
            &(libc::NLM_F_REQUEST as u16).to_ne_bytes(),
            &[0; 8],
            // inet_diag_req_v2: the family, the protocol, no extensions, and the states.
            &[family as u8, libc::IPPROTO_TCP as u8, 0, 0],
            &(1_u32 << ESTABLISHED).to_ne_bytes(),
            // inet_diag_sockid: the ports, the addresses, any interface, and no cookie.
            &own.port().to_be_bytes(),
            &other.port().to_be_bytes(),
            &padded(own.ip()),
            &padded(other.ip()),
            &[0; 4],
            &[0xFF; 8],
        ];
        let flags = SocketFlags::CLOEXEC;
        let protocol = Some(net::netlink::SOCK_DIAG);
        let kernel = net::socket_with(AddressFamily::NETLINK, SocketType::DGRAM, flags, protocol)?;
        net::send(&kernel, &request.concat(), SendFlags::empty())?;
        let mut reply = [0; 1024];
        net::recv(&kernel, &mut reply, RecvFlags::DONTWAIT)?;
        if reply[4..6] != SOCK_DIAG_BY_FAMILY.to_ne_bytes() {
            return Err(io::Error::other("sock_diag has no answer"));
        }
        // inet_diag_msg. With no such connection it may describe a listener on that port.
        let message = &reply[HEADER_BYTES..];
        let word = |at: usize| u32::from_ne_bytes(std::array::from_fn(|byte| message[at + byte]));
        let state = message[1];
        let user = word(64);
        let inode = word(68);
        Ok((state == ESTABLISHED && inode != 0).then_some(user))
    }

    /// Reads through the lists of all sockets.
    pub fn owner_by_proc(ends: Ends) -> io::Result<Option<u32>> {
        // A list is not read at one moment, and may skip a socket when another closes.
        for list in ["/proc/net/tcp", "/proc/net/tcp6"].repeat(3) {
            let Ok(list) = File::open(list) else { continue };
            for line in BufReader::new(list).lines() {
                if let Some((_, user)) = parse_line(&line?).filter(|(listed, _)| *listed == ends) {
                    return Ok(Some(user));
                }
            }
        }
        Ok(None)
    }

    /// Returns the ends and the owner of an established socket.
    fn parse_line(line: &str) -> Option<(Ends, u32)> {
        let fields: Vec<_> = line.split_ascii_whitespace().collect();
        let [_, own, other, state, _, _, _, user, _, inode, ..] = fields[..] else { return None };
        let is_established = u8::from_str_radix(state, 16) == Ok(ESTABLISHED) && inode != "0";
        let ends = Ends::new(parse_end(own)?, parse_end(other)?);
        is_established.then_some((ends, user.parse().ok()?))
    }

    /// An address is in hexadecimal words of the machine's byte order.
    fn parse_end(text: &str) -> Option<SocketAddr> {
        let (address, port) = text.split_once(':')?;
        let mut octets = Vec::new();
        for at in (0..address.len()).step_by(8) {
            octets.extend(u32::from_str_radix(address.get(at..at + 8)?, 16).ok()?.to_ne_bytes());
        }
        let address = match <[u8; 4]>::try_from(&octets[..]) {
            Ok(octets) => IpAddr::from(octets),
            Err(_) => IpAddr::from(<[u8; 16]>::try_from(octets).ok()?),
        };
        Some(SocketAddr::new(address, u16::from_str_radix(port, 16).ok()?))
    }

    #[cfg(test)]
    mod tests {
        use std::io::Read;
        use std::net::{TcpListener, TcpStream};

        use super::*;

        #[test]
        fn only_an_established_socket_has_an_owner() {
            let user = Some(nix::unistd::Uid::effective().as_raw());
            for (listen, connect) in [
                ("127.0.0.1:0", "127.0.0.1"),
                ("[::1]:0", "::1"),
                ("127.0.0.1:0", "::ffff:127.0.0.1"),
            ] {
                // Some machines have no IPv6.
                let Ok(listener) = TcpListener::bind(listen) else { continue };
                let port = listener.local_addr().unwrap().port();
                let Ok(client) = TcpStream::connect((connect, port)) else { continue };
                let (mut server, address) = listener.accept().unwrap();
                let ends = Ends::new(address, server.local_addr().unwrap());
                assert_eq!(owner_by_proc(ends).unwrap(), user, "{connect}");
                assert_eq!(owner_by_netlink(ends).unwrap_or(user), user, "{connect}");

                drop(client);
                assert_eq!(server.read(&mut [0]).unwrap(), 0);
                assert_eq!(owner_by_proc(ends).unwrap(), None, "{connect}");
                assert_eq!(owner_by_netlink(ends).unwrap_or(None), None, "{connect}");
            }
        }
    }
}
