//! What the runtime knows about any Kubernetes object.

mod kind;
mod labels;
mod meta;
mod selector;
mod shared;
mod time;
mod view;

pub use kind::Kind;
pub(crate) use kind::SEGMENT;
pub use labels::Labels;
pub use meta::{Meta, OwnerRef, Uid, Version, qualified};
pub use selector::{Operator, Requirement, Selector};
pub use shared::Shared;
pub use time::any_time;
pub use view::{IndexKey, Reach, Remains, View, null_as_default};
pub(crate) use view::{MetaOnly, Object, Undecoded};

/// A short string. Most names, label keys and label values fit without an allocation.
pub type Name = compact_str::CompactString;
