//! Runs a controller against a hand-filled cache, without an apiserver, and shows its exact writes.
//!
//! Everything here panics on misuse, as test code should.

mod answers;
mod fixture;
mod planned;
mod unread;

pub use fixture::{Fixture, NAMESPACE, NOW, ago};
pub use planned::{Planned, PlannedWrite};
pub use unread::assert_skips_unread;
