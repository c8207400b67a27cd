//! `bulkhead check-provider`, over mutual TLS. It needs no cluster.

use bulkhead_testbed::Pki;
use tokio::process::Command;
use tonic::transport::{Certificate, Identity, ServerTlsConfig};

use super::*;

pub async fn the_check_tells_a_sound_provider_from_a_flawed_one(lab: &Lab) -> Result<()> {
    let pki = Pki::generate(lab.dir().join("pki"))?;
    let read = |name| std::fs::read(pki.file(name));
    let tls =
        ServerTlsConfig::new().identity(Identity::from_pem(read("apiserver.crt")?, read("apiserver.key")?));
    let provider =
        MockProvider::start(Some(tls.client_ca_root(Certificate::from_pem(read("front-proxy-ca.crt")?))))?;
    let ca = pki.file("ca.crt");
    let identity = [
        format!("--cloud-provider-cert-file={}", pki.file("front-proxy-client.crt")),
        format!("--cloud-provider-key-file={}", pki.file("front-proxy-client.key")),
    ];
    provider.cloud().run_machine("vm", "10.1.0.4");
    let check = async |identity: &[String]| {
        let mut command = Command::new(lab.binary());
        command.args(["check-provider", "--node-name=vm", "--route-cidr=192.0.2.0/24"]).args(identity);
        command.args([
            format!("--cloud-provider=https://{}", provider.address()),
            format!("--cloud-provider-ca-file={ca}"),
        ]);
        let output = command.output().await?;
        anyhow::Ok((output.status.success(), String::from_utf8([output.stdout, output.stderr].concat())?))
    };

    let (passed, report) = check(&identity).await?;
    ensure!(passed && report.lines().filter(|line| line.starts_with("ok")).count() > 25, "{report}");
    let (passed, report) = check(&[]).await?;
    ensure!(!passed && report.contains("cannot read the provider's capabilities"), "{report}");
    provider.cloud().takes_late_calls = true;
    let (passed, report) = check(&identity).await?;
    ensure!(!passed && report.contains("FAIL  an overtaken call cannot bring it back"), "{report}");
    let cloud = provider.cloud();
    ensure!(cloud.balancers.is_empty() && cloud.routes.is_empty(), "the check left something behind");
    Ok(())
}
