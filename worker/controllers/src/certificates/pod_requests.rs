//! Removes PodCertificateRequests, which a kubelet needs for moments only.

use bulkhead_runtime::{Controller, Feature, Outcome, Plan, Scope, Target, World, Write};
use jiff::SignedDuration;

use crate::common::expiry::when_due;
use crate::common::served::AnyVersion;

const REQUESTS: AnyVersion = AnyVersion { group: "certificates.k8s.io", plural: "podcertificaterequests" };
const KEPT: SignedDuration = SignedDuration::from_mins(15);

pub fn pod_request_cleaner() -> Controller {
    Controller::new("podcertificaterequest-cleaner-controller", Scope::Namespace, reconcile)
        .account("podcertificaterequestcleaner")
        .watches_every_kind(
            |kind, change| REQUESTS.is(kind) && change.alters(|request| &request.uid),
            |kind, change, _, keys| {
                change.new.filter(|_| REQUESTS.is(kind)).iter().for_each(|it| keys.add(&it.name))
            },
        )
        .may_by_name(&["delete"], REQUESTS.group, REQUESTS.plural)
}

fn reconcile(name: &str, world: &World<'_>) -> Outcome {
    let served = REQUESTS.served(world).filter(|_| world.has(Feature::PodCertificates));
    let found = served.and_then(|resource| Some((resource.kind, world.glimpse(resource.kind)?.get(name)?)));
    let Some((kind, request)) = found.filter(|(_, request)| !request.is_deleting()) else {
        return Ok(Plan::new());
    };
    Ok(when_due(request.created.checked_add(KEPT).ok(), Write::delete(Target::new(kind, request)), world))
}

#[cfg(test)]
mod tests {
    use bulkhead_runtime::Kind;
    use bulkhead_runtime::testing::{Fixture, ago};
    use serde_json::json;

    use super::*;

    #[test]
    fn a_request_goes_after_a_quarter_of_an_hour() {
        let kind = Kind::namespaced(REQUESTS.group, "v1", "PodCertificateRequest", REQUESTS.plural);
        let mut fixture = Fixture::new(pod_request_cleaner());
        fixture.on_release(37).serve(kind, &[], true);
        let planned = fixture
            .add_any(kind, json!({"metadata": {"name": "a", "creationTimestamp": ago(899)}}))
            .reconcile("a");
        assert_eq!((planned.writes, planned.wake_at), (vec![], Some(ago(-1))));
        fixture.now = ago(-1);
        assert_eq!(fixture.reconcile("a").actions(), ["delete podcertificaterequests a"]);
        fixture.on_release(36).reconcile("a").assert_does_nothing();
    }
}
