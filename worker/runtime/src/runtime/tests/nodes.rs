//! Objects that go to the holders of the node of their name.

use parking_lot::Mutex;

use super::*;
use crate::{Reach, Seen};

#[derive(Deserialize)]
struct Beat {
    metadata: Meta,
    #[serde(default)]
    seen: Seen,
}

impl View for Beat {
    const KIND: Kind = Thing::KIND;
    const REACH: Reach = Reach::Node;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn backdate(&mut self, seen: Seen) {
        self.seen = seen;
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_nodes_holder_caches_its_heartbeat_and_a_later_one_learns_how_old_it_is() {
    let ages = Arc::new(Mutex::new(Vec::new()));
    let noted = ages.clone();
    let note = move |node: &str, world: &World<'_>| {
        let age = world
            .get::<Beat>(&format!("beats/{node}"))
            .map(|beat| world.now().duration_since(world.time_of(beat.seen)));
        noted.lock().push((node.to_owned(), age.map(|age| age.as_secs_f64().round() as u64)));
        Ok(Plan::new())
    };
    let worker = Worker::running(Controller::new("beat-controller", Scope::Node, note).reconciles::<Beat>());
    let hold = async |nodes: &[&str]| {
        let holding =
            |node: &&str| Holding { shard: Shard::Nodes(HashRange::single(hash_name(node))), role: OWNER };
        worker.runtime.hold(&Vec::from_iter(nodes.iter().map(holding)));
        rest().await;
    };
    hold(&["ours"]).await;
    for node in ["ours", "theirs"] {
        worker.want("beats", node, 0).await;
    }
    tokio::time::sleep(Duration::from_secs(9)).await;
    assert_eq!(*ages.lock(), [("ours".to_owned(), Some(0))]);
    hold(&["ours", "theirs"]).await;
    assert_eq!(ages.lock().last(), Some(&("theirs".to_owned(), Some(10))));
}
