//! Whom a request names for its approver, and whom a certificate names.

use std::collections::BTreeMap;
use std::net::IpAddr;

use x509_parser::extensions::GeneralName;

use crate::harness::*;

/// The labels under which `kubectl describe` shows the parts of a subject, by their identifiers.
const PARTS: [(&str, &str); 2] = [("2.5.4.3", "Common Name"), ("2.5.4.10", "Organization")];
const NAMES: [&str; 4] = ["DNS Names", "Email Addresses", "IP Addresses", "URIs"];

/// Sorted lines such as `Organization: admins`. Empty values are left out, since `kubectl` shows nothing for them.
pub type Identity = Vec<String>;

fn identity<'a>(parts: impl IntoIterator<Item = (&'a str, String)>) -> Identity {
    let line = |(label, value): (&str, String)| {
        // `kubectl` takes the items of a list for format strings, and garbles them from a `%` on.
        let legible = value.split_inclusive('%').next()?.trim();
        (!legible.is_empty()).then(|| format!("{label}: {legible}"))
    };
    let mut lines: Vec<_> = parts.into_iter().filter_map(line).collect();
    lines.sort();
    lines
}

/// By name, for the requests with a label. `kubectl` reads them with the parser that the apiserver and stock use.
pub async fn as_described(cx: &Cx, selector: &str) -> Result<BTreeMap<String, Identity>> {
    let text = cx.kubectl(&format!("describe csr --selector={selector} --show-events=false")).await?;
    let labels = || PARTS.map(|(_, label)| label).into_iter().chain(NAMES).chain(["Serial Number"]);
    let mut identities = BTreeMap::new();
    for description in format!("\n{text}").split("\nName:").skip(1) {
        let name = description.split_whitespace().next().context("no name")?;
        let (_, subject) = description.split_once("\nSubject:").context("no subject")?;
        let (mut label, mut parts) = ("", Vec::new());
        for line in subject.lines().filter(|line| line.starts_with(' ')).map(str::trim_start) {
            // A list names its label on its first line only.
            let value;
            (label, value) = labels()
                .find_map(|label| Some((label, line.strip_prefix(label)?.strip_prefix(':')?)))
                .unwrap_or((label, line));
            parts.push((label, value.to_owned()));
        }
        identities.insert(name.to_owned(), identity(parts));
    }
    Ok(identities)
}

pub fn as_issued(certificate: &[u8]) -> Result<Identity> {
    let block = x509_parser::pem::parse_x509_pem(certificate)?.1;
    let certificate = block.parse_x509()?;
    let mut parts = Vec::new();
    for part in certificate.subject().iter_attributes() {
        let known = PARTS.iter().find(|(oid, _)| part.attr_type().to_id_string() == *oid);
        parts.push((known.context("a part that nobody asked for")?.1, part.as_str()?.to_owned()));
    }
    let [dns, email, ip, uri] = NAMES;
    for name in certificate.subject_alternative_name()?.iter().flat_map(|names| &names.value.general_names) {
        parts.push(match *name {
            GeneralName::DNSName(text) => (dns, text.to_owned()),
            GeneralName::RFC822Name(text) => (email, text.to_owned()),
            GeneralName::URI(text) => (uri, text.to_owned()),
            GeneralName::IPAddress(&[a, b, c, d]) => (ip, IpAddr::from([a, b, c, d]).to_string()),
            GeneralName::IPAddress(bytes) => (ip, IpAddr::from(<[u8; 16]>::try_from(bytes)?).to_string()),
            _ => bail!("{name:?} was shown to no approver"),
        });
    }
    Ok(identity(parts))
}
