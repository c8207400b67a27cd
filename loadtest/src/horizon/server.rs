//! Answers as an apiserver does. It validates nothing and refuses nobody.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use anyhow::Result;
use bulkhead_model::fleet::FleetName;
use bytes::Bytes;
use futures::{StreamExt, stream};
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{Method, Request, Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::call::Call;
use super::life;
use super::reads::{self, Chunks};
use super::stencil::{Encoding, Item};
use super::store::{PODS, Store, key_of};

type Reply = Response<UnsyncBoxBody<Bytes, Infallible>>;

pub struct Server {
    pub store: Arc<Mutex<Store>>,
    /// By path.
    pub documents: HashMap<String, Value>,
}

impl Server {
    pub async fn handle(self: Arc<Self>, request: Request<Incoming>) -> Result<Reply> {
        let (head, body) = request.into_parts();
        let body = serde_json::from_slice(&body.collect().await?.to_bytes()).unwrap_or_default();
        let (code, is_protobuf, chunks) = match self.answer(&head, body) {
            Ok((is_protobuf, chunks)) => (StatusCode::OK, is_protobuf, chunks),
            Err(code) => {
                let reason = code.canonical_reason().unwrap_or_default().replace(' ', "");
                let status =
                    json!({"kind": "Status", "status": "Failure", "code": code.as_u16(), "reason": reason});
                (code, false, whole(status.to_string().into()))
            }
        };
        let frames = chunks
            .filter(|chunk| std::future::ready(!chunk.is_empty()))
            .map(|chunk| Ok(Frame::data(chunk.into())));
        let content_type = if is_protobuf { bulkhead_protobuf::MEDIA_TYPE } else { "application/json" };
        Ok(Response::builder()
            .status(code)
            .header(CONTENT_TYPE, content_type)
            .body(StreamBody::new(frames).boxed_unsync())?)
    }

    /// The body, and whether it is protobuf.
    fn answer(&self, head: &Parts, body: Value) -> Result<(bool, Chunks), StatusCode> {
        let Some(call) = Call::parse(head) else {
            let document = self.documents.get(head.uri.path()).ok_or(StatusCode::NOT_FOUND)?;
            return Ok((false, whole(document.to_string().into())));
        };
        let (mut store, is_protobuf) = (self.store.lock(), call.encoding.is_protobuf);
        let verb = match (&head.method, call.is_of_collection, call.parameter("watch")) {
            (&Method::GET, true, "") if !call.parameter("continue").is_empty() => "LIST",
            (&Method::GET, true, "") if call.key == Default::default() && call.parameter("limit") != "1" => {
                "LIST ALL"
            }
            (&Method::GET, true, "") => "LIST",
            (&Method::GET, true, _) => "WATCH",
            (method, ..) => method.as_str(),
        };
        let label = format!("{verb} {}/{}", call.resource, call.subresource);
        *store.requests.entry(label.trim_end_matches('/').into()).or_default() += 1;
        let item = match verb {
            "LIST" | "LIST ALL" => {
                return Ok((is_protobuf, reads::list(&mut store, &call).ok_or(StatusCode::GONE)?));
            }
            "WATCH" => {
                return Ok((
                    is_protobuf,
                    reads::watch(self.store.clone(), &store, call).ok_or(StatusCode::NOT_FOUND)?,
                ));
            }
            "GET" => store.get(&call.resource, &call.key).cloned().ok_or(StatusCode::NOT_FOUND)?,
            "DELETE" => store.remove(&call.resource, &call.key).ok_or(StatusCode::NOT_FOUND)?,
            "POST" => self.create(&mut store, &call, body)?,
            _ => update(&mut store, &call, verb == "PATCH", body)?,
        };
        drop(store);
        Ok((false, whole(item.bytes(Encoding { is_protobuf: false, ..call.encoding }))))
    }

    fn create(&self, store: &mut Store, call: &Call, mut object: Value) -> Result<Item, StatusCode> {
        if call.resource.contains("reviews.") {
            let allowed = is_allowed(store, &object["spec"]["resourceAttributes"]);
            object["status"] = json!({"allowed": allowed, "userInfo": {"username": "anybody"}});
            return Ok(Item::of(object));
        }
        complete(&mut object, call);
        if call.resource == PODS {
            return life::start_pod(&self.store, store, &object).ok_or(StatusCode::FORBIDDEN);
        }
        let item = Item::of(object);
        match store.get(&call.resource, &key_of(&item)) {
            Some(_) => Err(StatusCode::CONFLICT),
            None if call.resource.starts_with("events") => Ok(item),
            None => Ok(store.put(&call.resource, item)),
        }
    }
}

/// A strategic patch is taken for a merge patch. Only those of pods and nodes differ, and a run that has any fails.
fn update(store: &mut Store, call: &Call, is_patch: bool, mut body: Value) -> Result<Item, StatusCode> {
    let (stored, expected) =
        (store.get(&call.resource, &call.key), body["metadata"]["resourceVersion"].as_str());
    if expected.zip(stored).is_some_and(|(expected, stored)| expected != stored.version.to_string()) {
        return Err(StatusCode::CONFLICT);
    }
    match (stored, is_patch) {
        (None, true) => return Err(StatusCode::NOT_FOUND),
        (None, false) => complete(&mut body, call),
        (Some(stored), true) => body = bulkhead_views::testing::Edit::with(stored.json(), body),
        (Some(_), false) => {}
    }
    Ok(store.put(&call.resource, Item::of(body)))
}

fn complete(object: &mut Value, call: &Call) {
    let metadata = &mut object["metadata"];
    metadata["uid"] = format!("{:036x}", rand::random::<u128>()).into();
    metadata["creationTimestamp"] = life::now();
    if !call.key.0.is_empty() {
        metadata["namespace"] = call.key.0.as_str().into();
    }
}

/// Everything is, except naming an incarnation that the fence does not admit.
fn is_allowed(store: &Store, attributes: &Value) -> bool {
    let fence = ("".into(), FleetName::default().role("fence").into());
    let role =
        store.get("clusterroles.rbac.authorization.k8s.io", &fence).map(Item::json).unwrap_or_default();
    let admitted = role["rules"][0]["resourceNames"].as_array();
    attributes["verb"] != "impersonate" || admitted.is_some_and(|names| names.contains(&attributes["name"]))
}

fn whole(bytes: Vec<u8>) -> Chunks {
    stream::iter([bytes]).boxed()
}
