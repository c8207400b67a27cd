//! The connection to the apiserver.

mod client;
mod pool;
mod settings;

pub use client::connect;
pub use settings::{ConnectError, root_ca};
