//! Starting with bad input, or before the things that it depends on.

use bulkhead_testbed::engine::Server;
use bulkhead_testbed::{Port, User};

use super::*;

pub async fn bad_flags_and_addresses_get_one_line(lab: &Lab) -> Result<()> {
    let nobody = Port::reserve()?;
    let taken = std::net::TcpListener::bind("127.0.0.1:0")?;
    let kubeconfig = json!({
        "clusters": [{"name": "a", "cluster": {"server": nobody.http_url()}}],
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        "current-context": "a",
    });
    std::fs::write(lab.dir().join("good"), kubeconfig.to_string())?;
    std::fs::write(lab.dir().join("bad"), "users: [token: hunter2\n")?;

    let (nobody, taken) = (nobody.http_url(), taken.local_addr()?);
    let common = "--kubeconfig=good --http-listen=127.0.0.1:0";
    let secure = format!("coordinator {common} --etcd-endpoints={nobody} --listen=127.0.0.1:0");
    let coordinator = format!("{secure} --insecure");
    let worker = format!("worker {common} --insecure");
    let cases = [
        (secure, "or else --insecure"),
        ("coordinator --insecure".into(), "--etcd-endpoints"),
        (format!("{coordinator} --kubeconfig=missing"), "cannot use the kubeconfig missing"),
        (format!("{coordinator} --kubeconfig=bad"), "cannot use the kubeconfig bad"),
        (format!("{coordinator} --etcd-endpoints=ftp://a:1"), "\"ftp://a:1\" is not an address"),
        (format!("{coordinator} --listen=nonsense"), "--listen"),
        (format!("{coordinator} --listen={taken}"), "cannot listen on"),
        (format!("{coordinator} --observe --takeover"), "exclude each other"),
        (format!("{coordinator} --shard-lease-duration=1s"), "at least 2s"),
        (format!("{coordinator} --leader-elect-renew-deadline=20s"), "must be greater than"),
        (format!("{coordinator} --leader-elect=maybe"), "expected true or false"),
        (format!("{worker} --name=w --coordinator=https://a:1"), "asks for TLS"),
        (format!("{worker} --name=a/b --coordinator={nobody}"), "is not a worker name"),
        (format!("status --coordinator={nobody}"), "or else --insecure"),
        (format!("status --insecure --coordinator={nobody}"), "no coordinator answers"),
        (format!("drain w --insecure --coordinator={nobody}"), "no coordinator answers"),
        ("status --insecure --coordinator=a:b:c".into(), "is not an address"),
        ("locate pod web --insecure".into(), "possible values: namespace, node"),
        ("rbac --worker-user= --coordinator-user=a".into(), "--worker-user"),
    ];
    for (line, cause) in cases {
        let mut command = tokio::process::Command::new(lab.binary());
        let output = command.args(line.split(' ')).current_dir(lab.dir()).kill_on_drop(true).output().await?;
        let said = String::from_utf8(output.stderr)?;
        let is_clear = said.lines().count() == 1 && said.contains(cause) && !said.contains("hunter2");
        ensure!(!output.status.success() && is_clear, "`{line}` gave {}:\n{said}", output.status);
    }
    Ok(())
}

/// Waits until `server` is alive, but not ready because of `check`.
async fn waits_for(server: &Server, check: &str) -> Result<()> {
    eventually(&format!("{} fails the check {check}", server.name()), async || {
        server.get("/healthz").await?;
        let report = format!("{:#}", server.get("/readyz").await.err().context("it is ready")?);
        ensure!(report.contains(&format!("[-]{check}")), "{report}");
        Ok(())
    })
    .await
}

pub async fn what_is_not_up_yet_is_waited_for_and_shows_in_readyz(lab: &Lab) -> Result<()> {
    let cluster = lab.cluster(ClusterOptions { scheduler: false, ..lab.cluster_options() }).await?;
    let fleet = Fleet::start(&cluster, FleetOptions { workers: 1, ..lab.fleet_options() }).await?;
    let (coordinator, worker) = (&fleet.coordinators()[0], fleet.worker("worker-0")?);
    fleet.stop().await?;
    fleet.etcd.kill();
    let to_apiserver = [cluster.proxy()?.link(coordinator.name())?, cluster.proxy()?.link(worker.name())?];
    to_apiserver.iter().for_each(|link| link.cut());

    worker.start()?;
    waits_for(&worker, "fence failed: cannot reach the apiserver").await?;
    to_apiserver[1].restore();
    waits_for(&worker, "coordinator failed: no coordinator serves this worker").await?;
    coordinator.start()?;
    waits_for(coordinator, "etcd failed: cannot reach etcd").await?;
    fleet.etcd.heal().await?;
    waits_for(coordinator, "lease failed: cannot reach the apiserver").await?;
    to_apiserver[0].restore();
    ensure!(fleet.ready().await?.fence == "enforced");
    eventually("the coordinator is ready", async || coordinator.get("/readyz").await).await?;

    // The same fleet shows what becomes of the fence when RBAC does not restrain the workers.
    let grant = ["create", "clusterrolebinding", "too-much", "--clusterrole=cluster-admin", "--user"];
    cluster.kubectl(&[&grant[..], &[User::Worker.name()]].concat(), "").await?;
    worker.terminate().await?;
    worker.start()?;
    let status = fleet.ready().await?;
    ensure!(status.fence == "off" && status.rest["warnings"].to_string().contains("the fence is off"));
    // Such a worker is still replaced when it dies.
    let heir = fleet.add_worker()?;
    worker.kill();
    ensure!(shards_on(&fleet.ready().await?, heir.name()) > 0);
    Ok(())
}
