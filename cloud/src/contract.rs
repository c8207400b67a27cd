//! `bulkhead check-provider`: tests a provider against the rules in `provider.proto`.

use std::fmt::{self, Debug};

use bulkhead_proto::provider::{Ingress, InstanceState, LoadBalancerId, LoadBalancerSpec, Node, Port, Route};
use bulkhead_provider::{Provider, ProviderChoice, ProviderError, ProviderFlags, Reply};
use bulkhead_runtime::Grant;
use ipnet::IpNet;

use crate::SetupError;
use crate::remote::RemoteProvider;

const ADDRESS_TYPES: [&str; 5] = ["Hostname", "InternalIP", "ExternalIP", "InternalDNS", "ExternalDNS"];

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    /// A running machine that the provider knows. It becomes the target of a load balancer and a route, for a moment
    #[arg(long, value_name = "NAME")]
    node_name: String,
    /// An unused range outside the cluster's, to make a route for. Required if the provider has routes
    #[arg(long, value_name = "CIDR")]
    route_cidr: Option<IpNet>,
    /// Allow http:// to a provider that is not on loopback
    #[arg(long)]
    insecure: bool,
    #[command(flatten)]
    provider: ProviderFlags,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Setup(#[from] SetupError),
    #[error("cannot read the provider's capabilities")]
    Capabilities(#[source] ProviderError),
    #[error("the provider failed {0} of {1} checks")]
    Failed(usize, usize),
}

#[derive(serde::Serialize)]
pub struct Verdict<'a> {
    rule: &'a str,
    /// `None` if the provider keeps it.
    failure: Option<String>,
}

impl fmt::Display for Verdict<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.failure {
            None => write!(f, "ok    {}", self.rule),
            Some(failure) => write!(f, "FAIL  {}: {failure}", self.rule),
        }
    }
}

type Show = Box<dyn Fn(&Verdict<'_>) + Send + Sync>;

/// Shows the verdict on each rule. What it creates it deletes again, whatever else has failed.
pub async fn run(args: Args, show: Show) -> Result<(), Error> {
    let ProviderChoice::Url(url) = &args.provider.cloud_provider else {
        return Err(SetupError::NoUrlToCheck.into());
    };
    let connect = || RemoteProvider::new(url, &args.provider, args.insecure, None);
    // By the clock, so that a second run is later than the first.
    let epoch = jiff::Timestamp::now().as_millisecond().unsigned_abs();
    let grant = |epoch| Grant { shard: "contract-check".to_owned(), epoch };
    let mut check = Check {
        provider: connect()?,
        laggard: connect()?,
        owner: grant(epoch),
        former_owner: grant(epoch - 1),
        node: Node { name: args.node_name.clone(), ..Node::default() },
        name: format!("bulkhead-check-{:08x}", rand::random::<u32>()),
        rules: 0,
        failures: 0,
        show,
    };
    let offered = check.provider.capabilities(&check.owner).await.map_err(Error::Capabilities)?;
    if offered.routes && args.route_cidr.is_none() {
        return Err(SetupError::NoRouteCidr.into());
    }
    check.expect("it offers something", Ok(offered), |offered| {
        offered.instances || offered.load_balancers || offered.routes
    });
    if offered.instances {
        check.instances().await;
    }
    if let Some(destination) = args.route_cidr.filter(|_| offered.routes) {
        check.routes(destination.trunc()).await;
    }
    if offered.load_balancers {
        check.load_balancers().await;
    }
    if check.failures == 0 { Ok(()) } else { Err(Error::Failed(check.failures, check.rules)) }
}

struct Check {
    provider: RemoteProvider,
    /// Makes few calls, so their sequence numbers are those of calls that were overtaken.
    laggard: RemoteProvider,
    owner: Grant,
    former_owner: Grant,
    node: Node,
    /// Of things that do not exist yet.
    name: String,
    rules: usize,
    failures: usize,
    show: Show,
}

fn is_not_found<T>(reply: &Reply<T>) -> bool {
    matches!(reply, Err(ProviderError::NotFound(_)))
}

fn is_refused<T>(reply: &Reply<T>) -> bool {
    matches!(reply, Err(ProviderError::Superseded(_)))
}

impl Check {
    fn judge<T: Debug>(
        &mut self,
        rule: &str,
        reply: Reply<T>,
        is_right: impl FnOnce(&Reply<T>) -> bool,
    ) -> Option<T> {
        let holds = is_right(&reply);
        self.rules += 1;
        self.failures += usize::from(!holds);
        let failure = (!holds).then(|| match &reply {
            Ok(answer) => format!("it answered {answer:?}"),
            Err(error) => error.to_string(),
        });
        (self.show)(&Verdict { rule, failure });
        reply.ok()
    }

    fn expect<T: Debug>(
        &mut self,
        rule: &str,
        reply: Reply<T>,
        is_right: impl FnOnce(&T) -> bool,
    ) -> Option<T> {
        self.judge(rule, reply, |reply| reply.as_ref().is_ok_and(is_right))
    }

    async fn instances(&mut self) {
        let reply = self.provider.instance_metadata(&self.owner, self.node.clone()).await;
        let found = self.expect("a machine has a provider id and well-formed addresses", reply, |instance| {
            let mut addresses = instance.addresses.iter();
            !instance.provider_id.is_empty()
                && addresses.all(|it| {
                    ADDRESS_TYPES.contains(&it.r#type.as_str())
                        && (!it.r#type.ends_with("IP") || it.address.parse::<std::net::IpAddr>().is_ok())
                })
        });
        let reply = self.provider.instance_state(&self.owner, self.node.clone()).await;
        self.expect("the machine is running, by name", reply, |state| *state == InstanceState::Running);
        if let Some(instance) = found {
            (self.node.provider_id, self.node.addresses) = (instance.provider_id, instance.addresses);
            let reply = self.provider.instance_state(&self.owner, self.node.clone()).await;
            self.expect("the machine is running, by provider id", reply, |state| {
                *state == InstanceState::Running
            });
        }
        let stranger = Node { name: self.name.clone(), ..Node::default() };
        let reply = self.provider.instance_metadata(&self.owner, stranger.clone()).await;
        self.judge("a made-up machine's metadata is NOT_FOUND", reply, is_not_found);
        let reply = self.provider.instance_state(&self.owner, stranger).await;
        self.expect("a made-up machine is gone or unknown", reply, |state| {
            matches!(state, InstanceState::Gone | InstanceState::Unknown)
        });
    }

    async fn routes(&mut self, destination: IpNet) {
        let reply = self.routes_to(destination).await;
        if self
            .expect("the range has no route yet", reply, Vec::is_empty)
            .is_none_or(|routes| !routes.is_empty())
        {
            // It is somebody else's.
            return;
        }
        for rule in ["a route can be created", "creating it again succeeds"] {
            let reply =
                self.provider.create_route(&self.owner, destination.to_string(), self.node.clone()).await;
            self.judge(rule, reply, Result::is_ok);
        }
        let (reply, target) = (self.routes_to(destination).await, self.node.name.clone());
        let listed = self.expect(
            "it is listed once, with its node",
            reply,
            |routes| matches!(&routes[..], [route] if route.target_node == target && !route.blackhole),
        );
        if let Some(route) = listed.into_iter().flatten().next() {
            let reply = self.provider.delete_route(&self.former_owner, route.clone()).await;
            self.judge("a former owner cannot delete it", reply, is_refused);
            for rule in ["it can be deleted", "deleting it again succeeds"] {
                let reply = self.provider.delete_route(&self.owner, route.clone()).await;
                self.judge(rule, reply, Result::is_ok);
            }
        }
        let reply =
            self.provider.create_route(&self.former_owner, destination.to_string(), self.node.clone()).await;
        self.judge("a former owner cannot bring the route back", reply, is_refused);
        let reply = self.routes_to(destination).await;
        for left in self.expect("the route is gone", reply, Vec::is_empty).into_iter().flatten() {
            let reply = self.provider.delete_route(&self.owner, left).await;
            self.judge("what was left can be deleted", reply, Result::is_ok);
        }
    }

    async fn routes_to(&self, destination: IpNet) -> Reply<Vec<Route>> {
        let routes = self.provider.routes(&self.owner).await?;
        Ok(routes.into_iter().filter(|route| route.destination_cidr.parse() == Ok(destination)).collect())
    }

    async fn load_balancers(&mut self) {
        let id = LoadBalancerId {
            uid: self.name.clone(),
            namespace: "default".to_owned(),
            name: self.name.clone(),
        };
        let spec = LoadBalancerSpec {
            ports: vec![Port { protocol: "TCP".to_owned(), port: 80, node_port: 30080, ..Port::default() }],
            ip_families: vec!["IPv4".to_owned()],
            // Reserved for documentation, so that nobody is let in.
            source_ranges: vec!["192.0.2.0/24".to_owned()],
            external_traffic_policy: "Cluster".to_owned(),
            session_affinity: "None".to_owned(),
            ..LoadBalancerSpec::default()
        };
        let (owner, former_owner, nodes) =
            (self.owner.clone(), self.former_owner.clone(), vec![self.node.clone()]);
        let ensure = async |provider: &RemoteProvider, grant: &Grant| {
            provider.ensure_load_balancer(grant, id.clone(), spec.clone(), nodes.clone()).await
        };
        let update = async |provider: &RemoteProvider| {
            provider.update_load_balancer(&owner, id.clone(), spec.clone(), Vec::new()).await
        };
        let get = async |provider: &RemoteProvider| provider.load_balancer(&owner, id.clone()).await;
        let delete = async |provider: &RemoteProvider, grant: &Grant| {
            provider.delete_load_balancer(grant, id.clone()).await
        };
        let is_reachable = |ingress: &Ingress| {
            ingress.ip.parse::<std::net::IpAddr>().is_ok()
                || (ingress.ip.is_empty() && !ingress.hostname.is_empty())
        };

        self.judge("a new Service's load balancer is NOT_FOUND", get(&self.provider).await, is_not_found);
        self.judge("updating does not create it", update(&self.provider).await, is_not_found);
        let reply = ensure(&self.provider, &owner).await;
        let made = self.expect("it can be made, and has an address", reply, |ingress| {
            !ingress.is_empty() && ingress.iter().all(is_reachable)
        });
        let is_same = |ingress: &Vec<Ingress>| Some(ingress) == made.as_ref();
        self.expect("making it again gives the same address", ensure(&self.provider, &owner).await, is_same);
        self.judge("its nodes can be changed", update(&self.provider).await, Result::is_ok);
        self.judge(
            "a former owner cannot delete the load balancer",
            delete(&self.provider, &former_owner).await,
            is_refused,
        );
        self.expect("it still has that address", get(&self.provider).await, is_same);
        self.judge("the load balancer can be deleted", delete(&self.provider, &owner).await, Result::is_ok);
        self.judge(
            "a former owner cannot bring it back",
            ensure(&self.provider, &former_owner).await,
            is_refused,
        );
        self.judge("an overtaken call cannot bring it back", ensure(&self.laggard, &owner).await, is_refused);
        self.judge("the load balancer is gone", get(&self.provider).await, is_not_found);
        self.judge(
            "deleting the load balancer again succeeds",
            delete(&self.provider, &owner).await,
            Result::is_ok,
        );
    }
}
