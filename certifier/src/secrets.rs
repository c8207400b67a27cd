//! Reads and writes Secrets, with rights to each by name alone, and safely beside another certifier.

use std::collections::BTreeMap;
use std::time::Duration;

use bulkhead_support::error::one_line;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, Client};

pub const CERTIFICATE: &str = "tls.crt";
pub const KEY: &str = "tls.key";
pub const BUNDLE: &str = "ca.crt";

const MANAGER: &str = "bulkhead-certifier";
const TIMEOUT: Duration = Duration::from_secs(15);

pub type Files = BTreeMap<String, String>;

#[derive(Debug, thiserror::Error)]
#[error("cannot {verb} the Secret {name}: {cause}")]
pub struct StoreError {
    verb: &'static str,
    name: String,
    cause: String,
}

#[derive(Clone)]
pub struct Stored {
    pub name: String,
    /// Empty if it does not exist.
    pub files: Files,
    secret: Option<Secret>,
}

pub struct Secrets(Api<Secret>);

async fn ask<T>(
    verb: &'static str,
    name: &str,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, StoreError> {
    let cause = match tokio::time::timeout(TIMEOUT, request).await {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(kube::Error::Api(refusal))) => refusal.message,
        Ok(Err(error)) => one_line(&error),
        Err(_) => "the apiserver does not answer".to_owned(),
    };
    Err(StoreError { verb, name: name.to_owned(), cause })
}

impl Secrets {
    pub fn new(client: Client, namespace: &str) -> Self {
        Self(Api::namespaced(client, namespace))
    }

    pub async fn read(&self, name: &str) -> Result<Stored, StoreError> {
        let secret = ask("read", name, self.0.get_opt(name)).await?;
        let data = secret.iter().flat_map(|secret| secret.data.iter().flatten());
        let files = data
            .map(|(file, bytes)| (file.clone(), String::from_utf8_lossy(&bytes.0).into_owned()))
            .collect();
        Ok(Stored { name: name.to_owned(), files, secret })
    }

    /// Fails if the Secret is no longer as it was read.
    pub async fn write(
        &self,
        Stored { name, files, secret }: &Stored,
        wanted: Files,
    ) -> Result<(), StoreError> {
        if wanted == *files {
            return Ok(());
        }
        let data =
            Some(wanted.into_iter().map(|(file, text)| (file, ByteString(text.into_bytes()))).collect());
        if let Some(secret) = secret {
            ask(
                "update",
                name,
                self.0.replace(name, &PostParams::default(), &Secret { data, ..secret.clone() }),
            )
            .await?;
        } else {
            let labels = Some([("app.kubernetes.io/managed-by".to_owned(), MANAGER.to_owned())].into());
            let metadata = ObjectMeta { name: Some(name.clone()), labels, ..ObjectMeta::default() };
            let secret = Secret {
                metadata,
                data,
                type_: Some("kubernetes.io/tls".to_owned()),
                immutable: None,
                string_data: None,
            };
            // Unlike a POST, an apply can be allowed by name. Under a manager of its own, it conflicts with whoever was first.
            let apply = PatchParams::apply(&format!("{MANAGER}-{:08x}", rand::random::<u32>()));
            ask("create", name, self.0.patch(name, &apply, &Patch::Apply(secret))).await?;
        }
        tracing::info!(secret = name, "stored new certificates");
        Ok(())
    }
}
