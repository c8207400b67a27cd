//! Finds where the engines differ, and tells the differences that are meant from the others.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::digest::{ACT, COUNT, Digest};
use super::script::Script;

pub const BUILT_IN: &str = include_str!("known.yaml");

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Difference {
    pub subject: String,
    pub aspect: String,
    pub stock: Vec<String>,
    pub bulkhead: Vec<String>,
}

impl Difference {
    pub fn is_act(&self) -> bool {
        self.aspect.starts_with(ACT)
    }

    /// Whether two scripts show the same thing.
    pub fn is_like(&self, other: &Self) -> bool {
        let lean = |it: &Self| it.stock.len().cmp(&it.bulkhead.len());
        (&self.subject, &self.aspect, lean(self)) == (&other.subject, &other.aspect, lean(other))
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |values: &[String]| match values {
            _ if self.aspect == COUNT => values.len().to_string(),
            [] if self.is_act() => "never".into(),
            [] => "none".into(),
            _ => values.join(", "),
        };
        let (stock, bulkhead) = (show(&self.stock), show(&self.bulkhead));
        write!(f, "{} {}: under stock {stock}; under Bulkhead {bulkhead}", self.subject, self.aspect)
    }
}

/// The facts on which no take of stock agrees with any take of Bulkhead, destructive acts first. So each further take
/// weeds out what is left to chance.
pub fn differences(stock: &[Digest], bulkhead: &[Digest]) -> Vec<Difference> {
    let differ = |subject: &String, aspect: &str| {
        let values =
            |take: &Digest| take.0.get(subject).and_then(|it| it.get(aspect)).cloned().unwrap_or_default();
        let (stock, bulkhead): (Vec<_>, Vec<_>) =
            (stock.iter().map(values).collect(), bulkhead.iter().map(values).collect());
        if stock.iter().any(|values| bulkhead.contains(values)) {
            return None;
        }
        let (stock, bulkhead) = (stock.into_iter().next()?, bulkhead.into_iter().next()?);
        Some(Difference { subject: subject.clone(), aspect: aspect.into(), stock, bulkhead })
    };
    let subjects = stock.iter().chain(bulkhead).flat_map(|take| &take.0);
    let facts: BTreeSet<_> =
        subjects.flat_map(|(subject, facts)| facts.keys().map(move |aspect| (subject, aspect))).collect();
    let mut found: Vec<_> =
        facts.into_iter().filter_map(|(subject, aspect)| differ(subject, aspect)).collect();

    // Where an object is missing on one side, each of its fields would say so again.
    let miscounted: BTreeSet<_> =
        found.iter().filter(|it| it.aspect == COUNT).map(|it| it.subject.clone()).collect();
    found.retain(|it| it.is_act() || it.aspect == COUNT || !miscounted.contains(&it.subject));
    found.sort_by_key(|it| (!it.is_act(), it.aspect != COUNT));
    found
}

/// An entry of `known.yaml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Known {
    pub reason: String,
    facts: Vec<String>,
    #[serde(default)]
    when: Vec<String>,
}

impl Known {
    pub fn parse(text: &str) -> Result<Vec<Self>> {
        Ok(serde_saphyr::from_str(text)?)
    }

    pub fn covers(&self, script: &Script, difference: &Difference) -> bool {
        let fact = difference.to_string();
        self.facts.iter().any(|pattern| matches(pattern, &fact))
            && self.when.iter().all(|pattern| script.0.iter().any(|step| matches(pattern, &step.to_string())))
    }
}

/// Whether `text` has the parts of `pattern` that lie between asterisks, in their order.
fn matches(pattern: &str, text: &str) -> bool {
    pattern.split('*').try_fold(text, |rest, part| Some(rest.split_once(part)?.1)).is_some()
}

#[cfg(test)]
mod tests {
    use super::super::script::Step;
    use super::*;

    fn take(facts: &[(&str, &str)]) -> Digest {
        let facts = facts.iter().map(|(aspect, value)| (aspect.to_string(), vec![value.to_string()]));
        Digest([("pods/a".to_owned(), facts.collect())].into())
    }

    fn lines(stock: &[Digest], bulkhead: &[Digest]) -> Vec<String> {
        differences(stock, bulkhead).iter().map(ToString::to_string).collect()
    }

    #[test]
    fn a_missing_object_is_reported_by_its_act_and_its_count_and_not_by_its_fields() {
        let (kept, deleted) =
            (take(&[(COUNT, "one"), ("/spec", "1")]), take(&[("act: deleted", "at step 2")]));
        let expected = [
            "pods/a act: deleted: under stock never; under Bulkhead at step 2",
            "pods/a count: under stock 1; under Bulkhead 0",
        ];
        assert_eq!(lines(&[kept], &[deleted]), expected);
    }

    #[test]
    fn what_the_other_engine_also_does_in_some_take_is_no_difference() {
        let stock = [take(&[("/a", "1"), ("/b", "1")]), take(&[("/a", "2"), ("/b", "1")])];
        let bulkhead = [take(&[("/a", "2"), ("/b", "2")]), take(&[("/a", "3"), ("/b", "2")])];
        assert_eq!(lines(&stock, &bulkhead), ["pods/a /b: under stock 1; under Bulkhead 2"]);
    }

    #[test]
    fn a_known_difference_covers_only_its_facts_in_its_scripts() {
        let known = Known::parse("[{reason: why, facts: ['pods/* /a:'], when: [admit]}]").unwrap();
        let found = differences(&[take(&[("/a", "1"), ("/b", "1")])], &[take(&[])]);
        let script = Script(vec![Step::Admit]);
        assert!(known[0].covers(&script, &found[0]));
        assert!(!known[0].covers(&script, &found[1]));
        assert!(!known[0].covers(&Script(vec![Step::ApiGoes]), &found[0]));
    }

    #[test]
    fn each_built_in_entry_names_facts_and_a_reason() {
        for known in Known::parse(BUILT_IN).unwrap() {
            assert!(!known.facts.is_empty() && !known.reason.is_empty());
        }
    }
}
