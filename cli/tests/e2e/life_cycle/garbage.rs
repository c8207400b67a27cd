use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::core::v1::{ConfigMap, Pod, ReplicationController};
use k8s_openapi::api::rbac::v1::{ClusterRole, Role};

use super::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario(background_deletion_takes_the_dependents),
        scenario(orphan_deletion_keeps_the_dependents),
        scenario(foreground_deletion_waits_for_all_that_have_no_other_owner),
        scenario(a_ring_goes_when_one_member_is_deleted),
        scenario(cluster_scoped_owners_wait_for_dependents_in_every_shard),
        scenario(wrong_references_cost_only_the_dependents_of_absent_owners),
        scenario(misspelt_references_are_orphaned_but_not_collected).slow(),
        scenario(a_dependent_that_cannot_be_patched_holds_its_orphaning_owner),
        scenario(a_lagging_cache_costs_no_dependent).ours().exclusive(),
    ]
}

/// A ReplicationController `old` and a Deployment `new`, each with a pod, which are then deleted.
async fn delete_workloads(cx: &Cx, propagation: &str) -> Result<Vec<Pod>> {
    cx.create(replication_controller("old", 1)).await?;
    cx.create(deployment("new", 1)).await?;
    let pods = [cx.ready_pods("new", 1).await?, cx.ready_pods("old", 1).await?].concat();
    cx.delete_with::<ReplicationController>("old", policy(propagation)).await?;
    cx.delete_with::<Deployment>("new", policy(propagation)).await?;
    cx.wait_until_gone::<ReplicationController>("old").await?;
    cx.wait_until_gone::<Deployment>("new").await?;
    Ok(pods)
}

async fn background_deletion_takes_the_dependents(cx: &Cx) -> Result<()> {
    delete_workloads(cx, "Background").await?;
    cx.wait_for_all::<ReplicaSet>("", "are gone", <[_]>::is_empty).await?;
    cx.wait_for_all::<Pod>("", "are gone", <[_]>::is_empty).await.map(drop)
}

async fn orphan_deletion_keeps_the_dependents(cx: &Cx) -> Result<()> {
    let pods = delete_workloads(cx, "Orphan").await?;
    cx.stays("the dependents live on without owners", async || {
        let (new, old, sets) =
            (cx.pods("new").await?, cx.pods("old").await?, cx.list::<ReplicaSet>("").await?);
        ensure!([uids(&new), uids(&old)].concat() == uids(&pods) && sets.len() == 1);
        ensure!(old[0].owner_references().is_empty() && sets[0].owner_references().is_empty());
        Ok(())
    })
    .await
}

async fn foreground_deletion_waits_for_all_that_have_no_other_owner(cx: &Cx) -> Result<()> {
    let controller = cx.create(replication_controller("old", 2).steer(Steer::HoldTermination)).await?;
    let root = cx.create(config_map("root")).await?;
    cx.create(deployment("new", 1).steer(Steer::HoldTermination).owned_by(&[reference(&root)])).await?;
    let keeper = reference(&cx.create(config_map("keeper")).await?);
    let (pods, grandchild) = (cx.ready_pods("old", 2).await?, cx.ready_pods("new", 1).await?.remove(0));
    let (shared, sole) = (pods[0].name_any(), pods[1].name_any());
    cx.patch::<Pod>(&shared, json!({"metadata": {"ownerReferences": [keeper]}})).await?;
    // Stock must have seen the references before it is asked to follow them.
    cx.settle().await?;

    cx.delete_with::<ReplicationController>(&controller.name_any(), policy("Foreground")).await?;
    cx.delete_with::<ConfigMap>("root", policy("Foreground")).await?;
    cx.wait_for::<Pod>(&sole, "is terminating", is_deleting).await?;
    cx.wait_for::<Pod>(&grandchild.name_any(), "is terminating", is_deleting).await?;
    cx.stays("the owners wait", async || {
        cx.get::<ReplicationController>("old").await?;
        cx.get::<ConfigMap>("root").await.map(drop)
    })
    .await?;

    cx.kubelets().release(&pods[1]).await?;
    cx.kubelets().release(&grandchild).await?;
    cx.wait_until_gone::<ReplicationController>("old").await?;
    cx.wait_until_gone::<ConfigMap>("root").await?;
    let left = cx.list::<Pod>("").await?;
    ensure!(names(&left) == [shared] && !is_deleting(&left[0]) && left[0].owner_references() == [keeper]);
    cx.kubelets().release(&pods[0]).await
}

async fn a_ring_goes_when_one_member_is_deleted(cx: &Cx) -> Result<()> {
    let first = cx.create(pod("a", "ring")).await?;
    let second = cx.create(pod("b", "ring").owned_by(&[reference(&first)])).await?;
    let third = cx.create(pod("c", "ring").owned_by(&[reference(&second)])).await?;
    cx.merge::<Pod>("a", json!({"metadata": {"ownerReferences": [reference(&third)]}})).await?;
    cx.delete_with::<Pod>("a", policy("Foreground")).await?;
    cx.wait_for_all::<Pod>("", "are gone", <[_]>::is_empty).await.map(drop)
}

async fn cluster_scoped_owners_wait_for_dependents_in_every_shard(cx: &Cx) -> Result<()> {
    let homes = [cx.clone(), cx.another_namespace("far").await?, cx.another_namespace("other").await?];
    let policies = ["Background", "Foreground", "Orphan"];
    let role = |name: &str| cx.unique(&name.to_lowercase());
    for propagation in policies {
        let owner = [reference(&cx.create(object::<ClusterRole>(&role(propagation), json!({}))).await?)];
        cx.create(object::<ClusterRole>(&format!("{}-child", role(propagation)), json!({})).owned_by(&owner))
            .await?;
        for home in &homes {
            home.create(config_map(&propagation.to_lowercase()).owned_by(&owner)).await?;
        }
    }
    homes[2].merge::<ConfigMap>("foreground", held()).await?;
    cx.settle().await?;
    for propagation in policies {
        cx.delete_with::<ClusterRole>(&role(propagation), policy(propagation)).await?;
    }

    cx.wait_until_gone::<ClusterRole>(&role("orphan")).await?;
    ensure!(cx.get::<ClusterRole>(&role("orphan-child")).await?.owner_references().is_empty());
    for home in &homes {
        ensure!(home.get::<ConfigMap>("orphan").await?.owner_references().is_empty());
        home.wait_until_gone::<ConfigMap>("background").await?;
    }
    cx.wait_until_gone::<ClusterRole>(&role("background-child")).await?;
    cx.wait_until_gone::<ClusterRole>(&role("foreground-child")).await?;
    homes[2].wait_for::<ConfigMap>("foreground", "is being deleted", is_deleting).await?;
    cx.stays("the owner waits", async || cx.get::<ClusterRole>(&role("foreground")).await.map(drop)).await?;

    let_go::<ConfigMap>(&homes[2], "foreground").await?;
    cx.wait_until_gone::<ClusterRole>(&role("foreground")).await?;
    for home in &homes {
        ensure!(home.find::<ConfigMap>("foreground").await?.is_none());
    }
    Ok(())
}

async fn wrong_references_cost_only_the_dependents_of_absent_owners(cx: &Cx) -> Result<()> {
    let elsewhere = cx.another_namespace("far").await?;
    let living = reference(&cx.create(config_map("owner")).await?);
    let dead = OwnerReference { uid: cx.unique("dead"), ..living.clone() };
    let unknown =
        OwnerReference { api_version: "no.such/v1".into(), uid: cx.unique("unknown"), ..living.clone() };
    cx.create(config_map("of-the-unknown").owned_by(&[unknown])).await?;
    cx.create(config_map("of-both").owned_by(&[dead.clone(), living.clone()])).await?;
    cx.create(config_map("of-the-dead").owned_by(&[dead])).await?;
    let only_living = [living];
    let stranger = elsewhere.create(config_map("stranger").owned_by(&only_living)).await?;
    let role = cx.create(object::<ClusterRole>(&cx.unique("role"), json!({})).owned_by(&only_living)).await?;

    cx.wait_until_gone::<ConfigMap>("of-the-dead").await?;
    elsewhere.wait_until_gone::<ConfigMap>("stranger").await?;
    let has_one_owner = |map: &ConfigMap| map.owner_references() == only_living;
    cx.wait_for("of-both", "has only its living owner", has_one_owner).await?;
    cx.wait_for_event(&role, "OwnerRefInvalidNamespace").await?;
    let event = elsewhere.wait_for_event(&stranger, "OwnerRefInvalidNamespace").await?;
    let (namespace, uid) = (elsewhere.namespace(), &only_living[0].uid);
    let expected = format!(
        "ownerRef [v1/ConfigMap, namespace: {namespace}, name: owner, uid: {uid}] does not exist in namespace {namespace:?}"
    );
    ensure!(event.message == Some(expected), "{event:?}");
    ensure!(field(&event, "/source/component") == "garbage-collector-controller", "{event:?}");
    cx.stays("the others are kept", async || {
        cx.get::<ConfigMap>("of-the-unknown").await?;
        cx.get::<ClusterRole>(&role.name_any()).await.map(drop)
    })
    .await
}

async fn misspelt_references_are_orphaned_but_not_collected(cx: &Cx) -> Result<()> {
    const RESOLVABLE: &str = "lower";
    let spellings = [
        (RESOLVABLE, "apps/v1", "deployment"),
        ("extensions", "extensions/v1beta1", "Deployment"),
        ("core", "v1", "Deployment"),
        ("beta", "apps/v1beta2", "Deployment"),
        ("upper", "apps/v1", "DEPLOYMENT"),
    ];
    let policies = [("orphan", "Orphan"), ("background", "Background"), ("foreground", "Foreground")];
    for (owner, _) in policies {
        let right = reference(&cx.create(deployment(owner, 0)).await?);
        cx.wait_for_status::<Deployment>(owner, json!({})).await?;
        for (name, version, kind) in spellings {
            let misspelt = OwnerReference { api_version: version.into(), kind: kind.into(), ..right.clone() };
            cx.create(config_map(&format!("{owner}-{name}")).owned_by(&[misspelt])).await?;
        }
        // This one can be looked up, and shows that there is no such owner.
        let misnamed = OwnerReference { name: "nobody".into(), ..right };
        cx.create(config_map(&format!("{owner}-misnamed")).owned_by(&[misnamed])).await?;
        cx.wait_until_gone::<ConfigMap>(&format!("{owner}-misnamed")).await?;
    }
    for (owner, propagation) in policies {
        cx.delete_with::<Deployment>(owner, policy(propagation)).await?;
    }

    cx.wait_until_gone::<Deployment>("orphan").await?;
    cx.wait_until_gone::<ConfigMap>(&format!("background-{RESOLVABLE}")).await?;
    cx.wait_until_gone::<ConfigMap>(&format!("foreground-{RESOLVABLE}")).await?;
    let unresolvable = || spellings.iter().map(|(name, ..)| *name).filter(|name| *name != RESOLVABLE);
    cx.stays("the others are kept, and hold the owner that waits for them", async || {
        for (name, ..) in spellings {
            ensure!(cx.get::<ConfigMap>(&format!("orphan-{name}")).await?.owner_references().is_empty());
        }
        for name in unresolvable() {
            cx.get::<ConfigMap>(&format!("background-{name}")).await?;
            cx.get::<ConfigMap>(&format!("foreground-{name}")).await?;
        }
        cx.get::<Deployment>("foreground").await.map(drop)
    })
    .await?;

    for name in unresolvable() {
        cx.delete::<ConfigMap>(&format!("foreground-{name}")).await?;
    }
    cx.wait_until_gone::<Deployment>("foreground").await
}

async fn a_dependent_that_cannot_be_patched_holds_its_orphaning_owner(cx: &Cx) -> Result<()> {
    let owner = cx.create(config_map("owner")).await?;
    cx.create(object::<Role>("dependent", json!({})).owned_by(&[reference(&owner)])).await?;
    cx.settle().await?;
    let unlistable = cx.inject(Calls::of(Verb::List, "roles"), Effect::Fail(503))?;
    let unwritable = cx.inject(Calls::writes("roles"), Effect::Fail(503))?;
    cx.delete_with::<ConfigMap>("owner", policy("Orphan")).await?;
    unwritable.until_hit().await?;
    let waits = async || cx.get::<ConfigMap>("owner").await.map(drop);
    cx.holds_for(Duration::from_secs(2), "the owner waits", waits).await?;

    unlistable.lift();
    unwritable.lift();
    cx.wait_until_gone::<ConfigMap>("owner").await?;
    ensure!(cx.get::<Role>("dependent").await?.owner_references().is_empty());
    Ok(())
}

async fn a_lagging_cache_costs_no_dependent(cx: &Cx) -> Result<()> {
    let lag = cx.hold_watch("pods")?;
    let unseen_owner = cx.create(pod("owner", "owner")).await?;
    cx.create(config_map("dependent").owned_by(&[reference(&unseen_owner)])).await?;
    let owner = cx.create(config_map("owner")).await?;
    cx.create(pod("dependent", "dependent").owned_by(&[reference(&owner)])).await?;
    cx.delete_with::<ConfigMap>("owner", policy("Orphan")).await?;
    cx.settle().await?;
    lag.lift();

    cx.wait_until_gone::<ConfigMap>("owner").await?;
    let orphan = cx.get::<Pod>("dependent").await?;
    ensure!(orphan.owner_references().is_empty() && !is_deleting(&orphan));
    cx.get::<ConfigMap>("dependent").await.map(drop)
}
