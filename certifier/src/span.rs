//! When a certificate is good, in Unix time.

use std::time::Duration;

use rcgen::CertificateParams;
use x509_parser::certificate::X509Certificate;

/// For machines whose clocks are behind.
const LONGEST_BACKDATING: i64 = 300;

#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub start: i64,
    pub end: i64,
}

impl Span {
    pub fn from_now(now: i64, lifetime: Duration) -> Self {
        let lifetime = lifetime.as_secs().cast_signed();
        Self { start: now - LONGEST_BACKDATING.min(lifetime / 20), end: now + lifetime }
    }

    pub fn of(certificate: &X509Certificate<'_>) -> Self {
        Self {
            start: certificate.validity.not_before.timestamp(),
            end: certificate.validity.not_after.timestamp(),
        }
    }

    pub fn length(self) -> i64 {
        self.end - self.start
    }

    pub fn apply_to(self, params: &mut CertificateParams) {
        let time =
            |seconds: i64| rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(seconds.unsigned_abs());
        (params.not_before, params.not_after) = (time(self.start), time(self.end));
    }
}
