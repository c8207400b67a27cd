//! What every process needs: its flags, connections, HTTP port, telemetry and shutdown.

pub mod access_map;
pub mod address;
pub mod cluster;
pub mod command_line;
pub mod grpc;
pub mod http;
mod otlp;
pub mod rbac;
pub mod shutdown;
pub mod telemetry;
pub mod tls;
