//! What Bulkhead's coordinator and workers have in common.

pub mod backoff;
pub mod cluster;
pub mod command_line;
pub mod error;
pub mod files;
pub mod flags;
pub mod fleet;
pub mod health;
pub mod host;
pub mod http;
pub mod ids;
pub mod protocol;
pub mod rbac;
pub mod shard;
pub mod shutdown;
pub mod telemetry;
pub mod tls;
