//! The topics that the relay keeps, each with the task that follows its feed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bulkhead_feeds::{
    Detail, Era, Feeds, Item, Piece, Pruner, Ranges, Subscription, Topic, Upstream, Version,
};
use bulkhead_proto::relay::Stage;
use futures::StreamExt;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::metrics::Metrics;
use super::mirror::Mirror;

pub const MOST_TOPICS: usize = 10_000;

/// How long a topic is kept that nobody wants, so that a restart of all workers lists nothing.
const LINGER: Duration = Duration::from_secs(300);
/// Likewise for one that cannot be read, such as a custom kind that was deleted.
const LINGER_IF_REFUSED: Duration = Duration::from_secs(5);

/// So many items are taken in before the watches are woken.
const ITEMS_AT_ONCE: usize = 128;

pub struct Topics {
    pub upstream: Upstream,
    pub metrics: Metrics,
    /// Why the relay does not keep up. The outer `None` is before the first look.
    pub problem: watch::Sender<Option<Option<String>>>,
    /// Changes when a topic's stage does.
    pub stages: watch::Sender<()>,
    kept: Mutex<HashMap<Topic, Kept>>,
}

/// A mirror, and the era of what is in it.
pub type Mirrored = watch::Receiver<(Era, Mirror)>;

struct Kept {
    mirror: watch::Sender<(Era, Mirror)>,
    last_wanted: Instant,
    _following: AbortOnDropHandle<()>,
}

/// Workers drop the contents of Secrets as they read them. A relay would have to hold them, so it leaves those feeds alone.
fn shows_secrets(topic: Topic) -> bool {
    let kind = topic.collection.kind;
    (kind.group, kind.plural) == ("", "secrets")
        // `kubectl apply` copies the contents into an annotation.
        && (topic.collection.detail != Detail::Metadata || topic.reads_annotations)
}

impl Topics {
    pub fn new(upstream: Upstream, metrics: Metrics) -> Self {
        let (problem, stages, kept) = Default::default();
        Self { upstream, metrics, problem, stages, kept }
    }

    /// Starts to follow the topic if need be. `None` if the relay will not.
    pub fn want(&self, topic: Topic) -> Option<Mirrored> {
        let mut all = self.kept.lock();
        if !all.contains_key(&topic) && (shows_secrets(topic) || all.len() >= MOST_TOPICS) {
            return None;
        }
        let kept = all.entry(topic).or_insert_with(|| self.follow(topic));
        kept.last_wanted = Instant::now();
        Some(kept.mirror.subscribe())
    }

    fn follow(&self, topic: Topic) -> Kept {
        let ((_, wanted), pruner) = (watch::channel(Ranges::everything()), Pruner::new(topic));
        let subscription =
            Subscription { topic, wanted, after: None, newest_known: Arc::new(Version::default) };
        let mut feed = self
            .upstream
            .subscribe(subscription)
            .map(move |item| pruned(item, &pruner))
            .ready_chunks(ITEMS_AT_ONCE);
        let (history, stages) = (self.upstream.history.clone(), self.stages.clone());
        let mirror = watch::Sender::new((history.era(), Mirror::new(topic.is_timed)));
        let filled = mirror.clone();
        let following = async move {
            while let Some(items) = feed.next().await {
                filled.send_modify(|(era, mirror)| {
                    let now = Instant::now();
                    let before = mirror.stage(now);
                    for item in items {
                        match &item {
                            Item::Reset => *era = history.era(),
                            Item::Trouble(Some(error)) if before != Stage::Refused => {
                                tracing::warn!(kind = %topic.collection.kind, %error, "cannot list or watch; retrying");
                            }
                            _ => {}
                        }
                        mirror.take(item, now);
                    }
                    stages.send_if_modified(|()| mirror.stage(now) != before);
                });
                // A backlog is always ready, and would keep the thread from the pulses.
                tokio::task::coop::consume_budget().await;
            }
        };
        Kept {
            mirror,
            last_wanted: Instant::now(),
            _following: AbortOnDropHandle::new(tokio::spawn(following)),
        }
    }

    /// Never returns.
    pub async fn keep_tidy(&self) {
        loop {
            sleep(Duration::from_secs(1)).await;
            let (now, mut all, mut objects, mut bytes) = (Instant::now(), self.kept.lock(), 0, 0);
            all.retain(|_, kept| {
                let is_refused = kept.mirror.borrow().1.stage(now) == Stage::Refused;
                now - kept.last_wanted < if is_refused { LINGER_IF_REFUSED } else { LINGER }
            });
            for kept in all.values() {
                kept.mirror.send_if_modified(|(_, mirror)| {
                    mirror.trim(now);
                    (objects, bytes) = (objects + mirror.weight().0, bytes + mirror.weight().1);
                    false
                });
            }
            self.metrics.collections.set(all.len() as i64);
            self.metrics.objects.set(objects as i64);
            self.metrics.bytes.set(bytes as i64);
        }
    }
}

fn pruned(item: Item, pruner: &Pruner) -> Item {
    match item {
        Item::Snapshot(Piece::Object(object)) => Item::Snapshot(Piece::Object(pruner.prune(object))),
        Item::Event(mut event) => {
            event.object = pruner.prune(event.object);
            Item::Event(event)
        }
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use bulkhead_feeds::{Collection, Kind};

    use super::*;

    #[test]
    fn only_the_bare_metadata_of_secrets_is_relayed() {
        let shows = |plural, detail, reads_annotations| {
            let collection =
                Collection { kind: Kind::namespaced("", "v1", "Any", plural), field_selector: None, detail };
            shows_secrets(Topic { reads_annotations, ..Topic::of(collection) })
        };
        assert!(shows("secrets", Detail::AllFields, false) && shows("secrets", Detail::Metadata, true));
        assert!(!shows("secrets", Detail::Metadata, false) && !shows("configmaps", Detail::AllFields, true));
    }
}
