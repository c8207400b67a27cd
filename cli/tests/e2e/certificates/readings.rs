//! What is signed is what was approved. Stock's signer is held to the same descriptions, which ties them to it.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use k8s_openapi::api::certificates::v1::CertificateSigningRequest as Csr;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rcgen::KeyPair;

use super::drafts::{self, BMP, Draft, IA5, NUMERIC, PRINTABLE, TELETEX, UTF8, disguise, group, user};
use super::identity::{Identity, as_described, as_issued};
use super::{CLIENT, approve};
use crate::harness::*;

const MUTANTS: usize = 250;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario(a_hidden_identity_is_never_signed),
        scenario(the_ordinary_string_types_are_signed),
        scenario(a_mutated_request_gives_the_identity_that_was_shown_or_none).slow(),
    ]
}

/// Approves each text that the apiserver accepts, and checks what becomes of it. Returns, in their order, the
/// identities that were issued, and `None` for a request that was failed.
async fn outcomes(cx: &Cx, texts: &[String]) -> Result<Vec<Option<Identity>>> {
    for (number, text) in texts.iter().enumerate() {
        let spec =
            json!({"signerName": CLIENT, "request": BASE64_STANDARD.encode(text), "usages": ["client auth"]});
        let fields = json!({"metadata": {"labels": {"of": cx.namespace()}}, "spec": spec});
        let approved = approve(cx, object(&cx.unique(&format!("{number:03}")), fields)).await;
        if !matches!(refused_with(&approved), Some(403 | 422)) {
            approved?;
        }
    }
    let selector = format!("of={}", cx.namespace());
    let certificate = |csr: &Csr| csr.status.clone()?.certificate;
    let is_closed = |csr: &Csr| certificate(csr).is_some() || condition(csr, "Failed").is_some();
    let closed =
        cx.wait_for_all(&selector, "are issued or failed", |all: &[Csr]| all.iter().all(is_closed)).await?;
    let described = as_described(cx, &selector).await?;

    let mut outcomes = Vec::new();
    for csr in &closed {
        let (name, request) = (csr.name_any(), String::from_utf8_lossy(&csr.spec.request.0));
        let issued = certificate(csr).map(|certificate| as_issued(&certificate.0)).transpose()?;
        match (&issued, condition(csr, "Failed")) {
            (Some(issued), None) => {
                ensure!(
                    *issued == described[&name],
                    "{:?} was shown, and {issued:?} signed:\n{request}",
                    described[&name]
                );
            }
            (None, Some(failure)) if cx.mode() != Mode::Stock => {
                ensure!(
                    failure.message.starts_with("the request could be read in more than one way: "),
                    "{failure:?}"
                );
            }
            (_, failure) => bail!("{name} has {failure:?}:\n{request}"),
        }
        outcomes.push(issued);
    }
    Ok(outcomes)
}

fn masters(key: &KeyPair) -> String {
    Draft::new(&[&[group(UTF8, "system:masters")], &[user(UTF8, "root")]]).pem(key)
}

async fn a_hidden_identity_is_never_signed(cx: &Cx) -> Result<()> {
    let (key, alice) = (drafts::key(), user(UTF8, "alice"));
    let texts = [
        format!("# {}{}", masters(&key), Draft::new(&[std::slice::from_ref(&alice)]).pem(&key)),
        Draft::new(&[&[user(UTF8, "system:kube-scheduler"), alice]]).pem(&key),
    ];
    let expected = (cx.mode() == Mode::Stock).then(|| vec!["Common Name: alice".to_owned()]);
    let outcomes = outcomes(cx, &texts).await?;
    ensure!(outcomes == [expected.clone(), expected], "{outcomes:?}");
    Ok(())
}

async fn the_ordinary_string_types_are_signed(cx: &Cx) -> Result<()> {
    let groups = [group(PRINTABLE, "R&D"), group(NUMERIC, "42"), group(IA5, "a@b"), group(BMP, b"\0\xe9")];
    let text = Draft::new(&[&groups, &[user(TELETEX, "alice_b")]]).pem(&drafts::key());
    let outcomes = outcomes(cx, &[text]).await?;
    let expected = [
        "Common Name: alice_b",
        "Organization: 42",
        "Organization: R&D",
        "Organization: a@b",
        "Organization: é",
    ];
    ensure!(outcomes == [Some(expected.map(String::from).to_vec())], "{outcomes:?}");
    Ok(())
}

async fn a_mutated_request_gives_the_identity_that_was_shown_or_none(cx: &Cx) -> Result<()> {
    let (key, mut rng) = (drafts::key(), StdRng::seed_from_u64(1));
    let plain = Draft::new(&[&[group(UTF8, "testers")], &[user(UTF8, "alice")]]).with_alternative_names();
    let mutant = |_| {
        let mut draft = plain.clone();
        for _ in 0..rng.random_range(1..3) {
            draft.mutate(&mut rng);
        }
        let text = draft.pem(&key);
        if rng.random_bool(0.15) { disguise(&text, &masters(&key), &mut rng) } else { text }
    };
    let texts: Vec<_> = (0..MUTANTS).map(mutant).collect();
    let outcomes = outcomes(cx, &texts).await?;

    let (examined, issued) = (outcomes.len(), outcomes.iter().flatten().count());
    let identities = outcomes.iter().flatten().collect::<std::collections::BTreeSet<_>>().len();
    let tally =
        format!("{examined} of {MUTANTS} were accepted, {issued} issued, with {identities} identities");
    println!("{tally}");
    ensure!(examined >= MUTANTS / 2 && issued >= MUTANTS / 5 && identities >= 20, "{tally}");
    Ok(())
}
