//! Traces, as Jaeger's query API gives them back.

use super::*;

fn tag<'a>(span: &'a Value, key: &str) -> &'a str {
    let tag = span["tags"].as_array().into_iter().flatten().find(|tag| tag["key"] == key);
    tag.and_then(|tag| tag["value"].as_str()).unwrap_or_default()
}

/// Waits for a trace whose spans `are` as wanted, and returns the whole reply.
async fn find(stage: &Stage, query: &[(&str, &str)], are: impl Fn(&[Value]) -> bool) -> Result<String> {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
    let url = format!(
        "{}/api/traces?limit=500&{}",
        stage.jaeger.url(),
        form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish()
    );
    eventually(&format!("Jaeger has the trace {query:?}"), async || {
        let reply: Value = client.get(&url).send().await?.json().await?;
        let traces = reply["data"].as_array().context("there are none")?;
        ensure!(
            traces.iter().any(|trace| trace["spans"].as_array().is_some_and(|spans| are(spans))),
            "none of {} fits",
            traces.len()
        );
        Ok(reply.to_string())
    })
    .await
}

pub async fn a_rollout_and_a_move_can_be_followed(stage: &Stage) -> Result<String> {
    let leads_to_pods = |spans: &[Value]| {
        let parent =
            |child: &Value| spans.iter().find(|span| span["spanID"] == child["references"][0]["spanID"]);
        spans
            .iter()
            .filter(|span| span["operationName"] == "POST" && tag(span, "url.path").ends_with("/pods"))
            .any(|write| {
                let causes: Vec<_> = std::iter::successors(parent(write), |span| parent(span)).collect();
                causes
                    .iter()
                    .map(|span| tag(span, "controller"))
                    .eq(["replicaset-controller", "deployment-controller"])
                    && ["shard", "worker", "outcome", "object"]
                        .iter()
                        .all(|key| !tag(causes[0], key).is_empty())
            })
    };
    let rollout = find(
        stage,
        &[("service", "bulkhead-worker"), ("tags", r#"{"k8s.namespace.name":"shop"}"#)],
        leads_to_pods,
    )
    .await?;

    stage.admin("drain a").await?;
    let is_whole = |spans: &[Value]| {
        let has = |name: &str, key, value| {
            spans.iter().any(|span| span["operationName"] == name && tag(span, key) == value)
        };
        has("move", "to", "b") && has("release", "worker", "a") && has("acquire", "worker", "b")
    };
    let moves = find(stage, &[("service", "bulkhead-coordinator"), ("operation", "move")], is_whole).await?;
    Ok(rollout + &moves)
}
