//! Whole Jobs, with each plan cut short at random and nothing remembered between passes.

use std::collections::BTreeMap;

use bulkhead_runtime::testing::PlannedWrite;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;

const COMPLETIONS: i32 = 5;

#[derive(Default)]
struct Cluster {
    job: Value,
    pods: BTreeMap<String, Value>,
    created: usize,
    successes: i32,
    failures: i32,
}

impl Cluster {
    fn apply(&mut self, PlannedWrite { action, body, .. }: PlannedWrite) {
        match action.split(' ').collect::<Vec<_>>()[..] {
            ["create", ..] => {
                self.created += 1;
                let name = format!("p{}", self.created);
                self.pods.insert(name.clone(), body.with(json!({"metadata": {"name": name}})));
            }
            ["patch", "pods", name] => self.edit(name, body),
            ["delete", "pods", name] => self.edit(name, deleted()),
            _ => {
                let before = self.job["status"].clone();
                self.job = self.job.take().with(body);
                for counter in ["succeeded", "failed"] {
                    assert!(self.job["status"][counter].as_i64() >= before[counter].as_i64());
                }
            }
        }
    }

    fn edit(&mut self, name: &str, patch: Value) {
        let pod = self.pods.get_mut(name).unwrap();
        *pod = pod.take().with(patch);
    }

    /// Pods exit or are deleted, and those that nothing holds vanish as soon as they can.
    fn disturb(&mut self, rng: &mut StdRng) {
        for (name, json) in self.pods.clone() {
            let pod: Pod = serde_json::from_str(&json.to_string()).unwrap();
            match (tracking::is_tracked(&pod), pod.is_active(), rng.random_range(0..12)) {
                (false, false, ..6) => _ = self.pods.remove(&name),
                (true, true, ..3) => {
                    self.edit(&name, exit(0, 9999));
                    self.successes += 1;
                }
                (true, true, luck @ 3..5) => {
                    self.edit(&name, if luck == 3 { exit(1, 9999) } else { deleted() });
                    self.failures += 1;
                }
                _ => {}
            }
        }
    }
}

#[test]
fn every_pod_is_counted_once_and_no_work_is_done_twice() {
    for seed in 0..45 {
        let mut rng = StdRng::seed_from_u64(seed);
        let mode = match seed % 3 {
            0 => json!({}),
            1 => json!({"completionMode": "Indexed"}),
            _ => json!({"completionMode": "Indexed", "backoffLimitPerIndex": 999}),
        };
        let spec = json!({"completions": COMPLETIONS, "backoffLimit": 999}).with(mode);
        let mut cluster = Cluster { job: job(spec), ..Cluster::default() };
        for pass in 0.. {
            assert!(pass < 1000, "seed {seed} does not finish: {}", cluster.job);
            if rng.random_bool(0.2) {
                cluster.job["spec"]["parallelism"] = rng.random_range(0..4).into();
            }
            let mut fixture = fixture(cluster.job.clone(), cluster.pods.values().cloned());
            fixture.now = ago(-600);
            for write in fixture.reconcile("work").writes {
                match rng.random_range(0..5) {
                    0 => break,
                    1 if write.may_wait => {}
                    _ => cluster.apply(write),
                }
            }
            if !cluster.job["status"]["completionTime"].is_null() {
                break;
            }
            cluster.disturb(&mut rng);
        }
        let job: Job = serde_json::from_str(&cluster.job.to_string()).unwrap();
        let counted = (job.status.succeeded, job.status.failed, cluster.successes);
        assert_eq!(counted, (COMPLETIONS, cluster.failures, COMPLETIONS), "seed {seed}");
        assert_eq!((job.status.active, job.status.uncounted), (0, Some(Default::default())));
        assert!(cluster.pods.values().all(|pod| pod["metadata"]["finalizers"] == json!([])));
    }
}
