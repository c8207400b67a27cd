//! The node agent, with the least rights that it needs, against replies shaped as Azure documents them.

use std::path::PathBuf;

use bulkhead_testbed::provider::{Answer, MetadataMock};
use bulkhead_testbed::{Port, Process};

use super::*;

const ZONE: &str = "topology.kubernetes.io/zone";
const MOST_HEAP_KIB: u64 = 20 * 1024;

pub async fn run(lab: &Lab, cx: &Cx) -> Result<()> {
    cx.kubectl("create clusterrole node-agent --verb=get,watch,patch --resource=nodes,nodes/status").await?;
    cx.kubectl("create clusterrolebinding node-agent --clusterrole=node-agent --user=node-agent").await?;
    let mut config: Value = serde_json::from_slice(&std::fs::read(cx.cluster().kubeconfig())?)?;
    config["users"][0]["user"]["as"] = json!("node-agent");
    let kubeconfig = cx.cluster().scratch().join("node-agent.kubeconfig");
    std::fs::write(&kubeconfig, config.to_string())?;
    let bench = &Bench { lab, cx, kubeconfig };
    tokio::try_join!(
        a_zonal_machine(bench),
        a_machine_behind_a_load_balancer(bench),
        a_provider_instead(bench),
        failing(bench, "throttled", (429, String::new()), "429 Too Many Requests"),
        failing(bench, "broken", (500, "{}".into()), "500 Internal Server Error"),
        failing(bench, "empty", (200, String::new()), "the reply is empty"),
        failing(bench, "malformed", (200, "{\"compute\": {".into()), "malformed JSON"),
        failing(bench, "hollow", (200, "{}".into()), "compute.resourceId"),
    )?;
    Ok(())
}

struct Bench<'a> {
    lab: &'a Lab,
    cx: &'a Cx,
    kubeconfig: PathBuf,
}

struct Agent {
    process: Process,
    metadata: MetadataMock,
    http: Port,
}

impl Bench<'_> {
    fn start(&self, node: &str, instance: Answer, flags: &[&str]) -> Result<Agent> {
        let (metadata, http) = (MetadataMock::start()?, Port::reserve()?);
        metadata.answer("instance", instance);
        let mut args = vec![
            "node-agent".to_owned(),
            format!("--kubeconfig={}", self.kubeconfig.display()),
            format!("--node-name={}", node.to_uppercase()),
            format!("--metadata-url={}", metadata.url()),
            format!("--http-listen={}", http.address()),
            "--insecure".to_owned(),
        ];
        args.extend(flags.iter().map(|flag| flag.to_string()));
        let process =
            Process::spawn(&format!("agent-{node}"), self.lab.binary(), args, self.cx.cluster().logs())?;
        Ok(Agent { process, metadata, http })
    }
}

impl Agent {
    async fn logs(&self, text: &str) -> Result<()> {
        self.process
            .until_ready(|| async {
                self.process.log_tail().contains(text).then_some(()).with_context(|| format!("no {text:?}"))
            })
            .await
    }

    async fn get(&self, path: &str) -> Result<String> {
        let config = kube::Config::new(self.http.http_url().parse()?);
        Ok(kube::Client::try_from(config)?
            .request_text(kube::core::Request::new("").get(path, &Default::default())?)
            .await?)
    }
}

fn instance(changes: Value) -> Answer {
    let document = json!({
        "compute": {
            "location": "WestUS2", "name": "MyVM", "osType": "Linux", "vmSize": "Standard_D2s_v3", "zone": "2",
            "platformFaultDomain": "1", "platformSubFaultDomain": "", "resourceGroupName": "MC_Shop", "tagsList": [],
            "resourceId": "/subscriptions/AB-12/resourceGroups/MC_Shop/providers/Microsoft.Compute/virtualMachines/MyVM",
        },
        "network": {"interface": [{
            "ipv4": {"ipAddress": [{"privateIpAddress": "10.0.0.4", "publicIpAddress": "203.0.113.4"}, {"privateIpAddress": "10.0.0.99", "publicIpAddress": ""}],
                "subnet": [{"address": "10.0.0.0", "prefix": "24"}]},
            "ipv6": {"ipAddress": [{"privateIpAddress": "fd00::4"}]},
            "macAddress": "000D3AF806EC",
        }]},
    });
    (200, document.with(changes).to_string())
}

fn private_only(ip: &str) -> Value {
    json!({"interface": [{"ipv4": {"ipAddress": [{"privateIpAddress": ip, "publicIpAddress": ""}]}, "ipv6": {"ipAddress": []}}]})
}

async fn a_zonal_machine(bench: &Bench<'_>) -> Result<()> {
    let (cx, agent) =
        (bench.cx, bench.start("zonal", instance(json!({})), &["--wait-routes", "--kube-api-qps=20"])?);
    agent.logs("waiting for the kubelet").await?;
    cx.create(
        new_node("zonal")
            .with(json!({"metadata": {"annotations": {"alpha.kubernetes.io/provided-node-ip": "10.0.0.4"}}})),
    )
    .await?;
    let node = initialized(cx, "zonal").await?;
    ensure!(
        field(&node, "/spec/providerID")
            == "azure:///subscriptions/ab-12/resourceGroups/mc_shop/providers/Microsoft.Compute/virtualMachines/MyVM"
    );
    ensure!(
        addresses(&node)
            == ["Hostname zonal", "InternalIP 10.0.0.4", "ExternalIP 203.0.113.4", "InternalIP fd00::4"]
    );
    ensure!(
        json!(node.labels())
            == json!({ZONE: "westus2-2", "topology.kubernetes.io/region": "westus2", "node.kubernetes.io/instance-type": "Standard_D2s_v3"})
    );
    ensure!(
        condition(&node, "NetworkUnavailable")
            .is_some_and(|it| it.status == "True" && it.reason == "NodeInitialization")
    );
    eventually("the agent is ready", async || agent.get("readyz").await).await?;
    ensure!(agent.get("metrics").await?.contains("bulkhead_node_agent_syncs_total{outcome=\"done\"}"));

    // Without the pages of the program itself, which in a debug build say nothing about a release.
    let status = std::fs::read_to_string(format!(
        "/proc/{}/status",
        agent.process.pid().context("the agent has ended")?
    ))?;
    let heap: u64 = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next()?.parse().ok())
        .context("no RssAnon")?;
    ensure!(heap < MOST_HEAP_KIB, "{status}");

    ensure!(agent.process.terminate().await?.success());
    Ok(())
}

async fn a_machine_behind_a_load_balancer(bench: &Bench<'_>) -> Result<()> {
    let compute = json!({"zone": "", "platformSubFaultDomain": "3", "tagsList": [{"name": "Platform_Interconnect_Group", "value": "g7"}]});
    let flags = ["--node-status-update-frequency=200ms", "--enable-deprecated-beta-topology-labels=true"];
    let (cx, agent) = (
        bench.cx,
        bench.start(
            "plain",
            instance(json!({"compute": compute, "network": private_only("10.0.0.5")})),
            &flags,
        )?,
    );
    cx.create(new_node("plain")).await?;
    let node = initialized(cx, "plain").await?;
    let labels = [
        ZONE,
        "failure-domain.beta.kubernetes.io/zone",
        "topology.kubernetes.azure.com/sub-fault-domain",
        "topology.kubernetes.azure.com/interconnect-group",
    ];
    ensure!(
        labels.map(|key| label(&node, key)) == ["1", "1", "3", "g7"]
            && condition(&node, "NetworkUnavailable").is_none()
    );
    ensure!(addresses(&node) == ["Hostname plain", "InternalIP 10.0.0.5"]);

    let listed = json!([{"frontendIpAddress": "203.0.113.9", "privateIpAddress": "10.0.0.9"}, {"frontendIpAddress": "203.0.113.5", "privateIpAddress": "10.0.0.5"}]);
    agent
        .metadata
        .answer("loadbalancer", (200, json!({"loadbalancer": {"publicIpAddresses": listed}}).to_string()));
    cx.wait_for("plain", "has its public address", |node| addresses(node)[2..] == ["ExternalIP 203.0.113.5"])
        .await?;
    agent.metadata.answer("loadbalancer", (503, String::new()));
    agent.metadata.answer("instance", instance(json!({"network": private_only("10.0.0.6")})));
    cx.wait_for("plain", "keeps it", |node| {
        addresses(node)[1..] == ["InternalIP 10.0.0.6", "ExternalIP 203.0.113.5"]
    })
    .await
    .map(drop)
}

async fn a_provider_instead(bench: &Bench<'_>) -> Result<()> {
    let provider = MockProvider::start(None)?;
    provider.cloud().run_machine("provided", "10.1.0.4");
    let flags = ["--use-instance-metadata=false", &format!("--cloud-provider=http://{}", provider.address())];
    let _agent = bench.start("provided", instance(json!({})), &flags)?;
    bench.cx.create(new_node("provided")).await?;
    ensure!(field(&initialized(bench.cx, "provided").await?, "/spec/providerID") == "mock://provided");
    Ok(())
}

async fn failing(bench: &Bench<'_>, name: &str, answer: Answer, cause: &str) -> Result<()> {
    bench.cx.create(new_node(name)).await?;
    let agent = bench.start(name, answer, &[])?;
    agent.logs(cause).await?;
    let node = bench.cx.get::<Node>(name).await?;
    ensure!(
        has_taint(&node, UNINITIALIZED) && addresses(&node).is_empty() && node.labels().is_empty(),
        "{node:?}"
    );
    agent.metadata.answer("instance", instance(json!({})));
    initialized(bench.cx, name).await.map(drop)
}
