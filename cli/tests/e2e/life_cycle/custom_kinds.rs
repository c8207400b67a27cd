use k8s_openapi::api::core::v1::{ConfigMap, ResourceQuota};

use super::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![scenario(are_collected_and_counted_as_they_come_and_go)]
}

/// All in one, since stock takes up to 30 s to notice a kind.
async fn are_collected_and_counted_as_they_come_and_go(cx: &Cx) -> Result<()> {
    let cats = Cats::define(cx).await?;
    let basket = cx.create(config_map("basket")).await?;
    cx.create(cats.named("kitten").owned_by(&[reference(&basket)])).await?;
    let mut paths = Vec::new();
    for name in ["background", "orphan", "last"] {
        let cat = cx.create(cats.named(name)).await?;
        cx.create(config_map(name).owned_by(&[reference(&cat)])).await?;
        paths.push(cx.path_of(&cat).await?);
    }
    cx.delete::<ConfigMap>("basket").await?;
    cx.call(&paths[0], Action::Delete(&policy("Background"))).await?;
    cx.call(&paths[1], Action::Delete(&policy("Orphan"))).await?;

    cx.wait_until_gone::<ConfigMap>("background").await?;
    let only_last = async || {
        let list = cx.call(paths[2].trim_end_matches("/last"), Action::Get).await?;
        ensure!(list["items"].as_array().is_some_and(|cats| cats.len() == 1), "{list}");
        Ok(())
    };
    eventually("only the last cat is left", only_last).await?;
    ensure!(cx.get::<ConfigMap>("orphan").await?.owner_references().is_empty());
    eventually("a quota counts the last cat", async || {
        // Stock does not go back to a quota that it met before the kind, so each try makes a new one.
        let spec = json!({"hard": {cats.count_name(): "9"}});
        let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"generateName": "cats-"}, "spec": spec});
        let name = field(&cx.create(quota).await?, "/metadata/name");
        let counted = cx.wait_for_status::<ResourceQuota>(name.as_str().unwrap(), spec).await?;
        ensure!(field(&counted, "/status/used") == json!({cats.count_name(): "1"}), "{:?}", counted.status);
        Ok(())
    })
    .await?;

    cx.call(&cats.definition_path(), Action::Delete(&json!({}))).await?;
    cx.wait_until_gone::<ConfigMap>("last").await
}
