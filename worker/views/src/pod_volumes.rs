//! The volumes of a pod that are backed by PersistentVolumeClaims.

use bulkhead_runtime::{Meta, Name};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

#[derive(Debug)]
pub struct ClaimVolume {
    pub name: Name,
    /// `None` for an ephemeral volume, whose claim is made for the pod.
    pub claim: Option<Name>,
}

impl ClaimVolume {
    pub fn claim_name(&self, pod: &Meta) -> Name {
        self.claim.clone().unwrap_or_else(|| format!("{}-{}", pod.name, self.name).into())
    }
}

pub(super) fn claim_volumes<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Box<[ClaimVolume]>, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Volume {
        name: Name,
        persistent_volume_claim: Option<Source>,
        ephemeral: Option<IgnoredAny>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Source {
        claim_name: Name,
    }
    let volumes = Vec::<Volume>::deserialize(deserializer)?.into_iter().filter_map(|volume| {
        let claim = volume.persistent_volume_claim.map(|source| source.claim_name);
        (claim.is_some() || volume.ephemeral.is_some()).then_some(ClaimVolume { name: volume.name, claim })
    });
    Ok(volumes.collect())
}
