//! Single requests to the apiserver. `kube` supplies the credentials; bodies stay bytes until somebody wants them.

mod client;
mod error;
mod list;
mod list_reader;
mod naps;
mod notable;
mod object;
mod prune;
mod query;
mod skim;
mod watch;
mod wire;

pub use client::Api;
pub use error::ApiError;
pub use list::{Age, PAGE_SIZE};
pub use notable::RECYCLER_NAMESPACE;
pub use object::{Encoded, Form, Object};
pub use prune::Pruner;
pub use query::{Line, Query, Subset};
pub(crate) use watch::{News, Watch};
pub use wire::{EventType, Glance, Header, Unreadable, from_json};
