//! Load balancers that a provider makes.
//!
//! The finalizer is stored before the first call and removed after the last, and calls rest on a live read of the
//! Service. What the provider has been told is only remembered: after a move it is told again, which changes nothing.

use std::sync::Arc;
use std::time::Duration;

use bulkhead_proto::provider::{self as api, LoadBalancerId, LoadBalancerSpec};
use bulkhead_provider::{Provider, ProviderError, Reply};
use bulkhead_runtime::{Event, Halt, Memory, Outcome, Plan, Version, World};

use super::backends::{self, Fingerprint};
use super::service::{Ingress, Service};
use super::steps::{deleting, ensured, ensuring, hold, let_go, publish, sync_failed};
use crate::cloud::provider::ask;
use crate::cloud::retry::NextCall;

/// Changes to nodes within this time reach each load balancer in one call.
const BATCH_PERIOD: Duration = Duration::from_secs(1);
/// How often the provider is asked whether a load balancer is still as it was left.
const CHECK_PERIOD: Duration = Duration::from_secs(300);

/// One Service's load balancer, which may exist at the provider.
#[derive(Clone)]
pub struct Record {
    id: LoadBalancerId,
    /// The Service as it was last read live. The rest of the record holds for that version.
    version: Version,
    /// The last that was sent; `None` once it is being deleted.
    spec: Option<LoadBalancerSpec>,
    /// Set if the provider has confirmed `spec`.
    built: Option<Built>,
    next: NextCall,
}

#[derive(Clone)]
struct Built {
    ingress: Vec<Ingress>,
    /// `None` while an update is owed.
    nodes: Option<Fingerprint>,
}

pub fn reconcile(
    name: &str,
    world: &World<'_>,
    provider: &Arc<dyn Provider>,
    memory: &mut Memory<Record>,
) -> Outcome {
    let (cached, record) = (world.get::<Service>(name), memory.last().map(Arc::unwrap_or_clone));
    let mut pass = Pass { world, provider, plan: Plan::new() };
    let record = match (cached, record) {
        (Some(service), Some(mut record))
            if service.meta.version == record.version && !record.next.is_due(world.now()) =>
        {
            pass.keep_up(service, &mut record);
            Some(record)
        }
        (_, None)
            if !cached.is_some_and(|service| service.wants_load_balancer() || service.needs_clean_up()) =>
        {
            None
        }
        // An earlier owner may have cleaned up after a Service that the cache still shows.
        (_, record) => pass.sync(world.live::<Service>(name)?.as_ref(), record)?,
    };
    if let Some(record) = record {
        pass.plan.wake_at(record.next.at);
        memory.keep(record);
    }
    Ok(pass.plan)
}

struct Pass<'a> {
    world: &'a World<'a>,
    provider: &'a Arc<dyn Provider>,
    plan: Plan,
}

impl Pass<'_> {
    fn sync(
        &mut self,
        service: Option<&Service>,
        mut record: Option<Record>,
    ) -> Result<Option<Record>, Halt> {
        let is_wanted = |record: &Record| {
            service
                .is_some_and(|it| it.id() == record.id && (it.wants_load_balancer() || it.needs_clean_up()))
        };
        // Somebody has taken the finalizer off, or given the Service a class.
        if let Some(orphan) = record.take_if(|record| !is_wanted(record))
            && let Some(left) = self.delete(None, orphan)?
        {
            return Ok(Some(left));
        }
        let Some(service) = service else { return Ok(None) };
        let new = || Record {
            id: service.id(),
            version: Version::default(),
            spec: None,
            built: None,
            next: NextCall::default(),
        };
        let mut record = Record { version: service.meta.version, ..record.unwrap_or_else(new) };
        if service.needs_clean_up() {
            return self.delete(Some(service), record);
        }
        if !service.wants_load_balancer() {
            return Ok(None);
        }
        if let Some(finalizer) = hold(service) {
            // Without a record, a failure here is retried by the queue.
            match ask(self.world, self.provider, "capabilities", |provider, grant| async move {
                provider.capabilities(&grant).await
            })? {
                Ok(offered) if offered.load_balancers => self.plan.write(finalizer),
                Ok(_) => self.plan.wake_at(self.next_check(&record).at),
                Err(error) => self.fail(Some(sync_failed(service, "ensure", &error)), &mut record, &error),
            }
            return Ok(None);
        }
        match service.load_balancer_spec() {
            Ok(spec) => self.provide(service, spec, &mut record)?,
            Err(cause) => {
                record.built = None;
                self.fail(Some(sync_failed(service, "ensure", &cause)), &mut record, &cause);
            }
        }
        Ok(Some(record))
    }

    fn provide(
        &mut self,
        service: &Service,
        spec: LoadBalancerSpec,
        record: &mut Record,
    ) -> Result<(), Halt> {
        let is_edited = record.spec.as_ref() != Some(&spec);
        if !is_edited && !record.next.is_due(self.world.now()) {
            self.keep_up(service, record);
            return Ok(());
        }
        let outcome = match record.built.as_ref().filter(|_| !is_edited) {
            Some(Built { nodes: None, .. }) => self.update(service, spec.clone(), record)?,
            Some(_) => self.check(record)?,
            None => return self.ensure(service, spec, record),
        };
        match outcome {
            Ok(()) => {
                record.next = self.next_check(record);
                self.keep_up(service, record);
            }
            Err(ProviderError::NotFound(_)) => return self.ensure(service, spec, record),
            Err(error) => {
                let is_update = record.built.as_ref().is_some_and(|built| built.nodes.is_none());
                let message = format!("Error updating load balancer with new hosts: {error}");
                self.fail(
                    is_update.then(|| Event::warning(service, "UpdateLoadBalancerFailed", message).once()),
                    record,
                    &error,
                );
            }
        }
        Ok(())
    }

    /// What needs no call: the status, and noticing that the nodes have changed.
    fn keep_up(&mut self, service: &Service, record: &mut Record) {
        let Some(built) = &mut record.built else { return };
        publish(&mut self.plan, service, &built.ingress);
        if built.nodes.take_if(|told| *told != backends::fingerprint(self.world)).is_some() {
            record.next = NextCall::after(self.world.now(), BATCH_PERIOD);
        }
    }

    fn ensure(&mut self, service: &Service, spec: LoadBalancerSpec, record: &mut Record) -> Result<(), Halt> {
        // Telling the provider again after a move is no news to the Service's owner.
        let is_news = record.spec.is_some() || service.ingress().is_empty();
        if is_news && record.spec.as_ref() != Some(&spec) {
            self.plan.event(if record.spec.is_some() { ensuring(service) } else { ensuring(service).once() });
        }
        (record.spec, record.built) = (Some(spec.clone()), None);
        let (id, nodes, told) =
            (service.id(), backends::described(self.world), backends::fingerprint(self.world));
        if nodes.is_empty() {
            self.plan.event(
                Event::warning(
                    service,
                    "UnAvailableLoadBalancer",
                    "There are no available nodes for LoadBalancer",
                )
                .once(),
            );
        }
        let reply = ask(self.world, self.provider, "ensure", move |provider, grant| async move {
            provider.ensure_load_balancer(&grant, id, spec, nodes).await.map(|ingress| (ingress, told))
        })?;
        match reply {
            Ok((ingress, told)) => {
                let ingress = stored(ingress);
                if ingress == service.ingress() && is_news {
                    self.plan.event(if ingress.is_empty() {
                        ensured(service).once()
                    } else {
                        ensured(service)
                    });
                }
                (record.built, record.next) =
                    (Some(Built { ingress, nodes: Some(told) }), self.next_check(record));
                self.keep_up(service, record);
            }
            Err(ProviderError::Unsupported) => record.next = self.next_check(record),
            Err(error) => self.fail(Some(sync_failed(service, "ensure", &error)), record, &error),
        }
        Ok(())
    }

    fn update(
        &mut self,
        service: &Service,
        spec: LoadBalancerSpec,
        record: &mut Record,
    ) -> Result<Reply<()>, Halt> {
        let (id, nodes, told) =
            (service.id(), backends::described(self.world), backends::fingerprint(self.world));
        let reply = ask(self.world, self.provider, "update", move |provider, grant| async move {
            provider.update_load_balancer(&grant, id, spec, nodes).await.map(|()| told)
        })?;
        Ok(reply.map(|told| {
            record.built.iter_mut().for_each(|built| built.nodes = Some(told));
            self.plan.event(Event::normal(
                service,
                "UpdatedLoadBalancer",
                "Updated load balancer with new hosts",
            ));
        }))
    }

    fn check(&self, record: &mut Record) -> Result<Reply<()>, Halt> {
        let id = record.id.clone();
        let reply = ask(self.world, self.provider, "get", |provider, grant| async move {
            provider.load_balancer(&grant, id).await
        })?;
        Ok(reply
            .map(|ingress| record.built.iter_mut().for_each(|built| built.ingress = stored(ingress.clone()))))
    }

    /// Returns the record while the load balancer may still exist. It is deleted even if it seems not to, since
    /// that is what makes the provider refuse an Ensure that is still on its way.
    fn delete(&mut self, service: Option<&Service>, mut record: Record) -> Result<Option<Record>, Halt> {
        let was_in_use = record.spec.take().is_some();
        record.built = None;
        if was_in_use || !record.next.is_retry() {
            record.next = NextCall::default();
        } else if !record.next.is_due(self.world.now()) {
            return Ok(Some(record));
        }
        let id = record.id.clone();
        self.world.next_call_deletes();
        let reply =
            ask(self.world, self.provider, &format!("delete {}", id.uid), |provider, grant| async move {
                provider.delete_load_balancer(&grant, id).await
            })?;
        if let Some(service) =
            service.filter(|_| !record.next.is_retry() && reply != Err(ProviderError::Unsupported))
        {
            self.plan.event(deleting(service));
        }
        match (reply, service) {
            (Ok(()), Some(service)) => {
                self.plan.write(service.set_ingress(&[]));
                self.plan.write(let_go(service));
            }
            (Ok(()), None) => {}
            // The finalizer is some other controller's.
            (Err(ProviderError::Unsupported), _) => {
                self.plan.wake_at(service.map(|_| self.next_check(&record).at))
            }
            (Err(error), _) => {
                self.fail(service.map(|service| sync_failed(service, "delete", &error)), &mut record, &error);
                return Ok(Some(record));
            }
        }
        Ok(None)
    }

    fn fail(&mut self, event: Option<Event>, record: &mut Record, cause: &dyn std::fmt::Display) {
        event.into_iter().for_each(|event| self.plan.event(event));
        record.next = record.next.after_failure(self.world.now());
        self.plan.fail_afterwards(cause.to_string());
    }

    fn next_check(&self, record: &Record) -> NextCall {
        NextCall::in_turn(&record.id.uid, self.world.now(), CHECK_PERIOD)
    }
}

fn stored(ingress: Vec<api::Ingress>) -> Vec<Ingress> {
    ingress.into_iter().map(Ingress::from).collect()
}
