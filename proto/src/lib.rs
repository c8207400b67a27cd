//! Bulkhead's gRPC services.
