//! Hands claims that ask for more space to external resizers. No in-tree type is resized by a manager any longer.

use bulkhead_runtime::{Controller, Event, Outcome, Plan, Scope, View, World};
use bulkhead_views::Claim;
use bulkhead_views::claim::RESIZER;
use bulkhead_views::storage::{Volume, migration};
use serde_json::json;

use super::annotate;

pub fn controller() -> Controller {
    Controller::new("persistentvolume-expander-controller", Scope::Namespace, reconcile)
        .account("expand-controller")
        .event_source("volume_expand")
        .seeded_by::<Claim>(|change, _, keys| keys.add_all(change.new.filter(|claim| wants_more(claim))))
        .may(&["patch"], Claim::KIND)
}

fn wants_more(claim: &Claim) -> bool {
    claim.is_bound() && claim.status.capacity.get("storage").is_some_and(|capacity| claim.size() > capacity)
}

fn reconcile(name: &str, world: &World<'_>) -> Outcome {
    let Some(claim) = world.get::<Claim>(name).filter(|claim| wants_more(claim)) else {
        return Ok(Plan::new());
    };
    let volume = Volume::live(&claim.spec.volume_name, world)?;
    let Some(volume) = volume.filter(|volume| volume.is_meant_for(&claim.meta)) else {
        return Ok(Plan::new());
    };
    let mut plan = Plan::new();
    let message = match migration::driver_of(&volume.spec.source) {
        Some(driver) => {
            let is_named = claim.meta.annotations.get(RESIZER) == Some(&driver);
            plan.write((!is_named).then(|| annotate(claim, json!({RESIZER: driver}))));
            let plugin = migration::provisioner_before(&driver).unwrap_or_default();
            format!("CSI migration enabled for {plugin}; waiting for external resizer to expand the pvc")
        }
        None => "waiting for an external controller to expand this PVC".to_owned(),
    };
    plan.event(Event::normal(claim, "ExternalExpanding", message).once());
    Ok(plan)
}

#[cfg(test)]
mod tests {
    use bulkhead_runtime::testing::Fixture;
    use bulkhead_views::testing::Edit;

    use super::*;
    use crate::storage::test_objects::{bound_claim, bound_volume};

    #[test]
    fn a_migrated_volume_is_handed_to_its_drivers_resizer() {
        let mut fixture = Fixture::new(controller());
        let source = json!({"spec": {"csi": null, "cinder": {"volumeID": "1"}}});
        fixture
            .add::<Volume>(bound_volume("disk", "data").with(source))
            .add::<Claim>(bound_claim("data", "disk"));
        fixture.reconcile("data").assert_does_nothing();
        fixture.add::<Claim>(
            bound_claim("data", "disk")
                .with(json!({"spec": {"resources": {"requests": {"storage": "2Gi"}}}})),
        );
        let planned = fixture.reconcile("data");
        assert_eq!(
            planned.body("patch persistentvolumeclaims data"),
            &json!({"metadata": {"annotations": {RESIZER: "cinder.csi.openstack.org"}}})
        );
        assert!(
            planned.events[0]
                .starts_with("Normal ExternalExpanding CSI migration enabled for kubernetes.io/cinder;")
        );
    }
}
