//! Checks each generation of a ValidatingAdmissionPolicy against the schemas of the kinds that it matches, and lists what it
//! finds in the status. The apiserver enforces the policy either way.

mod checker;
mod functions;
mod schemas;
#[cfg(test)]
mod tests;
mod types;
mod view;

use bulkhead_runtime::{Controller, Event, Halt, Outcome, Plan, Scope, View, World, Write};
use serde_json::{Value, json};

use self::checker::Checker;
use self::schemas::Document;
use self::types::Type;
use self::view::Policy;
use crate::cluster::DUTY;

/// As in stock.
const MOST_KINDS: usize = 10;

pub fn controller() -> Controller {
    Controller::new("validatingadmissionpolicy-status-controller", Scope::Duty(DUTY), reconcile)
        .reconciles::<Policy>()
        .may_on(&["patch"], Policy::KIND, "status")
}

#[derive(Default)]
struct Findings {
    /// In the order of the policy's expressions.
    warnings: Vec<String>,
    /// Why some of it could not be judged.
    gap: Option<String>,
}

fn reconcile(name: &str, world: &World<'_>) -> Outcome {
    let unseen =
        world.get::<Policy>(name).filter(|policy| policy.status.observed_generation < policy.meta.generation);
    let Some(policy) = unseen else { return Ok(Plan::new()) };
    let Findings { warnings, gap } = check(policy, world)?;
    let warnings = policy.expressions().zip(warnings).filter(|(_, warning)| !warning.is_empty());
    let warnings: Vec<_> =
        warnings.map(|((field, _), warning)| json!({"fieldRef": field, "warning": warning})).collect();
    // An empty `typeChecking` says that all is well.
    let checking = match (warnings.is_empty(), &gap) {
        (false, _) => json!({"expressionWarnings": warnings}),
        (true, None) => json!({"expressionWarnings": null}),
        (true, Some(_)) => Value::Null,
    };
    let status = json!({"observedGeneration": policy.meta.generation, "typeChecking": checking});
    let write = Write::patch(policy, json!({"status": status})).subresource("status");
    let event = gap
        .map(|gap| Event::normal(policy, "NotFullyChecked", format!("Not all could be type-checked: {gap}")));
    Ok(event.into_iter().fold(write, Write::announce).into())
}

fn check(policy: &Policy, world: &World<'_>) -> Result<Findings, Halt> {
    // A definition is often applied together with its policy.
    let catalog = world.live_catalog()?;
    let served = policy.resources().into_iter().filter_map(|(group, version, plural)| {
        let resource =
            catalog.find_plural(group, plural).filter(|it| it.versions.iter().any(|it| it == version))?;
        Some((group, version, resource.kind.name))
    });
    let kinds: Vec<_> = served.take(MOST_KINDS).collect();
    // All are asked for before the first is waited on.
    let documents: Vec<_> =
        kinds.iter().map(|(group, version, _)| Document::read(group, version, world)).collect();
    let of_params = policy
        .params()
        .map(|(group, version, _)| Document::read(group, version, world))
        .transpose()?
        .flatten();
    let params = policy.params().and_then(|kind| Type::of_kind(of_params.as_ref()?, kind));

    let mut findings =
        Findings { warnings: policy.expressions().map(|_| String::new()).collect(), gap: None };
    if policy.params().is_some() && params.is_none() {
        findings.gap = Some("the kind of its parameters has no schema".to_owned());
    }
    for (kind @ (group, version, name), document) in kinds.into_iter().zip(documents) {
        let (document, title) = (document?, format!("{group}/{version}, Kind={name}"));
        let Some(object) = document.as_ref().and_then(|document| Type::of_kind(document, kind)) else {
            findings.gap = Some(format!("{title} has no schema"));
            continue;
        };
        let mut checker = Checker::new(object, params.clone().unwrap_or(Type::Dyn));
        for ((_, expression), warning) in policy.expressions().zip(&mut findings.warnings) {
            let errors = checker.errors_in(expression);
            if !errors.is_empty() {
                let separator = if warning.is_empty() { "" } else { "\n" };
                *warning += &format!("{separator}{title}: {}\n", errors.join("\n"));
            }
        }
        findings.gap = checker.gap.or(findings.gap);
    }
    Ok(findings)
}
