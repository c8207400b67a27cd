//! Stock's metrics of volumes, claims and attachments. Each object's key shows its own share.

use bulkhead_runtime::{Label, Metric, Reading};
use bulkhead_views::storage::{AnyClaim, Device, Phase, Volume};

const CLASS: Label = ("storage_class", &[]);
const PLUGIN: Label = ("plugin_name", &[]);
const OF_CLAIMS: &[Label] = &[("namespace", &[]), CLASS, ("volume_attributes_class", &[])];

static BOUND_VOLUMES: Metric = Metric::gauge("pv_collector_bound_pv_count", "Bound volumes", &[CLASS]);
static UNBOUND_VOLUMES: Metric = Metric::gauge("pv_collector_unbound_pv_count", "Unbound volumes", &[CLASS]);
static VOLUMES: Metric =
    Metric::gauge("pv_collector_total_pv_count", "Volumes", &[PLUGIN, ("volume_mode", &[])]);
static BOUND_CLAIMS: Metric = Metric::gauge("pv_collector_bound_pvc_count", "Bound claims", OF_CLAIMS);
static UNBOUND_CLAIMS: Metric = Metric::gauge("pv_collector_unbound_pvc_count", "Unbound claims", OF_CLAIMS);
static ATTACHMENTS: Metric = Metric::gauge(
    "attachdetach_controller_total_volumes",
    "Devices that pods need on nodes, and those that are attached",
    &[PLUGIN, ("state", &[])],
);
static IN_USE: Metric = Metric::gauge(
    "storage_count_attachable_volumes_in_use",
    "Attachable volumes of the pods on a node",
    &[("node", &[]), ("volume_plugin", &[])],
);

pub static OF_BINDING: [&Metric; 5] =
    [&BOUND_VOLUMES, &UNBOUND_VOLUMES, &VOLUMES, &BOUND_CLAIMS, &UNBOUND_CLAIMS];
pub static OF_ATTACHING: [&Metric; 2] = [&ATTACHMENTS, &IN_USE];

pub fn of_claim(claim: &AnyClaim) -> Vec<Reading> {
    let metric = if claim.is_bound() { &BOUND_CLAIMS } else { &UNBOUND_CLAIMS };
    vec![metric.of(&[&claim.meta.namespace, claim.class(), &claim.spec.volume_attributes_class_name], 1.0)]
}

pub fn of_volume(volume: &Volume) -> Vec<Reading> {
    let metric = if volume.status.phase == Phase::Bound { &BOUND_VOLUMES } else { &UNBOUND_VOLUMES };
    // Stock names only the plugins that its binder has.
    let plugin = match (&volume.spec.source.host_path, &volume.spec.source.nfs) {
        (Some(_), _) => "kubernetes.io/host-path",
        (_, Some(_)) => "kubernetes.io/nfs",
        _ => "N/A",
    };
    vec![metric.of(&[volume.class()], 1.0), VOLUMES.of(&[plugin, &volume.spec.volume_mode], 1.0)]
}

pub fn of_need(device: &Device, node: &str, pods: usize) -> [Reading; 2] {
    let plugin = device.plugin();
    [ATTACHMENTS.of(&[&plugin, "desired_state_of_world"], 1.0), IN_USE.of(&[node, &plugin], pods as f64)]
}

pub fn of_listed(device: &Device) -> Reading {
    ATTACHMENTS.of(&[&device.plugin(), "actual_state_of_world"], 1.0)
}
