//! One component's certificate.

use std::time::Duration;

use bulkhead_serve::tls::{Identity, Subject};
use rcgen::{
    CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, KeyPair, KeyUsagePurpose,
};
use x509_parser::extensions::GeneralName;

use crate::authorities::{Authorities, Authority};
use crate::secrets::{BUNDLE, CERTIFICATE, Files, KEY};
use crate::span::Span;

pub struct Holder {
    pub secret: String,
    /// Its common name, which is its role.
    pub name: String,
    pub hosts: Vec<String>,
}

impl Holder {
    /// What its Secret should hold now.
    pub fn renew(
        &self,
        stored: &Files,
        authorities: &Authorities,
        now: i64,
        lifetime: Duration,
    ) -> Result<Files, rcgen::Error> {
        let mut files = stored.clone();
        files.insert(BUNDLE.to_owned(), authorities.bundle());
        if let Some(signer) = authorities
            .signer(now)
            .filter(|signer| self.is_current(stored, signer, now, lifetime) != Some(true))
        {
            let wanted = Span::from_now(now, lifetime);
            let (key, mut params) = (KeyPair::generate()?, CertificateParams::new(self.hosts.clone())?);
            params.distinguished_name = DistinguishedName::new();
            params.distinguished_name.push(DnType::CommonName, &self.name);
            params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
            params.extended_key_usages =
                vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
            params.use_authority_key_identifier_extension = true;
            Span { end: wanted.end.min(signer.span.end), ..wanted }.apply_to(&mut params);
            files.insert(CERTIFICATE.to_owned(), params.signed_by(&key, &signer.issuer()?)?.pem());
            files.insert(KEY.to_owned(), key.serialize_pem());
        }
        Ok(files)
    }

    /// `None` if it cannot be read.
    fn is_current(&self, stored: &Files, signer: &Authority, now: i64, lifetime: Duration) -> Option<bool> {
        let chain = stored.get(CERTIFICATE)?;
        Identity::from_pem(chain, stored.get(KEY)?).ok()?;
        let block = pem::parse(chain).ok()?;
        let (_, certificate) = x509_parser::parse_x509_certificate(block.contents()).ok()?;
        let names = certificate.subject_alternative_name().ok()?;
        let hosts = names.iter().flat_map(|names| &names.value.general_names);
        let span = Span::of(&certificate);
        Some(
            signer.has_signed(&certificate)
                && Subject::of(&block.contents().into())?.name == self.name
                && hosts.cloned().eq(self.hosts.iter().map(|host| GeneralName::DNSName(host)))
                && span.length() <= Span::from_now(now, lifetime).length()
                // One that ends with its authority cannot be bettered yet.
                && (span.end - now > span.length() / 3 || span.end == signer.span.end),
        )
    }
}
