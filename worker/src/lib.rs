//! Runs your own Kubernetes controllers on a Bulkhead fleet, which gives them sharding, fencing, fair queues, warm
//! standbys, metrics and traces.
//!
//! A [`Controller`] is a function from an object and a [`Context`] to a [`Plan`]. A [`Worker`] makes a program of
//! some. `docs/library.md` in the repository is the guide.

mod args;
mod attending;
mod library;
mod link;
mod process;
mod rbac;
mod stock_flags;

pub use bulkhead_runtime::Grant;
pub use library::{Context, Controller, Error, Object, Plan, Scope, Worker};

/// For the `bulkhead` binary. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use bulkhead_controllers::full_name;

    pub use crate::args::Args;
    pub use crate::process::{Error, run};
    pub use crate::rbac::{Users, built_in, manifests};
    pub use crate::stock_flags::{INERT_HEADINGS, StockFlags};
}
