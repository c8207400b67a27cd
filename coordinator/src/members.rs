//! The incarnations of workers that etcd knows.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bulkhead_model::ids::IncarnationId;
use bulkhead_model::shard::Shard;
use bulkhead_protocol::{Farewell, Measure, Profile, Report, ShardReport, Stage, overlapping};
use bulkhead_support::vitals::{Health, NewestVersions, Problem};

use crate::member_id::MemberId;
use crate::table::Row;

#[derive(Clone, Debug)]
pub struct Member {
    pub incarnation: IncarnationId,
    pub profile: Arc<Profile>,
    pub lease: Duration,
    /// `None` once its lease is gone. That does not prove that it has stopped.
    pub report: Option<Arc<Report>>,
    /// Set once it is certain to have stopped.
    pub farewell: Option<Farewell>,
}

impl Member {
    /// Its report, unless it is lost. A lost member never comes back.
    pub fn live_report(&self) -> Option<&Report> {
        self.report.as_deref().filter(|_| self.farewell.is_none())
    }

    pub fn is_live(&self) -> bool {
        self.live_report().is_some()
    }

    /// Whether the apiserver has accepted it, and it means to stay.
    pub fn is_admitted(&self) -> bool {
        self.live_report().is_some_and(|report| report.fence.is_some() && !report.leaving)
    }

    pub fn is_healthy(&self) -> bool {
        self.live_report().is_some_and(|report| report.vitals.health == Health::Healthy)
    }

    /// Why it says that it cannot work.
    pub fn problem(&self) -> Option<&Problem> {
        self.live_report()?.vitals.health.problem()
    }

    /// Whether it says that it may write in `shard`, even if it has yet to hear of a split or merge.
    pub fn writes(&self, shard: &Shard) -> bool {
        self.writing_in(shard).next().is_some()
    }

    /// Likewise, and it has filled its caches there.
    pub fn serves(&self, shard: &Shard) -> bool {
        self.writing_in(shard).any(|report| report.measure.is_some())
    }

    fn writing_in<'a>(&'a self, shard: &'a Shard) -> impl Iterator<Item = &'a ShardReport> {
        let reports = self.live_report().into_iter().flat_map(|report| overlapping(&report.shards, shard));
        reports.filter(|report| matches!(report.stage, Stage::Writing(_)))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Members(pub BTreeMap<MemberId, Member>);

impl Members {
    pub fn get(&self, id: MemberId) -> Option<&Member> {
        self.0.get(&id)
    }

    /// Oldest first.
    pub fn live(&self) -> impl Iterator<Item = (MemberId, &Member)> {
        self.0.iter().filter(|(_, member)| member.is_live()).map(|(id, member)| (*id, member))
    }

    pub fn is_live(&self, id: MemberId) -> bool {
        self.get(id).is_some_and(Member::is_live)
    }

    /// The youngest live incarnation of each name.
    pub fn by_name(&self) -> BTreeMap<&str, (MemberId, &Member)> {
        let mut youngest = BTreeMap::new();
        youngest.extend(self.live().map(|(id, member)| (member.profile.name.as_str(), (id, member))));
        youngest
    }

    pub fn problem(&self, id: MemberId) -> Option<&Problem> {
        self.get(id)?.problem()
    }

    /// A worker that is cut off is not believed, since the cluster may have been restored without its knowledge.
    pub fn newest_versions(&self) -> NewestVersions {
        let in_touch =
            self.live().filter(|(_, member)| member.problem().is_none_or(|it| !it.cause.is_total()));
        let mut newest = NewestVersions::new();
        for (kind, version) in
            in_touch.filter_map(|(_, member)| member.live_report()).flat_map(|it| &it.vitals.newest)
        {
            let known = newest.entry(kind.clone()).or_default();
            *known = (*known).max(*version);
        }
        newest
    }

    pub fn name(&self, id: Option<MemberId>) -> Option<&str> {
        Some(&self.get(id?)?.profile.name)
    }

    pub fn report_on(&self, id: MemberId, shard: &Shard) -> Option<&ShardReport> {
        self.get(id)?.live_report()?.shards.get(shard)
    }

    pub fn is_warm(&self, id: MemberId, shard: &Shard) -> bool {
        self.report_on(id, shard).is_some_and(|report| report.measure.is_some())
    }

    /// The word of the row's best informed live holder. Only an owner sees a shard's activity.
    pub fn best_report(&self, row: &Row) -> Option<&ShardReport> {
        self.report_on(row.holders().find(|id| self.is_live(*id))?, &row.shard)
    }

    pub fn measure(&self, row: &Row) -> Option<Measure> {
        self.best_report(row)?.measure
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// Live ones, whose ids count from zero.
    pub fn named(names: &[&str]) -> Members {
        let member = |name: &&str| Member {
            incarnation: IncarnationId::random(),
            profile: Arc::new(Profile { name: (*name).into(), ..Profile::default() }),
            lease: Duration::from_secs(5),
            report: Some(Arc::default()),
            farewell: None,
        };
        Members((0..).map(MemberId).zip(names.iter().map(member)).collect())
    }
}
