//! Spreads endpoints over slices. Every node watches every slice, so it rewrites as few as it can, and puts up with
//! slices that are not full.

use std::collections::{BTreeMap, HashMap};

use super::order;
use super::views::{Endpoint, EndpointSlice, Port};

/// Endpoints by the ports that they serve. A group without endpoints gets one empty slice.
pub type Groups = Vec<(Vec<Port>, Vec<Endpoint>)>;

/// What a slice is to hold.
pub struct Draft<'a> {
    /// `None` if it is to be created.
    pub stored: Option<&'a EndpointSlice>,
    pub ports: Vec<Port>,
    pub endpoints: Vec<Endpoint>,
}

impl Draft<'_> {
    pub fn is_changed(&self) -> bool {
        self.stored.is_none_or(|stored| *stored.ports != self.ports || *stored.endpoints != self.endpoints)
    }
}

/// The slices of one owner and address family.
pub struct Layout<'a> {
    pub drafts: Vec<Draft<'a>>,
    /// Those that are no longer needed.
    pub spare: Vec<&'a EndpointSlice>,
}

/// Endpoints that stay keep their slice, their place in it and their hints.
pub fn arrange<'a>(stored: &[&'a EndpointSlice], wanted: Groups, capacity: usize) -> Layout<'a> {
    let as_set = |ports: &[Port]| {
        let mut ports = ports.to_vec();
        ports.sort();
        ports
    };
    let mut by_ports: BTreeMap<Vec<Port>, Vec<&EndpointSlice>> = BTreeMap::new();
    stored.iter().for_each(|slice| by_ports.entry(as_set(&slice.ports)).or_default().push(slice));

    let (mut drafts, mut spare) = (Vec::new(), Vec::new());
    for (mut ports, endpoints) in wanted {
        let slices = by_ports.remove(&as_set(&ports)).unwrap_or_default();
        let (mut group, mut newcomers) = keep_in_place(&slices, endpoints);
        fill(&mut group, &mut newcomers, capacity);

        let needs_empty_slice = newcomers.is_empty() && group.iter().all(|draft| draft.endpoints.is_empty());
        let unused = group.extract_if(.., |draft| draft.endpoints.is_empty());
        let mut unused: Vec<_> = unused.collect();
        order::sort_slice_ports(&mut ports);
        let blank = || Draft { stored: None, ports: ports.clone(), endpoints: Vec::new() };
        if needs_empty_slice {
            group.push(unused.pop().unwrap_or_else(blank));
        }
        let mut newcomers = newcomers.into_iter();
        while newcomers.len() > 0 {
            group.push(Draft { endpoints: newcomers.by_ref().take(capacity).collect(), ..blank() });
        }
        spare.extend(unused.iter().filter_map(|draft| draft.stored));
        drafts.append(&mut group);
    }
    spare.extend(by_ports.into_values().flatten());

    // One update is cheaper than a create and a delete.
    drafts.iter_mut().filter(|draft| draft.stored.is_none()).for_each(|draft| draft.stored = spare.pop());
    Layout { drafts, spare }
}

/// Returns the slices with the wanted endpoints that they have, brought up to date, and the endpoints that none has.
fn keep_in_place<'a>(slices: &[&'a EndpointSlice], wanted: Vec<Endpoint>) -> (Vec<Draft<'a>>, Vec<Endpoint>) {
    let positions: HashMap<_, _> = wanted.iter().map(Endpoint::identity).zip(0..).collect();
    let listed = slices.iter().flat_map(|slice| &slice.endpoints);
    let found: Vec<Option<usize>> =
        listed.map(|endpoint| positions.get(&endpoint.identity()).copied()).collect();

    let (mut found, mut wanted) = (found.into_iter(), wanted.into_iter().map(Some).collect::<Vec<_>>());
    // Taking an endpoint out leaves nothing for a second mention of it.
    let mut renew =
        |old: &Endpoint| Some(Endpoint { hints: old.hints.clone(), ..wanted[found.next()??].take()? });
    let drafts = (slices.iter())
        .map(|slice| Draft {
            stored: Some(slice),
            ports: slice.ports.to_vec(),
            endpoints: slice.endpoints.iter().filter_map(&mut renew).collect(),
        })
        .collect();
    (drafts, wanted.into_iter().flatten().collect())
}

/// Uses the room in slices that are written anyway. Another is touched only if that saves creating one.
fn fill(drafts: &mut [Draft<'_>], newcomers: &mut Vec<Endpoint>, capacity: usize) {
    let room = |draft: &Draft<'_>| capacity.saturating_sub(draft.endpoints.len());
    drafts.sort_by_key(room);
    for draft in drafts.iter_mut() {
        if !newcomers.is_empty() && draft.is_changed() {
            let taken = room(draft).min(newcomers.len());
            draft.endpoints.extend(newcomers.drain(..taken));
        }
    }
    let remainder = newcomers.len() % capacity;
    if let Some(tightest) = drafts.iter_mut().find(|draft| room(draft) >= remainder) {
        tightest.endpoints.extend(newcomers.drain(newcomers.len() - remainder..));
    }
}
