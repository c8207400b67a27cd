//! What users make by hand.

use k8s_openapi::api::core::v1::{Endpoints, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;

use super::listing::*;
use crate::harness::*;

pub fn without_selector(name: &str) -> Service {
    service(name).spec(json!({"selector": null}))
}

pub fn hand_made(name: &str) -> Endpoints {
    let subset = json!({
        "addresses": [{"ip": "192.0.2.1", "hostname": "one"}, {"ip": "2001:db8::1"}],
        "notReadyAddresses": [{"ip": "192.0.2.2"}],
        "ports": [{"name": "http", "port": 80}],
    });
    object(
        name,
        json!({"metadata": {"labels": {"team": "a"}, "annotations": {"note": "x"}}, "subsets": [subset]}),
    )
}

pub const MIRRORED: &[&str] = &["192.0.2.1 ready http:80", "192.0.2.2 http:80", "2001:db8::1 ready http:80"];

pub async fn hand_made_endpoints_are_mirrored(cx: &Cx) -> Result<()> {
    let endpoints = cx.create(hand_made("db")).await?;
    cx.create(without_selector("db")).await?;
    let slices = slices_list(cx, "db", MIRRORED).await?;
    let labels = json!({
        "team": "a",
        "kubernetes.io/service-name": "db",
        "endpointslice.kubernetes.io/managed-by": "endpointslicemirroring-controller.k8s.io",
    });
    for slice in &slices {
        ensure!(json!(slice.labels()) == labels && json!(slice.annotations()) == json!({"note": "x"}));
        ensure!(slice.owner_references().iter().map(|owner| &owner.uid).eq(&endpoints.uid()));
    }
    cx.delete::<EndpointSlice>(&slices[0].name_any()).await?;
    slices_list(cx, "db", MIRRORED).await?;

    let skip = |value| json!({"metadata": {"labels": {"endpointslice.kubernetes.io/skip-mirror": value}}});
    cx.patch::<Endpoints>("db", skip("true")).await?;
    slices_list(cx, "db", &[]).await?;

    let many: Vec<_> = (0..1001).map(|n| json!({"ip": format!("198.18.{}.{}", n / 250, n % 250)})).collect();
    let subsets = json!({"subsets": [{"addresses": many, "ports": [{"port": 81}]}]});
    cx.merge::<Endpoints>("db", skip("false").with(subsets)).await?;
    let are_full = |slices: &[EndpointSlice]| slices.len() == 1 && members(slices).len() == 1000;
    cx.wait_for_all(&of_service("db"), "are one, and full", are_full).await?;
    let event = cx.wait_for_event(&endpoints, "TooManyAddressesToMirror").await?;
    ensure!(field(&event, "/source/component") == "endpoint-slice-mirroring-controller");
    ensure!(event.message.unwrap().ends_with("per Endpoints subset. 1 addresses were skipped"));

    cx.delete::<Endpoints>("db").await?;
    slices_list(cx, "db", &[]).await.map(drop)
}

pub async fn hand_made_objects_are_left_alone(cx: &Cx) -> Result<()> {
    let slice = |name: &str, ip: &str, port: i32| {
        let labels =
            json!({"kubernetes.io/service-name": "db", "endpointslice.kubernetes.io/managed-by": "hand"});
        let (endpoints, ports) = (json!([{"addresses": [ip]}]), json!([{"name": name, "port": port}]));
        let fields = json!({"addressType": "IPv4", "endpoints": endpoints, "ports": ports});
        object::<EndpointSlice>(name, fields).with(json!({"metadata": {"labels": labels}}))
    };
    let alias = json!({"type": "ExternalName", "externalName": "example.com"});
    cx.create(pod("a", "alias")).await?;
    cx.ready_pods("alias", 1).await?;
    cx.causes_no_writes(async || {
        cx.create(service("alias").spec(alias)).await?;
        cx.create(without_selector("db")).await?;
        for slice in
            [slice("one", "192.0.2.1", 80), slice("two", "192.0.2.1", 81), slice("three", "192.0.2.2", 82)]
        {
            cx.create(slice).await?;
        }
        cx.create(hand_made("no-service")).await?;
        cx.patch::<Endpoints>("no-service", json!({"metadata": {"labels": {"team": "b"}}})).await
    })
    .await?;
    cx.delete::<Endpoints>("no-service").await?;
    slices_list(cx, "db", &["192.0.2.1 one:80", "192.0.2.1 two:81", "192.0.2.2 three:82"]).await.map(drop)
}
