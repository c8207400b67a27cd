//! Random rollouts, with statuses that trail, plans that stop early and templates that change midway.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;

struct Set {
    object: Value,
    /// The pods that really are available, whatever the status says.
    available: i64,
}

impl Set {
    fn size(&self) -> i64 {
        self.object["spec"]["replicas"].as_i64().unwrap()
    }

    fn patch(&mut self, patch: Value) {
        let size = self.size();
        self.object = self.object.take().with(patch);
        let generation = self.object["metadata"]["generation"].as_i64().unwrap_or(1);
        self.object["metadata"]["generation"] = (generation + i64::from(size != self.size())).into();
        self.available = self.available.min(self.size());
    }

    fn report(&mut self) {
        let generation = self.object["metadata"]["generation"].as_i64().unwrap_or(1);
        self.object["status"] = json!({"observedGeneration": generation, "replicas": self.size(), "availableReplicas": self.available});
    }
}

#[test]
fn a_rolling_update_keeps_within_its_limits_and_finishes() {
    for seed in 0..30 {
        let mut rng = StdRng::seed_from_u64(seed);
        let surge = rng.random_range(0..4);
        let unavailable = rng.random_range(i64::from(surge == 0)..4);
        let limits =
            json!({"strategy": {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}});
        let mut web = deployment(1, 10).with(spec(limits));
        let mut sets = vec![Set { object: set(1, 10, 10), available: 10 }];
        for round in 0.. {
            assert!(round < 500, "seed {seed} does not finish: {web}");
            if round < 30 && rng.random_bool(0.2) {
                web["spec"]["template"] = template(rng.random_range(1..4));
            }
            let writes = plan(web.clone(), sets.iter().map(|set| set.object.clone())).writes;
            let is_done = ["replicas", "updatedReplicas", "availableReplicas"]
                .iter()
                .all(|count| web["status"][count] == 10);
            if round >= 30 && writes.is_empty() && is_done {
                break;
            }
            for write in writes.into_iter().take(rng.random_range(1..4)) {
                match write.action.split(' ').collect::<Vec<_>>()[..] {
                    ["create", ..] => sets.push(Set { object: write.body, available: 0 }),
                    ["patch", "replicasets", name] => {
                        sets.iter_mut()
                            .find(|set| set.object["metadata"]["name"] == name)
                            .unwrap()
                            .patch(write.body);
                    }
                    _ => web = web.with(write.body),
                }
                assert!(sets.iter().map(Set::size).sum::<i64>() <= 10 + surge, "seed {seed}");
                assert!(sets.iter().map(|set| set.available).sum::<i64>() >= 10 - unavailable, "seed {seed}");
            }
            for set in &mut sets {
                set.available = set.size().min(set.available + rng.random_range(0..2));
                if rng.random_bool(0.3) {
                    set.report();
                }
            }
        }
        let full = sets.iter().find(|set| set.size() == 10).unwrap();
        assert_eq!(full.object["spec"]["template"]["spec"], web["spec"]["template"]["spec"], "seed {seed}");
    }
}
