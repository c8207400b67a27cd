//! Who can be given shards.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use bulkhead_model::shard::Shard;

use super::ring::Ring;
use crate::member_id::MemberId;
use crate::members::Members;
use crate::table::Policy;

pub struct Roster<'a> {
    pub members: &'a Members,
    policy: &'a Policy,
    /// The youngest incarnation of each name that is able to work. It supersedes the others.
    current: BTreeMap<&'a str, MemberId>,
    /// These lists are sorted.
    workers: Vec<MemberId>,
    by_duty: BTreeMap<&'a str, Vec<MemberId>>,
    ring: OnceCell<Ring<'a>>,
}

impl<'a> Roster<'a> {
    pub fn new(members: &'a Members, policy: &'a Policy) -> Self {
        let able = members.live().filter(|(_, member)| {
            member.live_report().is_some_and(|report| report.fence.is_some() && !report.leaving)
        });
        let mut current = BTreeMap::new();
        current.extend(able.map(|(id, member)| (member.profile.name.as_str(), id)));

        // A cordon gives way when nobody else is left: an unowned shard is worse.
        let (mut open, mut cordoned) = (Takers::default(), Takers::default());
        for (id, member) in
            members.live().filter(|(id, member)| current.get(&*member.profile.name) == Some(id))
        {
            let takers =
                if policy.cordons.contains(&member.profile.name) { &mut cordoned } else { &mut open };
            takers.ranges.push(id);
            for duty in &member.profile.duties {
                takers.duties.entry(duty).or_default().push(id);
            }
        }
        let workers = if open.ranges.is_empty() { cordoned.ranges } else { open.ranges };
        let mut by_duty = cordoned.duties;
        by_duty.extend(open.duties);
        Self { members, policy, current, workers, by_duty, ring: OnceCell::new() }
    }

    /// Those that take namespace and node shards.
    pub fn workers(&self) -> &[MemberId] {
        &self.workers
    }

    pub fn duties(&self) -> impl Iterator<Item = &'a str> {
        self.by_duty.keys().copied()
    }

    pub fn takers(&self, shard: &Shard) -> &[MemberId] {
        match shard {
            Shard::Duty(duty) => self.by_duty.get(duty.as_str()).map_or(&[], Vec::as_slice),
            Shard::Namespaces(_) | Shard::Nodes(_) => &self.workers,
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

    /// `id`, or else the incarnation that has taken over its name, if that can take `shard`.
    pub fn heir(&self, id: Option<MemberId>, shard: &Shard) -> Option<MemberId> {
        let can_take = |id: &MemberId| self.can_take(*id, shard);
        id.filter(can_take).or_else(|| self.named(self.members.name(id)?).filter(can_take))
    }

    /// The first worker that consistent hashing offers for `shard` and that is acceptable.
    pub fn by_ring(&self, shard: &Shard, accept: impl Fn(MemberId) -> bool) -> Option<MemberId> {
        let ring = self.ring.get_or_init(|| Ring::new(&self.current));
        ring.offers(shard).find(|id| self.can_take(*id, shard) && accept(*id))
    }
}

#[derive(Default)]
struct Takers<'a> {
    ranges: Vec<MemberId>,
    duties: BTreeMap<&'a str, Vec<MemberId>>,
}
