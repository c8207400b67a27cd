//! Which claim gets which volume.

use k8s_openapi::api::storage::v1::{StorageClass, VolumeAttributesClass};

use super::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario(a_claim_gets_the_best_fit_that_its_selector_and_mode_allow),
        scenario(a_reserved_volume_waits_for_its_claim),
        scenario(a_provisioner_is_asked_once_a_pod_has_a_node),
        scenario(an_ephemeral_volume_lives_as_long_as_its_pod),
        scenario(a_larger_request_is_left_to_the_resizer),
        scenario(an_attributes_class_stays_while_a_claim_names_it).since(34),
        scenario(a_classless_claim_gets_a_later_default).exclusive().not_in(Mode::Moving),
        scenario(two_claims_race_for_one_volume_across_a_crash).exclusive().not_in(Mode::Moving),
    ]
}

fn class(cx: &Cx) -> StorageClass {
    object(cx.namespace(), json!({"provisioner": cx.namespace()}))
}

async fn a_claim_gets_the_best_fit_that_its_selector_and_mode_allow(cx: &Cx) -> Result<()> {
    let volumes = [
        volume(cx, "small", "500Mi"),
        volume(cx, "shared", "1Gi").spec(json!({"accessModes": ["ReadWriteOnce", "ReadWriteMany"]})),
        volume(cx, "block", "1Gi").spec(json!({"volumeMode": "Block"})),
        volume(cx, "fit", "2Gi"),
        volume(cx, "large", "5Gi").with(json!({"metadata": {"labels": {"tier": "gold"}}})),
    ];
    for volume in volumes {
        wait_for_phase::<Volume>(cx, &cx.create(volume).await?.name_any(), "Available").await?;
    }
    let wishes = [
        ("large", json!({"selector": {"matchLabels": {"tier": "gold"}}})),
        ("fit", json!({})),
        ("block", json!({"volumeMode": "Block"})),
    ];
    for (name, wish) in wishes {
        cx.create(claim(cx, name).spec(wish)).await?;
        ensure!(volume_of(cx, name).await? == cx.unique(name));
    }
    let bound = cx.wait_for_status::<Claim>("fit", json!({"capacity": {"storage": "2Gi"}})).await?;
    ensure!(bound.annotations()["pv.kubernetes.io/bind-completed"] == "yes");
    Ok(())
}

async fn a_reserved_volume_waits_for_its_claim(cx: &Cx) -> Result<()> {
    let reserved =
        volume(cx, "disk", "1Gi").spec(json!({"claimRef": {"namespace": cx.namespace(), "name": "owner"}}));
    let name = cx.create(reserved).await?.name_any();
    let rival = cx.create(claim(cx, "rival").spec(json!({"volumeName": name}))).await?;
    cx.wait_for_event(&rival, "FailedBinding").await?;
    cx.create(claim(cx, "owner")).await?;
    ensure!(volume_of(cx, "owner").await? == name);
    ensure!(field(&cx.get::<Claim>("rival").await?, "/status/phase") == "Pending");
    Ok(())
}

async fn a_provisioner_is_asked_once_a_pod_has_a_node(cx: &Cx) -> Result<()> {
    let _driver = start_driver(cx);
    cx.create(class(cx).with(json!({"volumeBindingMode": "WaitForFirstConsumer"}))).await?;
    let pending = cx.create(claim(cx, "data")).await?;
    cx.wait_for_event(&pending, "WaitForFirstConsumer").await?;
    cx.create(user("web", "data")).await?;
    let volume = volume_of(cx, "data").await?;
    cx.ready_pods("web", 1).await?;

    cx.delete::<Pod>("web").await?;
    cx.delete::<Claim>("data").await?;
    cx.wait_until_gone::<Volume>(&volume).await
}

async fn an_ephemeral_volume_lives_as_long_as_its_pod(cx: &Cx) -> Result<()> {
    let _driver = start_driver(cx);
    cx.create(class(cx)).await?;
    let scratch = json!({"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": claim(cx, "").spec}}});
    cx.create(pod("web", "web").spec(json!({"volumes": [scratch]}))).await?;
    let volume = volume_of(cx, "web-tmp").await?;
    cx.delete::<Pod>("web").await?;
    cx.wait_until_gone::<Claim>("web-tmp").await?;
    cx.wait_until_gone::<Volume>(&volume).await
}

async fn a_larger_request_is_left_to_the_resizer(cx: &Cx) -> Result<()> {
    cx.create(class(cx).with(json!({"allowVolumeExpansion": true}))).await?;
    bind(cx, volume(cx, "disk", "1Gi"), claim(cx, "data")).await?;
    let larger = json!({"spec": {"resources": {"requests": {"storage": "2Gi"}}}});
    let claim =
        eventually("the class is known", async || cx.patch::<Claim>("data", larger.clone()).await).await?;
    cx.wait_for_event(&claim, "ExternalExpanding").await.map(drop)
}

async fn an_attributes_class_stays_while_a_claim_names_it(cx: &Cx) -> Result<()> {
    let name = cx.namespace();
    cx.create(claim(cx, "data").spec(json!({"volumeAttributesClassName": name}))).await?;
    cx.create(object::<VolumeAttributesClass>(
        name,
        json!({"driverName": name, "parameters": {"iops": "1"}}),
    ))
    .await?;
    cx.wait_for(name, "is protected", |class: &VolumeAttributesClass| !class.finalizers().is_empty()).await?;
    cx.delete::<VolumeAttributesClass>(name).await?;
    cx.stays("the class exists", async || cx.get::<VolumeAttributesClass>(name).await.map(drop)).await?;
    cx.delete::<Claim>("data").await?;
    cx.wait_until_gone::<VolumeAttributesClass>(name).await
}

async fn a_classless_claim_gets_a_later_default(cx: &Cx) -> Result<()> {
    let classless = cx.create(claim(cx, "data").spec(json!({"storageClassName": null}))).await?;
    cx.wait_for_event(&classless, "FailedBinding").await?;
    cx.create(
        class(cx).with(
            json!({"metadata": {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}}),
        ),
    )
    .await?;
    cx.wait_for("data", "has the class", |claim: &Claim| {
        field(claim, "/spec/storageClassName") == cx.namespace()
    })
    .await
    .map(drop)
}

async fn two_claims_race_for_one_volume_across_a_crash(cx: &Cx) -> Result<()> {
    let other = cx.another_namespace("other").await?;
    cx.create(claim(cx, "data")).await?;
    other.create(claim(cx, "data")).await?;
    let refusal = cx.cluster().proxy()?.inject(Calls::writes("persistentvolumeclaims"), Effect::Fail(403));
    let name = cx.create(volume(cx, "disk", "1Gi")).await?.name_any();
    let holder = field(&wait_for_phase::<Volume>(cx, &name, "Bound").await?, "/spec/claimRef/namespace");
    crash_volume_owner(cx).await?;
    refusal.lift();

    let (winner, loser) = if holder == cx.namespace() { (cx, &other) } else { (&other, cx) };
    ensure!(volume_of(winner, "data").await? == name);
    let is_pending = async || {
        ensure!(field(&loser.get::<Claim>("data").await?, "/spec/volumeName").is_null());
        Ok(())
    };
    loser.stays("the other claim waits", is_pending).await
}
