//! Stock's command line.

use bulkhead_testbed::Binaries;

use crate::harness::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        own_cluster(every_flag_of_stock_is_known),
        own_cluster(a_flag_wins_over_a_variable_and_that_over_the_file),
    ]
}

async fn every_flag_of_stock_is_known(lab: &Lab) -> Result<()> {
    let stock = output(&Binaries::find().await?.controller_manager, "--help").await?;
    let names = |help: &str| -> Vec<String> {
        let lines = help.lines().filter(|line| line.starts_with("      --") || line.starts_with("  -"));
        lines
            .filter_map(|line| Some(line.split("--").nth(1)?.split([' ', '[', '=']).next()?.to_owned()))
            .collect()
    };
    let (wanted, known) = (names(&stock), names(&output(lab.binary(), "worker --help").await?));
    let unknown: Vec<_> = wanted.iter().filter(|flag| !known.contains(flag)).collect();
    ensure!(wanted.len() > 130 && unknown.is_empty(), "of {}, {unknown:?}", wanted.len());

    let kubeadm = "--allocate-node-cidrs=true --authentication-kubeconfig=/etc/kubernetes/controller-manager.conf \
        --bind-address=127.0.0.1 --client-ca-file=/etc/kubernetes/pki/ca.crt --cluster-cidr=10.244.0.0/16 --cluster-name=kubernetes \
        --cluster-signing-cert-file=/etc/kubernetes/pki/ca.crt --cluster-signing-key-file=/etc/kubernetes/pki/ca.key \
        --controllers=*,bootstrapsigner,tokencleaner --kubeconfig=/etc/kubernetes/controller-manager.conf --leader-elect=true \
        --requestheader-client-ca-file=/etc/kubernetes/pki/front-proxy-ca.crt --root-ca-file=/etc/kubernetes/pki/ca.crt \
        --service-account-private-key-file=/etc/kubernetes/pki/sa.key --use-service-account-credentials=true";
    ensure!(output(lab.binary(), &format!("config show {kubeadm}")).await?.contains("bootstrapsigner"));
    ensure!(output(lab.binary(), "completions bash").await?.contains("--node-monitor-period"));
    Ok(())
}

async fn a_flag_wins_over_a_variable_and_that_over_the_file(lab: &Lab) -> Result<()> {
    let file = lab.dir().join("config.yaml");
    let shown = output(
        lab.binary(),
        "config show --concurrent-job-syncs=1 --concurrent-rc-syncs=1 --concurrent-gc-syncs=1",
    )
    .await?;
    std::fs::write(&file, shown)?;
    let mut command = tokio::process::Command::new(lab.binary());
    command.args(["config", "show", "--concurrent-gc-syncs=3"]).env("BULKHEAD_CONFIG", &file);
    command.envs([
        ("BULKHEAD_CONCURRENT_RC_SYNCS", "2"),
        ("BULKHEAD_CONCURRENT_GC_SYNCS", "2"),
        ("BULKHEAD_CONCURRENT_JOB_SYNCS", ""),
    ]);
    let shown = String::from_utf8(command.output().await?.stdout)?;
    ensure!(
        ["job-syncs: 1", "rc-syncs: 2", "gc-syncs: 3"].iter().all(|line| shown.contains(line)),
        "{shown}"
    );
    Ok(())
}
