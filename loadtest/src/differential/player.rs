//! Plays one script in a namespace of its own, and lets the objects come to rest after each step.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bulkhead_testbed::NodeSpec;
use bulkhead_testbed::api::{self, Action};
use bulkhead_testbed::wait::until;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::ledger::Page;
use super::record::{Moment, Object, Record};
use super::script::{Health, Script, Step, Target, set};
use super::stage::{Stage, WEBHOOK_LABEL};
use super::timers;

/// Longer than the second for which stock's Job and EndpointSlice controllers gather changes.
const QUIET: Duration = Duration::from_millis(1300);
/// The engine's pulse slows down with the machine, and so stretches the quiet.
const QUIET_PULSES: u64 = 3;
/// Long enough for the periods of the binder and of quotas.
const LAST_QUIET: Duration = Duration::from_secs(3);
/// Objects that are still changing after this long are recorded as restless.
const SETTLES_WITHIN: Duration = Duration::from_secs(60);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(12);
const POLL: Duration = Duration::from_millis(100);

/// The annotation by which objects are touched.
pub const NUDGE: &str = "example.com/nudge";

pub struct Player<'a> {
    stage: &'a Stage<'a>,
    pub script: &'a Script,
    id: &'a str,
    /// Of the objects that it has created, by the placeholder for each.
    uids: HashMap<String, String>,
    /// The UID and version of each object that was waited for in vain. It is not waited for again until it changes.
    stuck: HashSet<(String, String)>,
    refusing_since: Option<Instant>,
}

enum Answer {
    Done,
    NoObject,
    Refused(u16),
}

impl<'a> Player<'a> {
    pub async fn begin(stage: &'a Stage<'a>, script: &'a Script, id: &'a str) -> Result<Self> {
        let uids = HashMap::new();
        let player = Self { stage, script, id, uids, stuck: HashSet::new(), refusing_since: None };
        // Opens the page before there is anything to note on it.
        player.page(|_| ());
        let has_webhook = script.0.iter().any(|step| matches!(step, Step::Refuse { .. }));
        let namespace = json!({"metadata": {"name": id, "labels": {WEBHOOK_LABEL: has_webhook.to_string()}}});
        api::write(stage.cluster.client(), "/api/v1/namespaces", Action::Create(&namespace)).await?;
        let is_furnished = || async {
            ensure!(player.page(|page| page.objects("serviceaccounts").count()) > 0, "it has no account");
            Ok(())
        };
        until("the namespace can have pods", is_furnished).await?;
        Ok(player)
    }

    pub async fn play(&mut self, steps: Range<usize>) -> Result<()> {
        let script = self.script;
        for number in steps {
            let step = &script.0[number];
            self.page(|page| page.moment = Moment { step: number, is_late: false });
            let answer = self.take(step).await.with_context(|| format!("step {number} of\n{script}"))?;
            let text = match answer {
                Answer::Done => "done".into(),
                Answer::NoObject => "no object".into(),
                Answer::Refused(code) => code.to_string(),
            };
            self.page(|page| page.record.answers.push(text));
            if matches!(answer, Answer::Done) && !matches!(step, Step::AddNode { .. }) {
                self.settle(step).await?;
            }
        }
        Ok(())
    }

    pub async fn finish(self) -> Result<Record> {
        self.rest(LAST_QUIET, |page| self.pending(page)).await;
        let takeover = self.stage.takeover(self.id).await?;
        let page = self.stage.ledger.lock().pages.remove(self.id).context("the play has no page")?;
        // What is left behind should not go on costing the other plays: these are all polled or heartbeat.
        let (client, options) = (self.stage.cluster.client(), json!({}));
        for plural in ["horizontalpodautoscalers", "resourcequotas", "nodes"] {
            for object in page.objects(plural) {
                let path = self.path(plural, &object.metadata.name)?;
                answer_of(api::write(client, &path, Action::Delete(&options)).await)?;
            }
        }
        Ok(Record { takeover, ..page.record })
    }

    fn page<T>(&self, read: impl FnOnce(&mut Page) -> T) -> T {
        read(self.stage.ledger.lock().page(self.id))
    }

    async fn take(&mut self, step: &Step) -> Result<Answer> {
        let (client, kubelets) = (self.stage.cluster.client(), &self.stage.cluster.kubelets);
        match step {
            Step::Create { object, with } => {
                let manifest = self.fill(&self.stage.catalog.manifest(object, with)?)?;
                let path = self.stage.catalog.collection(&object.plural, self.id)?;
                let reply = api::call(client, &path, Action::Create(&manifest)).await;
                if let Some(uid) = reply.as_ref().ok().and_then(|created| created["metadata"]["uid"].as_str())
                {
                    self.uids.insert(format!("$UID({object})"), uid.into());
                }
                return answer_of(reply);
            }
            Step::Set { object, field, to, subresource } => {
                let Some(path) = self.path_of(object)? else { return Ok(Answer::NoObject) };
                let path = subresource.iter().fold(path, |path, subresource| format!("{path}/{subresource}"));
                return self.change(&path, field, &self.fill(to)?).await;
            }
            Step::Delete { object, policy } => {
                let Some(path) = self.path_of(object)? else { return Ok(Answer::NoObject) };
                let options = json!({"propagationPolicy": policy});
                return answer_of(api::call(client, &path, Action::Delete(&options)).await);
            }
            Step::Evict { pod } => {
                let Some(Object { metadata, .. }) = self.find(pod) else { return Ok(Answer::NoObject) };
                let path = self.path("pods", &metadata.name)? + "/eviction";
                let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": metadata.name}});
                return answer_of(api::call(client, &path, Action::Create(&eviction)).await);
            }
            Step::Exit { pod, .. } | Step::Probe { pod, .. } | Step::Release { pod } => {
                let is_running = |pod: &Object| pod.text("/status/phase") == "Running";
                let Some(Object { metadata, .. }) = self.find(pod).filter(is_running) else {
                    return Ok(Answer::NoObject);
                };
                let pod = serde_json::from_value(
                    json!({"metadata": {"name": metadata.name, "uid": metadata.uid}}),
                )?;
                let order = async {
                    match *step {
                        Step::Exit { code, .. } => kubelets.finish(&pod, code).await,
                        Step::Probe { ready, .. } => kubelets.set_ready(&pod, ready).await,
                        _ => kubelets.release(&pod).await,
                    }
                };
                // The order is given at once, but a silent kubelet never reports on it.
                timeout(QUIET, order).await.unwrap_or(Ok(()))?;
            }
            Step::AddNode { name } => {
                // In a zone of its own, so that other plays' failures do not slow its taints.
                let node = NodeSpec::new(&self.name(name)).in_zone(self.id).label("pool", self.id);
                kubelets.add_node(&node).await?;
            }
            Step::Kubelet { node, is } => return self.set_health(self.name(node), *is),
            Step::Refuse { operation, resource } => {
                self.refusing_since.get_or_insert_with(Instant::now);
                self.page(|page| page.refusals.push((operation.clone(), resource.clone())));
            }
            Step::Admit => {
                let was_refused = self.page(|page| {
                    page.refusals.clear();
                    page.was_refused
                });
                // Nothing tells the engine of this, and its back-off has grown as long as the refusals have lasted.
                if let Some(since) = self.refusing_since.take().filter(|_| was_refused) {
                    sleep(since.elapsed().min(LONGEST_BACK_OFF)).await;
                }
            }
            // The stage does these for all plays at once.
            Step::ApiGoes | Step::ApiReturns => {}
            Step::MoveShard { duty } => self.stage.move_shard(self.id, duty.as_deref()).await?,
        }
        Ok(Answer::Done)
    }

    fn set_health(&self, node: String, health: Health) -> Result<Answer> {
        let kubelets = &self.stage.cluster.kubelets;
        if kubelets.set_node_condition(&node, "Ready", health != Health::NotReady).is_err() {
            return Ok(Answer::NoObject);
        }
        self.page(|page| page.silent_nodes.retain(|other| *other != node));
        if health == Health::Silent {
            kubelets.stop_node(&node)?;
            self.page(|page| page.silent_nodes.push(node));
        } else {
            kubelets.resume_node(&node)?;
        }
        Ok(Answer::Done)
    }

    async fn change(&self, path: &str, field: &str, value: &Value) -> Result<Answer> {
        let client = self.stage.cluster.client();
        let attempt = || async {
            let mut object = match api::call(client, path, Action::Get).await {
                Ok(object) => object,
                refused => return answer_of(refused),
            };
            set(&mut object, field, value.clone());
            let answer = answer_of(api::write(client, path, Action::Replace(&object)).await)?;
            ensure!(!matches!(answer, Answer::Refused(409)), "it keeps changing");
            Ok(answer)
        };
        until(&format!("{path} is changed"), attempt).await
    }

    async fn settle(&mut self, step: &Step) -> Result<()> {
        self.rest(QUIET, |page| self.pending(page)).await;
        // Stock overlooks some of these until the workload changes next. Bulkhead has to notice by itself.
        let may_be_overlooked = self.stage.runs_stock() && step.meddles();
        if self.page(|page| std::mem::take(&mut page.was_refused) || timers::is_claim_overdue(page))
            || may_be_overlooked
        {
            self.note_stuck();
            self.nudge().await?;
            self.rest(QUIET, |page| self.pending(page)).await;
        }
        self.note_stuck();
        if !self.page(|page| timers::tolerations(page)).is_zero() {
            self.page(|page| page.moment.is_late = true);
            self.rest(QUIET, |page| timers::tolerations(page).max(self.pending(page))).await;
        }
        Ok(())
    }

    fn pending(&self, page: &Page) -> Duration {
        let awaited = page.living().filter(|life| !self.stuck.contains(&version(&life.object)));
        awaited.map(|life| timers::pending(page, &life.plural, &life.object)).max().unwrap_or_default()
    }

    fn note_stuck(&mut self) {
        self.stuck = self.page(|page| {
            let awaited =
                page.living().filter(|life| !timers::pending(page, &life.plural, &life.object).is_zero());
            awaited.map(|life| version(&life.object)).collect()
        });
    }

    /// Has controllers try refused writes again now, where each would otherwise wait for a back-off of its own.
    async fn nudge(&self) -> Result<()> {
        let touch =
            json!({"metadata": {"annotations": {NUDGE: self.page(|page| page.moment.step.to_string())}}});
        for (plural, _) in self.stage.catalog.kinds.iter().filter(|(_, kind)| kind.retried) {
            let names: Vec<_> =
                self.page(|page| page.objects(plural).map(|it| it.metadata.name.clone()).collect());
            for name in names {
                let path = self.path(plural, &name)?;
                answer_of(api::write(self.stage.cluster.client(), &path, Action::MergePatch(&touch)).await)?;
            }
        }
        Ok(())
    }

    /// Waits until nothing has changed for `quiet`, and no timer is `pending` any more.
    async fn rest(&self, quiet: Duration, pending: impl Fn(&Page) -> Duration) {
        let began = Instant::now();
        let first_pulse = self.stage.ledger.lock().pulses;
        while began.elapsed() < SETTLES_WITHIN {
            sleep(POLL).await;
            let pulses = self.stage.ledger.lock().pulses;
            let is_at_rest = |page: &mut Page| {
                let (changed, pulse) = page.stirred;
                changed.max(began).elapsed() >= quiet
                    && pulses >= pulse.max(first_pulse) + QUIET_PULSES
                    && began.elapsed() >= pending(page)
            };
            if self.page(is_at_rest) {
                return;
            }
        }
        self.page(|page| page.record.restless.push(page.moment.step));
    }

    fn find(&self, target: &Target) -> Option<Object> {
        let name = self.name(&target.name);
        self.page(|page| {
            let mut objects = page.objects(&target.plural);
            let Some(nth) = target.nth else { return objects.find(|it| it.metadata.name == name).cloned() };
            let mut labelled: Vec<_> =
                objects.filter(|it| it.metadata.labels.get("app") == Some(&name)).collect();
            labelled.sort_by_key(|&object| rank(object));
            labelled.get(nth.checked_rem(labelled.len())?).copied().cloned()
        })
    }

    fn path_of(&self, target: &Target) -> Result<Option<String>> {
        self.find(target).map(|object| self.path(&target.plural, &object.metadata.name)).transpose()
    }

    fn path(&self, plural: &str, name: &str) -> Result<String> {
        Ok(format!("{}/{name}", self.stage.catalog.collection(plural, self.id)?))
    }

    fn name(&self, text: &str) -> String {
        text.replace("$ID", self.id)
    }

    /// The placeholder for an object that was never created stays, as a UID that nothing has.
    fn fill(&self, value: &Value) -> Result<Value> {
        let text = self.uids.iter().fold(value.to_string(), |text, (from, uid)| text.replace(from, uid));
        Ok(serde_json::from_str(&self.name(&text))?)
    }
}

fn version(object: &Object) -> (String, String) {
    (object.metadata.uid.clone(), object.metadata.resource_version.clone())
}

/// What both engines agree on about an object. Objects of one rank stay in the order of their age.
fn rank(object: &Object) -> impl Ord {
    let metadata = &object.metadata;
    let index = ["apps.kubernetes.io/pod-index", "batch.kubernetes.io/job-completion-index"]
        .map(|label| metadata.labels.get(label));
    // Other names hold a hash or are generated.
    let claim = (!object.at("/spec/accessModes").is_null()).then_some(&metadata.name);
    (
        object.is_finished(),
        object.image(),
        object.text("/spec/nodeName"),
        object.text("/addressType"),
        index,
        claim,
    )
}

fn answer_of<T>(reply: kube::Result<T>) -> Result<Answer> {
    match reply {
        Ok(_) => Ok(Answer::Done),
        Err(error) => api::refusal(&error).map(Answer::Refused).ok_or_else(|| error.into()),
    }
}
