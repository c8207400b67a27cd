//! Bulkhead's gRPC services.

/// Generated code refers to other packages by their paths.
macro_rules! packages {
    ($($package:ident),*) => {$(
        pub mod $package {
            pub mod v1 {
                include!(concat!(env!("OUT_DIR"), "/bulkhead.", stringify!($package), ".v1.rs"));
            }
        }
    )*};
}

mod generated {
    packages!(admin, insight, provider, relay, worker);
}

/// What operators ask of a coordinator.
pub use generated::admin::v1 as admin;
/// What `diff`, `explain` and `top` find.
pub use generated::insight::v1 as insight;
/// What workers ask of a cloud.
pub use generated::provider::v1 as provider;
/// What workers ask of a relay.
pub use generated::relay::v1 as relay;
/// What workers ask of a coordinator.
pub use generated::worker::v1 as worker;

mod findings;

pub use findings::Severity;

/// Describes the services to gRPC reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
