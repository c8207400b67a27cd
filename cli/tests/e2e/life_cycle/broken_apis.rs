use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Pod};

use super::quota::{limit, uses};
use super::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario(a_dead_api_service_holds_a_namespace_until_it_is_removed).exclusive(),
        // Stock spends half a minute on such a kind each time that it starts.
        scenario(a_kind_that_cannot_be_listed_stops_nothing_else).exclusive().ours(),
        // Stock loses the dependent that it had not seen.
        scenario(an_api_that_is_down_costs_no_orphan_and_holds_no_other_owner)
            .exclusive()
            .only_in(Mode::Bulkhead),
    ]
}

async fn a_dead_api_service_holds_a_namespace_until_it_is_removed(cx: &Cx) -> Result<()> {
    let (doomed, group) = (cx.another_namespace("doomed").await?, format!("{}.example.com", cx.namespace()));
    doomed.create(config_map("settings")).await?;
    let service = json!({"namespace": cx.namespace(), "name": "missing"});
    let dead = json!({
        "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": format!("v1.{group}")},
        "spec": {"group": group, "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100, "service": service},
    });
    let dead = cx.create(dead).await?;
    cx.delete::<Namespace>(doomed.namespace()).await?;

    doomed.wait_until_gone::<ConfigMap>("settings").await?;
    let name = "NamespaceDeletionDiscoveryFailure";
    let stuck = cx.wait_for_condition::<Namespace>(doomed.namespace(), name, "True").await?;
    let failure = condition(&stuck, name).unwrap();
    let expected = format!(
        "Discovery failed for some groups, 1 failing: unable to retrieve the complete list of server APIs: \
         {group}/v1: stale GroupVersion discovery: {group}/v1"
    );
    ensure!(failure.reason == "DiscoveryFailed" && failure.message == expected, "{failure:?}");
    ensure!(field(&stuck, "/spec/finalizers") == json!(["kubernetes"]));

    cx.call(&cx.path_of(&dead).await?, Action::Delete(&json!({}))).await?;
    cx.wait_until_gone::<Namespace>(doomed.namespace()).await
}

async fn a_kind_that_cannot_be_listed_stops_nothing_else(cx: &Cx) -> Result<()> {
    let cats = Cats::define(cx).await?;
    let cat = cx.create(cats.named("tom")).await?;
    cx.create(config_map("toy").owned_by(&[reference(&cat)])).await?;
    let webhook = Mock::serve(cx.cluster(), async |_| (500, json!({})))?;
    let set_conversion = async |conversion: Value| {
        let versions = [Cats::version("v1", true), Cats::version("v2", false)];
        let patch = json!({"spec": {"versions": versions, "conversion": conversion}});
        cx.call(&cats.definition_path(), Action::MergePatch(&patch)).await
    };
    let settings = json!({"clientConfig": webhook.client_config(), "conversionReviewVersions": ["v1"]});
    set_conversion(json!({"strategy": "Webhook", "webhook": settings})).await?;
    eventually("the kind is broken", async || {
        let read = cx.call(&cx.path_of(&cat).await?.replace("/v1/", "/v2/"), Action::Get).await;
        ensure!(refused_with(&read) == Some(500), "{read:?}");
        Ok(())
    })
    .await?;

    limit(cx, "all", &json!({"pods": "3", cats.count_name(): "3"}), json!({})).await?;
    cx.create(deployment("web", 2)).await?;
    cx.ready_pods("web", 2).await?;
    cx.move_shard().await?;
    cx.delete_with::<Deployment>("web", policy("Foreground")).await?;
    cx.wait_until_gone::<Deployment>("web").await?;
    ensure!(cx.list::<ReplicaSet>("").await?.is_empty() && cx.list::<Pod>("").await?.is_empty());
    uses(cx, "all", json!({"pods": "0"})).await?;
    cx.get::<ConfigMap>("toy").await?;

    // Otherwise the definition could never be deleted.
    set_conversion(json!({"strategy": "None", "webhook": null})).await.map(drop)
}

async fn an_api_that_is_down_costs_no_orphan_and_holds_no_other_owner(cx: &Cx) -> Result<()> {
    // A worker that balancing brought in during the outage would have seen neither cat.
    let admin = &cx.fleet()?.admin;
    admin.run(&["pin", "namespace", cx.namespace(), "--to", "worker-0"]).await?;
    let cats = Cats::define(cx).await?;
    let cat_of = async |name: &str| {
        let owner = cx.create(config_map(name)).await?;
        cx.path_of(&cx.create(cats.named(name).owned_by(&[reference(&owner)])).await?).await
    };
    let (seen, witness) = (cat_of("seen").await?, cat_of("witness").await?);
    cx.delete::<ConfigMap>("witness").await?;
    eventually("the engine has seen both cats", async || {
        ensure!(refused_with(&cx.call(&witness, Action::Get).await) == Some(404));
        Ok(())
    })
    .await?;
    let lag = cx.hold_watch("cats")?;
    let unseen = cat_of("unseen").await?;

    // The group is handed to a server that does not exist, and its objects stay where they are.
    let registration = format!("/apis/apiregistration.k8s.io/v1/apiservices/v1.{}", cats.group);
    let hand_over = async |service: Value| {
        let labels =
            json!({"kube-aggregator.kubernetes.io/automanaged": service.is_null().then_some("true")});
        let patch = json!({"metadata": {"labels": labels}, "spec": {"service": service}});
        cx.call(&registration, Action::MergePatch(&patch)).await
    };
    hand_over(json!({"namespace": cx.namespace(), "name": "missing"})).await?;
    eventually("the API is down", async || {
        ensure!(refused_with(&cx.call(&seen, Action::Get).await) == Some(503));
        Ok(())
    })
    .await?;
    cx.delete_with::<ConfigMap>("seen", policy("Orphan")).await?;
    cx.delete_with::<ConfigMap>("unseen", policy("Orphan")).await?;
    let owners_in_the_outage = async {
        cx.wait_until_gone::<ConfigMap>("unseen").await?;
        cx.get::<ConfigMap>("seen").await.context("an owner did not wait for a dependent that was known")
    };
    let outcome = owners_in_the_outage.await;

    // Also after a failure, since no namespace can be deleted meanwhile.
    hand_over(Value::Null).await?;
    outcome?;
    lag.lift();
    admin.run(&["pin", "namespace", cx.namespace(), "--to", "worker-1"]).await?;
    for cat in [seen, unseen] {
        eventually("the cat lives on without an owner", async || {
            let cat = cx.call(&cat, Action::Get).await?;
            ensure!(cat["metadata"]["ownerReferences"].is_null(), "{cat}");
            Ok(())
        })
        .await?;
    }
    cx.wait_until_gone::<ConfigMap>("seen").await
}
