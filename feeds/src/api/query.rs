//! Requests that change nothing, made under the worker's own identity.

use http::{Request, header};

use super::error::ApiError;
use crate::collection::Collection;
use crate::kind::{Kind, SEGMENT};

pub(super) const JSON: &str = "application/json";
pub(super) const METADATA: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
pub(super) const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Query {
    path: String,
    accept: &'static str,
    /// Set for a review, which is posted and yet stores nothing.
    review: Option<String>,
    line: Line,
}

/// Which connection a request uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Line {
    /// HTTP/2, where the server has it. Pings notice if it dies, and a thousand watches need few files.
    Shared,
    /// HTTP/1.1, for a busy watch or a huge list. It costs both sides less, and lets events gather in the kernel during
    /// a nap.
    Own,
}

/// A part of a collection. An empty field leaves nothing out.
#[derive(Clone, Copy, Debug, Default)]
pub struct Subset<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
}

impl Query {
    /// Build `path` with [`Kind::object_path`] or [`Kind::collection_path`] wherever it holds users' text.
    pub fn get(path: impl Into<String>) -> Self {
        Self { path: path.into(), accept: JSON, review: None, line: Line::Shared }
    }

    /// Asks whether someone may do something. `spec` is a SubjectAccessReview's.
    pub fn access_review(spec: &serde_json::Value) -> Self {
        let review = serde_json::json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec});
        Self {
            review: Some(review.to_string()),
            ..Self::get("/apis/authorization.k8s.io/v1/subjectaccessreviews")
        }
    }

    pub fn object(kind: Kind, namespace: &str, name: &str) -> Self {
        Self::get(kind.object_path(namespace, name))
    }

    pub fn metadata(kind: Kind, namespace: &str, name: &str) -> Self {
        Self::object(kind, namespace, name).accepting(METADATA)
    }

    /// The metadata of the objects in `namespace`, or of all of them if it is empty.
    pub fn metadata_list(kind: Kind, namespace: &str) -> Self {
        Self::get(kind.collection_path(namespace)).accepting(METADATA_LIST)
    }

    pub(super) fn collection(collection: Collection, subset: Subset<'_>) -> Self {
        let query = Self::get(collection.kind.collection_path(subset.namespace));
        // The names of some kinds may hold the selector's own punctuation.
        let escaped = subset.name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        let name = (!escaped.is_empty()).then(|| format!("metadata.name={escaped}"));
        let fields: Vec<&str> = collection.field_selector.into_iter().chain(name.as_deref()).collect();
        if fields.is_empty() { query } else { query.parameter("fieldSelector", &fields.join(",")) }
    }

    /// Appends a segment to the path, which must not have parameters yet.
    pub fn segment(mut self, text: &str) -> Self {
        self.path.push('/');
        self.path.extend(percent_encoding::utf8_percent_encode(text, SEGMENT));
        self
    }

    pub fn parameter(mut self, name: &str, value: &str) -> Self {
        self.path.push(if self.path.contains('?') { '&' } else { '?' });
        self.path
            .push_str(&form_urlencoded::Serializer::new(String::new()).append_pair(name, value).finish());
        self
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn is_for_whole_object(&self) -> bool {
        self.accept == JSON
    }

    pub fn accepting(self, accept: &'static str) -> Self {
        Self { accept, ..self }
    }

    pub(super) fn on(self, line: Line) -> Self {
        Self { line, ..self }
    }

    pub(super) fn request(&self) -> Result<Request<Vec<u8>>, ApiError> {
        let request = match self.review {
            Some(_) => Request::post(&self.path).header(header::CONTENT_TYPE, JSON),
            None => Request::get(&self.path),
        };
        let request =
            if self.line == Line::Own { request.header(header::CONNECTION, "close") } else { request };
        let body = self.review.clone().unwrap_or_default().into_bytes();
        request.header(header::ACCEPT, self.accept).body(body).map_err(ApiError::unsent)
    }
}
