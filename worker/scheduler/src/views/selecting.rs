//! The objects that group pods: namespaces, Services, workloads and disruption budgets.

use std::collections::BTreeMap;

use bulkhead_runtime::{IndexKey, Kind, Labels, Meta, Name, Selector, World};
use serde::Deserialize;
use serde::de::IgnoredAny;

#[derive(Deserialize)]
pub struct Namespace {
    #[serde(rename = "metadata")]
    pub meta: Meta,
}

duty_view! {
    Namespace, bulkhead_views::Namespace::KIND,

    const METADATA_ONLY: bool = true;
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Spec<S: Default> {
    pub selector: S,
}

macro_rules! selecting {
    ($view:ident, $selector:ty, $kind:expr $(, $($items:tt)*)?) => {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        pub struct $view {
            #[serde(rename = "metadata")]
            pub meta: Meta,
            pub spec: Spec<$selector>,
        }

        duty_view! {
            $view, $kind,

            fn trim(&mut self) {
                (self.meta.labels, self.meta.annotations) = Default::default();
            }

            $($($items)*)?
        }
    };
}

selecting!(ReplicaSet, Selector, Kind::namespaced("apps", "v1", "ReplicaSet", "replicasets"));
selecting!(StatefulSet, Selector, Kind::namespaced("apps", "v1", "StatefulSet", "statefulsets"));
selecting!(
    ReplicationController,
    Labels,
    Kind::namespaced("", "v1", "ReplicationController", "replicationcontrollers")
);
selecting! {
    Service, Labels, bulkhead_views::Service::KIND,

    fn index_keys(&self) -> Vec<IndexKey> {
        self.spec.selector.iter().take(1).map(|label| Self::requiring(&self.meta.namespace, label)).collect()
    }
}

impl Service {
    fn requiring(namespace: &str, (key, value): (&str, &str)) -> IndexKey {
        IndexKey::new("first label", &format!("{namespace} {key}={value}"))
    }

    pub fn of_pod<'a>(pod: &Meta, world: &World<'a>) -> impl Iterator<Item = &'a Self> {
        let candidates =
            pod.labels.iter().flat_map(|label| world.indexed::<Self>(Self::requiring(&pod.namespace, label)));
        candidates.filter(|service| {
            service.spec.selector.iter().all(|(key, value)| pod.labels.get(key) == Some(value))
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Budget {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    spec: Spec<Selector>,
    pub status: BudgetStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BudgetStatus {
    pub disruptions_allowed: i64,
    disrupted_pods: BTreeMap<Name, IgnoredAny>,
}

duty_view! {
    Budget, Kind::namespaced("policy", "v1", "PodDisruptionBudget", "poddisruptionbudgets"),

    fn index_keys(&self) -> Vec<IndexKey> {
        vec![IndexKey::new("namespace", &self.meta.namespace)]
    }
}

impl Budget {
    /// The budgets that the loss of a pod would draw on. As in kube-scheduler, an empty selector guards nothing.
    pub fn of_pod<'a>(pod: &Meta, world: &World<'a>) -> impl Iterator<Item = &'a Self> {
        world.indexed::<Self>(IndexKey::new("namespace", &pod.namespace)).into_iter().filter(
            |Self { spec, status, .. }| {
                !spec.selector.is_empty()
                    && spec.selector.matches(&pod.labels)
                    && !status.disrupted_pods.contains_key(&pod.name)
            },
        )
    }
}
