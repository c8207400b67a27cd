use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bulkhead_runtime::View;
use bulkhead_runtime::testing::{Fixture, NOW, Planned, ago};
use bulkhead_views::testing::Edit;
use der::Decode;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rcgen::{BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, KeyPair};
use serde_json::{Value, json};
use tempfile::TempDir;
use x509_cert::Certificate;
use x509_cert::ext::pkix;

use super::pem_text::first_block;
use super::request::Request;
use super::rules::Signer;
use super::view::Csr;
use super::*;
use crate::Settings;

const STATUS: &str = "patch certificatesigningrequests/status csr";
const NODE: &str = "system:node:a";

fn params(user: &str, group: &str, hosts: &[&str]) -> CertificateParams {
    let mut params =
        CertificateParams::new(hosts.iter().map(|host| host.to_string()).collect::<Vec<_>>()).unwrap();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, user);
    params.distinguished_name.push(DnType::OrganizationName, group);
    params
}

fn csr(signer: Signer, params: &CertificateParams, usages: &[&str]) -> Value {
    let request = params.serialize_request(&KeyPair::generate().unwrap()).unwrap().pem().unwrap();
    let spec =
        json!({"signerName": signer.name(), "request": BASE64_STANDARD.encode(request), "usages": usages});
    json!({"metadata": {"name": "csr"}, "spec": spec})
}

fn kubelet_csr() -> Value {
    csr(Signer::KubeletClient, &params(NODE, "system:nodes", &[]), &["client auth", "digital signature"])
}

fn with_condition(name: &str, age: i64) -> Value {
    json!({"status": {"conditions": [{"type": name, "status": "True", "lastUpdateTime": ago(age)}]}})
}

/// An authority that lasts until the start of `year`.
fn authority(year: i32, flag: &str) -> (TempDir, Vec<String>) {
    let (dir, key, mut params) =
        (TempDir::new().unwrap(), KeyPair::generate().unwrap(), params("ca", "ca", &[]));
    (params.is_ca, params.not_after) =
        (IsCa::Ca(BasicConstraints::Unconstrained), rcgen::date_time_ymd(year, 1, 1));
    let files = [("cert", params.self_signed(&key).unwrap().pem()), ("key", key.serialize_pem())];
    let flags = files.map(|(name, text)| {
        std::fs::write(dir.path().join(name), text).unwrap();
        format!("--cluster-signing-{flag}{name}-file={}", dir.path().join(name).display())
    });
    (dir, flags.into())
}

fn settings(flags: &[String]) -> Settings {
    Settings::parse(flags.iter().map(String::as_str)).unwrap()
}

fn sign(flags: &[String], csr: Value) -> Planned {
    Fixture::new(signer(&settings(flags).families.signing))
        .add::<Csr>(with_condition("Approved", 0).with(csr))
        .reconcile("csr")
}

fn issued(planned: &Planned) -> Certificate {
    let block = first_block(planned.body(STATUS)["status"]["certificate"].as_str().unwrap(), "CERTIFICATE");
    Certificate::from_der(&block.unwrap()).unwrap()
}

#[test]
fn a_certificate_lasts_as_asked_but_no_longer_than_the_flag_or_the_authority() {
    let life = |year, seconds: Value| {
        let (_dir, flags) = authority(year, "");
        let certificate =
            issued(&sign(&flags, kubelet_csr().with(json!({"spec": {"expirationSeconds": seconds}}))));
        let start = certificate.tbs_certificate().validity().not_before.to_unix_duration().as_secs();
        assert_eq!(start as i64, ago(300).as_second());
        authority::expiry(&certificate).duration_since(NOW).as_secs()
    };
    let year = 365 * 86_400;
    assert_eq!(life(2040, json!(null)), year - 300);
    assert_eq!(life(2040, json!(2 * year)), year - 300);
    assert_eq!(life(2040, json!(600)), 600);
    assert_eq!(life(2040, json!(86_400)), 86_400 - 300);

    let (_dir, mut flags) = authority(2031, "");
    flags.push("--cluster-signing-duration=20000h".into());
    assert_eq!(authority::expiry(&issued(&sign(&flags, kubelet_csr()))), ago(-year));
}

#[test]
fn only_the_standard_parts_of_a_request_reach_the_certificate() {
    let (_dir, flags) = authority(2040, "");
    let mut params = params("ada", "team", &["ada.example"]);
    params.distinguished_name.push(DnType::CustomDnType(vec![1, 3, 6, 1, 4, 1, 57683, 2]), "another-uid");
    params
        .custom_extensions
        .push(rcgen::CustomExtension::from_oid_content(&[2, 5, 29, 19], vec![0x30, 3, 1, 1, 0xff]));
    let certificate = issued(&sign(&flags, csr(Signer::Client, &params, &["client auth"])));
    let content = certificate.tbs_certificate();
    assert_eq!(content.subject().to_string(), "CN=ada,O=team");
    assert!(!content.get_extension::<pkix::BasicConstraints>().unwrap().unwrap().1.ca);
    assert_eq!(content.get_extension::<pkix::SubjectAltName>().unwrap().unwrap().1.0.len(), 1);
}

#[test]
fn what_a_signer_forbids_is_failed_and_not_signed() {
    let (_dir, flags) = authority(2040, "");
    let (node, client) = (params(NODE, "system:nodes", &[]), ["client auth", "digital signature"]);
    let cases = [
        (
            csr(Signer::Client, &node, &["client auth", "cert sign"]),
            "invalid usage for client certificate: cert sign",
        ),
        (
            csr(Signer::KubeletClient, &params(NODE, "system:masters", &[]), &client),
            "subject organization is not system:nodes",
        ),
        (
            csr(Signer::KubeletClient, &params("ada", "system:nodes", &[]), &client),
            "subject common name does not begin with system:node:",
        ),
        (
            csr(Signer::KubeletClient, &params(NODE, "system:nodes", &["10.0.0.1"]), &client),
            "IP subjectAltNames are not allowed",
        ),
        (
            csr(Signer::KubeletServing, &node, &["server auth", "digital signature"]),
            "DNS or IP subjectAltName is required",
        ),
        (
            kubelet_csr().with(json!({"spec": {"request": "AAAA"}})),
            "the request could be read in more than one way: PEM block type must be CERTIFICATE REQUEST",
        ),
    ];
    for (csr, message) in cases {
        let planned = sign(&flags, csr);
        let status = &planned.body(STATUS)["status"];
        assert_eq!(
            (&status["conditions"][1]["message"], &status["certificate"]),
            (&json!(message), &Value::Null)
        );
    }
}

#[test]
fn a_request_that_is_unapproved_closed_or_another_signers_is_left_alone() {
    let (_dir, flags) = authority(2040, "kubelet-client-");
    assert_eq!(sign(&flags, kubelet_csr()).actions(), [STATUS]);
    for edit in [
        json!({"status": {"conditions": []}}),
        json!({"status": {"certificate": "AAAA"}}),
        json!({"status": {"conditions": [{"type": "Approved", "status": "False"}]}}),
        with_condition("Denied", 0),
        json!({"spec": {"signerName": "example.com/own"}}),
        json!({"spec": {"signerName": Signer::Client.name()}}),
    ] {
        sign(&flags, kubelet_csr().with(edit)).assert_does_nothing();
    }
}

#[test]
fn a_key_of_another_authority_is_refused_at_start() {
    let ((_one, first), (_other, second)) = (authority(2040, ""), authority(2040, ""));
    settings(&first).check().unwrap();
    assert!(
        settings(&[first[0].clone(), second[1].clone()])
            .check()
            .unwrap_err()
            .to_string()
            .contains("is not the key of")
    );
}

#[test]
fn a_kubelets_request_is_approved_only_after_a_review() {
    let approve = |allowed: bool, csr: Value| {
        let verdict = Ok(json!({"status": {"allowed": allowed}}));
        Fixture::new(approver())
            .answer("/apis/authorization.k8s.io/v1/subjectaccessreviews", verdict)
            .add::<Csr>(csr)
            .reconcile("csr")
    };
    let planned = approve(true, kubelet_csr().with(json!({"spec": {"username": NODE}})));
    let approval = &planned.body("patch certificatesigningrequests/approval csr")["status"]["conditions"][0];
    assert_eq!(
        approval["message"],
        "Auto approving self kubelet client certificate after SubjectAccessReview."
    );

    let refused = approve(false, kubelet_csr());
    assert_eq!((refused.actions(), refused.wake_at), (vec![], Some(ago(-300))));
    approve(true, kubelet_csr().with(json!({"spec": {"usages": ["server auth"]}}))).assert_does_nothing();

    let text = BASE64_STANDARD.decode(kubelet_csr()["spec"]["request"].as_str().unwrap()).unwrap();
    let twice = approve(
        true,
        kubelet_csr().with(json!({"spec": {"request": BASE64_STANDARD.encode(text.repeat(2))}})),
    );
    assert!(
        twice.writes.is_empty()
            && twice.events[0].starts_with("Warning NotApproved the request could be read")
    );
}

#[test]
fn closed_requests_go_after_an_hour_and_open_ones_after_a_day() {
    let clean = |edit: Value| Fixture::new(cleaner()).add::<Csr>(kubelet_csr().with(edit)).reconcile("csr");
    let certificate = json!({"status": {"certificate": "AAAA"}});
    for old in [
        with_condition("Denied", 3600),
        with_condition("Approved", 3600).with(certificate),
        json!({"metadata": {"creationTimestamp": ago(86_400)}}),
    ] {
        assert_eq!(clean(old).actions(), ["delete certificatesigningrequests csr"]);
    }
    let waiting = clean(with_condition("Approved", 3600));
    assert_eq!((waiting.actions(), waiting.wake_at), (vec![], Some(ago(3600 - 86_400))));
}

#[test]
fn a_certificate_that_was_issued_late_can_be_fetched_for_an_hour() {
    let (_dir, flags) = authority(2040, "");
    let late = with_condition("Approved", 7200).with(sign(&flags, kubelet_csr()).body(STATUS).clone());
    let clean = |writers: Value| {
        let csr = kubelet_csr().with(late.clone()).with(json!({"metadata": {"managedFields": writers}}));
        Fixture::new(cleaner()).add::<Csr>(csr).reconcile("csr")
    };
    let written = |age| json!([{"subresource": "status", "time": ago(age)}, {"time": NOW}]);
    for (writers, left) in [(json!([]), 3600), (written(600), 3000)] {
        let planned = clean(writers);
        assert_eq!((planned.actions(), planned.wake_at), (vec![], Some(ago(-left))));
    }
    assert_eq!(clean(written(3600)).actions(), ["delete certificatesigningrequests csr"]);
}

#[test]
fn a_damaged_request_is_read_or_refused_without_a_panic() {
    let block =
        first_block(kubelet_csr()["spec"]["request"].as_str().unwrap(), "CERTIFICATE REQUEST").unwrap();
    let (mut rng, mut refused) = (StdRng::seed_from_u64(1), 0);
    for _ in 0..500 {
        let mut bytes = block.clone();
        bytes[rng.random_range(0..block.len())] = rng.random();
        let text = pem::encode(&pem::Pem::new("CERTIFICATE REQUEST", bytes));
        refused += usize::from(Request::parse(&BASE64_STANDARD.encode(text)).is_err());
    }
    assert!(refused > 50, "{refused}");
}

#[test]
fn a_rehearsal_shows_the_write_and_signs_nothing() {
    let (_dir, flags) = authority(2100, "");
    let mut fixture = Fixture::new(signer(&settings(&flags).families.signing));
    assert_eq!(
        fixture.add::<Csr>(kubelet_csr()).explain(Csr::KIND, "csr"),
        ["symptom: waits for somebody to approve it"]
    );
    let planned = fixture.add::<Csr>(with_condition("Approved", 0).with(kubelet_csr())).rehearse("csr");
    assert_eq!(planned.body(STATUS), &json!({"status": {"certificate": ""}}));
}
