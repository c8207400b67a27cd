//! The history of a StatefulSet's or a DaemonSet's templates, kept as ControllerRevisions.

mod encoding;
mod meaning;
#[cfg(test)]
pub mod tests;
mod view;

use std::ops::ControlFlow;

use bulkhead_runtime::{Controller, Halt, Labels, Name, Outcome, OwnerRef, Plan, Query, View, World, Write};
use serde::Deserialize;
use serde_json::{Value, json};

use self::meaning::Meaning;
pub use self::view::Revision;
use super::adoption::{Claim, wake_claimants};
use super::names;
use super::template::Template;

/// The label by which a pod tells which revision it was made from.
pub const REVISION_LABEL: &str = "controller-revision-hash";

/// A workload with revisions.
pub trait Revised: View {
    /// The label of a revision that holds its hash.
    const HASH_LABEL: &'static str;
    /// Whether stock passes the template's integers through floats.
    const ROUNDS_INTEGERS: bool;
    /// The longest name of a revision that its pods can refer to.
    const LONGEST_REVISION_NAME: usize;

    fn template(&self) -> &Template;
    fn collision_count(&self) -> i32;
}

/// The inputs and rights that [`History`] needs.
pub fn with_history<O: Revised>(controller: Controller) -> Controller {
    controller
        .watches::<Revision>(wake_claimants::<O, Revision>)
        .may(&["create", "delete", "patch"], Revision::KIND)
        .may_on(&["patch"], O::KIND, "status")
        .may_on(&["update"], O::KIND, "finalizers")
}

pub struct History<'a> {
    /// The revision of the owner's template.
    pub latest: &'a Revision,
    /// The others, oldest first.
    pub older: Vec<&'a Revision>,
}

impl<'a> History<'a> {
    /// The history, or the writes that must come first. Their results wake the owner.
    pub fn of<O: Revised>(owner: &O, world: &World<'a>) -> Result<ControlFlow<Plan, Self>, Halt> {
        let claim = Claim::<Revision>::new(world, owner, |_| true)?;
        if let Some(plan) = claim.settle(owner) {
            return Ok(ControlFlow::Break(plan));
        }
        let mut older = claim.owned;
        older.sort_by_key(|revision| (revision.number, revision.meta.created));
        let highest = older.last().map_or(0, |revision| revision.number);
        let next = Next::new(owner, highest.saturating_add(1));

        let Some(at) = older.iter().rposition(|revision| revision.data.meaning == next.meaning) else {
            return Ok(match world.get::<Revision>(&next.name) {
                None => ControlFlow::Break(next.create(owner, world)?.into()),
                // Left by a deleted owner of the same name. It serves until it is collected.
                Some(latest) if latest.data.meaning == next.meaning => {
                    ControlFlow::Continue(Self { latest, older })
                }
                Some(_) => ControlFlow::Break(count_collision(owner).into()),
            });
        };
        let latest = older.remove(at);
        Ok(match latest.number < highest {
            true => ControlFlow::Break(roll_back(owner, latest, &next, world)?),
            false => ControlFlow::Continue(Self { latest, older }),
        })
    }

    /// The older revisions that have the latest one's very bytes.
    pub fn copies(&self) -> impl Iterator<Item = &'a Revision> {
        self.older.iter().copied().filter(|revision| revision.is_copy_of(self.latest))
    }
}

/// The value of [`REVISION_LABEL`] that stands for a revision's name. Stock makes names that are too long for it.
pub fn as_label(revision: &str) -> Name {
    names::fit(revision, names::LONGEST_LABEL)
}

/// Deletes revisions. One that a rollback has just renumbered is spared.
pub fn prune<'a>(revisions: impl IntoIterator<Item = &'a Revision>, plan: &mut Plan) {
    plan.in_parallel(revisions.into_iter().map(Write::delete_if_unchanged));
}

/// The revision that the owner's template gets, unless it has one.
struct Next {
    name: Name,
    hash: String,
    number: i64,
    data: Value,
    meaning: Meaning,
}

impl Next {
    fn new<O: Revised>(owner: &O, number: i64) -> Self {
        let mut data = encoding::data_of(owner.template().to_value());
        if O::ROUNDS_INTEGERS {
            encoding::round_through_floats(&mut data);
        }
        let hash = encoding::hash(&data, owner.collision_count());
        let name = names::fit(&encoding::name(&owner.meta().name, &hash), O::LONGEST_REVISION_NAME);
        Self { name, hash, number, meaning: Meaning::of(data.clone()), data }
    }

    fn create<O: Revised>(&self, owner: &O, world: &World<'_>) -> Result<Write, Halt> {
        let mut labels = owner.template().labels();
        labels.insert(O::HASH_LABEL, self.hash.as_str());
        let metadata = json!({
            "name": self.name,
            "labels": labels,
            "annotations": all_annotations(owner, world)?,
            "ownerReferences": [OwnerRef::controller(owner)],
        });
        let revision = json!({"metadata": metadata, "data": self.data, "revision": self.number});
        Ok(Write::create(Revision::KIND, world.namespace(), revision))
    }
}

/// Read live, because a revision also copies kubectl's last applied configuration, which the cache drops.
fn all_annotations<O: View>(owner: &O, world: &World<'_>) -> Result<Labels, Halt> {
    #[derive(Deserialize)]
    struct Object {
        metadata: Annotated,
    }
    #[derive(Deserialize)]
    struct Annotated {
        #[serde(default)]
        annotations: Labels,
        #[serde(default)]
        generation: i64,
    }
    // The whole object: a DaemonSet's template generation is an annotation that bare metadata lacks.
    let Object { metadata } = world.ask(Query::object(O::KIND, world.namespace(), &owner.meta().name))??;
    // A later generation's annotations would give this template the cause of the next change.
    let is_same = metadata.generation == owner.meta().generation;
    Ok(if is_same { metadata.annotations } else { owner.meta().annotations.clone() })
}

/// Makes an earlier revision the latest.
fn roll_back<O: Revised>(owner: &O, earlier: &Revision, next: &Next, world: &World<'_>) -> Outcome {
    let mut plan = Plan::from(Write::patch(earlier, json!({"revision": next.number})));
    if world.get::<Revision>(&next.name).is_none() {
        // A revision that some other tool encoded may refuse every patch as a change to its data.
        let afresh = next.create(owner, world)?;
        plan.on_failure(move |error| (error.code == Some(422)).then(|| afresh.clone()).into());
    }
    Ok(plan)
}

fn count_collision<O: Revised>(owner: &O) -> Write {
    let status = json!({"collisionCount": owner.collision_count().saturating_add(1)});
    Write::patch(owner, json!({"status": status})).subresource("status")
}
