//! Who can be given shards.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use bulkhead_model::shard::Shard;

use super::ring::Ring;
use crate::member_id::MemberId;
use crate::members::{Member, Members};
use crate::table::{Policy, Table};

pub struct Roster<'a> {
    pub members: &'a Members,
    policy: &'a Policy,
    /// The youngest incarnation of each name that is admitted. It supersedes the others.
    current: BTreeMap<&'a str, MemberId>,
    /// While the fleet is regrouping: those that the apiserver has yet to admit. They cache, and are waited for.
    awaited: BTreeMap<&'a str, MemberId>,
    workers: Takers,
    by_duty: BTreeMap<&'a str, Takers>,
    ring: OnceCell<Ring<'a>>,
}

/// Shards go to the workers of the first rank that has any, since an unowned shard is worst of all.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Open,
    Cordoned,
    Recovering,
    #[default]
    Unhealthy,
}

#[derive(Default)]
struct Takers {
    rank: Rank,
    /// Sorted.
    ids: Vec<MemberId>,
}

impl Takers {
    fn offer(&mut self, rank: Rank, id: MemberId) {
        if rank < self.rank {
            *self = Self { rank, ids: Vec::new() };
        }
        self.ids.extend((rank == self.rank).then_some(id));
    }
}

impl<'a> Roster<'a> {
    pub fn new(members: &'a Members, table: &'a Table) -> Self {
        Self::with(members, &table.policy, &table.trouble.sidelined, false)
    }

    pub fn with(
        members: &'a Members,
        policy: &'a Policy,
        sidelined: &BTreeSet<String>,
        is_regrouping: bool,
    ) -> Self {
        let named = |(id, member): (MemberId, &'a Member)| (member.profile.name.as_str(), id);
        let (mut current, mut awaited) = (BTreeMap::new(), BTreeMap::new());
        current.extend(members.live().filter(|(_, member)| member.is_admitted()).map(named));
        let is_joining = |member: &Member| {
            let is_unadmitted = member.live_report().is_some_and(|it| it.fence.is_none() && !it.leaving);
            is_unadmitted && !sidelined.contains(&member.profile.name)
        };
        awaited.extend(members.live().filter(|(_, member)| is_regrouping && is_joining(member)).map(named));

        let (mut workers, mut by_duty) = (Takers::default(), BTreeMap::<_, Takers>::new());
        for (id, member) in
            members.live().filter(|(id, member)| current.get(&*member.profile.name) == Some(id))
        {
            let name = &member.profile.name;
            let rank = match (sidelined.contains(name), member.problem()) {
                (true, Some(_)) => Rank::Unhealthy,
                (true, None) => Rank::Recovering,
                (false, _) if policy.cordons.contains(name) => Rank::Cordoned,
                (false, _) => Rank::Open,
            };
            workers.offer(rank, id);
            member
                .profile
                .duties
                .iter()
                .for_each(|duty| by_duty.entry(duty.as_str()).or_default().offer(rank, id));
        }
        Self { members, policy, current, awaited, workers, by_duty, ring: OnceCell::new() }
    }

    /// Those that take namespace and node shards.
    pub fn workers(&self) -> &[MemberId] {
        &self.workers.ids
    }

    pub fn duties(&self) -> impl Iterator<Item = &'a str> {
        self.by_duty.keys().copied()
    }

    pub fn takers(&self, shard: &Shard) -> &[MemberId] {
        match shard {
            Shard::Duty(duty) => self.by_duty.get(duty.as_str()).map_or(&[], |takers| &takers.ids),
            Shard::Namespaces(_) | Shard::Nodes(_) => self.workers(),
        }
    }

    pub fn can_take(&self, id: MemberId, shard: &Shard) -> bool {
        self.takers(shard).binary_search(&id).is_ok()
    }

    pub fn named(&self, name: &str) -> Option<MemberId> {
        self.current.get(name).copied()
    }

    pub fn is_cordoned(&self, name: &str) -> bool {
        self.policy.cordons.contains(name)
    }

    pub fn is_lost(&self, id: Option<MemberId>) -> bool {
        id.is_some_and(|id| !self.members.is_live(id))
    }

    pub fn awaits(&self, id: Option<MemberId>) -> bool {
        self.members.name(id).is_some_and(|name| self.awaited.get(name) == id.as_ref())
    }

    /// `id`, or else the incarnation that has taken over its name, if that can take `shard`.
    pub fn heir(&self, id: Option<MemberId>, shard: &Shard) -> Option<MemberId> {
        id.filter(|id| self.can_take(*id, shard)).or_else(|| self.heir_to(self.members.name(id)?, shard))
    }

    /// The incarnation that has the name, if it can take `shard` or is waited for.
    pub fn heir_to(&self, name: &str, shard: &Shard) -> Option<MemberId> {
        match self.named(name) {
            Some(id) => self.can_take(id, shard).then_some(id),
            None => self.awaited.get(name).copied(),
        }
    }

    /// The first worker that consistent hashing offers for `shard` and that is acceptable.
    pub fn by_ring(&self, shard: &Shard, accept: impl Fn(MemberId) -> bool) -> Option<MemberId> {
        let ring = self.ring.get_or_init(|| Ring::new(&self.current));
        ring.offers(shard).find(|id| self.can_take(*id, shard) && accept(*id))
    }
}
