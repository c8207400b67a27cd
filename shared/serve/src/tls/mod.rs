//! TLS, with certificates that are read again when their files change.

mod accept;
mod dial;
mod error;
mod expiry;
mod grpc;
mod material;
mod role;

pub use bulkhead_support::subject::Subject;
pub use rustls::ServerConfig;

pub use accept::{Accepted, accept};
pub use dial::Dialer;
pub use error::{BadPair, TlsError};
pub use expiry::Expiry;
pub use grpc::GrpcFlags;
pub use material::{Identity, Reloading, provider, roots, roots_from_pem};
pub use role::Role;
