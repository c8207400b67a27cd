use aws_lc_rs::encoding::{AsDer, EcPrivateKeyRfc5915Der, Pkcs8V1Der};
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{
    self, EcdsaKeyPair, KeyPair, RsaKeyPair, UnparsedPublicKey, VerificationAlgorithm,
};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use bulkhead_runtime::View;
use bulkhead_runtime::testing::{Fixture, NOW};
use bulkhead_views::testing::Edit;
use pem::Pem;
use serde_json::{Value, json};

use super::signing_key::SigningKey;
use super::views::{ACCOUNT_NAME, ACCOUNT_UID, RootCaMap, ServiceAccount, TokenSecret};
use super::*;
use crate::settings::Settings;

fn named(name: &str) -> Value {
    json!({"metadata": {"name": name}})
}

fn key_block() -> Pem {
    let pair = EcdsaKeyPair::generate(&signature::ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
    Pem::new("PRIVATE KEY", pair.to_pkcs8v1().unwrap().as_ref())
}

fn flags() -> AccountFlags {
    let signing_key = SigningKey::from_pem(&key_block()).map(Into::into);
    AccountFlags {
        legacy_service_account_token_clean_up_period: Default::default(),
        signing_key,
        own_root_ca: "CA".into(),
        is_in_pod: false,
        given_root_ca: None,
    }
}

fn secret() -> Value {
    json!({"metadata": {"name": "key", "annotations": {ACCOUNT_NAME: "bot"}}, "type": "kubernetes.io/service-account-token"})
}

fn issued() -> Value {
    let data = json!({"token": "dA==", "namespace": "c2hvcA==", "ca.crt": "Q0E="});
    secret().with(json!({"metadata": {"annotations": {ACCOUNT_UID: "bot-uid"}}, "data": data}))
}

fn token_fixture(secret: Value) -> Fixture {
    let mut fixture = Fixture::new(tokens(&flags()));
    fixture
        .add::<ServiceAccount>(named("bot").with(json!({"secrets": [{"name": "key"}]})))
        .add::<TokenSecret>(secret);
    fixture
}

fn decode(part: &str) -> Value {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(part).unwrap()).unwrap()
}

#[test]
fn only_an_open_namespace_without_one_gets_a_default_account() {
    let mut fixture = Fixture::new(default_accounts());
    fixture.reconcile("shop").assert_does_nothing();
    fixture.add::<Namespace>(named("shop").with(json!({"metadata": {"deletionTimestamp": NOW}})));
    fixture.reconcile("shop").assert_does_nothing();
    assert_eq!(
        fixture.add::<Namespace>(named("shop")).reconcile("shop").actions(),
        ["create serviceaccounts default"]
    );
    fixture.add::<ServiceAccount>(named("default")).reconcile("shop").assert_does_nothing();
    assert_eq!(fixture.woken_by(ServiceAccount::KIND, Some(named("default")), None), ["shop"]);
}

#[test]
fn the_root_ca_is_published_and_repaired() {
    let mut fixture = Fixture::new(root_ca_publisher(&flags()));
    let planned = fixture.add::<Namespace>(named("shop")).reconcile("shop");
    let map = planned.body("create configmaps kube-root-ca.crt").clone();
    assert_eq!(map["data"], json!({"ca.crt": "CA"}));
    fixture.add::<RootCaMap>(map.clone()).reconcile("shop").assert_does_nothing();
    let planned =
        fixture.add::<RootCaMap>(map.with(json!({"data": {"ca.crt": "x", "extra": "y"}}))).reconcile("shop");
    assert_eq!(
        planned.body("patch configmaps kube-root-ca.crt")["data"],
        json!({"ca.crt": "CA", "extra": null})
    );
}

#[test]
fn an_empty_secret_gets_a_token_that_names_it_and_its_account() {
    let planned = token_fixture(secret()).reconcile("key");
    let patch = planned.body("patch secrets key");
    let without_token = json!({"data": {"token": null}});
    let expected =
        issued().with(json!({"type": null, "metadata": {"name": null, "annotations": {ACCOUNT_NAME: null}}}));
    assert_eq!(patch.clone().with(without_token.clone()), expected.with(without_token));
    let token =
        String::from_utf8(BASE64_STANDARD.decode(patch["data"]["token"].as_str().unwrap()).unwrap()).unwrap();
    let claims = decode(token.split('.').nth(1).unwrap());
    assert_eq!(claims["sub"], "system:serviceaccount:shop:bot");
    assert_eq!(claims["kubernetes.io/serviceaccount/secret.name"], "key");
}

#[test]
fn an_issued_token_is_kept_and_only_its_ca_is_renewed() {
    let planned = token_fixture(issued()).reconcile("key");
    assert!(planned.writes.is_empty() && planned.live_reads.is_empty());
    let planned = token_fixture(issued().with(json!({"data": {"ca.crt": "b2xk"}}))).reconcile("key");
    assert_eq!(planned.body("patch secrets key")["data"], json!({"ca.crt": "Q0E="}));
}

#[test]
fn a_token_is_deleted_only_if_its_account_is_really_gone_or_replaced() {
    let mut fixture = token_fixture(issued());
    assert_eq!(
        fixture.remove(ServiceAccount::KIND, "bot").reconcile("key").actions(),
        ["delete secrets key"]
    );
    fixture.set_live(ServiceAccount::KIND, named("bot")).reconcile("key").assert_does_nothing();
    fixture.add::<ServiceAccount>(named("bot").with(json!({"metadata": {"uid": "successor"}})));
    assert_eq!(fixture.reconcile("key").actions(), ["delete secrets key"]);
    assert_eq!(fixture.woken_by(ServiceAccount::KIND, Some(named("bot")), None), ["key"]);
}

#[test]
fn a_deleted_token_is_taken_off_its_account_unless_the_name_is_in_use_again() {
    let mut fixture = token_fixture(issued());
    assert_eq!(fixture.woken_by(TokenSecret::KIND, Some(issued()), None), ["key", "key/bot/bot-uid"]);
    fixture.reconcile("key/bot/bot-uid").assert_does_nothing();
    fixture.remove(TokenSecret::KIND, "key").reconcile("key/bot/predecessor").assert_does_nothing();
    let removal = json!({"secrets": [{"name": "key", "$patch": "delete"}]});
    assert_eq!(fixture.reconcile("key/bot/bot-uid").body("patch serviceaccounts bot"), &removal);
}

#[test]
fn every_form_of_key_signs_tokens_that_verify() {
    let check = |tag, der: &[u8], name, algorithm: &'static dyn VerificationAlgorithm, public: &[u8]| {
        let token = SigningKey::from_pem(&Pem::new(tag, der)).unwrap().sign(&json!({})).unwrap();
        let (message, signature) = token.rsplit_once('.').unwrap();
        assert_eq!(decode(message.split('.').next().unwrap())["alg"], name);
        let signature = BASE64_URL_SAFE_NO_PAD.decode(signature).unwrap();
        UnparsedPublicKey::new(algorithm, public).verify(message.as_bytes(), &signature).unwrap();
    };
    let rsa = RsaKeyPair::generate(KeySize::Rsa2048).unwrap();
    let pkcs8: Pkcs8V1Der<'_> = rsa.as_der().unwrap();
    // PKCS#8 is a header of 26 bytes before the key in PKCS#1.
    for (tag, der) in [("PRIVATE KEY", pkcs8.as_ref()), ("RSA PRIVATE KEY", &pkcs8.as_ref()[26..])] {
        check(tag, der, "RS256", &signature::RSA_PKCS1_2048_8192_SHA256, rsa.public_key().as_ref());
    }
    for (name, curve) in [
        ("ES256", &signature::ECDSA_P256_SHA256_FIXED_SIGNING),
        ("ES384", &signature::ECDSA_P384_SHA384_FIXED_SIGNING),
        ("ES512", &signature::ECDSA_P521_SHA512_FIXED_SIGNING),
    ] {
        let pair = EcdsaKeyPair::generate(curve).unwrap();
        let sec1: EcPrivateKeyRfc5915Der<'_> = pair.private_key().as_der().unwrap();
        check("EC PRIVATE KEY", sec1.as_ref(), name, &**curve, pair.public_key().as_ref());
        check("PRIVATE KEY", pair.to_pkcs8v1().unwrap().as_ref(), name, &**curve, pair.public_key().as_ref());
    }
}

#[test]
fn files_are_checked_when_the_flags_are_read() {
    let parse = |flag: &str, text: &str| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        Settings::parse([flag, file.path().to_str().unwrap()]).map_err(|error| error.to_string())
    };
    // These have CRLF line ends.
    let [key, certificate] = [key_block(), Pem::new("CERTIFICATE", [48, 0])].map(|block| pem::encode(&block));
    let (key_flag, ca_flag) = ("--service-account-private-key-file", "--root-ca-file");
    assert!(
        parse(key_flag, &format!("\u{feff}{certificate}{key}"))
            .unwrap()
            .families
            .accounts
            .missing_key()
            .is_none()
    );
    assert_eq!(
        parse(ca_flag, &format!("\u{feff}{certificate}")).unwrap().families.accounts.root_ca(),
        certificate
    );
    for (flag, text, cause) in [
        (key_flag, certificate.clone(), "no unencrypted PEM private key"),
        (ca_flag, String::new(), "no PEM certificate"),
        (ca_flag, certificate + &key, "holds a private key"),
        (ca_flag, " ".repeat(2 << 20), "larger than 1 MiB"),
    ] {
        assert!(parse(flag, &text).unwrap_err().contains(cause), "{cause}");
    }
}

#[test]
fn a_rehearsal_signs_no_token() {
    assert_eq!(token_fixture(secret()).rehearse("key").writes[0].body["data"]["token"], "");
}
