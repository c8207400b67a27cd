//! gRPC channels that take the certificates as they are at each new connection.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use axum::http::Uri;
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tonic::transport::{Channel, Endpoint};

use super::{Identity, Reloading, Role, TlsError, provider, roots};
use crate::address::CONNECT_TIMEOUT;

/// The default one dials in plain text.
#[derive(Clone, Default)]
pub struct Dialer {
    tls: Option<Arc<Reloading<ClientConfig>>>,
    server_name: Option<String>,
}

impl Dialer {
    pub fn with_tls(
        ca: PathBuf,
        identity: Option<Identity>,
        server_name: Option<String>,
    ) -> Result<Self, TlsError> {
        Ok(Self { server_name, ..Self::new(ca, identity, None)? })
    }

    pub(super) fn to_role(role: Role, ca: PathBuf, identity: Identity) -> Result<Self, TlsError> {
        Self::new(ca, Some(identity), Some(role))
    }

    fn new(ca: PathBuf, identity: Option<Identity>, server_role: Option<Role>) -> Result<Self, TlsError> {
        let files: Vec<_> = identity.iter().flat_map(Identity::files).chain([ca.clone()]).collect();
        let build = move || {
            let builder =
                ClientConfig::builder_with_provider(provider().into()).with_safe_default_protocol_versions();
            let builder = match server_role {
                Some(role) => {
                    builder?.dangerous().with_custom_certificate_verifier(role.verifier(roots(&ca)?))
                }
                None => builder?.with_root_certificates(roots(&ca)?),
            };
            let mut config = match &identity {
                Some(identity) => builder.with_client_cert_resolver(identity.read()?),
                None => builder.with_no_client_auth(),
            };
            config.alpn_protocols = vec![b"h2".to_vec()];
            Ok(Arc::new(config))
        };
        Ok(Self { tls: Some(Reloading::new(files, build)?.into()), server_name: None })
    }

    /// Connects when it is first used. With TLS, an address's own scheme cannot turn that off.
    pub fn channel(&self, address: &Uri, tune: impl FnOnce(Endpoint) -> Endpoint) -> Channel {
        // tonic would want to do the handshake itself for an https address.
        let mut parts = address.clone().into_parts();
        parts.scheme = Some(axum::http::uri::Scheme::HTTP);
        let plain = Uri::from_parts(parts).unwrap_or_else(|_| address.clone());
        let endpoint = tune(Endpoint::from(plain).connect_timeout(CONNECT_TIMEOUT));
        let Some(tls) = self.tls.clone() else { return endpoint.connect_lazy() };
        let server_name = self.server_name.clone();
        endpoint.connect_with_connector_lazy(tower::service_fn(move |address: Uri| {
            let (connector, server_name) = (TlsConnector::from(tls.current()), server_name.clone());
            async move {
                let host = address.host().unwrap_or_default().trim_matches(['[', ']']);
                let name = ServerName::try_from(server_name.unwrap_or_else(|| host.to_owned()))
                    .map_err(io::Error::other)?;
                let connection = TcpStream::connect((host, address.port_u16().unwrap_or(443))).await?;
                connection.set_nodelay(true)?;
                connector.connect(name, connection).await.map(TokioIo::new)
            }
        }))
    }
}
