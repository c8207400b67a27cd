//! Puts the parts together, and shows them to the worker process.

mod checks;
#[cfg(test)]
mod fake_apiserver;
mod host;
mod load;
mod takeover;
#[cfg(test)]
mod tests;

pub use host::{Death, Options, Runtime};
