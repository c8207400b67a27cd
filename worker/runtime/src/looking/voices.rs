//! What one controller's mappings have to say of one object.

use std::collections::BTreeSet;

use bulkhead_feeds::Kind;
use jiff::Timestamp;

use super::objects::is_same_kind;
use crate::cache::{CachedView, Delta};
use crate::dispatcher::{Key, Mapping};
use crate::home::Home;
use crate::plan::Reason;
use crate::reconciler::{Context, Purpose, Trigger};

#[derive(Default)]
pub struct Voices {
    pub reasons: Vec<Reason>,
    /// The keys that the object seeds. Their trouble is its own.
    pub own: BTreeSet<Key>,
    /// Further keys, whose reconciles may speak of it.
    pub others: BTreeSet<Key>,
}

impl Voices {
    pub fn gather(
        mapping: Mapping<'_>,
        (kind, namespace, name): (Kind, &str, &str),
        now: Timestamp,
        is_ours: impl Fn(&Home) -> bool,
    ) -> Self {
        let Mapping { cache, runner, discovered } = mapping;
        let (controller, mut voices) = (&runner.controller, Self::default());
        let context = Context { now, purpose: Purpose::Explain, ..Context::default() };
        let mut listen = |trigger: &Trigger| {
            let views = runner.views.iter().chain(discovered.views.values());
            let is_it =
                |view: &&CachedView| is_same_kind(view.kind(), kind) && trigger.listens_to(view, discovered);
            let view = views.map(AsRef::as_ref).find(is_it)?;
            let home = view.home_of(namespace, name);
            let partition = view.is_synced(home.as_ref()).then(|| cache.partition(home.as_ref()))?;
            let object = partition.tables.read().get(&view.id)?.get(&view.key_of(namespace, name))?.clone();
            let delta = Delta { old: None, new: Some(object) };
            for partition in
                mapping.concerned(&partition).iter().filter(|it| it.home.as_ref().is_none_or(&is_ours))
            {
                let keys = mapping.keys(partition, &context, |world, keys| {
                    (trigger.map)(view.kind(), &delta, world, keys);
                    voices.reasons.extend(world.trail.take().reasons);
                });
                let keys = keys.map(|(key, _)| key).filter(|key| is_ours(&key.home));
                let is_own = trigger.seeds && runner.author.subject == Some(view.kind());
                for key in keys {
                    let is_named_so = key.name == name || key.name == view.key_of(namespace, name).as_ref();
                    if is_own || (trigger.seeds && is_named_so) {
                        &mut voices.own
                    } else {
                        &mut voices.others
                    }
                    .insert(key);
                }
            }
            Some(())
        };
        let seeding = controller.triggers.iter().filter(|trigger| trigger.seeds && trigger.source.is_some());
        for trigger in seeding.chain(&controller.explainers) {
            listen(trigger);
        }
        voices
    }
}
