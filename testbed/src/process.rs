//! Child processes that can be signalled and restarted, and never outlive this process.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use parking_lot::Mutex;

use crate::wait::until;

/// Forks a watchdog and then becomes the program. The watchdog blocks on a pipe that only we hold
/// open, so the kernel wakes it however we die, and it kills its process group. It ignores the SIGHUP
/// that an orphaned group gets when a member is stopped.
const TETHER: &str = r#"exec 3<&0
(trap '' HUP INT TERM; read -r _ <&3; kill -s KILL 0) &
exec "$@" 3<&- </dev/null"#;

/// A program with fixed arguments whose output is appended to a log file. Dropping it kills it.
pub struct Process {
    name: String,
    program: PathBuf,
    args: Vec<String>,
    variables: Vec<(String, String)>,
    log: PathBuf,
    run: Mutex<Option<Run>>,
}

struct Run {
    child: Child,
    _tether: Option<ChildStdin>,
}

impl Run {
    fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        // The watchdog keeps the group's id taken, so this cannot hit a stranger.
        let _ = killpg(self.pid(), Signal::SIGKILL);
        let _ = self.child.wait();
    }
}

/// What a process has used since it started.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub cpu: Duration,
    pub peak_memory_bytes: u64,
}

impl std::iter::Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, one| Self {
            cpu: sum.cpu + one.cpu,
            peak_memory_bytes: sum.peak_memory_bytes + one.peak_memory_bytes,
        })
    }
}

impl Process {
    /// Starts `program`, logging to `<logs>/<name>.log`.
    pub fn spawn(name: &str, program: &Path, args: Vec<String>, logs: &Path) -> Result<Self> {
        Self::spawn_with(name, program, args, Vec::new(), logs)
    }

    /// Like [`Self::spawn`], with more environment variables.
    pub fn spawn_with(
        name: &str,
        program: &Path,
        args: Vec<String>,
        variables: Vec<(String, String)>,
        logs: &Path,
    ) -> Result<Self> {
        let log = logs.join(format!("{name}.log"));
        let process =
            Self { name: name.into(), program: program.into(), args, variables, log, run: Mutex::default() };
        process.start()?;
        Ok(process)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn log(&self) -> &Path {
        &self.log
    }

    /// Makes it run: starts it if it is not running, and resumes it if it is paused.
    pub fn start(&self) -> Result<()> {
        if self.is_running() {
            return self.resume();
        }
        let log = File::options().create(true).append(true).open(&self.log);
        let log = log.with_context(|| format!("cannot write {}", self.log.display()))?;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", TETHER, "sh"]).arg(&self.program).args(&self.args);
        // Its own group also keeps a terminal's Ctrl-C away, so that we decide the order of stopping.
        command.process_group(0).stdin(Stdio::piped()).stdout(log.try_clone()?).stderr(log);
        for variable in foreign_settings() {
            command.env_remove(variable);
        }
        command.envs(self.variables.iter().cloned());
        let mut child = command.spawn().with_context(|| format!("cannot start {}", self.name))?;
        *self.run.lock() = Some(Run { _tether: child.stdin.take(), child });
        Ok(())
    }

    /// SIGKILL. It is gone when this returns.
    pub fn kill(&self) {
        self.run.lock().take();
    }

    /// SIGKILL, then a fresh start.
    pub fn restart(&self) -> Result<()> {
        self.kill();
        self.start()
    }

    /// SIGTERM, then waits for it to exit.
    pub async fn terminate(&self) -> Result<ExitStatus> {
        self.signal(Signal::SIGTERM)?;
        let exited = || async { self.exit_status().context("it still runs") };
        let status = until(&format!("{} exits", self.name), exited).await;
        self.kill();
        status
    }

    /// SIGSTOP.
    pub fn pause(&self) -> Result<()> {
        self.signal(Signal::SIGSTOP)
    }

    /// SIGCONT.
    pub fn resume(&self) -> Result<()> {
        self.signal(Signal::SIGCONT)
    }

    fn signal(&self, signal: Signal) -> Result<()> {
        let pid = self.pid().with_context(|| format!("{} is not running", self.name))?;
        kill(Pid::from_raw(pid.cast_signed()), signal).with_context(|| format!("cannot signal {}", self.name))
    }

    /// Its id, while it runs.
    pub fn pid(&self) -> Option<u32> {
        let mut run = self.run.lock();
        let child = &mut run.as_mut()?.child;
        matches!(child.try_wait(), Ok(None)).then(|| child.id())
    }

    pub fn is_running(&self) -> bool {
        self.pid().is_some()
    }

    /// How it ended, if it did so without being killed or terminated from here.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.run.lock().as_mut()?.child.try_wait().ok()?
    }

    /// Fails, with the end of its log, if it has exited by itself.
    pub fn check(&self) -> Result<()> {
        match self.exit_status() {
            Some(status) => bail!("{} ended ({status}); {}", self.name, self.log_tail()),
            None => Ok(()),
        }
    }

    /// Polls `ready`. Gives up at once if the process exits; either failure shows the end of its log.
    pub async fn until_ready<F: Future<Output = Result<()>>>(&self, ready: impl Fn() -> F) -> Result<()> {
        let ready_or_dead = || async { if self.exit_status().is_some() { Ok(()) } else { ready().await } };
        if let Err(error) = until(&format!("{} is ready", self.name), ready_or_dead).await {
            bail!("{error:#}; {}", self.log_tail());
        }
        self.check()
    }

    pub fn log_tail(&self) -> String {
        let mut bytes = Vec::new();
        if let Ok(mut file) = File::open(&self.log) {
            // Seeking fails in a shorter file, which is then read whole.
            let _ = file.seek(SeekFrom::End(-8192));
            let _ = file.read_to_end(&mut bytes);
        }
        let text = String::from_utf8_lossy(&bytes);
        let lines: Vec<_> = text.lines().collect();
        format!("{} ends:\n{}", self.log.display(), lines[lines.len().saturating_sub(15)..].join("\n"))
    }

    pub fn usage(&self) -> Result<Usage> {
        let pid = self.pid().with_context(|| format!("{} is not running", self.name))?;
        Usage::of(pid).with_context(|| format!("cannot measure {}", self.name))
    }
}

impl Usage {
    /// Reads Linux's `/proc`.
    pub fn of(pid: u32) -> Result<Self> {
        let read = |file| fs::read_to_string(format!("/proc/{pid}/{file}")).context("cannot read /proc");
        // One that is ending, as when the machine is out of memory, has an entry without figures for a while.
        parse_usage(&read("stat")?, &read("status")?).with_context(|| format!("process {pid} has ended"))
    }
}

/// Variables meant for a real installation. They would aim our children at it, or clash with flags.
pub(crate) fn foreign_settings() -> impl Iterator<Item = std::ffi::OsString> {
    let is_foreign = |name: &str| ["BULKHEAD_", "ETCD_", "KUBERNETES_"].iter().any(|p| name.starts_with(p));
    std::env::vars_os().map(|(name, _)| name).filter(move |name| name.to_str().is_some_and(is_foreign))
}

fn parse_usage(stat: &str, status: &str) -> Option<Usage> {
    // After the program's name, user and system time are the 12th and 13th field, in ticks of 10 ms.
    let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    let ticks: u64 = times.map(|field| field.parse::<u64>().ok()).sum::<Option<_>>()?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    let kibibytes: u64 = peak.split_whitespace().next()?.parse().ok()?;
    Some(Usage { cpu: Duration::from_millis(ticks * 10), peak_memory_bytes: kibibytes * 1024 })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str, logs: &Path) -> Process {
        Process::spawn("script", Path::new("sh"), vec!["-c".into(), script.into()], logs).unwrap()
    }

    #[tokio::test]
    async fn a_failed_start_shows_the_end_of_the_log() {
        let logs = tempfile::tempdir().unwrap();
        let process = shell("echo no such flag; exit 3", logs.path());
        let error = process.until_ready(|| async { bail!("not yet") }).await.unwrap_err().to_string();
        assert!(error.contains("exit status: 3") && error.ends_with("no such flag"), "{error}");
    }

    #[tokio::test]
    async fn a_child_dies_when_its_parents_end_of_the_tether_closes() {
        let logs = tempfile::tempdir().unwrap();
        let process = shell("echo up; exec sleep 600", logs.path());
        let started = || async { process.log_tail().ends_with("up").then_some(()).context("silent") };
        process.until_ready(started).await.unwrap();
        process.pause().unwrap();
        process.run.lock().as_mut().unwrap()._tether = None;
        let status = until("it dies", || async { process.exit_status().context("alive") }).await.unwrap();
        assert!(!status.success());
    }

    #[tokio::test]
    async fn a_process_that_has_just_ended_is_said_to_have() {
        let mut child = std::process::Command::new("true").spawn().unwrap();
        let has_no_usage = || async { Usage::of(child.id()).err().context("it runs") };
        let error = until("it ends", has_no_usage).await.unwrap();
        assert_eq!(error.to_string(), format!("process {} has ended", child.id()));
        child.wait().unwrap();
    }

    #[test]
    fn usage_is_read_past_a_name_with_brackets() {
        let stat = "7 (a) b) S 1 7 7 0 -1 0 0 0 0 0 150 50 0 0 20 0";
        let usage = parse_usage(stat, "VmPeak: 9 kB\nVmHWM:\t  2048 kB\n").unwrap();
        assert_eq!((usage.cpu, usage.peak_memory_bytes), (Duration::from_secs(2), 2 << 20));
    }
}
