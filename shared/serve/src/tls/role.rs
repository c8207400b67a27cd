//! What a certificate's holder may do, which its subject says.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tonic::{Request, Status};

use super::{Subject, provider};

#[derive(Clone, Copy, Debug)]
pub enum Role {
    Worker,
    Admin,
}

impl Role {
    /// Lets a call through if its certificate, which the handshake has verified, has this role.
    pub fn admit(self, request: Request<()>) -> Result<Request<()>, Status> {
        let subject = request.peer_certs().and_then(|chain| Subject::of(chain.first()?));
        self.check(subject)
            .map(|()| request)
            .map_err(|lack| Status::permission_denied(format!("this call {lack}")))
    }

    fn check(self, subject: Option<Subject>) -> Result<(), Lack> {
        let role = match self {
            Self::Worker => "bulkhead-worker",
            Self::Admin => "bulkhead-admin",
        };
        let Subject { name, groups, .. } = subject.unwrap_or_default();
        if name == role || groups.iter().any(|group| group == role) {
            Ok(())
        } else {
            Err(Lack { role, name })
        }
    }

    /// Knows a server by this role, whatever its host is called.
    pub(super) fn verifier(self, roots: Arc<RootCertStore>) -> Arc<dyn ServerCertVerifier> {
        Arc::new(ByRole { role: self, roots, algorithms: provider().signature_verification_algorithms })
    }
}

#[derive(Debug, thiserror::Error)]
#[error("needs a certificate whose common name or organization is {role}, and this one names {name:?}")]
struct Lack {
    role: &'static str,
    name: String,
}

#[derive(Debug)]
struct ByRole {
    role: Role,
    roots: Arc<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for ByRole {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = ParsedCertificate::try_from(certificate)?;
        verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &self.roots,
            intermediates,
            now,
            self.algorithms.all,
        )?;
        self.role
            .check(Subject::of(certificate))
            .map_err(|lack| Error::General(format!("the server {lack}")))?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
