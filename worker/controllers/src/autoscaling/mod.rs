//! Resizes any scalable object to follow its metrics.

mod arithmetic;
mod conditions;
mod evaluation;
mod flags;
mod history;
mod limits;
mod metrics_api;
mod per_pod;
mod proposal;
mod recall;
mod recommendation;
mod report;
mod rivals;
mod telemetry;
#[cfg(test)]
mod tests;
mod views;
mod zero;

use std::cmp::Ordering;

use bulkhead_runtime::{
    Controller, Event, Feature, Halt, Kind, Memory, Outcome, Plan, Reason, Scope, Target, View, World, Write,
};
use bulkhead_views::Pod;
use bulkhead_views::conditions::Condition;
use serde_json::json;

use self::conditions::{ABLE_TO_SCALE, RESCALED, SCALING_ACTIVE, SCALING_LIMITED};
use self::history::History;
use self::recall::{Recall, Recalled};
use self::recommendation::recommend;
use self::report::{Report, set_condition};
use self::views::Autoscaler;
use crate::common::scale::Scale;
use crate::common::unknown;
use crate::deployment::Deployment;
use crate::replicas::{ReplicaSet, ReplicationController};
use crate::statefulset::StatefulSet;
pub use flags::AutoscalerFlags;

pub fn autoscalers(flags: &AutoscalerFlags) -> Controller {
    let flags = flags.clone();
    Controller::with_memory(
        "horizontal-pod-autoscaler-controller",
        Scope::Namespace,
        move |name, world, memory| reconcile(name, world, &flags, memory),
    )
    .account("horizontal-pod-autoscaler")
    .event_source("horizontal-pod-autoscaler")
    .measures(&telemetry::ALL)
    .uses_discovery()
    .seeded_by::<Autoscaler>(|change, _, keys| {
        if change.alters(|autoscaler| (&autoscaler.meta.uid, &autoscaler.spec)) {
            keys.add_all(change.sides());
        }
    })
    .reads::<Pod>()
    .reads::<Deployment>()
    .reads::<ReplicaSet>()
    .reads::<ReplicationController>()
    .reads::<StatefulSet>()
    .may_on(&["patch"], Autoscaler::KIND, "status")
    .may_by_name(&["patch"], "*", "*/scale")
}

fn reconcile(
    name: &str,
    world: &World<'_>,
    flags: &AutoscalerFlags,
    memory: &mut Memory<Recalled>,
) -> Outcome {
    let Some(autoscaler) = world.get::<Autoscaler>(name) else { return Ok(Plan::new()) };
    if let Some(field) = autoscaler.unknown_field() {
        return Ok(unknown::leave_alone(autoscaler, field));
    }
    let (recall, now) = (Recall::new(autoscaler, memory.last(), world, flags), world.now());
    let mut report = Report::new(autoscaler, now);
    recall.last.iter().for_each(|last| memory.keep(last.clone()));
    // A move, like any other wake-up, must not scale again before the metrics can show the last step.
    let rests_until = autoscaler
        .status
        .last_scale_time
        .filter(|time| *time <= now)
        .and_then(|time| time.checked_add(flags.sync_period).ok());
    if let Some(time) = rests_until.filter(|time| *time > now) {
        world.explain(|| arithmetic::of_last_step(autoscaler).until(time));
        report.plan.wake_at(time);
        return Ok(report.plan);
    }
    report.plan.wake_at(now.checked_add(flags.sync_period).ok());
    if world.has(Feature::AutoscalerGeneration) {
        report.status.observed_generation = Some(autoscaler.meta.generation);
    }
    let Some((kind, scale)) = find_target(world, &mut report)? else { return Ok(report.finish(None, false)) };
    let (spec, current) = (&autoscaler.spec, scale.spec.replicas);
    report.status.current_replicas = current;
    report.status.current_metrics.clear();

    if current == 0 && !zero::may_leave(autoscaler, world) {
        let message = "scaling is disabled since the replica count of the target is zero";
        world.explain(|| {
            Reason::cause(autoscaler, "ScalingDisabled", "is off while its target has 0 replicas")
        });
        report.set(SCALING_ACTIVE, false, "ScalingDisabled", message);
        report.status.desired_replicas = 0;
        return Ok(report.finish(None, false));
    }
    let (desired, why, mut history) = if !(spec.min_replicas..=spec.max_replicas).contains(&current) {
        let (bound, side) = match current > spec.max_replicas {
            true => (spec.max_replicas, "above Spec.MaxReplicas"),
            false => (spec.min_replicas, "below Spec.MinReplicas"),
        };
        (bound, format!("Current number of replicas {side}"), recall.with(current, None))
    } else {
        let Some((recommended, basis)) = recommend(world, flags, &scale, &mut report)? else {
            return Ok(report.finish(None, false));
        };
        let history = recall.with(current, Some(recommended));
        let why = match recommended.cmp(&current) {
            Ordering::Greater => format!("{basis} above target"),
            Ordering::Less => "All metrics below target".to_owned(),
            Ordering::Equal => String::new(),
        };
        let desired = decide(&history, current, recommended, &mut report);
        world.explain(|| arithmetic::of_decision(autoscaler, &report.status, recommended, desired));
        (desired, why, history)
    };

    report.step = desired.cmp(&current);
    if desired != current {
        history.intend(desired, now);
        history.forget(recall.horizon, now);
        report.store_ahead(&history);
        zero::before_scaling(desired, world, &mut report);
        rescale(kind, &scale, desired, &why, world, &mut report)?;
        zero::after_scaling(desired, world, &mut report);
        history.observe(desired, Some(now));
    }
    report.status.desired_replicas = desired;
    let must_be_stored = recall.is_outdated_by(&history);
    let plan = report.finish(Some(&history), must_be_stored);
    memory.keep(Recalled { uid: autoscaler.meta.uid.clone(), history, last_recommended: now });
    Ok(plan)
}

fn find_target(world: &World<'_>, report: &mut Report<'_>) -> Result<Option<(Kind, Scale)>, Halt> {
    let target = &report.autoscaler.spec.scale_target_ref;
    let cause = match world.catalog().find(target.group(), &target.kind) {
        None => format!("no matches for kind {:?} in group {:?}", target.kind, target.group()),
        Some(resource) => match Scale::read(world, resource.kind, &target.name)? {
            Err(error) => error.to_string(),
            Ok(scale) => {
                let message = "the HPA controller was able to get the target's current scale";
                report.set(ABLE_TO_SCALE, true, "SucceededGetScale", message);
                return Ok(Some((resource.kind, scale)));
            }
        },
    };
    let message = format!("the HPA controller was unable to get the target's current scale: {cause}");
    report.set(ABLE_TO_SCALE, false, "FailedGetScale", message);
    report.warn("FailedGetScale", cause);
    Ok(None)
}

fn decide(history: &History, current: i32, recommended: i32, report: &mut Report<'_>) -> i32 {
    let spec = &report.autoscaler.spec;
    let (stable, (reason, message)) = limits::stabilize(spec, history, current, recommended);
    report.set(ABLE_TO_SCALE, true, reason, message);
    let (desired, (reason, message)) = limits::limit(spec, history, current, stable, report.now);
    report.set(SCALING_LIMITED, desired != stable, reason, message);
    desired
}

fn rescale(
    kind: Kind,
    seen: &Scale,
    desired: i32,
    why: &str,
    world: &World<'_>,
    report: &mut Report<'_>,
) -> Result<(), Halt> {
    // A busy target's version does not outlast a slow metrics API. The parameter makes this a second read.
    let again = Scale::query(kind, world.namespace(), &seen.meta.name).parameter("timeout", "30s");
    let scale: Scale = world.ask(again)??;
    if (&scale.meta.uid, scale.spec.replicas) != (&seen.meta.uid, seen.spec.replicas) {
        return Err(Halt::Failed("the target was resized while its metrics were read".to_owned()));
    }
    let (autoscaler, summary) = (report.autoscaler, format!("New size: {desired}; reason: {why}"));
    report.plan.write(
        Write::patch(Target::new(kind, &scale.meta), json!({"spec": {"replicas": desired}}))
            .subresource("scale")
            .complain(Event::warning(autoscaler, "FailedRescale", format!("{summary}; error: ")))
            .announce(Event::normal(autoscaler, "SuccessfulRescale", summary)),
    );
    let (target, stored, unscaled, now) =
        (Target::from(autoscaler), autoscaler.status.clone(), report.status.clone(), report.now);
    report.plan.on_failure(move |error| {
        let (mut status, message) =
            (unscaled.clone(), format!("the HPA controller was unable to update the target scale: {error}"));
        set_condition(
            &mut status,
            &stored,
            Condition::new(ABLE_TO_SCALE, false, "FailedUpdateScale", message, now),
        );
        Write::status(&target, &stored, &status).into()
    });
    let message = format!("the HPA controller was able to update the target scale to {desired}");
    report.set(ABLE_TO_SCALE, true, RESCALED, message);
    report.status.last_scale_time = Some(now);
    Ok(())
}
