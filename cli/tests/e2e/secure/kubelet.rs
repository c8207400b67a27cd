//! The two things that a kubelet does for these scenarios: it mounts Secrets, and forwards ports.

use std::path::Path;
use std::sync::Arc;

use bulkhead_serve::tls::{self, Identity, ServerConfig};
use futures::{SinkExt, StreamExt};
use k8s_openapi::api::core::v1::Secret;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::server::{Request, Response};

use crate::harness::*;

/// Dropping it stops it.
#[derive(Default)]
pub struct Kubelet(JoinSet<Result<()>>);

impl Kubelet {
    /// Returns a directory that follows the Secret, once that exists.
    pub async fn mount(&mut self, cx: &Cx, name: &str) -> Result<String> {
        let (dir, name) = (cx.cluster().scratch().join(name), name.to_owned());
        let secrets = kube::Api::<Secret>::namespaced(cx.cluster().client().clone(), cx.namespace());
        let mounted = dir.clone();
        self.0.spawn(async move {
            loop {
                if let Ok(secret) = secrets.get(&name).await {
                    project(&dir, secret)?;
                }
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
        });
        eventually("the Secret is mounted", async || Ok(std::fs::metadata(&mounted)?)).await?;
        Ok(mounted.display().to_string())
    }

    /// Returns its own port. Every pod's `port` is this machine's.
    pub async fn forward(&mut self, cluster: &Cluster, port: u16) -> Result<u16> {
        let [certificate, key] = ["apiserver.crt", "apiserver.key"].map(|name| cluster.pki.file(name).into());
        let config = ServerConfig::builder_with_provider(tls::provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(Identity { certificate, key }.read()?);
        let (acceptor, listener) =
            (TlsAcceptor::from(Arc::new(config)), TcpListener::bind("127.0.0.1:0").await?);
        let own = listener.local_addr()?.port();
        self.0.spawn(async move {
            let mut tunnels = JoinSet::new();
            loop {
                tunnels.spawn(tunnel(acceptor.clone(), listener.accept().await?.0, port));
            }
        });
        Ok(own)
    }
}

/// All files change at once, behind a link.
fn project(link: &Path, secret: Secret) -> Result<()> {
    let version = link.with_extension(secret.resource_version().unwrap_or_default());
    if std::fs::create_dir(&version).is_ok() {
        for (file, bytes) in secret.data.unwrap_or_default() {
            std::fs::write(version.join(file), bytes.0)?;
        }
        std::os::unix::fs::symlink(version, link.with_extension("new"))?;
        std::fs::rename(link.with_extension("new"), link)?;
    }
    Ok(())
}

/// Each message starts with its channel: 0 for data and 1 for errors. The first on each names the port.
async fn tunnel(acceptor: TlsAcceptor, connection: TcpStream, port: u16) -> Result<()> {
    let agree = |_: &Request, mut reply: Response| {
        reply
            .headers_mut()
            .insert("sec-websocket-protocol", http::HeaderValue::from_static("v4.channel.k8s.io"));
        Ok(reply)
    };
    let mut socket = tokio_tungstenite::accept_hdr_async(acceptor.accept(connection).await?, agree).await?;
    let framed = |channel: u8, bytes: &[u8]| Message::binary([&[channel], bytes].concat());
    for channel in [0, 1] {
        socket.send(framed(channel, &port.to_le_bytes())).await?;
    }
    let (mut pod, mut buffer) = (TcpStream::connect(("127.0.0.1", port)).await?, vec![0; 16 << 10]);
    loop {
        tokio::select! {
            message = socket.next() => match message.context("the client has gone")?? {
                Message::Binary(bytes) => pod.write_all(&bytes[1..]).await?,
                Message::Close(_) => return Ok(()),
                _ => {}
            },
            length = pod.read(&mut buffer) => match length? {
                0 => return Ok(socket.close(None).await?),
                length => socket.send(framed(0, &buffer[..length])).await?,
            },
        }
    }
}
