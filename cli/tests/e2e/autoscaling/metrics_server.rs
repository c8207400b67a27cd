//! The resource, custom and external metrics APIs, on loopback.
//!
//! The pods labelled `app=<app>` share a fixed load evenly, so that scaling converges.

use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::harness::*;

const APIS: [(&str, &str); 3] = [
    ("metrics.k8s.io", "v1beta1"),
    ("custom.metrics.k8s.io", "v1beta2"),
    ("external.metrics.k8s.io", "v1beta1"),
];

pub const CPU_MILLIS: usize = 150;
pub const MEMORY_MIB: usize = 128;
pub const HITS: usize = 20;

/// The external metric `queue`. The one called `stuck` never answers.
pub struct Queue {
    pub length: usize,
    /// When a length above 1 was last served.
    pub last_seen_long: Instant,
}

pub struct MetricsServer {
    pub queue: Arc<Mutex<Queue>>,
    _mock: Mock,
}

impl MetricsServer {
    pub async fn register(cx: &Cx, length: usize) -> Result<Self> {
        let queue = Arc::new(Mutex::new(Queue { length, last_seen_long: Instant::now() }));
        let (own_cx, own_queue) = (cx.clone(), queue.clone());
        let mock = Mock::serve(cx.cluster(), move |request| {
            let (cx, queue) = (own_cx.clone(), own_queue.clone());
            async move {
                let answer =
                    answer(&cx, &queue, request.uri.path(), request.uri.query().unwrap_or_default()).await;
                answer.map_or((404, Value::Null), |body| (200, body))
            }
        })?;
        let registrations = APIS.map(|(group, version)| mock.api_service(cx.namespace(), group, version));
        cx.create(registrations[0][0].clone()).await?;
        for [_, api_service] in registrations {
            cx.create(api_service).await?;
        }
        Ok(Self { queue, _mock: mock })
    }

    /// Comes before the server stops, since an API that is down holds up every deletion of a namespace.
    pub async fn unregister(self, cx: &Cx) -> Result<()> {
        for (group, version) in APIS {
            let path = format!("/apis/apiregistration.k8s.io/v1/apiservices/{version}.{group}");
            cx.call(&path, Action::Delete(&json!({}))).await?;
        }
        Ok(())
    }
}

async fn answer(cx: &Cx, queue: &Mutex<Queue>, path: &str, query: &str) -> Result<Value> {
    let ["", "apis", group, version, rest @ ..] = &path.split('/').collect::<Vec<_>>()[..] else {
        bail!("no such API")
    };
    let api_version = format!("{group}/{version}");
    let list = |kind, items: Vec<Value>| json!({"apiVersion": api_version, "kind": kind, "metadata": {}, "items": items});
    let now = Timestamp::now();
    let value = |name: String, value: String| json!({"describedObject": {"name": name}, "timestamp": now, "value": value});
    let pods = async || {
        let selector = form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == "labelSelector");
        let app = selector.and_then(|(_, selector)| Some(selector.strip_prefix("app=")?.to_owned()));
        anyhow::Ok(names(&cx.pods(&app.context("no selector")?).await?))
    };
    Ok(match rest {
        [] => {
            let resource = json!({"name": "pods", "singularName": "", "namespaced": true, "kind": "Metrics", "verbs": ["get"]});
            json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": api_version, "resources": [resource]})
        }
        ["namespaces", _, "pods"] => {
            let pods = pods().await?;
            let usage = |count| json!({"cpu": format!("{}m", CPU_MILLIS / count), "memory": format!("{}Mi", MEMORY_MIB / count)});
            let item = |name| {
                let containers = json!([{"name": CONTAINER, "usage": usage(pods.len())}]);
                json!({"metadata": {"name": name}, "timestamp": now, "window": "0s", "containers": containers})
            };
            list("PodMetricsList", pods.iter().map(item).collect())
        }
        ["namespaces", _, "pods", _, "hits"] => {
            let pods = pods().await?;
            list(
                "MetricValueList",
                pods.iter().map(|name| value(name.clone(), (HITS / pods.len()).to_string())).collect(),
            )
        }
        ["namespaces", _, "services", name, "hits"] => {
            list("MetricValueList", vec![value((*name).into(), HITS.to_string())])
        }
        ["namespaces", _, "queue"] => {
            let mut queue = queue.lock();
            if queue.length > 1 {
                queue.last_seen_long = Instant::now();
            }
            list(
                "ExternalMetricValueList",
                vec![json!({"timestamp": now, "value": queue.length.to_string()})],
            )
        }
        ["namespaces", _, "stuck"] => std::future::pending().await,
        _ => bail!("no such metric"),
    })
}
