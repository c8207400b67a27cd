//! A kube-apiserver on loopback, with RBAC and the aggregation layer.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::Result;
use kube::{Client, Config};

use crate::api::{self, Action};
use crate::pki::{FRONT_PROXY_USER, Pki};
use crate::port::Port;
use crate::process::Process;
use crate::users::{Tokens, User};
use crate::{SERVICE_RANGES, audit};

pub struct ApiServer {
    pub process: Process,
    port: Port,
    tokens: Tokens,
    ca_pem: String,
    admin: Client,
}

#[derive(Clone)]
pub(crate) struct Setup<'a> {
    pub name: &'a str,
    pub program: &'a Path,
    pub etcd_urls: &'a [String],
    pub tokens: Tokens,
    pub pki: &'a Pki,
    pub scratch: &'a Path,
    pub logs: &'a Path,
    pub audit_log: Option<&'a PathBuf>,
    pub flags: &'a [String],
    pub variables: &'a [(String, String)],
}

impl ApiServer {
    pub(crate) async fn start(setup: Setup<'_>) -> Result<Self> {
        let Setup { name, program, etcd_urls, tokens, pki, scratch, logs, audit_log, flags, variables } =
            setup;
        let port = Port::reserve()?;
        let token_file = scratch.join("tokens.csv");
        fs::write(&token_file, tokens.csv())?;
        let mut args = vec![
            format!("--etcd-servers={}", etcd_urls.join(",")),
            format!("--secure-port={}", port.address().port()),
            format!("--service-cluster-ip-range={SERVICE_RANGES}"),
            format!("--token-auth-file={}", token_file.display()),
            format!("--requestheader-allowed-names={FRONT_PROXY_USER}"),
        ];
        let files = [
            ("tls-cert-file", "apiserver.crt"),
            ("tls-private-key-file", "apiserver.key"),
            ("client-ca-file", "ca.crt"),
            ("service-account-key-file", "sa.pub"),
            ("service-account-signing-key-file", "sa.key"),
            ("requestheader-client-ca-file", "front-proxy-ca.crt"),
            ("proxy-client-cert-file", "front-proxy-client.crt"),
            ("proxy-client-key-file", "front-proxy-client.key"),
        ];
        args.extend(files.map(|(flag, file)| format!("--{flag}={}", pki.file(file))));
        let fixed = [
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            // A loopback address is not a valid endpoint for the `kubernetes` Service.
            "--endpoint-reconciler-type=none",
            "--authorization-mode=Node,RBAC",
            "--allow-privileged=true",
            "--enable-bootstrap-token-auth=true",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--requestheader-username-headers=X-Remote-User",
            "--requestheader-group-headers=X-Remote-Group",
            "--requestheader-extra-headers-prefix=X-Remote-Extra-",
            // No simulated node has such an address, so `kubectl logs` cannot dial a made-up IP.
            "--kubelet-preferred-address-types=ExternalDNS",
        ];
        args.extend(fixed.map(String::from));
        if let Some(audit_log) = audit_log {
            let policy = scratch.join("audit-policy.json");
            fs::write(&policy, audit::policy().to_string())?;
            fs::write(audit_log, "")?;
            args.push(format!("--audit-policy-file={}", policy.display()));
            args.push(format!("--audit-log-path={}", audit_log.display()));
            // In megabytes. Rotation would pull the file from under its readers.
            args.push("--audit-log-maxsize=1000000".into());
        }
        args.extend_from_slice(flags);

        let process = Process::spawn_with(name, program, args, variables.to_vec(), logs)?;
        let url = format!("https://{}", port.address());
        let admin = connect(tokens.kubeconfig(User::Admin, &url, pki.ca_pem())).await?;
        let server = Self { process, port, tokens, ca_pem: pki.ca_pem().into(), admin };
        server.heal().await?;
        Ok(server)
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.port.address())
    }

    /// Starts or resumes it if need be, and waits until it is ready.
    pub async fn heal(&self) -> Result<()> {
        self.process.start()?;
        let ready = || async {
            api::send(&self.admin, "/readyz", Action::Get, "*/*").await?;
            // These are made in the background, and readiness does not wait for them.
            for namespace in ["default", "kube-system", "kube-public", "kube-node-lease"] {
                api::call(&self.admin, &format!("/api/v1/namespaces/{namespace}"), Action::Get).await?;
            }
            Ok(())
        };
        self.process.until_ready(ready).await
    }

    /// Kills it, starts it again and waits until it is ready.
    pub async fn restart(&self) -> Result<()> {
        self.process.kill();
        self.heal().await
    }

    pub(crate) fn admin(&self) -> &Client {
        &self.admin
    }

    /// A client that bypasses the proxy.
    pub async fn client(&self, user: User) -> Result<Client> {
        connect(self.kubeconfig(user, &self.url())).await
    }

    /// Trusts this apiserver alone, and reaches it directly.
    pub(crate) fn http_client(&self) -> Result<reqwest::ClientBuilder> {
        let ca = reqwest::Certificate::from_pem(self.ca_pem.as_bytes())?;
        Ok(reqwest::Client::builder().no_proxy().tls_certs_only([ca]))
    }

    /// A request of the admin's, on a connection of its own. `kube` speaks only HTTP/1.1.
    pub fn get(&self, path: &str, version: http::Version) -> Result<reqwest::RequestBuilder> {
        let client = self.http_client()?;
        let client = if version == http::Version::HTTP_2 {
            client.http2_prior_knowledge()
        } else {
            client.http1_only()
        };
        Ok(client.build()?.get(self.url() + path).bearer_auth(self.tokens.of(User::Admin)))
    }

    pub(crate) fn kubeconfig(&self, user: User, server: &str) -> serde_json::Value {
        self.tokens.kubeconfig(user, server, &self.ca_pem)
    }
}

async fn connect(kubeconfig: serde_json::Value) -> Result<Client> {
    let kubeconfig = serde_json::from_value(kubeconfig)?;
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?;
    // A test should see the refusal that it provoked, and loopback needs no HTTPS_PROXY.
    config.default_retry = false;
    config.proxy_url = None;
    Ok(config.try_into()?)
}
