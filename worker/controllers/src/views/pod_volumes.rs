//! The volumes of a pod that are backed by PersistentVolumeClaims.

use bulkhead_runtime::{IndexKey, Name};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use super::Pod;

#[derive(Debug)]
pub struct ClaimVolume {
    pub name: Name,
    /// `None` for an ephemeral volume, whose claim is made for the pod.
    pub claim: Option<Name>,
}

impl ClaimVolume {
    pub fn claim_name(&self, pod: &Pod) -> Name {
        self.claim.clone().unwrap_or_else(|| format!("{}-{}", pod.meta.name, self.name).into())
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

impl Pod {
    /// The index of the pods whose volumes name a claim.
    pub fn with_claim(claim: &str) -> IndexKey {
        IndexKey::new("claim", claim)
    }

    pub fn claims(&self) -> impl Iterator<Item = Name> {
        self.spec.volumes.iter().map(|volume| volume.claim_name(self))
    }
}
