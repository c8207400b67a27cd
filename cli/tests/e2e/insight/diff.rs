//! What a takeover would write.

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Secret;

use super::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![own_cluster(it_shows_what_other_settings_would_do_and_no_work_in_flight).patient()]
}

async fn it_shows_what_other_settings_would_do_and_no_work_in_flight(lab: &Lab) -> Result<()> {
    let cluster = lab.cluster(lab.cluster_options()).await?;
    let flags =
        vec!["--controllers=*,-ttl-after-finished-controller,-serviceaccount-token-controller".into()];
    let _stock = Stock::start(&cluster, StockOptions { flags, ..StockOptions::default() }).await?;
    let cx = lab.cx(&cluster, None, "shop").await?;
    cx.create(job("kept").spec(json!({"ttlSecondsAfterFinished": 0}))).await?;
    cx.kubelets().finish(&cx.ready_pods("kept", 1).await?[0], 0).await?;
    cx.wait_for_condition::<Job>("kept", "Complete", "True").await?;
    let account = json!({"kubernetes.io/service-account.name": "default"});
    let token = json!({"type": "kubernetes.io/service-account-token", "metadata": {"annotations": account}});
    cx.create(object::<Secret>("token", token)).await?;

    let (ca, bundle) = (std::fs::read_to_string(cluster.pki.file("ca.crt"))?, lab.dir().join("bundle.crt"));
    std::fs::write(&bundle, ca.repeat(2))?;
    let worker_flags = vec![format!("--root-ca-file={}", bundle.display())];
    let fleet =
        Fleet::spawn(&cluster, FleetOptions { worker_flags, ..lab.fleet_options().observing() }).await?;
    eventually("the fleet has listed its shards", async || fleet.admin.diff(&["--controller=job"]).await)
        .await?;

    cx.create(deployment("busy", 30)).await?;
    let diff = fleet.admin.diff(&[]).await?;
    let expected = [
        "delete Job shop/kept (ttl-after-finished)",
        "patch ConfigMap kube-root-ca.crt in 5 namespaces: default, kube-node-lease, kube-public, kube-system, shop",
        "patch Secret shop/token (serviceaccount-token): data.ca.crt, data.namespace, data.token",
    ];
    let shown = lines(&diff);
    ensure!(
        shown.len() == 3 && shown.iter().zip(expected).all(|(line, start)| line.starts_with(start)),
        "{shown:#?}"
    );
    ensure!(fleet.admin.status().await?.rest["diff_writes"] == 7);
    eventually("the metric and the page have it", async || {
        ensure!(fleet.coordinators()[0].get("/metrics").await?.contains("\nbulkhead_diff_writes 7\n"));
        let page = fleet.coordinators()[0].get("/").await?;
        ensure!(page.contains("a takeover would make 7 writes") && page.contains(expected[0]), "{page}");
        Ok(())
    })
    .await?;

    let (of_one, of_none) = tokio::try_join!(
        fleet.admin.diff(&["-n", "shop", "--controller", "root-ca-cert-publisher"]),
        fleet.admin.diff(&["-n", "default", "--controller", "ttl-after-finished"]),
    )?;
    ensure!((of_one.count(), of_none.count()) == (1, 0));
    let misspelt = fleet.admin.command(&["diff", "--controller=jobb"]).output().await?;
    ensure!(misspelt.status.code() == Some(2), "{misspelt:?}");
    let written = cluster
        .proxy()?
        .writes(|write| write.client.starts_with("worker-") && !write.resource.ends_with("reviews"));
    ensure!(written.iter().all(|write| write.name == "bulkhead-probe"), "{written:#?}");
    cx.get::<Job>("kept").await.map(drop)
}
