//! The controllers' flags, under stock's names. Each family declares its own.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};

use crate::registry::REGISTRY;
use crate::selection::Choice;

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Controllers")]
pub struct Settings {
    /// The controllers to run: `*` for those that are on by default, `NAME` to add one, `-NAME` to leave one out
    #[arg(long, value_name = "LIST", value_delimiter = ',', allow_hyphen_values = true, default_value = "*")]
    pub(crate) controllers: Vec<Choice>,

    #[command(flatten)]
    pub(crate) concurrency: Concurrency,

    #[command(flatten)]
    pub(crate) accounts: crate::accounts::AccountFlags,

    #[command(flatten)]
    pub(crate) autoscaler: crate::autoscaling::AutoscalerFlags,

    #[command(flatten)]
    pub(crate) endpoints: crate::endpoints::EndpointFlags,

    #[command(flatten)]
    pub(crate) nodes: crate::nodes::NodeFlags,

    #[command(flatten)]
    pub(crate) cidrs: crate::nodes::cidrs::CidrFlags,
    #[command(flatten)]
    pub(crate) cloud: crate::cloud::CloudFlags,

    #[command(flatten)]
    pub(crate) garbage: crate::garbage::GarbageFlags,

    #[command(flatten)]
    pub(crate) namespaces: crate::namespaces::NamespaceFlags,

    #[command(flatten)]
    pub(crate) quota: crate::quota::QuotaFlags,

    #[command(flatten)]
    pub(crate) storage: crate::storage::StorageFlags,

    #[command(flatten)]
    pub(crate) scheduler: crate::scheduler::SchedulerFlags,
    #[command(flatten)]
    pub(crate) signing: crate::certificates::SigningFlags,
}

impl Settings {
    /// Gives the CA bundle to publish if `--root-ca-file` names none.
    pub fn set_own_root_ca(&mut self, bundle: String) {
        self.accounts.own_root_ca = bundle;
    }

    /// Refuses flags that are valid one by one, but do not fit together.
    pub fn check(&self) -> Result<(), String> {
        self.check_choices()?;
        self.scheduler.check()?;
        self.signing.check()?;
        self.cidrs.pools().map(drop)
    }

    /// As if these flags, and no variables, had been given.
    pub fn parse<'a>(flags: impl IntoIterator<Item = &'a str>) -> Result<Self, clap::Error> {
        let command = Self::augment_args(Command::new("worker").no_binary_name(true));
        Self::from_arg_matches(&command.try_get_matches_from(flags)?)
    }
}

/// The `--concurrent-*-syncs` flags that were given, by controller.
#[derive(Clone, Debug)]
pub(crate) struct Concurrency(pub BTreeMap<&'static str, NonZeroUsize>);

fn concurrency_flags() -> impl Iterator<Item = (&'static str, &'static str)> {
    REGISTRY.iter().filter_map(|entry| Some((entry.name, entry.concurrency_flag?)))
}

impl Args for Concurrency {
    fn augment_args(command: Command) -> Command {
        command.args(concurrency_flags().map(|(controller, flag)| {
            let help = format!("How many keys {controller} works on at once [default: 64]");
            Arg::new(flag)
                .long(flag)
                .value_name("N")
                .value_parser(clap::value_parser!(NonZeroUsize))
                .help(help)
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Concurrency {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(
            concurrency_flags()
                .filter_map(|(controller, flag)| Some((controller, *matches.get_one(flag)?)))
                .collect(),
        ))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.extend(Self::from_arg_matches(matches)?.0);
        Ok(())
    }
}
