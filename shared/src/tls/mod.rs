//! TLS, with certificates that are read again when their files change.

mod accept;
mod dial;
mod grpc;
mod material;

pub use accept::{Accepted, accept};
pub use dial::Dialer;
pub use grpc::{GrpcFlags, Role};
pub use material::{Identity, Reloading, Subject, provider, roots, roots_from_pem};
pub use rustls::ServerConfig;
