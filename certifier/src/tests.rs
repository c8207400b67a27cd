use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use x509_parser::parse_x509_certificate;

use super::*;
use crate::holder::Holder;
use crate::secrets::{BUNDLE, CERTIFICATE, Files, KEY};
use crate::span::Span;

const START: i64 = 1_800_000_000;

#[derive(Default)]
struct Cluster {
    authorities: Files,
    worker: Files,
}

fn worker(namespace: &str) -> Holder {
    Realm::Fleet.holders("bulkhead", namespace).swap_remove(1)
}

impl Cluster {
    fn tend(&mut self, holder: &Holder, now: i64, lifetime: u64, authority_lifetime: u64) {
        let mut authorities = Authorities::from_files(&self.authorities).unwrap();
        authorities.renew(now, Duration::from_secs(authority_lifetime)).unwrap();
        self.authorities = authorities.files();
        self.worker = holder.renew(&self.worker, &authorities, now, Duration::from_secs(lifetime)).unwrap();
    }
}

/// As Go's TLS, which also minds the authority's own dates.
fn accepts(verifier: &Files, shown: &Files, now: i64) -> bool {
    let block = pem::parse(&shown[CERTIFICATE]).unwrap();
    let (_, certificate) = parse_x509_certificate(block.contents()).unwrap();
    let covers = |span: Span| (span.start..span.end).contains(&now);
    covers(Span::of(&certificate))
        && pem::parse_many(&verifier[BUNDLE]).unwrap().iter().any(|block| {
            let (_, authority) = parse_x509_certificate(block.contents()).unwrap();
            covers(Span::of(&authority)) && certificate.verify_signature(Some(authority.public_key())).is_ok()
        })
}

#[test]
fn pods_that_see_their_secrets_late_accept_each_other_through_every_renewal() {
    const LAG: usize = 2;
    for seed in 0..3 {
        let mut rng = StdRng::seed_from_u64(seed);
        let lifetime = rng.random_range(3000..6000);
        let authority_lifetime = lifetime * rng.random_range(2..4);
        let (mut cluster, mut now, mut history) = (Cluster::default(), START, Vec::new());
        while now < START + 2 * authority_lifetime as i64 {
            cluster.tend(&worker("fleet"), now, lifetime, authority_lifetime);
            history.push(cluster.worker.clone());
            now += rng.random_range(100..200);
            let (old, new) = (&history[history.len().saturating_sub(LAG + 1)], &cluster.worker);
            assert!(accepts(old, new, now) && accepts(new, old, now), "seed {seed}, at {}", now - START);
        }
        assert!(!accepts(&cluster.worker, &history[0], START), "the first authority is still trusted");
        history.dedup();
        assert!(history.len() < 30, "seed {seed}: {} writes", history.len());
    }
}

#[test]
fn a_certificate_stays_until_it_is_old_or_no_longer_what_is_wanted() {
    let is_replaced = |edit: fn(&mut Files), namespace, later, lifetime| {
        let mut cluster = Cluster::default();
        cluster.tend(&worker("fleet"), START, 9000, 90_000);
        edit(&mut cluster.worker);
        let before = cluster.worker.clone();
        cluster.tend(&worker(namespace), START + later, lifetime, 90_000);
        assert!(accepts(&cluster.worker, &cluster.worker, START + later));
        cluster.worker != before
    };
    assert!(!is_replaced(|_| (), "fleet", 5000, 9000));
    assert!(is_replaced(|_| (), "fleet", 6100, 9000));
    assert!(is_replaced(|_| (), "fleet", 500_000, 9000));
    assert!(is_replaced(|_| (), "other", 0, 9000));
    assert!(is_replaced(|_| (), "fleet", 0, 600));
    assert!(is_replaced(|files| drop(files.insert(KEY.into(), "garbage".into())), "fleet", 0, 9000));
}

#[test]
fn an_authority_that_cannot_be_read_is_never_replaced() {
    let [one, other] = [(); 2].map(|()| {
        let mut cluster = Cluster::default();
        cluster.tend(&worker("fleet"), START, 9000, 90_000);
        cluster.authorities
    });
    for (certificate, key) in
        [(&*one[CERTIFICATE], &*other[KEY]), (&one[CERTIFICATE], ""), ("garbage", "garbage")]
    {
        let files = [(CERTIFICATE.into(), certificate.into()), (KEY.into(), key.into())].into();
        assert!(Authorities::from_files(&files).is_err());
    }
}
