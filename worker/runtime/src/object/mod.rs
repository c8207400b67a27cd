//! What the runtime knows about any Kubernetes object.

mod labels;
mod lenient;
mod meta;
mod selector;
mod shared;
mod view;

pub use labels::Labels;
pub use lenient::{any_time, null_as_default};
pub use meta::{Meta, OwnerRef, Uid, qualified};
pub use selector::{Operator, Requirement, Selector};
pub use shared::Shared;
pub use view::{IndexKey, Reach, Remains, View};
pub(crate) use view::{MetaOnly, Object, Undecoded};
