//! Collects what one viewer's page shows, and serves it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::Query;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use bulkhead_model::shard::Space;
use bulkhead_proto::admin::ExplainRequest;
use bulkhead_proto::insight::{PlannedWrite, Top};
use bulkhead_serve::http::Viewer;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::time::timeout;

use super::losses::Losses;
use super::moves::Moves;
use super::render;
use super::ring::Ring;
use super::search::Search;
use super::snapshot::{Found, ShownDiff, Snapshot};
use crate::insight::{Insight, LookError};
use crate::lines::NoAnswer;
use crate::members::{Member, Members};
use crate::status::{self, Outlook};
use crate::table::{Ranges, Table};
use crate::{command, namespaces};

/// The page must come although a worker is silent, and before its script gives up.
const TOP_PATIENCE: Duration = Duration::from_millis(700);
const SEARCH_PATIENCE: Duration = Duration::from_secs(3);
const MOST_TENANTS: usize = 10;
const MOST_PER_WORKER: usize = 3;
const MOST_DIFF_LINES: usize = 30;

#[derive(Clone)]
pub struct Page {
    outlook: Outlook,
    insight: Insight,
    client: kube::Client,
    history: Arc<Mutex<(Moves, Losses)>>,
}

#[derive(Deserialize)]
struct Parameters {
    #[serde(default)]
    name: String,
}

impl Page {
    pub fn new(outlook: Outlook, insight: Insight, client: kube::Client) -> Self {
        Self { outlook, insight, client, history: Arc::default() }
    }

    pub fn routes(&self) -> Router {
        let page = self.clone();
        let show = async move |Extension(viewer): Extension<Viewer>,
                               Query(Parameters { name }): Query<Parameters>| {
            page.show(&viewer, name.trim()).await
        };
        Router::new().route("/", get(show))
    }

    /// Never returns.
    pub async fn keep_history(&self) {
        let (mut revision, mut version) = (None, None);
        loop {
            let state = self.outlook.replica.state_where(|state| Some(state.revision) != revision).await;
            let ((moves, losses), now) = (&mut *self.history.lock(), Timestamp::now());
            losses.observe(&state.members, now);
            if let Some(table) =
                state.table.as_ref().filter(|table| version.replace(table.version) != Some(table.version))
            {
                moves.observe(table, &state.members, now);
            }
            revision = Some(state.revision);
        }
    }

    async fn show(&self, viewer: &Viewer, search: &str) -> Response {
        let snapshot = self.snapshot(viewer, search).await;
        let nonce = format!("{:032x}", rand::random::<u128>());
        let document = render::document(
            snapshot.as_ref().map_err(|why| *why),
            search,
            self.insight.jaeger.as_ref(),
            &nonce,
        );
        let policy = format!(
            "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; img-src data:; \
             connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
        );
        let headers = [
            (header::CONTENT_SECURITY_POLICY, policy.as_str()),
            (header::CACHE_CONTROL, "no-store"),
            (header::REFERRER_POLICY, "no-referrer"),
        ];
        let code = if snapshot.is_ok() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        (code, headers, Html(document.into_string())).into_response()
    }

    async fn snapshot(&self, viewer: &Viewer, search: &str) -> Result<Snapshot, &'static str> {
        let no_etcd = "This coordinator cannot reach the fleet's etcd, so it cannot tell whether Bulkhead is in charge.";
        let state = self.outlook.replica.state().ok_or(no_etcd)?;
        let no_table =
            "Bulkhead is not in charge: it has no shard table yet. This coordinator's /readyz says why.";
        let table = state.table.as_deref().ok_or(no_table)?;
        let locate =
            |ranges: Ranges, name: &str| status::shard(table.locate(ranges, name), table, &state.members);
        let found = async {
            let slow = Found::Hint("The workers take too long to answer.".to_owned());
            timeout(SEARCH_PATIENCE, self.find(viewer, Search::read(search)?, &locate))
                .await
                .ok()
                .or(Some(slow))
        };
        let (top, diff, found) = tokio::join!(self.top(viewer), self.diff(viewer), found);
        let owner = |name: &str| Table::locate(table, Ranges::NAMESPACES, name).owner;
        let owners =
            top.namespaces.iter().map(|it| state.members.name(owner(&it.name)).map(Into::into)).collect();
        let (moves, losses) = &*self.history.lock();
        Ok(Snapshot {
            fleet: self.outlook.status(&state, table),
            ring: Ring::of(table, &state.members),
            heaviest: heaviest(table, &state.members),
            top,
            owners,
            moves: moves.recent(),
            earlier_moves: moves.earlier(),
            losses: losses.recent(Timestamp::now()),
            diff,
            found,
        })
    }

    async fn top(&self, viewer: &Viewer) -> Top {
        let top = self.insight.top(TOP_PATIENCE).await;
        let mut top = top.unwrap_or_else(|error| Top { problems: vec![error.to_string()], ..Top::default() });
        top.namespaces.truncate(MOST_TENANTS);
        for culprit in top.namespaces.iter_mut().filter_map(|tenant| tenant.busiest.as_mut()) {
            if let Some(it) = &culprit.object
                && !viewer.may_read(&it.group, &it.resource, &it.namespace, &it.name).await
            {
                culprit.object = None;
            }
        }
        top
    }

    async fn diff(&self, viewer: &Viewer) -> Option<ShownDiff> {
        let (taken, diff) = self.outlook.last_diff.borrow().clone()?;
        let (mut lines, mut unlisted) = (Vec::new(), diff.count());
        for group in diff.groups().take(MOST_DIFF_LINES) {
            let PlannedWrite { group: api_group, resource, namespace, .. } = &group[0];
            let only = if group.iter().all(|write| write.namespace == *namespace) { namespace } else { "" };
            if viewer.may_read(api_group, resource, only, "").await {
                lines.push(PlannedWrite::describe(group));
                unlisted -= group.iter().map(|write| u64::from(write.count)).sum::<u64>();
            }
        }
        // Why a controller could not be judged may name objects.
        Some(ShownDiff {
            age: taken.elapsed(),
            lines,
            unlisted,
            unjudged: diff.unjudged.keys().cloned().collect(),
        })
    }

    async fn find(
        &self,
        viewer: &Viewer,
        search: Search<'_>,
        locate: &impl Fn(Ranges, &str) -> bulkhead_proto::admin::ShardStatus,
    ) -> Found {
        let name = match search {
            Search::Unusable(hint) => return Found::Hint(hint.to_owned()),
            Search::Object(request) => {
                let explanation = self.insight.explain(request, Some(viewer)).await;
                return explanation.map_or_else(|error| Found::Hint(format!("{error}.")), Found::Explanation);
            }
            Search::Name(name) => name,
        };
        let as_node = ExplainRequest { kind: "nodes".into(), name: name.into(), ..ExplainRequest::default() };
        let is_node = match self.insight.exists(as_node, viewer).await {
            Err(LookError::NoAnswer(NoAnswer::Missing(_))) => Some(false),
            known => known.ok().map(|()| true),
        };
        let is_namespace = match command::is_label(name) {
            true => namespaces::uid_of(&self.client, name).await.ok().map(|uid| uid.is_some()),
            false => Some(false),
        };
        let spaces =
            [(Space::Namespace, Ranges::NAMESPACES, is_namespace), (Space::Node, Ranges::NODES, is_node)];
        let possible = spaces.into_iter().filter(|(.., exists)| *exists != Some(false));
        let owners: Vec<_> =
            possible.map(|(space, ranges, exists)| (space, exists.is_some(), locate(ranges, name))).collect();
        match owners.is_empty() {
            true => Found::Hint("No namespace or node has this name.".to_owned()),
            false => Found::Owners(owners),
        }
    }
}

fn heaviest(table: &Table, members: &Members) -> BTreeMap<String, Vec<String>> {
    let of_worker = |(id, member): (_, &Member)| {
        let reported = member.live_report().into_iter().flat_map(|report| &report.busiest);
        // A report can still name a namespace that has just moved away.
        let owned = reported.filter(|busy| table.locate(Ranges::NAMESPACES, &busy.name).owner == Some(id));
        (member.profile.name.clone(), owned.take(MOST_PER_WORKER).map(|busy| busy.name.clone()).collect())
    };
    members.live().map(of_worker).collect()
}
