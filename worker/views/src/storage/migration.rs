//! The in-tree volume types that CSI drivers have taken over, and how their volumes look to those drivers.

use bulkhead_runtime::Labels;

use super::{Csi, Source};

const EBS: &str = "ebs.csi.aws.com";
const AZURE_DISK: &str = "disk.csi.azure.com";
const AZURE_FILE: &str = "file.csi.azure.com";
const CINDER: &str = "cinder.csi.openstack.org";
const GCE: &str = "pd.csi.storage.gke.io";
const PORTWORX: &str = "pxd.portworx.com";
const VSPHERE: &str = "csi.vsphere.vmware.com";

/// Each in-tree provisioner, and the driver that stands in for it.
const SUCCESSORS: [(&str, &str); 7] = [
    ("kubernetes.io/aws-ebs", EBS),
    ("kubernetes.io/azure-disk", AZURE_DISK),
    ("kubernetes.io/azure-file", AZURE_FILE),
    ("kubernetes.io/cinder", CINDER),
    ("kubernetes.io/gce-pd", GCE),
    ("kubernetes.io/portworx-volume", PORTWORX),
    ("kubernetes.io/vsphere-volume", VSPHERE),
];

pub fn driver_for(provisioner: &str) -> Option<&'static str> {
    SUCCESSORS.into_iter().find(|(old, _)| *old == provisioner).map(|(_, driver)| driver)
}

pub fn provisioner_before(driver: &str) -> Option<&'static str> {
    SUCCESSORS.into_iter().find(|(_, new)| *new == driver).map(|(provisioner, _)| provisioner)
}

pub fn driver_of(source: &Source) -> Option<String> {
    let attached = as_csi(source, &Labels::default()).map(|csi| csi.driver.into());
    attached.or_else(|| source.azure_file.is_some().then(|| AZURE_FILE.to_owned()))
}

/// `labels` are the PersistentVolume's. Azure's file shares are left out, since they are never attached.
pub fn as_csi(source: &Source, labels: &Labels) -> Option<Csi> {
    let kinds = [
        (EBS, &source.aws_elastic_block_store),
        (AZURE_DISK, &source.azure_disk),
        (CINDER, &source.cinder),
        (GCE, &source.gce_persistent_disk),
        (PORTWORX, &source.portworx_volume),
        (VSPHERE, &source.vsphere_volume),
    ];
    let (driver, disk) = kinds.into_iter().find_map(|(driver, disk)| Some((driver, disk.as_deref()?)))?;
    let partition = disk.partition.to_string();
    let (handle, attributes): (String, Vec<(&str, &str)>) = match driver {
        // `aws://zone/vol-1` and `vol-1` are one volume.
        EBS => (disk.id.rsplit('/').next().unwrap_or_default().into(), vec![("partition", &partition)]),
        GCE => {
            let partition = if disk.partition == 0 { "" } else { &partition };
            (
                format!("projects/UNSPECIFIED/{}/disks/{}", gce_location(labels), disk.id),
                vec![("partition", partition)],
            )
        }
        AZURE_DISK => {
            let mut attributes =
                vec![("kind", "Managed"), ("cachingMode", &*disk.caching_mode), ("fsType", &*disk.fs_type)];
            attributes.retain(|(_, value)| !value.is_empty());
            (disk.id.clone(), attributes)
        }
        VSPHERE if !disk.storage_policy_name.is_empty() => {
            (disk.id.clone(), vec![("storagepolicyname", &disk.storage_policy_name)])
        }
        _ => (disk.id.clone(), Vec::new()),
    };
    Some(Csi {
        driver: driver.into(),
        volume_handle: handle,
        volume_attributes: attributes.into_iter().collect(),
        fs_type: disk.fs_type.clone(),
        read_only: disk.read_only,
    })
}

/// A regional disk's label joins its zones with `__`.
fn gce_location(labels: &Labels) -> String {
    let zones =
        labels.get("failure-domain.beta.kubernetes.io/zone").or(labels.get("topology.kubernetes.io/zone"));
    let zones = zones.filter(|zones| !zones.is_empty()).unwrap_or("UNSPECIFIED");
    match zones.split_once("__") {
        Some((first, _)) => format!("regions/{}", first.rsplit_once('-').map_or(first, |(region, _)| region)),
        None => format!("zones/{zones}"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn handle(source: Value, zones: &str) -> String {
        let labels = Labels::from_iter([("topology.kubernetes.io/zone", zones)]);
        as_csi(&serde_json::from_value(source).unwrap(), &labels).unwrap().volume_handle
    }

    #[test]
    fn handles_are_those_that_kubelets_compute() {
        assert_eq!(handle(json!({"awsElasticBlockStore": {"volumeID": "aws://eu-1a/vol-1"}}), ""), "vol-1");
        assert_eq!(handle(json!({"vsphereVolume": {"volumePath": "[ds] a.vmdk"}}), ""), "[ds] a.vmdk");
        let gce = |zones| handle(json!({"gcePersistentDisk": {"pdName": "d"}}), zones);
        assert_eq!(gce(""), "projects/UNSPECIFIED/zones/UNSPECIFIED/disks/d");
        assert_eq!(gce("us-east1-b"), "projects/UNSPECIFIED/zones/us-east1-b/disks/d");
        assert_eq!(gce("us-east1-b__us-east1-c"), "projects/UNSPECIFIED/regions/us-east1/disks/d");
    }
}
