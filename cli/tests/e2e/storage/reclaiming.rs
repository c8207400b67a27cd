//! What becomes of a volume after its claim, and of a claim after its volume.

use super::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario(a_bound_volume_is_protected_and_a_retained_one_keeps_its_claim),
        scenario(a_pod_with_an_odd_quantity_holds_its_claim),
        // Stock deletes that path on its own machine, and then the volume.
        scenario(a_host_path_volume_stays_while_its_files_do).ours(),
        scenario(a_claim_whose_volume_vanishes_is_lost),
        scenario(a_recycled_volume_is_scrubbed_and_offered_again).slow(),
        scenario(a_volume_is_not_released_for_a_claim_that_is_merely_unseen).exclusive().not_in(Mode::Moving),
    ]
}

async fn a_bound_volume_is_protected_and_a_retained_one_keeps_its_claim(cx: &Cx) -> Result<()> {
    let kept = bind(cx, volume(cx, "kept", "1Gi"), claim(cx, "first")).await?;
    cx.delete::<Claim>("first").await?;
    ensure!(field(&wait_for_phase::<Volume>(cx, &kept, "Released").await?, "/spec/claimRef/name") == "first");

    let held = bind(cx, volume(cx, "held", "1Gi"), claim(cx, "second")).await?;
    cx.delete::<Volume>(&held).await?;
    cx.stays("the volume exists", async || cx.get::<Volume>(&held).await.map(drop)).await?;
    cx.delete::<Claim>("second").await?;
    cx.wait_until_gone::<Volume>(&held).await
}

async fn a_pod_with_an_odd_quantity_holds_its_claim(cx: &Cx) -> Result<()> {
    let volume = bind(cx, volume(cx, "disk", "1Gi"), claim(cx, "data")).await?;
    let node = cx.add_node(NodeSpec::new("node")).await?;
    let odd =
        json!({"name": CONTAINER, "image": "app:v1", "resources": {"requests": {"cpu": "1e4294967296"}}});
    cx.create(user("web", "data").spec(json!({"nodeName": node, "containers": [odd]}))).await?;
    cx.ready_pods("web", 1).await?;

    cx.delete::<Claim>("data").await?;
    cx.stays("the claim exists", async || cx.get::<Claim>("data").await.map(drop)).await?;
    cx.delete::<Pod>("web").await?;
    wait_for_phase::<Volume>(cx, &volume, "Released").await.map(drop)
}

async fn a_host_path_volume_stays_while_its_files_do(cx: &Cx) -> Result<()> {
    let path = format!("/tmp/{}", cx.unique("files"));
    let files = json!({"csi": null, "hostPath": {"path": path}, "persistentVolumeReclaimPolicy": "Delete"});
    let name = bind(cx, volume(cx, "disk", "1Gi").spec(files), claim(cx, "data")).await?;
    cx.delete::<Claim>("data").await?;
    let failed = wait_for_phase::<Volume>(cx, &name, "Failed").await?;
    ensure!(field(&failed, "/status/message").as_str().is_some_and(|message| message.contains(&path)));
    cx.delete::<Volume>(&name).await?;
    cx.wait_until_gone::<Volume>(&name).await
}

async fn a_claim_whose_volume_vanishes_is_lost(cx: &Cx) -> Result<()> {
    let name = bind(cx, volume(cx, "disk", "1Gi"), claim(cx, "data")).await?;
    cx.delete::<Volume>(&name).await?;
    cx.merge::<Volume>(&name, json!({"metadata": {"finalizers": null}})).await?;
    cx.wait_for_event(&wait_for_phase::<Claim>(cx, "data", "Lost").await?, "ClaimLost").await.map(drop)
}

async fn a_recycled_volume_is_scrubbed_and_offered_again(cx: &Cx) -> Result<()> {
    let share = json!({"csi": null, "nfs": {"server": "files.invalid", "path": "/share"}, "persistentVolumeReclaimPolicy": "Recycle"});
    let name = bind(cx, volume(cx, "share", "20Gi").spec(share), claim(cx, "data")).await?;
    cx.delete::<Claim>("data").await?;

    let (default, recycler) = (cx.in_namespace("default"), format!("recycler-for-{name}"));
    let pod = default.wait_for(&recycler, "runs", |pod: &Pod| phase(pod) == "Running").await?;
    ensure!(
        field(&pod, "/spec/volumes/0/nfs/path") == "/share"
            && field(&pod, "/spec/activeDeadlineSeconds") == 600
    );
    cx.kubelets().finish(&pod, 0).await?;
    ensure!(field(&wait_for_phase::<Volume>(cx, &name, "Available").await?, "/spec/claimRef").is_null());
    default.wait_until_gone::<Pod>(&recycler).await
}

async fn a_volume_is_not_released_for_a_claim_that_is_merely_unseen(cx: &Cx) -> Result<()> {
    let lag = cx.hold_watch("persistentvolumeclaims")?;
    let uid = cx.create(claim(cx, "data")).await?.uid();
    let holder = json!({"claimRef": {"namespace": cx.namespace(), "name": "data", "uid": uid}, "persistentVolumeReclaimPolicy": "Delete"});
    let name = cx.create(volume(cx, "disk", "1Gi").spec(holder)).await?.name_any();
    lag.until_hit().await?;
    cx.stays("the volume is not released", async || {
        ensure!(field(&cx.get::<Volume>(&name).await?, "/status/phase") != "Released");
        Ok(())
    })
    .await?;
    lag.lift();
    ensure!(volume_of(cx, "data").await? == name);
    Ok(())
}
