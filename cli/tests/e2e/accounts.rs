//! Default accounts, the root CA and token Secrets.

use k8s_openapi::api::core::v1::{ConfigMap, Secret, ServiceAccount};

use crate::harness::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario(the_default_account_and_the_root_ca_are_restored),
        scenario(a_token_authenticates_and_goes_with_its_account),
        // A move at the very moment of the deletion leaves the reference, as a restart of stock does.
        scenario(a_deleted_token_is_taken_off_its_account).not_in(Mode::Moving),
    ]
}

fn token_secret(name: &str, account: &str) -> Secret {
    let metadata = json!({"annotations": {"kubernetes.io/service-account.name": account}});
    object(name, json!({"metadata": metadata, "type": "kubernetes.io/service-account-token"}))
}

/// The Secret's token, CA and namespace, once it has them.
async fn issued(cx: &Cx, name: &str) -> Result<[String; 3]> {
    let secret = cx.wait_for(name, "is filled", |secret: &Secret| secret.data.is_some()).await?;
    let data = secret.data.unwrap_or_default();
    Ok(["token", "ca.crt", "namespace"].map(|key| String::from_utf8_lossy(&data[key].0).into_owned()))
}

async fn the_default_account_and_the_root_ca_are_restored(cx: &Cx) -> Result<()> {
    let name = "kube-root-ca.crt";
    let data = json!({"ca.crt": cx.cluster().pki.ca_pem()});
    let is_right = |map: &ConfigMap| {
        field(map, "/data") == data && map.annotations().contains_key("kubernetes.io/description")
    };
    cx.merge::<ConfigMap>(
        name,
        json!({"metadata": {"annotations": null}, "data": {"ca.crt": "", "extra": "x"}}),
    )
    .await?;
    cx.wait_for(name, "is repaired", is_right).await?;
    cx.delete::<ConfigMap>(name).await?;
    cx.wait_for(name, "is back", is_right).await?;

    let before = cx.get::<ServiceAccount>("default").await?;
    cx.delete::<ServiceAccount>("default").await?;
    cx.wait_for("default", "is back", |account: &ServiceAccount| account.uid() != before.uid())
        .await
        .map(drop)
}

async fn a_token_authenticates_and_goes_with_its_account(cx: &Cx) -> Result<()> {
    let account = cx.create(object::<ServiceAccount>("bot", json!({}))).await?;
    cx.create(token_secret("key", "bot")).await?;
    let [token, root_ca, namespace] = issued(cx, "key").await?;
    ensure!(root_ca == cx.cluster().pki.ca_pem() && namespace == cx.namespace());
    let review = json!({"spec": {"token": token}});
    let user = eventually("the token authenticates", async || {
        let mut reply =
            cx.call("/apis/authentication.k8s.io/v1/tokenreviews", Action::Create(&review)).await?;
        ensure!(reply["status"]["authenticated"] == true, "{}", reply["status"]);
        Ok(reply["status"]["user"].take())
    })
    .await?;
    ensure!(
        user["username"] == format!("system:serviceaccount:{namespace}:bot")
            && user["uid"] == json!(account.uid())
    );

    let predecessor =
        json!({"metadata": {"annotations": {"kubernetes.io/service-account.uid": "predecessor"}}});
    cx.create(token_secret("outdated", "bot").with(predecessor)).await?;
    cx.create(token_secret("stray", "nobody")).await?;
    cx.wait_until_gone::<Secret>("outdated").await?;
    cx.wait_until_gone::<Secret>("stray").await?;
    ensure!(issued(cx, "key").await?[0] == token, "the token was issued again");
    cx.delete::<ServiceAccount>("bot").await?;
    cx.wait_until_gone::<Secret>("key").await
}

async fn a_deleted_token_is_taken_off_its_account(cx: &Cx) -> Result<()> {
    cx.create(object::<ServiceAccount>("bot", json!({"secrets": [{"name": "key"}, {"name": "to-come"}]})))
        .await?;
    cx.create(token_secret("key", "bot")).await?;
    issued(cx, "key").await?;
    cx.delete::<Secret>("key").await?;
    let is_tidy = |account: &ServiceAccount| field(account, "/secrets") == json!([{"name": "to-come"}]);
    cx.wait_for("bot", "names only the other Secret", is_tidy).await.map(drop)
}
