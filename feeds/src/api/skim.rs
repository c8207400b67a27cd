//! Reads an object's header from the start of its JSON, and leaves the rest untouched. Most of what a worker
//! receives belongs to other workers, so this is all that it ever pays for those objects.
//!
//! It knows only the form in which the apiserver writes built-in kinds. For anything else it gives up, and the
//! caller parses the whole.

use super::wire::{EventType, Header};
use crate::version::Version;

pub fn event(line: &[u8]) -> Option<(EventType, Header)> {
    let mut rest = Cursor(line.strip_prefix(b"{")?);
    let what = match rest.field("type")? {
        "ADDED" => EventType::Added,
        "MODIFIED" => EventType::Modified,
        "DELETED" => EventType::Deleted,
        _ => return None,
    };
    Some((what, object(rest.0.strip_prefix(br#""object":"#)?)?))
}

/// Only for namespaced objects: the absence of a namespace cannot be known before the end.
pub fn object(json: &[u8]) -> Option<Header> {
    let mut rest = Cursor(json.strip_prefix(b"{")?);
    rest.field("kind");
    rest.field("apiVersion");
    let mut rest = Cursor(rest.0.strip_prefix(br#""metadata":{"#)?);
    let name = rest.field("name")?;
    rest.field("generateName");
    let namespace = rest.field("namespace")?;
    rest.field("uid");
    let version = Version(rest.field("resourceVersion")?.parse().ok()?);
    Some(Header::new(namespace, name, version))
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    /// Takes `"name":"value",` if that comes next and has no escapes.
    fn field(&mut self, name: &str) -> Option<&'a str> {
        let value = self.0.strip_prefix(b"\"")?.strip_prefix(name.as_bytes())?.strip_prefix(b"\":\"")?;
        let (value, rest) = value.split_at(memchr::memchr2(b'"', b'\\', value)?);
        let value = str::from_utf8(value).ok()?;
        self.0 = rest.strip_prefix(b"\",")?;
        Some(value)
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::seq::SliceRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::api::wire::{Glance, WatchEvent};

    const FIELDS: [&str; 7] = [
        r#""name":"web-1""#,
        r#""generateName":"web-""#,
        r#""namespace":"shop""#,
        r#""uid":"u""#,
        r#""resourceVersion":"42""#,
        r#""labels":{"name":"x","namespace":"y","resourceVersion":"1"}"#,
        r#""generation":1"#,
    ];

    fn line(fields: &[&str]) -> String {
        let object =
            format!(r#"{{"kind":"Pod","apiVersion":"v1","metadata":{{{}}},"spec":{{}}}}"#, fields.join(","));
        format!(r#"{{"type":"MODIFIED","object":{object}}}"#)
    }

    #[test]
    fn the_apiservers_form_is_read_without_its_end() {
        let line = line(&FIELDS);
        let (what, header) = event(&line.as_bytes()[..line.find("labels").unwrap()]).unwrap();
        assert_eq!((what, &*header.namespace, &*header.name), (EventType::Modified, "shop", "web-1"));
        assert_eq!(header.version, Version(42));
    }

    #[test]
    fn it_agrees_with_a_full_parse_or_gives_up() {
        let mut rng = StdRng::seed_from_u64(1);
        let mut read = 0;
        for _ in 0..2000 {
            let mut fields = FIELDS.to_vec();
            if rng.random_bool(0.2) {
                fields[0] = r#""name":"a\",\"namespace\":\"b""#;
            }
            fields[rng.random_range(0..FIELDS.len())..].shuffle(&mut rng);
            fields.retain(|_| rng.random_bool(0.9));
            let line = line(&fields);
            let full = serde_json::from_str::<WatchEvent<Glance>>(&line).unwrap().object.metadata;
            if let Some((_, skimmed)) = event(line.as_bytes()) {
                let parts = |header: Header| (header.namespace, header.name, header.version);
                assert_eq!(parts(skimmed), parts(full), "{line}");
                read += 1;
            }
        }
        assert!(read > 200);
    }
}
