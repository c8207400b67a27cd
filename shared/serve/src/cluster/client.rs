//! A client that shares HTTP/2 connections, and follows the files of its credentials.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::http::{Method, Request, Response, StatusCode, Uri, header};
use http_body_util::BodyExt;
use kube::client::{Body, ConfigExt};
use kube::{Client, Config};
use tokio::sync::Mutex;
use tokio::time::Instant;
use tower::{BoxError, ServiceBuilder, service_fn};

use super::express::Express;
use super::pool::{Connection, Dialer, Pool};
use super::settings::{ConnectError, Settings};

const LOOK_AT_FILES_EVERY: Duration = Duration::from_secs(2);

/// Builds a client from a kubeconfig, or else from the pod's service account. `master` overrides the
/// apiserver's address. Nothing is sent yet.
///
/// A request with the header `Connection: close` gets an HTTP/1.1 connection of its own.
pub async fn connect(kubeconfig: Option<&Path>, master: Option<&Uri>) -> Result<Client, ConnectError> {
    let settings = Settings { kubeconfig: kubeconfig.map(Path::to_owned), master: master.cloned() };
    let config = settings.read().await?;
    let namespace = config.default_namespace.clone();
    let current = Mutex::new(Current::new(&settings, config)?);
    let transport = Arc::new(Transport { settings, current });
    let send = move |request| {
        let transport = transport.clone();
        async move {
            let (response, connection) = transport.identity().await.send(request).await?;
            // The stream counts against its connection until the body is dropped.
            let keep_connection = move |frame| {
                let _ = &connection;
                frame
            };
            Ok::<_, BoxError>(response.map(|body| body.map_frame(keep_connection)))
        }
    };
    Ok(Client::new(service_fn(send), namespace))
}

struct Transport {
    settings: Settings,
    current: Mutex<Current>,
}

struct Current {
    identity: Arc<Identity>,
    files: Vec<PathBuf>,
    contents: Vec<Option<Vec<u8>>>,
    looked: Instant,
}

/// The connections that were made with one set of credentials. Watches that are open outlive its replacement.
struct Identity {
    http1: Client,
    /// `None` through a proxy, and without TLS.
    http2: Option<Http2>,
    /// A certificate from a credentials plugin expires without any file changing.
    was_refused: AtomicBool,
}

struct Http2 {
    /// Sends a request on the connection in its extensions, or else by `express`.
    client: Client,
    express: Arc<Express>,
    /// Apart, so that watches never use up the streams that writes need.
    watches: Pool,
    requests: Pool,
}

impl Transport {
    async fn identity(&self) -> Arc<Identity> {
        let mut current = self.current.lock().await;
        if current.looked.elapsed() >= LOOK_AT_FILES_EVERY {
            let contents = contents_of(&current.files);
            let has_changed = std::mem::replace(&mut current.contents, contents) != current.contents;
            current.looked = Instant::now();
            if has_changed || current.identity.was_refused.swap(false, Ordering::Relaxed) {
                // Files are not replaced all at once, so a set that does not fit leaves the last one in use.
                match self.settings.read().await.and_then(|config| Current::new(&self.settings, config)) {
                    Ok(next) => *current = next,
                    Err(error) => tracing::warn!("{error}; keeping the earlier credentials"),
                }
            }
        }
        current.identity.clone()
    }
}

fn contents_of(files: &[PathBuf]) -> Vec<Option<Vec<u8>>> {
    files.iter().map(|file| std::fs::read(file).ok()).collect()
}

impl Current {
    fn new(settings: &Settings, config: Config) -> Result<Self, ConnectError> {
        let files = settings.files(&config);
        // Before they are read for use, so that a change in between is noticed.
        let contents = contents_of(&files);
        let identity = Identity::new(&config).map_err(|error| settings.unusable(&error))?.into();
        Ok(Self { identity, files, contents, looked: Instant::now() })
    }
}

impl Identity {
    fn new(config: &Config) -> kube::Result<Self> {
        let http1 = Client::try_from(config.clone())?;
        let is_direct = config.proxy_url.is_none() && config.cluster_url.scheme_str() == Some("https");
        Ok(Self {
            http1,
            http2: is_direct.then(|| Http2::new(config)).transpose()?,
            was_refused: false.into(),
        })
    }

    async fn send(
        &self,
        mut request: Request<Body>,
    ) -> Result<(Response<Body>, Option<Arc<Connection>>), BoxError> {
        let is_watch =
            request.uri().query().is_some_and(|query| query.split('&').any(|it| it == "watch=true"));
        let (mut client, mut connection) = (&self.http1, None);
        let http2 = self.http2.as_ref().filter(|_| !request.headers().contains_key(header::CONNECTION));
        let place = http2.filter(|_| request.method() != Method::GET).and_then(|it| it.express.admit());
        if let Some(http2) = http2.filter(|_| place.is_some()) {
            client = &http2.client;
        } else if let Some(http2) = http2
            && let Some(shared) = if is_watch { &http2.watches } else { &http2.requests }.connection().await?
        {
            request.extensions_mut().insert(Arc::downgrade(&shared));
            (client, connection) = (&http2.client, Some(shared));
        }
        let response = client.send(request).await?;
        self.was_refused.fetch_or(response.status() == StatusCode::UNAUTHORIZED, Ordering::Relaxed);
        Ok((response, connection))
    }
}

impl Http2 {
    fn new(config: &Config) -> kube::Result<Self> {
        let express = Arc::new(Express::new(config)?);
        let send = {
            let express = express.clone();
            move |mut request: Request<Body>| {
                let express = express.clone();
                async move {
                    let Some(chosen) = request.extensions_mut().remove::<Weak<Connection>>() else {
                        return express.send(request).await;
                    };
                    Ok(chosen.upgrade().ok_or("the request was given up")?.send(request).await?)
                }
            }
        };
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .option_layer(config.auth_layer()?)
            .layer(config.extra_headers_layer()?)
            .service_fn(send);
        let dialer =
            Dialer::new(&config.cluster_url, config.tls_server_name.clone(), config.rustls_client_config()?);
        Ok(Self {
            client: Client::new(service, ""),
            express,
            watches: Pool::new(dialer.clone()),
            requests: Pool::new(dialer),
        })
    }
}
