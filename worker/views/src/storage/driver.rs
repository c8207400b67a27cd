//! CSI drivers.

use bulkhead_runtime::{Kind, Meta, View};
use serde::Deserialize;

#[derive(Debug, Deserialize)]
pub struct Driver {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub spec: DriverSpec,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DriverSpec {
    pub attach_required: Option<bool>,
    #[serde(default, rename = "storageCapacity")]
    pub reports_capacity: bool,
}

impl View for Driver {
    const KIND: Kind = Kind::cluster_scoped("storage.k8s.io", "v1", "CSIDriver", "csidrivers");

    fn meta(&self) -> &Meta {
        &self.meta
    }
}
