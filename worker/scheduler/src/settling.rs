//! What follows from how an errand ends.

use bulkhead_runtime::{Fate, Plan, World};

use crate::config::Config;
use crate::errands::{Errand, Purpose};
use crate::state::State;

impl State {
    pub fn settle_errands(&mut self, config: &Config, world: &World<'_>, plan: &mut Plan) {
        let ended: Vec<_> =
            self.errands.open.extract_if(.., |_, errand| errand.receipt.fate().is_some()).collect();
        for (key, Errand { purpose, receipt, uid, version, is_due, .. }) in ended {
            let Some(fate) = receipt.fate() else { continue };
            // The reply is in the cache, but its hint may not have come yet.
            self.follow_pod(&key, config, world);
            if is_due && !self.flights.contains_key(&key) {
                self.queue.retry_now(&key);
            }
            let pod = self.queue.get(&key).filter(|pod| pod.meta.uid == uid).cloned();
            let has_failed = match purpose {
                Purpose::Flight => self.settle_flight(&key, &uid, version, fate, world, plan),
                Purpose::VoidBind => {
                    self.late_binds.iter_mut().for_each(|late_binds| late_binds.settle(&key, fate));
                    false
                }
                Purpose::Report | Purpose::Preemption => {
                    *fate != Fate::Done && !self.flights.contains_key(&key)
                }
            };
            let Some(pod) = pod.filter(|_| has_failed) else { continue };
            if purpose == Purpose::Preemption {
                self.errands.interrupted.insert(key.clone());
            }
            match fate {
                Fate::Unsent => self.queue.retry_now(&key),
                Fate::Stale if pod.meta.version != version => self.queue.retry_now(&key),
                _ => self.queue.retry_later(&key, world.now()),
            }
        }
        self.errands.interrupted.retain(|key| self.queue.get(key).is_some());
    }
}
