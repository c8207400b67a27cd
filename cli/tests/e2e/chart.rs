//! What the Helm chart copies from the code. `tools/check-chart` checks the rest, since that takes Helm.

use tokio::process::Command;

use crate::harness::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![own_cluster(it_has_this_builds_rights_and_version)]
}

async fn it_has_this_builds_rights_and_version(lab: &Lab) -> Result<()> {
    let flags = ["rbac", "--worker-user", "WORKER_USER", "--coordinator-user", "COORDINATOR_USER"];
    let printed = String::from_utf8(Command::new(lab.binary()).args(flags).output().await?.stdout)?;
    ensure!(printed.contains("WORKER_USER"), "bulkhead rbac printed {printed:?}");
    let chart_file =
        |name| std::fs::read_to_string(format!("{}/../charts/bulkhead/{name}", env!("CARGO_MANIFEST_DIR")));
    ensure!(
        chart_file("files/rbac.yaml")?.trim_end().lines().eq(printed.trim_end().lines()),
        "the chart's RBAC differs from `bulkhead rbac`: run tools/update-chart-rbac"
    );
    let version = concat!("appVersion: ", env!("CARGO_PKG_VERSION"));
    ensure!(chart_file("Chart.yaml")?.lines().any(|line| line == version), "Chart.yaml should say {version}");
    Ok(())
}
