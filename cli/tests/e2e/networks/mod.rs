//! What real networks and real outages do to the connections with the apiserver. All are Bulkhead's own.

mod balancer;
mod many_kinds;
mod requests;
mod restore;

use std::sync::Arc;

use crate::harness::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario(requests::a_throttled_list_keeps_its_pages).only_in(Mode::Bulkhead),
        scenario(requests::replaced_certificates_and_tokens_are_picked_up).only_in(Mode::Bulkhead),
        own_cluster(balancer::idle_connections_are_cut_and_a_dead_node_is_noticed).patient(),
        own_cluster(balancer::connections_go_silent_and_work_resumes).patient(),
        own_cluster(restore::every_cache_is_rebuilt).patient(),
        own_cluster(many_kinds::a_thousand_need_few_files),
    ]
}

/// As in kubeadm's example for HAProxy.
const LONGEST_IDLE: Duration = Duration::from_secs(35);

/// A cluster whose engine speaks to the real apiserver through a balancer. It has stock's default timers.
async fn behind_balancer(lab: &Lab, nodes: usize) -> Result<Arc<Cluster>> {
    let options =
        ClusterOptions { nodes, scheduler: false, balancer: Some(LONGEST_IDLE), ..ClusterOptions::default() };
    lab.cluster(options).await
}

/// A context on a fleet of one worker.
async fn lone_worker(lab: &Lab, cluster: &Arc<Cluster>, options: FleetOptions) -> Result<Cx> {
    let engine = Arc::new(Engine::from(Fleet::start(cluster, FleetOptions { workers: 1, ..options }).await?));
    lab.cx(cluster, Some(&engine), "shop").await
}

async fn has_pods(cx: &Cx, app: &str, count: usize) -> Result<()> {
    let are_there = |pods: &[k8s_openapi::api::core::v1::Pod]| pods.len() == count;
    cx.wait_for_all(&format!("app={app}"), &format!("are {count}"), are_there).await.map(drop)
}
