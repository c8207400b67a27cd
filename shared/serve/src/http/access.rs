//! Who a request is from, and whether they may have it.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use k8s_openapi::api::authentication::v1::UserInfo;
use k8s_openapi::api::authorization::v1::{
    NonResourceAttributes, ResourceAttributes, SubjectAccessReviewSpec,
};
use rustls::RootCertStore;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use serde_json::json;

use super::ServingFlags;
use super::error::ListenError;
use super::reviews::{Reviews, Unanswered};
use crate::tls::{self, Reloading, Subject};

/// What the client showed in the handshake. It is not verified yet.
#[derive(Clone)]
pub struct PeerChain(pub Arc<[CertificateDer<'static>]>);

pub struct Gate {
    flags: ServingFlags,
    client_ca: Option<Reloading<RootCertStore>>,
    reviews: Reviews,
}

/// An extension of every request: whom it is from. With `--insecure` that is nobody in particular, who may read anything.
#[derive(Clone)]
pub struct Viewer(pub(super) Option<(Arc<Gate>, UserInfo)>);

impl Viewer {
    pub fn name(&self) -> Option<&str> {
        self.0.as_ref()?.1.username.as_deref()
    }

    /// An empty `namespace` stands for all, and an empty `name` for a list. What cannot be asked is refused.
    pub async fn may_read(&self, group: &str, resource: &str, namespace: &str, name: &str) -> bool {
        let Some((gate, user)) = &self.0 else { return true };
        let verb = if name.is_empty() { "list" } else { "get" };
        let [verb, group, resource, namespace, name] =
            [verb, group, resource, namespace, name].map(|it| Some(it.to_owned()));
        let what = ResourceAttributes { verb, group, resource, namespace, name, ..Default::default() };
        let act = SubjectAccessReviewSpec { resource_attributes: Some(what), ..Default::default() };
        gate.reviews.allows(user, act).await.unwrap_or(false)
    }
}

pub async fn check(
    State(gate): State<Arc<Gate>>,
    Extension(chain): Extension<PeerChain>,
    request: Request,
    next: Next,
) -> Response {
    let (mut head, body) = request.into_parts();
    let (verb, path) = (head.method.as_str().to_lowercase(), head.uri.path());
    let verdict = async {
        let Some(user) = gate.authenticate(&chain, &head.headers).await? else {
            return Ok(Err((StatusCode::UNAUTHORIZED, "Unauthorized".to_owned())));
        };
        let refusal = format!(
            "forbidden: User {:?} cannot {verb} path {path:?}",
            user.username.as_deref().unwrap_or_default()
        );
        Ok(gate.authorize(&user, &verb, path).await?.then_some(user).ok_or((StatusCode::FORBIDDEN, refusal)))
    };
    let (code, message) = match verdict.await {
        Ok(Ok(user)) => {
            head.extensions.insert(Viewer(Some((gate, user))));
            return next.run(Request::from_parts(head, body)).await;
        }
        Ok(Err(refusal)) => refusal,
        Err(Unanswered) => (
            StatusCode::SERVICE_UNAVAILABLE,
            "the apiserver could not be asked about this request".to_owned(),
        ),
    };
    if is_grpc(&head.headers) {
        let code = match code {
            StatusCode::UNAUTHORIZED => tonic::Code::Unauthenticated,
            StatusCode::FORBIDDEN => tonic::Code::PermissionDenied,
            _ => tonic::Code::Unavailable,
        };
        return tonic::Status::new(code, message).into_http();
    }
    let status = json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": message, "reason": code.canonical_reason(), "code": code.as_u16()});
    (code, [(header::X_CONTENT_TYPE_OPTIONS, "nosniff")], Json(status)).into_response()
}

pub fn is_grpc(headers: &HeaderMap) -> bool {
    headers.get(header::CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"application/grpc"))
}

fn user(name: &str, groups: impl IntoIterator<Item = String>) -> UserInfo {
    UserInfo {
        username: Some(name.to_owned()),
        groups: Some(groups.into_iter().collect()),
        ..UserInfo::default()
    }
}

fn holder_of(chain: &[CertificateDer<'static>], roots: Arc<RootCertStore>) -> Option<Subject> {
    let (own, intermediates) = chain.split_first()?;
    let verifier = WebPkiClientVerifier::builder_with_provider(roots, tls::provider().into()).build().ok()?;
    verifier.verify_client_cert(own, intermediates, UnixTime::now()).ok()?;
    Subject::of(own).filter(|subject| !subject.name.is_empty())
}

impl Gate {
    pub async fn new(flags: &ServingFlags, client: kube::Client) -> Result<Self, ListenError> {
        let client_ca = flags
            .client_ca_file
            .clone()
            .map(|path| Reloading::new([path.clone()], move || tls::roots(&path)));
        Ok(Self {
            flags: flags.clone(),
            client_ca: client_ca.transpose()?,
            reviews: Reviews::new(flags, client).await?,
        })
    }

    /// Credentials that are refused never count as anonymous.
    async fn authenticate(
        &self,
        PeerChain(chain): &PeerChain,
        headers: &HeaderMap,
    ) -> Result<Option<UserInfo>, Unanswered> {
        let authorities = if chain.is_empty() { Ok(None) } else { self.client_authorities().await };
        let roots = authorities.as_ref().ok().and_then(Clone::clone);
        if let Some(Subject { name, groups }) = roots.and_then(|roots| holder_of(chain, roots)) {
            return Ok(Some(user(&name, groups.into_iter().chain(["system:authenticated".to_owned()]))));
        }
        let credentials =
            headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.trim().split_once(' '));
        match credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
            Some((_, token)) => self.reviews.holder_of(token).await,
            // The certificate may be a good one.
            None if authorities.is_err() => Err(Unanswered),
            None => Ok((chain.is_empty() && self.flags.anonymous_auth)
                .then(|| user("system:anonymous", ["system:unauthenticated".to_owned()]))),
        }
    }

    async fn client_authorities(&self) -> Result<Option<Arc<RootCertStore>>, Unanswered> {
        match &self.client_ca {
            Some(file) => Ok(Some(file.current())),
            None if self.flags.authentication_skip_lookup => Ok(None),
            None => self.reviews.cluster_client_ca().await,
        }
    }

    async fn authorize(&self, user: &UserInfo, verb: &str, path: &str) -> Result<bool, Unanswered> {
        let covers = |allowed: &String| {
            allowed.strip_suffix('*').map_or(path == allowed, |prefix| path.starts_with(prefix))
        };
        let what = NonResourceAttributes { verb: Some(verb.to_owned()), path: Some(path.to_owned()) };
        let act = SubjectAccessReviewSpec { non_resource_attributes: Some(what), ..Default::default() };
        // A pattern that was meant to open the metrics must not open the admin calls.
        Ok((verb != "post" && self.flags.authorization_always_allow_paths.iter().any(covers))
            || self.reviews.allows(user, act).await?)
    }
}
