//! What each name in a quota's limits measures.

use bulkhead_runtime::{Kind, View};
use bulkhead_views::devices::RESOURCE_CLAIMS;
use bulkhead_views::resources::is_extended;
use bulkhead_views::{Claim, Pod, Service};

/// With a class's name appended, the resource by which a pod asks for any class.
pub const OF_CLASS: &str = "deviceclass.resource.kubernetes.io/";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Meter<'a> {
    Pods(PodMeter<'a>),
    /// Of one storage class, or of all.
    Claims(Option<&'a str>),
    Storage(Option<&'a str>),
    NodePorts,
    LoadBalancers,
    /// Of one device class.
    Devices(&'a str),
    /// Requests for a resource that a device plugin or a device class may provide.
    Extended(&'a str),
    Objects {
        group: &'a str,
        plural: &'a str,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PodMeter<'a> {
    Stored,
    /// Those that hold resources.
    Charged,
    Requests(&'a str),
    Limits(&'a str),
}

impl<'a> Meter<'a> {
    /// `None` for a name that somebody else must keep count of.
    pub fn of(name: &'a str) -> Option<Self> {
        let is_limitable = |resource| matches!(resource, "cpu" | "memory" | "ephemeral-storage");
        let is_built_in = |resource: &'a str| is_limitable(resource) || resource.starts_with("hugepages-");

        let by_class = name.split_once(".storageclass.storage.k8s.io/");
        Some(match (name, by_class) {
            ("pods", _) => Self::Pods(PodMeter::Charged),
            ("count/pods", _) => Self::Pods(PodMeter::Stored),
            ("persistentvolumeclaims" | "count/persistentvolumeclaims", _) => Self::Claims(None),
            ("requests.storage", _) => Self::Storage(None),
            (_, Some((class, "persistentvolumeclaims"))) => Self::Claims(Some(class)),
            (_, Some((class, "requests.storage"))) => Self::Storage(Some(class)),
            ("services.nodeports", _) => Self::NodePorts,
            ("services.loadbalancers", _) => Self::LoadBalancers,
            ("configmaps" | "replicationcontrollers" | "resourcequotas" | "secrets" | "services", _) => {
                Self::Objects { group: "", plural: name }
            }
            _ if is_built_in(name) => Self::Pods(PodMeter::Requests(name)),
            _ => {
                if let Some(resource) = name.strip_prefix("count/") {
                    let (plural, group) = resource.split_once('.').unwrap_or((resource, ""));
                    Self::Objects { group, plural }
                } else if let Some(class) = name.strip_suffix(".deviceclass.resource.k8s.io/devices") {
                    Self::Devices(class)
                } else if let Some(resource) = name.strip_prefix("limits.") {
                    Self::Pods(is_limitable(resource).then_some(PodMeter::Limits(resource))?)
                } else {
                    match name.strip_prefix("requests.")? {
                        resource if is_built_in(resource) => Self::Pods(PodMeter::Requests(resource)),
                        resource if is_extended(resource) || resource.starts_with(OF_CLASS) => {
                            Self::Extended(resource)
                        }
                        _ => return None,
                    }
                }
            }
        })
    }

    pub fn measures(self, kind: Kind) -> bool {
        let name_of = |kind: Kind| (kind.group, kind.plural);
        let is = |other| name_of(kind) == name_of(other);
        match self {
            Self::Pods(_) => is(Pod::KIND),
            Self::Claims(_) | Self::Storage(_) => is(Claim::KIND),
            Self::NodePorts | Self::LoadBalancers => is(Service::KIND),
            Self::Devices(_) => is(RESOURCE_CLAIMS),
            Self::Extended(_) => is(Pod::KIND) || is(RESOURCE_CLAIMS),
            Self::Objects { group, plural } => name_of(kind) == (group, plural),
        }
    }
}
