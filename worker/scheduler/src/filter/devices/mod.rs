//! Whether a node has devices for all of a pod's claims, and which they would be.

mod allocation;
mod demand;
mod matching;
mod supply;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use bulkhead_runtime::{Meta, Write};
use serde_json::json;

pub use self::demand::Obstacle;
use self::demand::{Demand, MOST_DEVICES, Need, Standing};
use self::supply::{Offer, Stock, Supply};
use super::attempt::Attempt;
use super::rejection::Rejection;
use crate::devices::{DevicePromise, selectors};
use crate::plugin::Plugin;

const NO_ROOM: &str = "cannot allocate all claims";

/// Every other pod waits meanwhile.
const LONGEST_SEARCH: Duration = Duration::from_secs(2);

pub struct Devices<'a> {
    pod: &'a Meta,
    demands: Vec<Demand<'a>>,
    supply: Supply<'a>,
    deadline: Instant,
    findings: RefCell<Findings>,
}

#[derive(Default)]
struct Findings {
    /// It is the pod's, whichever node showed it.
    error: Option<String>,
    /// The positions of the allocated claims that ruled a node out.
    in_the_way: BTreeSet<usize>,
}

/// One device that is wanted.
#[derive(Clone, Copy)]
struct Place<'n, 'a> {
    demand: usize,
    /// Numbers the needs of all claims.
    serial: usize,
    need: &'n Need<'a>,
    /// The one offer that will do, for a need of all that there are.
    only: Option<usize>,
}

impl<'a> Devices<'a> {
    pub fn new(attempt: Attempt<'a>) -> Result<Self, Obstacle> {
        let (demands, supply) = (demand::of_pod(attempt)?, Supply::new(attempt));
        let deadline = Instant::now() + LONGEST_SEARCH;
        Ok(Self { pod: &attempt.pod.meta, demands, supply, deadline, findings: RefCell::default() })
    }

    pub fn error(&self) -> Option<String> {
        self.findings.borrow().error.clone()
    }

    /// Frees the claims that tie the pod to nodes where it does not fit, and that no other pod has.
    pub fn releases(&self) -> Vec<Write> {
        let findings = self.findings.borrow();
        let claims = findings.in_the_way.iter().map(|at| self.demands[*at].claim);
        let unused = claims.filter(|claim| claim.status.reserved_for.iter().all(|it| it.uid == self.pod.uid));
        let patch = json!({"status": {"allocation": null, "reservedFor": null, "devices": null}});
        unused.map(|claim| Write::patch(claim, &patch).subresource("status")).collect()
    }

    /// Fails if a claim is allocated out of the node's reach.
    fn stock_on(&self, node: &Meta) -> Result<Stock<'a>, Rejection> {
        let is_elsewhere = |at: &usize| matches!(self.demands[*at].standing, Standing::Allocated(it) if !it.is_usable_on(node));
        let elsewhere: Vec<_> = (0..self.demands.len()).filter(is_elsewhere).collect();
        if !elsewhere.is_empty() {
            self.findings.borrow_mut().in_the_way.extend(elsewhere);
            return Err(refusal("resourceclaim not available on the node"));
        }
        Ok(self.supply.on(node))
    }

    pub fn check(&self, node: &Meta) -> Result<(), Rejection> {
        self.choose(&self.stock_on(node)?).map(drop)
    }

    pub fn promises(&self, node: &Meta) -> Result<Vec<DevicePromise>, Rejection> {
        let stock = self.stock_on(node)?;
        let chosen = self.choose(&stock)?;
        let promise = |(at, demand): (usize, &Demand<'a>)| {
            let own = chosen.iter().filter(|(place, _)| place.demand == at);
            let own: Vec<_> = own.map(|(place, offer)| (place.need, *offer)).collect();
            DevicePromise {
                claim: demand.key.clone(),
                uid: demand.claim.meta.uid.clone(),
                devices: own.iter().map(|(_, offer)| offer.id.clone()).collect(),
                allocation: match &demand.standing {
                    Standing::Allocated(_) => None,
                    Standing::Unallocated(claim) => Some(allocation::describe(claim, &own)),
                },
            }
        };
        Ok(self.demands.iter().enumerate().map(promise).collect())
    }

    fn choose<'s>(&'s self, stock: &'s Stock<'a>) -> Result<Vec<(Place<'s, 'a>, &'s Offer<'a>)>, Rejection> {
        let (offers, mut verdicts) = (&stock.offers, HashMap::new());
        let mut is_chosen = |place: Place<'_, 'a>, offer: usize| match verdicts.get(&(place.serial, offer)) {
            Some(verdict) => Ok(*verdict),
            None => self
                .judge(place, &offers[offer])
                .inspect(|it| _ = verdicts.insert((place.serial, offer), *it)),
        };
        let mut places = Vec::new();
        for (serial, (demand, need)) in self.needs().enumerate() {
            let place = Place { demand, serial, need, only: None };
            if let Some(count) = need.count {
                places.extend(std::iter::repeat_n(place, count));
                continue;
            }
            let before = places.len();
            for offer in 0..offers.len() {
                places.extend(is_chosen(place, offer)?.then_some(Place { only: Some(offer), ..place }));
            }
            let of_claim = places.iter().filter(|it| it.demand == demand).count();
            if !stock.is_complete || places.len() == before || of_claim > MOST_DEVICES {
                return Err(refusal(NO_ROOM));
            }
        }
        let mut missed_feature = None;
        let suits = |place: usize, at: usize| {
            let (place, offer) = (places[place], &offers[at]);
            let would_do = offer.is_free && place.only.is_none_or(|only| only == at) && is_chosen(place, at)?;
            let feature = offer.device.beyond.first().filter(|_| would_do);
            missed_feature = missed_feature.or(feature);
            Ok(would_do && feature.is_none())
        };
        let chosen = matching::assign(places.len(), offers.len(), suits)?;
        let chosen = chosen.ok_or_else(|| {
            let mut rejection = refusal(NO_ROOM);
            let excuse =
                |it| format!("node(s) have devices with {it}, which Bulkhead's scheduler does not support");
            rejection.reasons.extend(missed_feature.map(|feature| excuse(feature).into()));
            rejection
        })?;
        Ok(places.into_iter().zip(chosen).map(|(place, at)| (place, &offers[at])).collect())
    }

    /// Each with the position of its claim.
    fn needs(&self) -> impl Iterator<Item = (usize, &Need<'a>)> {
        self.demands.iter().enumerate().flat_map(|(at, demand)| {
            let needs = match &demand.standing {
                Standing::Allocated(_) => &[][..],
                Standing::Unallocated(claim) => &claim.needs,
            };
            needs.iter().map(move |need| (at, need))
        })
    }

    fn judge(&self, Place { demand, need, .. }: Place<'_, 'a>, offer: &Offer<'a>) -> Result<bool, Rejection> {
        let of_class = need.class.spec.selectors.len();
        let error = match self.error() {
            Some(error) => error,
            None if Instant::now() > self.deadline => "timed out trying to allocate devices".to_owned(),
            None => match selectors::all_choose(&need.selectors, &offer.id.driver, offer.device) {
                Ok(verdict) => return Ok(verdict),
                Err((at, why)) if at < of_class => {
                    format!("class {}: selector #{at}: {why}", need.class.meta.name)
                }
                Err((at, why)) => {
                    format!("claim {}: selector #{}: {why}", self.demands[demand].key, at - of_class)
                }
            },
        };
        self.findings.borrow_mut().error = Some(error);
        Err(refusal(NO_ROOM))
    }
}

/// Pods are not preempted for their devices.
fn refusal(reason: &'static str) -> Rejection {
    Rejection::lasting(Plugin::DynamicResources, reason)
}
