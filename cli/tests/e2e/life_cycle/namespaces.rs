use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Pod, Secret, Service};

use super::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario(no_pod_is_asked_for_in_a_namespace_that_is_going).only_in(Mode::Bulkhead),
        scenario(pods_go_first_and_conditions_say_what_remains),
        scenario(content_of_a_new_kind_is_not_missed),
        scenario(objects_that_wait_for_each_other_go_with_their_namespace),
        scenario(deeply_nested_content_goes_with_its_namespace),
    ]
}

/// Each as `type status reason: message`.
fn conditions(namespace: &Namespace) -> Vec<String> {
    let conditions = namespace.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let text = |text: &Option<String>| text.clone().unwrap_or_default();
    conditions
        .map(|it| format!("{} {} {}: {}", it.type_, it.status, text(&it.reason), text(&it.message)))
        .collect()
}

async fn pods_go_first_and_conditions_say_what_remains(cx: &Cx) -> Result<()> {
    let doomed = cx.another_namespace("doomed").await?;
    let name = doomed.namespace();
    doomed.create(service("web")).await?;
    doomed.create(replica_set("web", 1)).await?;
    doomed.create(pod("slow", "slow").with(held())).await?;
    doomed.create(config_map("settings").with(held())).await?;
    cx.delete::<Namespace>(name).await?;

    let mut expected = [
        "NamespaceDeletionDiscoveryFailure False ResourcesDiscovered: All resources successfully discovered",
        "NamespaceDeletionGroupVersionParsingFailure False ParsedGroupVersions: All legacy kube types successfully parsed",
        "NamespaceDeletionContentFailure False ContentDeleted: All content successfully deleted, may be waiting on finalization",
        "NamespaceContentRemaining False ContentRemoved: All content successfully removed",
        "NamespaceFinalizersRemaining False ContentHasNoFinalizers: All content-preserving finalizers finished",
    ];
    cx.wait_for(name, "has all five conditions", |namespace| conditions(namespace) == expected).await?;
    ensure!(
        is_deleting(&doomed.get::<Pod>("slow").await?)
            && !is_deleting(&doomed.get::<ConfigMap>("settings").await?)
    );

    let_go::<Pod>(&doomed, "slow").await?;
    expected[3] = "NamespaceContentRemaining True SomeResourcesRemain: Some resources are remaining: configmaps. has 1 resource instances";
    expected[4] = "NamespaceFinalizersRemaining True SomeFinalizersRemain: \
        Some content in the namespace has finalizers remaining: e2e.bulkhead.internal/hold in 1 resource instances";
    cx.wait_for(name, "names what remains", |namespace| conditions(namespace) == expected).await?;

    let_go::<ConfigMap>(&doomed, "settings").await?;
    cx.wait_until_gone::<Namespace>(name).await?;
    ensure!(doomed.list::<Pod>("").await?.is_empty() && doomed.list::<Service>("").await?.is_empty());
    Ok(())
}

async fn content_of_a_new_kind_is_not_missed(cx: &Cx) -> Result<()> {
    let doomed = cx.another_namespace("doomed").await?;
    let cat = doomed.create(Cats::define(cx).await?.named("tom")).await?;
    cx.delete::<Namespace>(doomed.namespace()).await?;
    cx.wait_until_gone::<Namespace>(doomed.namespace()).await?;
    ensure!(refused_with(&cx.call(&cx.path_of(&cat).await?, Action::Get).await) == Some(404));
    Ok(())
}

async fn objects_that_wait_for_each_other_go_with_their_namespace(cx: &Cx) -> Result<()> {
    let doomed = cx.another_namespace("doomed").await?;
    let secret = |name: &str| object::<Secret>(name, json!({}));
    let (a, b) = (doomed.create(secret("a")).await?, doomed.create(secret("b")).await?);
    // A pin holds each in foreground deletion until the two own each other. Any sooner, the ring would be broken.
    for (owner, pin) in [(&a, "pin-a"), (&b, "pin-b")] {
        doomed.create(secret(pin).with(held()).owned_by(&[reference(owner)])).await?;
        doomed.delete_with::<Secret>(&owner.name_any(), policy("Foreground")).await?;
        doomed.wait_for::<Secret>(pin, "is being deleted", is_deleting).await?;
    }
    for (name, owner) in [("a", &b), ("b", &a)] {
        doomed.merge::<Secret>(name, json!({"metadata": {"ownerReferences": [reference(owner)]}})).await?;
    }
    let_go::<Secret>(&doomed, "pin-a").await?;
    let_go::<Secret>(&doomed, "pin-b").await?;
    doomed.settle().await?;
    ensure!(names(&doomed.list::<Secret>("").await?) == ["a", "b"]);

    cx.delete::<Namespace>(doomed.namespace()).await?;
    cx.wait_until_gone::<Namespace>(doomed.namespace()).await
}

async fn deeply_nested_content_goes_with_its_namespace(cx: &Cx) -> Result<()> {
    let doomed = cx.another_namespace("doomed").await?;
    let mut cat = Cats::define(cx).await?.named("tom");
    let path = doomed.path_of(&doomed.create(cat.clone()).await?).await?;
    // The apiserver repeats this shape in `managedFields`. The reply is too deep for the test to read.
    cat["spec"] = (0..130).fold(json!("leaf"), |inner, _| json!({"deeper": inner}));
    bulkhead_testbed::api::write(cx.cluster().client(), &path, Action::MergePatch(&cat)).await?;

    cx.delete::<Namespace>(doomed.namespace()).await?;
    cx.wait_until_gone::<Namespace>(doomed.namespace()).await?;
    ensure!(refused_with(&cx.call(&path, Action::Get).await) == Some(404));
    Ok(())
}

async fn no_pod_is_asked_for_in_a_namespace_that_is_going(cx: &Cx) -> Result<()> {
    cx.create(replica_set("web", 3)).await?;
    cx.ready_pods("web", 3).await?;
    let before = cx.mark();
    cx.delete::<Namespace>(cx.namespace()).await?;
    cx.wait_until_gone::<Namespace>(cx.namespace()).await?;
    let mut creates = cx.writes_since(&before);
    creates.retain(|write| write.verb == Verb::Create && write.resource == "pods");
    ensure!(creates.is_empty(), "{creates:#?}");
    Ok(())
}
