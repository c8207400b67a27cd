//! Which views share a feed, and the task that follows it for them.

use std::sync::Arc;

use bulkhead_feeds::{Collection, Detail, Feeds, Item, Subscription, Topic, keep_word};
use futures::StreamExt;
use tokio::sync::watch;

use super::intake::Intake;
use super::store::Cache;
use super::view::CachedView;
use crate::object::Reach;

/// A list or a backlog is always ready. Each step of a write, and each pulse of a relay, waits for one turn of every feed.
const ITEMS_IN_A_TURN: usize = 16;

/// One task for each collection that the declared views need. With `caches_every_kind`, the metadata of their kinds
/// comes from the same feeds.
pub fn subscribe_to_known_views(
    cache: &Arc<Cache>,
    feeds: &dyn Feeds,
    caches_every_kind: bool,
) -> Vec<impl Future<Output = ()> + use<>> {
    let mut views = cache.declared_views().to_vec();
    for kind in cache.declared_views().iter().map(|view| view.kind()).filter(|_| caches_every_kind) {
        if cache.whole_view(kind).is_none() {
            views.push(cache.add_metadata_view(kind));
        }
    }
    group(&views)
        .into_iter()
        .map(|(collection, views)| subscribe(cache.clone(), feeds, collection, views))
        .collect()
}

/// A kind's views read one feed of the whole kind, in as much detail as any of them needs. A narrowed view keeps a
/// feed of its own only if that one lacks its detail, so that nobody is sent all Secrets for the sake of a few.
fn group(views: &[Arc<CachedView>]) -> Vec<(Collection, Vec<Arc<CachedView>>)> {
    let mut groups: Vec<(Collection, Vec<_>)> = Vec::new();
    for view in views {
        let own = view.source.collection;
        let whole = views.iter().map(|other| other.source.collection).filter(|other| {
            other.kind == own.kind && other.field_selector.is_none() && other.detail >= own.detail
        });
        let collection = whole.max_by_key(|whole| whole.detail).unwrap_or(own);
        match groups.iter_mut().find(|(known, _)| *known == collection) {
            Some((_, views)) => views.push(view.clone()),
            None => groups.push((collection, vec![view.clone()])),
        }
    }
    groups
}

fn unread_by_all(views: &[Arc<CachedView>]) -> &'static str {
    let sources =
        views.iter().map(|view| view.source).filter(|source| source.collection.detail != Detail::Metadata);
    let common = sources.map(|source| source.unread.to_vec()).reduce(|mut common, unread| {
        common.retain(|entry| unread.contains(entry));
        common
    });
    keep_word(&common.unwrap_or_default().join(";"))
}

pub(super) fn subscribe(
    cache: Arc<Cache>,
    feeds: &dyn Feeds,
    collection: Collection,
    views: Vec<Arc<CachedView>>,
) -> impl Future<Output = ()> + use<> {
    let mut held = cache.held();
    let (wants, wanted) = watch::channel(held.borrow_and_update().wanted_by_each(&views));
    let is_declared = views.iter().any(|view| view.is_declared);
    let topic = Topic {
        collection,
        reads_annotations: is_declared,
        unread: unread_by_all(&views),
        is_timed: views.iter().any(|view| view.source.reach == Reach::Node),
        // What every worker keeps is not listed again before a namespace's writes.
        may_start_old: views.iter().all(|view| view.space().is_some()),
        is_essential: is_declared,
    };
    // A reply may be about an object that a selector leaves out.
    let whole = views.first().filter(|_| collection.field_selector.is_none()).cloned();
    let newest_known = Arc::new(move || whole.as_ref().map(|view| view.newest_known()).unwrap_or_default());
    let mut feed = feeds.subscribe(Subscription { topic, wanted, after: None, newest_known });
    // After subscribing, so that an era which begins meanwhile is either this one or announced by the feed.
    views.iter().for_each(|view| view.begin_era());
    let mut intake = Intake::new(cache, views.clone());
    async move {
        for turn in (0..ITEMS_IN_A_TURN).cycle() {
            tokio::select! {
                biased;
                Ok(()) = held.changed() => {
                    let next = held.borrow_and_update().wanted_by_each(&views);
                    wants.send_if_modified(|wanted| std::mem::replace(wanted, next) != *wanted);
                }
                // Whoever ends the task of a discovered kind must know that it writes no more.
                Some(item) = feed.next() => match is_declared && intake.is_long_work(&item) {
                    false => intake.take(item),
                    // Two of these at once could take every thread for seconds.
                    true => intake = take_aside(intake, item).await,
                },
            }
            if turn == 0 {
                tokio::task::yield_now().await;
            }
        }
    }
}

async fn take_aside(mut intake: Intake, item: Item) -> Intake {
    let taken = tokio::task::spawn_blocking(move || {
        intake.take(item);
        intake
    });
    taken.await.unwrap_or_else(|death| std::panic::resume_unwind(Box::new(death)))
}

#[cfg(test)]
mod tests {
    use bulkhead_feeds::Kind;

    use super::*;
    use crate::cache::source::Source;

    #[test]
    fn a_field_is_unread_only_if_every_view_with_more_than_metadata_says_so() {
        let view = |detail, unread| {
            let mut source = Source::metadata_of(Kind::NAMESPACE);
            (source.collection.detail, source.unread) = (detail, unread);
            CachedView::new(source, true, Arc::default())
        };
        let views = [
            view(Detail::Metadata, &[][..]),
            view(Detail::KnownFields, &["a: b", "c: d", "e: f"]),
            view(Detail::KnownFields, &["e: f", "a: b"]),
            view(Detail::AllFields, &[]),
        ];
        assert_eq!([1, 3, 4].map(|count| unread_by_all(&views[..count])), ["", "a: b;e: f", ""]);
    }

    #[test]
    fn views_share_a_feed_unless_that_would_send_more_detail_of_all_objects() {
        let view = |field_selector, detail| {
            let mut source = Source::metadata_of(Kind::NAMESPACE);
            source.collection = Collection { field_selector, detail, ..source.collection };
            CachedView::new(source, true, Arc::default())
        };
        let shape = |views: &[_]| -> Vec<_> {
            group(views).into_iter().map(|(it, views)| (it.field_selector, it.detail, views.len())).collect()
        };
        let (metadata, narrowed) = (view(None, Detail::Metadata), view(Some("a=b"), Detail::KnownFields));
        assert_eq!(
            shape(&[metadata.clone(), narrowed.clone()]),
            [(None, Detail::Metadata, 1), (Some("a=b"), Detail::KnownFields, 1)]
        );
        assert_eq!(
            shape(&[metadata, narrowed, view(None, Detail::KnownFields)]),
            [(None, Detail::KnownFields, 3)]
        );
    }
}
