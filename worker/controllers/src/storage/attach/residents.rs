//! The pods on one node as the apiserver has them now, and whether they need a device.
//!
//! The search starts from the device's volumes and follows their `claimRef`. What pods and claims point to is their
//! owners' free text, so it is only compared, and never looked up.

use std::collections::BTreeSet;

use bulkhead_runtime::{Halt, Meta, Name, Query, View, World};
use bulkhead_views::storage::{AnyClaim, Attachment, ClaimRef, Device, Volume, VolumeUser};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::storage::may_need_it;

/// Of the pods that are not done.
#[derive(Default)]
pub struct Residents {
    /// As `namespace/name`.
    claims: BTreeSet<Name>,
    inline: BTreeSet<Device>,
    unreadable: Vec<Meta>,
}

#[derive(Deserialize)]
struct List {
    items: Vec<Box<RawValue>>,
}

#[derive(Deserialize)]
struct Named {
    metadata: Identity,
}

#[derive(Deserialize)]
struct Identity {
    namespace: Name,
    name: Name,
}

impl Residents {
    pub fn read(node: &str, world: &World<'_>) -> Result<Self, Halt> {
        let query = Query::get(VolumeUser::KIND.collection_path(""))
            .parameter("fieldSelector", &format!("spec.nodeName={node}"));
        let List { items } = world.ask(query)??;
        let mut residents = Self::default();
        for item in items {
            match serde_json::from_str::<VolumeUser>(item.get()) {
                Ok(pod) if pod.is_done() => {}
                Ok(pod) => {
                    residents.claims.extend(pod.claims());
                    residents.inline.extend(pod.spec.volumes.iter().filter_map(|it| it.inline_device()));
                }
                Err(_) => {
                    let Named { metadata: Identity { namespace, name } } =
                        serde_json::from_str(item.get())
                            .map_err(|_| Halt::Failed("a pod on the node has no name".to_owned()))?;
                    residents.unreadable.push(Meta { namespace, name, ..Meta::default() });
                }
            }
        }
        Ok(residents)
    }

    /// Fails if that cannot be told.
    pub fn need(
        &self,
        device: &Device,
        attachment: Option<&Attachment>,
        world: &World<'_>,
    ) -> Result<bool, Halt> {
        if self.inline.contains(device) {
            return Ok(true);
        }
        let attached =
            attachment.map(|it| &it.spec.source.persistent_volume_name).filter(|name| !name.is_empty());
        let cached = world.indexed::<Volume>(device.index_key()).into_iter().map(|volume| &volume.meta.name);
        let names: BTreeSet<_> = cached.chain(attached).collect();
        // All are asked for before the first halts the pass.
        let verdicts: Vec<_> = names.iter().map(|name| self.need_volume(name, world)).collect();
        if verdicts.into_iter().collect::<Result<Vec<_>, _>>()?.contains(&true) {
            return Ok(true);
        }
        if let Some(pod) = self.unreadable.first().filter(|_| names.is_empty()) {
            return Err(Halt::Failed(may_need_it::<VolumeUser>(pod)));
        }
        // An unreadable volume may stand for the same device.
        match world.unreadable::<Volume>().into_iter().find(|volume| self.were_bound_to(&volume.name, world))
        {
            Some(volume) => Err(Halt::Failed(may_need_it::<Volume>(volume))),
            None => Ok(false),
        }
    }

    fn need_volume(&self, name: &str, world: &World<'_>) -> Result<bool, Halt> {
        let volume = Volume::live(name, world)?;
        let holder = volume.as_ref().and_then(Volume::holder);
        let may_use_it = |pod: &&Meta| holder.is_none_or(|holder| holder.namespace == pod.namespace);
        if let Some(pod) = self.unreadable.iter().find(may_use_it) {
            return Err(Halt::Failed(may_need_it::<VolumeUser>(pod)));
        }
        match holder {
            Some(holder) => self.use_claim(holder, world),
            None => Ok(self.were_bound_to(name, world)),
        }
    }

    /// A pod whose claim was deleted by force still counts, until the name goes to a new claim.
    fn use_claim(&self, holder: &ClaimRef, world: &World<'_>) -> Result<bool, Halt> {
        if !self.claims.contains(&holder.key()) {
            return Ok(false);
        }
        let claim = world.live_metadata(AnyClaim::KIND, &holder.namespace, &holder.name)?;
        Ok(claim.is_none_or(|claim| claim.uid == holder.uid))
    }

    /// For a volume that does not say whose it is, as when it was deleted by force. Only the binder sets these phases.
    fn were_bound_to(&self, volume: &str, world: &World<'_>) -> bool {
        let claims = world.indexed::<AnyClaim>(AnyClaim::naming(volume));
        claims.into_iter().any(|claim| {
            (claim.is_bound() || claim.status.phase == "Lost") && self.claims.contains(&claim.key())
        })
    }
}
