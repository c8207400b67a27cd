//! Publishes the apiserver's CA as a ClusterTrustBundle, which pods can project.

use aws_lc_rs::digest::{SHA256, digest};
use bulkhead_runtime::{Controller, Feature, Meta, Outcome, Plan, Query, Scope, Target, World, Write};
use serde::Deserialize;
use serde_json::json;

use super::{DUTY, SIGNERS};
use crate::common::served::{self, AnyVersion};

const BUNDLES: AnyVersion = AnyVersion { group: "certificates.k8s.io", plural: "clustertrustbundles" };
const SIGNER: &str = "kubernetes.io/kube-apiserver-serving";

#[derive(Deserialize)]
struct Bundle {
    metadata: Meta,
    spec: Spec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    trust_bundle: String,
}

pub fn bundle_publisher(root_ca: &str) -> Controller {
    let root_ca = root_ca.to_owned();
    let name = "kube-apiserver-serving-clustertrustbundle-publisher-controller";
    Controller::new(name, Scope::Duty(DUTY), move |_, world| publish(&root_ca, world))
        .account("kube-apiserver-serving-clustertrustbundle-publisher")
        .watches_every_kind(
            |kind, _| BUNDLES.is(kind),
            |kind, change, _, keys| {
                // There may be no bundle yet, but their API's registration is always there.
                let is_the_api =
                    kind.name == "APIService" && change.sides().any(|it| it.name.ends_with(BUNDLES.group));
                if is_the_api || BUNDLES.is(kind) {
                    keys.add("bundle");
                }
            },
        )
        .may_by_name(&["create", "delete", "patch"], BUNDLES.group, BUNDLES.plural)
        .may_only("attest", SIGNERS, None, Some(SIGNER))
}

fn publish(root_ca: &str, world: &World<'_>) -> Outcome {
    let mut plan = Plan::new();
    let served = BUNDLES.served(world).filter(|_| world.has(Feature::TrustBundles) && !root_ca.is_empty());
    let Some(kind) = served.map(|resource| resource.kind) else { return Ok(plan) };
    let of_signer =
        Query::get(kind.collection_path("")).parameter("fieldSelector", &format!("spec.signerName={SIGNER}"));
    let hash: String =
        digest(&SHA256, root_ca.as_bytes()).as_ref()[..12].iter().map(|byte| format!("{byte:02x}")).collect();
    let name = format!("{}:{hash}", SIGNER.replace('/', ":"));
    let (current, outdated): (Vec<Bundle>, _) =
        served::list(of_signer, world)?.into_iter().partition(|it: &Bundle| it.metadata.name == name);
    let spec = json!({"signerName": SIGNER, "trustBundle": root_ca});
    plan.write(match current.first() {
        None => Some(Write::create(kind, "", json!({"metadata": {"name": name}, "spec": spec}))),
        Some(bundle) if bundle.spec.trust_bundle == root_ca => None,
        Some(bundle) => Some(Write::patch(Target::new(kind, &bundle.metadata), json!({"spec": spec}))),
    });
    // Only once their successor is there.
    plan.in_parallel(outdated.iter().map(|bundle| Write::delete(Target::new(kind, &bundle.metadata))));
    Ok(plan)
}

#[cfg(test)]
mod tests {
    use bulkhead_runtime::Kind;
    use bulkhead_runtime::testing::Fixture;

    use super::*;

    #[test]
    fn a_new_ca_gets_a_new_bundle_before_the_old_one_goes() {
        let kind = Kind::cluster_scoped(BUNDLES.group, "v1", "ClusterTrustBundle", BUNDLES.plural);
        let list = format!(
            "{}?fieldSelector=spec.signerName%3Dkubernetes.io%2Fkube-apiserver-serving",
            kind.collection_path("")
        );
        let mut fixture = Fixture::new(bundle_publisher("abc"));
        fixture.serve(kind, &[], true).reconcile("bundle").assert_does_nothing();

        let old = json!({"metadata": {"name": "old"}, "spec": {"trustBundle": "other"}});
        let planned = fixture.on_release(37).answer(&list, Ok(json!({"items": [old]}))).reconcile("bundle");
        let create =
            "create clustertrustbundles kubernetes.io:kube-apiserver-serving:ba7816bf8f01cfea414140de";
        assert_eq!(planned.actions(), [create, "delete clustertrustbundles old"]);
        fixture
            .answer(&list, Ok(json!({"items": [planned.body(create)]})))
            .reconcile("bundle")
            .assert_does_nothing();
    }
}
