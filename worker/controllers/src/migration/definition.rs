//! Tells a CustomResourceDefinition of its kind's migration, and afterwards that only one version is stored.

use bulkhead_runtime::{Halt, Kind, Meta, Name, View, World, Write};
use bulkhead_views::conditions::{Condition, Conditions};
use serde::Deserialize;
use serde_json::json;

use super::view::{Migration, SUCCEEDED};

const MIGRATING: &str = "StorageMigrating";

#[derive(Deserialize)]
pub struct Definition {
    #[serde(rename = "metadata")]
    meta: Meta,
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Deserialize)]
struct Spec {
    versions: Vec<Version>,
}

#[derive(Deserialize)]
struct Version {
    name: Name,
    storage: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Conditions,
}

impl View for Definition {
    const KIND: Kind = Kind::cluster_scoped(
        "apiextensions.k8s.io",
        "v1",
        "CustomResourceDefinition",
        "customresourcedefinitions",
    );

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl Definition {
    /// Before 1.36 stock leaves definitions alone.
    fn of(migration: &Migration, world: &World<'_>) -> Result<Option<Self>, Halt> {
        let resource = &migration.spec.resource;
        let name = world.is_at_least(36).then(|| format!("{}.{}", resource.resource, resource.group));
        Ok(name.map(|name| world.live(&name)).transpose()?.flatten())
    }

    fn conditions_with(&self, condition: Condition) -> Conditions {
        let mut conditions = self.status.conditions.clone();
        conditions.set(Condition { observed_generation: Some(self.meta.generation), ..condition });
        conditions
    }
}

pub fn claim(migration: &Migration, world: &World<'_>) -> Result<Option<Write>, Halt> {
    Ok(Definition::of(migration, world)?.map(|definition| {
        let message = format!("Migration {} is running", migration.meta.name);
        let conditions = definition.conditions_with(Condition::new(
            MIGRATING,
            true,
            "MigrationRunning",
            message,
            world.now(),
        ));
        Write::patch(&definition, json!({"status": {"conditions": conditions}})).subresource("status")
    }))
}

/// A definition that was edited meanwhile may have had objects stored in any version, and so keeps its list.
pub fn release(migration: &Migration, world: &World<'_>) -> Result<Option<Write>, Halt> {
    let Some(definition) = Definition::of(migration, world)? else { return Ok(None) };
    let Some(claimed) = definition.status.conditions.get(MIGRATING).filter(|it| it.is_true()) else {
        return Ok(None);
    };
    let is_unedited = claimed.observed_generation == Some(definition.meta.generation);
    let (reason, message) = match (migration.is(SUCCEEDED), is_unedited) {
        (true, true) => ("MigrationSucceeded", "Only the storage version is stored now"),
        (true, false) => {
            ("MigrationSucceeded", "The definition changed meanwhile, so storedVersions stays as it is")
        }
        (false, _) => ("MigrationFailed", "The migration has failed"),
    };
    let mut status = json!({"conditions": definition.conditions_with(Condition::new(MIGRATING, false, reason, message, world.now()))});
    if migration.is(SUCCEEDED) && is_unedited {
        status["storedVersions"] =
            definition.spec.versions.iter().filter(|it| it.storage).map(|it| it.name.as_str()).collect();
    }
    Ok(Some(Write::patch(&definition, json!({"status": status})).subresource("status")))
}
