//! kube-scheduler's plugins. Here they only name the parts that a profile can turn off, and the reasons to wait.

use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Plugin {
    SchedulingGates,
    PrioritySort,
    NodeUnschedulable,
    NodeName,
    TaintToleration,
    NodeAffinity,
    NodePorts,
    NodeResourcesFit,
    VolumeRestrictions,
    NodeVolumeLimits,
    VolumeBinding,
    VolumeZone,
    PodTopologySpread,
    InterPodAffinity,
    DynamicResources,
    DefaultPreemption,
    NodeResourcesBalancedAllocation,
    ImageLocality,
    DefaultBinder,
}

/// A set of plugins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Plugins(u32);

impl Plugins {
    pub const ALL: Self = Self(u32::MAX);
    /// The filters that look at which pods are where.
    pub const NEIGHBOURS: Self = Self::of(&[Plugin::PodTopologySpread, Plugin::InterPodAffinity]);
    pub const STORAGE: Self = Self::of(&[
        Plugin::VolumeRestrictions,
        Plugin::NodeVolumeLimits,
        Plugin::VolumeBinding,
        Plugin::VolumeZone,
    ]);
    pub const DEVICES: Self = Self::of(&[Plugin::DynamicResources]);
    /// The filters that may relent when a pod leaves.
    pub const ROOM: Self = Self(
        Self::NEIGHBOURS.0
            | Self::of(&[
                Plugin::NodePorts,
                Plugin::NodeResourcesFit,
                Plugin::VolumeRestrictions,
                Plugin::NodeVolumeLimits,
            ])
            .0,
    );

    pub const fn of(plugins: &[Plugin]) -> Self {
        match plugins {
            [] => Self(0),
            [first, rest @ ..] => Self(1 << *first as u32 | Self::of(rest).0),
        }
    }

    pub fn has(self, plugin: Plugin) -> bool {
        self.0 & (1 << plugin as u32) != 0
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl FromIterator<Plugin> for Plugins {
    fn from_iter<I: IntoIterator<Item = Plugin>>(plugins: I) -> Self {
        Self(plugins.into_iter().fold(0, |set, plugin| set | 1 << plugin as u32))
    }
}
