//! Keeps a deleted volume while it is bound, and a deleted VolumeAttributesClass while anything names it.

use bulkhead_runtime::{Controller, Keys, Outcome, Plan, Reason, Scope, View, World};
use bulkhead_views::storage::{AnyClaim, AttributesClass, DUTY, Phase, Volume};

use super::{kept, may_need_it};
use crate::common::finalizers;

const VOLUME_FINALIZER: &str = "kubernetes.io/pv-protection";
const CLASS_FINALIZER: &str = "kubernetes.io/vac-protection";

pub fn volumes() -> Controller {
    let reconcile = |name: &str, world: &World<'_>| {
        let write = world.get::<Volume>(name).and_then(|volume| {
            finalizers::hold_while(volume, VOLUME_FINALIZER, || volume.status.phase == Phase::Bound)
        });
        Ok(Plan::from(write))
    };
    Controller::new("persistentvolume-protection-controller", Scope::Duty(DUTY), reconcile)
        .account("pv-protection-controller")
        .reconciles::<Volume>()
        .explains(|volume: &Volume, world| {
            let is_kept = volume.meta.is_deleting() && volume.status.phase == Phase::Bound;
            let text = |claim| {
                format!("is being deleted, and {VOLUME_FINALIZER} keeps it while it is bound to {claim}")
            };
            let claim = volume.spec.claim_ref.as_ref().filter(|_| is_kept);
            world.explain(|| claim.map(|claim| Reason::cause(volume, "InUse", text(claim.key()))));
        })
        .may(&["patch"], Volume::KIND)
}

pub fn attributes_classes() -> Controller {
    Controller::new("volumeattributesclass-protection-controller", Scope::Duty(DUTY), protect_class)
        .reconciles::<AttributesClass>()
        .watches::<Volume>(|change, world, keys| {
            wake_deleted(
                change.old.map(|volume| volume.spec.volume_attributes_class_name.as_str()),
                world,
                keys,
            );
        })
        .watches::<AnyClaim>(|change, world, keys| {
            wake_deleted(change.old.iter().flat_map(|claim| claim.attribute_classes()), world, keys)
        })
        .may(&["patch"], AttributesClass::KIND)
}

fn wake_deleted<'a>(classes: impl IntoIterator<Item = &'a str>, world: &World<'_>, keys: &mut Keys) {
    keys.add_all(
        classes
            .into_iter()
            .filter_map(|name| world.get::<AttributesClass>(name))
            .filter(|class| class.meta.is_deleting()),
    );
}

fn protect_class(name: &str, world: &World<'_>) -> Outcome {
    let mut plan = Plan::new();
    let Some(class) = world.get::<AttributesClass>(name) else { return Ok(plan) };
    let is_named = || {
        if let Some(reason) =
            first_unreadable::<Volume>(world).or_else(|| first_unreadable::<AnyClaim>(world))
        {
            plan.event(kept(class, &reason));
            return true;
        }
        world.insist_on_fresh_lists();
        world.all::<Volume>().iter().any(|volume| volume.spec.volume_attributes_class_name == name)
            || world.all::<AnyClaim>().iter().any(|claim| claim.attribute_classes().contains(&name))
    };
    let write = finalizers::hold_while(class, CLASS_FINALIZER, is_named);
    let is_kept = write.is_none() && class.meta.is_deleting() && class.meta.has_finalizer(CLASS_FINALIZER);
    world.explain(|| {
        is_kept
            .then(|| Reason::cause(class, "InUse", "is being deleted, and a volume or claim still names it"))
    });
    plan.write(write);
    Ok(plan)
}

fn first_unreadable<T: View>(world: &World<'_>) -> Option<String> {
    world.unreadable::<T>().into_iter().next().map(may_need_it::<T>)
}

#[cfg(test)]
mod tests {
    use bulkhead_runtime::testing::{Fixture, NOW};
    use bulkhead_views::testing::Edit;
    use serde_json::{Value, json};

    use super::*;
    use crate::storage::test_objects::{bound_volume, claim, unreadable, volume};

    fn deleted(finalizer: &str) -> Value {
        json!({"metadata": {"deletionTimestamp": NOW, "finalizers": [finalizer]}})
    }

    #[test]
    fn a_volume_is_held_only_while_it_is_bound() {
        let plan = |volume| Fixture::new(volumes()).add::<Volume>(volume).reconcile("disk");
        let finalizers =
            |volume| plan(volume).body("patch persistentvolumes disk")["metadata"]["finalizers"].clone();
        assert_eq!(finalizers(volume("disk")), json!([VOLUME_FINALIZER]));
        assert_eq!(finalizers(volume("disk").with(deleted(VOLUME_FINALIZER))), json!([]));
        plan(bound_volume("disk", "data").with(deleted(VOLUME_FINALIZER))).assert_does_nothing();
    }

    #[test]
    fn a_class_is_held_while_a_claim_names_it() {
        let mut fixture = Fixture::new(attributes_classes());
        fixture.add::<AttributesClass>(json!({"metadata": {"name": "fast"}}).with(deleted(CLASS_FINALIZER)));
        fixture.add::<AnyClaim>(
            claim("data").with(json!({"status": {"currentVolumeAttributesClassName": "fast"}})),
        );
        fixture.reconcile("fast").assert_does_nothing();
        let planned = fixture.remove(AnyClaim::KIND, "data").reconcile("fast");
        assert_eq!(
            (planned.actions(), planned.insists_on_fresh_lists),
            (vec!["patch volumeattributesclasses fast"], true)
        );
    }

    #[test]
    fn a_class_is_held_while_an_unreadable_claim_or_volume_may_name_it() {
        for (kind, name) in [(AnyClaim::KIND, "shop/odd"), (Volume::KIND, "odd")] {
            let mut fixture = Fixture::new(attributes_classes());
            fixture
                .add::<AttributesClass>(json!({"metadata": {"name": "fast"}}).with(deleted(CLASS_FINALIZER)));
            let planned = fixture.add_any(kind, unreadable("odd")).reconcile("fast");
            let warning = format!(
                "Warning KeptInDoubt Left as it is: {} {name} cannot be decoded, and may need it",
                kind.name
            );
            assert_eq!((planned.writes, planned.events), (vec![], vec![warning]));
        }
    }
}
