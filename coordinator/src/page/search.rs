//! What was typed into the search box.

use bulkhead_proto::admin::ExplainRequest;

use crate::command::is_label;

#[derive(Debug, PartialEq)]
pub enum Search<'a> {
    /// Of a namespace or a node.
    Name(&'a str),
    Object(ExplainRequest),
    Unusable(&'static str),
}

impl<'a> Search<'a> {
    pub fn read(text: &'a str) -> Option<Self> {
        let object = |object: &str, namespace: &str| {
            let (kind, name) = object.split_once('/')?;
            Some(Self::Object(ExplainRequest {
                kind: kind.into(),
                name: name.into(),
                namespace: namespace.into(),
            }))
        };
        let understood = match text.split_whitespace().take(4).collect::<Vec<_>>()[..] {
            [] => return None,
            [name] if name.len() <= 253 && name.split('.').all(is_label) => Some(Self::Name(name)),
            [name] => object(name, ""),
            [name, "-n" | "--namespace", namespace] | ["-n" | "--namespace", namespace, name] => {
                object(name, namespace)
            }
            _ => None,
        };
        Some(understood.unwrap_or(Self::Unusable(
            "Give a namespace or a node, in at most 253 lower-case letters, digits, '-' and '.', or an object, as in \
             \"deploy/web -n shop\".",
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_could_be_a_name_is_looked_up() {
        assert_eq!(
            [Search::read(" "), Search::read("node-1.example")],
            [None, Some(Search::Name("node-1.example"))]
        );
        let web = ExplainRequest { kind: "deploy".into(), name: "web".into(), namespace: "shop".into() };
        assert_eq!(Search::read("deploy/web  -n shop"), Some(Search::Object(web)));
        for text in ["Shop", "a b", "web -n shop", &"x".repeat(254)] {
            assert!(matches!(Search::read(text), Some(Search::Unusable(_))), "{text}");
        }
    }
}
