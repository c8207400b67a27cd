//! FlexVolumes, with a script as the driver.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use k8s_openapi::api::core::v1::Node;

use super::*;

pub fn scenarios() -> Vec<Scenario> {
    // After a move, a device that is in transit waits two minutes for the last owner's call to end.
    vec![scenario(a_script_attaches_and_detaches).slow().not_in(Mode::Moving)]
}

const SCRIPT: &str = r#"#!/bin/sh
case $1 in
init) echo '{"status": "Success"}' ;;
attach) echo "$@" >>LOG; echo '{"status": "Success", "device": "/dev/sdx"}' ;;
detach) echo "$@" >>LOG; echo '{"status": "Success"}' ;;
*) echo '{"status": "Not supported"}'; exit 1 ;;
esac
"#;

/// Returns the log of its calls.
fn install_driver(cx: &Cx) -> Result<PathBuf> {
    let [staging, log] = ["driver", "calls"].map(|name| cx.cluster().scratch().join(cx.unique(name)));
    std::fs::create_dir(&staging)?;
    std::fs::write(staging.join("disk"), SCRIPT.replace("LOG", &log.display().to_string()))?;
    std::fs::set_permissions(staging.join("disk"), std::fs::Permissions::from_mode(0o755))?;
    let dir = cx.cluster().flex_drivers();
    std::fs::create_dir_all(&dir)?;
    std::fs::rename(staging, dir.join(format!("{}~disk", cx.namespace())))?;
    Ok(log)
}

async fn a_script_attaches_and_detaches(cx: &Cx) -> Result<()> {
    let (log, driver) = (install_driver(cx)?, format!("{}/disk", cx.namespace()));
    let source =
        json!({"csi": null, "flexVolume": {"driver": driver, "fsType": "ext4", "options": {"lun": "7"}}});
    let name = bind(cx, volume(cx, "disk", "1Gi").spec(source), claim(cx, "data")).await?;
    let (first, second) = (cx.add_node(NodeSpec::new("a")).await?, cx.add_node(NodeSpec::new("b")).await?);
    let device = format!("{driver}/{name}");
    let listed = json!([{"name": device, "devicePath": "/dev/sdx"}]);
    let lists_it = |node: &Node| field(node, "/status/volumesAttached") == listed;

    let pod = cx.create(user("one", "data").spec(json!({"nodeName": first}))).await?;
    cx.wait_for(&first, "lists the volume", lists_it).await?;
    cx.wait_for_event(&pod, "SuccessfulAttachVolume").await?;
    cx.patch_status::<Node>(&first, json!({"volumesInUse": [device]})).await?;
    let rival = cx.create(user("two", "data").spec(json!({"nodeName": second}))).await?;
    cx.wait_for_event(&rival, "FailedAttachVolume").await?;
    cx.delete::<Pod>("one").await?;
    cx.wait_until_gone::<Pod>("one").await?;
    cx.stays("a mounted volume stays", async || {
        ensure!(lists_it(&cx.get(&first).await?));
        Ok(())
    })
    .await?;

    cx.patch_status::<Node>(&first, json!({"volumesInUse": null})).await?;
    cx.wait_for(&second, "lists the volume", lists_it).await?;
    ensure!(!lists_it(&cx.get(&first).await?));
    let options = format!(
        r#"{{"kubernetes.io/fsType":"ext4","kubernetes.io/pvOrVolumeName":"{name}","kubernetes.io/readwrite":"rw","lun":"7"}}"#
    );
    let log = std::fs::read_to_string(log)?;
    // Drivers must bear being asked twice.
    let mut calls: Vec<_> = log.lines().collect();
    calls.dedup();
    let expected = [
        format!("attach {options} {first}"),
        format!("detach {name} {first}"),
        format!("attach {options} {second}"),
    ];
    ensure!(calls == expected, "{log}");
    Ok(())
}
