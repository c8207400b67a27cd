//! What a PKCS#10 request asks for. Nothing else in it reaches a certificate.
//!
//! Its signature is not checked here: the apiserver does that before it stores a request, which then cannot change.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use der::asn1::{Ia5StringRef, ObjectIdentifier, PrintableStringRef, Utf8StringRef};
use der::oid::AssociatedOid;
use der::oid::db::rfc4519;
use der::{Any, Decode, Tag, Tagged};
use x509_cert::attr::AttributeTypeAndValue;
use x509_cert::ext::Extension;
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::{DirectoryString, GeneralName};
use x509_cert::name::{RdnSequence, RelativeDistinguishedName};
use x509_cert::request::{CertReq, ExtensionReq};
use x509_cert::spki::SubjectPublicKeyInfoOwned;

/// The parts of a subject that stock passes on, in its order. Others, such as a UID, could add to an identity
/// that nobody has checked.
const LISTS: [ObjectIdentifier; 7] =
    [rfc4519::C, rfc4519::ST, rfc4519::L, rfc4519::STREET, rfc4519::POSTAL_CODE, rfc4519::O, rfc4519::OU];
/// Of these, only the last value counts.
const SINGLES: [ObjectIdentifier; 2] = [rfc4519::CN, rfc4519::SERIAL_NUMBER];

pub struct Request {
    subject: Vec<(ObjectIdentifier, String)>,
    pub names: Vec<GeneralName>,
    pub public_key: SubjectPublicKeyInfoOwned,
}

/// The kinds of alternative name that are passed on, as stock's messages call them.
pub fn name_type(name: &GeneralName) -> Option<&'static str> {
    match name {
        GeneralName::DnsName(_) => Some("DNS"),
        GeneralName::Rfc822Name(_) => Some("Email"),
        GeneralName::IpAddress(_) => Some("IP"),
        GeneralName::UniformResourceIdentifier(_) => Some("URI"),
        _ => None,
    }
}

/// The first block of a PEM text in base64.
pub fn first_block(field: &str) -> Option<pem::Pem> {
    pem::parse(BASE64_STANDARD.decode(field).ok()?).ok()
}

impl Request {
    pub fn parse(field: &str) -> Result<Self, String> {
        let block = first_block(field).filter(|block| block.tag() == "CERTIFICATE REQUEST");
        let block = block.ok_or("PEM block type must be CERTIFICATE REQUEST")?;
        Self::decode(block.contents()).map_err(|error| format!("unable to parse csr: {error}"))
    }

    fn decode(bytes: &[u8]) -> der::Result<Self> {
        let info = CertReq::from_der(bytes)?.info;
        let values = |oid| info.subject.iter().filter(move |part| part.oid == oid);
        let parts = LISTS
            .into_iter()
            .flat_map(values)
            .chain(SINGLES.into_iter().filter_map(|oid| values(oid).last()));
        let subject = parts.map(|part| Ok((part.oid, text(&part.value)?))).collect::<der::Result<_>>()?;

        let mut names = Vec::new();
        let wishes = info.attributes.iter().filter(|attribute| attribute.oid == ExtensionReq::OID);
        for extensions in wishes.filter_map(|attribute| attribute.values.iter().next()) {
            for extension in extensions.decode_as::<Vec<Extension>>()? {
                if extension.extn_id == SubjectAltName::OID {
                    names = SubjectAltName::from_der(extension.extn_value.as_bytes())?.0;
                }
            }
        }
        names.retain(|name| name_type(name).is_some());
        Ok(Self { subject, names, public_key: info.public_key })
    }

    fn values(&self, wanted: ObjectIdentifier) -> impl Iterator<Item = &str> {
        self.subject.iter().filter(move |(oid, _)| *oid == wanted).map(|(_, value)| value.as_str())
    }

    pub fn user(&self) -> &str {
        self.values(rfc4519::CN).next().unwrap_or_default()
    }

    pub fn groups(&self) -> Vec<&str> {
        self.values(rfc4519::O).collect()
    }

    /// Encoded anew from the text that the rules saw, so that no other reader can take it differently.
    pub fn subject(&self) -> der::Result<RdnSequence> {
        let mut subject = RdnSequence::default();
        for (oid, text) in &self.subject {
            let value = match PrintableStringRef::new(text) {
                Ok(printable) => Any::encode_from(&printable)?,
                Err(_) => Any::encode_from(&Utf8StringRef::new(text)?)?,
            };
            subject
                .push(RelativeDistinguishedName::try_from(vec![AttributeTypeAndValue { oid: *oid, value }])?);
        }
        Ok(subject)
    }
}

fn text(value: &Any) -> der::Result<String> {
    match value.tag() {
        Tag::Ia5String => Ok(Ia5StringRef::try_from(value)?.as_str().to_owned()),
        _ => Ok(DirectoryString::try_from(value)?.value().into_owned()),
    }
}
