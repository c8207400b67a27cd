//! Mutual TLS between coordinators, workers, relays and admin commands.

use std::path::PathBuf;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::server::WebPkiClientVerifier;
use tonic::transport::Endpoint;

use super::{Dialer, Expiry, Identity, Reloading, Role, TlsError, provider, roots};

#[derive(Clone, Debug, clap::Args)]
pub struct GrpcFlags {
    /// Plain text without authentication, for gRPC and HTTP
    #[arg(long)]
    pub insecure: bool,
    /// This program's certificate (PEM) for gRPC. A client's common name or organization is its role: bulkhead-worker or bulkhead-admin
    #[arg(long, value_name = "FILE")]
    grpc_cert_file: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE")]
    grpc_key_file: Option<PathBuf>,
    /// The CA bundle that the other side's certificate must come from
    #[arg(long, value_name = "FILE")]
    grpc_ca_file: Option<PathBuf>,
    /// For clients: the name in the coordinators' certificate [default: the host that is dialled]
    #[arg(long, value_name = "NAME")]
    grpc_server_name: Option<String>,
}

impl GrpcFlags {
    fn files(&self) -> Result<Option<(PathBuf, Identity)>, TlsError> {
        let identity = Identity::from_flags(
            &self.grpc_cert_file,
            &self.grpc_key_file,
            "--grpc-cert-file and --grpc-key-file",
        )?;
        match (self.insecure, self.grpc_ca_file.clone(), identity) {
            (true, None, None) => Ok(None),
            (false, Some(ca), Some(identity)) => Ok(Some((ca, identity))),
            (true, ..) => Err(TlsError::InsecureWithFiles),
            (false, ..) => Err(TlsError::NoGrpcFiles),
        }
    }

    /// Whether any of them was given.
    pub fn are_set(&self) -> bool {
        self.insecure
            || [&self.grpc_cert_file, &self.grpc_key_file, &self.grpc_ca_file].iter().any(|it| it.is_some())
    }

    pub fn expiry(&self) -> Expiry {
        Expiry::default().certificate("grpc", &self.grpc_cert_file).bundle("grpc-ca", &self.grpc_ca_file)
    }

    pub fn dialer(&self, coordinators: &[Endpoint]) -> Result<Dialer, TlsError> {
        match (
            self.files()?,
            coordinators.iter().find(|endpoint| endpoint.uri().scheme_str() == Some("https")),
        ) {
            (Some((ca, identity)), _) => Dialer::with_tls(ca, Some(identity), self.grpc_server_name.clone()),
            (None, Some(endpoint)) => Err(TlsError::InsecureWithHttps(endpoint.uri().to_string())),
            (None, None) => Ok(Dialer::default()),
        }
    }

    /// Relays have the workers' certificate, which cannot name every address that one may get.
    pub fn relay_dialer(&self) -> Result<Dialer, TlsError> {
        match self.files()? {
            Some((ca, identity)) => Dialer::to_role(Role::Worker, ca, identity),
            None => Ok(Dialer::default()),
        }
    }

    /// `None` for plain text.
    pub fn server(&self) -> Result<Option<Reloading<ServerConfig>>, TlsError> {
        let Some((ca, identity)) = self.files()? else { return Ok(None) };
        let files: Vec<_> = identity.files().into_iter().chain([ca.clone()]).collect();
        let build = move || {
            let clients =
                WebPkiClientVerifier::builder_with_provider(roots(&ca)?, provider().into()).build()?;
            let builder = ServerConfig::builder_with_provider(provider().into())
                .with_safe_default_protocol_versions()?;
            let mut config = builder.with_client_cert_verifier(clients).with_cert_resolver(identity.read()?);
            config.alpn_protocols = vec![b"h2".to_vec()];
            // A resumed session would skip the check of a certificate that has expired meanwhile.
            config.session_storage = Arc::new(rustls::server::NoServerSessionStorage {});
            Ok(Arc::new(config))
        };
        Reloading::new(files, build).map(Some)
    }
}
