//! The status page: one document, which needs nothing from anywhere else.

mod jaeger;
mod moves;
mod render;
mod ring;
mod snapshot;

use std::sync::Arc;

use axum::Router;
use axum::extract::Query;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Deserialize;

pub use self::jaeger::JaegerUrl;
use self::moves::Moves;
use self::snapshot::Snapshot;
use crate::replica::Replica;

#[derive(Clone)]
pub struct Page {
    replica: Arc<Replica>,
    moves: Arc<Mutex<Moves>>,
    jaeger: Option<JaegerUrl>,
}

#[derive(Deserialize)]
struct Search {
    #[serde(default)]
    name: String,
}

impl Page {
    pub fn new(replica: Arc<Replica>, jaeger: Option<JaegerUrl>) -> Self {
        Self { replica, moves: Arc::default(), jaeger }
    }

    pub fn routes(&self) -> Router {
        let page = self.clone();
        Router::new().route("/", get(async move |Query(search): Query<Search>| page.show(search.name.trim())))
    }

    /// Never returns.
    pub async fn record_moves(&self) {
        let mut seen = None;
        loop {
            let state = self
                .replica
                .state_where(|state| state.table.as_ref().is_some_and(|table| Some(table.version) != seen))
                .await;
            if let Some(table) = &state.table {
                self.moves.lock().observe(table, &state.members, Timestamp::now());
                seen = Some(table.version);
            }
        }
    }

    fn show(&self, search: &str) -> Response {
        let (lease_status, moves) = (self.replica.lease_status.borrow().clone(), self.moves.lock().recent());
        let snapshot =
            self.replica.state().and_then(|state| Snapshot::of(&state, &lease_status, moves, search));
        let nonce = format!("{:032x}", rand::random::<u128>());
        let document = render::document(snapshot.as_ref(), search, self.jaeger.as_ref(), &nonce);
        let policy = format!(
            "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; img-src data:; \
             connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
        );
        let headers = [
            (header::CONTENT_SECURITY_POLICY, policy.as_str()),
            (header::CACHE_CONTROL, "no-store"),
            (header::REFERRER_POLICY, "no-referrer"),
        ];
        let code = if snapshot.is_some() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        (code, headers, Html(document.into_string())).into_response()
    }
}
