//! One profile: the policy for the pods with one schedulerName.

use bulkhead_runtime::Name;
use jiff::SignedDuration;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::arguments::*;
use super::checks::{BadConfig, MOST_SECONDS, scheduler_name, within};
use super::points::{Point, Points, plugin_named};
use crate::plugin::{Plugin, Plugins};
use crate::views::NodeRules;

#[derive(Clone, Debug)]
pub struct Profile {
    /// Empty until `--scheduler-name` is applied, if the file gives none.
    pub name: Name,
    pub filters: Plugins,
    pub weights: Vec<(Plugin, i64)>,
    pub preempts: bool,
    /// The search stops when this share of all nodes has passed the filters. Zero lets the cluster's size decide.
    pub percentage_of_nodes: usize,
    pub fit: FitArgs,
    pub balance: BalanceArgs,
    pub affinity: AffinityArgs,
    pub added_affinity: NodeRules,
    pub spread: DefaultSpread,
    pub preemption: PreemptionArgs,
    pub volume_timeout: SignedDuration,
}

impl Default for Profile {
    fn default() -> Self {
        Self::running(&Points::default())
    }
}

impl Profile {
    fn running(points: &Points) -> Self {
        Self {
            name: Name::default(),
            filters: points.filters(),
            weights: points.weights(),
            preempts: points.runs(Point::PostFilter, Plugin::DefaultPreemption),
            percentage_of_nodes: 0,
            fit: FitArgs::default(),
            balance: BalanceArgs::default(),
            affinity: AffinityArgs::default(),
            added_affinity: NodeRules::default(),
            spread: DefaultSpread::default(),
            preemption: PreemptionArgs::default(),
            volume_timeout: SignedDuration::from_secs(VolumeArgs::default().bind_timeout_seconds),
        }
    }

    fn configure(&mut self, plugin: Plugin, args: Map<String, Value>) -> Result<(), BadConfig> {
        match plugin {
            Plugin::NodeResourcesFit => self.fit = parse::<FitArgs>(args)?.checked()?,
            Plugin::NodeResourcesBalancedAllocation => {
                self.balance = parse::<BalanceArgs>(args)?.checked()?
            }
            Plugin::InterPodAffinity => {
                self.affinity = parse(args)?;
                within("hardPodAffinityWeight", self.affinity.hard_pod_affinity_weight, 0..=100)?;
            }
            Plugin::NodeAffinity => self.added_affinity = parse::<NodeAffinityArgs>(args)?.checked()?,
            Plugin::PodTopologySpread => self.spread = parse::<SpreadArgs>(args)?.checked()?,
            Plugin::DefaultPreemption => self.preemption = parse::<PreemptionArgs>(args)?.checked()?,
            Plugin::VolumeBinding => {
                let seconds = parse::<VolumeArgs>(args)?.bind_timeout_seconds;
                self.volume_timeout =
                    SignedDuration::from_secs(within("bindTimeoutSeconds", seconds, 0..=MOST_SECONDS)?);
            }
            // Its only arguments are time limits.
            Plugin::DynamicResources => {}
            _ if args.is_empty() => {}
            _ => return Err(BadConfig::TakesNoArguments),
        }
        Ok(())
    }
}

fn parse<T: DeserializeOwned>(args: Map<String, Value>) -> Result<T, BadConfig> {
    Ok(serde_json::from_value(args.into())?)
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct StatedProfile {
    scheduler_name: Option<String>,
    percentage_of_nodes_to_score: Option<i64>,
    plugins: Option<Points>,
    plugin_config: Option<Vec<PluginConfig>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PluginConfig {
    name: String,
    args: Option<Map<String, Value>>,
}

impl StatedProfile {
    pub fn resolve(self, usual_percentage: Option<i64>) -> Result<Profile, BadConfig> {
        let points = self.plugins.unwrap_or_default();
        points.check()?;
        let percentage = self.percentage_of_nodes_to_score.or(usual_percentage).unwrap_or_default();
        let mut profile = Profile {
            name: self.scheduler_name.as_deref().map(scheduler_name).transpose()?.unwrap_or_default().into(),
            percentage_of_nodes: within("percentageOfNodesToScore", percentage, 0..=100)? as usize,
            ..Profile::running(&points)
        };
        let mut configured = Vec::new();
        for PluginConfig { name, args } in self.plugin_config.unwrap_or_default() {
            let (plugin, mut args) = (plugin_named(&name)?, args.unwrap_or_default());
            if configured.contains(&plugin) {
                return Err(BadConfig::ConfiguredTwice(name));
            }
            configured.push(plugin);
            args.retain(|key, value| !value.is_null() && key != "apiVersion" && key != "kind");
            profile
                .configure(plugin, args)
                .map_err(|error| BadConfig::Arguments { plugin: name, source: error.into() })?;
        }
        Ok(profile)
    }
}
