//! Rolling back by the deprecated annotation. `kubectl rollout undo` needs none of this: it edits the template.

use bulkhead_runtime::{Event, Write, merge_patch};
use serde_json::json;

use super::annotations::{self, ROLLBACK_TO};
use super::fingerprint;
use super::sets::Sets;

/// The write that answers the annotation and removes it. Revision 0 means the one before the current.
pub fn answer(sets: &Sets<'_>) -> Option<Write> {
    let deployment = sets.deployment;
    let asked: i64 = annotations::number(&deployment.meta, ROLLBACK_TO)?;
    let decline = |reason, message: &str| {
        let patch = json!({"metadata": {"annotations": {ROLLBACK_TO: null}}});
        Some(Write::patch(deployment, patch).announce(Event::warning(deployment, reason, message)))
    };
    let revision = if asked == 0 { sets.latest_old_revision() } else { asked };
    if revision == 0 {
        return decline("DeploymentRollbackRevisionNotFound", "Unable to find last revision.");
    }
    let Some(set) = sets.all().find(|set| annotations::revision(&set.meta) == revision) else {
        return decline("DeploymentRollbackRevisionNotFound", "Unable to find the revision to rollback to.");
    };
    let name = &deployment.meta.name;
    if sets.new.is_some_and(|new| new.meta.uid == set.meta.uid) {
        let message =
            format!("The rollback revision contains the same template as current deployment {name:?}");
        return decline("DeploymentRollbackTemplateUnchanged", &message);
    }

    let mut restored = deployment.meta.annotations.clone();
    restored.retain(|key| !annotations::is_shared(key) && key != ROLLBACK_TO);
    annotations::copy_shared(&set.meta, &mut restored);
    let parts = |annotations, template| json!({"metadata": {"annotations": annotations}, "spec": {"template": template}});
    let patch = merge_patch(
        &parts(&deployment.meta.annotations, deployment.spec.template.to_value()),
        &parts(&restored, fingerprint::without_hash_label(&set.spec.template)),
    )?;
    let message = format!("Rolled back deployment {name:?} to revision {revision}");
    Some(Write::patch(deployment, patch).announce(Event::normal(deployment, "DeploymentRollback", message)))
}
