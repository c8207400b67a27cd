//! Reaches the coordinators' HTTPS listeners with a kubeconfig alone: through the apiserver's port forwarding, and with the
//! kubeconfig's own credentials, which a coordinator has the apiserver review.

use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::http::{HeaderValue, Request, Response, Uri, header};
use bulkhead_serve::access_map::{CA_KEY, NAME, NAMESPACE};
use bulkhead_serve::tls::{provider, roots_from_pem};
use bulkhead_support::error::one_line;
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::api::ListParams;
use kube::client::middleware::AuthLayer;
use kube::client::{Body, ConfigExt};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, ResourceExt};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio_rustls::TlsConnector;
use tonic::transport::{Channel, Endpoint};
use tower::{BoxError, Layer, ServiceExt, service_fn};

const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Clone, clap::Args)]
pub struct ClusterFlags {
    /// Find the coordinators in this cluster, and act as its user [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl ClusterFlags {
    pub const IDS: [&str; 2] = ["kubeconfig", "context"];

    async fn config(&self) -> Result<Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let read = async {
            let file = self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from)?;
            Config::from_custom_kubeconfig(file, &options).await
        };
        // A YAML error goes on to quote the file, keys included.
        let config = read.await.map_err(|error| anyhow::Error::msg(one_line(&error)));
        config.context("cannot use the kubeconfig; to do without, give --coordinator with --grpc-cert-file or --insecure")
    }
}

pub struct Tunnels {
    pods: Api<Pod>,
    selector: String,
    port: u16,
    server_name: ServerName<'static>,
    tls: TlsConnector,
    token: Option<AuthLayer>,
}

impl Tunnels {
    pub async fn open(flags: &ClusterFlags) -> Result<Self> {
        let config = flags.config().await?;
        ensure!(
            config.auth_info.impersonate.is_none(),
            "the kubeconfig impersonates, which coordinators do not honour"
        );
        let client = Client::try_from(config.clone())?;
        let maps = Api::<ConfigMap>::namespaced(client.clone(), NAMESPACE);
        let map =
            in_time(maps.get_opt(NAME)).await.with_context(|| format!("cannot read {NAMESPACE}/{NAME}"))?;
        let missing =
            || format!("there is no ConfigMap {NAMESPACE}/{NAME}, so Bulkhead's chart is not installed here");
        let data = map.with_context(missing)?.data.unwrap_or_default();
        let entry = |key: &str| {
            data.get(key).with_context(|| format!("the ConfigMap {NAMESPACE}/{NAME} lacks {key}"))
        };
        let roots = entry(CA_KEY).context("no coordinator has started yet")?;
        let mut tls = ClientConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(
                roots_from_pem(roots).context("the coordinators have published no usable CA")?,
            )
            .with_client_cert_resolver(config.rustls_client_config()?.client_auth_cert_resolver);
        tls.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Self {
            pods: Api::namespaced(client, entry("namespace")?),
            selector: entry("selector")?.clone(),
            port: entry("port")?.parse()?,
            server_name: entry("serverName")?.clone().try_into()?,
            tls: Arc::new(tls).into(),
            token: config.auth_layer()?,
        })
    }

    /// A channel to each running coordinator, by its pod's name, the ready ones first. Each connects when it is first used.
    pub async fn channels(&self, tune: impl Fn(Endpoint) -> Endpoint) -> Result<Vec<(String, Channel)>> {
        let running = ListParams::default().labels(&self.selector).fields("status.phase=Running");
        let mut pods =
            in_time(self.pods.list(&running)).await.context("cannot list the coordinators' pods")?.items;
        ensure!(!pods.is_empty(), "no coordinator's pod is running");
        pods.sort_by_key(|pod| {
            let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
            (
                pod.metadata.deletion_timestamp.is_some(),
                !conditions.any(|it| it.type_ == "Ready" && it.status == "True"),
            )
        });
        // Only the connector decides where a connection goes.
        let endpoint = || tune(Endpoint::from_static("http://coordinator").connect_timeout(PATIENCE));
        Ok(pods.iter().map(|pod| (pod.name_any(), self.channel(pod.name_any(), endpoint()))).collect())
    }

    fn channel(&self, pod: String, endpoint: Endpoint) -> Channel {
        let (route, port) = ((self.pods.clone(), pod, self.tls.clone(), self.server_name.clone()), self.port);
        endpoint.connect_with_connector_lazy(service_fn(move |_: Uri| {
            let (pods, pod, tls, server_name) = route.clone();
            async move {
                let stream =
                    pods.portforward(&pod, &[port]).await?.take_stream(port).ok_or("no port is forwarded")?;
                Ok::<_, BoxError>(TokioIo::new(tls.connect(server_name, stream).await?))
            }
        }))
    }

    /// The `Authorization` header, if the user has a token. One that is about to expire is renewed.
    pub async fn authorization(&self) -> Result<Option<HeaderValue>> {
        let Some(layer) = &self.token else { return Ok(None) };
        let mirror = service_fn(|request: Request<Body>| {
            let token = request.headers().get(header::AUTHORIZATION).cloned();
            std::future::ready(Ok::<_, BoxError>(Response::new(token)))
        });
        let reply = layer.layer(mirror).oneshot(Request::new(Body::empty()));
        let reply =
            (Box::pin(reply) as Pin<Box<dyn Future<Output = Result<Response<_>, BoxError>> + Send>>).await;
        Ok(reply.map_err(anyhow::Error::from_boxed).context("cannot get the user's token")?.into_body())
    }
}

async fn in_time<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T> {
    match tokio::time::timeout(PATIENCE, request).await.context("the apiserver does not answer")? {
        Err(kube::Error::Api(refusal)) => Err(anyhow::Error::msg(super::text::printable(&refusal.message))),
        answer => Ok(answer?),
    }
}
