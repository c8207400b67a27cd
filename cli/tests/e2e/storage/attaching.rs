//! VolumeAttachments, and what nodes are told of them.

use k8s_openapi::api::core::v1::Node;
use k8s_openapi::api::storage::v1::{CSIDriver, VolumeAttachment};

use super::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario(a_single_node_volume_follows_its_pods_once_it_is_unmounted).slow(),
        scenario(an_out_of_service_node_gives_up_a_mounted_volume).slow(),
        scenario(a_strangers_claims_do_not_keep_a_volume_attached).slow(),
        scenario(a_dead_webhook_on_one_tenants_claims_delays_no_other).slow(),
        // A shard that moves hands its doubts on as a whole.
        scenario(unanswered_writes_to_one_tenants_claims_delay_no_other).slow().not_in(Mode::Moving),
        scenario(a_driver_that_needs_no_attachment_gets_none),
        scenario(a_migrated_disk_is_attached_by_its_csi_driver).slow(),
        scenario(a_new_owner_detaches_nothing_in_use).exclusive().not_in(Mode::Moving),
        // Restarted between the two writes of a detachment, stock leaves the attachment for over a minute.
        scenario(a_new_owner_finishes_a_detachment).ours().exclusive().not_in(Mode::Moving),
    ]
}

fn device(cx: &Cx) -> String {
    format!("kubernetes.io/csi/{}^disk", cx.namespace())
}

async fn attachments(cx: &Cx) -> Result<Vec<VolumeAttachment>> {
    let mut all = cx.list::<VolumeAttachment>("").await?;
    all.retain(|attachment| attachment.spec.source.persistent_volume_name == Some(cx.unique("disk")));
    Ok(all)
}

async fn attached_to(cx: &Cx, nodes: &[&str]) -> Result<()> {
    let found: Vec<_> =
        attachments(cx).await?.into_iter().map(|attachment| attachment.spec.node_name).collect();
    ensure!(found == nodes);
    Ok(())
}

async fn wait_until_listed(cx: &Cx, node: &str) -> Result<()> {
    cx.wait_for(node, "lists the volume", |node: &Node| {
        field(node, "/status/volumesAttached/0/name") == device(cx)
    })
    .await?;
    attached_to(cx, &[node]).await
}

async fn report_mounted(cx: &Cx, node: &str, is_mounted: bool) -> Result<()> {
    cx.patch_status::<Node>(node, json!({"volumesInUse": is_mounted.then(|| [device(cx)])})).await.map(drop)
}

/// Returns the node.
pub async fn attached_pod(cx: &Cx) -> Result<String> {
    let node = cx.add_node(NodeSpec::new("first").in_zone(cx.namespace())).await?;
    bind(cx, volume(cx, "disk", "1Gi"), claim(cx, "data")).await?;
    cx.create(user("one", "data").spec(json!({"nodeName": node}))).await?;
    wait_until_listed(cx, &node).await?;
    Ok(node)
}

async fn add_rival(cx: &Cx) -> Result<(String, Pod)> {
    let node = cx.add_node(NodeSpec::new("second")).await?;
    let pod = cx.create(user("two", "data").spec(json!({"nodeName": node}))).await?;
    Ok((node, pod))
}

async fn a_single_node_volume_follows_its_pods_once_it_is_unmounted(cx: &Cx) -> Result<()> {
    let _driver = start_driver(cx);
    let first = attached_pod(cx).await?;
    report_mounted(cx, &first, true).await?;
    let (second, rival) = add_rival(cx).await?;
    let refusal = cx.wait_for_event(&rival, "FailedAttachVolume").await?;
    ensure!(refusal.message.is_some_and(|message| message.starts_with("Multi-Attach error")));

    cx.delete::<Pod>("one").await?;
    cx.wait_until_gone::<Pod>("one").await?;
    cx.stays("it stays where it is mounted", async || attached_to(cx, &[&first]).await).await?;
    report_mounted(cx, &first, false).await?;
    wait_until_listed(cx, &second).await?;
    ensure!(field(&cx.get::<Node>(&first).await?, "/status/volumesAttached/0").is_null());
    cx.wait_for_event(&rival, "SuccessfulAttachVolume").await.map(drop)
}

async fn an_out_of_service_node_gives_up_a_mounted_volume(cx: &Cx) -> Result<()> {
    let _driver = start_driver(cx);
    let first = attached_pod(cx).await?;
    report_mounted(cx, &first, true).await?;
    let (second, _) = add_rival(cx).await?;
    let taint = format!("taint node {first} node.kubernetes.io/out-of-service=nodeshutdown:NoExecute");
    eventually("the node is out of service", async || cx.kubectl(&taint).await).await?;
    wait_until_listed(cx, &second).await
}

async fn a_strangers_claims_do_not_keep_a_volume_attached(cx: &Cx) -> Result<()> {
    let _driver = start_driver(cx);
    let node = attached_pod(cx).await?;
    let stranger = cx.another_namespace("stranger").await?;
    stranger.create(claim(cx, "data").spec(json!({"volumeName": cx.unique("disk")}))).await?;
    for (name, claim) in [("covetous", "data"), ("slashed", "shared/data")] {
        stranger.create(user(name, claim).spec(json!({"nodeName": node}))).await?;
    }

    cx.delete::<Pod>("one").await?;
    eventually("the attachment is gone", async || attached_to(cx, &[]).await).await?;
    cx.create(user("two", "data").spec(json!({"nodeName": node}))).await?;
    wait_until_listed(cx, &node).await
}

async fn a_dead_webhook_on_one_tenants_claims_delays_no_other(cx: &Cx) -> Result<()> {
    let troubled = troubled_tenant(cx).await?;
    drop(troubled.webhook("persistentvolumeclaims", |_| Ok(Vec::new())).await?);
    attaches_and_detaches_beside(cx, &troubled).await
}

async fn unanswered_writes_to_one_tenants_claims_delay_no_other(cx: &Cx) -> Result<()> {
    let troubled = troubled_tenant(cx).await?;
    let _time_outs = troubled.inject(Calls::writes("persistentvolumeclaims"), Effect::Fail(504))?;
    attaches_and_detaches_beside(cx, &troubled).await
}

const TROUBLED_CLAIMS: [&str; 3] = ["a", "b", "c"];

/// A namespace whose claims wait for volumes.
async fn troubled_tenant(cx: &Cx) -> Result<Cx> {
    let troubled = cx.another_namespace("troubled").await?;
    for name in TROUBLED_CLAIMS {
        troubled.create(claim(&troubled, name)).await?;
    }
    Ok(troubled)
}

/// The other tenant's bindings fail again and again, so waiting for their outcome would outlast the scenario.
async fn attaches_and_detaches_beside(cx: &Cx, troubled: &Cx) -> Result<()> {
    for name in TROUBLED_CLAIMS {
        let volume = cx.create(volume(troubled, name, "1Gi")).await?;
        wait_for_phase::<Volume>(cx, &volume.name_any(), "Bound").await?;
    }
    let _driver = start_driver(cx);
    attached_pod(cx).await?;
    cx.delete::<Pod>("one").await?;
    eventually("the attachment is gone", async || attached_to(cx, &[]).await).await?;
    for claim in troubled.list::<Claim>("").await? {
        ensure!(field(&claim, "/status/phase") == "Pending");
    }
    Ok(())
}

async fn a_driver_that_needs_no_attachment_gets_none(cx: &Cx) -> Result<()> {
    cx.create(object::<CSIDriver>(cx.namespace(), json!({"spec": {"attachRequired": false}}))).await?;
    bind(cx, volume(cx, "disk", "1Gi"), claim(cx, "data")).await?;
    cx.create(user("web", "data")).await?;
    cx.ready_pods("web", 1).await?;
    cx.stays("nothing is attached", async || attached_to(cx, &[]).await).await
}

async fn a_migrated_disk_is_attached_by_its_csi_driver(cx: &Cx) -> Result<()> {
    let node = cx.add_node(NodeSpec::new("node")).await?;
    let metadata = json!({"name": node, "annotations": {"storage.alpha.kubernetes.io/migrated-plugins": "kubernetes.io/aws-ebs"}});
    let drivers = json!([{"name": "ebs.csi.aws.com", "nodeID": node}]);
    cx.create(json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": metadata, "spec": {"drivers": drivers}})).await?;
    let disk = json!({"csi": null, "awsElasticBlockStore": {"volumeID": "aws://zone-a/vol-0123"}});
    bind(cx, volume(cx, "disk", "1Gi").spec(disk), claim(cx, "data")).await?;
    cx.create(user("web", "data").spec(json!({"nodeName": node}))).await?;
    let attachment = eventually("it is asked for", async || {
        attachments(cx).await?.pop().context("there is no attachment")
    })
    .await?;

    let digest = aws_lc_rs::digest::digest(
        &aws_lc_rs::digest::SHA256,
        format!("vol-0123ebs.csi.aws.com{node}").as_bytes(),
    );
    let digest: String = digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    ensure!(
        attachment.name_any() == format!("csi-{digest}") && attachment.spec.attacher == "ebs.csi.aws.com"
    );
    Ok(())
}

async fn a_new_owner_detaches_nothing_in_use(cx: &Cx) -> Result<()> {
    let _driver = start_driver(cx);
    let node = attached_pod(cx).await?;
    let in_use = uids(&attachments(cx).await?);
    let lag = cx.hold_watch("persistentvolumeclaims")?;
    crash_volume_owner(cx).await?;
    cx.holds_for(Duration::from_secs(3), "the volume stays", async || attached_to(cx, &[&node]).await)
        .await?;
    lag.lift();

    // A further binding shows that the successor is at work.
    bind(cx, volume(cx, "other", "1Gi"), claim(cx, "other")).await?;
    cx.settle().await?;
    wait_until_listed(cx, &node).await?;
    ensure!(uids(&attachments(cx).await?) == in_use);
    Ok(())
}

async fn a_new_owner_finishes_a_detachment(cx: &Cx) -> Result<()> {
    let _driver = start_driver(cx);
    let node = attached_pod(cx).await?;
    let refusal =
        cx.cluster().proxy()?.inject(Calls::of(Verb::Delete, "volumeattachments"), Effect::Fail(403));
    cx.delete::<Pod>("one").await?;
    cx.wait_for(&node, "lists no volume", |node: &Node| field(node, "/status/volumesAttached/0").is_null())
        .await?;
    refusal.until_hit().await?;
    crash_volume_owner(cx).await?;
    refusal.lift();
    eventually("the attachment is gone", async || attached_to(cx, &[]).await).await
}
