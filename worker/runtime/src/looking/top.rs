//! The namespaces that keep this worker busy.

use bulkhead_feeds::Name;
use bulkhead_model::ranges::RangeSet;
use bulkhead_model::shard::Space;
use bulkhead_proto::insight::{self as pb, Tenant, Top};

use super::looker::{Looker, Territory};
use super::objects::reference;
use crate::dispatcher::{Culprit, Rates};

const MOST_TOLD: usize = 100;

impl Looker {
    /// A duty writes in any namespace, so those of other workers are included, without their objects.
    pub fn top(&self, territory: &Territory) -> Top {
        self.busiest(&territory.ranges(Space::Namespace), MOST_TOLD)
    }

    pub(super) fn busiest(&self, ranges: &RangeSet, most: usize) -> Top {
        let (cache, mut rates) = (&self.dispatcher.live.cache, self.dispatcher.activity.rates());
        let mut top = Top::default();
        for partition in ranges.iter().flat_map(|range| cache.partitions(Space::Namespace, range)) {
            let (name, cached_objects) =
                (partition.home.as_ref().map_or("", |home| &home.name), partition.object_count());
            if cached_objects > 0 {
                top.namespaces.push(Tenant {
                    cached_objects: cached_objects as u64,
                    ..self.tenant(name, rates.remove(name))
                });
            }
        }
        top.namespaces.extend(rates.into_iter().map(|(name, rates)| self.tenant(&name, Some(rates))));
        top.rank(most);
        top
    }

    fn tenant(&self, name: &str, rates: Option<Rates>) -> Tenant {
        let Some(rates) = rates else { return Tenant { name: name.into(), ..Tenant::default() } };
        Tenant {
            name: name.into(),
            writes_per_second: rates.writes,
            reconciles_per_second: rates.passes,
            errors_per_second: rates.errors,
            queue_wait_seconds: rates.mean_wait.as_secs_f64(),
            cached_objects: 0,
            busiest: rates.culprit.map(|(culprit, rate)| self.culprit(name, culprit, rate)),
            history: rates.history,
        }
    }

    fn culprit(&self, namespace: &str, culprit: Culprit, writes_per_second: f64) -> pb::Culprit {
        let Culprit { controller, subject, key, first_written, .. } = culprit;
        let subject =
            subject.filter(|kind| self.dispatcher.live.cache.newest(*kind, namespace, &key).is_some());
        let (kind, name): (_, Name) = subject.map_or(first_written, |kind| (kind, key));
        pb::Culprit {
            controller: controller.into(),
            object: Some(reference(kind, namespace, &name)),
            writes_per_second,
        }
    }
}
