//! A request's subject alternative names, in the form in which the approver saw them.

use std::net::IpAddr;

use bulkhead_support::subject::{members, text};
use der::asn1::{Ia5String, OctetString};
use der::{AnyRef, Decode, Tag, TagNumber, Tagged};
use x509_cert::ext::pkix::name::GeneralName;

use super::ambiguity::Ambiguity;

/// The kinds that are passed on, as stock's messages call them. Stock issues them in the order of these words.
pub fn name_type(name: &GeneralName) -> Option<&'static str> {
    match name {
        GeneralName::DnsName(_) => Some("DNS"),
        GeneralName::Rfc822Name(_) => Some("Email"),
        GeneralName::IpAddress(_) => Some("IP"),
        GeneralName::UniformResourceIdentifier(_) => Some("URI"),
        _ => None,
    }
}

pub fn read(extension: &[u8]) -> Result<Vec<GeneralName>, Ambiguity> {
    let mut names = Vec::new();
    for name in members(AnyRef::from_der(extension)?, Tag::Sequence)? {
        let Tag::ContextSpecific { number: TagNumber(number), constructed } = name.tag() else {
            return Err(Ambiguity::AlternativeName("an unknown type"));
        };
        names.push(match (number, constructed) {
            (1, false) => GeneralName::Rfc822Name(ascii(name.value())?),
            (2, false) => GeneralName::DnsName(ascii(name.value())?),
            (6, false) => GeneralName::UniformResourceIdentifier(uri(name.value())?),
            (7, false) => GeneralName::IpAddress(address(name.value())?),
            // The other kinds that X.509 has. Go shows none of them, so none is passed on.
            (0 | 3 | 4 | 5, true) | (8, false) => continue,
            _ => return Err(Ambiguity::AlternativeName("an unknown type")),
        });
    }
    names.sort_by_key(name_type);
    Ok(names)
}

fn ascii(bytes: &[u8]) -> Result<Ia5String, Ambiguity> {
    if bytes.is_empty() {
        return Err(Ambiguity::AlternativeName("no text"));
    }
    Ok(Ia5String::new(&text(AnyRef::new(Tag::Ia5String, bytes)?)?)?)
}

/// An IPv4 address that is written as IPv6 is shown, and so issued, as IPv4.
fn address(bytes: &[u8]) -> Result<OctetString, Ambiguity> {
    let address =
        <[u8; 4]>::try_from(bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(bytes).map(IpAddr::from));
    match address.map_err(|_| Ambiguity::AlternativeName("an address of an odd length"))?.to_canonical() {
        IpAddr::V4(address) => Ok(OctetString::new(address.octets())?),
        IpAddr::V6(address) => Ok(OctetString::new(address.octets())?),
    }
}

/// Go shows a URI as it would write it, so only one that is already written so is taken.
fn uri(bytes: &[u8]) -> Result<Ia5String, Ambiguity> {
    let uri = ascii(bytes)?;
    match is_normal(uri.as_str()) {
        true => Ok(uri),
        false => Err(Ambiguity::AlternativeName("a URI that is not in its normal form")),
    }
}

fn is_normal(uri: &str) -> bool {
    let Some((scheme, rest)) = uri.split_once(':') else { return false };
    let is_scheme = scheme.starts_with(|c: char| c.is_ascii_lowercase())
        && scheme.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "+-.".contains(c));
    let (rest, fragment) =
        rest.split_once('#').map_or((rest, None), |(rest, fragment)| (rest, Some(fragment)));
    let needs_no_escapes =
        |part: &str| part.chars().all(|c| c.is_ascii_alphanumeric() || "-._~!$&'()*+,;=:@/?%[]".contains(c));
    let has_plain_authority = rest.strip_prefix("//").is_none_or(|after| {
        let authority = after.split(['/', '?']).next().unwrap_or_default();
        !authority.contains(['@', '%']) && (!authority.is_empty() || after.starts_with('/'))
    });
    is_scheme
        && has_plain_authority
        && needs_no_escapes(rest)
        && fragment.is_none_or(|fragment| !fragment.is_empty() && needs_no_escapes(fragment))
}
