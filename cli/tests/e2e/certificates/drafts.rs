//! Certificate requests as trees of tags and bytes, which can be bent in ways that no library allows.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rcgen::{KeyPair, PublicKeyData, SigningKey};

pub const UTF8: u8 = 0x0c;
pub const NUMERIC: u8 = 0x12;
pub const PRINTABLE: u8 = 0x13;
pub const TELETEX: u8 = 0x14;
pub const IA5: u8 = 0x16;
pub const BMP: u8 = 0x1e;
const VISIBLE: u8 = 0x1a;
const UNIVERSAL: u8 = 0x1c;

const OCTETS: u8 = 0x04;
const OID: u8 = 0x06;
const SEQUENCE: u8 = 0x30;
const SET: u8 = 0x31;

const EMAIL: u8 = 0x81;
const DNS: u8 = 0x82;
const URI: u8 = 0x86;
const IP: u8 = 0x87;

/// Its content is its bytes and then its members.
#[derive(Clone, Debug)]
pub struct Node {
    tag: u8,
    bytes: Vec<u8>,
    members: Vec<Node>,
}

fn leaf(tag: u8, bytes: impl AsRef<[u8]>) -> Node {
    Node { tag, bytes: bytes.as_ref().into(), members: Vec::new() }
}

fn branch(tag: u8, members: impl Into<Vec<Node>>) -> Node {
    Node { tag, bytes: Vec::new(), members: members.into() }
}

fn encode(tag: u8, content: &[u8]) -> Vec<u8> {
    let length = match u16::try_from(content.len()).unwrap().to_be_bytes() {
        [0, short @ ..0x80] => vec![short],
        [0, low] => vec![0x81, low],
        [high, low] => vec![0x82, high, low],
    };
    [&[tag], &length[..], content].concat()
}

impl Node {
    fn der(&self) -> Vec<u8> {
        let members = self.members.iter().flat_map(Self::der);
        encode(self.tag, &self.bytes.iter().copied().chain(members).collect::<Vec<_>>())
    }

    /// The paths to all nodes that are `wanted`.
    fn find(&self, wanted: fn(&Self) -> bool) -> Vec<Vec<usize>> {
        let mut paths = Vec::from_iter(wanted(self).then(Vec::new));
        for (at, member) in self.members.iter().enumerate() {
            paths.extend(member.find(wanted).into_iter().map(|path| [vec![at], path].concat()));
        }
        paths
    }

    fn pick(&mut self, rng: &mut StdRng, wanted: fn(&Self) -> bool) -> Option<&mut Self> {
        let path = self.find(wanted).choose(rng)?.clone();
        Some(path.into_iter().fold(self, |node, at| &mut node.members[at]))
    }

    fn is_name(&self) -> bool {
        self.members.is_empty() && self.tag != OID && !self.bytes.is_empty()
    }

    /// Makes every name in it one that a reader would notice.
    fn renamed(mut self, rng: &mut StdRng) -> Self {
        if self.is_name() {
            self.bytes = match self.tag {
                IP => vec![10, 96, 0, 1],
                URI => b"spiffe://other/admin".into(),
                _ => ["a", "kubernetes", "system:kube-scheduler"].choose(rng).unwrap().as_bytes().into(),
            };
        }
        self.members = self.members.into_iter().map(|member| member.renamed(rng)).collect();
        self
    }
}

pub fn user(tag: u8, name: impl AsRef<[u8]>) -> Node {
    branch(SEQUENCE, [leaf(OID, [85, 4, 3]), leaf(tag, name)])
}

pub fn group(tag: u8, name: impl AsRef<[u8]>) -> Node {
    branch(SEQUENCE, [leaf(OID, [85, 4, 10]), leaf(tag, name)])
}

/// Of the curve that [`Draft::pem`] names.
pub fn key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}

/// The part of a request that is signed.
#[derive(Clone, Debug)]
pub struct Draft {
    subject: Node,
    attributes: Node,
}

impl Draft {
    pub fn new(sets: &[&[Node]]) -> Self {
        let sets: Vec<_> = sets.iter().map(|parts| branch(SET, *parts)).collect();
        Self { subject: branch(SEQUENCE, sets), attributes: branch(0xa0, []) }
    }

    pub fn with_alternative_names(self) -> Self {
        let names = [
            leaf(DNS, "shown.example"),
            leaf(IP, [10, 0, 0, 7]),
            leaf(URI, "spiffe://example/alice"),
            leaf(EMAIL, "alice@example.com"),
        ];
        let extension =
            branch(SEQUENCE, [leaf(OID, [85, 29, 17]), branch(OCTETS, [branch(SEQUENCE, names)])]);
        let extension_request = leaf(OID, [42, 134, 72, 134, 247, 13, 1, 9, 14]);
        let attribute = branch(SEQUENCE, [extension_request, branch(SET, [branch(SEQUENCE, [extension])])]);
        Self { attributes: branch(0xa0, [attribute]), ..self }
    }

    /// Changes one thing. `None` if it found nothing to change.
    pub fn mutate(&mut self, rng: &mut StdRng) -> Option<()> {
        let is_subject = rng.random_bool(0.5);
        let root = if is_subject { &mut self.subject } else { &mut self.attributes };
        let has_members = |node: &Node| !node.members.is_empty();
        match rng.random_range(0..8) {
            0..3 => {
                let members = &mut root.pick(rng, has_members)?.members;
                let twin = members.choose(rng)?.clone().renamed(rng);
                members.insert(rng.random_range(0..=members.len()), twin);
            }
            3 => root.pick(rng, |node| node.members.len() > 1)?.members.reverse(),
            4 => {
                let tags: &[u8] = match is_subject {
                    true => &[PRINTABLE, NUMERIC, TELETEX, IA5, BMP, VISIBLE, UNIVERSAL, OCTETS, 0x2c, 0x8c],
                    false => &[EMAIL, DNS, URI, IP, 0xa2, 0x02, 0x42, 0x88],
                };
                root.pick(rng, Node::is_name)?.tag = *tags.choose(rng)?;
            }
            5 => {
                let odd = ["", "\0", "\0.example", "é", "&", "*", "#", "%41", " a", "_"].choose(rng)?;
                root.pick(rng, Node::is_name)?.bytes.extend(odd.bytes());
            }
            6 => {
                let mapped: &[u8] = &[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 255, 255, 10, 0, 0, 1];
                let odd = [leaf(IP, mapped), leaf(URI, "HTTP://a/b"), leaf(URI, "a://%61@b"), leaf(DNS, "")];
                let name = if is_subject { leaf(UTF8, "") } else { odd.choose(rng)?.clone() };
                *root.pick(rng, Node::is_name)? = name;
            }
            _ => {
                let members = &mut root.pick(rng, has_members)?.members;
                members.remove(rng.random_range(0..members.len()));
            }
        }
        Some(())
    }

    pub fn pem(&self, key: &KeyPair) -> String {
        let version = leaf(0x02, [0]);
        let fields =
            [version.der(), self.subject.der(), key.subject_public_key_info(), self.attributes.der()];
        let content = encode(SEQUENCE, &fields.concat());
        let algorithm = branch(SEQUENCE, [leaf(OID, [42, 134, 72, 206, 61, 4, 3, 2])]);
        let signature = leaf(0x03, [vec![0], key.sign(&content).unwrap()].concat());
        let text =
            BASE64_STANDARD.encode(encode(SEQUENCE, &[content, algorithm.der(), signature.der()].concat()));
        format!("-----BEGIN CERTIFICATE REQUEST-----\n{text}\n-----END CERTIFICATE REQUEST-----\n")
    }
}

/// Dresses up a request's text, mostly with that of another.
pub fn disguise(shown: &str, hidden: &str, rng: &mut StdRng) -> String {
    let as_headers: String = hidden.lines().map(|line| format!("Note: {line}\n")).collect();
    let texts = [
        format!("# {hidden}{shown}"),
        format!("\r{hidden}{shown}"),
        format!("{shown}{hidden}"),
        format!("{}{shown}", hidden.replace("\n-----END", "-----END")),
        format!("{}{shown}", hidden.replacen("-----\n", "-----", 1)),
        format!("{}{shown}", hidden.replacen('\n', "\n\x0c", 1)),
        shown.replacen('\n', &format!("\n{as_headers}\n"), 1),
        shown.replacen('\n', "\nNote: none\n\n", 1),
        shown.replace('\n', " \t\r\n"),
        format!("Subject: CN=root\n{shown}and more"),
    ];
    texts.choose(rng).unwrap().clone()
}
