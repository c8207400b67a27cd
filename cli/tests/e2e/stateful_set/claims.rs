//! Claim templates, their retention, and claim protection.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim as Claim, Pod};
use kube::Resource;

use crate::harness::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario(claims_outlive_or_follow_their_pods_as_the_policy_says),
        scenario(retaining_again_saves_a_claim_that_has_no_pod),
        scenario(a_claim_whose_template_names_a_controller_is_not_scaled_away),
        scenario(a_rollout_waits_while_a_claim_keeps_a_member_from_being_made),
        scenario(a_deleted_claim_stays_until_its_pod_is_gone),
        scenario(a_claim_stays_for_a_pod_that_the_cache_has_not_seen).exclusive(),
    ]
}

fn claim_spec() -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}})
}

/// The scheduler would wait for the claims to be bound.
async fn placed<T: Edit>(cx: &Cx, workload: T) -> Result<T> {
    let node = cx.add_node(NodeSpec::new("node")).await?;
    Ok(cx.on_own_nodes(workload).pods(json!({"spec": {"nodeName": node}})))
}

async fn claims_outlive_or_follow_their_pods_as_the_policy_says(cx: &Cx) -> Result<()> {
    let template = json!({"metadata": {"name": "data", "annotations": {"a": "b"}}, "spec": claim_spec()});
    let set = placed(cx, stateful_set("web", 2).spec(json!({"volumeClaimTemplates": [template]}))).await?;
    let set = cx.create(set).await?;
    let pods = cx.ready_pods("web", 2).await?;
    ensure!(field(&pods[1], "/spec/volumes/0/persistentVolumeClaim/claimName") == "data-web-1");
    let claims = cx.list::<Claim>("app=web").await?;
    ensure!(names(&claims) == ["data-web-0", "data-web-1"]);
    ensure!(
        claims.iter().all(|claim| claim.owner_references().is_empty() && claim.annotations()["a"] == "b")
    );

    cx.scale::<StatefulSet>("web", 1).await?;
    cx.wait_until_gone::<Pod>("web-1").await?;
    let policy = json!({"whenDeleted": "Delete", "whenScaled": "Delete"});
    let spec = json!({"replicas": 2, "persistentVolumeClaimRetentionPolicy": policy});
    cx.patch::<StatefulSet>("web", json!({"spec": spec})).await?;
    let is_the_sets = |claim: &Claim| field(claim, "/metadata/ownerReferences/0/uid") == json!(set.uid());
    let owned =
        cx.wait_for_all("app=web", "belong to the set", |all: &[Claim]| all.iter().all(is_the_sets)).await?;
    ensure!(uids(&owned) == uids(&claims));

    // A claim goes with its pod, so that must be back first.
    cx.ready_pods("web", 2).await?;
    cx.scale::<StatefulSet>("web", 1).await?;
    cx.wait_until_gone::<Claim>("data-web-1").await?;
    ensure!(cx.get::<Claim>("data-web-0").await?.metadata.deletion_timestamp.is_none());
    cx.delete::<StatefulSet>("web").await?;
    cx.wait_until_gone::<Claim>("data-web-0").await
}

fn with_storage(set: StatefulSet, metadata: Value, policy: Value) -> StatefulSet {
    let template = json!({"metadata": metadata.with(json!({"name": "data"})), "spec": claim_spec()});
    set.spec(json!({"volumeClaimTemplates": [template], "persistentVolumeClaimRetentionPolicy": policy}))
}

async fn retaining_again_saves_a_claim_that_has_no_pod(cx: &Cx) -> Result<()> {
    cx.limit_pods(0).await?;
    cx.create(with_storage(stateful_set("db", 1), json!({}), json!({"whenDeleted": "Delete"}))).await?;
    cx.wait_for("data-db-0", "belongs to the set", |claim: &Claim| claim.owner_references().len() == 1)
        .await?;
    let policy = json!({"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain"}});
    cx.patch::<StatefulSet>("db", json!({"spec": policy})).await?;
    cx.wait_for("data-db-0", "has no owner", |claim: &Claim| claim.owner_references().is_empty()).await?;
    cx.delete::<StatefulSet>("db").await?;
    claims_stay(cx, &["data-db-0"]).await
}

async fn a_claim_whose_template_names_a_controller_is_not_scaled_away(cx: &Cx) -> Result<()> {
    let operator = cx.create(config_map("operator")).await?;
    let owners = json!({"ownerReferences": [operator.controller_owner_ref(&())]});
    let set =
        with_storage(stateful_set("db", 1), owners, json!({"whenDeleted": "Delete", "whenScaled": "Delete"}));
    cx.create(placed(cx, set).await?).await?;
    cx.ready_pods("db", 1).await?;
    cx.scale::<StatefulSet>("db", 0).await?;
    cx.wait_until_gone::<Pod>("db-0").await?;
    claims_stay(cx, &["data-db-0"]).await?;
    let claim = cx.get::<Claim>("data-db-0").await?;
    ensure!(claim.owner_references() == operator.controller_owner_ref(&()).as_slice());
    Ok(())
}

async fn a_rollout_waits_while_a_claim_keeps_a_member_from_being_made(cx: &Cx) -> Result<()> {
    let parallel = stateful_set("db", 2).spec(json!({"podManagementPolicy": "Parallel"}));
    let set = cx.create(placed(cx, with_storage(parallel, json!({}), json!({}))).await?).await?;
    let survivor = cx.ready_pods("db", 2).await?.remove(1);
    let hold = |finalizers: Value| json!({"metadata": {"finalizers": finalizers}});
    cx.merge::<Claim>("data-db-0", hold(json!(["example.com/hold"]))).await?;
    cx.delete::<Claim>("data-db-0").await?;
    cx.settle().await?;
    cx.delete::<Pod>("db-0").await?;
    cx.wait_for_event(&set, "FailedCreate").await?;

    cx.set_image::<StatefulSet>("db", "app:v2").await?;
    cx.wait_for_status::<StatefulSet>("db", json!({})).await?;
    cx.holds_for(Duration::from_secs(2), "the last member stays", async || {
        ensure!(uids(&cx.pods("db").await?) == survivor.uid().as_slice());
        Ok(())
    })
    .await?;
    cx.merge::<Claim>("data-db-0", hold(json!([]))).await?;
    cx.wait_for_status::<StatefulSet>("db", json!({"updatedReplicas": 2, "readyReplicas": 2})).await.map(drop)
}

fn user(name: &str, volumes: Value) -> Pod {
    pod(name, name).spec(json!({"volumes": volumes}))
}

fn mount(claim: &str) -> Value {
    json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}})
}

async fn claims_stay(cx: &Cx, expected: &[&str]) -> Result<()> {
    cx.stays("the claims are kept", async || {
        ensure!(names(&cx.list::<Claim>("").await?) == expected);
        Ok(())
    })
    .await
}

async fn a_deleted_claim_stays_until_its_pod_is_gone(cx: &Cx) -> Result<()> {
    let claim = |name| object::<Claim>(name, json!({"spec": claim_spec()}));
    cx.create(claim("used")).await?;
    cx.create(claim("wanted")).await?;
    cx.create(user("unscheduled", json!([mount("wanted")]))).await?;
    let scratch = json!({"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec()}}});
    let pod = cx.create(placed(cx, user("web", json!([mount("used"), scratch]))).await?).await?;
    // Whoever is first makes the ephemeral volume's claim.
    let made = cx.create(claim("web-scratch").owned_by(pod.controller_owner_ref(&()).as_slice())).await;
    ensure!(made.is_ok() || refused_with(&made) == Some(409), "{made:?}");

    for name in ["used", "web-scratch", "wanted"] {
        cx.delete::<Claim>(name).await?;
    }
    cx.wait_until_gone::<Claim>("wanted").await?;
    claims_stay(cx, &["used", "web-scratch"]).await?;
    cx.delete::<Pod>("web").await?;
    cx.wait_for_all("", "are gone", <[Claim]>::is_empty).await.map(drop)
}

async fn a_claim_stays_for_a_pod_that_the_cache_has_not_seen(cx: &Cx) -> Result<()> {
    cx.create(object::<Claim>("used", json!({"spec": claim_spec()}))).await?;
    let pod = placed(cx, user("web", json!([mount("used")]))).await?;
    let hold = cx.hold_watch("pods")?;
    cx.create(pod).await?;
    cx.delete::<Claim>("used").await?;
    claims_stay(cx, &["used"]).await?;
    hold.lift();
    cx.delete::<Pod>("web").await?;
    cx.wait_until_gone::<Claim>("used").await
}
