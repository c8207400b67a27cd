//! One feed as a state machine, without input or output. `apiserver/` does what it asks.

mod census;
mod messages;
#[cfg(test)]
mod model_test;
mod step;

pub use census::{Population, is_worth_listing_singly};
pub use messages::{Coverage, Input, Listed, Method, Output, Wait};
pub use step::Feed;
