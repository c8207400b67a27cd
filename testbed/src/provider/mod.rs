//! Stand-ins for a cloud, on loopback: a provider that can misbehave, and an instance metadata service.

mod cloud;
mod metadata;
mod server;

use anyhow::Result;

pub use cloud::{Balancer, Cloud};
pub use metadata::{Answer, MetadataMock};
pub use server::{MockProvider, Trouble};

use crate::Cluster;

/// Writes the static provider's configuration, replacing an earlier one, and returns the workers' flags for it.
pub fn static_flags(cluster: &Cluster, config: &str) -> Result<[String; 2]> {
    let path = cluster.scratch().join("cloud.yaml");
    let draft = path.with_extension("draft");
    std::fs::write(&draft, config)?;
    std::fs::rename(&draft, &path)?;
    Ok(["--cloud-provider=static".to_owned(), format!("--cloud-config={}", path.display())])
}
