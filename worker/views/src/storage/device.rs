//! What is attached. Several PersistentVolumes, in any namespaces, may stand for one device.

use aws_lc_rs::digest::{SHA256, digest};
use bulkhead_runtime::{IndexKey, Labels, Meta, Name, World};

use super::{Csi, Driver, Source, migration};

const CSI_PREFIX: &str = "kubernetes.io/csi/";
/// These need no driver: listing one in a node's status is all that attaching it takes.
const DIRECT_PREFIXES: [&str; 2] = ["kubernetes.io/iscsi/", "kubernetes.io/fc/"];

/// By its name in a node's status, on which kubelets and managers must agree.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Device(pub Name);

impl Device {
    pub fn of_csi(csi: &Csi) -> Self {
        Self(format!("{CSI_PREFIX}{}^{}", csi.driver, csi.volume_handle).into())
    }

    pub(super) fn of_persistent(volume: &Meta, source: &Source) -> Option<Self> {
        source
            .csi
            .as_deref()
            .map(Self::of_csi)
            .or_else(|| Self::of_in_tree(&volume.name, source, &volume.labels))
    }

    /// `name` is the volume's in its pod.
    pub(super) fn of_inline(name: &str, source: &Source) -> Option<Self> {
        Self::of_in_tree(name, source, &Labels::default())
    }

    fn of_in_tree(name: &str, source: &Source, labels: &Labels) -> Option<Self> {
        if let Some(flex) = &source.flex_volume {
            // A driver's name is free text, and must not pass for another plugin's.
            return Some(Self(format!("{}/{name}", flex.driver).into())).filter(|it| !it.is_built_in());
        }
        let [iscsi, fc] = DIRECT_PREFIXES;
        let name = match (&source.iscsi, &source.fc) {
            (Some(it), _) => format!("{iscsi}{}:{}:{}", it.target_portal, it.iqn, it.lun),
            (_, Some(it)) if it.targets.is_empty() => format!("{fc}[{}]", it.wwids.join(" ")),
            (_, Some(it)) => format!("{fc}[{}]:{}", it.targets.join(" "), it.lun),
            (None, None) => return migration::as_csi(source, labels).as_ref().map(Self::of_csi),
        };
        Some(Self(name.into()))
    }

    /// The index of the volumes, pods and inline attachments that name this device.
    pub fn index_key(&self) -> IndexKey {
        IndexKey::new("device", &self.0)
    }

    fn driver_and_handle(&self) -> Option<(&str, &str)> {
        self.0.strip_prefix(CSI_PREFIX)?.split_once('^')
    }

    pub fn driver(&self) -> Option<&str> {
        self.driver_and_handle().map(|(driver, _)| driver)
    }

    /// The FlexVolume driver that it would belong to, and its name for that driver.
    pub fn as_flex(&self) -> Option<(&str, &str)> {
        self.0.rsplit_once('/').filter(|_| !self.is_built_in())
    }

    /// As metrics name it.
    pub fn plugin(&self) -> String {
        let direct = DIRECT_PREFIXES.iter().find(|prefix| self.0.starts_with(**prefix));
        let other = direct.map(|it| it.trim_end_matches('/')).or(self.as_flex().map(|(driver, _)| driver));
        self.driver().map_or(other.unwrap_or_default().into(), |driver| format!("kubernetes.io/csi:{driver}"))
    }

    /// False for FlexVolumes, and for what some other plugin put in a node's status.
    pub fn is_built_in(&self) -> bool {
        self.driver().is_some() || DIRECT_PREFIXES.iter().any(|prefix| self.0.starts_with(prefix))
    }

    /// A driver that has not said otherwise wants its volumes attached.
    pub fn needs_attaching(&self, world: &World<'_>) -> bool {
        self.driver()
            .and_then(|name| world.readable::<Driver>(name))
            .is_none_or(|driver| driver.spec.attach_required != Some(false))
    }

    /// The kubelet looks the VolumeAttachment up by this name. `None` if the device needs none.
    pub fn attachment_name(&self, node: &str) -> Option<String> {
        let (driver, handle) = self.driver_and_handle()?;
        Some(format!("csi-{}", hex::encode(digest(&SHA256, format!("{handle}{driver}{node}").as_bytes()))))
    }
}
