//! Asks the apiserver about tokens and rights, and keeps the answers for a while.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use bulkhead_support::error::one_line;
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec, UserInfo};
use k8s_openapi::api::authorization::v1::{SubjectAccessReview, SubjectAccessReviewSpec};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::PostParams;
use kube::{Api, Client};
use lru::LruCache;
use parking_lot::Mutex;
use rustls::RootCertStore;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

use super::ServingFlags;
use crate::cluster::{ConnectError, connect};
use crate::tls::roots_from_pem;

/// Strangers choose the questions, so their number must not set the load on the apiserver or our memory.
const QUESTIONS_AT_ONCE: usize = 4;
const MOST_KEPT: NonZeroUsize = NonZeroUsize::new(4096).unwrap();
const TIMEOUT: Duration = Duration::from_secs(10);
const CLIENT_CA_KEPT_FOR: Duration = Duration::from_secs(60);

pub struct Unanswered;

/// Questions are kept as digests, since a token is one.
struct Answers<T> {
    kept: Mutex<LruCache<Vec<u8>, (Instant, T)>>,
    turns: Semaphore,
}

impl<T: Clone> Answers<T> {
    fn new() -> Self {
        // Unlike `LruCache::new`, this allocates nothing for a port that nobody asks.
        let mut kept = LruCache::unbounded();
        kept.resize(MOST_KEPT);
        Self { kept: Mutex::new(kept), turns: Semaphore::new(QUESTIONS_AT_ONCE) }
    }

    async fn to(
        &self,
        question: &str,
        ask: impl Future<Output = kube::Result<(T, Duration)>>,
    ) -> Result<T, Unanswered> {
        let key = digest(&SHA256, question.as_bytes()).as_ref().to_vec();
        let known = self
            .kept
            .lock()
            .get(&key)
            .filter(|(until, _)| *until > Instant::now())
            .map(|(_, answer)| answer.clone());
        if let Some(answer) = known {
            return Ok(answer);
        }
        let in_turn = async {
            let _turn = self.turns.acquire().await;
            ask.await.inspect_err(|error| {
                tracing::warn!("cannot have an HTTP request reviewed: {}", one_line(error))
            })
        };
        let Ok(Ok((answer, life))) = timeout(TIMEOUT, in_turn).await else { return Err(Unanswered) };
        if let Some(until) = Instant::now().checked_add(life) {
            self.kept.lock().put(key, (until, answer.clone()));
        }
        Ok(answer)
    }
}

pub struct Reviews {
    authenticator: Client,
    authorizer: Client,
    flags: ServingFlags,
    holders: Answers<Option<UserInfo>>,
    rights: Answers<bool>,
    client_ca: Answers<Option<Arc<RootCertStore>>>,
}

impl Reviews {
    pub async fn new(flags: &ServingFlags, own: Client) -> Result<Self, ConnectError> {
        let client = async |kubeconfig: &Option<std::path::PathBuf>| match kubeconfig {
            Some(path) => connect(Some(path), None).await,
            None => Ok(own.clone()),
        };
        let (authenticator, authorizer) =
            (client(&flags.authentication_kubeconfig).await?, client(&flags.authorization_kubeconfig).await?);
        Ok(Self {
            authenticator,
            authorizer,
            flags: flags.clone(),
            holders: Answers::new(),
            rights: Answers::new(),
            client_ca: Answers::new(),
        })
    }

    pub async fn holder_of(&self, token: &str) -> Result<Option<UserInfo>, Unanswered> {
        let review = TokenReview {
            spec: TokenReviewSpec { token: token.to_owned().into(), audiences: None },
            ..Default::default()
        };
        let ask = async {
            let review = Api::all(self.authenticator.clone()).create(&PostParams::default(), &review).await?;
            let holder = review
                .status
                .filter(|status| status.authenticated == Some(true))
                .and_then(|status| status.user);
            Ok((holder, self.flags.authentication_token_webhook_cache_ttl))
        };
        self.holders.to(token, ask).await
    }

    /// `act` says only what is to be done.
    pub async fn allows(&self, user: &UserInfo, act: SubjectAccessReviewSpec) -> Result<bool, Unanswered> {
        let UserInfo { username, uid, groups, extra } = user.clone();
        if groups.iter().flatten().any(|group| group == "system:masters") {
            return Ok(true);
        }
        let spec = SubjectAccessReviewSpec { user: username, uid, groups, extra, ..act };
        let question = format!("{spec:?}");
        let ask = async {
            let review = SubjectAccessReview { spec, ..Default::default() };
            let review = Api::all(self.authorizer.clone()).create(&PostParams::default(), &review).await?;
            Ok(match review.status.is_some_and(|status| status.allowed) {
                true => (true, self.flags.authorization_webhook_cache_authorized_ttl),
                false => (false, self.flags.authorization_webhook_cache_unauthorized_ttl),
            })
        };
        self.rights.to(&question, ask).await
    }

    pub async fn cluster_client_ca(&self) -> Result<Option<Arc<RootCertStore>>, Unanswered> {
        let ask = async {
            let published = Api::<ConfigMap>::namespaced(self.authenticator.clone(), "kube-system")
                .get_opt("extension-apiserver-authentication")
                .await?;
            Ok((
                published.and_then(|map| roots_from_pem(map.data?.get("client-ca-file")?)),
                CLIENT_CA_KEPT_FOR,
            ))
        };
        self.client_ca.to("", ask).await
    }
}
