//! A fleet as it runs in production: TLS everywhere, delegated authorization, and traces.

mod authority;
mod kubelet;
mod refusals;
mod renewal;
mod traces;

use std::path::PathBuf;

use bulkhead_testbed::{Jaeger, Port, Process};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Secret;

use self::authority::Authority;
use crate::harness::*;

const VALID: i32 = 2200;
const EXPIRED: i32 = 2001;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        own_cluster(strangers_are_refused_and_work_is_traced_without_secrets).patient(),
        own_cluster(renewal::certificates_are_renewed_while_a_kubeconfig_alone_gets_in).patient(),
    ]
}

struct Stage {
    cx: Cx,
    binary: PathBuf,
    ca: Authority,
    grpc: Port,
    /// The coordinator's, and then the workers'.
    https: [Port; 3],
    processes: Vec<Process>,
    jaeger: Jaeger,
    _etcd_ports: [Port; 2],
}

impl Stage {
    async fn start(lab: &Lab) -> Result<Self> {
        let cluster = lab.cluster(lab.cluster_options()).await?;
        let (ca, logs) = (Authority::new(&cluster.scratch().join("fleet"))?, cluster.logs());
        let (server, trusted) = (ca.issue("server", VALID)?, ca.file("ca.crt"));
        let [etcd, peer, grpc] = [Port::reserve()?, Port::reserve()?, Port::reserve()?];
        let https = [Port::reserve()?, Port::reserve()?, Port::reserve()?];
        let (etcd_url, peer_url, data) =
            (format!("https://{}", etcd.address()), peer.http_url(), ca.file("data"));
        let line = format!(
            "--data-dir={data} --unsafe-no-fsync --listen-client-urls={etcd_url} --advertise-client-urls={etcd_url} \
             --listen-peer-urls={peer_url} --initial-advertise-peer-urls={peer_url} --initial-cluster=default={peer_url} \
             --cert-file={server} --key-file={server} --client-cert-auth --trusted-ca-file={trusted}"
        );
        let mut processes = vec![Process::spawn("tls-etcd", &cluster.binaries.etcd, words(&line), logs)?];
        let (jaeger, [worker, coordinator]) = tokio::try_join!(
            Jaeger::start("127.0.0.1:0".parse()?, logs),
            Account::for_fleet(&cluster, lab.binary(), "secure")
        )?;

        let (address, worker_flags) = (grpc.address(), ca.grpc_flags(&ca.issue("bulkhead-worker", VALID)?));
        let as_worker = |name: &str| {
            format!(
                "worker --name={name} --coordinator=https://{address} {} {worker_flags} {}",
                worker.kubeconfig,
                cluster.engine_flags().join(" ")
            )
        };
        let lines = [
            format!(
                "coordinator --listen={address} --etcd-endpoints={etcd_url} --etcd-cafile={trusted} --etcd-certfile={server} \
                 --etcd-keyfile={server} {} {}",
                coordinator.kubeconfig,
                ca.grpc_flags(&server)
            ),
            as_worker("a") + &format!(" --client-ca-file={trusted} --logging-format=json"),
            as_worker("b") + " --anonymous-auth=false",
        ];
        for ((name, line), port) in ["coordinator", "a", "b"].into_iter().zip(lines).zip(&https) {
            let serving = format!(
                "--bind-address=127.0.0.1 --secure-port={} --tls-cert-file={server} --tls-private-key-file={server}",
                port.address().port()
            );
            let line = format!("{line} {serving} -v=4 --authorization-webhook-cache-unauthorized-ttl=0");
            processes.push(Process::spawn_with(name, lab.binary(), words(&line), jaeger.variables(), logs)?);
        }
        // The second sends workers to a server that the authority has certified, though not as a relay.
        for (name, more) in [("relay", String::new()), ("misled", format!("--advertise={address}"))] {
            let line = format!(
                "relay --name={name} --coordinator=https://{address} {} {worker_flags} --listen=127.0.0.1:0 --secure-port=0 -v=4 {more}",
                worker.kubeconfig
            );
            processes.push(Process::spawn(name, lab.binary(), words(line.trim()), logs)?);
        }
        let cx = lab.cx(&cluster, None, "shop").await?;
        Ok(Self {
            cx,
            binary: lab.binary().into(),
            ca,
            grpc,
            https,
            processes,
            jaeger,
            _etcd_ports: [etcd, peer],
        })
    }

    async fn admin_with(&self, flags: &str, command: &str) -> Result<String> {
        output(&self.binary, &format!("{command} --coordinator={} {flags}", self.grpc.address())).await
    }

    async fn admin(&self, command: &str) -> Result<String> {
        self.admin_with(&self.ca.grpc_flags(&self.ca.issue("bulkhead-admin", VALID)?), command).await
    }

    /// `credentials` is empty, a token, or the path of a certificate with its key.
    async fn fetch(&self, server: usize, path: &str, credentials: &str) -> Result<(u16, String)> {
        let mut client = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([reqwest::Certificate::from_pem(&std::fs::read(self.ca.file("ca.crt"))?)?]);
        let is_file = credentials.starts_with('/');
        if is_file {
            client = client.identity(reqwest::Identity::from_pem(&std::fs::read(credentials)?)?);
        }
        let request = client.build()?.get(format!("https://{}{path}", self.https[server].address()));
        let reply =
            if is_file || credentials.is_empty() { request } else { request.bearer_auth(credentials) }
                .send()
                .await?;
        Ok((reply.status().as_u16(), reply.text().await?))
    }
}

async fn strangers_are_refused_and_work_is_traced_without_secrets(lab: &Lab) -> Result<()> {
    let stage = Stage::start(lab).await?;
    let cx = &stage.cx;
    let token = json!({"type": "kubernetes.io/service-account-token", "metadata": {"annotations": {"kubernetes.io/service-account.name": "default"}}});
    cx.create(object::<Secret>("token", token)).await?;
    cx.create(deployment("web", 2)).await?;
    cx.wait_for_status::<Deployment>("web", json!({"availableReplicas": 2})).await?;
    let token =
        cx.wait_for("token", "is filled", |secret: &Secret| field(secret, "/data/token").is_string()).await?;

    refusals::grpc_needs_the_right_certificate(&stage).await?;
    refusals::a_relay_is_known_by_its_role(&stage).await?;
    let reader = refusals::https_asks_the_apiserver(&stage).await?;
    let mut shown = traces::a_rollout_and_a_move_can_be_followed(&stage).await?;

    let explained =
        async || Ok::<_, anyhow::Error>(stage.fetch(0, "/?name=deploy/web+-n+shop", &reader.token).await?.1);
    let page = explained().await?;
    ensure!(
        page.contains("you may not read Deployment shop/web") && !page.contains("ReplicaSet web-"),
        "{page}"
    );
    cx.kubectl("create role deployments --verb=get --resource=deployments").await?;
    cx.kubectl(&format!("create rolebinding deployments --role=deployments --user={}", reader.user)).await?;
    eventually("the page explains it", async || {
        let page = explained().await?;
        ensure!(page.contains("Deployment shop/web has nothing to do"), "{page}");
        Ok(())
    })
    .await?;
    shown += &stage.admin("explain secret/token -n shop").await?;

    for (server, path) in
        [(0, "/"), (0, "/configz"), (1, "/configz"), (0, "/metrics"), (1, "/metrics"), (2, "/metrics")]
    {
        let (code, text) = stage.fetch(server, path, &reader.token).await?;
        ensure!(code == 200, "{path}: {text}");
        shown += &text;
    }
    for name in [
        "\"secure-port\"",
        "process_cpu_seconds_total",
        "workqueue_adds_total{name=\"deployment\"}",
        "rest_client_requests_total",
        "node_collector_zone_size",
        "leader_election_master_status{name=\"kube-controller-manager\"} 1",
    ] {
        ensure!(shown.contains(name), "nothing shows {name}");
    }
    let (code, profile) = stage.fetch(1, "/debug/pprof/profile?seconds=1", &reader.token).await?;
    ensure!(code == 200 && profile.contains("nanoseconds"), "{profile}");

    let logs = stage
        .processes
        .iter()
        .map(|process| std::fs::read_to_string(process.log()))
        .collect::<Result<Vec<_>, _>>()?;
    ensure!(serde_json::from_str::<Value>(logs[2].lines().next().unwrap())?["level"].is_string());
    shown.extend(logs);
    let key_line =
        |path: String| std::fs::read_to_string(path).unwrap().lines().rev().nth(2).unwrap().to_owned();
    let keys =
        [cx.cluster().pki.file("sa.key"), cx.cluster().pki.file("ca.key"), stage.ca.file("server-2200.pem")]
            .map(key_line);
    let issued = [
        field(&token, "/data/token").as_str().unwrap().to_owned(),
        String::from_utf8(token.data.unwrap()["token"].0.clone())?,
        reader.token,
    ];
    ensure!(!keys.iter().chain(&issued).any(|secret| shown.contains(secret)), "a key or a token is shown");

    refusals::a_new_authority_takes_effect_without_a_restart(&stage).await
}
