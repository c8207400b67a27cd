//! The table of protobuf field numbers, against the apiserver's own JSON.

use bulkhead_protobuf::{MEDIA_TYPE, Object};

use crate::harness::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![own_cluster(every_field_reads_as_in_json)]
}

/// No valid object has every field set, so these go straight into etcd.
async fn every_field_reads_as_in_json(lab: &Lab) -> Result<()> {
    let cluster = lab.cluster(ClusterOptions { nodes: 0, scheduler: false, ..Default::default() }).await?;
    let get = async |path: &str| {
        Ok::<_, anyhow::Error>(bulkhead_testbed::api::call(cluster.client(), path, Action::Get).await?)
    };
    let schemas = eventually("OpenAPI is served", async || get("/openapi/v3/api/v1").await).await?["components"]["schemas"].take();
    let mut etcd = etcd_client::Client::connect(cluster.etcd.urls(), None).await?;
    for (kind, key, path) in
        [("Pod", "pods/default", "namespaces/default/pods"), ("Node", "minions", "nodes")]
    {
        for (name, filling) in [("full", Filling::Distinct), ("zero", Filling::Zero)] {
            let stored = filling.make(&schemas[format!("io.k8s.api.core.v1.{kind}")], &schemas, "");
            let metadata = json!({"name": name, "namespace": (kind == "Pod").then_some("default"), "resourceVersion": null});
            let stored = stored.with(json!({"apiVersion": "v1", "kind": kind, "metadata": metadata}));
            etcd.put(format!("/registry/{key}/{name}"), stored.to_string(), None).await?;

            let path = format!("/api/v1/{path}/{name}");
            let request =
                http::Request::get(&path).header(http::header::ACCEPT, MEDIA_TYPE).body(Vec::new().into())?;
            let bytes = cluster.client().send(request).await?.into_body().collect_bytes().await?;
            let decoded =
                Object::open(&bytes)?.decode::<Value>()?.with(json!({"apiVersion": "v1", "kind": kind}));
            let (ours, theirs) = (leaves(&decoded, ""), leaves(&get(&path).await?, ""));
            let differences: Vec<_> = ours.symmetric_difference(&theirs).collect();
            ensure!(theirs.len() > 40 && differences.is_empty(), "{path}: {differences:#?}");
        }
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Filling {
    /// Each text is its field's name, so that two swapped numbers show.
    Distinct,
    Zero,
}

impl Filling {
    fn make(self, schema: &Value, schemas: &Value, field: &str) -> Value {
        let pick = |distinct: Value, zero: Value| if self == Self::Zero { zero } else { distinct };
        if let Some(reference) = schema["$ref"].as_str().or(schema["allOf"][0]["$ref"].as_str()) {
            return match reference.rsplit('.').next().unwrap() {
                "Time" => pick(json!(jiff::Timestamp::from_second(field.len() as i64).unwrap()), Value::Null),
                "Quantity" => pick(json!("5Mi"), json!("0")),
                "IntOrString" => pick(json!("http"), json!(8080)),
                _ => self.make(&schemas[reference.rsplit('/').next().unwrap()], schemas, field),
            };
        }
        let inner = |key: &str| self.make(&schema[key], schemas, field);
        match (schema["type"].as_str(), schema["properties"].as_object()) {
            (_, Some(properties)) => (properties.iter())
                .filter(|(name, _)| *name != "managedFields")
                .map(|(name, property)| (name.clone(), self.make(property, schemas, name)))
                .collect(),
            (Some("object"), _) => {
                json!({"a": inner("additionalProperties"), "b": inner("additionalProperties")})
            }
            (Some("array"), _) => json!([inner("items"), inner("items")]),
            (Some("integer"), _) => {
                pick(json!(-i64::from(field.bytes().map(u16::from).sum::<u16>())), json!(0))
            }
            (Some("boolean"), _) => json!(self == Self::Distinct),
            _ => pick(json!(field), json!("")),
        }
    }
}

/// Each value with its path. A null counts as absent, as it does for every view.
fn leaves(value: &Value, path: &str) -> std::collections::BTreeSet<String> {
    match value {
        Value::Null => [].into(),
        Value::Object(members) if !members.is_empty() => {
            members.iter().flat_map(|(name, member)| leaves(member, &format!("{path}.{name}"))).collect()
        }
        Value::Array(items) => {
            (0..).zip(items).flat_map(|(at, item)| leaves(item, &format!("{path}[{at}]"))).collect()
        }
        leaf => [format!("{path} = {leaf}")].into(),
    }
}
