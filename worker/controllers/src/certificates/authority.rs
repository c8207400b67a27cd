//! A certificate authority's files, and the certificates that it issues.

use std::path::{Path, PathBuf};

use bulkhead_runtime::Name;
use bulkhead_support::files::{FileError, read_pem};
use der::asn1::{BitString, ObjectIdentifier};
use der::flagset::FlagSet;
use der::oid::db::{rfc5280, rfc5912, rfc8410};
use der::{Any, DateTime, Decode, Encode, Sequence};
use jiff::Timestamp;
use rcgen::{KeyPair, PublicKeyData, SigningKey};
use x509_cert::ext::pkix::{
    AuthorityKeyIdentifier, BasicConstraints, ExtendedKeyUsage, KeyUsage, KeyUsages, SubjectAltName,
    SubjectKeyIdentifier,
};
use x509_cert::ext::{Extension, ToExtension};
use x509_cert::name::RdnSequence;
use x509_cert::serial_number::SerialNumber;
use x509_cert::spki::{AlgorithmIdentifierOwned, SubjectPublicKeyInfoOwned};
use x509_cert::time::Validity;
use x509_cert::{Certificate, Version};

use super::request::Request;

pub struct Authority {
    certificate: Certificate,
    key: KeyPair,
}

/// The builders at hand allow a subject only one organization, and each organization is a user's group.
#[derive(Sequence)]
struct Unsigned {
    #[asn1(context_specific = "0")]
    version: Version,
    serial_number: SerialNumber,
    algorithm: AlgorithmIdentifierOwned,
    issuer: x509_cert::name::Name,
    validity: Validity,
    subject: RdnSequence,
    public_key: SubjectPublicKeyInfoOwned,
    #[asn1(context_specific = "3")]
    extensions: Vec<Extension>,
}

#[derive(Sequence)]
struct Signed {
    content: Unsigned,
    algorithm: AlgorithmIdentifierOwned,
    signature: BitString,
}

pub fn expiry(certificate: &Certificate) -> Timestamp {
    certificate.tbs_certificate().validity().not_after.to_system_time().try_into().unwrap_or(Timestamp::MAX)
}

#[derive(Debug, thiserror::Error)]
pub enum BadAuthority {
    #[error("cannot use {path}: {source}")]
    File { path: PathBuf, source: BadFile },
    #[error("{key} is not the key of {certificate}")]
    Mismatch { key: PathBuf, certificate: PathBuf },
}

#[derive(Debug, thiserror::Error)]
pub enum BadFile {
    #[error(transparent)]
    Read(#[from] FileError),
    #[error("it must hold one certificate, and holds {0}")]
    NotOneCertificate(usize),
    #[error(transparent)]
    Malformed(#[from] der::Error),
    #[error("it holds no unencrypted RSA, ECDSA or Ed25519 private key")]
    NoKey,
}

impl Authority {
    pub fn read(certificate_file: &Path, key_file: &Path) -> Result<Self, BadAuthority> {
        let unusable = |path: &Path, source| BadAuthority::File { path: path.to_owned(), source };
        let certificate =
            read_certificate(certificate_file).map_err(|cause| unusable(certificate_file, cause))?;
        let key = read_key(key_file).map_err(|cause| unusable(key_file, cause))?;
        if certificate.tbs_certificate().subject_public_key_info().subject_public_key.raw_bytes()
            != key.der_bytes()
        {
            return Err(BadAuthority::Mismatch {
                key: key_file.into(),
                certificate: certificate_file.into(),
            });
        }
        Ok(Self { certificate, key })
    }

    pub fn expiry(&self) -> Timestamp {
        expiry(&self.certificate)
    }

    /// In PEM. It is never a CA's, whatever the request says.
    pub fn issue(
        &self,
        request: &Request,
        usages: &[Name],
        [from, until]: [Timestamp; 2],
    ) -> Result<String, Box<dyn std::error::Error>> {
        let mut serial = [0; 16];
        aws_lc_rs::rand::fill(&mut serial)?;
        let time = |time: Timestamp| DateTime::from_system_time(time.into()).map(Into::into);
        let subject = request.subject()?;
        let content = Unsigned {
            version: Version::V3,
            serial_number: SerialNumber::new(&serial)?,
            algorithm: self.algorithm(),
            issuer: self.certificate.tbs_certificate().subject().clone(),
            validity: Validity::new(time(from)?, time(until)?),
            public_key: request.public_key.clone(),
            extensions: self.extensions(request, usages, subject.is_empty())?,
            subject,
        };
        let signature = BitString::from_bytes(&self.key.sign(&content.to_der()?)?)?;
        let block = pem::Pem::new(
            "CERTIFICATE",
            Signed { content, algorithm: self.algorithm(), signature }.to_der()?,
        );
        Ok(pem::encode_config(&block, pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF)))
    }

    fn extensions(
        &self,
        request: &Request,
        usages: &[Name],
        is_nameless: bool,
    ) -> der::Result<Vec<Extension>> {
        fn encode<T: der::oid::AssociatedOid + Encode>(
            is_critical: bool,
            value: T,
        ) -> der::Result<Extension> {
            (is_critical, &value).to_extension(&Default::default(), &[])
        }
        let bits =
            usages.iter().filter_map(|usage| key_usage(usage)).fold(FlagSet::default(), |all, bit| all | bit);
        let mut purposes: Vec<_> = usages.iter().filter_map(|usage| purpose(usage)).collect();
        purposes.sort();
        purposes.dedup();
        let own_id = self.certificate.tbs_certificate().get_extension::<SubjectKeyIdentifier>()?;
        let extensions = [
            (!bits.is_empty()).then(|| encode(true, KeyUsage(bits))),
            (!purposes.is_empty()).then(|| encode(false, ExtendedKeyUsage(purposes))),
            Some(encode(true, BasicConstraints { ca: false, path_len_constraint: None })),
            own_id.map(|(_, id)| {
                encode(false, AuthorityKeyIdentifier { key_identifier: Some(id.0), ..Default::default() })
            }),
            (!request.names.is_empty()).then(|| encode(is_nameless, SubjectAltName(request.names.clone()))),
        ];
        extensions.into_iter().flatten().collect()
    }

    fn algorithm(&self) -> AlgorithmIdentifierOwned {
        let curves = [
            (&rcgen::PKCS_ECDSA_P256_SHA256, rfc5912::ECDSA_WITH_SHA_256),
            (&rcgen::PKCS_ECDSA_P384_SHA384, rfc5912::ECDSA_WITH_SHA_384),
            (&rcgen::PKCS_ECDSA_P521_SHA512, rfc5912::ECDSA_WITH_SHA_512),
            (&rcgen::PKCS_ED25519, rfc8410::ID_ED_25519),
        ];
        match curves.into_iter().find(|(curve, _)| *curve == self.key.algorithm()) {
            Some((_, oid)) => AlgorithmIdentifierOwned { oid, parameters: None },
            None => AlgorithmIdentifierOwned {
                oid: rfc5912::SHA_256_WITH_RSA_ENCRYPTION,
                parameters: Some(Any::null()),
            },
        }
    }
}

fn read_certificate(path: &Path) -> Result<Certificate, BadFile> {
    let (_, mut blocks) = read_pem(path)?;
    blocks.retain(|block| block.tag() == "CERTIFICATE");
    let [block] = &blocks[..] else {
        return Err(BadFile::NotOneCertificate(blocks.len()));
    };
    Ok(Certificate::from_der(block.contents())?)
}

fn read_key(path: &Path) -> Result<KeyPair, BadFile> {
    let (_, blocks) = read_pem(path)?;
    let key = blocks
        .iter()
        .filter(|block| block.tag().ends_with("PRIVATE KEY"))
        .find_map(|block| block.contents().try_into().ok());
    key.ok_or(BadFile::NoKey)
}

fn key_usage(usage: &str) -> Option<KeyUsages> {
    Some(match usage {
        "signing" | "digital signature" => KeyUsages::DigitalSignature,
        "content commitment" => KeyUsages::NonRepudiation,
        "key encipherment" => KeyUsages::KeyEncipherment,
        "key agreement" => KeyUsages::KeyAgreement,
        "data encipherment" => KeyUsages::DataEncipherment,
        "cert sign" => KeyUsages::KeyCertSign,
        "crl sign" => KeyUsages::CRLSign,
        "encipher only" => KeyUsages::EncipherOnly,
        "decipher only" => KeyUsages::DecipherOnly,
        _ => return None,
    })
}

fn purpose(usage: &str) -> Option<ObjectIdentifier> {
    let numbered = |text| ObjectIdentifier::new(text).ok();
    match usage {
        "any" => Some(rfc5280::ANY_EXTENDED_KEY_USAGE),
        "server auth" => Some(rfc5280::ID_KP_SERVER_AUTH),
        "client auth" => Some(rfc5280::ID_KP_CLIENT_AUTH),
        "code signing" => Some(rfc5280::ID_KP_CODE_SIGNING),
        "email protection" | "s/mime" => Some(rfc5280::ID_KP_EMAIL_PROTECTION),
        "timestamping" => Some(rfc5280::ID_KP_TIME_STAMPING),
        "ocsp signing" => Some(rfc5280::ID_KP_OCSP_SIGNING),
        "ipsec end system" => numbered("1.3.6.1.5.5.7.3.5"),
        "ipsec tunnel" => numbered("1.3.6.1.5.5.7.3.6"),
        "ipsec user" => numbered("1.3.6.1.5.5.7.3.7"),
        "microsoft sgc" => numbered("1.3.6.1.4.1.311.10.3.3"),
        "netscape sgc" => numbered("2.16.840.1.113730.4.1"),
        _ => None,
    }
}
