//! The volumes of a pod that limit where it can run.

use bulkhead_runtime::{Labels, Meta, Name, qualified};
use bulkhead_views::storage::migration::as_csi;
use bulkhead_views::storage::{Csi, Source};
use serde::Deserialize;
use serde::de::IgnoredAny;

pub enum Mount {
    Claim {
        /// `namespace/name`.
        key: Name,
        is_ephemeral: bool,
    },
    Disk(Box<Disk>),
}

/// A volume that the pod describes itself.
pub struct Disk {
    /// If it counts against a driver's limit.
    pub csi: Option<Csi>,
    /// Two pods on one node that share any of these names must both only read.
    names: Vec<String>,
    only_reads: bool,
}

impl Mount {
    pub fn collides_with(&self, other: &Self) -> bool {
        let (Self::Disk(one), Self::Disk(other)) = (self, other) else { return false };
        !(one.only_reads && other.only_reads) && one.names.iter().any(|name| other.names.contains(name))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredVolume {
    name: Name,
    persistent_volume_claim: Option<ClaimSource>,
    ephemeral: Option<IgnoredAny>,
    iscsi: Option<NetworkDisk>,
    rbd: Option<NetworkDisk>,
    #[serde(flatten)]
    source: Source,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaimSource {
    claim_name: Name,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NetworkDisk {
    iqn: String,
    monitors: Vec<String>,
    pool: String,
    image: String,
    read_only: bool,
}

impl StoredVolume {
    pub fn into_mount(self, pod: &Meta) -> Option<Mount> {
        let is_ephemeral = self.ephemeral.is_some();
        let named = self.persistent_volume_claim.map(|source| source.claim_name);
        if let Some(claim) =
            named.or_else(|| is_ephemeral.then(|| format!("{}-{}", pod.name, self.name).into()))
        {
            return Some(Mount::Claim { key: qualified(&pod.namespace, &claim), is_ephemeral });
        }
        let (names, only_reads) = match (
            self.iscsi,
            self.rbd,
            &self.source.gce_persistent_disk,
            &self.source.aws_elastic_block_store,
        ) {
            (Some(disk), ..) => (vec![format!("iscsi {}", disk.iqn)], disk.read_only),
            (_, Some(NetworkDisk { monitors, pool, image, read_only, .. }), ..) => {
                (monitors.iter().map(|monitor| format!("rbd {monitor} {pool} {image}")).collect(), read_only)
            }
            (_, _, Some(disk), _) => (vec![format!("gce {}", disk.id)], disk.read_only),
            // Not even readers can share one of these.
            (.., Some(disk)) => (vec![format!("ebs {}", disk.id)], false),
            _ => (Vec::new(), true),
        };
        let csi = as_csi(&self.source, &Labels::default());
        (csi.is_some() || !names.is_empty()).then(|| Mount::Disk(Box::new(Disk { csi, names, only_reads })))
    }
}
