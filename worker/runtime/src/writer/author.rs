//! A controller as the writer knows it.

use bulkhead_feeds::Kind;

use super::permit::Permit;
use crate::limits::{RateLimit, RateLimiter, Slots};
use crate::reconciler::Controller;

pub struct Author {
    pub name: &'static str,
    /// The service account in kube-system that it writes as.
    pub account: &'static str,
    /// The source that its Events name.
    pub component: &'static str,
    /// The kind that it reconciles. Its writes to that kind cause no other controller's work, and start no trace.
    pub subject: Option<Kind>,
    /// Each controller has its own, so none waits behind another's bulk work or hanging webhook.
    pub slots: Slots,
    pub limiter: RateLimiter,
    pub permit: Permit,
}

impl Author {
    pub fn new(controller: &Controller, slots: Slots, rate_limit: Option<RateLimit>) -> Self {
        Self {
            name: controller.name,
            account: controller.account,
            component: controller.component,
            subject: controller.subject(),
            slots,
            limiter: RateLimiter::new(rate_limit),
            permit: Permit::new(controller.lease.is_some()),
        }
    }
}
