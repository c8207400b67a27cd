//! Aggregated roles, ServiceCIDRs, admission policies and ResourceClaims.

use k8s_openapi::api::admissionregistration::v1::ValidatingAdmissionPolicy;
use k8s_openapi::api::core::v1::{Pod, Service};
use k8s_openapi::api::networking::v1::ServiceCIDR;
use k8s_openapi::api::rbac::v1::ClusterRole;
use k8s_openapi::api::resource::v1::{ResourceClaim, ResourceClaimTemplate};

use crate::harness::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario(an_aggregated_role_follows_its_parts),
        scenario(a_role_with_nothing_to_aggregate_keeps_only_hand_written_rules),
        scenario(a_service_cidr_stays_while_a_service_needs_it).slow().since(33),
        scenario(a_policy_is_type_checked),
        scenario(a_pod_gets_a_resource_claim_and_gives_it_back).since(34),
    ]
}

async fn an_aggregated_role_follows_its_parts(cx: &Cx) -> Result<()> {
    let (whole, labels) = (cx.unique("whole"), json!({"part-of": cx.namespace()}));
    let rule = |verb: &str| json!({"apiGroups": [""], "resources": ["secrets"], "verbs": [verb]});
    cx.create(object::<ClusterRole>(
        &whole,
        json!({"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": labels}]}}),
    ))
    .await?;
    for (name, rules) in [("b", [rule("list"), rule("get")]), ("a", [rule("get"), rule("delete")])] {
        cx.create(object::<ClusterRole>(
            &cx.unique(name),
            json!({"metadata": {"labels": labels}, "rules": rules}),
        ))
        .await?;
    }
    cx.wait_for(&whole, "has each rule once", |role: &ClusterRole| {
        json!(role.rules) == json!([rule("get"), rule("delete"), rule("list")])
    })
    .await?;
    cx.delete::<ClusterRole>(&cx.unique("a")).await?;
    cx.wait_for(&whole, "has lost a part", |role: &ClusterRole| {
        json!(role.rules) == json!([rule("list"), rule("get")])
    })
    .await
    .map(drop)
}

async fn a_role_with_nothing_to_aggregate_keeps_only_hand_written_rules(cx: &Cx) -> Result<()> {
    let (whole, part, labels) = (cx.unique("whole"), cx.unique("part"), json!({"part-of": cx.namespace()}));
    let rules = |verb: &str| json!([{"apiGroups": [""], "resources": ["secrets"], "verbs": [verb]}]);
    let aggregation = json!({"clusterRoleSelectors": [{"matchLabels": labels}]});
    cx.create(object::<ClusterRole>(&whole, json!({"aggregationRule": aggregation, "rules": rules("get")})))
        .await?;
    cx.stays("the rules are there", async || {
        ensure!(json!(cx.get::<ClusterRole>(&whole).await?.rules) == rules("get"));
        Ok(())
    })
    .await?;

    cx.create(object::<ClusterRole>(&part, json!({"metadata": {"labels": labels}, "rules": rules("list")})))
        .await?;
    cx.wait_for(&whole, "has its part's rules", |role: &ClusterRole| json!(role.rules) == rules("list"))
        .await?;
    cx.delete::<ClusterRole>(&part).await?;
    let is_empty = |role: &ClusterRole| role.rules.as_ref().is_none_or(Vec::is_empty);
    cx.wait_for(&whole, "grants nothing", is_empty).await.map(drop)
}

async fn a_service_cidr_stays_while_a_service_needs_it(cx: &Cx) -> Result<()> {
    // Other scenarios' Services could be given addresses in a larger range. This one has two.
    let name = cx
        .create(object::<ServiceCIDR>(cx.namespace(), json!({"spec": {"cidrs": ["fd00:10:97::/127"]}})))
        .await?
        .name_any();
    cx.wait_for_condition::<ServiceCIDR>(&name, "Ready", "True").await?;
    let service = service("web").spec(json!({"clusterIP": "fd00:10:97::1"}));
    eventually("the range is in use", async || cx.create(service.clone()).await).await?;
    cx.delete::<ServiceCIDR>(&name).await?;
    let held = cx.wait_for_condition::<ServiceCIDR>(&name, "Ready", "False").await?;
    ensure!(condition(&held, "Ready").unwrap().reason == "Terminating");
    cx.delete::<Service>("web").await?;
    cx.wait_until_gone::<ServiceCIDR>(&name).await
}

async fn a_policy_is_type_checked(cx: &Cx) -> Result<()> {
    let cases = [
        ("object.spec.replicas < 5.5 && object.metadata.namespace != params.data.space", None),
        ("object.spec.replicaz < 5", Some("<input>:1:12: undefined field 'replicaz'")),
        (
            "object.spec.replicas > '1'",
            Some("<input>:1:22: found no matching overload for '_>_' applied to '(int, string)'"),
        ),
        (
            "variables.containers.all(it, it.image.startsWith('a') && it.ports.all(port, port.hostPort == 0))",
            None,
        ),
        ("variables.containers.exists(it, has(it.images))", None),
        ("object.spec.template.spec.containers.exists(it, has(it.images))", Some("undefined field 'images'")),
        ("object.?spec.?paused.orValue(false) || 'a' in object.metadata.labels", None),
        ("params.date.space == ''", Some("undefined field 'date'")),
        ("object.spec.replicas == 1.0", Some("applied to '(int, double)'")),
    ];
    let rule = json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["deployments"]});
    let mut spec = json!({
        "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
        "matchConstraints": {"resourceRules": [rule]},
        "variables": [{"name": "containers", "expression": "object.spec.template.spec.containers"}],
        "validations": cases.map(|(expression, _)| json!({"expression": expression})),
    });
    let name = cx.namespace();
    cx.create(object::<ValidatingAdmissionPolicy>(name, json!({"spec": spec}))).await?;
    let policy =
        cx.wait_for_status::<ValidatingAdmissionPolicy>(name, json!({"observedGeneration": 1})).await?;
    let warnings = field(&policy, "/status/typeChecking/expressionWarnings");
    for (at, (expression, expected)) in cases.into_iter().enumerate() {
        let found = warnings
            .as_array()
            .into_iter()
            .flatten()
            .find(|it| it["fieldRef"] == format!("spec.validations[{at}].expression"));
        let found = found.and_then(|it| it["warning"].as_str());
        let says = |(found, expected): (&str, &str)| {
            found.starts_with("apps/v1, Kind=Deployment: ") && found.contains(expected)
        };
        ensure!(found == expected || found.zip(expected).is_some_and(says), "{expression}: {found:?}");
    }

    let clean = cx.unique("clean");
    spec["validations"] = json!([{"expression": cases[0].0}]);
    cx.create(object::<ValidatingAdmissionPolicy>(&clean, json!({"spec": spec}))).await?;
    let policy =
        cx.wait_for_status::<ValidatingAdmissionPolicy>(&clean, json!({"observedGeneration": 1})).await?;
    ensure!(field(&policy, "/status/typeChecking") == json!({}));
    Ok(())
}

async fn a_pod_gets_a_resource_claim_and_gives_it_back(cx: &Cx) -> Result<()> {
    let wish = json!({"nodeName": "node-0001", "restartPolicy": "Never", "resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "one"}]});
    let pod = cx.create(pod("web", "web").spec(wish)).await?;
    cx.wait_for_event(&pod, "FailedResourceClaimCreation").await?;
    let template = json!({"spec": {"spec": {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]}}}});
    cx.create(object::<ResourceClaimTemplate>("one", template)).await?;
    let recorded = |pod: &Pod| field(pod, "/status/resourceClaimStatuses/0/resourceClaimName");
    let name = recorded(&cx.wait_for("web", "names its claim", |pod| recorded(pod).is_string()).await?);
    let name = name.as_str().unwrap();
    ensure!(name.starts_with("web-gpu-"));

    cx.merge::<ResourceClaim>(
        name,
        json!({"metadata": {"finalizers": ["resource.kubernetes.io/delete-protection"]}}),
    )
    .await?;
    let result = json!({"request": "gpu", "driver": "gpu.example.com", "pool": "a", "device": "a"});
    cx.patch_status::<ResourceClaim>(name, json!({"allocation": {"devices": {"results": [result]}}})).await?;
    // Stock looks at reservations only when the pod changes.
    cx.patch::<Pod>("web", json!({"metadata": {"labels": {"allocated": "yes"}}})).await?;
    cx.wait_for(name, "is reserved", |claim: &ResourceClaim| {
        field(claim, "/status/reservedFor/0/name") == "web"
    })
    .await?;
    cx.kubelets().finish(&pod, 0).await?;
    cx.wait_until_gone::<ResourceClaim>(name).await
}
