//! One tenant's trouble stays its own.

use std::time::Instant;

use futures::future::try_join_all;
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::Pod;

use crate::harness::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![scenario(a_pod_comes_while_ten_namespaces_wait_for_a_webhook).only_in(Mode::Bulkhead).exclusive()]
}

async fn a_pod_comes_while_ten_namespaces_wait_for_a_webhook(cx: &Cx) -> Result<()> {
    let hang = async |serial: usize| {
        let stuck = cx.another_namespace(&format!("{serial}-stuck")).await?;
        let webhook = stuck.webhook("pods", |_| Ok(Vec::new())).await?;
        webhook.link.freeze();
        let asked = stuck.inject(Calls::of(Verb::Create, "pods"), Effect::Delay(Duration::ZERO))?;
        // Between them, more than each worker has slots and places in its queue.
        for set in 0..24 {
            stuck.create_lasting(replica_set(&format!("web-{set}"), 1)).await?;
        }
        asked.until_hit().await?;
        anyhow::Ok((stuck, webhook))
    };
    let stuck = try_join_all((0..10).map(hang)).await?;

    let began = Instant::now();
    cx.create(deployment("web", 1)).await?;
    cx.wait_for_all::<Pod>("app=web", "exist", |pods| !pods.is_empty()).await?;
    eprintln!("the quiet tenant's pod came after {:.2?}", began.elapsed());
    for (stuck, _) in &stuck {
        ensure!(
            !stuck.writes().iter().any(|write| write.resource == "pods"),
            "the webhook had timed out by then"
        );
    }
    // Cleaning up so many one at a time is slow.
    for (stuck, _) in &stuck {
        stuck.call(&stuck.collection::<ReplicaSet>(), Action::Delete(&json!({}))).await?;
    }
    stuck.iter().for_each(|(_, webhook)| webhook.link.cut());
    Ok(())
}
