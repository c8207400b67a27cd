//! The flags of the binder and of attaching.

use std::path::PathBuf;
use std::time::Duration;

use bulkhead_support::{files, flags};
use clap::ArgAction;
use serde_json::Value;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Volumes")]
pub struct StorageFlags {
    /// How long after a recycler pod's start a failed scrub is tried again. Binding follows changes at once
    #[arg(long, value_name = "DURATION", value_parser = flags::positive_duration, default_value = "15s")]
    pub(super) pvclaimbinder_sync_period: Duration,

    /// Ask a claim's provisioner for a volume when none fits
    #[arg(long, value_name = "BOOL", value_parser = flags::boolean, action = ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true, default_value = "true", default_missing_value = "true")]
    pub(super) enable_dynamic_provisioning: bool,

    /// Never detach a volume that an unready node still reports in use, unless the node is out of service
    #[arg(long)]
    pub(super) disable_force_detach_on_timeout: bool,

    /// Where FlexVolume drivers are, each as vendor~driver/driver
    #[arg(long, value_name = "DIR", default_value = "/usr/libexec/kubernetes/kubelet-plugins/volume/exec/")]
    pub(super) flex_volume_plugin_dir: PathBuf,

    /// How often FlexVolume drivers are asked whether their volumes are still attached
    #[arg(long, value_name = "DURATION", value_parser = flags::positive_duration, default_value = "1m")]
    pub(super) attach_detach_reconcile_sync_period: Duration,

    /// Never ask them
    #[arg(long)]
    pub(super) disable_attach_detach_reconcile_sync: bool,

    /// The pod (YAML or JSON) that scrubs NFS volumes. Its first volume is replaced by the one to scrub
    #[arg(long, value_name = "FILE", value_parser = pod_template)]
    pub(super) pv_recycler_pod_template_filepath_nfs: Option<Value>,

    /// The same, for hostPath volumes
    #[arg(long, value_name = "FILE", value_parser = pod_template)]
    pub(super) pv_recycler_pod_template_filepath_hostpath: Option<Value>,

    /// The least time that an NFS scrub is given
    #[arg(long, value_name = "SECONDS", default_value = "300")]
    pub(super) pv_recycler_minimum_timeout_nfs: u32,

    /// The time that an NFS scrub is given for each GiB
    #[arg(long, value_name = "SECONDS", default_value = "30")]
    pub(super) pv_recycler_increment_timeout_nfs: u32,

    /// The least time that a hostPath scrub is given
    #[arg(long, value_name = "SECONDS", default_value = "60")]
    pub(super) pv_recycler_minimum_timeout_hostpath: u32,

    /// The time that a hostPath scrub is given for each GiB
    #[arg(long, value_name = "SECONDS", default_value = "30")]
    pub(super) pv_recycler_timeout_increment_hostpath: u32,
}

#[derive(Debug, thiserror::Error)]
enum BadTemplate {
    #[error(transparent)]
    Read(#[from] files::FileError),
    #[error("it is not a pod with at least one volume")]
    NoVolume,
    #[error("its metadata is not a map")]
    Metadata,
}

fn pod_template(path: &str) -> Result<Value, BadTemplate> {
    let pod: Value = files::read_yaml(path)?;
    if !pod["spec"]["volumes"][0].is_object() {
        return Err(BadTemplate::NoVolume);
    }
    if !pod["metadata"].is_null() && !pod["metadata"].is_object() {
        return Err(BadTemplate::Metadata);
    }
    Ok(pod)
}
