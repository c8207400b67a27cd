//! Lists every kind live in search of dependents, and tells where it could not look.

use std::collections::BTreeSet;

use bulkhead_runtime::{Catalog, Halt, Kind, Meta, Name, Resource, Sieve, Uid, World};

use super::scope::is_in_scope;

/// By their definition these store no objects, and their servers are often down.
const METRICS_GROUPS: [&str; 3] = ["metrics.k8s.io", "custom.metrics.k8s.io", "external.metrics.k8s.io"];

pub struct Findings {
    pub dependents: Vec<(Kind, Meta)>,
    /// The API groups that may hold further dependents.
    pub unsearched: BTreeSet<Name>,
    /// A kind has left discovery, and the cache cannot stand in for it: after a move, or for other shards.
    pub lacks_last_known_state: bool,
}

pub fn for_dependents(owners: &BTreeSet<Uid>, live: &Catalog, world: &World<'_>) -> Result<Findings, Halt> {
    let list = |kind| (kind, world.live_list(kind, world.namespace(), Sieve::OwnedByAnyOf(owners.clone())));
    let lists: Vec<_> = possible_dependents(live, world).map(list).collect();
    let lists = lists.into_iter().map(|(kind, list)| Ok((kind, list?))).collect::<Result<Vec<_>, Halt>>()?;

    let mut silent = possible_dependents(world.catalog(), world).filter(|kind| !live.serves(*kind));
    let mut findings = Findings {
        dependents: Vec::new(),
        unsearched: undiscovered(owners, live, world),
        lacks_last_known_state: silent.any(|kind| world.glimpse(kind).is_none()),
    };
    for (kind, list) in lists {
        match list {
            Ok(dependents) => findings.dependents.extend(dependents.into_iter().map(|meta| (kind, meta))),
            Err(error) => {
                tracing::warn!(%kind, %error, "cannot look for dependents");
                findings.unsearched.insert(kind.group.into());
            }
        }
    }
    Ok(findings)
}

fn possible_dependents(catalog: &Catalog, world: &World<'_>) -> impl Iterator<Item = Kind> {
    let watched = catalog.resources.iter().filter(|resource| resource.is_watched());
    watched.map(|resource| resource.kind).filter(move |kind| kind.namespaced || is_in_scope(*kind, world))
}

/// The groups that discovery shows only in part, or no longer.
fn undiscovered(owners: &BTreeSet<Uid>, live: &Catalog, world: &World<'_>) -> BTreeSet<Name> {
    let known = world.catalog();
    let stores_nothing = |group: &str| {
        let resources: Vec<&Resource> = known.group(group).collect();
        METRICS_GROUPS.contains(&group)
            || (!resources.is_empty() && !resources.iter().any(|it| it.is_watched()))
    };
    let silent = live.unavailable.iter().filter_map(|api| api.split('/').next());
    let mut groups: BTreeSet<Name> = silent.filter(|group| !stores_nothing(group)).map(Name::from).collect();

    let withdrawn = owners.iter().flat_map(|owner| world.withdrawn_kinds_owned_by(owner));
    let missing = possible_dependents(known, world).chain(withdrawn).filter(|kind| !live.serves(*kind));
    groups.extend(missing.map(|kind| Name::from(kind.group)));
    groups
}
