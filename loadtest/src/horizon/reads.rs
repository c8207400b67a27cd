//! The model's lists and watches.

use std::sync::Arc;

use bulkhead_protobuf::encode;
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::json;

use super::call::Call;
use super::stencil::{Item, METADATA_KIND};
use super::store::{Event, Store};

/// Whatever the limit. A million pods in one reply would outlast the minute that a request is given.
const ITEMS_IN_A_PAGE: usize = 10_000;
const ITEMS_IN_A_CHUNK: usize = 32;
const EVENTS_IN_A_CHUNK: usize = 256;

pub type Chunks = BoxStream<'static, Vec<u8>>;

fn kind_in_reply(store: &Store, call: &Call) -> String {
    let kind = store.collections.get(&call.resource).map(|collection| collection.kind.clone());
    kind.filter(|_| !call.encoding.is_metadata).unwrap_or_else(|| METADATA_KIND.into())
}

/// `None` for a past state of more than one object.
pub fn list(store: &mut Store, call: &Call) -> Option<Chunks> {
    let token = match call.parameter("continue") {
        "" => {
            let (version, items) = select(store, call)?;
            store.lists.push((version, items.into_iter()));
            store.lists.len() - 1
        }
        token => token.parse().ok()?,
    };
    let (version, rest) = store.lists.get_mut(token)?;
    let (items, encoding): (Vec<_>, _) = (rest.take(ITEMS_IN_A_PAGE).collect(), call.encoding);
    let mut metadata = json!({"resourceVersion": version.to_string()});
    match rest.len() {
        0 => *rest = Default::default(),
        _ => metadata["continue"] = token.to_string().into(),
    }
    if call.parameter("limit") == "1" {
        metadata["remainingItemCount"] =
            store.collections.get(&call.resource)?.objects.len().saturating_sub(1).into();
    }
    let kind = kind_in_reply(store, call);
    let (opening, closing) = match encoding.is_protobuf {
        true => (encode::list_opening(&kind, &metadata, items.iter().map(|item| item.length(encoding))), ""),
        false => (format!(r#"{{"kind":"{kind}List","metadata":{metadata},"items":["#).into_bytes(), "]}"),
    };
    let render = move |items: Vec<(usize, Item)>| {
        let mut chunk = Vec::new();
        for (index, item) in items {
            if encoding.is_protobuf {
                encode::put_item(&mut chunk, &item.bytes(encoding));
            } else {
                chunk.extend((index > 0).then_some(b','));
                chunk.extend(item.bytes(encoding));
            }
        }
        chunk
    };
    let middle = stream::iter(items).enumerate().chunks(ITEMS_IN_A_CHUNK).map(render);
    Some(stream::iter([opening]).chain(middle).chain(stream::iter([closing.into()])).boxed())
}

fn select(store: &Store, call: &Call) -> Option<(u64, Vec<Item>)> {
    if call.parameter("resourceVersionMatch") == "Exact" {
        let log = &store.collections.get(&call.resource)?.log;
        let event = &log[log.binary_search_by_key(&call.version(), |event| event.item.version).ok()?];
        return (event.key == call.key).then(|| (call.version(), vec![event.item.clone()]));
    }
    // A limit of one only asks for the count.
    let most = if call.parameter("limit") == "1" { 1 } else { usize::MAX };
    let selected = store.list(&call.resource, &call.key.0).filter(|(key, item)| call.selects(key, item));
    Some((store.version, selected.take(most).map(|(_, item)| item.clone()).collect()))
}

/// Without a version it starts now.
pub fn watch(shared: Arc<Mutex<Store>>, store: &Store, call: Call) -> Option<Chunks> {
    let (collection, kind) = (store.collections.get(&call.resource)?, kind_in_reply(store, &call));
    let after = Some(call.version()).filter(|version| *version > 0).unwrap_or(store.version);
    let start =
        (collection.log.partition_point(|event| event.item.version <= after), collection.changes.subscribe());
    let resource: Arc<str> = call.resource.as_str().into();
    let batches = stream::unfold(start, move |(next, mut changes)| {
        let (shared, resource) = (shared.clone(), resource.clone());
        async move {
            loop {
                let events: Vec<_> = shared.lock().collections.get(&*resource)?.log[next..]
                    .iter()
                    .take(EVENTS_IN_A_CHUNK)
                    .cloned()
                    .collect();
                match events.len() {
                    0 => changes.changed().await.ok()?,
                    count => return Some((events, (next + count, changes))),
                }
            }
        }
    });
    let render = move |events: Vec<Event>| {
        let mut chunk = Vec::new();
        for Event { what, item, .. } in events.iter().filter(|event| call.selects(&event.key, &event.item)) {
            let object = item.bytes(call.encoding);
            match call.encoding.is_protobuf {
                true => encode::put_event(&mut chunk, what, &kind, &object),
                false => chunk
                    .extend([format!(r#"{{"type":"{what}","object":"#).as_bytes(), &object, b"}\n"].concat()),
            }
        }
        chunk
    };
    Some(batches.map(render).boxed())
}
