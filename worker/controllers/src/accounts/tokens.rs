//! Fills the token Secrets that users create, and removes those whose account is gone.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bulkhead_runtime::{Change, Controller, Halt, Keys, Outcome, Plan, Scope, View, World, Write};
use serde_json::json;

use super::AccountFlags;
use super::signing_key::SigningKey;
use super::views::{ACCOUNT_UID, ServiceAccount, TokenSecret};

struct Issuer {
    key: Option<Arc<SigningKey>>,
    /// In base64.
    root_ca: String,
}

pub fn tokens(flags: &AccountFlags) -> Controller {
    let issuer = Issuer { key: flags.signing_key.clone(), root_ca: BASE64_STANDARD.encode(flags.root_ca()) };
    let reconcile = move |key: &str, world: &World<'_>| match key.splitn(3, '/').collect::<Vec<_>>()[..] {
        [secret, account, account_uid] => drop_reference(secret, account, account_uid, world),
        _ => issuer.reconcile(key, world),
    };
    Controller::new("serviceaccount-token-controller", Scope::Namespace, reconcile)
        .reconciles::<TokenSecret>()
        .watches_if::<TokenSecret>(|change| change.new.is_none(), wake_reference)
        .watches_if::<ServiceAccount>(|change| change.alters(|account| &account.meta.uid), wake_tokens)
        .may(&["delete", "patch"], TokenSecret::KIND)
        .may(&["patch"], ServiceAccount::KIND)
}

fn wake_tokens(change: &Change<'_, ServiceAccount>, world: &World<'_>, keys: &mut Keys) {
    for account in change.sides() {
        keys.add_all(world.indexed::<TokenSecret>(TokenSecret::of_account(&account.meta.name)));
    }
}

/// An account may well name a Secret that is still to be created, so nothing stored tells that a reference is
/// left over. The key carries that knowledge, and if it is lost the reference harmlessly stays.
fn wake_reference(change: &Change<'_, TokenSecret>, _: &World<'_>, keys: &mut Keys) {
    for secret in change.sides() {
        keys.add(&format!("{}/{}/{}", secret.meta.name, secret.account_name(), secret.account_uid()));
    }
}

fn drop_reference(secret: &str, account: &str, account_uid: &str, world: &World<'_>) -> Outcome {
    let holder = world.get::<ServiceAccount>(account).filter(|account| {
        account.has_uid(account_uid) && account.secrets.iter().any(|reference| reference.name == secret)
    });
    let Some(account) = holder else { return Ok(Plan::new()) };
    let is_gone = world.live_metadata(TokenSecret::KIND, world.namespace(), secret)?.is_none();
    let removal = json!({"secrets": [{"name": secret, "$patch": "delete"}]});
    Ok(is_gone.then(|| Write::strategic_patch(account, removal)).into())
}

impl Issuer {
    fn reconcile(&self, name: &str, world: &World<'_>) -> Outcome {
        let Some(secret) = world.get::<TokenSecret>(name).filter(|secret| !secret.meta.is_deleting()) else {
            return Ok(Plan::new());
        };
        let is_its_account = |account: &ServiceAccount| account.has_uid(secret.account_uid());
        // No account has such a name, and it cannot be asked for.
        if secret.account_name().contains(['/', '%']) || matches!(secret.account_name(), "" | "." | "..") {
            return Ok(Plan::new());
        }
        if self.is_complete(secret) && world.get(secret.account_name()).is_some_and(is_its_account) {
            return Ok(Plan::new());
        }
        // Also before issuing: a token for a predecessor of the account would be deleted at once.
        match world.live(secret.account_name())?.filter(is_its_account) {
            None => Ok(Write::delete_if_unchanged(secret).into()),
            Some(_) if self.is_complete(secret) => Ok(Plan::new()),
            Some(account) => Ok(self.fill(secret, &account, world)?.into()),
        }
    }

    fn is_complete(&self, secret: &TokenSecret) -> bool {
        secret.data.has_token && secret.data.has_namespace && !self.must_write_root_ca(secret)
    }

    fn must_write_root_ca(&self, secret: &TokenSecret) -> bool {
        !self.root_ca.is_empty() && secret.data.root_ca.as_deref() != Some(&self.root_ca)
    }

    fn fill(&self, secret: &TokenSecret, account: &ServiceAccount, world: &World<'_>) -> Result<Write, Halt> {
        let mut data = serde_json::Map::new();
        if self.must_write_root_ca(secret) {
            data.insert("ca.crt".into(), self.root_ca.as_str().into());
        }
        if !secret.data.has_namespace {
            data.insert("namespace".into(), BASE64_STANDARD.encode(&secret.meta.namespace).into());
        }
        if !secret.data.has_token {
            let token = if world.is_rehearsal() { String::new() } else { self.token(secret, account)? };
            data.insert("token".into(), BASE64_STANDARD.encode(token).into());
        }
        let annotations = json!({ACCOUNT_UID: account.meta.uid});
        Ok(Write::patch(secret, json!({"metadata": {"annotations": annotations}, "data": data})))
    }

    fn token(&self, secret: &TokenSecret, account: &ServiceAccount) -> Result<String, Halt> {
        let (namespace, name) = (&account.meta.namespace, &account.meta.name);
        let claims = json!({
            "iss": "kubernetes/serviceaccount",
            "kubernetes.io/serviceaccount/namespace": namespace,
            "kubernetes.io/serviceaccount/secret.name": secret.meta.name,
            "kubernetes.io/serviceaccount/service-account.name": name,
            "kubernetes.io/serviceaccount/service-account.uid": account.meta.uid,
            "sub": format!("system:serviceaccount:{namespace}:{name}"),
        });
        let token = self.key.as_ref().and_then(|key| key.sign(&claims).ok());
        token.ok_or_else(|| Halt::Failed("cannot sign a token".to_owned()))
    }
}
