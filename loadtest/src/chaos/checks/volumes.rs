//! A volume has one claim and one node, and is taken from neither while it is in use.

use std::collections::{HashMap, HashSet};

use super::verdict::{Evidence, Verdict};
use crate::chaos::history::{Change, Object, Pod};

/// By namespace and name.
type Key<'a> = (&'a str, &'a str);

pub fn no_volume_bound_to_two_claims(evidence: &Evidence) -> Verdict {
    // No volume in the run is recycled, so none may ever have a second claim.
    let (mut holders, mut seen, mut cases) = (HashMap::new(), HashSet::new(), Vec::new());
    for Change { revision, object, .. } in &evidence.history {
        let Object::Claim(claim) = object else { continue };
        let (key, volume) = (claim.metadata.key(), &claim.spec.volume_name);
        if !volume.is_empty() && seen.insert(key) {
            cases.push(
                holders
                    .insert(volume, key)
                    .map(|first| format!("revision {revision}: {volume} went to {key:?} after {first:?}")),
            );
        }
    }
    Verdict::of("no volume bound to two claims", cases)
}

pub fn no_volume_attached_twice(evidence: &Evidence) -> Verdict {
    let (mut nodes, mut cases) = (HashMap::<&str, HashSet<&str>>::new(), Vec::new());
    for Change { revision, is_deletion, object } in &evidence.history {
        let Object::Attachment(attachment) = object else { continue };
        let (volume, node) =
            (&attachment.spec.source.persistent_volume_name, attachment.spec.node_name.as_str());
        let nodes = nodes.entry(volume).or_default();
        if *is_deletion {
            nodes.remove(node);
        } else if nodes.insert(node) {
            cases.push((nodes.len() > 1).then(|| format!("revision {revision}: {volume} is on {nodes:?}")));
        }
    }
    Verdict::of("no single-node volume attached twice", cases)
}

/// Only the pods that an attachment was made for count. One that arrives as it is being undone gets a new one.
pub fn nothing_in_use_detached_or_reclaimed(evidence: &Evidence) -> Verdict {
    let (mut pods, mut claims) = (HashMap::<Key<'_>, &Pod>::new(), HashMap::<Key<'_>, &str>::new());
    let (mut made_for, mut reclaimed, mut cases) =
        (HashMap::<&str, Vec<Key<'_>>>::new(), HashSet::new(), Vec::new());
    for Change { revision, is_deletion, object } in &evidence.history {
        match object {
            Object::Pod(pod) if *is_deletion || pod.metadata.deletion_timestamp.is_some() => {
                _ = pods.remove(&pod.metadata.key())
            }
            Object::Pod(pod) if pod.claims().next().is_some() => _ = pods.insert(pod.metadata.key(), pod),
            Object::Claim(claim) if *is_deletion => _ = claims.remove(&claim.metadata.key()),
            Object::Claim(claim) => _ = claims.insert(claim.metadata.key(), &claim.spec.volume_name),
            Object::Attachment(attachment) => {
                let (name, spec) = (attachment.metadata.name.as_str(), &attachment.spec);
                if !is_deletion && attachment.metadata.deletion_timestamp.is_none() {
                    let uses_it = |pod: &Pod| {
                        pod.claims().any(|claim| {
                            claims.get(&claim) == Some(&spec.source.persistent_volume_name.as_str())
                        })
                    };
                    let users =
                        pods.iter().filter(|(_, pod)| pod.spec.node_name == spec.node_name && uses_it(pod));
                    made_for.entry(name).or_insert_with(|| users.map(|(key, _)| *key).collect());
                } else if let Some(users) = made_for.remove(name) {
                    cases.push(
                        users
                            .iter()
                            .find(|user| pods.contains_key(user))
                            .map(|user| format!("revision {revision}: {name} was taken from {user:?}")),
                    );
                }
            }
            Object::Volume(volume)
                if (*is_deletion || volume.status.phase == "Released")
                    && reclaimed.insert(&volume.metadata.name) =>
            {
                let holder = claims.iter().find(|(_, bound)| **bound == volume.metadata.name);
                cases
                    .push(holder.map(|(claim, name)| {
                        format!("revision {revision}: {name} was taken from {claim:?}")
                    }));
            }
            _ => {}
        }
    }
    Verdict::of("nothing in use detached or reclaimed", cases)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::chaos::made_up::{deleted, stored};

    fn violations(history: Vec<Change>) -> [usize; 3] {
        let evidence = Evidence { history, ..Evidence::default() };
        [no_volume_bound_to_two_claims, no_volume_attached_twice, nothing_in_use_detached_or_reclaimed]
            .map(|check| check(&evidence).violations.len())
    }

    #[test]
    fn each_rule_can_be_broken() {
        let claim = |name: &str| {
            stored(&format!("persistentvolumeclaims/shop/{name}"), json!({"spec": {"volumeName": "disk"}}))
        };
        let on = |node: &str| json!({"spec": {"nodeName": node, "source": {"persistentVolumeName": "disk"}}});
        let pod = || json!({"spec": {"nodeName": "a", "volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]}});
        let after_start = |changes: Vec<Change>| {
            let start =
                [claim("data"), stored("pods/shop/web", pod()), stored("volumeattachments/a", on("a"))];
            violations(start.into_iter().chain(changes).collect())
        };
        let detach = || deleted("volumeattachments/a", on("a"));
        assert_eq!(
            after_start(vec![
                deleted("pods/shop/web", pod()),
                detach(),
                stored("volumeattachments/b", on("b"))
            ]),
            [0, 0, 0]
        );
        assert_eq!(after_start(vec![claim("other")]), [1, 0, 0]);
        assert_eq!(after_start(vec![stored("volumeattachments/b", on("b"))]), [0, 1, 0]);
        assert_eq!(
            after_start(vec![
                detach(),
                stored("persistentvolumes/disk", json!({"status": {"phase": "Released"}}))
            ]),
            [0, 0, 2]
        );
    }
}
