//! Relays: each watches every collection once, and streams to each worker only its ranges.
//!
//! [`run`] is the process, and [`Directory`] a worker's side of it. A relay only saves work: a worker that has none that
//! keeps up reads from the apiserver.

mod client;
mod server;
mod wire;

pub use client::Directory;
pub use server::{Args, Error, run};
