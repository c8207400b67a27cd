//! Conversions to and from the gRPC messages.

use std::time::Duration;

use bulkhead_model::shard::BadShardId;
use bulkhead_proto::worker as pb;
use bulkhead_support::vitals::{Cause, Health, Problem};

use super::*;

/// Of a report's kinds, and of its flags. What is beyond is left out.
const MOST_NAMES: usize = 256;
const LONGEST_NAME: usize = 320;

const CAUSES: [(Cause, pb::Cause); 7] = [
    (Cause::Unreachable, pb::Cause::Unreachable),
    (Cause::Credentials, pb::Cause::Credentials),
    (Cause::Forbidden, pb::Cause::Forbidden),
    (Cause::MissingRight, pb::Cause::MissingRight),
    (Cause::StalledFeed, pb::Cause::StalledFeed),
    (Cause::Stuck, pb::Cause::Stuck),
    (Cause::BrokenKind, pb::Cause::BrokenKind),
];

fn bounded(numbers: BTreeMap<String, u64>) -> BTreeMap<String, u64> {
    numbers.into_iter().filter(|(name, _)| name.len() <= LONGEST_NAME).take(MOST_NAMES).collect()
}

fn health_to_wire(health: Health) -> Option<pb::report::Health> {
    match health {
        Health::Healthy => None,
        Health::Unsure => Some(pb::report::Health::Unsure(pb::Unsure {})),
        Health::Unhealthy(Problem { cause, detail }) => {
            let cause = CAUSES.iter().find(|(ours, _)| *ours == cause).map_or(0, |(_, wire)| *wire as i32);
            Some(pb::report::Health::Unhealthy(pb::Problem { cause, detail }))
        }
    }
}

fn health_from_wire(health: Option<pb::report::Health>) -> Health {
    match health {
        None => Health::Healthy,
        Some(pb::report::Health::Unsure(_)) => Health::Unsure,
        Some(pb::report::Health::Unhealthy(problem)) => {
            let known = CAUSES.iter().find(|(_, wire)| *wire == problem.cause());
            Health::Unhealthy(Problem::new(
                known.map_or(Cause::Unreachable, |(ours, _)| *ours),
                problem.detail,
            ))
        }
    }
}

/// Rounds down, so that a permission never grows on the way.
fn millis(duration: Duration) -> u32 {
    duration.as_millis().try_into().unwrap_or(u32::MAX)
}

fn duration(millis: u32) -> Duration {
    Duration::from_millis(millis.into())
}

impl From<Profile> for pb::RegisterRequest {
    fn from(profile: Profile) -> Self {
        let Profile {
            name,
            duties,
            controllers,
            controllers_flag,
            missing_controllers,
            user,
            groups,
            limits,
            side_leases,
            fleet,
            feature_gates,
        } = profile;
        let [duties, side_leases] = [duties, side_leases].map(Vec::from_iter);
        Self {
            name,
            duties,
            controllers,
            controllers_flag,
            missing_controllers,
            user,
            groups,
            limits,
            side_leases,
            fleet,
            feature_gates,
        }
    }
}

impl From<pb::RegisterRequest> for Profile {
    fn from(request: pb::RegisterRequest) -> Self {
        let pb::RegisterRequest {
            name,
            duties,
            controllers,
            controllers_flag,
            missing_controllers,
            user,
            groups,
            limits,
            side_leases,
            fleet,
            feature_gates,
        } = request;
        let [duties, side_leases] = [duties, side_leases].map(|names| names.into_iter().collect());
        Self {
            name,
            duties,
            controllers,
            controllers_flag,
            missing_controllers,
            user,
            groups,
            limits,
            side_leases,
            fleet,
            feature_gates,
        }
    }
}

impl From<Registered> for pb::RegisterResponse {
    fn from(registered: Registered) -> Self {
        Self { incarnation: registered.incarnation.to_string(), lease_ms: millis(registered.lease) }
    }
}

impl From<pb::RegisterResponse> for Registered {
    fn from(response: pb::RegisterResponse) -> Self {
        Self { incarnation: response.incarnation.into(), lease: duration(response.lease_ms) }
    }
}

impl From<Tenure> for pb::Tenure {
    fn from(tenure: Tenure) -> Self {
        Self { epoch: tenure.epoch.0, late_writes_ms: millis(tenure.late_writes) }
    }
}

impl From<pb::Tenure> for Tenure {
    fn from(tenure: pb::Tenure) -> Self {
        Self { epoch: Epoch(tenure.epoch), late_writes: duration(tenure.late_writes_ms).min(LATE_WRITES) }
    }
}

impl From<Measure> for pb::Measure {
    fn from(Measure { load, keys, median }: Measure) -> Self {
        let median = median.map(|Median { hash, load_below }| pb::Median { hash, load_below });
        Self { load, keys, median }
    }
}

impl From<pb::Measure> for Measure {
    fn from(pb::Measure { load, keys, median }: pb::Measure) -> Self {
        let load = load.min(MAX_LOAD);
        let median = median.map(|cut| Median { hash: cut.hash, load_below: cut.load_below.min(load) });
        Self { load, keys, median }
    }
}

impl From<Beat> for pb::HeartbeatRequest {
    fn from(Beat { incarnation, seen_version, report }: Beat) -> Self {
        let shard_report = |(shard, report): (Shard, ShardReport)| pb::ShardReport {
            shard: shard.to_string(),
            stage: match report.stage {
                Stage::Cached => None,
                Stage::Writing(epoch) => Some(pb::shard_report::Stage::WritingEpoch(epoch.0)),
                Stage::Released(tenure) => Some(pb::shard_report::Stage::Released(tenure.into())),
            },
            measure: report.measure.map(Into::into),
        };
        let fence = match report.fence {
            None => pb::Fence::Unspecified,
            Some(FenceState::Enforced) => pb::Fence::Enforced,
            Some(FenceState::Off) => pb::Fence::Off,
        };
        let report = pb::Report {
            sequence: report.sequence,
            fence: fence.into(),
            leaving: report.leaving,
            shards: report.shards.into_iter().map(shard_report).collect(),
            busiest: report
                .busiest
                .into_iter()
                .map(|BusyNamespace { name, load }| pb::BusyNamespace { name, load })
                .collect(),
            health: health_to_wire(report.vitals.health),
            newest_versions: report.vitals.newest,
            settings: report.settings.map(|digests| pb::Settings { digests }),
        };
        Self { incarnation: incarnation.to_string(), seen_version, report: Some(report) }
    }
}

impl TryFrom<pb::HeartbeatRequest> for Beat {
    type Error = BadShardId;

    fn try_from(request: pb::HeartbeatRequest) -> Result<Self, BadShardId> {
        let shard_report = |report: pb::ShardReport| {
            let stage = match report.stage {
                None => Stage::Cached,
                Some(pb::shard_report::Stage::WritingEpoch(epoch)) => Stage::Writing(Epoch(epoch)),
                Some(pb::shard_report::Stage::Released(tenure)) => Stage::Released(tenure.into()),
            };
            Ok((report.shard.parse()?, ShardReport { stage, measure: report.measure.map(Into::into) }))
        };
        let busy =
            |pb::BusyNamespace { name, load }| (name.len() <= 253).then_some(BusyNamespace { name, load });
        let report = request.report.unwrap_or_default();
        let report = Report {
            sequence: report.sequence,
            fence: match report.fence() {
                pb::Fence::Unspecified => None,
                pb::Fence::Enforced => Some(FenceState::Enforced),
                pb::Fence::Off => Some(FenceState::Off),
            },
            leaving: report.leaving,
            shards: report.shards.into_iter().map(shard_report).collect::<Result<_, BadShardId>>()?,
            busiest: report.busiest.into_iter().filter_map(busy).take(BUSIEST_KEPT).collect(),
            vitals: Vitals {
                health: health_from_wire(report.health),
                newest: bounded(report.newest_versions),
            },
            settings: report.settings.map(|settings| bounded(settings.digests)),
        };
        Ok(Self { incarnation: request.incarnation.into(), seen_version: request.seen_version, report })
    }
}

impl From<Ack> for pb::HeartbeatResponse {
    fn from(ack: Ack) -> Self {
        Self {
            write_ms: millis(ack.write_for),
            late_writes_ms: millis(ack.late_writes),
            try_elsewhere: ack.try_elsewhere,
            newest_versions: ack.newest,
            relays: Vec::new(),
            assignment: ack.assignment.map(Into::into),
            side_leases: ack
                .side_leases
                .into_iter()
                .map(|SideLease { name, write_for, late_writes }| pb::SideLease {
                    name,
                    write_ms: millis(write_for),
                    late_writes_ms: millis(late_writes),
                })
                .collect(),
        }
    }
}

impl TryFrom<pb::HeartbeatResponse> for Ack {
    type Error = BadShardId;

    fn try_from(response: pb::HeartbeatResponse) -> Result<Self, BadShardId> {
        Ok(Self {
            write_for: duration(response.write_ms),
            late_writes: duration(response.late_writes_ms),
            try_elsewhere: response.try_elsewhere,
            newest: response.newest_versions,
            assignment: response.assignment.map(TryInto::try_into).transpose()?,
            side_leases: response
                .side_leases
                .into_iter()
                .map(|lease| SideLease {
                    name: lease.name,
                    write_for: duration(lease.write_ms),
                    late_writes: duration(lease.late_writes_ms),
                })
                .collect(),
        })
    }
}

impl From<Assignment> for pb::Assignment {
    fn from(assignment: Assignment) -> Self {
        let order = |(shard, order): (Shard, Order)| pb::Order {
            shard: shard.to_string(),
            part: match order {
                Order::Cache => None,
                Order::Own(tenure) => Some(pb::order::Part::Own(tenure.into())),
                Order::Release(tenure) => Some(pb::order::Part::Release(tenure.into())),
            },
        };
        Self {
            version: assignment.version,
            move_traces: assignment.move_traces,
            orders: assignment.orders.into_iter().map(order).collect(),
        }
    }
}

impl TryFrom<pb::Assignment> for Assignment {
    type Error = BadShardId;

    fn try_from(assignment: pb::Assignment) -> Result<Self, BadShardId> {
        let order = |order: pb::Order| {
            let part = match order.part {
                None => Order::Cache,
                Some(pb::order::Part::Own(tenure)) => Order::Own(tenure.into()),
                Some(pb::order::Part::Release(tenure)) => Order::Release(tenure.into()),
            };
            Ok((order.shard.parse()?, part))
        };
        let orders = assignment.orders.into_iter().map(order).collect::<Result<_, BadShardId>>()?;
        Ok(Self { version: assignment.version, move_traces: assignment.move_traces, orders })
    }
}

impl Farewell {
    pub fn to_request(self, incarnation: &IncarnationId) -> pb::LeaveRequest {
        pb::LeaveRequest {
            incarnation: incarnation.to_string(),
            seen_version: self.seen_version,
            late_writes_ms: millis(self.late_writes),
        }
    }
}

impl From<&pb::LeaveRequest> for Farewell {
    fn from(request: &pb::LeaveRequest) -> Self {
        Self {
            seen_version: request.seen_version,
            late_writes: duration(request.late_writes_ms).min(LATE_WRITES),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TENURE: Tenure = Tenure { epoch: Epoch(7), late_writes: Duration::from_millis(1500) };

    fn duty(name: &str) -> Shard {
        Shard::Duty(name.to_owned())
    }

    #[test]
    fn a_beat_survives_the_wire() {
        let measure =
            Some(Measure { load: 9, keys: 2, median: Some(Median { hash: u64::MAX, load_below: 4 }) });
        let stages = [("a", Stage::Cached), ("b", Stage::Writing(Epoch(3))), ("c", Stage::Released(TENURE))];
        let shards = stages.map(|(name, stage)| (duty(name), ShardReport { stage, measure })).into();
        let busiest = vec![BusyNamespace { name: "default".to_owned(), load: 9 }];
        let (fence, settings) = (Some(FenceState::Off), Some([("root-ca-file".into(), u64::MAX)].into()));
        let report =
            Report { sequence: 5, fence, leaving: true, shards, busiest, settings, ..Report::default() };
        let problems = CAUSES.map(|(cause, _)| Health::Unhealthy(Problem::new(cause, "why")));
        for health in [Health::Healthy, Health::Unsure].into_iter().chain(problems) {
            let report =
                Report { vitals: Vitals { health, newest: [("pods".into(), 8)].into() }, ..report.clone() };
            let beat = Beat { incarnation: IncarnationId::random(), seen_version: 11, report };
            assert_eq!(pb::HeartbeatRequest::from(beat.clone()).try_into(), Ok(beat));
        }
    }

    #[test]
    fn an_ack_survives_the_wire() {
        let orders = vec![
            (duty("a"), Order::Cache),
            (duty("b"), Order::Own(TENURE)),
            (duty("c"), Order::Release(TENURE)),
        ];
        let ack = Ack {
            write_for: Duration::from_secs(4),
            late_writes: Duration::from_secs(30),
            try_elsewhere: true,
            newest: [("pods".into(), 8)].into(),
            assignment: Some(Assignment {
                version: 9,
                orders,
                move_traces: [("a".into(), "b".into())].into(),
            }),
            side_leases: vec![SideLease {
                name: "kube-scheduler".into(),
                write_for: duration(7),
                late_writes: duration(8),
            }],
        };
        assert_eq!(pb::HeartbeatResponse::from(ack.clone()).try_into(), Ok(ack));
    }
}
