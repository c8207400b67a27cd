//! The authorities that are trusted, and which of them signs. A new one is trusted long before it signs, so that every
//! pod knows it by the time that any shows a certificate from it.

use std::time::Duration;

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    PublicKeyData,
};
use x509_parser::certificate::X509Certificate;
use x509_parser::parse_x509_certificate;

use crate::secrets::{CERTIFICATE, Files, KEY};
use crate::span::Span;

#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error("it does not have one key for each certificate")]
    Unpaired,
    #[error("a certificate or key cannot be read")]
    Malformed,
}

pub struct Authority {
    certificate: pem::Pem,
    key: KeyPair,
    pub span: Span,
}

/// The oldest first.
pub struct Authorities(Vec<Authority>);

impl Authority {
    fn generate(span: Span) -> Result<Self, rcgen::Error> {
        let (key, mut params) = (KeyPair::generate()?, CertificateParams::default());
        params.distinguished_name = DistinguishedName::new();
        params
            .distinguished_name
            .push(DnType::CommonName, format!("bulkhead-ca-{:08x}", rand::random::<u32>()));
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        span.apply_to(&mut params);
        Ok(Self {
            certificate: pem::Pem::new("CERTIFICATE", params.self_signed(&key)?.der().to_vec()),
            key,
            span,
        })
    }

    fn read(certificate: pem::Pem, key: &pem::Pem) -> Result<Self, Unusable> {
        let key = KeyPair::try_from(key.contents()).map_err(|_| Unusable::Malformed)?;
        let (_, parsed) = parse_x509_certificate(certificate.contents()).map_err(|_| Unusable::Malformed)?;
        if parsed.public_key().subject_public_key.data != key.der_bytes() {
            return Err(Unusable::Unpaired);
        }
        Ok(Self { span: Span::of(&parsed), certificate, key })
    }

    pub fn issuer(&self) -> Result<Issuer<'_, &KeyPair>, rcgen::Error> {
        Issuer::from_ca_cert_der(&self.certificate.contents().into(), &self.key)
    }

    pub fn has_signed(&self, certificate: &X509Certificate<'_>) -> bool {
        let own = parse_x509_certificate(self.certificate.contents());
        own.is_ok_and(|(_, own)| certificate.verify_signature(Some(own.public_key())).is_ok())
    }
}

impl Authorities {
    /// The certificates and the keys are each in one file, in the same order.
    pub fn from_files(files: &Files) -> Result<Self, Unusable> {
        let blocks = |name| {
            pem::parse_many(files.get(name).map_or("", String::as_str)).map_err(|_| Unusable::Malformed)
        };
        let (certificates, keys) = (blocks(CERTIFICATE)?, blocks(KEY)?);
        if certificates.len() != keys.len() || certificates.is_empty() != files.is_empty() {
            return Err(Unusable::Unpaired);
        }
        let all =
            certificates.into_iter().zip(&keys).map(|(certificate, key)| Authority::read(certificate, key));
        all.collect::<Result<_, _>>().map(Self)
    }

    pub fn files(&self) -> Files {
        let keys = self.0.iter().map(|authority| authority.key.serialize_pem()).collect();
        [(CERTIFICATE.to_owned(), self.bundle()), (KEY.to_owned(), keys)].into()
    }

    pub fn bundle(&self) -> String {
        let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        self.0.iter().map(|authority| pem::encode_config(&authority.certificate, config)).collect()
    }

    /// Drops those that have expired, and adds one once the newest is past the middle of its life.
    pub fn renew(&mut self, now: i64, lifetime: Duration) -> Result<(), rcgen::Error> {
        self.0.retain(|authority| now < authority.span.end);
        if self.0.last().is_none_or(|newest| newest.span.end - now < newest.span.length() / 2) {
            self.0.push(Authority::generate(Span::from_now(now, lifetime))?);
        }
        Ok(())
    }

    /// Each takes over half way between its own start and the end of the one before it.
    pub fn signer(&self, now: i64) -> Option<&Authority> {
        let takes_over = |[old, new]: &&[Authority; 2]| new.span.start.midpoint(old.span.end) <= now;
        self.0.array_windows().rfind(takes_over).map(|[_, new]| new).or(self.0.first())
    }
}
