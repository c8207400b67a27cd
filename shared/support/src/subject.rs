//! Whom a certificate, or a request for one, names.
//!
//! The apiserver and kubectl use Go's parser, which reads a subject in the order of its bytes, lets the last common name
//! count, and passes over what it does not understand. The parsers at hand sort a SET, or stop at the first oddity.
//! So the structure is walked here, and whatever two readers could take differently is an error.

use der::asn1::ObjectIdentifier;
use der::{AnyRef, Decode, Reader, SliceReader, Tag, Tagged};
use rustls::pki_types::CertificateDer;

pub const COMMON_NAME: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.5.4.3");
pub const ORGANIZATION: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.5.4.10");

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unclear {
    #[error("its encoding is not plain DER: {0}")]
    Encoding(#[from] der::Error),
    #[error("a name is of the type {0}, which not every reader takes for text")]
    NotText(Tag),
    #[error("a name of the type {0} has bytes that readers take differently")]
    OddBytes(Tag),
    #[error("a name has a control character")]
    ControlCharacter,
    #[error("one SET in the subject has several values of {0}, so their order is unclear")]
    Unordered(ObjectIdentifier),
}

/// The members of a SEQUENCE or SET, in the order of their bytes.
pub fn members(container: AnyRef<'_>, tag: Tag) -> der::Result<Vec<AnyRef<'_>>> {
    container.tag().assert_eq(tag)?;
    let (mut reader, mut members) = (SliceReader::new(container.value())?, Vec::new());
    while !reader.is_finished() {
        members.push(AnyRef::decode(&mut reader)?);
    }
    Ok(members)
}

/// The members of a SEQUENCE that must have exactly `N`.
pub fn fields<const N: usize>(sequence: AnyRef<'_>) -> der::Result<[AnyRef<'_>; N]> {
    members(sequence, Tag::Sequence)?.try_into().map_err(|_| Tag::Sequence.length_error().into())
}

pub fn is_oid(value: AnyRef<'_>, oid: ObjectIdentifier) -> bool {
    value.tag() == Tag::ObjectIdentifier && value.value() == oid.as_bytes()
}

/// A string of any ordinary type.
pub fn text(value: AnyRef<'_>) -> Result<String, Unclear> {
    let (tag, bytes) = (value.tag(), value.value());
    let text = match tag {
        Tag::Utf8String => String::from_utf8(bytes.into()).ok(),
        // Beyond ASCII, a TeletexString is UTF-8 to some releases of Go and Latin-1 to others.
        Tag::PrintableString | Tag::Ia5String | Tag::NumericString | Tag::TeletexString => {
            String::from_utf8(bytes.into()).ok().filter(|text| text.is_ascii())
        }
        Tag::BmpString => match bytes.as_chunks() {
            (pairs, []) => {
                pairs.iter().map(|pair| char::from_u32(u16::from_be_bytes(*pair).into())).collect()
            }
            _ => None,
        },
        _ => return Err(Unclear::NotText(tag)),
    };
    let text = text.ok_or(Unclear::OddBytes(tag))?;
    // A NUL ends the name for some readers, and other controls hide a part of it on a terminal.
    if text.contains(char::is_control) { Err(Unclear::ControlCharacter) } else { Ok(text) }
}

/// A subject's types and values, SET by SET.
pub struct Parts<'a>(Vec<Vec<[AnyRef<'a>; 2]>>);

impl<'a> Parts<'a> {
    pub fn of(subject: AnyRef<'a>) -> der::Result<Self> {
        let pairs =
            |set| members(set, Tag::Set)?.into_iter().map(fields::<2>).collect::<der::Result<Vec<_>>>();
        members(subject, Tag::Sequence)?.into_iter().map(pairs).collect::<der::Result<_>>().map(Self)
    }

    pub fn all(&self, oid: ObjectIdentifier) -> Result<Vec<String>, Unclear> {
        self.0.iter().flat_map(|set| texts(set, oid)).collect()
    }

    /// For a type of which only the last value counts. An empty one is none.
    pub fn last(&self, oid: ObjectIdentifier) -> Result<Option<String>, Unclear> {
        let mut last = None;
        for set in &self.0 {
            let mut values = texts(set, oid).collect::<Result<Vec<_>, _>>()?;
            if values.len() > 1 {
                return Err(Unclear::Unordered(oid));
            }
            last = values.pop().or(last);
        }
        Ok(last.filter(|value| !value.is_empty()))
    }
}

fn texts(set: &[[AnyRef<'_>; 2]], oid: ObjectIdentifier) -> impl Iterator<Item = Result<String, Unclear>> {
    set.iter().filter(move |[kind, _]| is_oid(*kind, oid)).map(|[_, value]| text(*value))
}

/// A user and groups, as Kubernetes reads them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Subject {
    pub name: String,
    pub groups: Vec<String>,
}

impl Subject {
    pub fn of(certificate: &CertificateDer<'_>) -> Option<Self> {
        // The parser that verified it finds the subject, and leaves off its tag and length.
        let certificate = webpki::EndEntityCert::try_from(certificate).ok()?;
        Self::read(AnyRef::new(Tag::Sequence, certificate.subject()).ok()?)
            .inspect_err(|cause| tracing::debug!("a client's certificate names nobody: {cause}"))
            .ok()
    }

    fn read(subject: AnyRef<'_>) -> Result<Self, Unclear> {
        let parts = Parts::of(subject)?;
        Ok(Self { name: parts.last(COMMON_NAME)?.unwrap_or_default(), groups: parts.all(ORGANIZATION)? })
    }
}

#[cfg(test)]
mod tests {
    use der::Encode;

    use super::*;

    type Part = (ObjectIdentifier, Tag, &'static [u8]);

    const ROOT: Part = (COMMON_NAME, Tag::Utf8String, b"root");
    const ADA: Part = (COMMON_NAME, Tag::PrintableString, b"ada");

    fn read(sets: &[&[Part]]) -> Result<Subject, Unclear> {
        let wrap = |tag, bytes: &[u8]| AnyRef::new(tag, bytes).unwrap().to_der().unwrap();
        let pair = |(oid, tag, bytes): &Part| {
            wrap(Tag::Sequence, &[oid.to_der().unwrap(), wrap(*tag, bytes)].concat())
        };
        let set = |parts: &&[Part]| wrap(Tag::Set, &parts.iter().flat_map(pair).collect::<Vec<_>>());
        Subject::read(AnyRef::new(Tag::Sequence, &sets.iter().flat_map(set).collect::<Vec<_>>())?)
    }

    #[test]
    fn a_certificate_names_its_subject_and_not_its_issuer() {
        let params = |name: &str| {
            let mut params = rcgen::CertificateParams::default();
            params.distinguished_name.push(rcgen::DnType::CommonName, name);
            params.distinguished_name.push(rcgen::DnType::OrganizationName, format!("{name}s"));
            params
        };
        let key = || rcgen::KeyPair::generate().unwrap();
        let issuer = rcgen::Issuer::new(params("root"), key());
        let certificate = params("ada").signed_by(&key(), &issuer).unwrap();
        let expected = Subject { name: "ada".to_owned(), groups: vec!["adas".to_owned()] };
        assert_eq!(Subject::of(certificate.der()), Some(expected));
    }

    #[test]
    fn the_last_common_name_counts_whatever_lies_before_it() {
        assert_eq!(read(&[&[ROOT], &[], &[ADA]]).unwrap().name, "ada");
        assert_eq!(read(&[&[ROOT], &[(COMMON_NAME, Tag::Utf8String, b"")]]).unwrap().name, "");
    }

    #[test]
    fn groups_come_in_every_ordinary_string_type() {
        let groups: [Part; 4] = [
            (ORGANIZATION, Tag::PrintableString, b"R&D"),
            (ORGANIZATION, Tag::TeletexString, b"a_b"),
            (ORGANIZATION, Tag::NumericString, b"42"),
            (ORGANIZATION, Tag::BmpString, b"\0\xe9"),
        ];
        assert_eq!(read(&[&groups, &[ADA]]).unwrap().groups, ["R&D", "a_b", "42", "é"]);
    }

    #[test]
    fn a_subject_with_two_readings_names_nobody() {
        assert_eq!(read(&[&[ROOT, ADA]]), Err(Unclear::Unordered(COMMON_NAME)));
        let cases: [(Tag, &[u8], Unclear); 5] = [
            (Tag::VisibleString, b"root", Unclear::NotText(Tag::VisibleString)),
            (Tag::TeletexString, b"\xc3\xa9", Unclear::OddBytes(Tag::TeletexString)),
            (Tag::BmpString, b"\xd8\x3d\xde\0", Unclear::OddBytes(Tag::BmpString)),
            (Tag::BmpString, b"\0a\0\0", Unclear::ControlCharacter),
            (Tag::Utf8String, b"root\rada", Unclear::ControlCharacter),
        ];
        for (tag, bytes, cause) in cases {
            assert_eq!(read(&[&[ADA], &[(COMMON_NAME, tag, bytes)]]), Err(cause));
        }
    }
}
