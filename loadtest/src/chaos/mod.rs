//! Seeded faults under steady work, and a verdict from records that the fleet does not write itself.
//!
//! To extend it, add a line to [`workloads::Kind`] or to [`checks::ALL`].

mod blow;
mod checks;
mod cluster;
mod court;
mod faults;
pub(crate) mod history;
mod ledger;
#[cfg(test)]
pub(crate) mod made_up;
mod options;
mod outcome;
mod schedule;
mod trial;
mod workloads;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bulkhead_testbed::wait::until_within;
use bulkhead_testbed::{Cluster, Fleet, FleetOptions, Mock, Stock, StockOptions};
use clap::ValueEnum;
use futures::future::{join_all, try_join_all};
use jiff::Timestamp;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use self::checks::{Evidence, Verdict};
use self::cluster::cluster_options;
use self::court::Court;
use self::faults::Striker;
use self::history::Recorder;
use self::ledger::Ledger;
use self::options::ETCD_MEMBERS;
pub use self::options::Options;
pub use self::outcome::Outcome;
use self::trial::Trial;
use self::workloads::Workload;
use crate::arena::start_fleet;
use crate::pulse::Answers;
use crate::workload::{create, create_namespaces, teams};

/// Room for a back-off at its longest, after the wait for late writes.
const CONVERGES_WITHIN: Duration = Duration::from_secs(120);
/// A surplus that comes and goes must not pass by being looked at in the right moment.
const STAYS_CONVERGED_FOR: Duration = Duration::from_secs(2);

/// Runs on a fresh cluster in `dir`. An error means that the run broke; violations are in the outcome.
pub async fn run(dir: &Path, fleet: FleetOptions, options: &Options, on_fault: impl Fn()) -> Result<Outcome> {
    let mut seeds = StdRng::seed_from_u64(options.seed);
    let schedule = schedule::draw(options, fleet.workers, fleet.relays, &mut seeds);
    let cluster = Cluster::start(dir, cluster_options()).await?;
    let recorder = Recorder::start(&cluster.etcd).await?;
    let coordinator_flags =
        vec![format!("--shard-lease-duration={}s", options.lease), "--takeover".to_owned()];
    let coordinators = options.coordinators;
    let fleet = FleetOptions { coordinators, etcd_members: ETCD_MEMBERS, coordinator_flags, ..fleet };
    let fleet = start_fleet(&cluster, fleet).await?;
    let ledger = Ledger::start(&fleet.etcd).await?;
    let _spare = Stock::spawn(&cluster, StockOptions::spare())?;
    let webhook = Mock::admission(&cluster, |_| Ok(Vec::new()))?;
    let webhooks = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
    create(cluster.client(), webhooks, &webhook.guarding_cluster_roles("roles", "Fail")).await?;

    let namespaces = teams(options.namespaces);
    create_namespaces(&cluster, &namespaces).await?;
    let kinds = workloads::Kind::chosen(&options.workloads);
    let starts =
        kinds.iter().map(|kind| kind.start(&cluster, &namespaces, StdRng::seed_from_u64(seeds.random())));
    let mut workloads = try_join_all(starts).await?;

    let (began, over) = (Instant::now(), CancellationToken::new());
    let (striker, lease) = (Striker::new(&cluster, &fleet, &webhook)?, Duration::from_secs(options.lease));
    let court = Court { cluster: &cluster, fleet: &fleet, striker: &striker, namespaces: &namespaces, lease };
    let strike = async {
        let (_over, mut tried) = (over.drop_guard_ref(), Vec::new());
        for trial in if options.trials.is_empty() { Trial::value_variants() } else { &options.trials } {
            if trial.is_of_relays() && options.trials.is_empty() && fleet.relays().is_empty() {
                continue;
            }
            tried.push(court.hold(*trial).await.with_context(|| format!("the trial {trial:?}"))?);
        }
        court.until_well().await?;
        striker.inflict(&schedule, on_fault).await?;
        // If they are not, the check of progress says so.
        let _ =
            Answers::new(&cluster, &namespaces)?.all_after_within(Timestamp::now(), CONVERGES_WITHIN).await;
        anyhow::Ok(tried)
    };
    let work = try_join_all(workloads.iter_mut().map(|workload| keep_changing(workload.as_mut(), &over)));
    let (tried, _) = tokio::try_join!(strike, work)?;
    let (faults, crashes) = striker.finish()?;
    let fault_time = began.elapsed();

    cluster.heal().await?;
    let mut verdicts = vec![Verdict::new("no process ends by itself", schedule.len(), crashes)];
    verdicts.extend(convergence(&fleet, &kinds, &workloads).await);
    let convergence_time = began.elapsed() - fault_time;

    let audit = cluster.audit_log()?.read_new()?;
    let (ledger, history) = (ledger.finish().await?, recorder.finish().await?);
    let evidence = Evidence { audit, ledger, history, faults, namespaces };
    verdicts.extend(
        checks::ALL.iter().filter(|(kind, _)| kinds.contains(kind)).map(|(_, check)| check(&evidence)),
    );
    Ok(Outcome::new(options, &schedule, &evidence, [fault_time, convergence_time], tried, verdicts))
}

/// A change is never cut short, so a workload always knows what it has asked for.
async fn keep_changing(workload: &mut dyn Workload, over: &CancellationToken) -> Result<()> {
    while !over.is_cancelled() {
        let pause = workload.change().await?;
        over.run_until_cancelled(sleep(pause)).await;
    }
    workload.stop();
    workload.round_off().await
}

async fn convergence(
    fleet: &Fleet,
    kinds: &[workloads::Kind],
    workloads: &[Box<dyn Workload>],
) -> Vec<Verdict> {
    let verdict = |name: &str, outcome: Result<()>| {
        Verdict::new(name, 1, outcome.err().map(|error| format!("{error:#}")))
    };
    let converge = async |(kind, workload): (&workloads::Kind, &dyn Workload)| {
        let stays = || async {
            workload.check_converged().await?;
            sleep(STAYS_CONVERGED_FOR).await;
            workload.check_converged().await.context("it had converged")
        };
        verdict(kind.goal(), until_within(CONVERGES_WITHIN, "it converges", stays).await)
    };
    let mut verdicts = join_all(kinds.iter().zip(workloads.iter().map(Box::as_ref)).map(converge)).await;
    verdicts.push(verdict("every shard is active again", fleet.ready().await.map(drop)));
    verdicts
}
