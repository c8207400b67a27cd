//! What a reconcile returns: writes in order, and when to look again.

mod errand;
mod event;
mod patch;
mod reason;
mod steps;
mod target;
mod withholding;
mod write;

pub(crate) use errand::Errand;
pub use errand::{Fate, Receipt};
pub use event::Event;
pub use patch::merge_patch;
pub use reason::Reason;
pub use steps::{Halt, Outcome, Plan};
pub(crate) use steps::{Kept, Step};
pub use target::Target;
pub(crate) use write::Action;
pub use write::{NewName, Write};
