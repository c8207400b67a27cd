//! StorageVersionMigrations: has the apiserver store every object of a kind anew, in its present version and under its
//! present key.

mod definition;
mod sweep;
#[cfg(test)]
mod tests;
mod view;

use bulkhead_runtime::{
    Controller, Feature, Halt, Kind, Memory, Meta, Outcome, Plan, Query, Scope, Version, World,
};
use jiff::SignedDuration;
use serde::Deserialize;

use self::sweep::{Progress, Sweep};
use self::view::{FAILED, Migration, RUNNING, SUCCEEDED};
use crate::common::served::{self, AnyVersion};

const MIGRATIONS: AnyVersion =
    AnyVersion { group: "storagemigration.k8s.io", plural: "storageversionmigrations" };

/// A kind that has just been defined takes a moment to be served.
const PATIENCE_WITH_NEW_KINDS: SignedDuration = SignedDuration::from_mins(1);

/// How soon a migration that waits for another, or for its kind, looks again.
const WHILE_WAITING: SignedDuration = SignedDuration::from_secs(5);

pub fn controller() -> Controller {
    Controller::with_memory(
        "storage-version-migrator-controller",
        Scope::Duty(crate::cluster::DUTY),
        reconcile,
    )
    .watches_every_kind(
        |kind, _| MIGRATIONS.is(kind),
        |kind, change, _, keys| {
            change.sides().filter(|_| MIGRATIONS.is(kind)).for_each(|it| keys.add(&it.name))
        },
    )
    .may_by_name(&["patch"], "*", "*")
}

fn reconcile(name: &str, world: &World<'_>, memory: &mut Memory<Sweep>) -> Outcome {
    let mut plan = Plan::new();
    let served = MIGRATIONS.served(world).filter(|_| world.has(Feature::StorageMigration));
    let Some(own_kind) = served.map(|resource| resource.kind) else { return Ok(plan) };
    let all: Vec<Migration> = served::list_all(own_kind, world)?;
    let Some(migration) = all.iter().find(|it| it.meta.name == name && !it.meta.is_deleting()) else {
        return Ok(plan);
    };
    let mut report = migration.report(own_kind, world.now());
    if migration.has_ended() {
        if migration.is(RUNNING) {
            plan.write(definition::release(migration, world)?);
            report.set(RUNNING, false, "MigrationCompleted", "Migration completed");
            plan.write(report.write());
        }
        return Ok(plan);
    }

    let resource =
        world.catalog().find_plural(&migration.spec.resource.group, &migration.spec.resource.resource);
    let resource = resource.filter(|it| it.supports("list") && it.supports("patch"));
    let is_new = world.now() < migration.meta.created + PATIENCE_WITH_NEW_KINDS;
    if (resource.is_none() && is_new) || all.iter().any(|other| other.goes_before(migration)) {
        plan.wake_at(world.now() + WHILE_WAITING);
        return Ok(plan);
    }
    let progress = match (resource, migration.status.checkpoint()) {
        (None, _) => {
            Progress::Failed("the resource is not served, or cannot be listed and patched".to_owned())
        }
        (Some(resource), None) => {
            plan.write(definition::claim(migration, world)?);
            report.status.resource_version = present_version(resource.kind, world)?.to_string().into();
            Progress::Going
        }
        (Some(resource), Some(checkpoint)) => {
            Sweep::advance(migration, resource.kind, checkpoint, world, memory, &mut plan)?
        }
    };
    match progress {
        Progress::Going if migration.is(RUNNING) => {}
        Progress::Going => report.set(RUNNING, true, "MigrationRunning", "The migration is running"),
        Progress::Done => report.end(SUCCEEDED, "StorageVersionMigrationSucceeded", "Migration completed"),
        Progress::Failed(cause) => report.end(FAILED, "StorageVersionMigrationFailed", &cause),
    }
    plan.write(report.write());
    Ok(plan)
}

/// What is newer has been stored since the migration began.
fn present_version(kind: Kind, world: &World<'_>) -> Result<Version, Halt> {
    #[derive(Deserialize)]
    struct List {
        metadata: Meta,
    }
    Ok(world.ask::<List>(Query::metadata_list(kind, "").parameter("limit", "1"))??.metadata.version)
}
