//! A program made of controllers.

use std::any::Any;
use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::sync::Arc;

use bulkhead_controllers::Selection;
use bulkhead_model::fleet::FleetName;
use bulkhead_serve::{command_line, shutdown, telemetry};
use clap::{Arg, ArgMatches, Command, FromArgMatches, value_parser};

use super::Controller;
use super::controller::{Error, Flags};
use crate::args::{Args, ProcessFlags};
use crate::process::{self, Job};
use crate::rbac::{self, Users};

/// A program with two commands: `worker`, which takes the flags of `bulkhead worker`, and `rbac`.
#[must_use]
pub struct Worker {
    /// `None` beside the built-in controllers.
    fleet: Option<&'static str>,
    controllers: Vec<Controller>,
    declare_flags: fn(Command) -> Command,
    read_flags: fn(&ArgMatches) -> Result<Flags, clap::Error>,
}

fn concurrency_flag(controller: &Controller) -> String {
    format!("{}-max-concurrent-reconciles", controller.name)
}

impl Worker {
    /// For a fleet that runs only your controllers, under `bulkhead coordinator --fleet <name>`.
    pub fn for_fleet(name: &'static str) -> Self {
        Self { fleet: Some(name), ..Self::with_built_in_controllers() }
    }

    /// For the fleet that stands in for kube-controller-manager: a `bulkhead worker` with your controllers added.
    pub fn with_built_in_controllers() -> Self {
        Self {
            fleet: None,
            controllers: Vec::new(),
            declare_flags: |command| command,
            read_flags: |_| Ok(Arc::new(())),
        }
    }

    pub fn controller(mut self, controller: Controller) -> Self {
        self.controllers.push(controller);
        self
    }

    /// Adds flags of your own to the `worker` command, for [`Context::flags`](super::Context::flags).
    pub fn flags<F: clap::Args + Any + Send + Sync>(self) -> Self {
        Self {
            declare_flags: F::augment_args,
            read_flags: |matches| Ok(Arc::new(F::from_arg_matches(matches)?)),
            ..self
        }
    }

    /// Reads the command line and does what it says. A worker runs until SIGTERM, and then hands its shards over.
    pub fn main(self) -> ExitCode {
        match self.command().try_get_matches() {
            Ok(matches) => command_line::finish(self.run(&matches)),
            Err(error) => command_line::refuse(&error),
        }
    }

    fn command(&self) -> Command {
        let limits = self.controllers.iter().map(|controller| {
            let flag =
                Arg::new(concurrency_flag(controller)).long(concurrency_flag(controller)).value_name("N");
            let help = format!("How many objects {} works on at once", controller.name);
            flag.value_parser(value_parser!(NonZeroUsize))
                .default_value(controller.concurrency.to_string())
                .help(help)
        });
        let worker = (self.declare_flags)(Command::new("worker")).args(limits);
        let worker = if self.fleet.is_some() {
            <ProcessFlags as clap::Args>::augment_args(worker)
        } else {
            <Args as clap::Args>::augment_args(worker)
        };
        let rbac = <Users as clap::Args>::augment_args(Command::new("rbac"))
            .about("Print the rights that the fleet needs, as YAML");
        let commands = [worker.about("Run the controllers for this worker's shards"), rbac];
        command_line::complete(
            Command::new(self.fleet.unwrap_or("bulkhead")).subcommand_required(true).subcommands(commands),
        )
    }

    async fn run(self, matches: &ArgMatches) -> Result<(), Error> {
        let fleet: FleetName =
            self.fleet.unwrap_or_default().parse().map_err(|cause| format!("bad fleet name: {cause}"))?;
        let built_in = if self.fleet.is_none() { rbac::built_in() } else { Vec::new() };
        for (at, Controller { name, .. }) in self.controllers.iter().enumerate() {
            let is_taken = self.controllers[..at].iter().any(|other| other.name == *name)
                || built_in.iter().any(|other| [other.name(), other.account_name()].contains(name));
            if is_taken || name.is_empty() || name.parse::<FleetName>().is_err() {
                return Err(format!("a controller cannot be called {name:?}: use a new name of up to 40 lower-case letters, digits and '-'").into());
            }
        }
        let Some(("worker", given)) = matches.subcommand() else {
            let users = Users::from_arg_matches(matches.subcommand_matches("rbac").unwrap_or(matches))?;
            let own = self.controllers.into_iter().map(|controller| controller.build(Arc::new(())));
            return Ok(users.print_rights(
                &fleet,
                &own.chain(built_in.into_iter().map(Ok)).collect::<Result<Vec<_>, _>>()?,
            )?);
        };
        let flags = (self.read_flags)(given)?;
        let build = |controller: Controller| {
            let concurrency =
                given.get_one(&concurrency_flag(&controller)).copied().unwrap_or(controller.concurrency);
            controller.max_concurrent_reconciles(concurrency).build(flags.clone())
        };
        let controllers = self.controllers.into_iter().map(build).collect::<Result<_, _>>()?;
        let process = ProcessFlags::from_arg_matches(given)?;
        let _telemetry = telemetry::init(self.fleet.unwrap_or("bulkhead-worker"), &process.logs)?;
        if self.fleet.is_none() {
            return Ok(process::run_with(
                Args::from_arg_matches(given)?,
                controllers,
                shutdown::on_signal()?,
            )
            .await?);
        }
        let job = Job {
            fleet,
            selection: Selection { controllers, ..Selection::default() },
            choices: Vec::new(),
            digests: Default::default(),
            warnings: Vec::new(),
        };
        Ok(process::work(process, job, shutdown::on_signal()?).await?)
    }
}
