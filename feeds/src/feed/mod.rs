//! One feed as a state machine, without input or output. `upstream/` does what it asks.

mod census;
mod messages;
#[cfg(test)]
mod model_test;
mod step;
#[cfg(test)]
mod step_tests;

pub use census::Population;
pub use messages::{Input, Listed, Method, Output};
pub use step::Feed;
