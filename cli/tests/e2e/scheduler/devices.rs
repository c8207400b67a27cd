//! Pods with ResourceClaims. Each trial has a driver and a class of its own.

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::resource::v1::{DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice};

use super::trial::*;
use crate::harness::*;

checks![device_selectors, device_counts, shared_claims, claim_templates];

const NO_ROOM: &str = "cannot allocate all claims";

fn driver(trial: &Trial) -> String {
    format!("{}.example.com", trial.cx.namespace())
}

fn cel(expression: &str) -> Value {
    json!([{"cel": {"expression": expression}}])
}

fn opaque(trial: &Trial, text: &str) -> Value {
    json!({"opaque": {"driver": driver(trial), "parameters": {"from": text}}})
}

async fn add_class(trial: &Trial) -> Result<()> {
    let spec = json!({"selectors": cel(&format!("device.driver == '{}'", driver(trial))), "config": [opaque(trial, "class")]});
    trial.cx.create(object::<DeviceClass>(trial.cx.namespace(), json!({"spec": spec}))).await.map(drop)
}

/// Devices by their names and GiB.
async fn publish(trial: &Trial, pool: &str, reach: Value, devices: &[(&str, u32)]) -> Result<()> {
    let device = |(name, size): &(&str, u32)| {
        let attributes = json!({"model": {"string": name}, "firmware": {"version": format!("1.{size}.0")}});
        json!({"name": name, "attributes": attributes, "capacity": {"memory": {"value": format!("{size}Gi")}}})
    };
    let spec = json!({
        "driver": driver(trial), "pool": {"name": pool, "generation": 1, "resourceSliceCount": 1},
        "devices": devices.iter().map(device).collect::<Vec<_>>(),
    });
    trial
        .cx
        .create(object::<ResourceSlice>(&trial.cx.unique(pool), json!({"spec": spec.with(reach)})))
        .await
        .map(drop)
}

async fn publish_on(trial: &Trial, node: &str, devices: &[(&str, u32)]) -> Result<()> {
    publish(trial, node, json!({"nodeName": trial.cx.unique(node)}), devices).await
}

/// The requests are called `r0`, `r1` and so on.
fn wanting(trial: &Trial, requests: &[Value]) -> Value {
    let request = |(at, more): (usize, &Value)| json!({"name": format!("r{at}"), "exactly": json!({"deviceClassName": trial.cx.namespace()}).with(more.clone())});
    let requests: Vec<_> = requests.iter().enumerate().map(request).collect();
    json!({"spec": {"devices": {"requests": requests, "config": [opaque(trial, "claim")]}}})
}

/// Returns the spec of a pod that uses it.
async fn claim(trial: &Trial, name: &str, requests: &[Value]) -> Result<Value> {
    trial.cx.create(object::<ResourceClaim>(name, wanting(trial, requests))).await?;
    Ok(json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": name}]}))
}

async fn has_devices(trial: &Trial, name: &str, expected: &[(&str, &str, &str)]) -> Result<ResourceClaim> {
    let claim = trial.cx.get::<ResourceClaim>(name).await?;
    let result = |(request, pool, device): &(&str, &str, &str)| json!({"request": request, "driver": driver(trial), "pool": pool, "device": device});
    let results = field(&claim, "/status/allocation/devices/results");
    ensure!(results == json!(expected.iter().map(result).collect::<Vec<_>>()), "{name} has {results}");
    ensure!(claim.finalizers() == ["resource.kubernetes.io/delete-protection"]);
    Ok(claim)
}

async fn device_selectors(trial: &Trial) -> Result<()> {
    trial.nodes([("a", json!({})), ("b", json!({}))]).await?;
    publish_on(trial, "a", &[("small", 8)]).await?;
    publish_on(trial, "b", &[("large", 40), ("medium", 16)]).await?;
    let own = driver(trial);
    let large = format!(
        "device.capacity['{own}'].memory.isGreaterThan(quantity('32Gi')) && !('x' in device.attributes['absent.io']) \
         && cel.bind(it, device.attributes['{own}'], it.model.matches('^l') && it.firmware.isGreaterThan(semver('1.9.0')))"
    );
    // The first request must leave the first device to the second.
    let pair = claim(trial, "pair", &[json!({}), json!({"selectors": cel(&large)})]).await?;
    trial.refuses("pair", pair, &format!("device class {} does not exist", trial.cx.namespace())).await?;
    add_class(trial).await?;
    trial.lands("pair", "b").await?;
    let pair = has_devices(trial, "pair", &[("r0", "b", "medium"), ("r1", "b", "large")]).await?;
    let by_name = json!([{"key": "metadata.name", "operator": "In", "values": [trial.cx.unique("b")]}]);
    ensure!(
        field(&pair, "/status/allocation/nodeSelector")
            == json!({"nodeSelectorTerms": [{"matchFields": by_name}]})
    );
    let config = field(&pair, "/status/allocation/devices/config");
    let entries = config.as_array().context("there is no config")?.iter();
    let mut sources: Vec<_> =
        entries.map(|it| json!([it["source"], it["opaque"]["parameters"]["from"]])).collect();
    sources.dedup();
    ensure!(json!(sources) == json!([["FromClass", "class"], ["FromClaim", "claim"]]), "{config}");

    let typo = json!({"selectors": cel(&format!("device.attributes['{own}'].modell == 'small'"))});
    trial.pod("typo", claim(trial, "typo", &[typo]).await?).await?;
    let is_an_error = |pod: &Pod| {
        condition(pod, "PodScheduled")
            .is_some_and(|it| it.reason == "SchedulerError" && it.message.contains("modell"))
    };
    trial.cx.wait_for("typo", "reports the selector's error", is_an_error).await?;
    trial.remove("typo").await
}

async fn device_counts(trial: &Trial) -> Result<()> {
    add_class(trial).await?;
    trial.nodes([("a", json!({}))]).await?;
    publish_on(trial, "a", &[("x", 1), ("y", 1), ("z", 1)]).await?;
    trial.places("two", claim(trial, "two", &[json!({"count": 2})]).await?, "a").await?;
    has_devices(trial, "two", &[("r0", "a", "x"), ("r0", "a", "y")]).await?;
    trial.refuses("more", claim(trial, "more", &[json!({"count": 2})]).await?, NO_ROOM).await?;
    trial.remove("more").await?;
    trial.refuses("all", claim(trial, "all", &[json!({"allocationMode": "All"})]).await?, NO_ROOM).await?;
    trial.remove("two").await?;
    trial.lands("all", "a").await?;
    has_devices(trial, "all", &[("r0", "a", "x"), ("r0", "a", "y"), ("r0", "a", "z")]).await.map(drop)
}

async fn shared_claims(trial: &Trial) -> Result<()> {
    add_class(trial).await?;
    let in_rack = || with_labels(json!({"rack": trial.cx.namespace()}));
    trial.nodes([("a", json!({})), ("b", in_rack()), ("c", in_rack())]).await?;
    let rack = json!({"key": "rack", "operator": "In", "values": [trial.cx.namespace()]});
    let selector = json!({"nodeSelectorTerms": [{"matchExpressions": [rack]}]});
    publish(trial, "rack", json!({"nodeSelector": selector}), &[("fabric", 1)]).await?;
    let using = claim(trial, "fabric", &[json!({})]).await?;
    let on = |node| using.clone().with(json!({"nodeSelector": {HOST: trial.cx.unique(node)}}));
    tokio::try_join!(trial.places("one", on("b"), "b"), trial.places("two", on("c"), "c"))?;
    let claim = has_devices(trial, "fabric", &[("r0", "rack", "fabric")]).await?;
    ensure!(field(&claim, "/status/allocation/nodeSelector") == selector);
    ensure!(field(&claim, "/status/reservedFor").as_array().map(Vec::len) == Some(2));
    trial.refuses("far", on("a"), "resourceclaim not available on the node").await.map(drop)
}

async fn claim_templates(trial: &Trial) -> Result<()> {
    add_class(trial).await?;
    trial.nodes([("a", json!({}))]).await?;
    publish_on(trial, "a", &[("x", 1), ("y", 1)]).await?;
    let using = json!({"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]});
    for name in ["one", "two", "three"] {
        trial.pod(name, using.clone()).await?;
    }
    trial
        .cx
        .create(object::<ResourceClaimTemplate>("gpu", json!({"spec": wanting(trial, &[json!({})])})))
        .await?;
    eventually("each device is given out once", async || {
        let (claims, mut verdicts) = (trial.cx.list::<ResourceClaim>("").await?, Vec::new());
        let mut devices: Vec<_> = claims
            .iter()
            .map(|it| field(it, "/status/allocation/devices/results/0/device").to_string())
            .collect();
        devices.sort();
        for name in ["one", "two", "three"] {
            verdicts.extend(trial.verdict(name).await?.err());
        }
        ensure!(devices == ["\"x\"", "\"y\"", "null"], "{devices:?}");
        ensure!(verdicts.len() == 1 && verdicts[0].contains(NO_ROOM), "{verdicts:?}");
        Ok(())
    })
    .await
}
