//! Looks at the worker once a second, and sums up what it finds.

use std::sync::Arc;
use std::time::Duration;

use bulkhead_support::health::Check;
use bulkhead_support::vitals::{Cause, Health, NewestVersions, Problem, Vitals};
use parking_lot::Mutex;
use tokio::time::{Instant, MissedTickBehavior, interval};

use super::feeds::FeedTracks;
use super::probes::Probes;
use super::wait::Finding;
use crate::cache::Subject;
use crate::dispatcher::{Calls, Dispatcher, Runner};

const PERIOD: Duration = Duration::from_secs(1);

/// A worker is healthy again once nothing has been slow for this long. After an outage for all, the others get that much
/// time to recover before they look worse off than the first.
const CALM: Duration = Duration::from_secs(8);

/// Being stuck is counted in looks and not in time, so that a process which was merely paused is not taken for stuck.
const STUCK_AFTER_LOOKS: u32 = 10;
/// Only a restart frees a thread. It must be over before the cause has been to every other worker.
const GIVE_UP_AFTER_LOOKS: u32 = 30;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Stuck(String);

pub struct Monitor {
    published: Mutex<Published>,
    elsewhere: Mutex<NewestVersions>,
    pulse: Option<Subject>,
    check: Check,
}

struct Published {
    vitals: Vitals,
    /// How often they have been taken since.
    takings: u32,
}

impl Monitor {
    /// `check` passes while the apiserver can be read and the worker is not unhealthy.
    pub fn new(pulse: Option<Subject>, check: Check) -> Self {
        let vitals = Vitals { health: Health::Unsure, newest: NewestVersions::new() };
        Self { published: Published { vitals, takings: 0 }.into(), elsewhere: Mutex::default(), pulse, check }
    }

    pub fn take_vitals(&self) -> Vitals {
        let Published { vitals, takings } = &mut *self.published.lock();
        *takings += 1;
        if *takings > STUCK_AFTER_LOOKS {
            vitals.health = Health::Unhealthy(Problem::new(Cause::Stuck, "none of its tasks gets to run"));
        }
        vitals.clone()
    }

    pub fn expect(&self, newest: NewestVersions) {
        *self.elsewhere.lock() = newest;
    }

    /// Returns only when the process should end.
    pub async fn run(&self, dispatcher: &Dispatcher, runners: &[Arc<Runner>]) -> Stuck {
        let Dispatcher { live, writer, contact, .. } = dispatcher;
        let mut probes =
            Probes::new(live.clone(), writer.sender.clone(), contact.clone(), runners, self.pulse.clone());
        let (mut feeds, mut watchdog) = (FeedTracks::new(&live.cache), Watchdog::default());
        let (mut inner, mut calm_from) = (Finding::Fine, Instant::now());
        let mut looks = interval(PERIOD);
        looks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                biased;
                () = probes.receive() => {}
                _ = looks.tick() => {
                    probes.send(Instant::now());
                    let of_feeds = feeds.judge(&live.cache, &self.elsewhere.lock(), Instant::now());
                    live.cache.keep_what_is_held(matches!(of_feeds, Finding::Bad(_)));
                    inner = match watchdog.look(&dispatcher.calls, runners) {
                        Ok(finding) => finding.worse(of_feeds),
                        Err(stuck) => return stuck,
                    };
                    // The pulse changes all the time, and each worker reads it for itself.
                    let newest = feeds.newest(self.pulse.as_ref().map(|pulse| pulse.kind));
                    let published = &mut *self.published.lock();
                    (published.vitals.newest, published.takings) = (newest, 0);
                }
            }
            let now = Instant::now();
            let finding = probes.judge(now).worse(inner.clone());
            if finding != Finding::Fine {
                calm_from = now + CALM;
            }
            let health = match finding {
                Finding::Bad(problem) => Health::Unhealthy(problem),
                _ if now < calm_from || !probes.have_all_answered() => Health::Unsure,
                _ => Health::Healthy,
            };
            match health.problem().map(Problem::to_string).or_else(|| probes.read_trouble()) {
                Some(trouble) => self.check.fail(trouble),
                None => self.check.pass(),
            }
            self.publish(health);
        }
    }

    fn publish(&self, health: Health) {
        let before = std::mem::replace(&mut self.published.lock().vitals.health, health.clone());
        match (before.problem().map(|problem| problem.cause), health.problem()) {
            (cause, Some(problem)) if cause != Some(problem.cause) => {
                tracing::warn!("this worker cannot work: {problem}")
            }
            (Some(_), None) => tracing::info!("this worker can work again"),
            _ => {}
        }
    }
}

/// Notices a reconcile that does not return, and a queue that nobody looks at.
#[derive(Default)]
struct Watchdog {
    /// The oldest call's serial number, and at how many looks it has been the oldest.
    oldest_call: Option<(u64, u32)>,
}

impl Watchdog {
    fn look(&mut self, calls: &Calls, runners: &[Arc<Runner>]) -> Result<Finding, Stuck> {
        let earlier = self.oldest_call.take();
        let call = calls.oldest().map(|(serial, call)| {
            let looks = earlier.filter(|(earlier, _)| *earlier == serial).map_or(0, |(_, looks)| looks + 1);
            self.oldest_call = Some((serial, looks));
            (looks, format!("{call} does not return"))
        });
        let most_ignored = runners.iter().map(|runner| (runner.knock(), runner.controller.name)).max();
        let queue = most_ignored.map(|(knocks, name)| (knocks, format!("the queue of {name} is not served")));
        match call.max(queue) {
            Some((GIVE_UP_AFTER_LOOKS.., what)) => Err(Stuck(what)),
            Some((STUCK_AFTER_LOOKS.., what)) => Ok(Finding::Bad(Problem::new(Cause::Stuck, what))),
            _ => Ok(Finding::Fine),
        }
    }
}

#[cfg(test)]
mod tests {
    use bulkhead_model::shard::Space;

    use super::*;
    use crate::dispatcher::Key;
    use crate::home::Home;

    #[test]
    fn a_reconcile_that_does_not_return_makes_the_worker_unhealthy_and_then_ends_it() {
        let (calls, mut watchdog) = (Calls::default(), Watchdog::default());
        let key = Key { home: Home::new(Space::Namespace, "shop"), name: "web".into() };
        let mut look = || watchdog.look(&calls, &[]);
        for _ in 0..100 {
            assert_eq!(calls.during("quick", &key, &mut look).unwrap(), Finding::Fine);
        }
        let seen: Vec<_> = calls.during("endless", &key, || std::iter::repeat_with(look).take(31).collect());
        let problem = Problem::new(Cause::Stuck, r#"endless's reconcile of "web" in "shop" does not return"#);
        assert_eq!(
            [&seen[9], &seen[10]].map(|it| it.as_ref().unwrap()),
            [&Finding::Fine, &Finding::Bad(problem)]
        );
        assert!(seen[29].is_ok() && seen[30].is_err());
    }
}
