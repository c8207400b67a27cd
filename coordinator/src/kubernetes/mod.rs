//! Which Kubernetes the cluster runs, and whether Bulkhead can stand in for its manager.

mod sightings;
mod support;
mod survey;

pub use self::sightings::Server;
pub use self::support::{Acceptance, Kubernetes, Support};
pub use self::survey::survey;
