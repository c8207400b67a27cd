//! Whether the feeds advance. Silence alone shows nothing, since most kinds are quiet. But once an object is known to
//! have had some version, by a reply or by another worker's word, the feed of its kind must come that far.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bulkhead_feeds::{ApiError, Kind, Version};
use bulkhead_support::vitals::{Cause, NewestVersions, Problem};
use tokio::time::Instant;

use super::wait::Finding;
use crate::cache::{Cache, CachedView};

/// A feed that advances, and yet is this far behind, counts as stalled. So does a first list that brings nothing for this
/// long, which allows for its turn and for a large kind.
const LONGEST_LAG: Duration = Duration::from_secs(30);

/// What a feed showed at one look.
#[derive(Clone, Default)]
struct Look {
    position: Version,
    listed_objects: u64,
    awaits_first_list: bool,
    /// The version that it must reach.
    due: Version,
    trouble: Option<ApiError>,
}

/// One view's feed, from look to look.
struct Track {
    last: Look,
    /// When its position last changed, when a list last brought an object, and when the two others were last so.
    advanced: Instant,
    listed: Instant,
    not_awaiting_list: Instant,
    untroubled: Instant,
    /// A version that it has yet to reach, and since when that is known.
    awaited: Option<(Version, Instant)>,
}

impl Track {
    fn new(now: Instant) -> Self {
        Self {
            last: Look::default(),
            advanced: now,
            listed: now,
            not_awaiting_list: now,
            untroubled: now,
            awaited: None,
        }
    }

    fn judge(&mut self, kind: Kind, look: Look, now: Instant) -> Finding {
        let last = std::mem::replace(&mut self.last, look.clone());
        for (time, is_now) in [
            (&mut self.advanced, look.position != last.position),
            (&mut self.listed, look.listed_objects != last.listed_objects),
            (&mut self.not_awaiting_list, !look.awaits_first_list),
            (&mut self.untroubled, look.trouble.is_none()),
        ] {
            if is_now {
                *time = now;
            }
        }
        // What is due falls again after a restore of the cluster's etcd.
        self.awaited.take_if(|(version, _)| *version <= look.position || *version > look.due);
        self.awaited = self.awaited.or((look.due > look.position).then_some((look.due, now)));

        let heard = self.advanced.max(self.listed);
        if let Some(error) = look.trouble {
            let cause = match error.code {
                None => Cause::StalledFeed,
                Some(403) => Cause::MissingRight,
                Some(_) => Cause::BrokenKind,
            };
            return Finding::after(now - heard.max(self.untroubled), || {
                Problem::new(cause, format!("{kind}: {error}"))
            });
        }
        if now - self.listed.max(self.not_awaiting_list) >= LONGEST_LAG {
            return Finding::Bad(Problem::new(Cause::StalledFeed, format!("{kind}: its list does not come")));
        }
        let Some((version, since)) = self.awaited else { return Finding::Fine };
        let problem = || Problem::new(Cause::StalledFeed, format!("{kind}: version {version} has not come"));
        match now - since.max(self.listed) >= LONGEST_LAG {
            true => Finding::Bad(problem()),
            false => Finding::after(now - since.max(heard), problem),
        }
    }
}

pub struct FeedTracks(Vec<(Arc<CachedView>, String, Track)>);

impl FeedTracks {
    /// Of the kinds that controllers name. One that is merely discovered may be broken for good.
    pub fn new(cache: &Cache) -> Self {
        let kinds: BTreeSet<_> = cache.declared_views().iter().map(|view| view.kind()).collect();
        let track = |view: Arc<CachedView>| {
            let name = view.kind().to_string();
            (view, name, Track::new(Instant::now()))
        };
        Self(kinds.into_iter().flat_map(|kind| cache.views_of(kind)).map(track).collect())
    }

    pub fn judge(&mut self, cache: &Cache, elsewhere: &NewestVersions, now: Instant) -> Finding {
        let findings = self.0.iter_mut().map(|(view, kind, track)| {
            let theirs = Version(elsewhere.get(kind).copied().unwrap_or_default());
            let look = Look {
                position: view.position(),
                listed_objects: view.listed_objects(),
                awaits_first_list: cache.awaits_first_list(view) && view.trouble.lock().is_none(),
                due: if follows_whole_kind(view) {
                    view.newest_known().max(theirs)
                } else {
                    Version::default()
                },
                // An older apiserver lacks some kinds.
                trouble: view.trouble.lock().clone().filter(|error| error.code != Some(404)),
            };
            track.judge(view.kind(), look, now)
        });
        sum_up(findings.collect())
    }

    /// What this worker has seen for itself, of all kinds but one.
    pub fn newest(&self, except: Option<Kind>) -> NewestVersions {
        let known =
            self.0.iter().filter(|(view, ..)| Some(view.kind()) != except && follows_whole_kind(view));
        let versions = known.map(|(view, kind, _)| (kind.clone(), view.newest_known().0));
        versions.filter(|(_, version)| *version > 0).collect()
    }
}

/// The apiserver may fail a kind or two for everybody. If most fail, the fault is more likely on the way to this worker.
fn sum_up(findings: Vec<Finding>) -> Finding {
    let is_widespread =
        findings.iter().filter(|it| matches!(it, Finding::Bad(_))).count() > findings.len() / 2;
    match findings.into_iter().fold(Finding::Fine, Finding::worse) {
        Finding::Bad(Problem { cause: Cause::BrokenKind, detail }) if is_widespread => {
            Finding::Bad(Problem { cause: Cause::StalledFeed, detail })
        }
        worst => worst,
    }
}

fn follows_whole_kind(view: &CachedView) -> bool {
    view.source.collection.field_selector.is_none() && !view.synced().is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first second, of 60, at which a feed is found to be in a bad way.
    fn fails_at(look: impl Fn(u64) -> Look) -> Option<(u64, Cause)> {
        let start = Instant::now();
        let mut track = Track::new(start);
        (0..60).find_map(|second| {
            match track.judge(Kind::NAMESPACE, look(second), start + Duration::from_secs(second)) {
                Finding::Bad(problem) => Some((second, problem.cause)),
                _ => None,
            }
        })
    }

    fn at(position: u64, due: u64) -> Look {
        Look { position: Version(position), due: Version(due), ..Look::default() }
    }

    #[test]
    fn a_quiet_feed_is_fine_until_it_is_known_to_have_missed_something() {
        assert_eq!(fails_at(|_| at(5, 5)), None);
        assert_eq!(fails_at(|second| at(5, if second < 20 { 5 } else { 6 })), Some((26, Cause::StalledFeed)));
        assert_eq!(fails_at(|second| at(5, if second < 3 { 900 } else { 5 })), None, "after a restore");
    }

    #[test]
    fn a_feed_that_advances_may_be_behind_and_not_far_behind() {
        assert_eq!(fails_at(|second| at(second, second + 20)), None);
        assert_eq!(fails_at(|second| at(second, second + 40)), Some((30, Cause::StalledFeed)));
    }

    #[test]
    fn a_first_list_may_take_long_if_it_keeps_coming() {
        let listing = |listed_objects| Look { awaits_first_list: true, listed_objects, ..Look::default() };
        assert_eq!(fails_at(|_| listing(0)), Some((30, Cause::StalledFeed)));
        assert_eq!(fails_at(|second| listing(second / 20)), None);
    }

    #[test]
    fn one_failing_kind_is_the_clusters_trouble_and_most_are_the_workers() {
        let bad = |cause| Finding::Bad(Problem::new(cause, ""));
        assert_eq!(
            sum_up(vec![Finding::Slow, bad(Cause::BrokenKind), Finding::Fine]),
            bad(Cause::BrokenKind)
        );
        assert_eq!(
            sum_up(vec![bad(Cause::BrokenKind), bad(Cause::BrokenKind), Finding::Fine]),
            bad(Cause::StalledFeed)
        );
    }

    #[test]
    fn trouble_counts_unless_a_list_is_coming_in() {
        let refused = |code| Look { trouble: Some(ApiError::new(code, "", "")), ..at(0, 9) };
        assert_eq!(fails_at(|_| refused(403)), Some((6, Cause::MissingRight)));
        assert_eq!(fails_at(|_| refused(500)), Some((6, Cause::BrokenKind)));
        assert_eq!(fails_at(|second| Look { listed_objects: second, ..refused(500) }), None);
    }
}
