//! Why the HTTP port cannot be opened.

use std::net::SocketAddr;

use crate::tls::TlsError;

#[derive(Debug, thiserror::Error)]
pub enum ListenError {
    #[error("cannot listen on {address}")]
    Address { address: SocketAddr, source: std::io::Error },
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    Connect(#[from] crate::cluster::ConnectError),
}
