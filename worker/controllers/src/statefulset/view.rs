//! StatefulSets, and the names that follow from them.

use std::ops::Range;

use bulkhead_runtime::{IndexKey, Kind, Meta, Name, OwnerRef, Selector, Shared, View};
use serde::{Deserialize, Serialize};

use crate::common::int_or_percent::IntOrPercent;
use crate::common::names::LONGEST_LABEL;
use crate::common::revisions::Revised;
use crate::common::template::Template;
use crate::common::unknown;

#[derive(Debug, Deserialize)]
pub struct StatefulSet {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub replicas: i32,
    pub min_ready_seconds: i32,
    pub revision_history_limit: Option<i32>,
    pub selector: Selector,
    pub service_name: Name,
    pub template: Template,
    pub volume_claim_templates: Vec<ClaimTemplate>,
    #[serde(rename = "persistentVolumeClaimRetentionPolicy")]
    pub retention: RetentionPolicy,
    pod_management_policy: Name,
    update_strategy: Strategy,
    ordinals: Ordinals,
}

#[derive(Debug, Deserialize)]
#[serde(from = "Template")]
pub struct ClaimTemplate {
    pub name: Name,
    /// Unlike a pod template's, these pass to what is made from it.
    pub owners: Shared<OwnerRef>,
    pub template: Template,
}

impl From<Template> for ClaimTemplate {
    fn from(template: Template) -> Self {
        #[derive(Default, Deserialize)]
        struct Head {
            metadata: Metadata,
        }
        // Not a whole `Meta`: the apiserver does not validate a template's other fields.
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Metadata {
            name: Name,
            owner_references: Shared<OwnerRef>,
        }
        let Metadata { name, owner_references } = template.read::<Head>().metadata;
        Self { name, owners: owner_references, template }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RetentionPolicy {
    pub when_deleted: Fate,
    pub when_scaled: Fate,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
pub enum Fate {
    Delete,
    #[default]
    #[serde(other)]
    Retain,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Strategy {
    #[serde(rename = "type")]
    name: Name,
    /// The apiserver leaves this out if the user named the type and nothing else.
    rolling_update: Option<RollingUpdate>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RollingUpdate {
    partition: i32,
    max_unavailable: Option<IntOrPercent>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Ordinals {
    start: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: i64,
    pub replicas: i32,
    pub ready_replicas: i32,
    pub available_replicas: i32,
    pub current_replicas: i32,
    pub updated_replicas: i32,
    pub current_revision: Name,
    pub update_revision: Name,
    pub collision_count: Option<i32>,
}

impl View for StatefulSet {
    const KIND: Kind = Kind::namespaced("apps", "v1", "StatefulSet", "statefulsets");

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn selector(&self) -> Option<&Selector> {
        Some(&self.spec.selector)
    }

    fn index_keys(&self) -> Vec<IndexKey> {
        let templates = self.spec.volume_claim_templates.iter();
        templates
            .map(|template| Self::with_claims(&format!("{}-{}", template.name, self.meta.name)))
            .collect()
    }
}

impl Revised for StatefulSet {
    const HASH_LABEL: &'static str = "controller.kubernetes.io/hash";
    const ROUNDS_INTEGERS: bool = true;
    const LONGEST_REVISION_NAME: usize = LONGEST_LABEL;

    fn template(&self) -> &Template {
        &self.spec.template
    }

    fn collision_count(&self) -> i32 {
        self.status.collision_count.unwrap_or(0)
    }
}

/// The stem and the ordinal of a name such as `web-0`.
pub fn split_ordinal(name: &str) -> Option<(&str, i64)> {
    let (stem, digits) = name.rsplit_once('-')?;
    let is_canonical = digits == "0" || !digits.starts_with('0');
    Some((stem, digits.parse::<u32>().ok().filter(|_| is_canonical)?.into()))
}

pub fn claim_name(template: &str, pod: &str) -> String {
    format!("{template}-{pod}")
}

impl StatefulSet {
    /// The index of the sets whose claims are called `<stem>-<ordinal>`.
    pub fn with_claims(stem: &str) -> IndexKey {
        IndexKey::new("claims", stem)
    }

    /// The ordinals that should have a pod.
    pub fn ordinals(&self) -> Range<i64> {
        let start = i64::from(self.spec.ordinals.start);
        start..start + i64::from(self.spec.replicas)
    }

    pub fn ordinal_of(&self, pod: &str) -> Option<i64> {
        split_ordinal(pod).filter(|(stem, _)| *stem == self.meta.name).map(|(_, ordinal)| ordinal)
    }

    pub fn pod_name(&self, ordinal: i64) -> String {
        format!("{}-{ordinal}", self.meta.name)
    }

    pub fn claim_name(&self, template: &ClaimTemplate, ordinal: i64) -> String {
        claim_name(&template.name, &self.pod_name(ordinal))
    }

    /// `None` unless the name is that of one of the set's claims.
    pub fn ordinal_of_claim(&self, claim: &str) -> Option<i64> {
        let (stem, ordinal) = split_ordinal(claim)?;
        let template = stem.strip_suffix(self.meta.name.as_str())?.strip_suffix('-')?;
        self.spec.volume_claim_templates.iter().any(|known| known.name == template).then_some(ordinal)
    }

    pub fn unknown_field(&self) -> Option<&'static str> {
        unknown::first_of([
            ("spec.updateStrategy.type", &self.spec.update_strategy.name, &["RollingUpdate", "OnDelete"]),
            ("spec.podManagementPolicy", &self.spec.pod_management_policy, &["OrderedReady", "Parallel"]),
        ])
    }

    /// At least one.
    pub fn most_unavailable(&self) -> usize {
        let stated =
            self.spec.update_strategy.rolling_update.as_ref().and_then(|it| it.max_unavailable.as_ref());
        stated.and_then(|it| it.rounded_down(self.spec.replicas).ok()?.try_into().ok()).unwrap_or(1).max(1)
    }

    pub fn is_ordered(&self) -> bool {
        self.spec.pod_management_policy != "Parallel"
    }

    pub fn rolls(&self) -> bool {
        self.spec.update_strategy.name != "OnDelete"
    }

    /// How many pods, from the first, stay at the current revision.
    pub fn partition(&self) -> Option<i32> {
        self.spec.update_strategy.rolling_update.as_ref().map(|rolling| rolling.partition)
    }
}
