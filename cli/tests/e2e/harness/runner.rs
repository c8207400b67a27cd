//! Runs the selected scenarios on one cluster at a time, or a few for those that mostly wait.
//!
//! Trials are sorted into batches: per mode, all that can share the cluster, then each exclusive one.
//! A batch starts when the one before it has finished, and the first trial of a mode starts its cluster.

use std::fs;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use bulkhead_testbed::engine::pin_binary;
use bulkhead_testbed::{Binaries, Cluster, Engine, Fleet, Mover, Stock, StockOptions};
use futures::FutureExt;
use libtest_mimic::{Arguments, Completion, Trial};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};

use super::scenario::Body;
use super::{Cx, Lab, Mode, Scenario};

/// Scenarios mostly wait, so more of them run at once than there are cores.
const CONCURRENCY: usize = 12;
const MOST_OWN_CLUSTERS: usize = 3;
/// It catches a hang. Each wait within a scenario has a limit of its own.
const SCENARIO_LIMIT: Duration = Duration::from_secs(480);
const FAILED_RUNS_KEPT: usize = 20;

static KUBERNETES_MINOR: OnceLock<u32> = OnceLock::new();

/// The 34 of the apiserver's 1.34.
pub fn kubernetes_minor() -> u32 {
    *KUBERNETES_MINOR.get().expect("it is found before any scenario runs")
}

pub fn run(scenarios: Vec<Scenario>) -> Result<ExitCode> {
    let mut args = Arguments::from_args();
    args.test_threads.get_or_insert(CONCURRENCY);
    let mut cases: Vec<_> =
        scenarios.iter().flat_map(|it| it.modes.iter().map(move |&mode| (mode, it))).collect();
    cases.sort_by_key(|&(mode, scenario)| (mode, scenario.exclusive, !scenario.slow));

    let runtime = tokio::runtime::Runtime::new()?;
    let runner = Arc::new(Runner::new()?);
    let (mut trials, mut selected, mut batch_start, mut previous) = (Vec::new(), 0, 0, None);
    for (mode, scenario) in cases {
        let name = format!("{}::{}", mode.name(), scenario.name);
        if !args.is_filtered_out(&Trial::test(&name, || Ok(()))) {
            if scenario.exclusive || previous != Some(mode) {
                batch_start = selected;
            }
            (selected, previous) = (selected + 1, Some(mode));
        }
        let case = Case { scenario: scenario.clone(), mode, number: selected, batch_start };
        let (runner, runtime) = (runner.clone(), runtime.handle().clone());
        trials.push(Trial::ignorable_test(name, move || {
            runtime.block_on(runner.run(case)).map_err(|error| format!("{error:#}").into())
        }));
    }
    if selected > 0 && !args.list {
        // A first download should not count against any scenario's time.
        let binaries = runtime.block_on(Binaries::find())?;
        let minor = binaries.kubernetes_minor()?;
        KUBERNETES_MINOR.get_or_init(|| minor);
    }

    let conclusion = libtest_mimic::run(&args, trials);
    runner.stage.blocking_lock().take();
    runner.finish(conclusion.has_failed())?;
    Ok(conclusion.exit_code())
}

struct Case {
    scenario: Scenario,
    mode: Mode,
    number: usize,
    /// How many trials must have finished before this one starts.
    batch_start: usize,
}

/// A mode's shared cluster.
struct Stage {
    mover: Option<Mover>,
    engine: Arc<Engine>,
    cluster: Arc<Cluster>,
}

/// A failed start is remembered, so that the mode's other scenarios fail at once.
type Started = Result<Arc<Stage>, String>;

struct Runner {
    dir: PathBuf,
    binary: PathBuf,
    stage: tokio::sync::Mutex<Option<(Mode, Started)>>,
    own_clusters: Semaphore,
    finished: watch::Sender<usize>,
    timings: Mutex<Vec<(Duration, String)>>,
}

impl Runner {
    fn new() -> Result<Self> {
        let runs = Path::new(env!("CARGO_TARGET_TMPDIR")).join("e2e");
        let dir =
            runs.join(format!("{}-{}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"), std::process::id()));
        fs::create_dir_all(&dir)?;
        let mut earlier: Vec<_> = fs::read_dir(&runs)?.flatten().map(|entry| entry.path()).collect();
        earlier.sort();
        for old in earlier.iter().rev().skip(FAILED_RUNS_KEPT) {
            let _ = fs::remove_dir_all(old);
        }
        let binary = pin_binary(Path::new(env!("CARGO_BIN_EXE_bulkhead")), &dir)?;
        Ok(Self {
            dir,
            binary,
            stage: Default::default(),
            own_clusters: Semaphore::new(MOST_OWN_CLUSTERS),
            finished: Default::default(),
            timings: Mutex::default(),
        })
    }

    async fn run(&self, case: Case) -> Result<Completion> {
        self.finished.subscribe().wait_for(|&finished| finished >= case.batch_start).await?;
        let Scenario { since, stock_since, .. } = case.scenario;
        let since = if case.mode == Mode::Stock { since.max(stock_since) } else { since };
        // Even a panic in the harness must let the next batch start.
        let outcome = match kubernetes_minor() < since {
            true => Ok(Completion::ignored_with(format!("needs Kubernetes 1.{since}"))),
            false => guarded(Duration::MAX, self.run_now(&case)).await.map(|()| Completion::Completed),
        };
        self.finished.send_modify(|finished| *finished += 1);
        outcome
    }

    async fn run_now(&self, case: &Case) -> Result<()> {
        let Case { scenario, mode, number, .. } = case;
        let body = match &scenario.body {
            Body::Shared(body) => body,
            Body::Own(body) => {
                self.stage.lock().await.take();
                let _place = self.own_clusters.acquire().await?;
                let lab = self.lab(&scenario.name.replace("::", "-"))?;
                let outcome = self.timed(case, guarded(SCENARIO_LIMIT, body(&lab))).await;
                return outcome.map_err(|error| anyhow!("{error:#}\n\nlogs: {}", lab.dir.display()));
            }
        };
        let stage = self.stage(*mode, *number).await?;
        let namespace = namespace_for(scenario.name, *number);
        let cx =
            Cx::new(stage.cluster.clone(), Some(stage.engine.clone()), *mode, scenario.exclusive, namespace);
        let whole = async {
            stage.check()?;
            cx.create_namespace(cx.namespace()).await?;
            stage.mover.iter().for_each(|mover| mover.follow(cx.namespace()));
            body(&cx).await
        };
        let mut outcome = self.timed(case, guarded(SCENARIO_LIMIT, whole)).await;
        stage.mover.iter().for_each(|mover| mover.forget(cx.namespace()));
        stage.mover.iter().filter(|_| scenario.exclusive).for_each(Mover::forgive);
        // A crash is the likelier cause of whatever else went wrong.
        outcome = stage.check().and(outcome);
        if let Err(error) = outcome {
            let dump =
                cx.dump().await.map_or_else(|error| format!("{error:#}"), |path| path.display().to_string());
            outcome = Err(anyhow!(
                "{error:#}\n\nlogs: {}\nobjects and writes: {dump}",
                stage.cluster.logs().display()
            ));
        }

        if !scenario.exclusive {
            return outcome.and(cx.clean_up().await);
        }
        if outcome.is_ok() {
            outcome = stage.recover(&cx).await.context("the cluster did not recover from the scenario");
        }
        if outcome.is_err() {
            // There is no telling what it left behind.
            self.stage.lock().await.take();
        }
        outcome
    }

    async fn stage(&self, mode: Mode, number: usize) -> Result<Arc<Stage>> {
        let mut slot = self.stage.lock().await;
        let started = match slot.take().filter(|(current, _)| *current == mode) {
            Some((_, started)) => started,
            None => {
                let lab = self.lab(&format!("{}-{number}", mode.name()))?;
                let began = Instant::now();
                let stage = Stage::start(&lab, mode).await;
                self.timings.lock().push((began.elapsed(), format!("{} (start)", mode.name())));
                stage.map(Arc::new).map_err(|error| format!("{error:#}\n\nlogs: {}", lab.dir.display()))
            }
        };
        *slot = Some((mode, started.clone()));
        started.map_err(|error| anyhow!("the cluster did not start: {error}"))
    }

    fn lab(&self, name: &str) -> Result<Lab> {
        let dir = self.dir.join(name);
        fs::create_dir_all(&dir)?;
        Ok(Lab { dir, binary: self.binary.clone() })
    }

    async fn timed<T>(&self, case: &Case, work: impl Future<Output = T>) -> T {
        let began = Instant::now();
        let outcome = work.await;
        let alone = if case.scenario.exclusive { " (alone)" } else { "" };
        self.timings
            .lock()
            .push((began.elapsed(), format!("{}::{}{alone}", case.mode.name(), case.scenario.name)));
        outcome
    }

    fn finish(&self, failed: bool) -> Result<()> {
        let mut timings = self.timings.lock();
        timings.sort_by(|a, b| b.cmp(a));
        if !timings.is_empty() {
            eprintln!("slowest:");
            timings.iter().take(8).for_each(|(time, name)| eprintln!("{:6.1}s {name}", time.as_secs_f64()));
        }
        fs::remove_file(&self.binary)?;
        if timings.is_empty() || (!failed && std::env::var_os("E2E_KEEP_LOGS").is_none()) {
            fs::remove_dir_all(&self.dir)?;
        } else {
            eprintln!("logs are kept in {}", self.dir.display());
        }
        Ok(())
    }
}

impl Stage {
    async fn start(lab: &Lab, mode: Mode) -> Result<Self> {
        let cluster = lab.cluster(lab.cluster_options()).await?;
        let engine: Engine = match mode {
            Mode::Stock => Stock::start(&cluster, StockOptions::default()).await?.into(),
            _ => Fleet::start(&cluster, lab.fleet_options()).await?.into(),
        };
        let mover = match mode {
            Mode::Moving => Some(Mover::start(engine.fleet()?.admin.clone(), cluster.logs())?),
            _ => None,
        };
        Ok(Self { mover, engine: Arc::new(engine), cluster })
    }

    fn check(&self) -> Result<()> {
        self.cluster.processes().try_for_each(|process| process.check())?;
        self.engine.check()?;
        self.mover.iter().try_for_each(Mover::check)
    }

    async fn recover(&self, cx: &Cx) -> Result<()> {
        self.cluster.heal().await?;
        cx.clean_up().await?;
        self.engine.heal().await?;
        self.mover.iter().for_each(Mover::forgive);
        Ok(())
    }
}

/// Turns a panic or a hang into an error.
async fn guarded(limit: Duration, work: impl Future<Output = Result<()>>) -> Result<()> {
    match tokio::time::timeout(limit, AssertUnwindSafe(work).catch_unwind()).await {
        Ok(Ok(outcome)) => outcome,
        Ok(Err(panic)) => {
            let message =
                panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(anyhow!("panicked: {}", message.unwrap_or("with no message")))
        }
        Err(_) => Err(anyhow!("the scenario took longer than {limit:?}")),
    }
}

/// The number comes first because names that differ only in their ending hash to the same shard.
fn namespace_for(scenario: &str, number: usize) -> String {
    let name: String =
        scenario.rsplit("::").next().unwrap_or(scenario).replace('_', "-").chars().take(24).collect();
    format!("s{number}-{}", name.trim_end_matches('-'))
}
