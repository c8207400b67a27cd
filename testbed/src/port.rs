//! Loopback ports for child processes.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};

use anyhow::{Context, Result};

/// A TCP port that stays ours while its server starts, dies and starts again.
///
/// It lies below the range from which kernels pick ports for outgoing connections, and the UDP port of
/// the same number is held as a lock against other testbeds.
pub struct Port {
    address: SocketAddr,
    _lock: UdpSocket,
}

impl Port {
    pub fn reserve() -> Result<Self> {
        let try_one = |_| {
            let address = SocketAddr::from((Ipv4Addr::LOCALHOST, rand::random_range(15_000..30_000)));
            let lock = UdpSocket::bind(address).ok()?;
            TcpListener::bind(address).ok()?;
            Some(Self { address, _lock: lock })
        };
        (0..1000).find_map(try_one).context("no free port on 127.0.0.1")
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn http_url(&self) -> String {
        format!("http://{}", self.address)
    }
}
