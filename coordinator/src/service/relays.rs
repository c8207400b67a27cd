//! Takes relays into the directory, from which workers learn of them.

use std::net::SocketAddr;

use bulkhead_proto::worker as pb;
use bulkhead_protocol::check_worker_name;
use bulkhead_serve::address;
use kube::Client;
use parking_lot::Mutex;
use tonic::Status;

use crate::namespaces;
use crate::replica::Replica;
use crate::store::format::RelayRecord;

/// Every worker keeps a connection to each.
const MOST_RELAYS: usize = 16;
const LONGEST_TEXT: usize = 300;

pub struct RelayDesk {
    client: Client,
    /// The UID of the namespace kube-system, once it has been read.
    cluster: Mutex<String>,
}

impl RelayDesk {
    pub fn new(client: Client) -> Self {
        Self { client, cluster: Mutex::default() }
    }

    pub async fn admit(
        &self,
        replica: &Replica,
        relay: pb::AnnounceRequest,
        caller: Option<SocketAddr>,
    ) -> Result<pb::AnnounceResponse, Status> {
        let pb::AnnounceRequest { name, address, cluster, workers, collections, problem, stopping } = relay;
        check_worker_name(&name).map_err(|error| Status::invalid_argument(format!("bad --name: {error}")))?;
        let address = reachable(&address, caller)
            .ok_or_else(|| Status::invalid_argument("--advertise is not an address such as 10.0.0.1:7072"))?;
        let state = replica.state().ok_or_else(|| Status::unavailable("etcd is out of reach"))?;
        if state.relays.len() >= MOST_RELAYS && !state.relays.contains_key(&address) {
            return Err(Status::resource_exhausted(format!("the fleet has {MOST_RELAYS} relays already")));
        }
        self.check_cluster(&cluster).await?;
        let problem = problem.map(|problem| problem.chars().take(LONGEST_TEXT).collect());
        let record = RelayRecord { name, workers, collections, problem, is_stopped: stopping };
        replica.store.keep_relay(&address, &record, replica.shard_lease).await?;
        Ok(pb::AnnounceResponse { lease_ms: replica.shard_lease.as_millis().try_into().unwrap_or(u32::MAX) })
    }

    /// Workers would take another cluster's objects for their own.
    async fn check_cluster(&self, theirs: &str) -> Result<(), Status> {
        if theirs.is_empty() || *self.cluster.lock() == theirs {
            return Ok(());
        }
        let ours = namespaces::uid_of(&self.client, "kube-system").await;
        let ours = ours
            .map_err(|error| Status::unavailable(format!("cannot tell which cluster this is: {error}")))?
            .unwrap_or_default();
        if ours != theirs {
            return Err(Status::invalid_argument(
                "its kubeconfig is for another cluster than the coordinator's",
            ));
        }
        *self.cluster.lock() = ours;
        Ok(())
    }
}

fn reachable(advertised: &str, caller: Option<SocketAddr>) -> Option<String> {
    let endpoint = address::endpoint(advertised).ok().filter(|_| advertised.len() <= LONGEST_TEXT)?;
    let authority = endpoint.uri().authority()?.as_str();
    Some(match authority.parse::<SocketAddr>() {
        Ok(any) if any.ip().is_unspecified() => {
            SocketAddr::new(caller?.ip().to_canonical(), any.port()).to_string()
        }
        _ => authority.to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unspecified_host_is_the_callers() {
        let from = |advertised, caller: &str| reachable(advertised, caller.parse().ok());
        assert_eq!(from("0.0.0.0:7072", "10.1.2.3:5000").unwrap(), "10.1.2.3:7072");
        assert_eq!(from("[::]:7072", "[::ffff:10.1.2.3]:5000").unwrap(), "10.1.2.3:7072");
        assert_eq!(from("https://relay.example:7072", "10.1.2.3:5000").unwrap(), "relay.example:7072");
        assert_eq!([from("relay", "10.1.2.3:5000"), from("0.0.0.0:7072", "")], [None, None]);
    }
}
