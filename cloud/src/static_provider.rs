//! The built-in provider, for bare metal: machines from an inventory, and load balancer addresses from pools.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use bulkhead_proto::provider::{Capabilities, InstanceMetadata, InstanceState, Node, NodeAddress};
use bulkhead_provider::{Cloud, Pools, Provider, ProviderError, ProviderFlags, Reply};
use bulkhead_runtime::Grant;
use bulkhead_support::files;
use parking_lot::Mutex;
use serde::Deserialize;

use crate::SetupError;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    pools: Pools,
    /// By node name.
    instances: BTreeMap<String, Instance>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Instance {
    #[serde(rename = "providerID")]
    provider_id: Option<String>,
    state: State,
    #[serde(rename = "internalIPs")]
    internal_ips: Vec<IpAddr>,
    #[serde(rename = "externalIPs")]
    external_ips: Vec<IpAddr>,
    instance_type: String,
    zone: String,
    region: String,
    labels: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
enum State {
    #[default]
    Running,
    ShutDown,
    Gone,
}

pub fn open(flags: &ProviderFlags) -> Result<Cloud, SetupError> {
    let path = flags.config_file().ok_or(SetupError::NoConfig)?;
    let inventory = Inventory { path: path.into(), last_read: Mutex::default() };
    let pools = inventory.current()?.pools.clone();
    Ok(Cloud { provider: Arc::new(inventory), pools: (!pools.is_empty()).then_some(pools) })
}

/// The file is read again whenever it has changed.
#[derive(Debug)]
struct Inventory {
    path: PathBuf,
    last_read: Mutex<Option<(Stamp, Arc<Config>)>>,
}

type Stamp = Option<(SystemTime, u64)>;

fn stamp(path: &Path) -> Stamp {
    let file = std::fs::metadata(path).ok()?;
    Some((file.modified().ok()?, file.len()))
}

impl Inventory {
    fn current(&self) -> Result<Arc<Config>, SetupError> {
        let (now, mut last_read) = (stamp(&self.path), self.last_read.lock());
        if let Some((_, config)) = last_read.as_ref().filter(|(then, _)| now.is_some() && now == *then) {
            return Ok(config.clone());
        }
        let config: Config = files::read_yaml(&self.path)
            .map_err(|source| SetupError::Config { path: self.path.clone(), source })?;
        Ok(last_read.insert((now, config.into())).1.clone())
    }

    /// An entry that is missing may be a slip of the pen, so it never means that the machine is gone.
    fn look_up<T>(&self, node: &Node, read: impl FnOnce(&Instance, String) -> T) -> Reply<T> {
        let config = self.current().map_err(|error| ProviderError::Failed(error.to_string()))?;
        if config.instances.is_empty() {
            return Err(ProviderError::Unsupported);
        }
        let Node { name, provider_id, .. } = node;
        let instance = config
            .instances
            .get(name)
            .ok_or_else(|| ProviderError::NotFound(format!("the inventory has no machine {name}")))?;
        match &instance.provider_id {
            Some(listed) if !provider_id.is_empty() && listed != provider_id => {
                Err(ProviderError::NotFound(format!("the inventory's {name} is {listed}, not {provider_id}")))
            }
            listed => Ok(read(instance, listed.clone().unwrap_or_else(|| format!("static://{name}")))),
        }
    }
}

#[async_trait]
impl Provider for Inventory {
    async fn capabilities(&self, _: &Grant) -> Reply<Capabilities> {
        let config = self.current().map_err(|error| ProviderError::Failed(error.to_string()))?;
        Ok(Capabilities { instances: !config.instances.is_empty(), ..Capabilities::default() })
    }

    async fn instance_state(&self, _: &Grant, node: Node) -> Reply<InstanceState> {
        self.look_up(&node, |instance, _| match instance.state {
            State::Running => InstanceState::Running,
            State::ShutDown => InstanceState::ShutDown,
            State::Gone => InstanceState::Gone,
        })
    }

    async fn instance_metadata(&self, _: &Grant, node: Node) -> Reply<InstanceMetadata> {
        self.look_up(&node, |instance, provider_id| {
            let lists = [("InternalIP", &instance.internal_ips), ("ExternalIP", &instance.external_ips)];
            let addresses = lists.into_iter().flat_map(|(kind, ips)| {
                ips.iter().map(move |ip| NodeAddress { r#type: kind.to_owned(), address: ip.to_string() })
            });
            InstanceMetadata {
                provider_id,
                addresses: addresses.collect(),
                instance_type: instance.instance_type.clone(),
                zone: instance.zone.clone(),
                region: instance.region.clone(),
                labels: instance.labels.clone(),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};

    use super::*;

    fn open_with(flags: &[&str]) -> Result<Option<Cloud>, String> {
        let command = ProviderFlags::augment_args(Command::new("").no_binary_name(true));
        let matches = command.try_get_matches_from(flags).map_err(|error| error.to_string())?;
        crate::open(&ProviderFlags::from_arg_matches(&matches).unwrap(), false, None)
            .map_err(|error| error.to_string())
    }

    fn load(file: &Path, text: &str) -> Result<Cloud, String> {
        std::fs::write(file, text).unwrap();
        open_with(&["--cloud-provider=static", &format!("--cloud-config={}", file.display())])
            .map(Option::unwrap)
    }

    #[tokio::test]
    async fn only_an_entry_that_says_so_makes_a_machine_gone() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let cloud = load(
            file.path(),
            "\u{feff}instances:\r\n  a: {}\r\n  b: {state: gone, providerID: 'metal://2'}\r\n",
        )
        .unwrap();
        let state = async |name: &str, provider_id: &str| {
            let node = Node { name: name.into(), provider_id: provider_id.into(), ..Node::default() };
            cloud.provider.instance_state(&Grant::default(), node).await
        };
        assert!(cloud.pools.is_none());
        assert_eq!(state("a", "").await, Ok(InstanceState::Running));
        assert_eq!(state("b", "metal://2").await, Ok(InstanceState::Gone));
        assert!(matches!(state("b", "metal://3").await, Err(ProviderError::NotFound(_))));
        assert!(matches!(state("c", "").await, Err(ProviderError::NotFound(_))));

        std::fs::write(&file, "instances: {a: {state: shutDown}}").unwrap();
        assert_eq!(state("a", "").await, Ok(InstanceState::ShutDown));
        std::fs::write(&file, "instances: {a: ").unwrap();
        assert!(matches!(state("a", "").await, Err(ProviderError::Failed(_))));
    }

    #[test]
    fn a_bad_file_is_refused_with_its_cause() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for (text, cause) in [
            ("pool: []", "unknown field"),
            ("pools: [10.0.0.0/24, 10.0.0.7]", "overlap"),
            ("instances: {a: {internalIPs: [ten]}}", "IP address"),
            ("instances: {a: {state: off}}", "shutDown"),
            ("instances: {a: {}, a: {}}", "duplicate"),
        ] {
            let error = load(file.path(), text).unwrap_err();
            assert!(
                error.contains("--cloud-config") && error.contains(cause) && !error.contains('\n'),
                "{error}"
            );
        }
    }

    #[test]
    fn flags_that_lead_to_no_usable_provider_say_why() {
        for off in ["--cloud-provider=", "--cloud-provider=external"] {
            assert!(open_with(&[off, "--cloud-config=absent"]).unwrap().is_none());
        }
        for (provider, cause) in [
            ("static", "needs --cloud-config"),
            ("azure", "no cloud is built in"),
            ("http://provider.invalid", "loopback"),
            ("https://provider.invalid", "--cloud-provider-ca-file"),
        ] {
            let error = open_with(&[&format!("--cloud-provider={provider}")]).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
