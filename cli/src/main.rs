//! The one binary.

mod admin;
mod config;
#[cfg(feature = "dev")]
mod dev;
mod output;

use std::io::Write;
use std::process::ExitCode;

use bulkhead_cloud::contract::Verdict;
use bulkhead_model::fleet::FleetName;
use bulkhead_serve::{command_line, shutdown, telemetry};
use bulkhead_worker::internal as worker;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::config::Parsed;
use self::output::Output;

/// The system's allocator takes a sixth of a busy worker's CPU.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A sharded replacement for kube-controller-manager
#[derive(Parser)]
#[command(name = "bulkhead", version, propagate_version = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a local cluster with simulated nodes, and a fleet on it
    #[cfg(feature = "dev")]
    Dev(dev::Args),
    /// Print the rights that workers and coordinators need, as YAML that is safe to apply again
    Rbac(worker::Users),
    /// Run a coordinator, which gives shards to workers
    Coordinator(Box<bulkhead_coordinator::Args>),
    /// Run a worker, which runs the controllers for its shards
    Worker(Box<worker::Args>),
    /// Run a relay, which watches each collection once and sends each worker only its part
    Relay(Box<bulkhead_relay::Args>),
    /// Run the certifier, which issues and renews the fleet's own certificates in Secrets
    Certifier(bulkhead_certifier::Args),
    /// Run the agent that sets up this machine's Node from Azure's instance metadata
    NodeAgent(Box<bulkhead_cloud::agent::Args>),
    /// Test a cloud provider against the contract. It creates and deletes a load balancer and a route
    CheckProvider {
        #[command(flatten)]
        args: Box<bulkhead_cloud::contract::Args>,
        #[command(flatten)]
        output: Output,
    },
    #[command(flatten)]
    Admin(admin::Command),
    /// Serve the status page of a cluster's fleet on loopback, for a browser
    Page(admin::page::Args),
    /// Show the configuration, its schema or the flag reference
    #[command(subcommand)]
    Config(config::Action),
    /// Print this program's version
    Version(Output),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

fn command_line() -> clap::Command {
    config::extend(command_line::complete(Cli::command()))
}

fn main() -> ExitCode {
    let words: Vec<_> = std::env::args_os().collect();
    match config::parse(command_line(), &words)
        .and_then(|parsed| Ok((Cli::from_arg_matches(&parsed.matches)?, parsed)))
    {
        Ok((cli, parsed)) => command_line::finish(run(cli.command, parsed)),
        Err(error) => command_line::refuse(&error),
    }
}

async fn run(command: Command, parsed: Parsed) -> anyhow::Result<ExitCode> {
    // It takes the command line with it, which a server would otherwise keep for life.
    let configz = |parsed: Parsed| config::configz(&parsed.root, &parsed.matches);
    match command {
        #[cfg(feature = "dev")]
        Command::Dev(args) => dev::run(args).await,
        Command::Rbac(users) => Ok(users.print_rights(&FleetName::default(), &worker::built_in())?),
        Command::Config(action) => config::run(&action, &parsed),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command_line(), "bulkhead", &mut script);
            Ok(std::io::stdout().write_all(&script)?)
        }
        Command::Coordinator(mut args) => {
            args.serving.configz = configz(parsed);
            let _telemetry = telemetry::init("bulkhead-coordinator", &args.logs)?;
            Ok(bulkhead_coordinator::run(*args, shutdown::on_signal()?).await?)
        }
        Command::Worker(mut args) => {
            args.process.serving.configz = configz(parsed);
            let _telemetry = telemetry::init("bulkhead-worker", &args.process.logs)?;
            Ok(worker::run(*args, shutdown::on_signal()?).await?)
        }
        Command::Relay(mut args) => {
            args.serving.configz = configz(parsed);
            let _telemetry = telemetry::init("bulkhead-relay", &args.logs)?;
            Ok(bulkhead_relay::run(*args, shutdown::on_signal()?).await?)
        }
        Command::Certifier(args) => {
            let _telemetry = telemetry::init("bulkhead-certifier", &args.logs)?;
            Ok(bulkhead_certifier::run(args, shutdown::on_signal()?).await?)
        }
        Command::Page(args) => admin::page::run(args).await,
        Command::NodeAgent(mut args) => {
            args.serving.configz = configz(parsed);
            let _telemetry = telemetry::init("bulkhead-node-agent", &args.logs)?;
            Ok(bulkhead_cloud::agent::run(*args, shutdown::on_signal()?).await?)
        }
        Command::CheckProvider { args, output } => {
            // A closed pipe must not stop the clean-up.
            let show = move |verdict: &Verdict| drop(output.print_next(verdict, ToString::to_string));
            Ok(bulkhead_cloud::contract::run(*args, Box::new(show)).await?)
        }
        Command::Version(output) => {
            let version = env!("CARGO_PKG_VERSION");
            output.print(&serde_json::json!({"version": version}), |_| format!("bulkhead {version}"))
        }
        Command::Admin(command) => return admin::run(command).await,
    }?;
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_flag_is_also_a_variable() {
        command_line().debug_assert();
        for command in command_line().get_subcommands() {
            for (flag, long) in command
                .get_arguments()
                .filter(|flag| !flag.is_hide_set())
                .filter_map(|flag| Some((flag, flag.get_long()?)))
            {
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
    fn a_cluster_and_an_address_cannot_both_be_named() {
        let error =
            Cli::try_parse_from(["bulkhead", "pause", "--context=prod", "--coordinator=staging:7070"]);
        assert!(error.err().unwrap().to_string().contains("give either --coordinator or --context"));
    }

    #[test]
    fn a_missing_flag_is_named_on_one_line() {
        let error = Cli::try_parse_from(["bulkhead", "move", "cluster-a"]).err().unwrap();
        assert_eq!(
            command_line::usage_error(&error),
            "error: the following required arguments were not provided: --to <WORKER>"
        );
    }
}
