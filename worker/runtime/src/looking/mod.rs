//! Looking without writing: `diff`, `explain` and `top`.
//!
//! Plans are made as for work, from the cache and from live reads. They are never carried out, their outside calls are not
//! made, and what they remember is dropped.

mod diff;
mod explain;
mod gauges;
mod looker;
mod objects;
mod planned;
mod top;
mod voices;

pub use explain::{Describer, LookError};
pub use gauges::Gauges;
pub use looker::{Looker, Territory};
pub(crate) use voices::Voices;
