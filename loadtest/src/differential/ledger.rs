//! Follows each play's objects by watching, and the engine's writes in the audit log. Plays read their state
//! here, so that waiting costs the apiserver nothing.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use bulkhead_testbed::api::Change;
use bulkhead_testbed::audit::Entry;

use super::record::{Act, Life, Moment, Object, Record};

#[derive(Default)]
pub struct Ledger {
    /// By the play's namespace.
    pub pages: HashMap<String, Page>,
    /// How often the engine has proved to be at work.
    pub pulses: u64,
}

/// One play.
pub struct Page {
    pub record: Record,
    pub moment: Moment,
    /// When something last happened, and at which pulse.
    pub stirred: (Instant, u64),
    /// Whether the engine has been refused a write since this was last cleared.
    pub was_refused: bool,
    /// The operation and the resource that the webhook refuses.
    pub refusals: Vec<(String, String)>,
    pub silent_nodes: Vec<String>,
}

impl Ledger {
    /// A play's page, which is begun if need be.
    pub fn page(&mut self, id: &str) -> &mut Page {
        self.pages.entry(id.into()).or_insert_with(|| Page {
            record: Record { id: id.into(), ..Record::default() },
            moment: Moment::default(),
            stirred: (Instant::now(), self.pulses),
            was_refused: false,
            refusals: Vec::new(),
            silent_nodes: Vec::new(),
        })
    }

    pub fn on_change(&mut self, plural: &str, change: Change<Object>) {
        match change {
            Change::Updated(object) => self.note(plural, object, false),
            Change::Deleted(object) => self.note(plural, object, true),
            Change::Listed(objects) => {
                let listed: HashSet<_> = objects.iter().map(|object| &object.metadata.uid).collect();
                let known = self.pages.values().flat_map(|page| page.objects(plural));
                let gone: Vec<_> =
                    known.filter(|object| !listed.contains(&object.metadata.uid)).cloned().collect();
                gone.into_iter().for_each(|object| self.note(plural, object, true));
                objects.into_iter().for_each(|object| self.note(plural, object, false));
            }
        }
    }

    fn note(&mut self, plural: &str, object: Object, is_gone: bool) {
        let metadata = &object.metadata;
        let clues = [
            metadata.namespace.as_str(),
            &metadata.name,
            object.text("/spec/claimRef/namespace"),
            object.text("/spec/nodeName"),
        ];
        let pulses = self.pulses;
        let id = clues.into_iter().map(first_word).find(|id| self.pages.contains_key(*id));
        let lives_here = |page: &&mut Page| page.position(&metadata.uid).is_some();
        let page = match id {
            Some(id) => self.pages.get_mut(id),
            // A provisioned volume that loses its claim has no clue left.
            None if plural == "persistentvolumes" => self.pages.values_mut().find(lives_here),
            None => None,
        };
        if let Some(page) = page {
            page.stirred = (Instant::now(), pulses);
            page.note(plural, object, is_gone);
        }
    }

    pub fn on_write(&mut self, write: &Entry) {
        let object = &write.object;
        let id = first_word(if object.namespace.is_empty() { &object.name } else { &object.namespace });
        let Some(page) = self.pages.get_mut(id).filter(|_| write.is_from_engine()) else { return };
        page.was_refused |= write.code() == 403 && object.resource != "events";
        if write.verb == "delete" && write.was_accepted() {
            let account = write.account().rsplit(':').next().unwrap_or_default();
            page.record.deleters.insert(format!("{}/{}", object.resource, object.name), account.into());
        }
    }
}

fn first_word(name: &str) -> &str {
    name.split('-').next().unwrap_or_default()
}

impl Page {
    /// Those that exist, oldest first.
    pub fn living(&self) -> impl Iterator<Item = &Life> {
        self.record.lives.iter().filter(|life| !life.is_gone)
    }

    pub fn objects<'a>(&'a self, plural: &'a str) -> impl Iterator<Item = &'a Object> {
        self.living().filter(move |life| life.plural == plural).map(|life| &life.object)
    }

    fn position(&self, uid: &str) -> Option<usize> {
        self.record.lives.iter().position(|life| life.object.metadata.uid == uid)
    }

    fn note(&mut self, plural: &str, object: Object, is_gone: bool) {
        let at = self.position(&object.metadata.uid).unwrap_or_else(|| {
            self.record.lives.push(Life { plural: plural.into(), born: self.moment.step, ..Life::default() });
            self.record.lives.len() - 1
        });
        let life = &mut self.record.lives[at];
        life.acts.extend(acts(&life.object, &object, is_gone).into_iter().map(|act| (act, self.moment)));
        (life.object, life.is_gone) = (object, is_gone);
    }
}

fn acts(before: &Object, after: &Object, is_gone: bool) -> Vec<Act> {
    let mut acts = Vec::new();
    if !before.is_terminating() && (after.is_terminating() || is_gone) {
        acts.push(Act::Deleted);
    }
    // The write that takes the last finalizer shows as the object's end, with that finalizer still on it.
    let is_removed = |name: &&String| is_gone || !after.metadata.finalizers.contains(name);
    acts.extend(before.metadata.finalizers.iter().filter(is_removed).cloned().map(Act::FinalizerRemoved));
    if before.at("/status/certificate").is_null() && !after.at("/status/certificate").is_null() {
        acts.push(Act::Signed);
    }
    acts
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn claim(mut metadata: Value) -> Object {
        metadata["uid"] = json!("1");
        metadata["namespace"] = json!("play");
        serde_json::from_value(json!({"metadata": metadata})).unwrap()
    }

    fn at(step: usize) -> Moment {
        Moment { step, is_late: false }
    }

    #[test]
    fn a_deletion_and_the_loss_of_the_last_finalizer_are_noted_once_with_their_steps() {
        let mut ledger = Ledger::default();
        let terminating = claim(json!({"finalizers": ["hold"], "deletionTimestamp": "now"}));
        let changes = [
            Change::Updated(claim(json!({"finalizers": ["hold"]}))),
            Change::Updated(terminating.clone()),
            Change::Updated(terminating.clone()),
            Change::Deleted(terminating),
        ];
        for (step, change) in changes.into_iter().enumerate() {
            ledger.page("play").moment = at(step);
            ledger.on_change("claims", change);
        }
        let expected = [(Act::Deleted, at(1)), (Act::FinalizerRemoved("hold".into()), at(3))];
        assert_eq!(ledger.page("play").record.lives[0].acts, expected);
    }

    #[test]
    fn what_a_new_list_lacks_was_deleted() {
        let mut ledger = Ledger::default();
        ledger.page("play");
        ledger.on_change("claims", Change::Updated(claim(json!({}))));
        ledger.on_change("pods", Change::Listed(Vec::new()));
        assert_eq!(ledger.page("play").objects("claims").count(), 1);
        ledger.on_change("claims", Change::Listed(Vec::new()));
        assert_eq!(ledger.page("play").record.lives[0].acts, [(Act::Deleted, at(0))]);
    }
}
