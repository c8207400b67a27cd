//! Certificate requests, and a node that joins as kubeadm has it.

mod drafts;
mod identity;
mod readings;

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine as _};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::certificates::v1::CertificateSigningRequest as Csr;
use k8s_openapi::api::core::v1::{ConfigMap, Node, Secret};
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};

use crate::harness::*;

const CLIENT: &str = "kubernetes.io/kube-apiserver-client";
const KUBELET: &str = "kubernetes.io/kube-apiserver-client-kubelet";
const REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";

pub fn scenarios() -> Vec<Scenario> {
    let mut scenarios = vec![
        scenario(an_approved_request_gives_a_certificate_that_authenticates),
        scenario(a_forbidden_request_is_failed_and_never_signed),
        scenario(a_node_joins_with_a_bootstrap_token),
        scenario(a_certificate_that_was_issued_late_can_be_fetched),
        scenario(a_bootstrap_token_lasts_as_long_as_the_apiserver_accepts_it),
    ];
    scenarios.extend(readings::scenarios());
    scenarios
}

fn request(name: &str, signer: &str, [user, group]: [&str; 2], usages: &[&str]) -> Result<(Csr, KeyPair)> {
    let (key, mut params) = (KeyPair::generate()?, CertificateParams::default());
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, user);
    params.distinguished_name.push(DnType::OrganizationName, group);
    let request = BASE64_STANDARD.encode(params.serialize_request(&key)?.pem()?);
    Ok((object(name, json!({"spec": {"signerName": signer, "request": request, "usages": usages}})), key))
}

async fn approve(cx: &Cx, csr: Csr) -> Result<String> {
    approve_at(cx, csr, Timestamp::now()).await
}

async fn approve_at(cx: &Cx, csr: Csr, time: Timestamp) -> Result<String> {
    let name = cx.create(csr).await?.name_any();
    let condition = json!({"type": "Approved", "status": "True", "reason": "ByTest", "lastUpdateTime": time});
    let approval = json!({"status": {"conditions": [condition]}});
    cx.call(&format!("{REQUESTS}/{name}/approval"), Action::MergePatch(&approval)).await?;
    Ok(name)
}

async fn certificate_of(cx: &Cx, name: &str) -> Result<Vec<u8>> {
    let csr =
        cx.wait_for(name, "is issued", |csr: &Csr| field(csr, "/status/certificate").is_string()).await?;
    Ok(csr.status.and_then(|status| status.certificate).unwrap_or_default().0)
}

fn client(cx: &Cx) -> Result<reqwest::ClientBuilder> {
    Ok(reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([reqwest::Certificate::from_pem(cx.cluster().pki.ca_pem().as_bytes())?]))
}

async fn who_is(cx: &Cx, certificate: &[u8], key: &KeyPair) -> Result<Value> {
    let identity = reqwest::Identity::from_pem(&[certificate, key.serialize_pem().as_bytes()].concat())?;
    let url = format!("{}/apis/authentication.k8s.io/v1/selfsubjectreviews", cx.cluster().apiserver.url());
    let reply = client(cx)?.identity(identity).build()?.post(url).json(&json!({})).send().await?;
    Ok(reply.error_for_status()?.json::<Value>().await?["status"]["userInfo"].take())
}

async fn an_approved_request_gives_a_certificate_that_authenticates(cx: &Cx) -> Result<()> {
    let (csr, key) = request(cx.namespace(), CLIENT, ["tester", "testers"], &["client auth"])?;
    let certificate =
        certificate_of(cx, &approve(cx, csr.spec(json!({"expirationSeconds": 600}))).await?).await?;
    let user = who_is(cx, &certificate, &key).await?;
    ensure!(user["username"] == "tester" && user["groups"][0] == "testers", "{user}");

    let block = x509_parser::pem::parse_x509_pem(&certificate)?.1;
    let parsed = block.parse_x509()?;
    ensure!(
        parsed.validity().not_after.timestamp() - parsed.validity().not_before.timestamp() == 900
            && !parsed.is_ca()
    );
    Ok(())
}

async fn a_forbidden_request_is_failed_and_never_signed(cx: &Cx) -> Result<()> {
    let (node, usual) = (["system:node:a", "system:nodes"], ["client auth", "digital signature"]);
    let cases: [(_, _, &[&str], _); 4] = [
        (CLIENT, node, &["client auth", "server auth"], "invalid usage for client certificate: server auth"),
        (KUBELET, ["system:node:a", "admins"], &usual, "subject organization is not system:nodes"),
        (
            KUBELET,
            node,
            &["client auth"],
            "usages did not match [client auth digital signature key encipherment]",
        ),
        (
            "kubernetes.io/kubelet-serving",
            node,
            &["server auth", "digital signature"],
            "DNS or IP subjectAltName is required",
        ),
    ];
    for (number, (signer, subject, usages, message)) in cases.into_iter().enumerate() {
        let name = approve(cx, request(&cx.unique(&number.to_string()), signer, subject, usages)?.0).await?;
        let csr = cx.wait_for_condition::<Csr>(&name, "Failed", "True").await?;
        let failure = condition(&csr, "Failed").unwrap();
        ensure!((failure.reason.as_str(), failure.message.as_str()) == ("SignerValidationFailure", message));
        ensure!(field(&csr, "/status/certificate").is_null());
    }
    Ok(())
}

async fn a_node_joins_with_a_bootstrap_token(cx: &Cx) -> Result<()> {
    let (id, secret, system) = ("abcdef", "0123456789abcdef", cx.in_namespace("kube-system"));
    let fields = json!({"token-id": id, "token-secret": secret, "usage-bootstrap-signing": "true", "usage-bootstrap-authentication": "true"});
    let token = json!({"type": "bootstrap.kubernetes.io/token", "stringData": fields});
    let token = system.create(object::<Secret>(&format!("bootstrap-token-{id}"), token)).await?.name_any();
    for role in
        ["system:node-bootstrapper", "system:certificates.k8s.io:certificatesigningrequests:nodeclient"]
    {
        let group = "rbac.authorization.k8s.io";
        let binding = json!({
            "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": role},
            "subjects": [{"apiGroup": group, "kind": "Group", "name": "system:bootstrappers"}],
        });
        cx.create(object::<ClusterRoleBinding>(&cx.unique(role), binding)).await?;
    }

    let public = cx.in_namespace("kube-public");
    public.create(config_map("cluster-info").with(json!({"data": {"kubeconfig": "apiVersion: v1"}}))).await?;
    let [header, content] = [r#"{"alg":"HS256","kid":"abcdef"}"#, "apiVersion: v1"]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part));
    let tag = hmac::sign(
        &hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()),
        format!("{header}.{content}").as_bytes(),
    );
    let signature = |info: &ConfigMap| field(info, "/data/jws-kubeconfig-abcdef");
    public
        .wait_for("cluster-info", "is signed", |info| {
            signature(info) == format!("{header}..{}", BASE64_URL_SAFE_NO_PAD.encode(tag))
        })
        .await?;

    let user = format!("system:node:{}", cx.unique("node"));
    let (csr, key) =
        request(cx.namespace(), KUBELET, [&user, "system:nodes"], &["client auth", "digital signature"])?;
    let (joiner, url) = (client(cx)?.build()?, format!("{}{REQUESTS}", cx.cluster().apiserver.url()));
    let ask = async || {
        Ok(joiner
            .post(&url)
            .bearer_auth(format!("{id}.{secret}"))
            .json(&csr)
            .send()
            .await?
            .error_for_status()?)
    };
    eventually("the token is accepted", ask).await?;
    ensure!(who_is(cx, &certificate_of(cx, cx.namespace()).await?, &key).await?["username"] == user);
    ensure!(condition(&cx.get::<Csr>(cx.namespace()).await?, "Approved").unwrap().reason == "AutoApproved");

    let node = cx.add_node(NodeSpec { keep_not_ready_taint: true, ..NodeSpec::new("node") }).await?;
    let has_joined = |node: &Node| {
        field(node, "/spec/podCIDR").is_string()
            && !field(node, "/spec/taints").to_string().contains("not-ready")
    };
    cx.wait_for(&node, "has a CIDR and no not-ready taint", has_joined).await?;

    system.patch::<Secret>(&token, json!({"stringData": {"expiration": "2020-01-01T00:00:00Z"}})).await?;
    system.wait_until_gone::<Secret>(&token).await?;
    public
        .wait_for("cluster-info", "has lost the signature", |info| signature(info).is_null())
        .await
        .map(drop)
}

async fn a_certificate_that_was_issued_late_can_be_fetched(cx: &Cx) -> Result<()> {
    let (csr, _) = request(cx.namespace(), CLIENT, ["tester", "testers"], &["client auth"])?;
    let name = approve_at(cx, csr, Timestamp::now() - SignedDuration::from_hours(2)).await?;
    certificate_of(cx, &name).await?;
    cx.stays("the request is there", async || cx.get::<Csr>(&name).await.map(drop)).await
}

async fn a_bootstrap_token_lasts_as_long_as_the_apiserver_accepts_it(cx: &Cx) -> Result<()> {
    let system = cx.in_namespace("kube-system");
    let create = async |id: &str, expiration: &str| {
        let fields = json!({"token-id": id, "token-secret": "0123456789abcdef", "expiration": expiration});
        let token = json!({"type": "bootstrap.kubernetes.io/token", "stringData": fields});
        anyhow::Ok(system.create(object::<Secret>(&format!("bootstrap-token-{id}"), token)).await?.name_any())
    };
    let lasting =
        [create("never0", "9999-12-31T23:59:59Z").await?, create("short0", "2999-01-01T1:00:00Z").await?];
    system.wait_until_gone::<Secret>(&create("space0", "2999-01-01 00:00:00Z").await?).await?;
    for name in &lasting {
        cx.stays("the token is there", async || system.get::<Secret>(name).await.map(drop)).await?;
    }
    Ok(())
}
