//! An in-process apiserver for one kind, with the faults that a real one cannot be made to show on paused time.

use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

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
    Refuse,
    /// As RBAC does.
    Deny,
}

/// What happens to all requests of some sort.
#[derive(Clone, Copy)]
pub struct Outage {
    pub strikes: fn(&Method, &HeaderMap) -> bool,
    pub delay: Duration,
    /// The answer after the delay, if not the usual one.
    pub status: Option<StatusCode>,
}

type Objects = BTreeMap<(String, String), Value>;

#[derive(Default)]
pub struct Stored {
    pub objects: Objects,
    version: u64,
    watchers: Vec<mpsc::UnboundedSender<String>>,
    pub is_watch_held: bool,
    pub faults: VecDeque<Fault>,
    /// Each create's name and headers.
    pub creates: Vec<(String, HeaderMap)>,
    /// The path of each list, other than those that only count.
    pub lists: Vec<String>,
    /// How many of the next lists of any age end halfway.
    pub cut_lists: usize,
    /// The Namespaces that exist. Objects may be in others.
    pub namespaces: Vec<String>,
    pub namespaces_deleted: Option<jiff::Timestamp>,
    /// Every change there has been. The first has version 1.
    pub log: Vec<((String, String), Value)>,
    /// How many of the next requests for a later page get a 429.
    pub throttled_pages: usize,
    /// When each watch was asked for, and how many of the next get a 429.
    pub watches: Vec<tokio::time::Instant>,
    pub throttled_watches: usize,
    /// What lists of any age get, if not the present.
    pub stale: Option<(u64, Objects)>,
    pub outage: Option<Outage>,
    /// Whether reviews say that an account lacks its rights.
    pub denies_rights: bool,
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
        self.objects.insert((namespace.to_owned(), name.clone()), object.clone());
        self.log.push(((namespace.to_owned(), name), object.clone()));
        if !self.is_watch_held {
            self.send(json!({"type": "MODIFIED", "object": object}));
        }
        object
    }

    /// Ends every watch, as a balancer or a restart does.
    pub fn cut_watches(&mut self) {
        self.watchers.clear();
    }

    /// Goes back to `version`, and goes on from `version + bump`.
    pub fn restore(&mut self, version: u64, bump: u64) {
        self.cut_watches();
        self.objects = self.at(version);
        self.log.retain(|(_, object)| version_of(object) <= version);
        self.version = version + bump;
    }

    fn at(&self, version: u64) -> Objects {
        self.log.iter().filter(|(_, object)| version_of(object) <= version).cloned().collect()
    }

    pub fn freeze_cache(&mut self) {
        self.stale = Some((self.version, self.objects.clone()));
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

fn version_of(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
}

fn throttled() -> Response {
    (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "2")]).into_response()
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
    let outage = server.0.lock().outage.filter(|outage| (outage.strikes)(&method, &headers));
    if let Some(Outage { delay, status, .. }) = outage {
        tokio::time::sleep(delay).await;
        if let Some(status) = status {
            return status.into_response();
        }
    }
    if uri.path().ends_with("reviews") {
        return axum::Json(json!({"status": {"allowed": !server.0.lock().denies_rights}})).into_response();
    }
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
        if !uri.path().ends_with("things") {
            return Body::from_stream(futures::stream::pending::<Result<String, Infallible>>())
                .into_response();
        }
        stored.watches.push(tokio::time::Instant::now());
        if stored.throttled_watches > 0 {
            stored.throttled_watches -= 1;
            return throttled();
        }
        let (sender, lines) = mpsc::unbounded();
        stored.watchers.push(sender);
        return Body::from_stream(lines.map(Ok::<_, Infallible>)).into_response();
    }
    if let Some(name) = uri.path().split('/').nth(6) {
        let missing =
            || (StatusCode::NOT_FOUND, axum::Json(json!({"details": {"name": name}}))).into_response();
        let object = stored.objects.get(&(namespace.to_owned(), name.to_owned()));
        return object.map_or_else(missing, |object| axum::Json(object).into_response());
    }
    let has = |parameter| uri.query().unwrap_or_default().split('&').any(|given| given == parameter);
    let parameter = |name| {
        let mut pairs = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        pairs.find(|(given, _)| given == name).map(|(_, value)| value.into_owned())
    };
    if let Some(name) =
        parameter("fieldSelector").as_deref().and_then(|fields| fields.strip_prefix("metadata.name="))
    {
        let version = parameter("resourceVersion").map_or(stored.version, |exact| exact.parse().unwrap());
        let items = Vec::from_iter(stored.at(version).remove(&(namespace.to_owned(), name.to_owned())));
        return axum::Json(json!({"metadata": {"resourceVersion": version.to_string()}, "items": items}))
            .into_response();
    }
    if has("continue=rest") {
        if stored.throttled_pages > 0 {
            stored.throttled_pages -= 1;
            return throttled();
        }
        return axum::Json(json!({"metadata": {"resourceVersion": stored.version.to_string()}}))
            .into_response();
    }
    let (version, objects) = match stored.stale.clone().filter(|_| has("resourceVersion=0")) {
        Some(stale) => stale,
        None => (stored.version, stored.objects.clone()),
    };
    let mut metadata = json!({"resourceVersion": version.to_string()});
    let items: Vec<_> = if has("limit=1") {
        metadata["remainingItemCount"] = objects.len().into();
        Vec::new()
    } else if uri.path().ends_with("things") {
        stored.lists.push(uri.path().to_owned());
        metadata["continue"] = if stored.throttled_pages > 0 { "rest" } else { "" }.into();
        if has("resourceVersion=0") && stored.cut_lists > 0 {
            stored.cut_lists -= 1;
            return r#"{"metadata": {"resourceVersion": "1"}, "items": ["#.into_response();
        }
        objects
            .into_iter()
            .filter(|((home, _), _)| ["", home].contains(&namespace))
            .map(|(_, object)| object)
            .collect()
    } else {
        let namespace = |name| json!({"name": name, "resourceVersion": "1", "deletionTimestamp": stored.namespaces_deleted});
        stored.namespaces.iter().map(|name| json!({"metadata": namespace(name)})).collect()
    };
    axum::Json(json!({"metadata": metadata, "items": items})).into_response()
}

fn create(stored: &mut Stored, namespace: &str, headers: HeaderMap, object: Value) -> Option<Response> {
    stored.creates.push((object["metadata"]["name"].as_str().unwrap().to_owned(), headers));
    Some(match stored.faults.pop_front() {
        None => axum::Json(stored.put(namespace, object)).into_response(),
        Some(Fault::Throttle) => throttled(),
        Some(Fault::TimeOut { lands }) => {
            lands.then(|| stored.put(namespace, object));
            StatusCode::GATEWAY_TIMEOUT.into_response()
        }
        Some(Fault::Hang) => return None,
        Some(Fault::Deny) => {
            let message = r#"things is forbidden: User "a" cannot create resource "things""#;
            (StatusCode::FORBIDDEN, axum::Json(json!({"message": message}))).into_response()
        }
        Some(Fault::Refuse) => StatusCode::FORBIDDEN.into_response(),
    })
}
