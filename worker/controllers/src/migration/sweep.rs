//! Sends an empty patch to each object that is older than a migration. The apiserver stores it anew if that differs.

use std::sync::Arc;

use bulkhead_runtime::{
    Fate, Halt, Kind, Memory, Plan, Receipt, Sieve, Target, Uid, Version, World, Write, qualified,
};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::view::Migration;

const BATCH: usize = 200;

/// A batch with a patch that is to be sent again takes at least this long.
const RETRY_AFTER: SignedDuration = SignedDuration::from_secs(2);

/// Without it the objects are listed and patched again, which does no harm.
pub struct Sweep {
    migration: Uid,
    objects: Arc<[Target]>,
    /// How many have had their turn.
    next: usize,
    /// The last batch, by place among the objects.
    batch: Vec<(usize, Receipt)>,
    sent: Timestamp,
}

pub enum Progress {
    Going,
    Done,
    Failed(String),
}

impl Sweep {
    pub fn advance(
        migration: &Migration,
        kind: Kind,
        checkpoint: Version,
        world: &World<'_>,
        memory: &mut Memory<Self>,
        plan: &mut Plan,
    ) -> Result<Progress, Halt> {
        let (uid, now) = (&migration.meta.uid, world.now());
        let last = match memory.last().filter(|last| last.migration == *uid) {
            Some(last) => last,
            None => {
                let all = world.live_list(kind, "", Sieve::All)??;
                let objects = all
                    .iter()
                    .filter(|it| it.version <= checkpoint)
                    .map(|it| Target::new(kind, it))
                    .collect();
                Arc::new(Self { migration: uid.clone(), objects, next: 0, batch: Vec::new(), sent: now })
            }
        };
        memory.keep(last.clone());
        let mut again = Vec::new();
        for (place, receipt) in &last.batch {
            match receipt.fate() {
                None => return Ok(Progress::Going),
                // An object that has changed or gone needs nothing.
                Some(Fate::Done | Fate::Stale) => {}
                Some(Fate::Refused(error)) if error.is_not_found() => {}
                Some(Fate::Refused(error)) if error.rejects_object() => {
                    let Target { namespace, name, .. } = &last.objects[*place];
                    return Ok(Progress::Failed(format!(
                        "{} was refused: {error}",
                        qualified(namespace, name)
                    )));
                }
                Some(Fate::Refused(_) | Fate::Unsent) => again.push(*place),
            }
        }
        if !again.is_empty() && now < last.sent + RETRY_AFTER {
            plan.wake_at(last.sent + RETRY_AFTER);
            return Ok(Progress::Going);
        }
        let next = last.objects.len().min(last.next + BATCH - again.len());
        let send = |place: usize| (place, plan.errand(vec![Write::patch(&last.objects[place], json!({}))]));
        let batch: Vec<_> = again.into_iter().chain(last.next..next).map(send).collect();
        if batch.is_empty() {
            return Ok(Progress::Done);
        }
        memory.keep(Self { migration: uid.clone(), objects: last.objects.clone(), next, batch, sent: now });
        Ok(Progress::Going)
    }
}
