//! The kinds, values and themes that scripts are drawn from. `catalog.yaml` holds them.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::script::{Settings, Target, set};

pub const BUILT_IN: &str = include_str!("catalog.yaml");

/// The values to draw from, by JSON pointer.
pub type Choices = BTreeMap<String, Vec<Value>>;
pub type Weights = BTreeMap<Move, u32>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Catalog {
    pod: Value,
    /// For any pod or pod template.
    pub pod_fields: Choices,
    /// For any object.
    pub object_fields: Choices,
    /// By plural. All of them are compared, and those with names are also created.
    pub kinds: BTreeMap<String, Kind>,
    pub themes: BTreeMap<String, Theme>,
    pub moves: Weights,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Kind {
    pub api_version: String,
    pub kind: String,
    pub cluster_scoped: bool,
    pub names: Vec<String>,
    /// Where its pod template is.
    pub template: Option<String>,
    pub template_is_fixed: bool,
    /// The kinds that controllers make for it, with its `app` label.
    pub makes: Vec<String>,
    /// Whether a change to it has its controller try a refused write again.
    pub retried: bool,
    /// What makes it valid.
    base: Settings,
    /// Drawn for each new object.
    pub always: Choices,
    /// May be drawn for a new object.
    pub fixed: Choices,
    /// May be drawn for a new object, and changed later.
    pub fields: Choices,
    /// What is changed through a subresource.
    pub subresources: BTreeMap<String, Choices>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Theme {
    pub nodes: usize,
    pub begins: Vec<Vec<String>>,
    pub kinds: Vec<String>,
    pub moves: Weights,
    pub pod_fields: Choices,
}

/// A sort of step.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Move {
    Create,
    Set,
    SetTemplate,
    Own,
    Hold,
    Delete,
    Pod,
    Node,
    Webhook,
    Outage,
    Shard,
}

impl Catalog {
    pub fn parse(text: &str) -> Result<Self> {
        let catalog: Self = serde_saphyr::from_str(text)?;
        let in_themes =
            catalog.themes.values().flat_map(|theme| theme.begins.iter().flatten().chain(&theme.kinds));
        for plural in in_themes.chain(catalog.kinds.values().flat_map(|kind| &kind.makes)) {
            catalog.kind(plural)?;
        }
        Ok(catalog)
    }

    pub fn kind(&self, plural: &str) -> Result<&Kind> {
        self.kinds.get(plural).with_context(|| format!("the catalog has no kind {plural}"))
    }

    /// The path of a kind's objects in a namespace, or in all if that is empty.
    pub fn collection(&self, plural: &str, namespace: &str) -> Result<String> {
        let Kind { api_version, cluster_scoped, .. } = self.kind(plural)?;
        let root = if api_version.contains('/') { "apis" } else { "api" };
        Ok(if *cluster_scoped || namespace.is_empty() {
            format!("/{root}/{api_version}/{plural}")
        } else {
            format!("/{root}/{api_version}/namespaces/{namespace}/{plural}")
        })
    }

    /// The kind's smallest valid object, with `settings` on top.
    pub fn manifest(&self, object: &Target, settings: &Settings) -> Result<Value> {
        let kind = self.kind(&object.plural)?;
        let mut manifest = json!({});
        if let Some(place) = &kind.template {
            set(&mut manifest, place, self.pod.clone());
        }
        manifest["apiVersion"] = json!(kind.api_version);
        manifest["kind"] = json!(kind.kind);
        manifest["metadata"] = json!({"name": object.name, "labels": {"app": object.name}});
        for (pointer, value) in kind.base.iter().chain(settings) {
            set(&mut manifest, pointer, value.clone());
        }
        Ok(serde_json::from_str(&manifest.to_string().replace("$NAME", &object.name))?)
    }
}
