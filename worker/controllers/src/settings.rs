//! The controllers' flags, under stock's names.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use bulkhead_provider::{Cloud, ProviderFlags};
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};

use crate::choice::Choice;
use crate::digests::Digests;
use crate::family_flags::FamilyFlags;
use crate::registry::REGISTRY;

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Controllers")]
pub struct Settings {
    /// The controllers to run: `*` for those that are on by default, `NAME` to add one, `-NAME` to leave one out
    #[arg(long, value_name = "LIST", value_delimiter = ',', allow_hyphen_values = true, default_value = "*")]
    pub(crate) controllers: Vec<Choice>,

    #[command(flatten)]
    pub(crate) concurrency: Concurrency,

    // Before the flags that it reads, since parsing those takes their values away.
    #[command(flatten)]
    digests: Digests,

    #[command(flatten)]
    pub(crate) families: FamilyFlags,
}

/// Flags that are valid one by one, but do not fit together.
#[derive(Debug, thiserror::Error)]
pub enum BadSettings {
    #[error(
        "--controllers names {0}, which needs a feature gate that is off by default; Bulkhead does not have it"
    )]
    Gated(&'static str),
    #[error("--controllers names {0}, which has no counterpart in Bulkhead")]
    NoCounterpart(&'static str),
    #[error(transparent)]
    Scheduler(#[from] bulkhead_scheduler::NoSuchProfile),
    #[error(transparent)]
    Signing(#[from] crate::certificates::BadSigningFlags),
    #[error(transparent)]
    Cidrs(#[from] crate::nodes::cidrs::BadCidrFlags),
}

impl Settings {
    /// Gives the CA bundle to publish if `--root-ca-file` names none.
    pub fn set_own_root_ca(&mut self, bundle: String, is_in_pod: bool) {
        let accounts = &mut self.families.accounts;
        (accounts.own_root_ca, accounts.is_in_pod) = (bundle, is_in_pod);
        self.digests.set("root-ca-file", accounts.root_ca());
    }

    pub fn warning(&self) -> Option<String> {
        let idle = Vec::from_iter(self.families.gates.split().1.into_keys());
        (!idle.is_empty()).then(|| {
            format!("--feature-gates has no effect for {}: no controller here follows them", idle.join(", "))
        })
    }

    pub fn digests(&self) -> Digests {
        self.digests.clone()
    }

    pub fn provider_flags(&self) -> &ProviderFlags {
        &self.families.cloud.provider
    }

    /// `--concurrent-service-syncs`.
    pub fn load_balancer_concurrency(&self) -> Option<NonZeroUsize> {
        self.concurrency.0.get(crate::cloud::LOAD_BALANCERS).copied()
    }

    /// Turns the cloud controllers on.
    pub fn set_cloud(&mut self, cloud: Cloud) {
        self.families.cloud.connected = Some(cloud);
    }

    pub fn check(&self) -> Result<(), BadSettings> {
        self.check_choices()?;
        self.families.scheduler.check()?;
        self.families.signing.check()?;
        self.families.cidrs.pools()?;
        Ok(())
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
