//! The filters on a pod's volumes: that its claims exist, and can be used from a node.

use bulkhead_runtime::Name;

use super::attach_limits::AttachLimits;
use super::attempt::Attempt;
use super::rejection::{Rejection, Verdict, require};
use super::volume_binding::Unbound;
use crate::cluster::Load;
use crate::flights::Promise;
use crate::plugin::{Plugin, Plugins};
use crate::views::{Claim, Mount, NodeFacts, PodFacts, StorageClass, Volume};

/// Each label that can tie a volume to a place, and the label that a node may have instead.
const PLACE_LABELS: [(&str, &str); 4] = [
    ("topology.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("topology.kubernetes.io/region", "topology.kubernetes.io/region"),
    ("failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
];

/// Why a pod's claims rule out every node.
#[derive(Debug, thiserror::Error)]
pub enum ClaimProblem {
    #[error("persistentvolumeclaim {0:?} not found")]
    NotFound(Name),
    #[error("waiting for ephemeral volume controller to create the persistentvolumeclaim {0:?}")]
    NotMadeYet(Name),
    #[error("persistentvolumeclaim {0:?} cannot be decoded")]
    Unreadable(Name),
    #[error("persistentvolumeclaim {0:?} is being deleted")]
    Deleting(Name),
    #[error("PVC {claim} was not created for pod {pod} (pod is not owner)")]
    NotOwned { claim: Name, pod: Name },
    #[error("persistentvolumeclaim {claim:?} bound to non-existent persistentvolume {volume:?}")]
    Lost { claim: Name, volume: Name },
    #[error("pod has unbound immediate PersistentVolumeClaims")]
    Unbound,
    #[error("persistentvolume {0:?} not found")]
    NoVolume(Name),
    #[error("persistentvolume {0:?} cannot be decoded")]
    UnreadableVolume(Name),
}

pub struct Volumes<'a> {
    attempt: Attempt<'a>,
    bound: Vec<&'a Volume>,
    unbound: Unbound<'a>,
    /// The keys of its ReadWriteOncePod claims, and how often other pods use them.
    exclusive: Vec<&'a Name>,
    rivals: i64,
    limits: AttachLimits<'a>,
}

impl<'a> Volumes<'a> {
    pub fn new(attempt: Attempt<'a>) -> Result<Self, ClaimProblem> {
        let Attempt { pod, profile, cluster, world, .. } = attempt;
        let (mut bound, mut unbound, mut exclusive) = (Vec::new(), Vec::new(), Vec::new());
        let mut waits_for_binder = false;
        for mount in pod.mounts.iter().filter(|_| profile.filters.overlaps(Plugins::STORAGE)) {
            let Mount::Claim { key, is_ephemeral } = mount else { continue };
            let claim = usable_claim(attempt, key, *is_ephemeral)?;
            if claim.spec.access_modes.iter().any(|mode| mode == "ReadWriteOncePod") {
                exclusive.push(key);
            }
            let class = claim.storage_class().and_then(|name| world.readable::<StorageClass>(name));
            match (
                claim.bound_volume(),
                class.filter(|class| class.waits_for_a_pod() && claim.spec.volume_name.is_empty()),
            ) {
                (Some(name), _) => match world.try_get::<Volume>(name) {
                    Ok(Some(volume)) if volume.is_anothers(&claim.meta) => waits_for_binder = true,
                    Ok(Some(volume)) => bound.push(volume),
                    Ok(None) => return Err(ClaimProblem::NoVolume(name.into())),
                    Err(_) => return Err(ClaimProblem::UnreadableVolume(name.into())),
                },
                _ if !profile.filters.has(Plugin::VolumeBinding) => {}
                (None, Some(class)) => unbound.push((key, claim, class)),
                (None, None) => waits_for_binder = true,
            }
        }
        if waits_for_binder {
            return Err(ClaimProblem::Unbound);
        }
        let rivals = exclusive.iter().map(|claim| cluster.users_of(claim)).sum();
        Ok(Self {
            attempt,
            bound,
            unbound: Unbound::new(attempt, unbound),
            exclusive,
            rivals,
            limits: AttachLimits::new(pod, world),
        })
    }

    pub fn count(&mut self, other: &PodFacts, times: i64) {
        self.rivals += times * other.claims().filter(|claim| self.exclusive.contains(claim)).count() as i64;
    }

    pub fn promises(&self, node: &NodeFacts) -> Vec<Promise> {
        self.unbound.promises(node).unwrap_or_default()
    }

    pub fn check(&self, node: &NodeFacts, load: &Load) -> Verdict {
        let is_off = |plugin| !self.attempt.profile.filters.has(plugin);
        let is_taken = |mount: &Mount| {
            load.pods.iter().flat_map(|other| &other.mounts).any(|other| other.collides_with(mount))
        };
        require(is_off(Plugin::VolumeRestrictions) || !self.attempt.pod.mounts.iter().any(is_taken), || {
            Rejection::about_pods(Plugin::VolumeRestrictions, "node(s) had no available disk")
        })?;
        require(is_off(Plugin::VolumeRestrictions) || self.rivals <= 0, || {
            let reason = "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod";
            Rejection::about_pods(Plugin::VolumeRestrictions, reason)
        })?;
        require(is_off(Plugin::NodeVolumeLimits) || self.limits.allow(node, load), || {
            Rejection::about_pods(Plugin::NodeVolumeLimits, "node(s) exceed max volume count")
        })?;
        if !is_off(Plugin::VolumeBinding) {
            let is_out_of_reach = self.bound.iter().any(|volume| !volume.is_reachable_from(node));
            let reach = is_out_of_reach.then_some("node(s) didn't match PersistentVolume's node affinity");
            let reasons: Vec<_> =
                reach.into_iter().chain(self.unbound.promises(node).err()).map(Into::into).collect();
            require(reasons.is_empty(), || Rejection {
                plugin: Plugin::VolumeBinding,
                reasons,
                is_about_pods: false,
            })?;
        }
        require(
            is_off(Plugin::VolumeZone) || self.bound.iter().all(|volume| shares_place(volume, node)),
            || Rejection::lasting(Plugin::VolumeZone, "node(s) had no available volume zone"),
        )
    }
}

fn usable_claim<'a>(
    Attempt { pod, world, .. }: Attempt<'a>,
    key: &str,
    is_ephemeral: bool,
) -> Result<&'a Claim, ClaimProblem> {
    let name = key.split_once('/').map_or(key, |(_, name)| name);
    let claim = world.try_get::<Claim>(key).map_err(|_| ClaimProblem::Unreadable(name.into()))?;
    Err(match claim {
        None if is_ephemeral => ClaimProblem::NotMadeYet(name.into()),
        None => ClaimProblem::NotFound(name.into()),
        Some(claim) if claim.status.phase == "Lost" => {
            ClaimProblem::Lost { claim: name.into(), volume: claim.spec.volume_name.clone() }
        }
        Some(claim) if claim.meta.is_deleting() => ClaimProblem::Deleting(name.into()),
        Some(claim) if is_ephemeral && !claim.meta.is_controlled_by(&pod.meta) => {
            ClaimProblem::NotOwned { claim: key.into(), pod: pod.key.clone() }
        }
        Some(claim) => return Ok(claim),
    })
}

/// A node with none of the labels is in a cluster without zones. A volume's label joins several with `__`.
fn shares_place(volume: &Volume, node: &NodeFacts) -> bool {
    let agrees = |(key, instead): &(&str, &str)| {
        let place = node.label(key).or_else(|| node.label(instead));
        volume
            .meta
            .labels
            .get(key)
            .is_none_or(|places| places.split("__").any(|listed| Some(listed) == place))
    };
    PLACE_LABELS.iter().all(agrees) || PLACE_LABELS.iter().all(|(key, _)| node.label(key).is_none())
}
