//! What a request to the model asks for.

use std::collections::HashMap;

use http::header::ACCEPT;
use http::request::Parts;

use super::stencil::{Encoding, Item};
use super::store::{Key, NODES, PODS};

pub struct Call {
    /// As kubectl names it.
    pub resource: String,
    /// From the path or the field selector. What is not given is empty.
    pub key: Key,
    pub subresource: String,
    pub is_of_collection: bool,
    pub encoding: Encoding,
    parameters: HashMap<String, String>,
}

impl Call {
    /// `None` for a path that names no resource.
    pub fn parse(head: &Parts) -> Option<Self> {
        let path = percent_encoding::percent_decode_str(head.uri.path()).decode_utf8_lossy();
        let segments: Vec<_> = path.split('/').skip(1).collect();
        let (group, rest) = match &segments[..] {
            ["api", _, rest @ ..] => ("", rest),
            ["apis", group, _, rest @ ..] => (*group, rest),
            _ => return None,
        };
        let (namespace, rest) = match rest {
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            _ => ("", rest),
        };
        let resource = [*rest.first()?, group].join(".").trim_end_matches('.').to_owned();
        let accepted = head.headers.get(ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let is_metadata = accepted.contains("as=PartialObjectMetadata");
        let is_protobuf = accepted.starts_with(bulkhead_protobuf::MEDIA_TYPE)
            && (is_metadata || [PODS, NODES].contains(&&*resource));
        let mut call = Self {
            resource,
            key: (namespace.into(), rest.get(1).copied().unwrap_or_default().into()),
            subresource: rest.get(2).copied().unwrap_or_default().into(),
            is_of_collection: rest.len() == 1,
            encoding: Encoding { is_protobuf, is_metadata },
            parameters: form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes())
                .into_owned()
                .collect(),
        };
        let given = |field| call.terms().find(|(its, _)| *its == field).map(|(_, value)| value.into());
        call.key = (
            given("metadata.namespace").unwrap_or(call.key.0.clone()),
            given("metadata.name").unwrap_or(call.key.1.clone()),
        );
        Some(call)
    }

    pub fn parameter(&self, name: &str) -> &str {
        self.parameters.get(name).map_or("", String::as_str)
    }

    pub fn version(&self) -> u64 {
        self.parameter("resourceVersion").parse().unwrap_or_default()
    }

    pub fn selects(&self, (namespace, name): &Key, item: &Item) -> bool {
        let holds = |(field, value): (&str, &str)| {
            let (path, is_negated) = field.strip_suffix('!').map_or((field, false), |path| (path, true));
            let object = item.json();
            (path.split('.').fold(&object, |within, name| &within[name]) == value) != is_negated
        };
        (self.key.0.is_empty() || self.key.0 == namespace)
            && (self.key.1.is_empty() || self.key.1 == name)
            && self.terms().filter(|(field, _)| !field.starts_with("metadata.")).all(holds)
    }

    /// Of the field selector. A field that ends in `!` must differ.
    fn terms(&self) -> impl Iterator<Item = (&str, &str)> {
        self.parameter("fieldSelector").split(',').filter_map(|term| term.split_once('='))
    }
}
