//! The little that controllers ask of a pod's affinity.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::node_affinity::NodeAffinity;

#[derive(Debug, Default, Deserialize)]
#[serde(from = "Affinity")]
pub struct AffinitySummary {
    /// Whether any term about other pods names or selects namespaces.
    pub crosses_namespaces: bool,
    /// The one node that it requires by name, as a DaemonSet's pod does.
    pub pinned_node: Option<Box<str>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: NodeAffinity,
    pod_affinity: Terms,
    pod_anti_affinity: Terms,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Terms {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Vec<Term>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Vec<Preference>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Preference {
    pod_affinity_term: Term,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Term {
    namespaces: Vec<IgnoredAny>,
    namespace_selector: Option<IgnoredAny>,
}

impl From<Affinity> for AffinitySummary {
    fn from(Affinity { node_affinity, pod_affinity, pod_anti_affinity }: Affinity) -> Self {
        let crosses_namespaces =
            [pod_affinity, pod_anti_affinity].into_iter().any(|Terms { required, preferred }| {
                let mut terms =
                    required.into_iter().chain(preferred.into_iter().map(|it| it.pod_affinity_term));
                terms.any(|term| !term.namespaces.is_empty() || term.namespace_selector.is_some())
            });
        Self { crosses_namespaces, pinned_node: node_affinity.pinned_node().map(|node| node.as_str().into()) }
    }
}
