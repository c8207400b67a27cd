//! Each case prepares its objects, measures one change, and checks what that left.

use anyhow::{Result, ensure};
use bulkhead_testbed::api::{self, Action};
use bulkhead_testbed::wait::until_within;
use indicatif::ProgressBar;
use serde_json::json;

use super::Stage;
use crate::meter::timed;
use crate::report::Row;
use crate::rollout::burst::Burst;
use crate::tally::{Object, until_sum};
use crate::workload::{
    App, SELECTOR, check_end_state, create, create_namespaces, for_all, ready_in_slices, small_pod,
};

const REPLICAS: usize = 25;
const COMPLETIONS: usize = 100;

impl Stage<'_> {
    pub async fn rolling_update(&self, deployments: usize) -> Result<Vec<Row>> {
        let client = self.cluster.client();
        let apps =
            App::spread(deployments, REPLICAS, &self.namespaces("rolling", deployments.div_ceil(2)).await?);
        self.install(&apps).await?;
        let pods = json!({"spec": {"containers": [{"name": "server", "image": "example.com/server:v2"}]}});
        let patch = json!({"spec": {"revisionHistoryLimit": 0, "template": pods}});
        let updated = |Object { metadata, status, .. }: &Object| {
            let is_current = metadata.generation > 1 && status.observed_generation == metadata.generation;
            let counts = [status.replicas, status.updated_replicas, status.available_replicas];
            usize::from(is_current && counts == [REPLICAS; 3])
        };
        let update = async |bar: &ProgressBar| {
            for_all(&apps, &ProgressBar::hidden(), async |app| {
                let path = format!("/apis/apps/v1/namespaces/{}/deployments/{}", app.namespace, app.name);
                Ok(api::write(client, &path, Action::StrategicPatch(&patch)).await?)
            })
            .await?;
            until_sum(client, &format!("/apis/apps/v1/deployments?{SELECTOR}"), deployments, bar, updated)
                .await
        };
        let rows = self.measure("rolling update", deployments, update).await?;
        check_end_state(self.cluster, &apps).await?;
        Ok(rows)
    }

    pub async fn jobs(&self, jobs: usize) -> Result<Vec<Row>> {
        let client = self.cluster.client();
        let namespaces = self.namespaces("batch", jobs).await?;
        let pod = json!({"restartPolicy": "Never", "containers": [{"name": "task", "image": "example.com/task:v1"}]});
        let template = json!({"metadata": {"labels": {"loadtest": "job"}}, "spec": pod});
        let spec = json!({"completions": COMPLETIONS, "parallelism": 20, "template": template});
        let job = json!({"metadata": {"name": "batch"}, "spec": spec});
        let succeeded =
            |job: &Object| job.status.completion_time.as_ref().map_or(0, |_| job.status.succeeded);
        let run = async |bar: &ProgressBar| {
            for_all(&namespaces, &ProgressBar::hidden(), async |namespace| {
                create(client, &format!("/apis/batch/v1/namespaces/{namespace}/jobs"), &job).await
            })
            .await?;
            until_sum(client, "/apis/batch/v1/jobs", jobs * COMPLETIONS, bar, succeeded).await
        };
        let rows = self.measure("Jobs", jobs * COMPLETIONS, run).await?;
        self.expect_pods("job", jobs * COMPLETIONS).await?;
        Ok(rows)
    }

    pub async fn namespace_deletion(&self, count: usize) -> Result<Vec<Row>> {
        let (client, hidden) = (self.cluster.client(), ProgressBar::hidden());
        let namespaces = self.namespaces("doomed", count).await?;
        self.install(&App::spread(count, 10, &namespaces)).await?;
        for_all(&namespaces, &hidden, async |namespace| {
            for serial in 0..10 {
                let map =
                    json!({"metadata": {"name": format!("settings-{serial}")}, "data": {"key": "value"}});
                create(client, &format!("/api/v1/namespaces/{namespace}/configmaps"), &map).await?;
            }
            Ok(())
        })
        .await?;
        let is_doomed = |name: &String| namespaces.contains(name);
        let delete = async |bar: &ProgressBar| {
            for_all(&namespaces, &hidden, async |name| {
                Ok(api::write(client, &format!("/api/v1/namespaces/{name}"), Action::Delete(&json!({})))
                    .await?)
            })
            .await?;
            until_sum(client, "/api/v1/namespaces", 0, bar, |it| is_doomed(&it.metadata.name).into()).await
        };
        let rows = self.measure("namespace deletion", count, delete).await?;
        for path in ["/api/v1/pods", "/api/v1/configmaps", "/api/v1/services", "/apis/apps/v1/replicasets"] {
            let left = api::list::<Object>(client, path).await?.items;
            ensure!(
                !left.iter().any(|it| is_doomed(&it.metadata.namespace)),
                "{path} outlived their namespace"
            );
        }
        Ok(rows)
    }

    pub async fn large_service(&self, endpoints: usize) -> Result<Vec<Row>> {
        let client = self.cluster.client();
        let apps = App::spread(1, endpoints, &self.namespaces("large", 1).await?);
        apps[0].expose(client).await?;
        let are_published = || async {
            let ready = ready_in_slices(client, &apps[0]).await?;
            ensure!(ready == endpoints, "the slices have {ready} ready addresses, not {endpoints}");
            Ok(())
        };
        let fill = async |bar: &ProgressBar| {
            Burst { client, apps: &apps, pod_spec: &small_pod() }.roll_out(bar).await?;
            until_within(self.limit, "every pod is an endpoint", are_published).await
        };
        let rows = self.measure("large Service", endpoints, fill).await?;
        are_published().await?;
        Ok(rows)
    }

    pub async fn daemon_set(&self, nodes: usize) -> Result<Vec<Row>> {
        let client = self.cluster.client();
        let path = format!("/apis/apps/v1/namespaces/{}/daemonsets", self.namespaces("agents", 1).await?[0]);
        let labels = json!({"loadtest": "daemon"});
        let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": small_pod()}});
        let spread = async |bar: &ProgressBar| {
            create(client, &path, &json!({"metadata": {"name": "agent"}, "spec": spec})).await?;
            until_sum(client, &path, nodes, bar, |set| set.status.number_available).await
        };
        let rows = self.measure("DaemonSet", nodes, spread).await?;
        self.expect_pods("daemon", nodes).await?;
        Ok(rows)
    }

    async fn namespaces(&self, stem: &str, count: usize) -> Result<Vec<String>> {
        let names: Vec<_> = (0..count).map(|index| format!("{stem}-{index:02}")).collect();
        create_namespaces(self.cluster, &names).await?;
        Ok(names)
    }

    async fn install(&self, apps: &[App]) -> Result<()> {
        let (client, hidden) = (self.cluster.client(), ProgressBar::hidden());
        for_all(apps, &hidden, async |app| app.expose(client).await).await?;
        timed(self.limit, Burst { client, apps, pod_spec: &small_pod() }.roll_out(&hidden)).await.map(drop)
    }

    async fn expect_pods(&self, role: &str, wanted: usize) -> Result<()> {
        let path = format!("/api/v1/pods?labelSelector=loadtest%3D{role}");
        let found = api::list::<Object>(self.cluster.client(), &path).await?.items.len();
        ensure!(found == wanted, "there are {found} {role} pods, not {wanted}");
        Ok(())
    }
}
