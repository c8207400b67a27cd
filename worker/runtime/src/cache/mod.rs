//! The cache: what the feeds and the replies have said, as views in tables.
//!
//! It subscribes to feeds and makes live reads. It tells one [`Listener`] what has changed, and knows no other part.

mod departures;
mod discovered;
mod discovery;
mod held;
mod index;
mod intake;
mod live;
mod partition;
mod sieve;
mod source;
mod store;
mod subscriptions;
mod table;
#[cfg(test)]
mod tests;
mod view;

pub use departures::Departures;
pub use discovered::Discovered;
pub use discovery::follow_discovery;
pub use held::HeldRanges;
pub use intake::Intake;
pub use live::{Live, Question, Subject};
pub use partition::{Partition, Tables};
pub use sieve::Sieve;
pub use source::Source;
pub use store::{Cache, Changed, Listener};
pub use subscriptions::subscribe_to_known_views;
pub use table::{Delta, Stored, Table};
pub use view::{CachedView, ViewId, Views};
