//! Gives each pod CIDR a route to its node, and says on the Node whether it has them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bulkhead_proto::provider::Route;
use bulkhead_provider::node::{CloudNode, NETWORK_UNAVAILABLE, ROUTE_CREATED, network_condition};
use bulkhead_provider::{Provider, ProviderError, Reply};
use bulkhead_runtime::{
    Change, Controller, Event, Halt, Keys, Memory, Outcome, Plan, Scope, View, World, Write,
};
use bulkhead_views::conditions::Truth;
use bulkhead_views::ip::parse_range;
use futures::future::join_all;
use ipnet::IpNet;

use super::provider::ask;
use super::retry::NextCall;

const DUTY: &str = "routes";

/// A destination, and the name of the node that it leads to.
type Path = (IpNet, String);

pub fn controller(provider: Arc<dyn Provider>, cluster_ranges: Vec<IpNet>, period: Duration) -> Controller {
    let routes = Routes { provider, cluster_ranges, period };
    Controller::with_memory("node-route-controller", Scope::Duty(DUTY), move |_, world, memory| {
        routes.reconcile(world, memory)
    })
    .account("route-controller")
    .event_source("route_controller")
    .spaced()
    .seeded_by::<CloudNode>(wake)
    .may_on(&["patch"], CloudNode::KIND, "status")
}

fn wake(change: &Change<'_, CloudNode>, _: &World<'_>, keys: &mut Keys) {
    if change.alters(|node| (&node.meta.uid, &node.spec.pod_cidrs, node.status_of(NETWORK_UNAVAILABLE))) {
        keys.add(DUTY);
    }
}

/// Ranges are compared as values, since they have many spellings.
fn ranges_of(node: &CloudNode) -> impl Iterator<Item = IpNet> {
    node.spec.pod_cidrs.iter().filter_map(|text| parse_range(text))
}

struct Routes {
    provider: Arc<dyn Provider>,
    cluster_ranges: Vec<IpNet>,
    period: Duration,
}

impl Routes {
    fn reconcile(&self, world: &World<'_>, memory: &mut Memory<NextCall>) -> Outcome {
        let mut plan = Plan::new();
        let mut next = memory.last().map(|next| *next).unwrap_or_default();
        if next.is_due(world.now()) || !next.is_retry() {
            let regular = NextCall::after(world.now(), self.period);
            next = match self.sync(world, &mut plan)? {
                Ok(()) | Err(ProviderError::Unsupported) => regular,
                Err(error) => {
                    plan.fail_afterwards(error.to_string());
                    next.after_failure(world.now()).no_later_than(regular)
                }
            };
        }
        plan.wake_at(next.at);
        memory.keep(next);
        Ok(plan)
    }

    /// One route's failure does not hold up the others. The first is returned.
    fn sync(&self, world: &World<'_>, plan: &mut Plan) -> Result<Reply<()>, Halt> {
        let mut routes = match ask(world, &self.provider, "list", |provider, grant| async move {
            provider.routes(&grant).await
        })? {
            Ok(routes) => routes,
            Err(error) => return Ok(Err(error)),
        };
        let deletions = self.delete(self.stale(&routes, plan, world)?, world)?;
        routes.retain(|route| !deletions.iter().any(|(deleted, reply)| deleted == route && reply.is_ok()));

        // An unreadable node keeps the routes that it has, and gets no others.
        world.unreadable::<CloudNode>();
        let nodes = world.all::<CloudNode>();
        let creations = self.create_missing(&routes, &nodes, world)?;
        let working = routes.into_iter().filter(|route| !route.blackhole);
        let working =
            working.filter_map(|route| Some((parse_range(&route.destination_cidr)?, route.target_node)));
        let created = creations.iter().filter(|(_, reply)| reply.is_ok()).map(|(path, _)| path.clone());
        let working: BTreeSet<Path> = working.chain(created).collect();

        let mut failed = BTreeSet::new();
        for ((destination, name), reply) in &creations {
            if let (Err(error), Some(node)) = (reply, world.readable::<CloudNode>(name)) {
                let message = format!("Could not create route {destination} for node {name}: {error}");
                plan.event(Event::warning(node, "FailedToCreateRoute", message).once());
                failed.insert(name.as_str());
            }
        }
        plan.in_parallel(nodes.into_iter().filter(|node| ranges_of(node).next().is_some()).filter_map(
            |node| {
                let (unavailable, reason, message) =
                    if ranges_of(node).all(|range| working.contains(&(range, node.meta.name.to_string()))) {
                        (Truth::False, ROUTE_CREATED, "RouteController created a route")
                    } else if failed.contains(node.meta.name.as_str()) {
                        (Truth::True, "NoRouteCreated", "RouteController failed to create a route")
                    } else {
                        return None;
                    };
                // A network plug-in may have said the same for a reason of its own.
                (node.status_of(NETWORK_UNAVAILABLE) != Some(unavailable)).then(|| {
                    Write::strategic_patch(node, network_condition(unavailable, reason, message, world.now()))
                        .subresource("status")
                })
            },
        ));
        Ok(deletions
            .into_iter()
            .map(|(_, reply)| reply)
            .chain(creations.into_iter().map(|(_, reply)| reply))
            .collect())
    }

    /// A route whose node cannot be read is kept, and is the reconcile's failure.
    fn stale(&self, routes: &[Route], plan: &mut Plan, world: &World<'_>) -> Result<Vec<Route>, Halt> {
        // A range that cannot be read may be this one.
        let serves = |node: Option<&CloudNode>, destination| {
            let mut texts = node.into_iter().flat_map(|node| &node.spec.pod_cidrs);
            texts.any(|text| parse_range(text).is_none_or(|range| range == destination))
        };
        let is_stale = |route: &Route| {
            let is_ours =
                |destination: &IpNet| self.cluster_ranges.iter().any(|range| range.contains(destination));
            let Some(destination) = parse_range(&route.destination_cidr).filter(is_ours) else {
                return Ok(false);
            };
            let target = &route.target_node;
            Ok(route.blackhole
                || !(serves(world.readable(target), destination)
                    || serves(world.live(target)?.as_ref(), destination)))
        };
        // All live reads are asked for before the first one halts the pass.
        let verdicts: Vec<Result<bool, Halt>> = routes.iter().map(is_stale).collect();
        let mut stale = Vec::new();
        for (route, verdict) in routes.iter().zip(verdicts) {
            match verdict {
                Ok(is_stale) => stale.extend(is_stale.then(|| route.clone())),
                Err(Halt::Asked) => return Err(Halt::Asked),
                Err(Halt::Failed(cause)) => plan.fail_afterwards(format!(
                    "the route {} to node {} is kept: {cause}",
                    route.destination_cidr, route.target_node
                )),
            }
        }
        Ok(stale)
    }

    fn delete(&self, stale: Vec<Route>, world: &World<'_>) -> Result<Vec<(Route, Reply<()>)>, Halt> {
        if stale.is_empty() {
            return Ok(Vec::new());
        }
        world.next_call_deletes();
        ask(world, &self.provider, "delete", |provider, grant| async move {
            let replies =
                join_all(stale.iter().map(|route| provider.delete_route(&grant, route.clone()))).await;
            stale.into_iter().zip(replies).collect()
        })
    }

    /// A destination that still leads elsewhere has to wait until that route is gone.
    fn create_missing(
        &self,
        routes: &[Route],
        nodes: &[&CloudNode],
        world: &World<'_>,
    ) -> Result<Vec<(Path, Reply<()>)>, Halt> {
        let mut taken: BTreeSet<_> =
            routes.iter().filter_map(|route| parse_range(&route.destination_cidr)).collect();
        let wanted = nodes.iter().flat_map(|node| ranges_of(node).map(move |range| (range, node)));
        let missing: Vec<_> = wanted
            .filter(|(range, _)| taken.insert(*range))
            .map(|(range, node)| (range, node.described()))
            .collect();
        if missing.is_empty() {
            return Ok(Vec::new());
        }
        ask(world, &self.provider, "create", |provider, grant| async move {
            let replies = join_all(
                missing
                    .iter()
                    .map(|(range, node)| provider.create_route(&grant, range.to_string(), node.clone())),
            )
            .await;
            missing.into_iter().map(|(range, node)| (range, node.name)).zip(replies).collect()
        })
    }
}
