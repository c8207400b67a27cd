//! Endpoints, EndpointSlices and mirroring.

mod faults;
mod listing;
mod mirroring;
mod topology;

use k8s_openapi::api::core::v1::{Endpoints, Pod, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;

use self::listing::*;
use crate::harness::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario(addresses_follow_pods_down_to_none),
        scenario(each_pod_is_listed_under_the_ports_it_serves),
        scenario(a_headless_dual_stack_service_names_its_hosts),
        scenario(labels_are_copied_and_damage_is_repaired),
        scenario(every_new_service_gets_its_endpoints),
        scenario(mirroring::hand_made_endpoints_are_mirrored),
        scenario(mirroring::hand_made_objects_are_left_alone),
        scenario(topology::traffic_distribution_hints_at_zones_and_nodes),
        scenario(topology::endpoints_follow_their_nodes).ours(),
        scenario(topology::auto_mode_lends_endpoints_to_other_zones).exclusive(),
        scenario(faults::a_quick_readiness_flip_is_not_lost).exclusive(),
        scenario(faults::a_write_that_changes_nothing_neither_wedges_nor_repeats),
        scenario(faults::a_recreated_service_gets_its_own_slices).exclusive(),
        scenario(faults::refused_writes_are_reported_and_retried),
        own_cluster(faults::neither_engine_rewrites_what_the_other_wrote).patient(),
    ]
}

/// A pod whose port `http` has this number.
fn pod_serving(name: &str, app: &str, port: i32) -> Pod {
    pod(name, app).container(json!({"ports": [{"name": "http", "containerPort": port}]}))
}

fn service_by_port_name(name: &str) -> Service {
    service(name).spec(json!({"ports": [{"name": "http", "port": 80, "targetPort": "http"}]}))
}

async fn addresses_follow_pods_down_to_none(cx: &Cx) -> Result<()> {
    const TRIGGER_TIME: &str = "endpoints.kubernetes.io/last-change-trigger-time";
    let web = cx.create(service("web")).await?;
    let endpoints = endpoints_list(cx, "web", &[]).await?;
    ensure!(endpoints.annotations()[TRIGGER_TIME] == field(&web, "/metadata/creationTimestamp"));
    let placeholder = slices_list(cx, "web", &["none"]).await?.remove(0);
    ensure!(placeholder.metadata.generate_name.as_deref() == Some("web-"));
    ensure!(placeholder.owner_references().iter().map(|owner| &owner.uid).eq(&web.uid()));

    let a = cx.create(pod("a", "web").steer(Steer::HoldTermination)).await?;
    let b =
        cx.create(pod("b", "web").spec(json!({"restartPolicy": "Never"})).steer(Steer::NeverReady)).await?;
    cx.create(pod("other", "db")).await?;
    endpoints_list(cx, "web", &["a ready http:8080", "b unready http:8080"]).await?;
    let slices = slices_list(cx, "web", &["a ready serving http:8080", "b http:8080"]).await?;
    ensure!(uids(&slices) == uids(&[placeholder]), "the placeholder was not reused");
    for endpoint in members(&slices) {
        let pod: Pod = cx.get(&endpoint.target_ref.unwrap().name.unwrap()).await?;
        ensure!(json!(endpoint.addresses) == json!([field(&pod, "/status/podIP")]));
        ensure!(json!(endpoint.node_name) == field(&pod, "/spec/nodeName"));
    }
    let touch = json!({"metadata": {"annotations": {"note": "x"}, "labels": {"extra": "x"}}});
    cx.causes_no_writes(async || cx.patch::<Pod>("a", touch).await).await?;

    cx.delete::<Pod>("a").await?;
    endpoints_list(cx, "web", &["b unready http:8080"]).await?;
    slices_list(cx, "web", &["a serving terminating http:8080", "b http:8080"]).await?;
    // In this order, since an unready pod's end does not wake stock's Endpoints controller.
    cx.kubelets().finish(&b, 0).await?;
    cx.kubelets().release(&a).await?;
    endpoints_list(cx, "web", &[]).await?;
    slices_list(cx, "web", &["none"]).await?;

    cx.delete::<Service>("web").await?;
    cx.wait_until_gone::<Endpoints>("web").await
}

fn service_with_three_ports(name: &str) -> Service {
    service(name).spec(json!({"ports": [
        {"name": "http", "port": 80, "targetPort": "http", "appProtocol": "kubernetes.io/h2c"},
        {"name": "admin", "port": 81, "targetPort": "admin"},
        {"name": "dns", "port": 53, "protocol": "UDP"},
    ]}))
}

fn pod_with_admin_sidecar(name: &str, app: &str) -> Pod {
    let ports = json!([{"name": "admin", "containerPort": 9000}]);
    let sidecar = json!({"name": "proxy", "image": "proxy:v1", "restartPolicy": "Always", "ports": ports});
    pod(name, app).spec(json!({"initContainers": [sidecar]}))
}

async fn each_pod_is_listed_under_the_ports_it_serves(cx: &Cx) -> Result<()> {
    cx.create(service_with_three_ports("web")).await?;
    cx.create(pod_with_admin_sidecar("a", "web")).await?;
    cx.create(pod_serving("b", "web", 8081)).await?;
    let expected = ["a ready admin:9000 http:8080", "a ready dns:53", "b ready dns:53", "b ready http:8081"];
    let endpoints = endpoints_list(cx, "web", &expected).await?;
    let slices = slices_list(
        cx,
        "web",
        &["a ready serving admin:9000 dns:53 http:8080", "b ready serving http:8081 dns:53"],
    )
    .await?;
    for ports in [field(&endpoints, "/subsets"), field(&slices[0], "/ports")] {
        ensure!(ports.to_string().contains(r#""appProtocol":"kubernetes.io/h2c""#), "{ports}");
    }

    cx.merge::<Service>("web", json!({"spec": {"ports": [{"port": 80, "targetPort": 7000}]}})).await?;
    endpoints_list(cx, "web", &["a ready :7000", "b ready :7000"]).await?;
    let slices = slices_list(cx, "web", &["a ready serving :7000", "b ready serving :7000"]).await?;
    ensure!(slices.len() == 1 && field(&slices[0], "/ports/0/name") == "");
    Ok(())
}

fn headless_dual_stack(name: &str) -> Service {
    service(name).spec(json!({
        "clusterIP": "None",
        "ports": null,
        "ipFamilyPolicy": "RequireDualStack",
        "ipFamilies": ["IPv6", "IPv4"],
        "publishNotReadyAddresses": true,
    }))
}

async fn a_headless_dual_stack_service_names_its_hosts(cx: &Cx) -> Result<()> {
    cx.create(headless_dual_stack("db")).await?;
    let host = json!({"hostname": "first", "subdomain": "db"});
    cx.create(pod("a", "db").spec(host).steer(Steer::NeverReady)).await?;
    let endpoints = endpoints_list(cx, "db", &["a ready"]).await?;
    let slices = slices_list(cx, "db", &["a ready", "a ready"]).await?;
    let ips = field(&cx.get::<Pod>("a").await?, "/status/podIPs");

    let address = field(&endpoints, "/subsets/0/addresses/0");
    ensure!(address["ip"] == ips[1]["ip"] && address["hostname"] == "first", "{address}");
    ensure!(endpoints.labels().contains_key("service.kubernetes.io/headless"));
    for (family, ip) in [("IPv4", &ips[0]["ip"]), ("IPv6", &ips[1]["ip"])] {
        let slice = slices.iter().find(|slice| slice.address_type == family).context(family)?;
        ensure!(field(slice, "/endpoints/0/addresses") == json!([ip]));
        ensure!(field(slice, "/endpoints/0/hostname") == "first");
        ensure!(slice.labels().contains_key("service.kubernetes.io/headless"));
    }

    let single_stack = json!({"ipFamilyPolicy": "SingleStack", "ipFamilies": ["IPv6"]});
    cx.merge::<Service>("db", json!({"spec": single_stack})).await?;
    ensure!(slices_list(cx, "db", &["a ready"]).await?[0].address_type == "IPv6");
    Ok(())
}

async fn labels_are_copied_and_damage_is_repaired(cx: &Cx) -> Result<()> {
    const LISTED: &[&str] = &["a ready serving http:8080"];
    cx.create(service("web").with(json!({"metadata": {"labels": {"old": "1"}}}))).await?;
    cx.create(pod("a", "web")).await?;
    endpoints_list(cx, "web", &["a ready http:8080"]).await?;
    let slice = slices_list(cx, "web", LISTED).await?[0].name_any();

    cx.patch::<Endpoints>("web", json!({"metadata": {"annotations": {"theirs": "kept"}}})).await?;
    cx.patch::<Service>("web", json!({"metadata": {"labels": {"old": null, "new": "2"}}})).await?;
    let labels = json!({"new": "2", "endpoints.kubernetes.io/managed-by": "endpoint-controller"});
    let endpoints =
        cx.wait_for::<Endpoints>("web", "is relabelled", |it| json!(it.labels()) == labels).await?;
    ensure!(endpoints.annotations().contains_key("theirs"));
    let labels = json!({
        "new": "2",
        "kubernetes.io/service-name": "web",
        "endpointslice.kubernetes.io/managed-by": "endpointslice-controller.k8s.io",
    });
    cx.wait_for::<EndpointSlice>(&slice, "is relabelled", |it| json!(it.labels()) == labels).await?;

    cx.merge::<EndpointSlice>(&slice, json!({"endpoints": [{"addresses": ["192.0.2.1"]}]})).await?;
    slices_list(cx, "web", LISTED).await?;
    cx.delete::<EndpointSlice>(&slice).await?;
    cx.delete::<Endpoints>("web").await?;
    slices_list(cx, "web", LISTED).await?;
    endpoints_list(cx, "web", &["a ready http:8080"]).await.map(drop)
}

async fn every_new_service_gets_its_endpoints(cx: &Cx) -> Result<()> {
    cx.create(pod("a", "web")).await?;
    let names: Vec<_> = (0..10).map(|number| format!("web-{number}")).collect();
    for name in &names {
        cx.create(service(name).spec(json!({"selector": {"app": "web"}}))).await?;
    }
    for name in &names {
        endpoints_list(cx, name, &["a ready http:8080"]).await?;
        slices_list(cx, name, &["a ready serving http:8080"]).await?;
    }
    Ok(())
}
