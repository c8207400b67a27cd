//! Makes the lists and watches that feeds ask for, at a relay or at the apiserver.

mod driver;
mod history;
mod lister;
mod sightings;
mod watcher;

pub use driver::Upstream;
pub use history::{Era, History};
