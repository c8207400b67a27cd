//! Stock's metrics of EndpointSlices.

use std::collections::HashSet;

use bulkhead_runtime::{Metric, Plan};
use bulkhead_views::Service;
use bulkhead_views::service::TrafficDistribution;

use super::packing::{Groups, Layout};
use super::views::{Endpoint, EndpointSlice};

const BUCKETS: (f64, u16) = (2.0, 15);

static ADDED: Metric = Metric::histogram(
    "endpoint_slice_controller_endpoints_added_per_sync",
    "Endpoints that one reconcile of a Service added",
    &[],
    BUCKETS,
);
static REMOVED: Metric = Metric::histogram(
    "endpoint_slice_controller_endpoints_removed_per_sync",
    "Endpoints that one reconcile of a Service removed",
    &[],
    BUCKETS,
);
static SYNCS: Metric = Metric::counter(
    "endpoint_slice_controller_syncs",
    "Reconciles of Services",
    &[("result", &["success", "error"])],
);
static ENDPOINTS: Metric =
    Metric::gauge("endpoint_slice_controller_endpoints_desired", "Endpoints that should be listed", &[]);
static SLICES: Metric = Metric::gauge("endpoint_slice_controller_num_endpoint_slices", "EndpointSlices", &[]);
static FEWEST_SLICES: Metric = Metric::gauge(
    "endpoint_slice_controller_desired_endpoint_slices",
    "The EndpointSlices that perfect packing would take",
    &[],
);
static DISTRIBUTIONS: Metric = Metric::gauge(
    "endpoint_slice_controller_services_count_by_traffic_distribution",
    "Services by their trafficDistribution",
    &[("traffic_distribution", &[])],
);

pub static ALL: [&Metric; 7] =
    [&ADDED, &REMOVED, &SYNCS, &ENDPOINTS, &SLICES, &FEWEST_SLICES, &DISTRIBUTIONS];

/// Of one Service, over its address families.
#[derive(Default)]
pub struct Figures {
    added: usize,
    removed: usize,
    endpoints: usize,
    slices: usize,
    fewest_slices: usize,
}

impl Figures {
    pub fn note_wanted(&mut self, stored: &[&EndpointSlice], wanted: &Groups, capacity: usize) {
        let listed: HashSet<_> = stored.iter().flat_map(|it| &it.endpoints).map(Endpoint::identity).collect();
        let endpoints = || wanted.iter().flat_map(|(_, endpoints)| endpoints);
        let (all, kept) =
            (endpoints().count(), endpoints().filter(|it| listed.contains(&it.identity())).count());
        self.added += all - kept;
        self.removed += listed.len().saturating_sub(kept);
        self.endpoints += all;
        self.fewest_slices +=
            wanted.iter().map(|(_, group)| group.len().div_ceil(capacity).max(1)).sum::<usize>();
    }

    pub fn note_layout(&mut self, layout: &Layout<'_>) {
        self.slices += layout.drafts.len();
    }

    pub fn add_to(self, service: &Service, plan: &mut Plan) {
        for (metric, value) in
            [(&ENDPOINTS, self.endpoints), (&SLICES, self.slices), (&FEWEST_SLICES, self.fewest_slices)]
        {
            plan.show(metric.of(&[], value as f64));
        }
        let distribution = service.spec.traffic_distribution.and_then(|distribution| match distribution {
            TrafficDistribution::PreferClose => Some("PreferClose"),
            TrafficDistribution::PreferSameZone => Some("PreferSameZone"),
            TrafficDistribution::PreferSameNode => Some("PreferSameNode"),
            TrafficDistribution::Other => None,
        });
        distribution.into_iter().for_each(|name| plan.show(DISTRIBUTIONS.of(&[name], 1.0)));
        plan.tally(move |ending| {
            let sync = SYNCS.of(&[if ending.has_failed { "error" } else { "success" }], 1.0);
            vec![sync, ADDED.of(&[], self.added as f64), REMOVED.of(&[], self.removed as f64)]
        });
    }
}
