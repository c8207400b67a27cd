//! The Recycle policy: a pod empties the volume, which is then offered again.

use bulkhead_runtime::{Event, Outcome, Plan, View, World, Write, qualified};
use bulkhead_views::pod::Phase;
use bulkhead_views::storage::{AnyClaim, ClaimRef, RECYCLES, Volume, VolumeUser};
use serde_json::{Value, json};

use super::writes::{fail, unbind};
use crate::storage::{StorageFlags, kept, may_need_it};

const FAILED: &str = "VolumeFailedRecycle";
const GIBIBYTE_IN_MILLIS: i64 = 1000 << 30;

fn recycler_name(volume: &str) -> String {
    format!("{}{volume}", VolumeUser::RECYCLER_PREFIX)
}

fn recycler<'a>(volume: &str, world: &World<'a>) -> Option<&'a VolumeUser> {
    world.get(&qualified(VolumeUser::RECYCLER_NAMESPACE, &recycler_name(volume)))
}

fn remove(pod: &VolumeUser) -> Option<Write> {
    (!pod.meta.is_deleting()).then(|| Write::delete(pod))
}

/// Removes our recycler of a volume that needs none any longer.
pub fn clean_up(volume: &str, world: &World<'_>) -> Option<Write> {
    remove(recycler(volume, world).filter(|pod| pod.meta.annotations.has(RECYCLES))?)
}

pub fn recycle(volume: &Volume, holder: &ClaimRef, flags: &StorageFlags, world: &World<'_>) -> Outcome {
    let Some(manifest) = manifest(volume, holder, flags) else {
        return Ok(fail(volume, FAILED, "No recycler plugin found for the volume!").into());
    };
    let Some(pod) = recycler(&volume.meta.name, world) else { return start(volume, holder, manifest, world) };
    // A pod from an earlier round proves nothing about this claim's data.
    if pod.meta.annotations.get(RECYCLES) != Some(holder.uid.as_str()) {
        return Ok(remove(pod).into());
    }
    let mut plan = Plan::new();
    match (pod.status.phase, world.late_writes_to(VolumeUser::KIND, &pod.meta.namespace, &pod.meta.name)) {
        // One that was told to stop may exit cleanly with its work half done. Another follows it.
        (Phase::Succeeded, _) if pod.meta.is_deleting() => {}
        // A recycler that is still on its way to the apiserver would scrub the next claim's data.
        (Phase::Succeeded, Some(until)) => plan.wake_at(until),
        (Phase::Succeeded, None) => {
            plan = unbind(volume);
            plan.event(Event::normal(volume, "VolumeRecycled", "Volume recycled"));
            plan.write(remove(pod));
        }
        (Phase::Failed, _) => {
            let cause = Some(pod.status.message.as_str()).filter(|message| !message.is_empty());
            let cause = cause.unwrap_or("pod failed, pod.Status.Message unknown");
            plan.write(fail(volume, FAILED, &format!("Recycle failed: failed to recycle volume: {cause}")));
            plan.regardless();
            match pod.meta.created.checked_add(flags.pvclaimbinder_sync_period).ok() {
                Some(retry) if retry <= world.now() => plan.write(remove(pod)),
                retry => plan.wake_at(retry),
            }
        }
        _ => {}
    }
    Ok(plan)
}

fn start(volume: &Volume, holder: &ClaimRef, manifest: Value, world: &World<'_>) -> Outcome {
    if let Some(pod) =
        world.unreadable::<VolumeUser>().into_iter().find(|pod| pod.namespace == holder.namespace)
    {
        return Ok(kept(volume, &may_need_it::<VolumeUser>(pod)).into());
    }
    // If the name has gone to a new claim, the pods are that one's.
    let mut users = world.indexed::<VolumeUser>(VolumeUser::with_claim(&holder.key()));
    users.retain(|pod| !pod.is_done() && world.get::<AnyClaim>(&holder.key()).is_none());
    if !users.is_empty() {
        let names: Vec<_> = users.iter().map(|pod| qualified(&pod.meta.namespace, &pod.meta.name)).collect();
        return Ok(Event::normal(volume, FAILED, format!("Volume is used by pods: {}", names.join(",")))
            .once()
            .into());
    }
    if world.live::<Volume>(&volume.meta.name)?.is_none_or(|live| live.meta.version != volume.meta.version) {
        return Ok(Plan::new());
    }
    world.insist_on_fresh_lists();
    let create = Write::create(VolumeUser::KIND, VolumeUser::RECYCLER_NAMESPACE, manifest).destructive();
    Ok(create.complain(Event::warning(volume, FAILED, "Recycle failed: ")).into())
}

fn manifest(volume: &Volume, holder: &ClaimRef, flags: &StorageFlags) -> Option<Value> {
    let (mut source, template, least, per_gibibyte) =
        match (&volume.spec.source.nfs, &volume.spec.source.host_path) {
            (Some(nfs), _) => (
                json!({"nfs": {"server": nfs["server"], "path": nfs["path"]}}),
                &flags.pv_recycler_pod_template_filepath_nfs,
                flags.pv_recycler_minimum_timeout_nfs,
                flags.pv_recycler_increment_timeout_nfs,
            ),
            (_, Some(host_path)) => (
                json!({"hostPath": {"path": host_path["path"]}}),
                &flags.pv_recycler_pod_template_filepath_hostpath,
                flags.pv_recycler_minimum_timeout_hostpath,
                flags.pv_recycler_timeout_increment_hostpath,
            ),
            (None, None) => return None,
        };
    let mut pod = template.clone().unwrap_or_else(default_template);
    let mut annotations = pod["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    annotations.insert(RECYCLES.into(), json!(holder.uid));
    pod["metadata"] = json!({"name": recycler_name(&volume.meta.name), "labels": pod["metadata"]["labels"], "annotations": annotations});
    source["name"] = pod["spec"]["volumes"][0]["name"].take();
    pod["spec"]["volumes"][0] = source;
    let gibibytes = volume.size().millis() / GIBIBYTE_IN_MILLIS;
    let seconds = (gibibytes * i64::from(per_gibibyte)).max(least.into());
    pod["spec"]["activeDeadlineSeconds"] = seconds.min(i32::MAX.into()).into();
    Some(pod)
}

/// Stock's image and command, which admission policies and image mirrors already allow.
fn default_template() -> Value {
    let scrub = r#"test -e /scrub && find /scrub -mindepth 1 -delete && test -z "$(ls -A /scrub)" || exit 1"#;
    json!({"spec": {
        "restartPolicy": "Never",
        "volumes": [{"name": "vol"}],
        "containers": [{
            "name": "pv-recycler",
            "image": "registry.k8s.io/build-image/debian-base:bookworm-v1.0.6",
            "command": ["/bin/sh"],
            "args": ["-c", scrub],
            "volumeMounts": [{"name": "vol", "mountPath": "/scrub"}],
        }],
    }})
}
