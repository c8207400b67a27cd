//! What a PKCS#10 request asks for. Nothing else in it reaches a certificate.
//!
//! What is signed must be what was approved, and the approver saw what Go's parser made of the request. So a request
//! is read only if it has one reading, and nothing is sorted or passed over on the way.
//!
//! Its signature is not checked here: the apiserver does that before it stores a request, which then cannot change.

use std::collections::BTreeSet;

use bulkhead_support::subject::{COMMON_NAME, ORGANIZATION, Parts, Unclear, fields, is_oid, members};
use der::asn1::{ObjectIdentifier, PrintableStringRef, Utf8StringRef};
use der::oid::AssociatedOid;
use der::oid::db::rfc4519;
use der::{Any, AnyRef, Decode, Tag, TagNumber, Tagged};
use x509_cert::attr::AttributeTypeAndValue;
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::name::{RdnSequence, RelativeDistinguishedName};
use x509_cert::request::ExtensionReq;
use x509_cert::spki::SubjectPublicKeyInfoOwned;

use super::alternative_names;
use super::ambiguity::Ambiguity;
use super::pem_text::only_block;

/// The parts of a subject that stock passes on, in its order. Others, such as a UID, could add to an identity
/// that nobody has checked.
const LISTS: [ObjectIdentifier; 7] =
    [rfc4519::C, rfc4519::ST, rfc4519::L, rfc4519::STREET, rfc4519::POSTAL_CODE, ORGANIZATION, rfc4519::OU];
/// Of these, only the last value counts.
const SINGLES: [ObjectIdentifier; 2] = [COMMON_NAME, rfc4519::SERIAL_NUMBER];

const ATTRIBUTES: Tag = Tag::ContextSpecific { constructed: true, number: TagNumber(0) };

#[derive(Debug)]
pub struct Request {
    subject: Vec<(ObjectIdentifier, String)>,
    pub names: Vec<GeneralName>,
    pub public_key: SubjectPublicKeyInfoOwned,
}

impl Request {
    pub fn parse(field: &str) -> Result<Self, Ambiguity> {
        let bytes = only_block(field, "CERTIFICATE REQUEST")?;
        let [content, _algorithm, _signature] = fields(AnyRef::from_der(&bytes)?)?;
        let [_version, subject, public_key, attributes] = fields(content)?;

        let public_key: SubjectPublicKeyInfoOwned = public_key.decode_as()?;
        if public_key.subject_public_key.has_unused_bits() {
            return Err(Ambiguity::RaggedKey);
        }
        let names = match requested_names(attributes)? {
            Some(extension) => alternative_names::read(extension)?,
            None => Vec::new(),
        };
        Ok(Self { subject: passed_on(&Parts::of(subject)?)?, names, public_key })
    }

    fn values(&self, wanted: ObjectIdentifier) -> impl Iterator<Item = &str> {
        self.subject.iter().filter(move |(oid, _)| *oid == wanted).map(|(_, value)| value.as_str())
    }

    pub fn user(&self) -> &str {
        self.values(COMMON_NAME).next().unwrap_or_default()
    }

    pub fn groups(&self) -> Vec<&str> {
        self.values(ORGANIZATION).collect()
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

fn passed_on(parts: &Parts<'_>) -> Result<Vec<(ObjectIdentifier, String)>, Unclear> {
    let mut subject = Vec::new();
    for oid in LISTS {
        subject.extend(parts.all(oid)?.into_iter().map(|value| (oid, value)));
    }
    for oid in SINGLES {
        subject.extend(parts.last(oid)?.map(|value| (oid, value)));
    }
    Ok(subject)
}

/// The content of the subjectAltName extension, if there is one.
fn requested_names(attributes: AnyRef<'_>) -> Result<Option<&[u8]>, Ambiguity> {
    let mut lists = Vec::new();
    for attribute in members(attributes, ATTRIBUTES)? {
        let [kind, values] = fields(attribute)?;
        if is_oid(kind, ExtensionReq::OID) {
            lists.extend(members(values, Tag::Set)?);
        }
    }
    let extensions = match lists[..] {
        [] => return Ok(None),
        [list] => members(list, Tag::Sequence)?,
        _ => return Err(Ambiguity::SeveralExtensionLists),
    };
    let (mut seen, mut names) = (BTreeSet::new(), None);
    for extension in extensions {
        let (kind, content) = match members(extension, Tag::Sequence)?[..] {
            [kind, content] => (kind, content),
            [kind, critical, content] if critical.tag() == Tag::Boolean => (kind, content),
            _ => return Err(der::Error::from(Tag::Sequence.length_error()).into()),
        };
        content.tag().assert_eq(Tag::OctetString)?;
        if !seen.insert(kind.value()) {
            return Err(Ambiguity::RepeatedExtension);
        }
        if is_oid(kind, SubjectAltName::OID) {
            names = Some(content.value());
        }
    }
    Ok(names)
}
