//! A claim's `status.allocation`.

use bulkhead_runtime::Name;
use serde_json::{Map, Value, json};

use super::demand::{Need, Unallocated};
use super::supply::Offer;

pub fn describe(claim: &Unallocated<'_>, chosen: &[(&Need<'_>, &Offer<'_>)]) -> Value {
    let result = |(need, Offer { id, .. }): &(&Need<'_>, &Offer<'_>)| json!({"request": need.request, "driver": id.driver, "pool": id.pool, "device": id.device});
    let results: Vec<_> = chosen.iter().map(result).collect();
    let offers: Vec<_> = chosen.iter().map(|(_, offer)| *offer).collect();
    json!({"devices": {"results": results, "config": config(claim)}, "nodeSelector": node_selector(&offers)})
}

/// Drivers apply these in order, so the claim's own come last and win.
fn config(Unallocated { needs, config }: &Unallocated<'_>) -> Vec<Map<String, Value>> {
    let from = |source: &str, entry: &Map<String, Value>| {
        entry.clone().into_iter().chain([("source".to_owned(), source.into())]).collect::<Map<_, _>>()
    };
    let mut entries = Vec::new();
    for (at, need) in needs.iter().enumerate() {
        let has_its_class = |other: &&Need<'_>| other.class.meta.name == need.class.meta.name;
        if needs[..at].iter().any(|earlier| has_its_class(&earlier)) {
            continue;
        }
        let requests: Vec<&Name> = needs.iter().filter(has_its_class).map(|it| &it.request).collect();
        for mut entry in need.class.spec.config.iter().map(|entry| from("FromClass", entry)) {
            entry.insert("requests".to_owned(), json!(requests));
            entries.push(entry);
        }
    }
    entries.extend(config.iter().map(|entry| from("FromClaim", entry)));
    entries
}

/// The nodes that reach all of the devices. A slice's selector has one term.
fn node_selector(offers: &[&Offer<'_>]) -> Option<Value> {
    let slices = || offers.iter().map(|offer| &offer.slice.spec);
    let mut term = Map::new();
    if let Some(local) = slices().find(|slice| !slice.node_name.is_empty()) {
        let by_name = json!([{"key": "metadata.name", "operator": "In", "values": [local.node_name]}]);
        term.insert("matchFields".to_owned(), by_name);
    } else {
        for list in ["matchExpressions", "matchFields"] {
            let lists =
                slices().filter_map(|it| it.node_selector.as_ref()?["nodeSelectorTerms"][0][list].as_array());
            let mut all = Vec::new();
            for requirement in lists.flatten() {
                if !all.contains(requirement) {
                    all.push(requirement.clone());
                }
            }
            term.extend((!all.is_empty()).then(|| (list.to_owned(), all.into())));
        }
    }
    (!term.is_empty()).then(|| json!({"nodeSelectorTerms": [term]}))
}
