use std::os::unix::fs::PermissionsExt;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;

use super::*;

const KINDS: usize = 1000;

/// In a few groups, since the apiserver's cost grows with the square of a group's kinds.
fn group(serial: usize) -> String {
    format!("g{}.e2e.bulkhead.internal", serial % 50)
}

pub async fn a_thousand_need_few_files(lab: &Lab) -> Result<()> {
    let cluster = behind_balancer(lab, 0).await?;
    let limited = lab.dir().join("limited");
    std::fs::write(
        &limited,
        format!("#!/bin/sh\nulimit -n 1024 && exec '{}' \"$@\"\n", lab.binary().display()),
    )?;
    std::fs::set_permissions(&limited, std::fs::Permissions::from_mode(0o755))?;

    let define = async |serial: usize| {
        let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
        let names = json!({"kind": format!("K{serial}"), "plural": format!("k{serial}s")});
        let definition = json!({
            "metadata": {"name": format!("k{serial}s.{}", group(serial))},
            "spec": {"group": group(serial), "scope": "Namespaced", "names": names, "versions": [version]},
        });
        let path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
        bulkhead_testbed::api::call(cluster.client(), path, Action::Create(&definition)).await.map(drop)
    };
    stream::iter(0..KINDS).map(define).buffer_unordered(8).try_collect::<()>().await?;

    let cx = lone_worker(lab, &cluster, FleetOptions::new(limited)).await?;
    let few_files = || {
        for server in cx.fleet()?.servers() {
            let open =
                std::fs::read_dir(format!("/proc/{}/fd", server.pid().context("it has exited")?))?.count();
            ensure!(open < 200, "{} has {open} files open", server.name());
        }
        anyhow::Ok(())
    };
    cx.create(replica_set("web", 3)).await?;
    has_pods(&cx, "web", 3).await?;
    let all_are_watched = || async {
        if let Err(error) = few_files() {
            return Ok(Err(error));
        }
        let metrics = cluster.kubectl(&["get", "--raw", "/metrics"], "").await?;
        let is_watch = |line: &&str| {
            line.starts_with("apiserver_longrunning_requests{")
                && line.contains(".e2e.")
                && line.ends_with(" 1")
        };
        ensure!(metrics.lines().filter(is_watch).count() == KINDS);
        Ok(Ok(()))
    };
    bulkhead_testbed::wait::until_within(Duration::from_secs(150), "every kind is watched", all_are_watched)
        .await??;

    // The last kind's objects are collected like any other's.
    let (owner, last) = (cx.create(config_map("owner")).await?, KINDS - 1);
    let owners = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner.uid()}]);
    let metadata = json!({"name": "dependent", "ownerReferences": owners});
    let dependent = json!({"apiVersion": format!("{}/v1", group(last)), "kind": format!("K{last}"), "metadata": metadata});
    let path = cx.path_of(&cx.create(dependent).await?).await?;
    cx.delete::<ConfigMap>("owner").await?;
    eventually("the dependent is gone", async || {
        ensure!(refused_with(&cx.call(&path, Action::Get).await) == Some(404));
        Ok(())
    })
    .await?;
    few_files()
}
