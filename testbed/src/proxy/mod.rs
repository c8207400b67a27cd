//! A proxy between the engines and the apiserver, which injects faults and records writes.

mod call;
mod events;
mod fault;
mod forward;
mod relay;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tokio_rustls::TlsAcceptor;

pub use self::call::{Call, Verb, Write};
pub use self::events::Events;
pub use self::fault::{Calls, Effect, Fault};
use self::forward::Forwarder;
use crate::api::{self, Action};
use crate::{ApiServer, Link, Pki, User};

pub struct Proxy {
    forwarder: Arc<Forwarder>,
    /// Each client has its own port, which tells clients apart whatever credentials they use.
    links: Mutex<HashMap<String, Arc<Link>>>,
    tls: TlsAcceptor,
    admin: kube::Client,
}

impl Proxy {
    /// `detours` has the URL of another apiserver for some clients.
    pub(crate) fn new(apiserver: &ApiServer, detours: HashMap<String, String>, pki: &Pki) -> Result<Self> {
        let http =
            apiserver.http_client()?.redirect(reqwest::redirect::Policy::none()).http1_only().build()?;
        let forwarder = Forwarder {
            url: apiserver.url(),
            detours,
            http,
            rules: Default::default(),
            writes: Mutex::default(),
        };
        Ok(Self {
            forwarder: Arc::new(forwarder),
            links: Mutex::default(),
            tls: pki.loopback_tls(),
            admin: apiserver.admin().clone(),
        })
    }

    pub(crate) fn open(&self, client: &str, user: User) -> Result<Arc<Link>> {
        let mut links = self.links.lock();
        if !links.contains_key(client) {
            let (forwarder, name) = (self.forwarder.clone(), Arc::<str>::from(client));
            let handle = move |request| forwarder.clone().handle(name.clone(), user, request);
            links.insert(client.into(), Arc::new(Link::https(self.tls.clone(), handle)?));
        }
        Ok(links[client].clone())
    }

    /// A client's way to the apiserver, to cut or freeze.
    pub fn link(&self, client: &str) -> Result<Arc<Link>> {
        self.links.lock().get(client).cloned().with_context(|| format!("the proxy has no client {client}"))
    }

    pub fn inject(&self, calls: Calls, effect: Effect) -> Fault {
        Fault::inject(&self.forwarder.rules, calls, effect)
    }

    /// Saves the list at `path`, such as `/apis/apps/v1/replicasets`, as it is now. Lists of that
    /// resource that accept any age then get it, as from an apiserver whose cache is behind.
    pub async fn serve_stale_lists(&self, path: &str) -> Result<Fault> {
        let list = api::call(&self.admin, path, Action::Get).await?;
        let resource = path.rsplit('/').next().unwrap_or(path);
        Ok(self.inject(Calls::of(Verb::List, resource), Effect::StaleList(Arc::new(list))))
    }

    /// Lifts every fault and restores every link.
    pub fn clear(&self) {
        self.forwarder.rules.send_modify(Vec::clear);
        self.links.lock().values().for_each(|link| link.restore());
    }

    /// The writes so far that `keep` accepts, in the order in which they finished.
    pub fn writes(&self, keep: impl Fn(&Write) -> bool) -> Vec<Write> {
        self.forwarder.writes.lock().iter().filter(|write| keep(write)).cloned().collect()
    }
}
