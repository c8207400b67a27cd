//! Links to searches in Jaeger.

use std::str::FromStr;

use axum::http::Uri;
use serde_json::json;

/// Where a browser finds Jaeger. It is HTTP or HTTPS, so a link to it cannot run a script.
#[derive(Clone, Debug)]
pub struct JaegerUrl(String);

impl FromStr for JaegerUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_web = text.parse::<Uri>().is_ok_and(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        (is_web && !text.contains(['?', '#', '@']))
            .then(|| Self(text.trim_end_matches('/').to_owned()))
            .ok_or("expected an address such as http://127.0.0.1:16686, without a password or a query")
    }
}

#[derive(Clone, Copy)]
pub enum Traces<'a> {
    Namespace(&'a str),
    Object(&'a str),
    Worker(&'a str),
    MovesOf(&'a str),
}

impl JaegerUrl {
    pub fn trace(&self, id: &str) -> String {
        format!("{}/trace/{}", self.0, String::from_iter(form_urlencoded::byte_serialize(id.as_bytes())))
    }

    pub fn search(&self, traces: Traces) -> String {
        let (service, operation, tags) = match traces {
            Traces::Namespace(name) => ("bulkhead-worker", "reconcile", json!({"k8s.namespace.name": name})),
            Traces::Object(name) => ("bulkhead-worker", "reconcile", json!({"object": name})),
            Traces::Worker(name) => ("bulkhead-worker", "reconcile", json!({"worker": name})),
            Traces::MovesOf(shard) => ("bulkhead-coordinator", "move", json!({"shard": shard})),
        };
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("service", service), ("operation", operation), ("tags", &tags.to_string())])
            .finish();
        format!("{}/search?{query}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_web_addresses_are_accepted() {
        for text in
            ["javascript:alert(1)", "jaeger:16686", "http://a/?b", "http://a/#b", "https://me:pw@a", ""]
        {
            assert!(text.parse::<JaegerUrl>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_name_stays_one_tags_value() {
        let jaeger: JaegerUrl = "https://example.com/ui/".parse().unwrap();
        assert_eq!(
            jaeger.search(Traces::Worker("a\"&b")),
            "https://example.com/ui/search?service=bulkhead-worker&operation=reconcile\
             &tags=%7B%22worker%22%3A%22a%5C%22%26b%22%7D"
        );
    }
}
