//! A fleet on the certifier's certificates, run by people who have only a kubeconfig.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use bulkhead_testbed::{Etcd, Port, Process};
use k8s_openapi::api::core::v1::{ConfigMap, Node, Pod};

use super::kubelet::Kubelet;
use crate::harness::*;

const CALLS: &str = "/bulkhead.admin.v1.Admin";
const SERVER_NAME: &str = "bulkhead-coordinator.fleet.svc";

pub async fn certificates_are_renewed_while_a_kubeconfig_alone_gets_in(lab: &Lab) -> Result<()> {
    let cluster =
        lab.cluster(ClusterOptions { nodes: 0, scheduler: false, ..ClusterOptions::default() }).await?;
    let (binary, logs, mut kubelet) = (lab.binary(), cluster.logs(), Kubelet::default());
    let [worker, coordinator] = Account::for_fleet(&cluster, binary, "renewal").await?;
    let (certifier, viewer) =
        tokio::try_join!(Account::create(&cluster, "certifier"), Account::create(&cluster, "viewer"))?;
    let cx = lab.unserved_cx(&cluster, "fleet");
    cluster.kubectl(&["create", "namespace", "fleet"], "").await?;
    let secrets = ["fleet-authority", "ca", "coordinator-cert", "worker-cert", "admin-cert"]
        .map(|it| format!("bulkhead-{it}"));
    let rule = |resource: &str, names: &[String], verbs: &[&str]| json!({"apiGroups": [""], "resources": [resource], "resourceNames": names, "verbs": verbs});
    let map = |verbs| rule("configmaps", &["bulkhead-access".into()], verbs);
    grant(
        &cx,
        "certify",
        &certifier.user,
        json!([rule("secrets", &secrets, &["get", "create", "patch", "update"])]),
    )
    .await?;
    grant(&cx, "publish", &coordinator.user, json!([map(&["get", "patch"])])).await?;
    let reach = |calls: &str| {
        let urls = json!({"nonResourceURLs": ["/", format!("{CALLS}/{calls}")], "verbs": ["get", "post"]});
        json!([
            map(&["get"]),
            rule("pods", &[], &["list"]),
            rule("pods/portforward", &[], &["get", "create"]),
            urls
        ])
    };
    grant(&cx, "look", &viewer.user, reach("GetStatus")).await?;
    grant(&cx, "steer", "alex", reach("*")).await?;
    let steerer = with_certificate(&cluster, "alex")?;
    let absent = output(binary, &format!("status {steerer}")).await.err().context("it found a fleet")?;
    ensure!(format!("{absent:#}").contains("chart is not installed"), "{absent:#}");

    let etcd = Etcd::start(&cluster.binaries.etcd, "bulkhead-etcd", 1, cluster.scratch(), logs).await?;
    let (grpc, https) = (Port::reserve()?, Port::reserve()?);
    announce(&cx, kubelet.forward(&cluster, https.address().port()).await?, https.address().port()).await?;
    let certify = format!(
        "certifier {} --namespace=fleet --authorities=fleet --lifetime=30s --authority-lifetime=60s",
        certifier.kubeconfig
    );
    // Two, as during an upgrade.
    let _certifiers = [
        Process::spawn("certifier-0", binary, words(&certify), logs)?,
        Process::spawn("certifier-1", binary, words(&certify), logs)?,
    ];
    let tls = |dir: &str| {
        format!(
            "--grpc-cert-file={dir}/tls.crt --grpc-key-file={dir}/tls.key --grpc-ca-file={dir}/ca.crt --grpc-server-name={SERVER_NAME}"
        )
    };
    let own = kubelet.mount(&cx, "bulkhead-coordinator-cert").await?;
    let line = format!(
        "coordinator {} {} --listen={} --etcd-endpoints={} --http-listen={} --tls-cert-file={own}/tls.crt \
         --tls-private-key-file={own}/tls.key --publish-ca-file={own}/ca.crt --authorization-always-allow-paths=/*",
        coordinator.kubeconfig,
        tls(&own),
        grpc.address(),
        etcd.urls().join(","),
        https.address(),
    );
    let coordinator = Process::spawn("coordinator", binary, words(&line), logs)?;
    let direct = async |kubelet: &mut Kubelet, secret| {
        anyhow::Ok(format!(
            "--coordinator=https://{} {}",
            grpc.address(),
            tls(&kubelet.mount(&cx, secret).await?)
        ))
    };
    let (as_worker, as_admin) = (
        direct(&mut kubelet, "bulkhead-worker-cert").await?,
        direct(&mut kubelet, "bulkhead-admin-cert").await?,
    );
    let line = format!(
        "worker --name=a {} {as_worker} --secure-port=0 {}",
        worker.kubeconfig,
        cluster.engine_flags().join(" ")
    );
    let worker = Process::spawn("worker", binary, words(&line), logs)?;
    let first_authority = std::fs::read_to_string(format!("{own}/ca.crt"))?;
    let has_worker = async |flags: &str| {
        let status: Value = serde_json::from_str(&output(binary, &format!("status -o json {flags}")).await?)?;
        ensure!(status["workers"][0]["state"] == "ready", "{}", status["workers"]);
        Ok(())
    };
    eventually("a token gets the status", async || has_worker(&viewer.kubeconfig).await).await?;

    let refusal = output(binary, &format!("pause --deletes {}", viewer.kubeconfig))
        .await
        .err()
        .context("a viewer may steer")?;
    ensure!(format!("{refusal:#}").contains(&format!("{:?} cannot post path", viewer.user)), "{refusal:#}");
    output(binary, &format!("pause --deletes {steerer}")).await?;
    output(binary, &format!("resume --all {as_admin}")).await?;
    let log = std::fs::read_to_string(coordinator.log())?;
    for (who, what) in [("user alex", "PauseRequest"), ("certificate bulkhead-admin", "ResumeRequest")] {
        ensure!(log.lines().any(|line| line.contains(who) && line.contains(what)), "the log lacks {who}");
    }
    let page = Port::reserve()?;
    let _page = Process::spawn(
        "page",
        binary,
        words(&format!("page --listen={} {}", page.address(), viewer.kubeconfig)),
        logs,
    )?;
    let browser = reqwest::Client::builder().no_proxy().build()?;
    let shows_page = async || {
        let text = browser.get(page.http_url()).send().await?.error_for_status()?.text().await?;
        ensure!(text.contains("<main>"));
        Ok(())
    };
    eventually("the page is served", shows_page).await?;
    ensure!(browser.get(page.http_url()).header("host", "rebound.example").send().await?.status() == 421);

    // Every command makes new connections, and none may fail.
    let is_trusted =
        || anyhow::Ok(std::fs::read_to_string(format!("{own}/ca.crt"))?.contains(&first_authority));
    let mut rounds = 0;
    while is_trusted()? {
        output(binary, &format!("status {}", if rounds % 2 == 0 { &as_admin } else { &viewer.kubeconfig }))
            .await?;
        cx.holds_for(Duration::from_secs(1), "the processes run", async || {
            coordinator.check().and(worker.check())
        })
        .await?;
        rounds += 1;
    }
    ensure!(rounds > 0, "the first authority had expired before the fleet was up");
    coordinator.restart()?;
    worker.restart()?;
    eventually("they meet under the next authority", async || has_worker(&as_admin).await).await?;
    eventually("the page has found its way back", shows_page).await?;
    has_expiry_metrics(Path::new(&own), &https).await
}

async fn grant(cx: &Cx, name: &str, user: &str, rules: Value) -> Result<()> {
    let kind = |kind| json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": name}});
    cx.create(kind("ClusterRole").with(json!({"rules": rules}))).await?;
    let binding = json!({"roleRef": {"kind": "ClusterRole", "name": name}, "subjects": [{"kind": "User", "name": user}]});
    cx.create(kind("ClusterRoleBinding").with(binding)).await.map(drop)
}

/// The flag for a kubeconfig whose user has a client certificate, as kubeadm's have.
fn with_certificate(cluster: &Cluster, user: &str) -> Result<String> {
    let [authority, key] = ["ca.crt", "ca.key"].map(|name| std::fs::read_to_string(cluster.pki.file(name)));
    let issuer = rcgen::Issuer::from_ca_cert_pem(&authority?, rcgen::KeyPair::from_pem(&key?)?)?;
    let (key, mut params) = (rcgen::KeyPair::generate()?, rcgen::CertificateParams::default());
    params.distinguished_name.push(rcgen::DnType::CommonName, user);
    let mut config: Value = serde_json::from_slice(&std::fs::read(cluster.kubeconfig())?)?;
    config["users"][0]["user"] = json!({
        "client-certificate-data": BASE64_STANDARD.encode(params.signed_by(&key, &issuer)?.pem()),
        "client-key-data": BASE64_STANDARD.encode(key.serialize_pem()),
    });
    let path = cluster.scratch().join(format!("{user}.kubeconfig"));
    std::fs::write(&path, config.to_string())?;
    Ok(format!("--kubeconfig={}", path.display()))
}

/// Makes the coordinator's pod, and the ConfigMap that leads to it.
async fn announce(cx: &Cx, kubelet_port: u16, port: u16) -> Result<()> {
    let status = json!({
        "addresses": [{"type": "ExternalDNS", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet_port}},
    });
    cx.create(object::<Node>("host", json!({"status": status}))).await?;
    cx.kubectl("create serviceaccount default").await?;
    cx.create(pod("coordinator", "coordinator").spec(json!({"nodeName": "host"}))).await?;
    cx.patch_status::<Pod>("coordinator", json!({"phase": "Running"})).await?;
    let data = json!({"namespace": "fleet", "selector": "app=coordinator", "port": port.to_string(), "serverName": SERVER_NAME});
    cx.in_namespace("kube-system")
        .create(object::<ConfigMap>("bulkhead-access", json!({"data": data})))
        .await
        .map(drop)
}

async fn has_expiry_metrics(mount: &Path, https: &Port) -> Result<()> {
    let roots = reqwest::Certificate::from_pem_bundle(&std::fs::read(mount.join("ca.crt"))?)?;
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only(roots)
        .resolve(SERVER_NAME, https.address())
        .build()?;
    let metrics = client
        .get(format!("https://{SERVER_NAME}:{}/metrics", https.address().port()))
        .send()
        .await?
        .text()
        .await?;
    let seconds_until = |edge: &str| {
        let series = format!("bulkhead_certificate_{edge}_timestamp_seconds{{certificate=\"grpc\"}} ");
        let value =
            metrics.lines().find_map(|line| line.strip_prefix(&series)).context("there is no such metric")?;
        anyhow::Ok(value.parse::<i64>()? - jiff::Timestamp::now().as_second())
    };
    ensure!((-32..=0).contains(&seconds_until("start")?) && (0..=30).contains(&seconds_until("expiration")?));
    Ok(())
}
