//! The connection to the apiserver.

mod client;
mod express;
mod pool;
mod settings;

pub use client::connect;
pub use settings::{ConnectError, root_ca};
