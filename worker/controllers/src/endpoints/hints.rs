//! Hints, which tell each node's proxy which endpoints to prefer.

use bulkhead_runtime::{Event, World};
use bulkhead_views::ip::Family;
use bulkhead_views::service::TrafficDistribution;
use bulkhead_views::{Node, Service};

use super::packing::Draft;
use super::views::{Endpoint, Hints};
use super::zones::{self, Obstacle};

/// What there is to tell about `topology-mode: Auto`.
#[derive(Debug, PartialEq)]
pub enum News {
    Enabled,
    SwitchedOff,
    Impossible(Obstacle),
}

impl News {
    pub fn event(&self, service: &Service, family: Family) -> Event {
        let message = |text: &str| format!("{text}, addressType: {family}");
        let disabled =
            |text: &str| Event::warning(service, "TopologyAwareHintsDisabled", message(text)).once();
        match self {
            Self::Enabled => Event::normal(
                service,
                "TopologyAwareHintsEnabled",
                message("Topology Aware Hints has been enabled"),
            ),
            Self::SwitchedOff => disabled("Topology Aware Hints has been disabled"),
            Self::Impossible(obstacle) => disabled(&obstacle.to_string()),
        }
    }
}

/// Gives the endpoints of one family their hints. `was_auto` is `None` if that is not known.
pub fn assign(
    service: &Service,
    drafts: &mut [Draft<'_>],
    was_auto: Option<bool>,
    world: &World<'_>,
) -> Option<News> {
    let mut stored = drafts.iter().filter_map(|draft| draft.stored).flat_map(|slice| &slice.endpoints);
    let had_hints = stored.any(|endpoint| endpoint.hints.is_some());
    if !service.has_auto_topology() {
        prefer_near(service.spec.traffic_distribution, drafts);
        return (had_hints && was_auto == Some(true)).then_some(News::SwitchedOff);
    }
    match zones::share_out(drafts, &world.all::<Node>()) {
        Ok(()) => (!had_hints || was_auto == Some(false)).then_some(News::Enabled),
        Err(obstacle) => {
            prefer_near(None, drafts);
            Some(News::Impossible(obstacle))
        }
    }
}

fn prefer_near(distribution: Option<TrafficDistribution>, drafts: &mut [Draft<'_>]) {
    for endpoint in drafts.iter_mut().flat_map(|draft| &mut draft.endpoints) {
        let Endpoint { zone, node_name, .. } = &*endpoint;
        endpoint.hints = match distribution.filter(|_| endpoint.is_ready()) {
            Some(TrafficDistribution::PreferClose | TrafficDistribution::PreferSameZone) => {
                Hints::new(zone.as_deref(), None)
            }
            Some(TrafficDistribution::PreferSameNode) => Hints::new(zone.as_deref(), node_name.as_deref()),
            Some(TrafficDistribution::Other) | None => None,
        };
    }
}
