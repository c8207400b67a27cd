//! The flags of kube-controller-manager that mean nothing to a worker. They are accepted, so that a running manager's
//! command line can be pasted, unless passing one over would be unsafe.

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};

use self::Shape::{Switch, Value};

const HEADING: &str = "Accepted without effect";
const RETIRED_HEADING: &str = "Retired";
pub const INERT_HEADINGS: [&str; 2] = [HEADING, RETIRED_HEADING];

#[derive(Clone, Copy)]
enum Shape {
    Switch,
    Value,
}

const COORDINATORS: &str = "the coordinator holds the Lease, and takes this flag";
const DEPRECATED: &str = "it is deprecated, and does nothing in kube-controller-manager either";
const NO_ELECTION: &str = "a kube-controller-manager with --leader-elect=false holds no Lease and never gives way: \
    stop it, or turn its election on, before Bulkhead writes";
const NO_FRONT_PROXY: &str =
    "requests through a front proxy are not accepted; use a token or a client certificate";
const FOLLOWS_SERVER: &str = "the controllers follow the apiserver's version, or the one that it emulates";
const UNBUFFERED: &str = "every log line goes to standard error at once";
const FEW_METRICS: &str = "all metrics are always served, with few labels";

#[rustfmt::skip]
const INERT: &[(&str, Shape, &str)] = &[
    ("allow-metric-labels", Value, FEW_METRICS),
    ("allow-metric-labels-manifest", Value, FEW_METRICS),
    ("allow-untagged-cloud", Switch, DEPRECATED),
    ("authentication-tolerate-lookup-failure", Switch, "the client CA is looked up when it is needed, so a failure never stops the start"),
    ("cidr-allocator-type", Value, "only RangeAllocator exists; another is an error"),
    ("contention-profiling", Switch, "only CPU profiles exist"),
    ("controller-start-interval", Value, "each controller starts when its inputs are listed"),
    ("disabled-metrics", Value, FEW_METRICS),
    ("emulated-version", Value, FOLLOWS_SERVER),
    ("enable-hostpath-provisioner", Switch, "the hostPath provisioner, which is for one-node tests, is not built"),
    ("enable-leader-migration", Switch, "there is no leader migration; turning it on is an error"),
    ("external-cloud-volume-plugin", Value, "in-tree cloud volumes are served by their CSI drivers"),
    ("http2-max-streams-per-connection", Value, "the limit is 200"),
    ("leader-elect", Switch, COORDINATORS),
    ("leader-elect-lease-duration", Value, COORDINATORS),
    ("leader-elect-renew-deadline", Value, COORDINATORS),
    ("leader-elect-resource-lock", Value, COORDINATORS),
    ("leader-elect-resource-name", Value, "the coordinator takes this flag; here, another name than the default is an error"),
    ("leader-elect-resource-namespace", Value, "the coordinator takes this flag; here, another namespace than the default is an error"),
    ("leader-elect-retry-period", Value, COORDINATORS),
    ("leader-migration-config", Value, "there is no leader migration"),
    ("log-flush-frequency", Value, UNBUFFERED),
    ("log-json-info-buffer-size", Value, UNBUFFERED),
    ("log-json-split-stream", Switch, UNBUFFERED),
    ("log-text-info-buffer-size", Value, UNBUFFERED),
    ("log-text-split-stream", Switch, UNBUFFERED),
    ("min-compatibility-version", Value, FOLLOWS_SERVER),
    ("min-resync-period", Value, "caches are not replayed; a key that needs another look sets a timer"),
    ("node-sync-period", Value, DEPRECATED),
    ("permit-address-sharing", Switch, "SO_REUSEADDR is always set"),
    ("permit-port-sharing", Switch, "each process needs a port of its own"),
    ("requestheader-allowed-names", Value, NO_FRONT_PROXY),
    ("requestheader-client-ca-file", Value, NO_FRONT_PROXY),
    ("requestheader-extra-headers-prefix", Value, NO_FRONT_PROXY),
    ("requestheader-group-headers", Value, NO_FRONT_PROXY),
    ("requestheader-uid-headers", Value, NO_FRONT_PROXY),
    ("requestheader-username-headers", Value, NO_FRONT_PROXY),
    ("show-hidden-metrics-for-version", Value, FEW_METRICS),
    ("tls-sni-cert-key", Value, "one certificate serves every name"),
    ("use-service-account-credentials", Switch, "each controller always writes as its own account"),
    ("vmodule", Value, "RUST_LOG sets levels by module"),
];

/// Stock refuses these too.
const RETIRED: [(&str, &str); 5] = [
    ("address", "use --bind-address"),
    ("deleting-pods-burst", "use --node-eviction-rate and --secondary-node-eviction-rate"),
    ("deleting-pods-qps", "use --node-eviction-rate and --secondary-node-eviction-rate"),
    (
        "pod-eviction-timeout",
        "set tolerationSeconds on pods, or the apiserver's --default-unreachable-toleration-seconds and --default-not-ready-toleration-seconds",
    ),
    ("port", "use --secure-port, or --insecure with --http-listen"),
];

/// Those that were given, with their values.
#[derive(Clone, Debug, Default)]
pub struct StockFlags(Vec<(&'static str, String)>);

fn is_true(value: &str) -> bool {
    bulkhead_support::flags::boolean(value.trim()) == Ok(true)
}

/// A flag of stock's that it would be unsafe to ignore.
#[derive(Debug, thiserror::Error)]
pub enum Unsupported {
    #[error("--cidr-allocator-type: only RangeAllocator exists")]
    CidrAllocator,
    #[error(
        "--enable-leader-migration is not supported, and without it two managers could run one controller"
    )]
    LeaderMigration,
    #[error("--{0} belongs to the coordinator; given only here, it would leave two managers at work")]
    LeaseFlag(&'static str),
}

impl StockFlags {
    pub fn check(&self) -> Result<(), Unsupported> {
        let problem = self.0.iter().find_map(|(flag, value)| match (*flag, value.as_str()) {
            ("cidr-allocator-type", kind) if kind != "RangeAllocator" => Some(Unsupported::CidrAllocator),
            ("enable-leader-migration", on) if is_true(on) => Some(Unsupported::LeaderMigration),
            ("leader-elect-resource-name", "kube-controller-manager")
            | ("leader-elect-resource-namespace", "kube-system") => None,
            ("leader-elect-resource-name" | "leader-elect-resource-namespace", _) => {
                Some(Unsupported::LeaseFlag(flag))
            }
            _ => None,
        });
        problem.map_or(Ok(()), Err)
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let given = INERT.iter().filter(|(flag, ..)| self.0.iter().any(|(given, _)| given == flag));
        given.map(|(flag, _, why)| format!("--{flag} has no effect: {why}")).chain(self.election_warning())
    }

    /// The flag was probably pasted from a manager that is still running.
    pub fn election_warning(&self) -> Option<String> {
        let (_, on) = self.0.iter().rfind(|(flag, _)| *flag == "leader-elect")?;
        (!is_true(on)).then(|| NO_ELECTION.to_owned())
    }

    /// Leaves out the flags that the coordinator takes.
    pub fn without_election(mut self) -> Self {
        self.0.retain(|(flag, _)| !flag.starts_with("leader-elect"));
        self
    }
}

impl Args for StockFlags {
    fn augment_args(command: Command) -> Command {
        let inert = INERT.iter().map(|(name, shape, why)| {
            let flag = Arg::new(name)
                .long(name)
                .help(why)
                .help_heading(HEADING)
                .hide_short_help(true)
                .action(clap::ArgAction::Append);
            match shape {
                Switch => flag
                    .value_name("BOOL")
                    .num_args(0..=1)
                    .require_equals(true)
                    .default_missing_value("true")
                    .value_parser(|text: &str| {
                        bulkhead_support::flags::boolean(text).map(|on| on.to_string())
                    }),
                Value => flag.value_name("VALUE"),
            }
        });
        let retired = RETIRED.map(|(name, instead)| {
            let refuse =
                move |_: &str| Err::<String, _>(format!("Kubernetes has retired this flag; {instead}"));
            Arg::new(name)
                .long(name)
                .value_name("VALUE")
                .help(instead)
                .help_heading(RETIRED_HEADING)
                .hide(true)
                .value_parser(refuse)
        });
        command.args(inert).args(retired)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for StockFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let values = |flag| {
            matches
                .get_raw(flag)
                .into_iter()
                .flatten()
                .map(move |value| (flag, value.to_string_lossy().into_owned()))
        };
        Ok(Self(INERT.iter().flat_map(|(flag, ..)| values(*flag)).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.extend(Self::from_arg_matches(matches)?.0);
        Ok(())
    }
}
