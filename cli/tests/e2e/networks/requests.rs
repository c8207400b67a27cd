use bulkhead_testbed::api;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::{ConfigMap, PodTemplate};

use super::*;

/// An owner is let go only after every kind in its namespace has been listed anew.
pub async fn a_throttled_list_keeps_its_pages(cx: &Cx) -> Result<()> {
    let path = cx.path::<PodTemplate>("");
    let create = async |serial: usize| {
        let object = json!({"metadata": {"name": format!("t{serial}")}, "template": template("t")});
        cx.call(path.trim_end_matches('/'), Action::Create(&object)).await.map(drop)
    };
    stream::iter(0..501).map(create).buffer_unordered(4).try_collect::<()>().await?;
    let pages = |later| Calls::of(Verb::List, "podtemplates").continuing(later);
    let first_pages = cx.inject(pages(false), Effect::Delay(Duration::ZERO))?;
    let later_pages = cx.inject(pages(true), Effect::Delay(Duration::ZERO))?;
    let throttled = cx.inject(pages(true).times(3), Effect::Fail(429))?;

    cx.create(config_map("owner")).await?;
    cx.delete_with::<ConfigMap>("owner", json!({"propagationPolicy": "Orphan"})).await?;
    cx.wait_until_gone::<ConfigMap>("owner").await?;
    eventually("each list was begun once", async || {
        ensure!(throttled.hits() == 3 && later_pages.hits() == first_pages.hits() + 3);
        Ok(())
    })
    .await
}

pub async fn replaced_certificates_and_tokens_are_picked_up(cx: &Cx) -> Result<()> {
    let (cluster, name) = (cx.cluster(), cx.unique("client"));
    let file = |ending: &str| cluster.pki.file(&format!("{name}.{ending}"));
    let connect = async |ending: &str, user: Value| {
        let server =
            json!({"server": cluster.apiserver.url(), "certificate-authority": cluster.pki.file("ca.crt")});
        let kubeconfig = json!({
            "clusters": [{"name": "a", "cluster": server}],
            "users": [{"name": "a", "user": user}],
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "current-context": "a",
        });
        std::fs::write(file(ending), kubeconfig.to_string())?;
        anyhow::Ok(bulkhead_serve::cluster::connect(Some(file(ending).as_ref()), None).await?)
    };
    let becomes = async |client: &kube::Client, user: &str| {
        eventually(&format!("the client is {user}"), async || {
            let path = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
            let review = api::call(client, path, Action::Create(&json!({}))).await?;
            ensure!(
                review["status"]["userInfo"]["username"].as_str().is_some_and(|name| name.ends_with(user)),
                "{review}"
            );
            Ok(())
        })
        .await
    };

    cluster.pki.issue_client(&name, "alice")?;
    let client =
        connect("with-key", json!({"client-certificate": file("crt"), "client-key": file("key")})).await?;
    becomes(&client, "alice").await?;
    cluster.pki.issue_client(&name, "bob")?;
    becomes(&client, "bob").await?;

    let issue_token = async |account: &str| {
        cx.kubectl(&format!("create serviceaccount {account}")).await?;
        anyhow::Ok(std::fs::write(
            file("token"),
            cx.kubectl(&format!("create token {account}")).await?.trim(),
        )?)
    };
    issue_token("carol").await?;
    let client = connect("with-token", json!({"tokenFile": file("token")})).await?;
    becomes(&client, "carol").await?;
    issue_token("dave").await?;
    becomes(&client, "dave").await
}
