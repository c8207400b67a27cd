//! The record of owners that were orphan-deleted while some API could not be searched for their dependents.
//!
//! Waiting for that API would let one broken kind stop such deletions in the whole cluster, and going on without a
//! trace would have the unseen dependents collected when it returns. So the owner's UID is stored on its Namespace
//! before its finalizer comes off, and a dependent that turns up later is set free.

use std::collections::BTreeSet;

use bulkhead_runtime::{Catalog, Halt, Kind, Meta, Name, Target, Uid, World, Write};
use serde_json::json;

/// Its value is `group,group:uid,uid`.
pub const OF_NAMESPACE: &str = "bulkhead.internal/orphaned-owners";
/// The same for cluster-scoped owners, on a Namespace that cannot be deleted.
pub const OF_CLUSTER: &str = "bulkhead.internal/orphaned-cluster-owners";
const CLUSTER_HOME: &str = "kube-system";

/// 37 kB, of the 256 KiB that an object's annotations may take.
pub const MOST_OWNERS: usize = 1000;

/// Whether the record speaks for the dependents in this API group. Those of workloads make most of the garbage, and
/// are spared the read. The apiserver serves them itself, so an owner can wait for them instead.
pub fn covers(group: &str) -> bool {
    !matches!(group, "" | "apps" | "batch" | "discovery.k8s.io")
}

pub struct Record {
    home: Option<Meta>,
    annotation: &'static str,
    /// Those that could not be searched.
    groups: BTreeSet<Name>,
    pub owners: BTreeSet<Uid>,
}

impl Record {
    /// Reads it live, for the owners in `namespace`, or for cluster-scoped ones if that is empty.
    pub fn read(namespace: &str, world: &World<'_>) -> Result<Self, Halt> {
        let (home, annotation) =
            if namespace.is_empty() { (CLUSTER_HOME, OF_CLUSTER) } else { (namespace, OF_NAMESPACE) };
        let home = world.live_metadata(Kind::NAMESPACE, "", home)?;
        let text = home.as_ref().and_then(|home| home.annotations.get(annotation)).unwrap_or_default();
        let (groups, owners) = text.split_once(':').unwrap_or(("", text));
        let (groups, owners) =
            (words(groups).map(Name::from).collect(), words(owners).map(Uid::from).collect());
        Ok(Self { home, annotation, groups, owners })
    }

    pub fn has_room_for(&self, owner: &Uid) -> bool {
        self.owners.contains(owner) || (self.home.is_some() && self.owners.len() < MOST_OWNERS)
    }

    pub fn add(&mut self, owner: &Uid, unsearched: &BTreeSet<Name>) {
        self.owners.insert(owner.clone());
        self.groups.extend(unsearched.iter().cloned());
    }

    /// Forgets the owners that no object names any more, after a search that missed nothing in `catalog`.
    pub fn keep_only(&mut self, named: &BTreeSet<&Uid>, catalog: &Catalog) {
        // An API that was removed may be registered again with its objects. Only a full record gives up on that.
        let all_are_back = self.groups.iter().all(|group| catalog.group(group).next().is_some());
        if all_are_back || self.owners.len() >= MOST_OWNERS {
            self.owners.retain(|owner| named.contains(owner));
        }
    }

    /// `None` if it is stored as it is.
    pub fn write(&self) -> Option<Write> {
        let home = self.home.as_ref()?;
        let groups: Vec<_> = self.groups.iter().map(Name::as_str).collect();
        let owners: Vec<_> = self.owners.iter().map(Uid::as_str).collect();
        let text = (!owners.is_empty()).then(|| format!("{}:{}", groups.join(","), owners.join(",")));
        let patch = json!({"metadata": {"annotations": {self.annotation: text}}});
        (text.as_deref() != home.annotations.get(self.annotation))
            .then(|| Write::patch(Target::new(Kind::NAMESPACE, home), patch))
    }
}

fn words(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').filter(|word| !word.is_empty())
}
