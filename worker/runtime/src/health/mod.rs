//! Whether this worker can work, by evidence: probes of the apiserver, how its feeds advance, and whether its
//! dispatcher runs. It looks at the other parts, and none of them knows it.

mod feeds;
mod monitor;
mod probes;
mod wait;

pub use monitor::{Monitor, Stuck};
