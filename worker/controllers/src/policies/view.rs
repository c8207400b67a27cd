//! ValidatingAdmissionPolicies.

use std::collections::BTreeSet;

use bulkhead_runtime::{Kind, Meta, Name, Reach, View};
use serde::Deserialize;

use crate::cluster::DUTY;

/// A rule is a product of three lists.
const MOST_PER_RULE: usize = 10_000;

/// A group and a version, with a kind or its plural.
pub type Triple<'a> = (&'a str, &'a str, &'a str);

#[derive(Deserialize)]
pub struct Policy {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    #[serde(default)]
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    param_kind: Option<ParamKind>,
    match_constraints: Constraints,
    validations: Vec<Validation>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ParamKind {
    api_version: Name,
    kind: Name,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Constraints {
    resource_rules: Vec<Rule>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rule {
    api_groups: Vec<Name>,
    api_versions: Vec<Name>,
    resources: Vec<Name>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Validation {
    expression: String,
    message_expression: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: i64,
}

impl View for Policy {
    const KIND: Kind = Kind::cluster_scoped(
        "admissionregistration.k8s.io",
        "v1",
        "ValidatingAdmissionPolicy",
        "validatingadmissionpolicies",
    );
    const REACH: Reach = Reach::Duty(DUTY);

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl Policy {
    /// Those that stock checks, each with the path of its field.
    pub fn expressions(&self) -> impl Iterator<Item = (String, &str)> {
        let all = self.spec.validations.iter().enumerate().flat_map(|(at, it)| {
            [("expression", &it.expression), ("messageExpression", &it.message_expression)]
                .map(|(field, text)| (format!("spec.validations[{at}].{field}"), text.as_str()))
        });
        all.filter(|(_, text)| !text.is_empty())
    }

    /// Those that it names, rule by rule. As in stock, wildcards match nothing here.
    pub fn resources(&self) -> Vec<Triple<'_>> {
        let (mut all, mut met) = (Vec::new(), BTreeSet::new());
        for Rule { api_groups, api_versions, resources } in &self.spec.match_constraints.resource_rules {
            let [groups, versions, plurals] = [api_groups, api_versions, resources]
                .map(|names| BTreeSet::from_iter(names.iter().map(Name::as_str)));
            let triples =
                groups.iter().flat_map(|group| versions.iter().map(move |version| (*group, *version)));
            let triples = triples
                .flat_map(|(group, version)| plurals.iter().map(move |plural| (group, version, *plural)));
            all.extend(triples.take(MOST_PER_RULE).filter(|triple| met.insert(*triple)));
        }
        all
    }

    pub fn params(&self) -> Option<Triple<'_>> {
        let ParamKind { api_version, kind } = self.spec.param_kind.as_ref()?;
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        Some((group, version, kind))
    }
}
