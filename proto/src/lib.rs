//! Bulkhead's gRPC services.

/// What workers ask of a coordinator.
pub mod worker {
    tonic::include_proto!("bulkhead.worker.v1");
}

/// What operators ask of a coordinator.
pub mod admin {
    tonic::include_proto!("bulkhead.admin.v1");
}

/// What workers ask of a cloud.
pub mod provider {
    tonic::include_proto!("bulkhead.provider.v1");
}

/// Describes the services to gRPC reflection.
pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");
