//! Bulkhead's gRPC services.

/// What workers ask of a coordinator.
pub mod worker {
    include!(concat!(env!("OUT_DIR"), "/bulkhead.worker.v1.rs"));
}

/// What workers ask of a relay.
pub mod relay {
    include!(concat!(env!("OUT_DIR"), "/bulkhead.relay.v1.rs"));
}

/// What operators ask of a coordinator.
pub mod admin {
    include!(concat!(env!("OUT_DIR"), "/bulkhead.admin.v1.rs"));
}

/// What workers ask of a cloud.
pub mod provider {
    include!(concat!(env!("OUT_DIR"), "/bulkhead.provider.v1.rs"));
}

/// Describes the services to gRPC reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
