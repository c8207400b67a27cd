//! What a controller is written against: its declaration, and the world that a reconcile sees. No input or output.

mod change;
mod controller;
mod every_kind;
mod hints;
mod memory;
mod outside;
mod world;

pub use change::{Change, Keys};
pub(crate) use controller::Trigger;
pub use controller::{Controller, Gate, Right};
pub use every_kind::Metadata;
pub(crate) use hints::Hints;
pub use memory::Memory;
pub(crate) use outside::Call;
pub use outside::Grant;
pub use world::World;
pub(crate) use world::{Context, Purpose, Trail};
