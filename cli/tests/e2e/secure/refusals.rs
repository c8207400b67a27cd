//! Who gets in.

use super::*;

fn stranger(stage: &Stage) -> Result<Authority> {
    Authority::new(&stage.cx.cluster().scratch().join("stranger"))
}

pub async fn grpc_needs_the_right_certificate(stage: &Stage) -> Result<()> {
    ensure!(stage.admin("rebalance").await.is_ok() && stage.admin("status").await?.contains("enforced"));
    let cases = [
        ("--insecure".to_owned(), "no coordinator answers"),
        (stage.ca.grpc_flags(&stranger(stage)?.issue("bulkhead-admin", VALID)?), "no coordinator answers"),
        (stage.ca.grpc_flags(&stage.ca.issue("bulkhead-admin", EXPIRED)?), "no coordinator answers"),
        (stage.ca.grpc_flags(&stage.ca.file("bulkhead-worker-2200.pem")), "organization is bulkhead-admin"),
    ];
    for (flags, cause) in cases {
        let refusal =
            stage.admin_with(&flags, "drain a").await.err().with_context(|| format!("{flags} got in"))?;
        ensure!(refusal.to_string().contains(cause), "{refusal}");
    }

    let client = reqwest::Client::builder().no_proxy();
    let client = client
        .tls_certs_only([reqwest::Certificate::from_pem(&std::fs::read(stage.ca.file("ca.crt"))?)?])
        .build()?;
    let without_certificate = client
        .post(format!("https://{}/bulkhead.admin.v1.Admin/GetStatus", stage.grpc.address()))
        .send()
        .await;
    ensure!(without_certificate.is_err() && !stage.admin("status").await?.contains("cordoned"));
    Ok(())
}

pub async fn a_relay_is_known_by_its_role(stage: &Stage) -> Result<()> {
    let relay = eventually("both workers read from the real relay, and from no other server", async || {
        let status: Value = serde_json::from_str(&stage.admin("status -o json").await?)?;
        let log = std::fs::read_to_string(stage.cx.cluster().logs().join("b.log"))?;
        ensure!(
            status["relays"][1]["workers"] == 2 && log.contains("the server needs a certificate"),
            "{}",
            status["relays"]
        );
        Ok(status["relays"][1]["address"].as_str().unwrap_or_default().to_owned())
    })
    .await?;

    let client = reqwest::Client::builder().no_proxy().http2_prior_knowledge();
    let client = client
        .tls_certs_only([reqwest::Certificate::from_pem(&std::fs::read(stage.ca.file("ca.crt"))?)?])
        .identity(reqwest::Identity::from_pem(&std::fs::read(stage.ca.issue("bulkhead-admin", VALID)?)?)?);
    let reply = client.build()?.post(format!("https://{relay}/bulkhead.relay.v1.Relay/List")).send().await?;
    ensure!(
        reply.headers().get("grpc-status").is_some_and(|code| code == "7"),
        "an admin may read from a relay"
    );
    Ok(())
}

/// Returns an account that may read every route.
pub async fn https_asks_the_apiserver(stage: &Stage) -> Result<Account> {
    let (cx, reader) = (&stage.cx, Account::create(stage.cx.cluster(), "reader").await?);
    let [known, expired, foreign] = [
        stage.ca.issue("scraper", VALID)?,
        stage.ca.issue("scraper", EXPIRED)?,
        stranger(stage)?.issue("scraper", VALID)?,
    ];
    let cases = [
        (0, "/healthz", "", 200),
        (1, "/livez", "", 200),
        (2, "/healthz", "", 401),
        (0, "/", "", 403),
        (1, "/metrics", "", 403),
        (1, "/debug/pprof/profile", "", 403),
        (1, "/healthz", "no-such-token", 401),
        (1, "/metrics", &reader.token, 403),
        (1, "/metrics", &known, 403),
    ];
    for (server, path, credentials, wanted) in cases {
        let (code, text) = stage.fetch(server, path, credentials).await?;
        ensure!(code == wanted, "{path} of server {server}: {text}");
    }

    cx.kubectl("create clusterrole reader --verb=get --non-resource-url=*").await?;
    cx.kubectl(&format!(
        "create clusterrolebinding reader --clusterrole=reader --user={} --user=scraper",
        reader.user
    ))
    .await?;
    for (credentials, wanted) in [(&reader.token, 200), (&known, 200), (&expired, 401), (&foreign, 401)] {
        eventually("the right is in force", async || {
            ensure!(stage.fetch(1, "/metrics", credentials).await?.0 == wanted);
            Ok(())
        })
        .await?;
    }
    // Without --client-ca-file, only the cluster's own CA counts.
    ensure!(stage.fetch(0, "/metrics", &known).await?.0 == 401);
    Ok(reader)
}

pub async fn a_new_authority_takes_effect_without_a_restart(stage: &Stage) -> Result<()> {
    let old_admin = stage.ca.issue("bulkhead-admin", VALID + 1)?;
    let new = Authority::new(&stage.cx.cluster().scratch().join("fleet"))?;
    new.issue("server", VALID)?;
    new.issue("bulkhead-worker", VALID)?;
    stage.admin_with(&new.grpc_flags(&new.issue("bulkhead-admin", VALID)?), "status").await?;
    ensure!(stage.admin_with(&new.grpc_flags(&old_admin), "status").await.is_err());
    ensure!(stage.fetch(1, "/healthz", "").await?.0 == 200);
    Ok(())
}
