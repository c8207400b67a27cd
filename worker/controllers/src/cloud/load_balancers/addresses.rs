//! The static provider's load balancers, which are addresses and nothing more.
//!
//! An address is claimed before a status shows it, and released only once the status no longer does.

use std::net::IpAddr;

use bulkhead_model::shard::hash_name;
use bulkhead_proto::provider as api;
use bulkhead_provider::Pools;
use bulkhead_runtime::{Outcome, Plan, World};
use bulkhead_views::ip::{self, Family};

use super::claims::Claim;
use super::service::{Ingress, Service};
use super::steps::{deleting, ensuring, hold, let_go, publish, sync_failed};

pub fn reconcile(name: &str, world: &World<'_>, pools: &Pools) -> Outcome {
    let mut plan = Plan::new();
    let Some(service) = world.get::<Service>(name) else { return Ok(plan) };
    // An unreadable claim is never released, and its address counts as taken.
    world.unreadable::<Claim>();
    let mut surplus = world.indexed::<Claim>(Claim::held_by(service.meta.uid.as_str()));
    if service.wants_load_balancer() {
        let addresses = assign(service, &surplus, world, pools, &mut plan);
        surplus.retain(|claim| claim.address().is_none_or(|address| !addresses.contains(&address)));
    } else if service.needs_clean_up() {
        plan.event(deleting(service));
        plan.write(service.set_ingress(&[]));
    }
    // The status may have come to show the address since the cache saw it.
    if !surplus.is_empty()
        && world.live::<Service>(name)?.is_none_or(|live| live.meta.version != service.meta.version)
    {
        return Ok(Plan::new());
    }
    plan.in_parallel(surplus.into_iter().map(Claim::release));
    plan.write(service.needs_clean_up().then(|| let_go(service)).flatten());
    Ok(plan)
}

/// Returns the addresses that the Service is left with.
fn assign(
    service: &Service,
    claims: &[&Claim],
    world: &World<'_>,
    pools: &Pools,
    plan: &mut Plan,
) -> Vec<IpAddr> {
    let chooser = Chooser {
        service,
        shown: service.ingress().iter().filter_map(|ingress| ip::parse(&ingress.ip)).collect(),
        claimed: claims.iter().filter_map(|claim| claim.address()).collect(),
        world,
        pools,
    };
    let choice = chooser.choose();
    // A Service that cannot have what it asks for keeps what it has.
    let addresses = choice
        .clone()
        .unwrap_or_else(|_| chooser.shown.iter().copied().filter(|ip| chooser.may_keep(*ip)).collect());
    let ingress: Vec<Ingress> =
        addresses.iter().map(|ip| api::Ingress { ip: ip.to_string(), ..Default::default() }.into()).collect();

    plan.write(hold(service));
    let secure = |address: &IpAddr| match claims.iter().find(|claim| claim.address() == Some(*address)) {
        None => Some(Claim::create(*address, &service.meta).complain(sync_failed(service, "ensure", ""))),
        Some(claim) => (!chooser.shown.contains(address)).then(|| claim.renew(world.now())),
    };
    plan.in_parallel(addresses.iter().filter_map(secure));
    match choice {
        Ok(_) if ingress == service.ingress() => {}
        Ok(_) => {
            plan.event(ensuring(service));
            publish(plan, service, &ingress);
        }
        Err(cause) => {
            plan.write(service.set_ingress(&ingress));
            plan.event(sync_failed(service, "ensure", cause));
        }
    }
    addresses
}

#[derive(Debug, Clone, thiserror::Error)]
enum NoAddress {
    #[error("loadBalancerIP {0:?} is no address of the Service's IP families")]
    Unusable(String),
    #[error("no pool has addresses of the Service's IP families")]
    NoPool,
    #[error("the address {0} is taken")]
    Taken(IpAddr),
    #[error("the address {0} is in no pool")]
    OutsidePools(IpAddr),
    #[error("the {0} pools have no free address")]
    Exhausted(Family),
}

struct Chooser<'a> {
    service: &'a Service,
    shown: Vec<IpAddr>,
    claimed: Vec<IpAddr>,
    world: &'a World<'a>,
    pools: &'a Pools,
}

impl Chooser<'_> {
    /// One address for each of the Service's families that has a pool.
    fn choose(&self) -> Result<Vec<IpAddr>, NoAddress> {
        let (families, text) = (&self.service.spec.ip_families, &self.service.spec.requested_ip);
        let is_of_the_service = |ip: &IpAddr| families.contains(&Family::of(*ip));
        let requested = (!text.is_empty())
            .then(|| {
                ip::parse(text).filter(is_of_the_service).ok_or_else(|| NoAddress::Unusable(text.to_string()))
            })
            .transpose()?;
        let choices = families.iter().filter_map(|family| {
            self.choose_in(*family, requested.filter(|ip| Family::of(*ip) == *family)).transpose()
        });
        let addresses = choices.collect::<Result<Vec<_>, _>>()?;
        if addresses.is_empty() {
            return Err(NoAddress::NoPool);
        }
        Ok(addresses)
    }

    fn choose_in(&self, family: Family, requested: Option<IpAddr>) -> Result<Option<IpAddr>, NoAddress> {
        match requested {
            Some(ip) if self.may_keep(ip) => Ok(Some(ip)),
            Some(ip) if self.pools.contains(ip) => Err(NoAddress::Taken(ip)),
            Some(ip) => Err(NoAddress::OutsidePools(ip)),
            None => {
                let own =
                    self.shown.iter().chain(&self.claimed).copied().filter(|ip| Family::of(*ip) == family);
                let others = self.pools.addresses(family, hash_name(self.service.meta.uid.as_str()));
                match own.chain(others).find(|ip| self.may_keep(*ip)) {
                    None if self.pools.has(family) => Err(NoAddress::Exhausted(family)),
                    found => Ok(found),
                }
            }
        }
    }

    /// A claim outlasts its pool, so workers whose configuration differs during a roll-out do not fight.
    fn may_keep(&self, ip: IpAddr) -> bool {
        self.claimed.contains(&ip)
            || (self.pools.contains(ip) && matches!(self.world.try_get::<Claim>(&ip.to_string()), Ok(None)))
    }
}
