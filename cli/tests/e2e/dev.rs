//! `bulkhead dev`, used as a new user would use it.

use std::fs;
use std::path::Path;

use bulkhead_testbed::Process;
use tokio::process::Command;

use crate::harness::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        own_cluster(its_printed_commands_work_and_sigterm_leaves_nothing),
        own_cluster(sigkill_leaves_no_process),
    ]
}

async fn its_printed_commands_work_and_sigterm_leaves_nothing(lab: &Lab) -> Result<()> {
    let dir = lab.dir().join("my cluster");
    let dev = start(lab, &dir)?;
    dev.until_ready(|| async { Ok(fs::metadata(dir.join("kubeconfig")).map(drop)?) }).await?;
    let banner = fs::read_to_string(dev.log())?;
    ensure!(banner.contains("simulated"), "{banner}");
    let printed = |part| banner.lines().find(|line| line.contains(part)).with_context(|| banner.clone());

    shell(printed(" create deployment ")?).await?;
    eventually("three pods run", async || {
        let pods = shell(printed(" get pods ")?).await?;
        ensure!(pods.matches("Running").count() == 3, "{pods}");
        Ok(())
    })
    .await?;
    let kubectl = printed(" get pods ")?.split(" get pods ").next().unwrap();
    shell(&format!("{kubectl} expose deployment web --port 80 --type LoadBalancer")).await?;
    shell(&format!("{kubectl} wait service/web --for=jsonpath={{.status.loadBalancer.ingress[0].ip}}"))
        .await?;
    shell(&format!("{kubectl} delete service web --timeout=60s")).await?;
    let addresses = shell(&format!("{kubectl} get ipaddresses")).await?;
    ensure!(!addresses.contains("198.18."), "{addresses}");
    let status = shell(printed(" status ")?).await?;
    ensure!(status.contains("worker-1") && !status.contains("worker-2"), "{status}");

    ensure!(dev.terminate().await?.success(), "{}", dev.log_tail());
    let left: Vec<_> = fs::read_dir(&dir)?.flatten().map(|entry| entry.file_name()).collect();
    ensure!(left == ["logs"], "{left:?}");
    no_process_uses(&dir).await
}

async fn sigkill_leaves_no_process(lab: &Lab) -> Result<()> {
    let dir = lab.dir().join("cluster");
    let dev = start(lab, &dir)?;
    dev.until_ready(|| async {
        ensure!(processes_using(&dir)?.iter().any(|line| line.contains("kube-apiserver")));
        Ok(())
    })
    .await?;
    dev.kill();
    no_process_uses(&dir).await
}

fn start(lab: &Lab, dir: &Path) -> Result<Process> {
    let args = ["dev", "--workers", "2", "--dir", &dir.to_string_lossy()].map(String::from);
    Process::spawn("dev", lab.binary(), args.into(), lab.dir())
}

async fn shell(line: &str) -> Result<String> {
    // Keeps kubectl's cache out of the user's home.
    let cache = tempfile::tempdir()?;
    let output = Command::new("sh").args(["-c", line]).env("KUBECACHEDIR", cache.path()).output().await?;
    ensure!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

async fn no_process_uses(dir: &Path) -> Result<()> {
    eventually("every process has ended", async || {
        let left = processes_using(dir)?;
        ensure!(left.is_empty(), "{left:#?}");
        Ok(())
    })
    .await
}

/// Every process that `dev` starts has a path inside its directory among its arguments.
fn processes_using(dir: &Path) -> Result<Vec<String>> {
    let lines =
        fs::read_dir("/proc")?.flatten().filter_map(|it| fs::read_to_string(it.path().join("cmdline")).ok());
    Ok(lines.filter(|line| line.contains(&format!("{}/", dir.display()))).collect())
}
