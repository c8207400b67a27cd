//! The fixture's stand-in for the apiserver's answers to live reads.

use bytes::Bytes;
use serde_json::{Value, json};

use super::Fixture;
use crate::api::{ApiError, Query};
use crate::catalog::{Catalog, Resource};
use crate::object::Kind;
use crate::world::Subject;

impl Fixture {
    /// Takes a kind out of the catalog and the cache, without deleting its objects.
    pub fn withdraw(&mut self, kind: Kind) -> &mut Self {
        let mut catalog = self.discovered.catalog.take().unwrap_or_default();
        catalog.resources.retain(|resource| resource.kind != kind);
        self.discovered.withdrawn = self.discovered.withdrawn_from(&catalog, &self.cache);
        self.discovered.catalog = Some(catalog);
        self.discovered.feeds.remove(&kind).inspect(|feed| self.cache.remove_feed(feed));
        self
    }

    pub(super) fn respond(&self, query: &Query, subject: Option<Subject>) -> Result<Bytes, ApiError> {
        match (self.answers.get(query.path()), self.live.get(query.path()), subject) {
            (Some(answer), ..) => answer.clone(),
            (None, Some(object), _) => Ok(object.to_string().into()),
            (None, None, Some(Subject { name, .. })) => {
                Err(ApiError::new(404, "NotFound", &format!("{name:?} not found")))
            }
            (None, None, None) => match self.list(query).or_else(|| self.discovery_document(query)) {
                Some(answer) => Ok(answer.to_string().into()),
                None => panic!("the fixture has no answer for {}", query.path()),
            },
        }
    }

    fn list(&self, query: &Query) -> Option<Value> {
        let sieve = query.sieve.as_ref()?;
        let is_listed = |path: &str, object: &Value| {
            let collection = path.rsplit_once('/').map_or("", |(collection, _)| collection);
            let within =
                format!("/namespaces/{}/", object["metadata"]["namespace"].as_str().unwrap_or_default());
            collection == query.path() || collection.replace(&within, "/") == query.path()
        };
        let objects = self.live.iter().filter(|(path, object)| is_listed(path, object));
        Some(objects.filter_map(|(_, object)| sieve.sift(&object.to_string()).expect("metadata")).collect())
    }

    /// The first of the two documents holds the whole catalog.
    fn discovery_document(&self, query: &Query) -> Option<Value> {
        let is_first = Catalog::queries().iter().position(|known| known == query)? == 0;
        let resources = self.discovered.catalog.iter().flat_map(|catalog| &catalog.resources);
        let groups = resources.filter(|_| is_first).map(|Resource { kind, verbs, .. }| {
            let scope = if kind.namespaced { "Namespaced" } else { "Cluster" };
            let served =
                json!({"resource": kind.plural, "responseKind": {"kind": kind.name}, "scope": scope, "verbs": verbs});
            json!({"metadata": {"name": kind.group}, "versions": [{"version": kind.version, "resources": [served]}]})
        });
        Some(json!({"items": groups.collect::<Value>()}))
    }
}
