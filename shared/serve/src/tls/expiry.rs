//! When certificates are good, as metrics.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;
use x509_parser::pem::Pem;

/// The files, by what they are for. They are read at each scrape.
#[derive(Debug, Default)]
pub struct Expiry {
    certificates: Vec<(&'static str, PathBuf)>,
    bundles: Vec<(&'static str, PathBuf)>,
}

impl Expiry {
    pub fn certificate(mut self, label: &'static str, file: &Option<PathBuf>) -> Self {
        self.certificates.extend(file.clone().map(|file| (label, file)));
        self
    }

    pub fn bundle(mut self, label: &'static str, file: &Option<PathBuf>) -> Self {
        self.bundles.extend(file.clone().map(|file| (label, file)));
        self
    }
}

/// In Unix time, of each certificate that can be read.
fn spans(file: &Path) -> Vec<Range<i64>> {
    let text = bulkhead_support::files::read_text(file).unwrap_or_default();
    let span = |pem: Pem| {
        let validity = pem.parse_x509().ok()?.validity.clone();
        Some(validity.not_before.timestamp()..validity.not_after.timestamp())
    };
    Pem::iter_from_buffer(text.as_bytes()).map_while(Result::ok).filter_map(span).collect()
}

impl Collector for Expiry {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        // A chain ends with its first link to expire, and a bundle with its last authority.
        let chains = self
            .certificates
            .iter()
            .map(|(label, file)| (label, spans(file).into_iter().min_by_key(|it| it.end)));
        let bundles =
            self.bundles.iter().map(|(label, file)| (label, spans(file).into_iter().max_by_key(|it| it.end)));
        let spans: Vec<_> = chains.chain(bundles).filter_map(|(label, span)| Some((*label, span?))).collect();
        let mut gauge = |name, help, of: fn(&Range<i64>) -> i64| {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            spans.iter().try_for_each(|(label, span)| {
                family.encode_family(&[("certificate", *label)])?.encode_gauge(&of(span))
            })
        };
        gauge("bulkhead_certificate_start_timestamp_seconds", "When a certificate became valid", |it| {
            it.start
        })?;
        gauge("bulkhead_certificate_expiration_timestamp_seconds", "When a certificate expires", |it| it.end)
    }
}
