//! Invalidates, and later deletes, the token Secrets that old releases of Kubernetes made and that nobody uses.

use bulkhead_runtime::{
    Controller, Halt, Kind, Labels, Memory, Meta, Outcome, Plan, Query, Scope, View, World, Write,
};
use bulkhead_views::Pod;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};

use super::AccountFlags;
use super::views::{RootCaMap, ServiceAccount, TokenSecret};

const LAST_USED: &str = "kubernetes.io/legacy-token-last-used";
const INVALID_SINCE: &str = "kubernetes.io/legacy-token-invalid-since";
const LOOK_AGAIN: SignedDuration = SignedDuration::from_hours(24);

/// Where the apiserver says since when it has been noting the use of tokens.
#[derive(Deserialize)]
struct Tracking {
    #[serde(rename = "metadata")]
    meta: Meta,
    #[serde(default)]
    data: Labels,
}

impl Tracking {
    const NAME: &str = "kube-apiserver-legacy-service-account-token-tracking";
}

impl View for Tracking {
    const KIND: Kind = RootCaMap::KIND;

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

pub fn legacy_token_cleaner(flags: &AccountFlags) -> Controller {
    let period = flags.legacy_service_account_token_clean_up_period;
    let reconcile = move |name: &str, world: &World<'_>, memory: &mut Memory<Timestamp>| -> Outcome {
        let Some(secret) = world.get::<TokenSecret>(name).filter(|secret| !secret.meta.is_deleting()) else {
            return Ok(Plan::new());
        };
        // The runtime wakes a key long before a day is over, and listing pods that often would be waste.
        let next_look = memory.last().map(|time| *time).filter(|time| *time > world.now());
        let cutoff = world.now().checked_sub(period).unwrap_or(Timestamp::UNIX_EPOCH);
        let write = if next_look.is_none() { retire(secret, cutoff, world)? } else { None };
        let next_look = next_look.unwrap_or(world.now() + LOOK_AGAIN);
        let mut plan = Plan::from(write);
        if !plan.has_writes() {
            memory.keep(next_look);
        }
        plan.wake_at(next_look);
        Ok(plan)
    };
    Controller::with_memory("legacy-serviceaccount-token-cleaner-controller", Scope::Namespace, reconcile)
        .account("legacy-service-account-token-cleaner")
        .reconciles::<TokenSecret>()
        .reads::<ServiceAccount>()
        .may(&["delete", "patch"], TokenSecret::KIND)
}

fn day(time: Timestamp) -> Date {
    time.to_zoned(TimeZone::UTC).date()
}

/// Only as the apiserver writes it. jiff would also read `20200101`, and stock takes that for no date.
fn parse_day(text: &str) -> Option<Date> {
    text.parse().ok().filter(|date: &Date| date.to_string() == text && date.year() >= 0)
}

fn retire(secret: &TokenSecret, cutoff: Timestamp, world: &World<'_>) -> Result<Option<Write>, Halt> {
    let date = |label| secret.meta.labels.get(label).map(parse_day);
    let is_old = |date: Date| date < day(cutoff);
    // An account lists only the Secrets that were made for it automatically.
    let account = world
        .get::<ServiceAccount>(secret.account_name())
        .filter(|account| account.has_uid(secret.account_uid()));
    let is_automatic =
        account.is_some_and(|account| account.secrets.iter().any(|listed| listed.name == secret.meta.name));
    let is_unused =
        secret.meta.created < cutoff && date(LAST_USED).is_none_or(|date| date.is_some_and(is_old));
    let invalid_since = date(INVALID_SINCE).flatten();
    if !is_automatic || !is_unused || !invalid_since.is_none_or(is_old) {
        return Ok(None);
    }
    let tracking = world.live_in::<Tracking>("kube-system", Tracking::NAME)?;
    if !tracking.and_then(|tracking| parse_day(tracking.data.get("since")?)).is_some_and(is_old) {
        return Ok(None);
    }
    let pods: Value = world.ask(Query::get(Pod::KIND.collection_path(world.namespace())))??;
    Ok((!mentions(&pods["items"], &secret.meta.name)).then(|| match invalid_since {
        Some(_) => Write::delete_if_unchanged(secret),
        None => Write::patch(secret, json!({"metadata": {"labels": {INVALID_SINCE: day(world.now())}}})),
    }))
}

/// Pods can name a Secret in a dozen places, and releases add more. Any mention keeps it.
fn mentions(value: &Value, name: &str) -> bool {
    match value {
        Value::Object(fields) => fields.values().any(|field| mentions(field, name)),
        Value::Array(items) => items.iter().any(|item| mentions(item, name)),
        other => other == name,
    }
}

#[cfg(test)]
mod tests {
    use bulkhead_runtime::testing::{Fixture, Planned};

    use super::*;
    use crate::Settings;

    fn plan(labels: Value, pod: Value, tracked_since: &str) -> Planned {
        let mut fixture = Fixture::new(legacy_token_cleaner(&Settings::parse([]).unwrap().families.accounts));
        let tracking = Tracking::KIND.object_path("kube-system", Tracking::NAME);
        fixture.answer(&tracking, Ok(json!({"metadata": {}, "data": {"since": tracked_since}})));
        fixture.answer("/api/v1/namespaces/shop/pods", Ok(json!({"items": [pod]})));
        fixture.add::<ServiceAccount>(json!({"metadata": {"name": "app"}, "secrets": [{"name": "old"}]}));
        let metadata = json!({
            "name": "old", "creationTimestamp": "2020-01-01T00:00:00Z", "labels": labels,
            "annotations": {"kubernetes.io/service-account.name": "app"},
        });
        fixture
            .add::<TokenSecret>(json!({"metadata": metadata, "type": "kubernetes.io/service-account-token"}))
            .reconcile("old")
    }

    #[test]
    fn an_unused_token_is_invalidated_and_a_period_later_deleted() {
        let first = plan(json!({LAST_USED: "2028-12-31"}), json!({}), "2025-01-01");
        assert_eq!(
            first.body("patch secrets old"),
            &json!({"metadata": {"labels": {INVALID_SINCE: "2030-01-01"}}})
        );
        assert_eq!(
            plan(json!({INVALID_SINCE: "2028-12-31"}), json!({}), "2025-01-01").actions(),
            ["delete secrets old"]
        );
    }

    #[test]
    fn a_token_that_may_be_in_use_is_left_alone() {
        let mounting = json!({"spec": {"volumes": [{"secret": {"secretName": "old"}}]}});
        plan(json!({}), mounting, "2025-01-01").assert_does_nothing();
        plan(json!({}), json!({}), "2029-06-01").assert_does_nothing();
        for labels in [
            json!({LAST_USED: "2029-01-01"}),
            json!({LAST_USED: "lately"}),
            json!({LAST_USED: "20200101"}),
            json!({INVALID_SINCE: "2029-06-01"}),
        ] {
            plan(labels, json!({}), "2025-01-01").assert_does_nothing();
        }
    }

    #[test]
    fn an_invalidation_without_a_proper_date_starts_anew() {
        assert_eq!(
            plan(json!({INVALID_SINCE: "20200101"}), json!({}), "2025-01-01").actions(),
            ["patch secrets old"]
        );
    }
}
