//! The fixture's stand-in for the apiserver's answers to live reads.

use std::collections::BTreeMap;

use bulkhead_feeds::{ApiError, Query};
use bytes::Bytes;
use serde_json::{Value, json};

use crate::cache::{Question, Sieve};
use crate::catalog::{Catalog, Resource};

#[derive(Default)]
pub struct Answers {
    /// The apiserver's own state, by object path.
    pub objects: BTreeMap<String, Value>,
    /// By path, parameters included.
    pub given: BTreeMap<String, Result<Bytes, ApiError>>,
}

impl Answers {
    pub fn to(&self, question: &Question, catalog: &Catalog) -> Result<Bytes, ApiError> {
        let path = question.query().path();
        let answer = match (self.given.get(path), self.objects.get(path), question) {
            (Some(answer), ..) => return answer.clone(),
            (None, Some(object), _) => Some(object.clone()),
            (None, None, Question::Object(_, subject)) => {
                return Err(ApiError::new(404, "NotFound", &format!("{:?} not found", subject.name)));
            }
            (None, None, Question::List(query, sieve)) => Some(self.list(query, sieve)),
            (None, None, Question::Other(query)) => Self::discovery_document(query, catalog),
        };
        Ok(answer.unwrap_or_else(|| panic!("the fixture has no answer for {path}")).to_string().into())
    }

    fn list(&self, query: &Query, sieve: &Sieve) -> Value {
        let is_listed = |path: &str, object: &Value| {
            let collection = path.rsplit_once('/').map_or("", |(collection, _)| collection);
            let within =
                format!("/namespaces/{}/", object["metadata"]["namespace"].as_str().unwrap_or_default());
            collection == query.path() || collection.replace(&within, "/") == query.path()
        };
        let objects = self.objects.iter().filter(|(path, object)| is_listed(path, object));
        objects.filter_map(|(_, object)| sieve.sift(&object.to_string()).expect("metadata")).collect()
    }

    /// The first of the two documents holds the whole catalog.
    fn discovery_document(query: &Query, catalog: &Catalog) -> Option<Value> {
        let is_first = Catalog::queries().iter().position(|known| known == query)? == 0;
        let resources = catalog.resources.iter();
        let groups = resources.filter(|_| is_first).map(|Resource { kind, verbs, .. }| {
            let scope = if kind.namespaced { "Namespaced" } else { "Cluster" };
            let served =
                json!({"resource": kind.plural, "responseKind": {"kind": kind.name}, "scope": scope, "verbs": verbs});
            json!({"metadata": {"name": kind.group}, "versions": [{"version": kind.version, "resources": [served]}]})
        });
        Some(json!({"items": groups.collect::<Value>()}))
    }
}
