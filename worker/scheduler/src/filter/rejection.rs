//! Why a node is refused.

use std::borrow::Cow;
use std::collections::BTreeMap;

use crate::plugin::Plugin;

pub struct Rejection {
    pub plugin: Plugin,
    pub reasons: Vec<Cow<'static, str>>,
    /// Whether deleting pods from the node could help.
    pub is_about_pods: bool,
}

impl Rejection {
    pub fn lasting(plugin: Plugin, reason: &'static str) -> Self {
        Self { plugin, reasons: vec![reason.into()], is_about_pods: false }
    }

    pub(super) fn about_pods(plugin: Plugin, reason: &'static str) -> Self {
        Self { is_about_pods: true, ..Self::lasting(plugin, reason) }
    }
}

pub type Verdict = Result<(), Rejection>;

pub(super) fn require(holds: bool, otherwise: impl FnOnce() -> Rejection) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise()) }
}

/// In the form that people and autoscalers know from kube-scheduler.
pub fn summary<'a>(nodes: usize, rejections: impl Iterator<Item = &'a Rejection>) -> String {
    let mut counts = BTreeMap::<&str, usize>::new();
    rejections
        .flat_map(|rejection| &rejection.reasons)
        .for_each(|reason| *counts.entry(reason).or_default() += 1);
    let mut parts: Vec<_> = counts.into_iter().map(|(reason, count)| format!("{count} {reason}")).collect();
    parts.sort();
    format!("0/{nodes} nodes are available: {}.", parts.join(", "))
}
