//! Which plugins a profile runs at which extension points, and with what weights.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IntoDeserializer;

use super::checks::BadConfig;
use crate::plugin::Plugin::{self, *};
use crate::plugin::Plugins;

pub const FILTERS: [Plugin; 13] = [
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
];
pub const WEIGHTS: [(Plugin, i64); 7] = [
    (TaintToleration, 3),
    (NodeAffinity, 2),
    (NodeResourcesFit, 1),
    (PodTopologySpread, 2),
    (InterPodAffinity, 2),
    (NodeResourcesBalancedAllocation, 1),
    (ImageLocality, 1),
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Point {
    /// Stands for every point that a plugin has.
    #[serde(rename = "multiPoint")]
    Every,
    PreEnqueue,
    QueueSort,
    PreFilter,
    Filter,
    PostFilter,
    PreScore,
    Score,
    Reserve,
    Permit,
    PreBind,
    Bind,
    PostBind,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Changes {
    enabled: Option<Vec<Entry>>,
    disabled: Option<Vec<Entry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    name: String,
    weight: Option<u32>,
}

/// A profile's changes to the default set.
#[derive(Default, Deserialize)]
#[serde(transparent)]
pub struct Points(BTreeMap<Point, Option<Changes>>);

pub fn plugin_named(name: &str) -> Result<Plugin, BadConfig> {
    Plugin::deserialize(name.into_deserializer())
        .map_err(|_: serde::de::value::Error| BadConfig::UnknownPlugin(name.into()))
}

impl Points {
    pub fn check(&self) -> Result<(), BadConfig> {
        for (point, changes) in &self.0 {
            for entry in changes.iter().flat_map(|changes| changes.enabled.iter().flatten()) {
                let plugin = plugin_named(&entry.name)?;
                let has_score = plugin == VolumeBinding || WEIGHTS.iter().any(|(known, _)| *known == plugin);
                match point {
                    Point::Filter if !FILTERS.contains(&plugin) => {
                        return Err(BadConfig::NotAFilter(plugin));
                    }
                    Point::Score if !has_score => return Err(BadConfig::NotAScore(plugin)),
                    _ => {}
                }
            }
        }
        let mut needed = vec![(Point::QueueSort, PrioritySort), (Point::Bind, DefaultBinder)];
        if self.runs(Point::Filter, VolumeBinding) {
            needed.extend([(Point::Reserve, VolumeBinding), (Point::PreBind, VolumeBinding)]);
        }
        match needed.into_iter().find(|(point, plugin)| !self.runs(*point, *plugin)) {
            Some((_, VolumeBinding)) => Err(BadConfig::PartOfVolumeBinding),
            Some((_, plugin)) => Err(BadConfig::Irreplaceable(plugin)),
            None => Ok(()),
        }
    }

    pub fn runs(&self, point: Point, plugin: Plugin) -> bool {
        self.weight(point, plugin, 1).is_some()
    }

    pub fn filters(&self) -> Plugins {
        FILTERS.into_iter().filter(|plugin| self.runs(Point::Filter, *plugin)).collect()
    }

    pub fn weights(&self) -> Vec<(Plugin, i64)> {
        WEIGHTS
            .into_iter()
            .filter_map(|(plugin, usual)| Some((plugin, self.weight(Point::Score, plugin, usual)?)))
            .collect()
    }

    /// `None` if the plugin is off. The point itself has the last word, and enabling beats disabling.
    fn weight(&self, point: Point, plugin: Plugin, usual: i64) -> Option<i64> {
        let is_it = |entry: &&Entry| plugin_named(&entry.name).is_ok_and(|named| named == plugin);
        for changes in [point, Point::Every].iter().filter_map(|point| self.0.get(point)?.as_ref()) {
            if let Some(entry) = changes.enabled.iter().flatten().find(is_it) {
                return Some(entry.weight.unwrap_or_default().max(1).into());
            } else if changes.disabled.iter().flatten().any(|entry| entry.name == "*" || is_it(&entry)) {
                return None;
            }
        }
        Some(usual)
    }
}
