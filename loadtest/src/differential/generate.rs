//! Draws a script from a seed. It knows the catalog and what it has created so far, and nothing of any cluster.

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::catalog::{Catalog, Choices, Kind, Move, Theme};
use super::script::{Health, Policy, Script, Settings, Step, Target};

// How likely a new object is to have a field, by where the field is listed.
const OWN_FIELD: f64 = 0.35;
const POD_FIELD: f64 = 0.12;
const THEME_FIELD: f64 = 0.8;
/// How likely each part of a reference is to be spelt oddly.
const ODD_SPELLING: f64 = 0.15;
/// Stock backs off from a refusal for as long as it has lasted, so it must not last long.
const STEPS_UNDER_A_FAULT: usize = 3;

const DUTIES: [&str; 4] = ["volumes", "node-eviction", "garbage-collection", "cluster-settings"];

pub fn draw(catalog: &Catalog, seed: u64, changes: usize) -> Script {
    let mut rng = StdRng::seed_from_u64(seed);
    let count = rng.random_range(1..=2);
    let themes = catalog.themes.values().sample(&mut rng, count);
    let mut author = Author { catalog, rng, themes, nodes: Vec::new(), made: Vec::new(), steps: Vec::new() };
    author.begin();
    author.go_on(changes);
    author.end();
    Script(author.steps)
}

struct Author<'a> {
    catalog: &'a Catalog,
    rng: StdRng,
    themes: Vec<&'a Theme>,
    nodes: Vec<String>,
    /// What it has created, and not yet deleted.
    made: Vec<(Target, &'a Kind)>,
    steps: Vec<Step>,
}

impl<'a> Author<'a> {
    fn begin(&mut self) {
        let nodes = self.themes.iter().map(|theme| theme.nodes).max().unwrap_or_default();
        self.nodes = ('a'..='z').take(nodes).map(|letter| format!("$ID-{letter}")).collect();
        self.steps.extend(self.nodes.iter().map(|name| Step::AddNode { name: name.clone() }));
        for plurals in self.themes.clone().into_iter().flat_map(|theme| &theme.begins) {
            let step = self.pick(plurals).and_then(|plural| self.create(&plural));
            self.steps.extend(step);
        }
    }

    fn go_on(&mut self, changes: usize) {
        let weights = self.themes.iter().flat_map(|theme| &theme.moves).chain(&self.catalog.moves);
        let weights: Vec<(Move, u32)> = weights.map(|(sort, weight)| (*sort, *weight)).collect();
        let end = self.steps.len() + changes;
        // The step that lifts the fault in force, and where it is due.
        let mut lift: Option<(Step, usize)> = None;
        // A move may find nothing to act on, so there are spare draws.
        for _ in 0..changes * 10 {
            if self.steps.len() >= end {
                break;
            }
            let Ok(&(sort, _)) = weights.choose_weighted(&mut self.rng, |(_, weight)| *weight) else { break };
            let lifted_by = match sort {
                Move::Webhook => Some(Step::Admit),
                Move::Outage => Some(Step::ApiReturns),
                _ => None,
            };
            if lifted_by.is_some() && lift.is_some() {
                continue;
            }
            let Some(step) = self.step(sort) else { continue };
            self.steps.push(step);
            if let Some(step) = lifted_by {
                lift = Some((step, self.steps.len() + self.rng.random_range(1..=STEPS_UNDER_A_FAULT)));
            }
            self.steps.extend(lift.take_if(|(_, due)| self.steps.len() >= *due).map(|(step, _)| step));
        }
    }

    /// What was set up often shows only in what goes with an object.
    fn end(&mut self) {
        let step = match self.rng.random_range(0..20) {
            0 => {
                Some(Step::Delete { object: Target::named("namespaces", "$ID"), policy: Policy::Background })
            }
            1..10 => self.made_with(|_| true).and_then(|(object, _)| self.delete(object)),
            _ => None,
        };
        self.steps.extend(step);
    }

    fn step(&mut self, sort: Move) -> Option<Step> {
        let catalog = self.catalog;
        match sort {
            Move::Create => {
                let plural = self.themes.iter().flat_map(|theme| &theme.kinds).choose(&mut self.rng)?;
                self.create(plural)
            }
            Move::Set => {
                let (object, kind) = self.pick(&self.made.clone())?;
                match kind.subresources.iter().next().filter(|_| self.rng.random_bool(0.5)) {
                    Some((subresource, choices)) => self.change(object, "", choices, Some(subresource)),
                    None => self.change(object, "", &kind.fields, None),
                }
            }
            Move::SetTemplate => {
                let (object, kind) =
                    self.made_with(|kind| kind.template.is_some() && !kind.template_is_fixed)?;
                self.change(object, kind.template.as_ref()?, &catalog.pod_fields, None)
            }
            Move::Own => {
                let object = self.any_object()?;
                let owners = [json!(["$OWNER"]), json!(["$OWNER"]), json!(["$OWNER", "$OWNER"]), Value::Null];
                let choices = Choices::from([("/metadata/ownerReferences".into(), owners.into())]);
                self.change(object, "", &choices, None)
            }
            Move::Hold => {
                let object = self.any_object()?;
                self.change(object, "", &catalog.object_fields, None)
            }
            Move::Delete => {
                let object = self.any_object()?;
                // The rest of the script needs something to act on.
                let is_last = self.made.iter().all(|(made, _)| *made == object);
                if is_last { None } else { self.delete(object) }
            }
            Move::Pod => self.disturb_pod(),
            Move::Node => self.disturb_node(),
            Move::Webhook => {
                let (_, kind) = self.made_with(|kind| !kind.makes.is_empty())?;
                let operation = self.pick(&["CREATE", "CREATE", "UPDATE", "DELETE"])?.into();
                Some(Step::Refuse { operation, resource: self.pick(&kind.makes)? })
            }
            Move::Outage => (!self.steps.contains(&Step::ApiGoes)).then_some(Step::ApiGoes),
            Move::Shard => {
                let duty = self.pick(&DUTIES).filter(|_| self.rng.random_bool(0.3));
                Some(Step::MoveShard { duty: duty.map(String::from) })
            }
        }
    }

    fn create(&mut self, plural: &str) -> Option<Step> {
        let kind = self.catalog.kinds.get(plural)?;
        let name = self.pick(&kind.names)?;
        let object = Target::named(plural, self.fill(json!(name), None)?.as_str()?);
        if self.made.iter().any(|(made, _)| *made == object) {
            return None;
        }
        let mut with = Settings::new();
        if let Some(place) = &kind.template {
            if let Some(node) = self.pick(&self.nodes.clone()) {
                // The scheduler would choose between nodes by chance.
                let selector = match plural {
                    "daemonsets" => json!({"pool": "$ID"}),
                    _ => json!({"kubernetes.io/hostname": node}),
                };
                with.insert(format!("{place}/spec/nodeSelector"), selector);
            }
            let catalog = self.catalog;
            with.extend(self.some_of(place, &catalog.pod_fields, POD_FIELD));
            for theme in self.themes.clone() {
                with.extend(self.some_of(place, &theme.pod_fields, THEME_FIELD));
            }
        }
        for (choices, chance) in [(&kind.always, 1.0), (&kind.fields, OWN_FIELD), (&kind.fixed, OWN_FIELD)] {
            with.extend(self.some_of("", choices, chance));
        }
        self.made.push((object.clone(), kind));
        Some(Step::Create { object, with })
    }

    fn delete(&mut self, object: Target) -> Option<Step> {
        // Now and then it goes on being used, to reach objects that are terminating.
        if self.rng.random_bool(0.8) {
            self.made.retain(|(made, _)| *made != object);
        }
        Some(Step::Delete {
            object,
            policy: self.pick(&[
                Policy::Background,
                Policy::Background,
                Policy::Foreground,
                Policy::Orphan,
            ])?,
        })
    }

    fn some_of(&mut self, place: &str, choices: &Choices, chance: f64) -> Settings {
        let draw = |(field, values): (&String, &Vec<Value>)| {
            let value = self.pick(values).filter(|value| !value.is_null() && self.rng.random_bool(chance))?;
            Some((format!("{place}{field}"), self.fill(value, None)?))
        };
        choices.iter().filter_map(draw).collect()
    }

    /// A field with more values is changed more often.
    fn change(
        &mut self,
        object: Target,
        place: &str,
        choices: &Choices,
        subresource: Option<&String>,
    ) -> Option<Step> {
        let pairs = choices.iter().flat_map(|(field, values)| values.iter().map(move |value| (field, value)));
        let (field, value) = pairs.choose(&mut self.rng)?;
        let to = self.fill(value.clone(), Some(&object))?;
        let field = format!("{place}{field}");
        let is_new = self.last_value(&object, &field) != Some(&to);
        is_new.then(|| Step::Set { object, field, to, subresource: subresource.cloned() })
    }

    fn last_value(&self, target: &Target, pointer: &str) -> Option<&Value> {
        self.steps.iter().rev().find_map(|step| match step {
            Step::Set { object, field, to, .. } if object == target && field == pointer => Some(to),
            Step::Create { object, with } if object == target => with.get(pointer),
            _ => None,
        })
    }

    fn disturb_pod(&mut self) -> Option<Step> {
        let (workload, _) = self.made_with(|kind| kind.template.is_some())?;
        let pod = self.one_of("pods", &workload);
        let catalog = self.catalog;
        Some(match self.rng.random_range(0..10) {
            0..5 => Step::Exit { pod, code: self.pick(&[0, 0, 0, 1, 42])? },
            5 => Step::Probe { pod, ready: self.rng.random_bool(0.3) },
            6 => Step::Release { pod },
            7 => self.change(pod, "", &catalog.kinds.get("pods")?.fields, None)?,
            _ => Step::Evict { pod },
        })
    }

    fn disturb_node(&mut self) -> Option<Step> {
        let (node, catalog) = (self.pick(&self.nodes.clone())?, self.catalog);
        if self.rng.random_bool(0.6) {
            return self.change(Target::named("nodes", &node), "", &catalog.kinds.get("nodes")?.fields, None);
        }
        Some(Step::Kubelet { node, is: self.pick(&[Health::Ready, Health::NotReady, Health::Silent])? })
    }

    /// One that it has created, or one that controllers made for that.
    fn any_object(&mut self) -> Option<Target> {
        let (object, kind) = self.made_with(|_| true)?;
        match self.pick(&kind.makes).filter(|_| self.rng.random_bool(0.5)) {
            Some(plural) => Some(self.one_of(&plural, &object)),
            None => Some(object),
        }
    }

    fn one_of(&mut self, plural: &str, parent: &Target) -> Target {
        Target { nth: Some(self.rng.random_range(0..2)), ..Target::named(plural, &parent.name) }
    }

    fn made_with(&mut self, wanted: impl Fn(&Kind) -> bool) -> Option<(Target, &'a Kind)> {
        self.made.iter().filter(|(_, kind)| wanted(kind)).choose(&mut self.rng).cloned()
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> Option<T> {
        items.choose(&mut self.rng).cloned()
    }

    /// Replaces the catalog's placeholders in a value for `object`. None if there is nothing to refer to.
    fn fill(&mut self, value: Value, object: Option<&Target>) -> Option<Value> {
        Some(match value {
            Value::Array(items) => {
                items.into_iter().map(|item| self.fill(item, object)).collect::<Option<_>>()?
            }
            Value::Object(fields) => {
                let filled = fields.into_iter().map(|(key, value)| Some((key, self.fill(value, object)?)));
                Value::Object(filled.collect::<Option<_>>()?)
            }
            Value::String(text) => match (text.as_str(), object) {
                ("$APP", _) => json!(self.made_with(|kind| kind.template.is_some())?.0.name),
                ("$NAME", Some(object)) => json!(object.name),
                ("$OWNER", _) => self.owner_reference(object)?,
                ("$TARGET", _) => {
                    let (target, kind) = self.made_with(|kind| kind.fields.contains_key("/spec/replicas"))?;
                    self.reference(&target, kind)?
                }
                _ => json!(text),
            },
            other => other,
        })
    }

    fn owner_reference(&mut self, dependent: Option<&Target>) -> Option<Value> {
        let others = self.made.iter().filter(|(made, _)| Some(made) != dependent);
        let (owner, kind) = others.choose(&mut self.rng).cloned()?;
        let mut reference = self.reference(&owner, kind)?;
        reference["uid"] = json!(format!("$UID({owner})"));
        for (flag, chance) in [("controller", 0.3), ("blockOwnerDeletion", 0.5)] {
            if self.rng.random_bool(chance) {
                reference[flag] = json!(true);
            }
        }
        if self.rng.random_bool(ODD_SPELLING / 2.0) {
            reference[self.pick(&["name", "uid"])?] = json!("other");
        }
        Some(reference)
    }

    fn reference(&mut self, object: &Target, kind: &Kind) -> Option<Value> {
        let mut reference = json!({"apiVersion": kind.api_version, "kind": kind.kind, "name": object.name});
        if self.rng.random_bool(ODD_SPELLING) {
            let older = format!("{}beta1", kind.api_version);
            let shouted = kind.api_version.to_uppercase();
            let spellings = [&older, &older, &shouted, "v1", "/v1", "extensions/v1beta1", "example.org/v1"];
            reference["apiVersion"] = json!(self.pick(&spellings)?);
        }
        if self.rng.random_bool(ODD_SPELLING) {
            let (lower, upper) = (kind.kind.to_lowercase(), kind.kind.to_uppercase());
            reference["kind"] = json!(self.pick(&[&lower, &lower, &upper, &object.plural])?);
        }
        Some(reference)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::super::catalog::BUILT_IN;
    use super::*;

    fn scripts() -> (Catalog, Vec<Script>) {
        let catalog = Catalog::parse(BUILT_IN).unwrap();
        let scripts = (1..=200).map(|seed| draw(&catalog, seed, 8)).collect();
        (catalog, scripts)
    }

    #[test]
    fn a_seed_always_gives_the_same_script() {
        assert_eq!(scripts().1, scripts().1);
    }

    #[test]
    fn a_printed_script_reads_back_the_same() {
        for script in scripts().1 {
            assert_eq!(Script::parse(&script.to_string()).unwrap(), script);
        }
    }

    #[test]
    fn two_hundred_seeds_create_every_kind_and_take_every_sort_of_step() {
        let (catalog, scripts) = scripts();
        let steps: Vec<_> = scripts.iter().flat_map(|script| &script.0).collect();
        for (plural, _) in catalog.kinds.iter().filter(|(_, kind)| !kind.names.is_empty()) {
            let creates =
                |step: &&Step| matches!(step, Step::Create { object, .. } if object.plural == *plural);
            assert!(steps.iter().any(creates), "{plural}");
        }
        let sorts: BTreeSet<_> = steps.iter().map(|step| json!(step)["do"].to_string()).collect();
        assert_eq!(sorts.len(), 14, "{sorts:?}");
    }
}
