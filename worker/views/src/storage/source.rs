//! Where a volume's data is: the fields that PersistentVolumes and pods' inline volumes share.

use bulkhead_runtime::{Labels, Name};
use serde::Deserialize;
use serde_json::Value;

/// At most one is set. The kinds that are not named need no attaching and cannot be reclaimed.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Source {
    pub csi: Option<Box<Csi>>,
    pub host_path: Option<Box<Value>>,
    pub nfs: Option<Box<Value>>,
    pub iscsi: Option<Box<Iscsi>>,
    pub fc: Option<Box<FibreChannel>>,
    pub flex_volume: Option<Box<Flex>>,
    pub aws_elastic_block_store: Option<Box<Disk>>,
    pub azure_disk: Option<Box<Disk>>,
    pub azure_file: Option<Box<Disk>>,
    pub cinder: Option<Box<Disk>>,
    pub gce_persistent_disk: Option<Box<Disk>>,
    pub portworx_volume: Option<Box<Disk>>,
    pub vsphere_volume: Option<Box<Disk>>,
}

#[derive(Clone, Debug, Default, Deserialize, serde::Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Csi {
    pub driver: Name,
    /// Empty in a pod's inline CSI volume, which is never attached.
    pub volume_handle: String,
    /// Only ever written, for a migrated inline volume.
    #[serde(skip_deserializing, skip_serializing_if = "Labels::is_empty")]
    pub volume_attributes: Labels,
    #[serde(skip_deserializing, skip_serializing_if = "Name::is_empty")]
    pub fs_type: Name,
    #[serde(skip_deserializing)]
    pub read_only: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Iscsi {
    pub target_portal: String,
    pub iqn: String,
    pub lun: i32,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct FibreChannel {
    #[serde(rename = "targetWWNs")]
    pub targets: Vec<String>,
    pub lun: i32,
    pub wwids: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Flex {
    pub driver: Name,
    pub fs_type: Name,
    pub read_only: bool,
    pub options: Labels,
}

/// A volume of one of the in-tree types that CSI drivers have taken over.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Disk {
    #[serde(rename = "volumeID", alias = "pdName", alias = "diskURI", alias = "volumePath")]
    pub id: String,
    pub fs_type: Name,
    pub read_only: bool,
    pub partition: i32,
    pub caching_mode: Name,
    pub storage_policy_name: Name,
}
