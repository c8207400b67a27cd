//! The controllers that would stop running if stock's Lease were taken.

use std::collections::BTreeMap;

use crate::members::Members;

/// Stock's default controllers that some worker neither runs nor has turned off by name, and why.
pub fn missing_controllers(members: &Members) -> BTreeMap<&str, &str> {
    let missing = members.live().flat_map(|(_, member)| &member.profile.missing_controllers);
    missing.map(|(name, reason)| (name.as_str(), reason.as_str())).collect()
}

/// One of them that no worker runs at all.
pub fn missing_everywhere(members: &Members) -> Option<&str> {
    let lacks = |name: &&String| {
        members.live().all(|(_, member)| member.profile.missing_controllers.contains_key(*name))
    };
    members.live().next()?.1.profile.missing_controllers.keys().find(lacks).map(String::as_str)
}

/// Why the Lease is not claimed, and what would lift that.
pub fn refusal(members: &Members) -> String {
    let missing = missing_controllers(members);
    let lacking = members.live().find(|(_, member)| !member.profile.missing_controllers.is_empty());
    let flag = lacking.map_or(&[][..], |(_, member)| &member.profile.controllers_flag);
    let kept = flag.iter().filter(|item| !missing.contains_key(item.as_str())).cloned();
    let lifted: Vec<String> = kept.chain(missing.keys().map(|name| format!("-{name}"))).collect();
    format!(
        "the Lease is not claimed, and --takeover is refused: it would silence kube-controller-manager while {} of its controllers do not run \
         here. Configure them, or turn them off by starting every worker with --controllers={}",
        missing.len(),
        lifted.join(",")
    )
}
