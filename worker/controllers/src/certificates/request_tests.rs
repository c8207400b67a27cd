//! Requests that no library would write. They are not signed, since only the apiserver checks that.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bulkhead_support::subject::{COMMON_NAME, Unclear};
use der::{Encode, Length, Tag};
use rcgen::{KeyPair, PublicKeyData};

use super::ambiguity::Ambiguity;
use super::pem_text::NoBlock;
use super::request::Request;

const UTF8: u8 = 0x0c;
const DNS: u8 = 0x82;
const URI: u8 = 0x86;
const IP: u8 = 0x87;

fn tagged(tag: u8, content: &[u8]) -> Vec<u8> {
    [&[tag], &Length::try_from(content.len()).unwrap().to_der().unwrap()[..], content].concat()
}

fn sequence(members: &[Vec<u8>]) -> Vec<u8> {
    tagged(0x30, &members.concat())
}

fn set(members: &[Vec<u8>]) -> Vec<u8> {
    tagged(0x31, &members.concat())
}

fn user(tag: u8, name: &str) -> Vec<u8> {
    sequence(&[tagged(6, &[85, 4, 3]), tagged(tag, name.as_bytes())])
}

fn group(tag: u8, name: &str) -> Vec<u8> {
    sequence(&[tagged(6, &[85, 4, 10]), tagged(tag, name.as_bytes())])
}

fn names_extension(content: &[u8]) -> Vec<u8> {
    sequence(&[tagged(6, &[85, 29, 17]), tagged(4, content)])
}

fn extension_request(lists: &[Vec<u8>]) -> Vec<u8> {
    sequence(&[tagged(6, &[42, 134, 72, 134, 247, 13, 1, 9, 14]), set(lists)])
}

fn der(subject: &[Vec<u8>], attributes: &[Vec<u8>]) -> Vec<u8> {
    let key = KeyPair::generate().unwrap().subject_public_key_info();
    let content = sequence(&[tagged(2, &[0]), sequence(subject), key, tagged(0xa0, &attributes.concat())]);
    sequence(&[content, sequence(&[]), tagged(3, &[0])])
}

fn pem(der: &[u8]) -> String {
    let content = BASE64_STANDARD.encode(der);
    format!("-----BEGIN CERTIFICATE REQUEST-----\n{content}\n-----END CERTIFICATE REQUEST-----\n")
}

fn parse(text: &str) -> Result<Request, Ambiguity> {
    Request::parse(&BASE64_STANDARD.encode(text))
}

fn of_user(name: &str) -> String {
    pem(&der(&[set(&[user(UTF8, name)])], &[]))
}

fn with_attributes(attributes: &[Vec<u8>]) -> Result<Request, Ambiguity> {
    parse(&pem(&der(&[], attributes)))
}

/// The alternative names that would be issued, each encoded.
fn issued_names(names: &[Vec<u8>]) -> Result<Vec<Vec<u8>>, Ambiguity> {
    let request = with_attributes(&[extension_request(&[sequence(&[names_extension(&sequence(names))])])])?;
    Ok(request.names.iter().map(|name| name.to_der().unwrap()).collect())
}

#[test]
fn text_around_the_block_and_other_line_ends_are_ordinary() {
    let plain = of_user("alice");
    for text in
        [format!("Subject: CN=root\n{plain}bye"), plain.replace('\n', " \r\n"), plain.trim_end().to_owned()]
    {
        assert_eq!(parse(&text).unwrap().user(), "alice", "{text}");
    }
}

#[test]
fn a_text_with_a_second_block_anywhere_is_refused() {
    let (root, alice) = (of_user("root"), of_user("alice"));
    for (text, cause) in [
        (format!("# {root}{alice}"), NoBlock::Several),
        (format!("{alice}{root}"), NoBlock::Several),
        (format!("{}{alice}", root.replace("-----END", "END")), NoBlock::Several),
        (format!("# {root}"), NoBlock::Missing("CERTIFICATE REQUEST")),
        (alice.replacen('\n', "\nName: root\n\n", 1), NoBlock::Damaged),
        (alice.replace("\n-----END", "-----END"), NoBlock::Damaged),
    ] {
        assert_eq!(parse(&text).unwrap_err(), Ambiguity::Pem(cause), "{text}");
    }
}

#[test]
fn a_subject_is_read_in_the_order_of_its_bytes() {
    let groups = [group(UTF8, "a long name"), group(0x13, "R&D"), group(0x14, "t_61"), group(0x12, "42")];
    let subject = [set(&[user(UTF8, "root")]), set(&groups), set(&[user(0x16, "alice")])];
    let request = parse(&pem(&der(&subject, &[]))).unwrap();
    assert_eq!(request.subject().unwrap().to_string(), "CN=alice,O=42,O=t_61,O=R&D,O=a long name");

    let emptied = [set(&[user(UTF8, "root")]), set(&[user(UTF8, "")])];
    assert!(parse(&pem(&der(&emptied, &[]))).unwrap().subject().unwrap().is_empty());
}

#[test]
fn a_subject_with_two_readings_is_refused() {
    let refusal = |part| parse(&pem(&der(&[set(&[user(UTF8, "alice")]), part], &[]))).unwrap_err();
    for (part, cause) in [
        (set(&[user(UTF8, "system:kube-scheduler"), user(UTF8, "alice")]), Unclear::Unordered(COMMON_NAME)),
        (set(&[group(0x1a, "system:masters")]), Unclear::NotText(Tag::VisibleString)),
        (set(&[group(UTF8, "system:masters\0")]), Unclear::ControlCharacter),
    ] {
        assert_eq!(refusal(part), Ambiguity::Content(cause));
    }
    let with_extra = sequence(&[tagged(6, &[85, 4, 3]), tagged(UTF8, b"alice"), tagged(UTF8, b"root")]);
    for part in [set(&[with_extra]), set(&[user(0x1c, "\0\0\0r")]), set(&[user(0x2c, "\x0c\x01r")])] {
        assert!(matches!(refusal(part), Ambiguity::Content(Unclear::Encoding(_))));
    }
    assert!(parse(&pem(&[der(&[], &[]), vec![5, 0]].concat())).is_err());
}

#[test]
fn extensions_may_be_asked_for_only_once() {
    let extension = |host: &str| names_extension(&sequence(&[tagged(DNS, host.as_bytes())]));
    let [shown, hidden] = ["shown.example", "kubernetes"].map(|host| sequence(&[extension(host)]));
    let several = [
        vec![extension_request(&[shown.clone(), hidden.clone()])],
        vec![extension_request(&[shown]), extension_request(&[hidden])],
    ];
    for attributes in several {
        assert_eq!(with_attributes(&attributes).unwrap_err(), Ambiguity::SeveralExtensionLists);
    }
    let repeated = extension_request(&[sequence(&[extension("a"), extension("b")])]);
    assert_eq!(with_attributes(&[repeated]).unwrap_err(), Ambiguity::RepeatedExtension);
    let trailing = names_extension(&[sequence(&[]), tagged(DNS, b"kubernetes")].concat());
    assert!(with_attributes(&[extension_request(&[sequence(&[trailing])])]).is_err());
}

#[test]
fn alternative_names_are_issued_as_go_shows_them() {
    let mapped = tagged(IP, &"::ffff:10.0.0.1".parse::<std::net::Ipv6Addr>().unwrap().octets());
    let (host, id) = (tagged(DNS, b"*.example"), tagged(URI, b"spiffe://example/ns/a%2Fb?c#d"));
    let asked = [id.clone(), mapped, tagged(0xa0, b""), host.clone()];
    assert_eq!(issued_names(&asked).unwrap(), [host, tagged(IP, &[10, 0, 0, 1]), id]);

    let odd: [(u8, &[u8]); 11] = [
        (DNS, b"kubernetes\0.example"),
        (DNS, b""),
        (DNS, b"\xc3\xa9"),
        (0xa2, b"\x16\x01a"),
        (0x02, b"a"),
        (IP, &[10, 0, 0, 0, 255, 0, 0, 0]),
        (URI, b"SPIFFE://example"),
        (URI, b"spiffe://example/a b"),
        (URI, b"spiffe://%61dmin@example"),
        (URI, b"spiffe://example#"),
        (URI, b"spiffe://"),
    ];
    for (tag, content) in odd {
        assert!(issued_names(&[tagged(tag, content)]).is_err(), "{}", content.escape_ascii());
    }
}
