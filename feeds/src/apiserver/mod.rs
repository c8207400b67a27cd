//! Feeds that come from the apiserver itself.

mod driver;
mod history;
mod lister;

pub use driver::ApiServer;
pub use history::{Era, History};
