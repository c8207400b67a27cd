//! An in-process apiserver for one kind, with the faults that a real one cannot be made to show on paused time.

use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use futures::channel::mpsc;
use parking_lot::Mutex;
use serde_json::{Value, json};

/// What happens to the next create.
#[derive(Clone, Copy)]
pub enum Fault {
    Throttle,
    /// Answers 504, and stores the object only if `lands`.
    TimeOut {
        lands: bool,
    },
    Hang,
}

#[derive(Default)]
pub struct Stored {
    pub objects: BTreeMap<(String, String), Value>,
    version: u64,
    watchers: Vec<mpsc::UnboundedSender<String>>,
    pub is_watch_held: bool,
    pub faults: VecDeque<Fault>,
    /// Each create's name and headers.
    pub creates: Vec<(String, HeaderMap)>,
    /// The path of each list.
    pub lists: Vec<String>,
}

#[derive(Clone, Default)]
pub struct FakeApiserver(pub Arc<Mutex<Stored>>);

impl Stored {
    pub fn put(&mut self, namespace: &str, mut object: Value) -> Value {
        self.version += 1;
        let name = object["metadata"]["name"].as_str().unwrap().to_owned();
        object["kind"] = "Thing".into();
        object["metadata"]["namespace"] = namespace.into();
        object["metadata"]["uid"] = format!("{namespace}/{name}").into();
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        self.objects.insert((namespace.to_owned(), name), object.clone());
        if !self.is_watch_held {
            self.send(json!({"type": "MODIFIED", "object": object}));
        }
        object
    }

    /// As the apiserver does when a watch has fallen too far behind.
    pub fn expire_watches(&mut self) {
        self.send(json!({"type": "ERROR", "object": {"kind": "Status", "metadata": {}, "code": 410}}));
        self.watchers.clear();
    }

    fn send(&mut self, event: Value) {
        // In two pieces, since a line may span frames.
        let line = format!("{event}\n");
        let (head, tail) = line.split_at(line.len() / 2);
        self.watchers.retain(|watcher| {
            [head, tail].iter().all(|piece| watcher.unbounded_send(piece.to_string()).is_ok())
        });
    }
}

impl FakeApiserver {
    pub fn client(&self) -> kube::Client {
        kube::Client::new(Router::new().fallback(serve).with_state(self.clone()), "default")
    }
}

async fn serve(
    State(server): State<FakeApiserver>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let namespace = uri.path().split('/').nth(4).unwrap_or_default();
    if method == Method::POST {
        let response =
            create(&mut server.0.lock(), namespace, headers, serde_json::from_slice(&body).unwrap());
        return match response {
            Some(response) => response,
            None => std::future::pending().await,
        };
    }
    let mut stored = server.0.lock();
    if uri.query().is_some_and(|query| query.contains("watch=true")) {
        let (sender, lines) = mpsc::unbounded();
        stored.watchers.push(sender);
        return Body::from_stream(lines.map(Ok::<_, Infallible>)).into_response();
    }
    stored.lists.extend(uri.path().ends_with("things").then(|| uri.path().to_owned()));
    let items: Vec<_> = stored
        .objects
        .iter()
        .filter(|((home, _), _)| ["", home].contains(&namespace))
        .map(|(_, object)| object)
        .collect();
    axum::Json(json!({"metadata": {"resourceVersion": stored.version.to_string()}, "items": items}))
        .into_response()
}

fn create(stored: &mut Stored, namespace: &str, headers: HeaderMap, object: Value) -> Option<Response> {
    stored.creates.push((object["metadata"]["name"].as_str().unwrap().to_owned(), headers));
    Some(match stored.faults.pop_front() {
        None => axum::Json(stored.put(namespace, object)).into_response(),
        Some(Fault::Throttle) => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "2")]).into_response(),
        Some(Fault::TimeOut { lands }) => {
            lands.then(|| stored.put(namespace, object));
            StatusCode::GATEWAY_TIMEOUT.into_response()
        }
        Some(Fault::Hang) => return None,
    })
}
