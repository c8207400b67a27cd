//! What the mock provider holds, and the contract's rules for changing it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use bulkhead_proto::provider::{
    Caller, CreateRouteRequest, DeleteRouteRequest, Done, EnsureLoadBalancerRequest, Ingress,
    InstanceMetadata, InstanceState, LoadBalancerRequest, LoadBalancerSpec, LoadBalancerStatus, NodeAddress,
    Route,
};
use tonic::Status;

#[derive(Clone, Debug, Default)]
pub struct Balancer {
    pub ip: String,
    pub spec: LoadBalancerSpec,
    pub nodes: Vec<String>,
    pub updates: usize,
}

#[derive(Default)]
pub struct Cloud {
    /// By node name. The state of any other is unknown.
    pub instances: BTreeMap<String, (InstanceState, InstanceMetadata)>,
    /// By the Service's UID.
    pub balancers: BTreeMap<String, Balancer>,
    /// By destination.
    pub routes: BTreeMap<String, Route>,
    /// Every load balancer's UID, and every route's destination and node, each time that it was made.
    pub made: Vec<String>,
    /// Nodes that no route can be made to.
    pub unroutable: BTreeSet<String>,
    pub last_caller: Caller,
    /// Calls that came after a later one.
    pub refusals: usize,
    /// Breaks the contract.
    pub takes_late_calls: bool,
    pub(super) marks: BTreeMap<String, (u64, u64)>,
}

impl Cloud {
    /// Adds a running machine, or gives it another address.
    pub fn run_machine(&mut self, name: &str, internal_ip: &str) {
        let metadata = InstanceMetadata {
            provider_id: format!("mock://{name}"),
            addresses: vec![NodeAddress { r#type: "InternalIP".into(), address: internal_ip.into() }],
            instance_type: "large".into(),
            zone: "north-1".into(),
            region: "north".into(),
            ..InstanceMetadata::default()
        };
        self.instances.insert(name.into(), (InstanceState::Running, metadata));
    }

    pub fn set_state(&mut self, name: &str, state: InstanceState) {
        self.instances.entry(name.into()).or_default().0 = state;
    }

    pub fn add_route(&mut self, destination: &str, node: &str, blackhole: bool) {
        let route = Route {
            name: format!("to-{node}"),
            destination_cidr: destination.into(),
            target_node: node.into(),
            blackhole,
        };
        self.routes.insert(destination.into(), route);
    }

    fn admit(&mut self, object: &str, caller: Option<Caller>) -> Result<(), Status> {
        let Caller { epoch, sequence, .. } = caller.unwrap_or_default();
        let mark = self.marks.entry(object.into()).or_default();
        if (epoch, sequence) < *mark && !self.takes_late_calls {
            self.refusals += 1;
            return Err(Status::aborted("a later call has been seen"));
        }
        *mark = (epoch, sequence);
        Ok(())
    }

    pub(super) fn status(&self, uid: &str) -> Result<LoadBalancerStatus, Status> {
        let balancer = self.balancers.get(uid).ok_or_else(|| Status::not_found("no such load balancer"))?;
        Ok(LoadBalancerStatus { ingress: vec![Ingress { ip: balancer.ip.clone(), ..Ingress::default() }] })
    }

    pub(super) fn ensure(
        &mut self,
        request: EnsureLoadBalancerRequest,
    ) -> Result<LoadBalancerStatus, Status> {
        let uid = request.id.unwrap_or_default().uid;
        self.admit(&uid, request.caller)?;
        let balancer = self.balancers.entry(uid.clone()).or_insert_with(|| {
            self.made.push(uid.clone());
            let [.., high, low] = self.made.len().to_be_bytes();
            Balancer { ip: Ipv4Addr::new(198, 19, high, low).to_string(), ..Balancer::default() }
        });
        balancer.spec = request.spec.unwrap_or_default();
        balancer.nodes = request.nodes.into_iter().map(|node| node.name).collect();
        self.status(&uid)
    }

    pub(super) fn update(&mut self, request: EnsureLoadBalancerRequest) -> Result<Done, Status> {
        let uid = request.id.unwrap_or_default().uid;
        self.admit(&uid, request.caller)?;
        let balancer =
            self.balancers.get_mut(&uid).ok_or_else(|| Status::not_found("no such load balancer"))?;
        balancer.nodes = request.nodes.into_iter().map(|node| node.name).collect();
        balancer.updates += 1;
        Ok(Done {})
    }

    pub(super) fn delete(&mut self, request: LoadBalancerRequest) -> Result<Done, Status> {
        let uid = request.id.unwrap_or_default().uid;
        self.admit(&uid, request.caller)?;
        self.balancers.remove(&uid);
        Ok(Done {})
    }

    pub(super) fn create_route(&mut self, request: CreateRouteRequest) -> Result<Done, Status> {
        let (destination, node) = (request.destination_cidr, request.target.unwrap_or_default().name);
        self.admit(&destination, request.caller)?;
        match self.routes.get(&destination) {
            _ if self.unroutable.contains(&node) => {
                return Err(Status::resource_exhausted("the route table is full"));
            }
            Some(route) if route.target_node != node => {
                return Err(Status::already_exists("it leads elsewhere"));
            }
            Some(_) => {}
            None => {
                self.made.push(format!("{destination} {node}"));
                self.add_route(&destination, &node, false);
            }
        }
        Ok(Done {})
    }

    pub(super) fn delete_route(&mut self, request: DeleteRouteRequest) -> Result<Done, Status> {
        let route = request.route.unwrap_or_default();
        self.admit(&route.destination_cidr, request.caller)?;
        self.routes
            .retain(|destination, held| (destination, &held.name) != (&route.destination_cidr, &route.name));
        Ok(Done {})
    }
}
