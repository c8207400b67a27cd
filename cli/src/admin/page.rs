//! `bulkhead page`: shows a coordinator's status page to a browser, which cannot send a kubeconfig's credentials itself.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::body::Body;
use axum::http::{HeaderMap, Request, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use bulkhead_serve::{http, shutdown};
use bulkhead_support::error::one_line;
use bulkhead_support::flags;
use tokio::sync::Mutex;
use tonic::transport::Channel;
use tower::ServiceExt;

use super::coordinators::with_pings;
use super::text::printable;
use super::tunnel::{ClusterFlags, Tunnels};

const PATIENCE: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Where to serve it, on loopback. With port 0, a free one is chosen
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0", value_parser = flags::listen_address)]
    listen: SocketAddr,
    #[command(flatten)]
    cluster: ClusterFlags,
}

struct Source {
    cluster: ClusterFlags,
    /// The coordinator that answered last.
    current: Mutex<Option<(Tunnels, Channel)>>,
}

pub async fn run(Args { listen, cluster }: Args) -> Result<()> {
    ensure!(
        listen.ip().is_loopback(),
        "--listen must be on loopback: whoever reaches it sees the page as you"
    );
    let source = Arc::new(Source { cluster, current: Mutex::default() });
    let verdict = source.fetch("/").await?.status();
    ensure!(
        !verdict.is_client_error(),
        "the coordinator answers {verdict}: the page needs `get` on the URL /"
    );
    let (listener, stop) = (http::listen(listen).await?, shutdown::on_signal()?);
    let address = listener.local_addr()?;
    let show = async move |headers: HeaderMap, uri: Uri| {
        // Another site's name can be made to resolve to loopback.
        let is_ours =
            |host: &str| host == address.to_string() || host == format!("localhost:{}", address.port());
        if !headers.get(header::HOST).and_then(|host| host.to_str().ok()).is_some_and(is_ours) {
            return StatusCode::MISDIRECTED_REQUEST.into_response();
        }
        let page = source.fetch(uri.path_and_query().map_or("/", |it| it.as_str())).await;
        page.unwrap_or_else(|error| {
            (StatusCode::BAD_GATEWAY, printable(&one_line(error.as_ref()))).into_response()
        })
    };
    println!("The status page is at http://{address}/ until you press Ctrl-C.");
    let serving = axum::serve(listener, Router::new().route("/", get(show))).into_future();
    Ok(stop.run_until_cancelled(serving).await.unwrap_or(Ok(()))?)
}

impl Source {
    async fn fetch(&self, target: &str) -> Result<Response> {
        let mut current = self.current.lock().await;
        if let Some((tunnels, channel)) = &*current
            && let Ok(page) = ask(tunnels, channel, target).await
            && page.status() != StatusCode::UNAUTHORIZED
        {
            return Ok(page);
        }
        // The pod may be gone, and the CA or the kubeconfig's credentials replaced.
        let tunnels = Tunnels::open(&self.cluster).await?;
        let mut problems = Vec::new();
        for (pod, channel) in tunnels.channels(with_pings).await? {
            match ask(&tunnels, &channel, target).await {
                Ok(page) => {
                    *current = Some((tunnels, channel));
                    return Ok(page);
                }
                Err(error) => problems.push(format!("{pod}: {}", one_line(error.as_ref()))),
            }
        }
        anyhow::bail!("no coordinator answers: {}", problems.join("; "))
    }
}

async fn ask(tunnels: &Tunnels, channel: &Channel, target: &str) -> Result<Response> {
    let mut request = Request::get(target).body(tonic::body::Body::empty())?;
    request.headers_mut().extend(tunnels.authorization().await?.map(|token| (header::AUTHORIZATION, token)));
    let reply = tokio::time::timeout(PATIENCE, channel.clone().oneshot(request))
        .await
        .context("it takes too long")??;
    Ok(reply.map(Body::new))
}
