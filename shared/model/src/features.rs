//! What differs between releases of Kubernetes, as far as controllers are concerned.

use std::collections::BTreeMap;

/// The newest 1.x that this table describes. Adding a release is this number, and the rows that it changes.
pub const NEWEST_MINOR: u16 = 37;

/// Assumed of a server that has not been asked yet.
const USUAL_MINOR: u16 = 34;

/// Whether each is on, by name. One that is not named is as its release has it by default.
pub type Gates = BTreeMap<String, bool>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    AutoscalerGeneration,
    AutoscalerTolerance,
    DeviceTaintRules,
    DeviceTaints,
    ExtendedResources,
    JobsForgetTheirStart,
    MaxUnavailable,
    PodCertificates,
    ScaleToZero,
    StorageMigration,
    TerminatingReplicas,
    TrustBundles,
    UnusedClaims,
}

/// Each feature that is built, its gate, and the release from which that is on by default.
const BUILT: [(Feature, &str, u16); 13] = [
    (Feature::AutoscalerTolerance, "HPAConfigurableTolerance", 35),
    (Feature::TerminatingReplicas, "DeploymentReplicaSetTerminatingReplicas", 35),
    (Feature::DeviceTaints, "DRADeviceTaints", 36),
    (Feature::ExtendedResources, "DRAExtendedResource", 36),
    (Feature::JobsForgetTheirStart, "MutableSchedulingDirectivesForSuspendedJobs", 36),
    (Feature::AutoscalerGeneration, "HPAGeneration", 37),
    (Feature::DeviceTaintRules, "DRADeviceTaintRules", 37),
    (Feature::MaxUnavailable, "MaxUnavailableStatefulSet", 37),
    (Feature::PodCertificates, "PodCertificateRequest", 37),
    (Feature::ScaleToZero, "HPAScaleToZero", 37),
    (Feature::StorageMigration, "StorageVersionMigrator", 37),
    (Feature::TrustBundles, "ClusterTrustBundle", 37),
    (Feature::UnusedClaims, "PersistentVolumeClaimUnusedSinceTime", 37),
];

/// These change controllers too, and are not built. None is on by default.
pub const UNBUILT: [&str; 12] = [
    "AllAlpha",
    "AllBeta",
    "CoordinatedLeaderElection",
    "DRAResourcePoolStatus",
    "DRAWorkloadResourceClaims",
    "EvictionRequestAPI",
    "GenericWorkload",
    "InTreePluginPortworxUnregister",
    "NodeLifecycleConditions",
    "StatefulSetRecreateStrategy",
    "StorageVersionAPI",
    "WorkloadWithJob",
];

pub fn changes_controllers(gate: &str) -> bool {
    BUILT.iter().any(|(_, name, _)| *name == gate) || UNBUILT.contains(&gate)
}

/// Which features are on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Features {
    /// The 34 of 1.34, for the few differences that have no gate.
    pub minor: u16,
    on: u32,
}

impl Features {
    pub fn of(minor: u16, gates: &Gates) -> Self {
        let is_on = |(_, gate, since): &&(_, &str, u16)| gates.get(*gate).copied().unwrap_or(minor >= *since);
        Self { minor, on: BUILT.iter().filter(is_on).map(|(feature, ..)| 1 << *feature as u32).sum() }
    }

    /// As `overrides` have them, for a server that has not been asked yet.
    pub fn assumed(overrides: &Gates) -> Self {
        Self::of(USUAL_MINOR, overrides)
    }

    pub fn has(self, feature: Feature) -> bool {
        self.on >> feature as u32 & 1 == 1
    }

    /// The gates of those that are on.
    pub fn gates(self) -> impl Iterator<Item = &'static str> {
        BUILT.into_iter().filter(move |(feature, ..)| self.has(*feature)).map(|(_, gate, _)| gate)
    }
}

impl Default for Features {
    fn default() -> Self {
        Self::assumed(&Gates::new())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gate_wins_over_the_release() {
        let counts =
            [34, 35, 36, NEWEST_MINOR].map(|minor| Features::of(minor, &Gates::new()).gates().count());
        assert_eq!(counts, [0, 2, 5, BUILT.len()]);
        let gates = [("HPAScaleToZero".into(), true), ("HPAConfigurableTolerance".into(), false)].into();
        let on = Vec::from_iter(Features::of(35, &gates).gates());
        assert_eq!(on, ["DeploymentReplicaSetTerminatingReplicas", "HPAScaleToZero"]);
    }
}
