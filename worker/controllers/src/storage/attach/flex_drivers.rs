//! Runs FlexVolume drivers: programs that take a command in their arguments and answer in JSON.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bulkhead_runtime::{Halt, World};
use bulkhead_views::storage::{Device, Flex};
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

/// After this a driver is killed.
pub const LONGEST_CALL: Duration = Duration::from_secs(120);

/// Returns what the program printed, and whether it ended well.
pub type Run = fn(PathBuf, Vec<String>) -> BoxFuture<'static, Result<(Vec<u8>, bool), Failure>>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error("the driver cannot be run: {0}")]
    Start(Arc<std::io::Error>),
    #[error("the driver did not end within {LONGEST_CALL:?}")]
    Timeout,
    #[error("the driver's answer to {0} is not JSON with a status")]
    Garbled(&'static str),
    #[error("{command} command failed, status: {status}, reason: {message}")]
    Refused { command: &'static str, status: String, message: String },
}

#[derive(Clone, Deserialize)]
struct Reply {
    #[serde(alias = "Status")]
    status: String,
    #[serde(default, alias = "Message")]
    message: String,
    #[serde(default, alias = "Device")]
    device: String,
    #[serde(default, alias = "Attached")]
    attached: bool,
    #[serde(alias = "Capabilities")]
    capabilities: Option<Capabilities>,
}

#[derive(Clone, Deserialize)]
struct Capabilities {
    #[serde(alias = "Attach")]
    attach: Option<bool>,
}

/// The driver's verdict, once the reconcile has it.
type Answer<T> = Result<Result<T, Failure>, Halt>;

pub struct Drivers {
    dir: PathBuf,
    run: Run,
    /// Whether each driver attaches, as it said when its file had this time.
    abilities: Mutex<HashMap<PathBuf, (SystemTime, bool)>>,
}

/// An installed driver, and one of its volumes.
pub struct Driver<'a> {
    drivers: &'a Drivers,
    program: PathBuf,
    modified: SystemTime,
    volume: &'a str,
}

impl Drivers {
    pub fn new(dir: PathBuf, run: Run) -> Self {
        Self { dir, run, abilities: Mutex::default() }
    }

    /// Drivers come and go without a restart, so this looks at the disk.
    pub fn of<'a>(&'a self, device: &'a Device) -> Option<Driver<'a>> {
        let (name, volume) = device.as_flex()?;
        // The name is a tenant's text. Without dots in front, neither part can lead out of the directory.
        let file =
            name.rsplit('/').next().filter(|file| ![name, *file].iter().any(|it| it.starts_with('.')))?;
        let program = self.dir.join(name.replace('/', "~")).join(file);
        let modified = program.metadata().ok().filter(|it| it.is_file())?.modified().ok()?;
        Some(Driver { drivers: self, program, modified, volume })
    }
}

impl Driver<'_> {
    /// Most drivers only mount, which is the kubelet's business.
    pub fn attaches(&self, world: &World<'_>) -> Answer<bool> {
        let known = self.drivers.abilities.lock().get(&self.program).copied();
        if let Some((_, attaches)) = known.filter(|(modified, _)| *modified == self.modified) {
            return Ok(Ok(attaches));
        }
        Ok(self.call("init", Vec::new(), world)?.map(|reply| {
            let attaches = reply.is_some_and(|it| it.capabilities.and_then(|it| it.attach).unwrap_or(true));
            self.drivers.abilities.lock().insert(self.program.clone(), (self.modified, attaches));
            attaches
        }))
    }

    /// Returns the device's path on the node.
    pub fn attach(&self, source: &Flex, node: &str, world: &World<'_>) -> Answer<String> {
        let reply = self.call("attach", vec![self.options(source), node.into()], world)?;
        Ok(reply.map(|reply| reply.map(|it| it.device).unwrap_or_default()))
    }

    pub fn is_attached(&self, source: &Flex, node: &str, world: &World<'_>) -> Answer<bool> {
        let reply = self.call("isattached", vec![self.options(source), node.into()], world)?;
        Ok(reply.map(|reply| reply.is_none_or(|it| it.attached)))
    }

    pub fn detach(&self, node: &str, world: &World<'_>) -> Answer<()> {
        world.next_call_deletes();
        Ok(self.call("detach", vec![self.volume.into(), node.into()], world)?.map(drop))
    }

    fn options(&self, source: &Flex) -> String {
        let mut options = json!({
            "kubernetes.io/fsType": source.fs_type,
            "kubernetes.io/readwrite": if source.read_only { "ro" } else { "rw" },
            "kubernetes.io/pvOrVolumeName": self.volume,
        });
        source.options.iter().for_each(|(key, value)| options[key] = json!(value));
        options.to_string()
    }

    /// `None` if the driver does not have the command.
    fn call(
        &self,
        command: &'static str,
        arguments: Vec<String>,
        world: &World<'_>,
    ) -> Answer<Option<Reply>> {
        let read = move |output: Result<(Vec<u8>, bool), Failure>| {
            let (text, has_succeeded) = output?;
            let reply: Reply = serde_json::from_slice(&text).map_err(|_| Failure::Garbled(command))?;
            match reply.status.as_str() {
                "Success" if has_succeeded => Ok(Some(reply)),
                "Not supported" => Ok(None),
                _ => Err(Failure::Refused { command, status: reply.status, message: reply.message }),
            }
        };
        let arguments = [command.to_owned()].into_iter().chain(arguments).collect();
        world.call(command, |_| (self.drivers.run)(self.program.clone(), arguments).map(read))
    }
}

pub fn execute(
    program: PathBuf,
    arguments: Vec<String>,
) -> BoxFuture<'static, Result<(Vec<u8>, bool), Failure>> {
    Box::pin(async move {
        let mut command = tokio::process::Command::new(program);
        let running = command.args(arguments).stdin(Stdio::null()).kill_on_drop(true).output();
        let ended = tokio::time::timeout(LONGEST_CALL, running).await.map_err(|_| Failure::Timeout)?;
        let output = ended.map_err(|error| Failure::Start(error.into()))?;
        Ok((output.stdout, output.status.success()))
    })
}
