//! How a request can fail.

use std::error::Error;
use std::time::Duration;

use bulkhead_support::error::one_line;
use http::{HeaderMap, StatusCode, header};
use serde::Deserialize;

use super::object::Encoded;
use super::wire::{Unreadable, is_protobuf};

/// The most that an apiserver under load asks for.
const LONGEST_PAUSE: Duration = Duration::from_secs(32);

/// The apiserver's refusal, or the lack of any answer. It prints as the apiserver's own message, which is
/// what conditions and Events quote.
#[derive(Clone, Debug, Default, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// The HTTP status, if there was an answer.
    pub code: Option<u16>,
    /// Such as `NotFound` or `AlreadyExists`.
    pub reason: String,
    pub message: String,
    /// Whether a 404 is about a named object, and not about the whole API.
    names_object: bool,
    namespace_is_going: bool,
    retry_after: Option<Duration>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Status {
    code: u16,
    reason: String,
    message: String,
    details: Details,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Details {
    retry_after_seconds: Option<u64>,
    name: String,
    kind: String,
    causes: Vec<Cause>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Cause {
    reason: String,
}

impl From<Status> for ApiError {
    fn from(Status { code, reason, message, details }: Status) -> Self {
        Self {
            code: Some(code),
            reason,
            message,
            names_object: !details.name.is_empty(),
            namespace_is_going: (code == 404 && details.kind == "namespaces")
                || details.causes.iter().any(|cause| cause.reason == "NamespaceTerminating"),
            retry_after: details.retry_after_seconds.map(Duration::from_secs),
        }
    }
}

impl ApiError {
    /// A refusal that concerns one object.
    pub fn new(code: u16, reason: &str, message: &str) -> Self {
        let (reason, message) = (reason.to_owned(), message.to_owned());
        Self { code: Some(code), reason, message, names_object: true, ..Self::default() }
    }

    pub(crate) fn refused(code: StatusCode, body: &[u8], headers: &HeaderMap) -> Self {
        let encoded = match is_protobuf(headers) {
            true => bulkhead_protobuf::Object::open(body).ok().map(Encoded::Protobuf),
            false => Some(Encoded::Bare(body)),
        };
        let mut status: Status = encoded.and_then(|status| status.decode().ok()).unwrap_or_default();
        status.code = code.as_u16();
        if status.message.is_empty() {
            status.message = format!("the server answered {code}");
        }
        let seconds = headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        status.details.retry_after_seconds = seconds.or(status.details.retry_after_seconds);
        status.into()
    }

    pub(crate) fn transport(error: &dyn Error) -> Self {
        Self { message: format!("no answer from the apiserver: {}", one_line(error)), ..Self::default() }
    }

    pub fn timed_out() -> Self {
        Self { message: "no answer from the apiserver in time".to_owned(), ..Self::default() }
    }

    pub fn unsent(error: http::Error) -> Self {
        Self::new(400, "BadRequest", &format!("cannot build the request: {error}"))
    }

    pub fn unreadable(error: impl Into<Unreadable>) -> Self {
        let message = format!("cannot decode the apiserver's reply: {}", error.into());
        Self { code: Some(200), message, ..Self::default() }
    }

    /// The object does not exist. A 404 for an API that is not served does not show that.
    pub fn is_not_found(&self) -> bool {
        self.code == Some(404) && self.names_object
    }

    /// The object has changed since it was read, or its name is taken.
    pub fn is_conflict(&self) -> bool {
        self.code == Some(409)
    }

    /// A create was refused because its namespace is being deleted, or is gone.
    pub fn namespace_is_going(&self) -> bool {
        self.namespace_is_going
    }

    /// Whether a write may have been applied, or may still be.
    pub fn outcome_is_unknown(&self) -> bool {
        // Admission comes before storage, whatever status its failure is given.
        let is_from_admission = self.is_denied_by_webhook()
            || self.message.starts_with("Internal error occurred: failed calling webhook ");
        self.code.is_none_or(|code| (!(400..500).contains(&code) || code == 408) && !is_from_admission)
    }

    fn is_denied_by_webhook(&self) -> bool {
        self.message.starts_with("admission webhook ")
    }

    /// Authorization refused the sender, whatever it sent. Admission answers 403 too, and only the wording differs.
    pub fn lacks_right(&self) -> bool {
        let names_user =
            self.message.split_once("forbidden: ").is_some_and(|(_, why)| why.starts_with("User \""));
        self.code == Some(403) && names_user && !self.is_denied_by_webhook()
    }

    /// Validation or admission refused the object itself, as for a quota or a missing account. Its owner can mend that,
    /// and whoever runs the controllers cannot.
    pub fn rejects_object(&self) -> bool {
        let is_forbidden = self.code == Some(403) && self.names_object && !self.lacks_right();
        is_forbidden || self.is_denied_by_webhook() || matches!(self.code, Some(400 | 413 | 422))
    }

    pub fn is_throttled(&self) -> bool {
        self.code == Some(429)
    }

    /// The apiserver was reached and had time for the request, and it still failed.
    pub fn is_refusal(&self) -> bool {
        self.code.is_some() && !self.is_throttled()
    }

    /// The apiserver, or a balancer before it, could not serve it at present. That says nothing about what was asked for.
    pub fn is_unavailable(&self) -> bool {
        matches!(self.code, Some(502..=504))
    }

    /// How long the apiserver asks to be left alone, and a little more, so that its clients do not return at once.
    pub fn pause(&self) -> Option<Duration> {
        let asked = self.retry_after.or(self.is_throttled().then_some(Duration::from_secs(1)))?;
        Some(asked.min(LONGEST_PAUSE).mul_f64(rand::random_range(1.0..1.25)))
    }

    /// The version that was asked for is no longer kept.
    pub(crate) fn is_expired(&self) -> bool {
        self.code == Some(410)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(code: u16, body: &str) -> ApiError {
        ApiError::refused(StatusCode::from_u16(code).unwrap(), body.as_bytes(), &HeaderMap::new())
    }

    #[test]
    fn a_missing_api_is_not_a_missing_object() {
        assert!(refusal(404, r#"{"reason":"NotFound","details":{"name":"web"}}"#).is_not_found());
        assert!(!refusal(404, r#"{"reason":"NotFound","details":{}}"#).is_not_found());
        assert!(!refusal(404, "404 page not found").is_not_found());
    }

    #[test]
    fn a_tenants_mistake_is_told_from_a_missing_right_and_from_an_outage() {
        let denied = r#"pods is forbidden: User "a" cannot create resource "pods" in API group """#;
        for (code, message, lacks_right, rejects_object) in [
            (403, denied, true, false),
            (403, &format!(r#"admission webhook "w" denied the request: {denied}"#), false, true),
            (403, r#"pods "a" is forbidden: exceeded quota: q, requested: pods=1"#, false, true),
            (403, r#"pods "a" is forbidden: error looking up service account shop/x"#, false, true),
            (422, r#"Pod "a" is invalid: spec.containers: Required value"#, false, true),
            (500, r#"admission webhook "w" denied the request: no"#, false, true),
            (500, r#"Internal error occurred: failed calling webhook "w": refused"#, false, false),
            (401, "Unauthorized", false, false),
        ] {
            let error = ApiError::new(code, "", message);
            assert_eq!(
                (error.lacks_right(), error.rejects_object()),
                (lacks_right, rejects_object),
                "{message}"
            );
        }
    }

    #[test]
    fn only_a_client_error_or_a_webhook_shows_that_nothing_was_written() {
        let dead = r#"{"message":"Internal error occurred: failed calling webhook \"a\": refused"}"#;
        assert!(!refusal(500, dead).outcome_is_unknown());
        assert!(!refusal(403, "").outcome_is_unknown());
        assert!(refusal(500, "").outcome_is_unknown());
        assert!(refusal(504, "").outcome_is_unknown());
        assert!(ApiError::timed_out().outcome_is_unknown());
    }
}
