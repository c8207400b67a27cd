//! The TLS settings of the HTTP listener.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::version::TLS13;
use rustls::{DigitallySignedStruct, DistinguishedName, Error, ServerConfig, SignatureScheme};

use super::ServingFlags;
use crate::tls::{Identity, Reloading, TlsError, provider};

pub fn config(flags: &ServingFlags) -> Result<Reloading<ServerConfig>, TlsError> {
    let given = Identity::from_flags(
        &flags.tls_cert_file,
        &flags.tls_private_key_file,
        "--tls-cert-file and --tls-private-key-file",
    )?;
    let identity = match (given, &flags.cert_dir) {
        (None, Some(dir)) => {
            Some(kept_in(dir).map_err(|source| TlsError::CertDir { dir: dir.clone(), source })?)
        }
        (given, _) => given,
    };
    let (flags, files) = (flags.clone(), Vec::from_iter(identity.iter().flat_map(Identity::files)));
    Reloading::new(files, move || {
        let certificate = match &identity {
            Some(identity) => identity.read()?,
            None => {
                let [chain, key] = self_signed().map_err(TlsError::SelfSign)?;
                Identity::from_pem(&chain, &key).map_err(TlsError::SelfSigned)?
            }
        };
        let provider = with_suites(&flags.tls_cipher_suites)?;
        let clients = Arc::new(KeyHolders(provider.signature_verification_algorithms));
        let versions =
            if flags.tls_min_version == "VersionTLS13" { &[&TLS13] } else { rustls::DEFAULT_VERSIONS };
        let builder =
            ServerConfig::builder_with_provider(provider.into()).with_protocol_versions(versions)?;
        let mut config = builder.with_client_cert_verifier(clients).with_cert_resolver(certificate);
        config.alpn_protocols =
            ["h2", "http/1.1"].into_iter().skip(flags.disable_http2_serving.into()).map(Vec::from).collect();
        Ok(config.into())
    })
}

fn self_signed() -> std::io::Result<[String; 2]> {
    let made = rcgen::generate_simple_self_signed(["localhost", "127.0.0.1"].map(str::to_owned))
        .map_err(std::io::Error::other)?;
    Ok([made.cert.pem(), made.signing_key.serialize_pem()])
}

fn kept_in(dir: &Path) -> std::io::Result<Identity> {
    let identity = Identity {
        certificate: dir.join("kube-controller-manager.crt"),
        key: dir.join("kube-controller-manager.key"),
    };
    if !identity.files().iter().any(|file| file.exists()) {
        std::fs::create_dir_all(dir)?;
        for (path, text) in identity.files().into_iter().zip(self_signed()?) {
            let mut options = File::options();
            #[cfg(unix)]
            std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
            options.write(true).create_new(true).open(path)?.write_all(text.as_bytes())?;
        }
    }
    Ok(identity)
}

/// As in stock, the list does not apply to TLS 1.3, and a ChaCha suite may be named without its digest.
fn with_suites(names: &[String]) -> Result<CryptoProvider, TlsError> {
    let mut provider = provider();
    let is_named =
        |suite: &str| names.iter().any(|name| [name.as_str(), &format!("{name}_SHA256")].contains(&suite));
    provider.cipher_suites.retain(|suite| {
        names.is_empty() || suite.tls13().is_some() || suite.suite().as_str().is_some_and(is_named)
    });
    match names.iter().find(|name| !name.starts_with("TLS_")) {
        Some(name) => Err(TlsError::UnknownSuite(name.clone())),
        None => Ok(provider),
    }
}

/// Checks only that a client has the key of the certificate that it shows. Who issued that is checked for each
/// request, since the CA may come from the cluster, and a client with a stranger's certificate may have a good token.
#[derive(Debug)]
struct KeyHolders(WebPkiSupportedAlgorithms);

impl ClientCertVerifier for KeyHolders {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signed, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signed, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
