use bulkhead_runtime::testing::{Fixture, Planned, ago};
use bulkhead_runtime::{ApiError, Fate, View};
use bulkhead_views::testing::Edit;
use serde_json::{Value, json};

use super::definition::Definition;
use super::*;

const KIND: Kind = Kind::cluster_scoped(MIGRATIONS.group, "v1", "StorageVersionMigration", MIGRATIONS.plural);
const CATS: Kind = Kind::namespaced("zoo.io", "v2", "Cat", "cats");
const STATUS: &str = "patch storageversionmigrations/status m";
const DEFINITION: &str = "patch customresourcedefinitions/status cats.zoo.io";

/// A migration of cats and their definition, to which plans are applied. The cat `young` is newer than the migration.
struct Rig {
    fixture: Fixture,
    migration: Value,
    definition: Value,
}

impl Rig {
    fn started() -> Self {
        let mut fixture = Fixture::new(controller());
        fixture.on_release(37).serve(KIND, &["status"], true).serve(CATS, &[], true);
        ["old", "young"]
            .iter()
            .for_each(|name| _ = fixture.set_live(CATS, json!({"metadata": {"name": name}})));
        fixture.answer("/apis/zoo.io/v2/cats?limit=1", Ok(json!({"metadata": {"resourceVersion": "1"}})));
        let versions = json!([{"name": "v1", "storage": false}, {"name": "v2", "storage": true}]);
        let mut rig = Self {
            fixture,
            migration: json!({"metadata": {"name": "m"}, "spec": {"resource": {"group": "zoo.io", "resource": "cats"}}}),
            definition: json!({"metadata": {"name": "cats.zoo.io"}, "spec": {"versions": versions}}),
        };
        assert_eq!(rig.step().actions(), [DEFINITION, STATUS]);
        rig
    }

    fn step(&mut self) -> Planned {
        self.fixture.answer(&KIND.collection_path(""), Ok(json!({"items": [self.migration]})));
        let planned = self.fixture.set_live(Definition::KIND, self.definition.clone()).reconcile("m");
        for (action, object) in [(STATUS, &mut self.migration), (DEFINITION, &mut self.definition)] {
            let writes = planned.writes.iter().filter(|write| write.action == action);
            writes.for_each(|write| *object = object.take().with(write.body.clone()));
        }
        planned
    }

    fn patch(&mut self, fate: Fate) {
        let planned = self.step();
        assert_eq!(planned.actions(), ["patch cats old"]);
        self.step().assert_does_nothing();
        planned.end_errands(&fate);
    }

    /// The conditions that hold in the end, and the definition's stored versions.
    fn finish(mut self) -> (Vec<Value>, Value) {
        assert_eq!([self.step().actions(), self.step().actions()], [vec![STATUS], vec![DEFINITION, STATUS]]);
        self.step().assert_does_nothing();
        let holding = self.migration["status"]["conditions"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["status"] == "True");
        (holding.map(|it| it["type"].clone()).collect(), self.definition["status"]["storedVersions"].clone())
    }
}

#[test]
fn it_succeeds_only_once_every_older_object_has_been_stored() {
    let mut rig = Rig::started();
    rig.patch(Fate::Refused(ApiError::new(503, "", "")));
    assert_eq!(rig.step().wake_at, Some(ago(-2)));
    rig.fixture.now = ago(-2);
    rig.patch(Fate::Done);
    assert_eq!(rig.finish(), (vec![json!(SUCCEEDED)], json!(["v2"])));
}

#[test]
fn stored_versions_stay_after_a_failure_and_after_an_edit() {
    for (fate, generation, end) in
        [(Fate::Refused(ApiError::new(422, "Invalid", "")), 1, FAILED), (Fate::Stale, 2, SUCCEEDED)]
    {
        let mut rig = Rig::started();
        rig.definition["metadata"]["generation"] = generation.into();
        rig.patch(fate);
        assert_eq!(rig.finish(), (vec![json!(end)], json!(null)));
    }
}
