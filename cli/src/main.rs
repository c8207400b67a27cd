//! The one binary.

mod admin;
mod dev;
mod rbac;

use std::process::ExitCode;

use bulkhead_shared::error::one_line;
use bulkhead_shared::{shutdown, telemetry};
use clap::error::ErrorKind;
use clap::{Parser, Subcommand};

/// A sharded replacement for kube-controller-manager
#[derive(Parser)]
#[command(name = "bulkhead", version, args_override_self = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a local cluster with simulated nodes, and a fleet on it
    Dev(dev::Args),
    /// Print the rights that workers and coordinators need, as YAML that is safe to apply again
    Rbac(rbac::Args),
    /// Run a coordinator, which gives shards to workers
    Coordinator(Box<bulkhead_coordinator::Args>),
    /// Run a worker, which runs the controllers for its shards
    Worker(Box<bulkhead_worker::Args>),
    #[command(flatten)]
    Admin(admin::Command),
}

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(help)
            if !help.use_stderr() || help.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand =>
        {
            help.exit()
        }
        Err(error) => {
            eprintln!("{}", usage_error(&error));
            return ExitCode::from(2);
        }
    };
    let outcome = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(run(cli.command));
        // A name lookup that hangs must not hold up the exit.
        runtime.shutdown_background();
        outcome
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // As after `| head`.
        Err(error)
            if error.downcast_ref().map(std::io::Error::kind) == Some(std::io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::FAILURE
        }
        Err(error) => {
            eprintln!("error: {}", one_line(error.as_ref()));
            ExitCode::FAILURE
        }
    }
}

async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Dev(args) => dev::run(args).await,
        Command::Rbac(args) => rbac::run(&args),
        Command::Coordinator(args) => {
            let _telemetry = telemetry::init("bulkhead-coordinator")?;
            Ok(bulkhead_coordinator::run(*args, shutdown::on_signal()?).await?)
        }
        Command::Worker(args) => {
            let _telemetry = telemetry::init("bulkhead-worker")?;
            Ok(bulkhead_worker::run(*args, shutdown::on_signal()?).await?)
        }
        Command::Admin(command) => admin::run(command).await,
    }
}

/// clap's complaint and its tips on one line, without the usage text that follows them.
fn usage_error(error: &clap::Error) -> String {
    let text = error.render().to_string();
    let is_complaint = |line: &&str| !line.starts_with("Usage:") && !line.starts_with("For more information");
    let lines = text.lines().take_while(is_complaint).map(str::trim).filter(|line| !line.is_empty());
    lines.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_flag_is_also_a_variable() {
        Cli::command().debug_assert();
        for command in Cli::command().get_subcommands() {
            for (flag, long) in command.get_arguments().filter_map(|flag| Some((flag, flag.get_long()?))) {
                let variable = format!("BULKHEAD_{}", long.to_uppercase().replace('-', "_"));
                assert_eq!(flag.get_env(), Some(variable.as_ref()), "{} --{long}", command.get_name());
            }
        }
    }

    #[test]
    fn a_missing_flag_is_named_on_one_line() {
        let error = Cli::try_parse_from(["bulkhead", "move", "cluster-a"]).err().unwrap();
        assert_eq!(
            usage_error(&error),
            "error: the following required arguments were not provided: --to <WORKER>"
        );
    }
}
