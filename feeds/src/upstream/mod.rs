//! Makes the lists and watches that feeds ask for, at a relay or at the apiserver.

mod driver;
mod history;
mod lister;
#[cfg(test)]
mod lister_tests;
mod sightings;
mod watcher;

pub use driver::Upstream;
pub use history::{Era, History};
