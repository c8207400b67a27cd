//! Which pods matter beyond their namespace. Relays keep the others from the holders of duties, who would else get every
//! pod of the cluster.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::object::Encoded;
use crate::kind::Name;

/// The pods that scrub volumes run here.
pub const RECYCLER_NAMESPACE: &str = "default";

/// The fields of the volumes that a kubelet makes by itself.
const PLAIN: [&str; 6] = ["name", "projected", "configMap", "secret", "downwardAPI", "emptyDir"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pod {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    namespace: Name,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    volumes: Vec<BTreeMap<Name, IgnoredAny>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: Name,
}

impl Encoded<'_> {
    /// Of a pod: it has finished, may use or scrub a persistent volume, or cannot be read.
    pub fn is_notable(self) -> bool {
        self.decode().ok().is_none_or(|Pod { metadata, spec, status }| {
            ["Succeeded", "Failed"].contains(&status.phase.as_str())
                || metadata.namespace == RECYCLER_NAMESPACE
                || spec.volumes.iter().flat_map(BTreeMap::keys).any(|field| !PLAIN.contains(&field.as_str()))
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_live_pod_with_plain_volumes_is_ordinary() {
        let plain = json!({"name": "token", "projected": {}});
        for (pod, is_notable) in [
            (json!({"spec": {"volumes": [plain]}, "status": {"phase": "Running"}}), false),
            (json!({"spec": {"volumes": [plain, {"name": "data", "fromTheFuture": {}}]}}), true),
            (json!({"status": {"phase": "Failed"}}), true),
            (json!({"metadata": {"namespace": "default"}}), true),
            (json!({"spec": 7}), true),
        ] {
            assert_eq!(Encoded::Bare(pod.to_string().as_bytes()).is_notable(), is_notable, "{pod}");
        }
    }
}
