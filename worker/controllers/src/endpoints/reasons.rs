//! Why a pod gets none of a Service's traffic.

use bulkhead_runtime::{Reason, View, World};
use bulkhead_views::service::TargetPort;
use bulkhead_views::{Pod, Service};

use super::backends::{is_listable, number_in};
use crate::common::waiting::some_of;

pub fn of_service(service: &Service, world: &World<'_>) {
    let Some(selector) = service.selector() else {
        return world.explain(|| {
            Reason::note(service, "NoSelector", "has no selector, so others keep its endpoints")
        });
    };
    let mut pods = world.selected::<Pod>(selector);
    pods.retain(|pod| pod.is_active());
    let left_out: Vec<_> = pods.iter().filter_map(|pod| Some((*pod, obstacle(service, pod)?))).collect();
    world.explain(|| match left_out.first() {
        _ if pods.is_empty() => Some(Reason::cause(
            service,
            "NoPods",
            format!("has no endpoints: no running pod has the labels {selector}"),
        )),
        Some((first, why)) => {
            let (served, all) = (pods.len() - left_out.len(), pods.len());
            let text = format!(
                "sends traffic to {served} of its {all} pods, and not to {}, which {why}",
                first.meta.name
            );
            Some(
                Reason::cause(service, "MissingEndpoints", text)
                    .awaiting(left_out.iter().map(|(pod, _)| *pod)),
            )
        }
        None => None,
    });
}

pub fn of_pod(pod: &Pod, world: &World<'_>) {
    let services = world.selecting::<Service>(&pod.meta.labels);
    for service in services.iter().filter(|_| pod.is_active()) {
        let text = |why| format!("gets no traffic from Service {}, since it {why}", service.meta.name);
        world.explain(|| obstacle(service, pod).map(|why| Reason::symptom(pod, "NotAnEndpoint", text(why))));
    }
    let wish = |service: &Service| Some(format!("{} wants {}", service.meta.name, service.selector()?));
    let wishes = some_of(world.all::<Service>().into_iter().filter_map(wish));
    let text = format!("is selected by no Service: {wishes}");
    world.explain(|| {
        (services.is_empty() && !wishes.is_empty()).then(|| Reason::note(pod, "NoService", text))
    });
}

fn obstacle(service: &Service, pod: &Pod) -> Option<String> {
    let lacks_port = service.spec.ports.iter().find_map(|port| match &port.target_port {
        Some(TargetPort::Named(name)) if number_in(pod, port).is_none() => Some(name),
        _ => None,
    });
    match lacks_port {
        _ if !is_listable(pod) => Some("has no address yet".to_owned()),
        _ if !pod.is_ready() && !service.spec.publish_not_ready_addresses => Some("is not ready".to_owned()),
        port => port.map(|name| format!("has no port named {name}")),
    }
}
