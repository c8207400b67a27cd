//! Bootstrap tokens, with which new nodes join: signing `cluster-info` for each, and removing expired ones.

mod expiration;

use aws_lc_rs::hmac;
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD as BASE64_URL};
use bulkhead_runtime::{
    Controller, Kind, Labels, Meta, Name, Outcome, Plan, Reach, Scope, View, World, Write, merge_patch,
};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use crate::certificates::DUTY;
use crate::common::expiry::when_due;

const CLUSTER_INFO: &str = "kube-public/cluster-info";
const NAME_PREFIX: &str = "bootstrap-token-";
const SIGNATURE_PREFIX: &str = "jws-kubeconfig-";

/// Not `Debug`, since it holds the token.
#[derive(Deserialize)]
struct Token {
    #[serde(rename = "metadata")]
    meta: Meta,
    #[serde(default, rename = "type")]
    secret_type: Name,
    #[serde(default)]
    data: Labels,
}

impl View for Token {
    const KIND: Kind = Kind::namespaced("", "v1", "Secret", "secrets");
    const REACH: Reach = Reach::Duty(DUTY);
    const FIELD_SELECTOR: Option<&'static str> =
        Some("type=bootstrap.kubernetes.io/token,metadata.namespace=kube-system");

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn belongs(&self) -> bool {
        self.secret_type == "bootstrap.kubernetes.io/token" && self.meta.namespace == "kube-system"
    }
}

impl Token {
    fn bytes(&self, key: &str) -> Vec<u8> {
        BASE64_STANDARD.decode(self.data.get(key).unwrap_or_default()).unwrap_or_default()
    }

    fn field(&self, key: &str) -> String {
        String::from_utf8_lossy(&self.bytes(key)).into_owned()
    }

    /// As for the apiserver, a time that cannot be read has passed.
    fn expiry(&self) -> Option<Timestamp> {
        Some(self.field("expiration"))
            .filter(|text| !text.is_empty())
            .map(|text| expiration::parse(&text).unwrap_or(Timestamp::MIN))
    }

    /// The key and the value of its signature: a JWS without its payload.
    fn sign(&self, content: &str) -> Option<(String, String)> {
        let (id, secret) = (self.field("token-id"), self.bytes("token-secret"));
        let is_id =
            id.len() == 6 && id.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit());
        let is_named_so = self.meta.name.strip_prefix(NAME_PREFIX) == Some(&id);
        if !is_id || !is_named_so || secret.is_empty() || self.field("usage-bootstrap-signing") != "true" {
            return None;
        }
        // kubeadm compares the whole text with its own, so the header must be exactly this.
        let header = BASE64_URL.encode(format!(r#"{{"alg":"HS256","kid":"{id}"}}"#));
        let signed = format!("{header}.{}", BASE64_URL.encode(content));
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &secret), signed.as_bytes());
        Some((format!("{SIGNATURE_PREFIX}{id}"), format!("{header}..{}", BASE64_URL.encode(tag))))
    }
}

#[derive(Deserialize)]
struct ClusterInfo {
    #[serde(rename = "metadata")]
    meta: Meta,
    #[serde(default)]
    data: Labels,
}

impl View for ClusterInfo {
    const KIND: Kind = Kind::namespaced("", "v1", "ConfigMap", "configmaps");
    const REACH: Reach = Reach::Duty(DUTY);
    const FIELD_SELECTOR: Option<&'static str> =
        Some("metadata.name=cluster-info,metadata.namespace=kube-public");

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn belongs(&self) -> bool {
        self.meta.name == "cluster-info" && self.meta.namespace == "kube-public"
    }
}

pub fn signer() -> Controller {
    Controller::new("bootstrap-signer-controller", Scope::Duty(DUTY), sign)
        .account("bootstrap-signer")
        .seeded_by::<ClusterInfo>(|_, _, keys| keys.add(CLUSTER_INFO))
        .watches::<Token>(|_, _, keys| keys.add(CLUSTER_INFO))
        .may_only("patch", ClusterInfo::KIND, Some("kube-public"), Some("cluster-info"))
}

fn sign(key: &str, world: &World<'_>) -> Outcome {
    let mut plan = Plan::new();
    let Some((info, content)) =
        world.get::<ClusterInfo>(key).and_then(|info| Some((info, info.data.get("kubeconfig")?)))
    else {
        return Ok(plan);
    };
    // A token that cannot be read may still be valid, so its signature stays.
    let unreadable: Vec<_> =
        world.unreadable::<Token>().iter().filter_map(|token| token.name.strip_prefix(NAME_PREFIX)).collect();
    let mut data = info.data.clone();
    data.retain(|key| key.strip_prefix(SIGNATURE_PREFIX).is_none_or(|id| unreadable.contains(&id)));
    for token in world
        .all::<Token>()
        .into_iter()
        .filter(|token| token.expiry().is_none_or(|expiry| expiry > world.now()))
    {
        if let Some((key, signature)) = token.sign(content) {
            data.insert(&key, signature);
            plan.wake_at(token.expiry());
        }
    }
    plan.write(merge_patch(&info.data, &data).map(|changes| Write::patch(info, json!({"data": changes}))));
    Ok(plan)
}

pub fn cleaner() -> Controller {
    let clean = |key: &str, world: &World<'_>| {
        let token = world.get::<Token>(key).filter(|token| !token.meta.is_deleting());
        Ok(when_due(token.and_then(Token::expiry), token.map(Write::delete_if_unchanged), world))
    };
    Controller::new("token-cleaner-controller", Scope::Duty(DUTY), clean)
        .account("token-cleaner")
        .seeded_by::<Token>(|change, _, keys| {
            change.new.iter().for_each(|token| keys.add(&format!("kube-system/{}", token.meta.name)))
        })
        .may_only("delete", Token::KIND, Some("kube-system"), None)
}

#[cfg(test)]
mod tests {
    use bulkhead_runtime::testing::{Fixture, ago};
    use serde_json::Value;

    use super::*;

    fn token(id: &str, expiration: &str) -> Value {
        let fields = [
            ("token-id", id),
            ("token-secret", "0123456789abcdef"),
            ("usage-bootstrap-signing", "true"),
            ("expiration", expiration),
        ];
        json!({
            "metadata": {"name": format!("bootstrap-token-{id}"), "namespace": "kube-system"},
            "type": "bootstrap.kubernetes.io/token",
            "data": Labels::from_iter(fields.map(|(key, value)| (key, BASE64_STANDARD.encode(value)))),
        })
    }

    #[test]
    fn cluster_info_is_signed_for_exactly_the_live_tokens() {
        let info = |data: Value| json!({"metadata": {"name": "cluster-info", "namespace": "kube-public"}, "data": data});
        let mut fixture = Fixture::new(signer());
        fixture
            .add::<Token>(token("abcdef", &ago(-60).to_string()))
            .add::<Token>(token("expire", &ago(0).to_string()));
        let planned = fixture
            .add::<ClusterInfo>(info(json!({"kubeconfig": "x", "jws-kubeconfig-expire": "old"})))
            .reconcile(CLUSTER_INFO);
        let signature =
            "eyJhbGciOiJIUzI1NiIsImtpZCI6ImFiY2RlZiJ9..0TaMGHmkUmrmJzX2IZH40z8KPjHdxhjPikTkoySmxlA";
        let expected = json!({"data": {"jws-kubeconfig-abcdef": signature, "jws-kubeconfig-expire": null}});
        assert_eq!(
            (planned.body("patch configmaps cluster-info"), planned.wake_at),
            (&expected, Some(ago(-60)))
        );
        fixture
            .add::<ClusterInfo>(info(json!({"kubeconfig": "x", "jws-kubeconfig-abcdef": signature})))
            .reconcile(CLUSTER_INFO)
            .assert_does_nothing();
    }

    #[test]
    fn an_unreadable_token_keeps_its_signature_and_holds_up_no_other() {
        let mut unreadable = token("broken", "");
        unreadable["data"] = json!(7);
        let data = json!({"kubeconfig": "x", "jws-kubeconfig-broken": "old"});
        let planned = Fixture::new(signer())
            .add::<Token>(unreadable)
            .add::<Token>(token("abcdef", ""))
            .add::<ClusterInfo>(
                json!({"metadata": {"name": "cluster-info", "namespace": "kube-public"}, "data": data}),
            )
            .reconcile(CLUSTER_INFO);
        let changes = planned.body("patch configmaps cluster-info")["data"].as_object().unwrap();
        assert_eq!(Vec::from_iter(changes.keys()), ["jws-kubeconfig-abcdef"]);
    }

    #[test]
    fn a_token_goes_when_it_expires() {
        let clean = |expiration: &str| {
            Fixture::new(cleaner())
                .add::<Token>(token("abcdef", expiration))
                .reconcile("kube-system/bootstrap-token-abcdef")
        };
        assert_eq!(clean(&ago(1).to_string()).actions(), ["delete secrets bootstrap-token-abcdef"]);
        assert_eq!(clean("soon").actions(), ["delete secrets bootstrap-token-abcdef"]);
        assert_eq!(clean(&ago(-9).to_string()).wake_at, Some(ago(-9)));
        clean("9999-12-31T23:59:59Z").assert_does_nothing();
        clean("").assert_does_nothing();
    }
}
