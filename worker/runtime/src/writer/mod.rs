//! The one writer. Every request that changes the cluster leaves through `sender.rs`, which checks the right to
//! write and adds the identity. Replies go back into the cache.

mod author;
mod braking;
mod causes;
mod changes;
mod distress;
mod encode;
mod events;
mod ownership;
#[cfg(test)]
mod ownership_tests;
mod pace;
mod permit;
mod sender;
mod series;
mod window;

pub use author::Author;
pub use braking::Braking;
pub use changes::{Sent, Writer};
pub use encode::go_json;
pub use ownership::{Ownership, Tenure, Ticket};
pub use pace::LONGEST_HOLD;
pub use sender::{Sender, user_of};
