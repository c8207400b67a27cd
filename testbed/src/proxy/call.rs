//! What a request to the apiserver means, and who sent it.

use std::fmt;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use bytes::Bytes;
use http::Method;
use http::request::Parts;
use jiff::Timestamp;
use serde_json::Value;

use crate::{INCARNATION_EXTRA, User};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
}

impl Verb {
    pub fn is_write(self) -> bool {
        !matches!(self, Self::Get | Self::List | Self::Watch)
    }
}

/// What does not apply is empty.
#[derive(Clone, Debug)]
pub struct Call {
    /// The process: `stock`, `worker-0`, `coordinator-0`, ...
    pub client: String,
    /// The user that it acted as.
    pub account: String,
    pub incarnation: Option<String>,
    pub verb: Verb,
    /// The plural, and the subresource if any: `pods`, `replicasets/status`.
    pub resource: String,
    /// For a Namespace, its own name.
    pub namespace: String,
    pub name: String,
    /// Whether it asks for a page of a list other than the first.
    pub continues: bool,
}

impl Call {
    pub(super) fn parse(client: &str, user: User, request: &Parts) -> Self {
        let segments: Vec<_> = request.uri.path().split('/').filter(|part| !part.is_empty()).collect();
        let (namespace, rest) = match &segments[..] {
            ["api", _, rest @ ..] | ["apis", _, _, rest @ ..] => match rest {
                ["namespaces", name] | ["namespaces", name, "status" | "finalize"] => (*name, rest),
                ["namespaces", namespace, rest @ ..] => (*namespace, rest),
                _ => ("", rest),
            },
            _ => ("", &[][..]),
        };
        let (resource, name) = match rest {
            [] => (String::new(), ""),
            [resource] => (resource.to_string(), ""),
            [resource, name] => (resource.to_string(), *name),
            [resource, name, subresource, ..] => (format!("{resource}/{subresource}"), *name),
        };
        let verb = match request.method {
            Method::POST => Verb::Create,
            Method::PUT => Verb::Update,
            Method::PATCH => Verb::Patch,
            Method::DELETE => Verb::Delete,
            _ if matches!(parameter(request, "watch"), Some("true" | "1")) => Verb::Watch,
            _ if name.is_empty() && !resource.is_empty() => Verb::List,
            _ => Verb::Get,
        };
        let header = |name: &str| request.headers.get(name)?.to_str().ok().map(String::from);
        let account = header("impersonate-user").or_else(|| token_subject(&header("authorization")?));
        Self {
            client: client.into(),
            account: account.unwrap_or_else(|| user.name().into()),
            incarnation: header(&format!("impersonate-extra-{}", INCARNATION_EXTRA.replace('/', "%2f"))),
            verb,
            resource,
            namespace: namespace.into(),
            name: name.into(),
            continues: parameter(request, "continue").is_some(),
        }
    }
}

pub(super) fn parameter<'a>(request: &'a Parts, name: &str) -> Option<&'a str> {
    request.uri.query()?.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
}

/// Stock's controllers each use their own service account's token.
fn token_subject(authorization: &str) -> Option<String> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(authorization.split('.').nth(1)?).ok()?;
    serde_json::from_slice::<Value>(&claims).ok()?["sub"].as_str().map(String::from)
}

/// A write that reached the proxy. It derefs to its [`Call`], where a create has the name it was given.
#[derive(Clone)]
pub struct Write {
    pub call: Call,
    /// The apiserver's answer, also if the reply was then lost; the injected one if it never got there;
    /// 0 if the apiserver gave none.
    pub code: u16,
    pub received: Timestamp,
    pub finished: Timestamp,
    pub(super) body: Bytes,
}

impl Write {
    pub fn succeeded(&self) -> bool {
        (200..300).contains(&self.code)
    }

    /// Whether it is a successful `verb` on `resource`.
    pub fn did(&self, verb: Verb, resource: &str) -> bool {
        self.succeeded() && self.verb == verb && self.resource == resource
    }

    /// What was sent; null if that was not JSON.
    pub fn body(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

impl std::ops::Deref for Write {
    type Target = Call;

    fn deref(&self) -> &Call {
        &self.call
    }
}

impl fmt::Debug for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Call { client, account, verb, resource, namespace, name, .. } = &self.call;
        let (time, code) = (self.received.strftime("%T%.3f"), self.code);
        let account = account.trim_start_matches("system:serviceaccount:kube-system:");
        write!(f, "{time} {code} {verb:?} {resource} {namespace}/{name} by {client} as {account}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_read_as_the_apiserver_reads_them() {
        let cases = [
            ("GET", "/api/v1/pods?resourceVersion=5&watch=true", Verb::Watch, "pods", "", ""),
            ("GET", "/api/v1/namespaces", Verb::List, "namespaces", "", ""),
            ("GET", "/api/v1/namespaces/a/pods?watchful=true", Verb::List, "pods", "a", ""),
            ("PUT", "/api/v1/namespaces/a/finalize", Verb::Update, "namespaces/finalize", "a", "a"),
            (
                "PATCH",
                "/apis/apps/v1/namespaces/a/replicasets/b/status",
                Verb::Patch,
                "replicasets/status",
                "a",
                "b",
            ),
            ("DELETE", "/api/v1/nodes/n", Verb::Delete, "nodes", "", "n"),
            ("GET", "/apis/apps/v1", Verb::Get, "", "", ""),
        ];
        for (method, uri, verb, resource, namespace, name) in cases {
            let request = http::Request::builder().method(method).uri(uri).body(()).unwrap().into_parts().0;
            let call = Call::parse("stock", User::Stock, &request);
            assert_eq!(
                (call.verb, &*call.resource, &*call.namespace, &*call.name),
                (verb, resource, namespace, name)
            );
        }
    }
}
