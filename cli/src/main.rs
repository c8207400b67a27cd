//! The one binary.

mod admin;
mod dev;
mod rbac;

use std::process::ExitCode;

use bulkhead_shared::error::one_line;
use bulkhead_shared::{flags, shutdown, telemetry};
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, CommandFactory, FromArgMatches, Parser, Subcommand};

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

/// Every flag is also a `BULKHEAD_*` variable, and every switch also takes `=true` and `=false`, as in stock.
fn command_line() -> clap::Command {
    let complete = |flag: Arg| {
        let Some(long) = flag.get_long() else { return flag };
        let variable = format!("BULKHEAD_{}", long.to_uppercase().replace('-', "_"));
        let flag = flag.env(variable);
        if !matches!(flag.get_action(), ArgAction::SetTrue) {
            return flag;
        }
        let default = (!flag.is_required_set()).then_some("false");
        let switch = flag.action(ArgAction::Set).num_args(0..=1).require_equals(true).value_name("BOOL");
        switch.default_values(default).default_missing_value("true").value_parser(flags::boolean)
    };
    Cli::command().mut_subcommands(|command| command.mut_args(complete))
}

fn main() -> ExitCode {
    let cli = match command_line().try_get_matches().and_then(|matches| Cli::from_arg_matches(&matches)) {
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
            let _telemetry = telemetry::init("bulkhead-coordinator", &args.logs)?;
            Ok(bulkhead_coordinator::run(*args, shutdown::on_signal()?).await?)
        }
        Command::Worker(args) => {
            anyhow::ensure!(args.insecure, "--insecure is required, because TLS is not built yet");
            let _telemetry = telemetry::init("bulkhead-worker", &args.logs)?;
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
    use super::*;

    #[test]
    fn every_flag_is_also_a_variable() {
        command_line().debug_assert();
        for command in command_line().get_subcommands() {
            for (flag, long) in command.get_arguments().filter_map(|flag| Some((flag, flag.get_long()?))) {
                let variable = format!("BULKHEAD_{}", long.to_uppercase().replace('-', "_"));
                assert_eq!(flag.get_env(), Some(variable.as_ref()), "{} --{long}", command.get_name());
            }
        }
    }

    #[test]
    fn a_switch_takes_stocks_booleans_and_leaves_the_next_word_alone() {
        let is_on = |flag: &[&str]| {
            let matches = command_line().get_matches_from([&["bulkhead", "drain"], flag, &["w"]].concat());
            matches.subcommand_matches("drain").unwrap().get_one::<bool>("insecure").copied()
        };
        assert_eq!([is_on(&["--insecure"]), is_on(&["--insecure=1"])], [Some(true); 2]);
        assert_eq!([is_on(&[]), is_on(&["--insecure=false"])], [Some(false); 2]);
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
