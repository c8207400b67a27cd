use std::sync::Arc;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, stream};
use kube::client::Body;
use prometheus_client::registry::Registry;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::lister::Lister;
use crate::feed::{Input, Method};
use crate::{Api, Collection, Hashes, Kind, ListPart, Relay, Route, Topic, Version, WatchPart};

const APISERVERS: Version = Version(1);
const RELAYS: Version = Version(2);

/// It says at once that there are so many objects. It takes 20 s to answer a list, and throttles those that are too early.
fn slow_apiserver(objects: usize, throttles_for: Duration) -> Api {
    let throttles_until = Instant::now() + throttles_for;
    let serve = move |request: http::Request<Body>| async move {
        let is_list = request.uri().query() != Some("limit=1");
        let status = if is_list && Instant::now() < throttles_until { 429 } else { 200 };
        if is_list {
            sleep(Duration::from_secs(20)).await;
        }
        let metadata = json!({"resourceVersion": APISERVERS.to_string(), "remainingItemCount": objects - 1});
        let list = json!({"metadata": metadata, "items": []}).to_string();
        http::Response::builder().status(status).body(Body::from(list.into_bytes()))
    };
    Api::new(kube::Client::new(tower::service_fn(serve), ""), false, &mut Registry::default())
}

async fn first_list(objects: usize, routes: watch::Receiver<Route>) -> (Version, usize) {
    first_list_at(slow_apiserver(objects, Duration::ZERO), routes).await
}

/// The version of a first list, and how many signs of life came before it.
async fn first_list_at(api: Api, routes: watch::Receiver<Route>) -> (Version, usize) {
    let topic = Topic { may_start_old: true, ..Topic::of(Collection::metadata_of(Kind::NAMESPACE)) };
    let lister = Lister { api, history: Arc::default(), topic, routes, sightings: None };
    let inputs: Vec<_> = lister.list(Method::First, Hashes::everything(), Version(0)).collect().await;
    let Some(Input::ListEnded(Ok(listed))) = inputs.last() else { panic!("the list has failed") };
    (listed.version, inputs.iter().filter(|input| matches!(input, Input::ListedOthers)).count())
}

/// Passes on its own list for some seconds. Then it ends the list, or dies and leaves the route to its heir.
struct Warming {
    seconds: usize,
    heir: Option<(watch::Sender<Route>, Route)>,
}

impl Relay for Warming {
    fn list(&self, _: &Hashes, _: Version) -> BoxStream<'static, ListPart> {
        let a_second = |()| sleep(Duration::from_secs(1)).map(|()| ListPart::Others);
        let end = stream::iter([self.heir.clone()]).filter_map(async |heir| match heir {
            Some((routes, route)) => routes.send(route).ok().and(None),
            None => Some(ListPart::End(RELAYS)),
        });
        stream::repeat(()).take(self.seconds).then(a_second).chain(end).boxed()
    }

    fn watch(&self, _: &Hashes, _: Version) -> BoxStream<'static, WatchPart> {
        stream::empty().boxed()
    }
}

fn relay_that_takes(seconds: usize) -> Arc<dyn Relay> {
    Arc::new(Warming { seconds, heir: None })
}

#[tokio::test(start_paused = true)]
async fn only_a_huge_list_shows_life_before_its_first_object() {
    let direct = || watch::channel(Route::Direct).1;
    assert!(matches!(first_list(150_000, direct()).await, (APISERVERS, 19..=20)));
    assert_eq!(first_list(5_000, direct()).await, (APISERVERS, 0));
}

#[tokio::test(start_paused = true)]
async fn a_throttled_list_shows_life_no_longer_than_one_request_may_take() {
    let api = slow_apiserver(150_000, Duration::from_secs(150));
    assert_eq!(first_list_at(api, watch::channel(Route::Direct).1).await, (APISERVERS, 65));
}

#[tokio::test(start_paused = true)]
async fn only_a_long_list_is_awaited_from_a_second_relay() {
    for (seconds, source) in [(20, RELAYS), (1, APISERVERS)] {
        let (route, routes) = watch::channel(Route::Undecided);
        let heir = Some((route.clone(), Route::Warming(relay_that_takes(1))));
        route.send_replace(Route::Warming(Arc::new(Warming { seconds, heir })));
        assert_eq!(first_list(1, routes).await.0, source);
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_relay_is_left_for_another_that_has_the_list() {
    let slow = relay_that_takes(60);
    for (listed, seconds) in [(relay_that_takes(0), 15), (slow.clone(), 60)] {
        let ((route, routes), began) = (watch::channel(Route::Warming(slow.clone())), Instant::now());
        let reroute = sleep(Duration::from_secs(10)).map(|()| route.send_replace(Route::Via(listed)));
        let ((version, _), _) = tokio::join!(first_list(1, routes), reroute);
        assert_eq!((version, began.elapsed().as_secs()), (RELAYS, seconds));
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_relay_is_not_left_for_another_that_had_the_list_for_a_moment() {
    let slow = Route::Warming(relay_that_takes(60));
    let ((route, routes), began) = (watch::channel(slow.clone()), Instant::now());
    let flicker = async {
        for next in [Route::Via(relay_that_takes(0)), slow] {
            sleep(Duration::from_secs(2)).await;
            route.send_replace(next);
        }
    };
    let ((version, _), ()) = tokio::join!(first_list(1, routes), flicker);
    assert_eq!((version, began.elapsed().as_secs()), (RELAYS, 60));
}
