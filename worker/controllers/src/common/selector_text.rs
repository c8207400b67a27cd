//! Label selectors as text: reading a scale's, checking those that the apiserver does not, and quoting them.

use bulkhead_runtime::{Name, Operator, Requirement, Selector};

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadSelector {
    #[error("unable to parse requirement {0:?}")]
    Requirement(String),
    #[error("{0:?} is not a valid label selector operator")]
    Operator(String),
    #[error("the values for {0:?} must not be empty")]
    NoValues(String),
    #[error("the values for {0:?} must be empty")]
    HasValues(String),
    #[error("{0:?} is not a valid label key")]
    Key(String),
    #[error("{0:?} is not a valid label value")]
    Value(String),
}

/// Reads the syntax of the `labelSelector` parameter.
pub fn parse(text: &str) -> Result<Selector, BadSelector> {
    let mut selector = Selector::default();
    let mut is_in_list = false;
    let ends_term = |c| {
        is_in_list = c == '(' || (is_in_list && c != ')');
        c == ',' && !is_in_list
    };
    for term in text.split(ends_term).map(str::trim) {
        let required = requirement(term).ok_or_else(|| BadSelector::Requirement(term.into()))?;
        match (&required.operator, &required.values[..]) {
            // Only these can use the index of labels.
            (Operator::In, [value]) if !selector.match_labels.has(&required.key) => {
                selector.match_labels.insert(&required.key, value.clone());
            }
            _ => selector.match_expressions.push(required),
        }
    }
    check(&selector).map(|()| selector)
}

fn requirement(term: &str) -> Option<Requirement> {
    let of = |key: &str, operator, values: Vec<&str>| {
        let values = values.into_iter().map(|value| Name::from(value.trim())).collect();
        Some(Requirement { key: key.trim().into(), operator, values })
    };
    if let Some((head, list)) = term.split_once('(') {
        let values = list.strip_suffix(')')?.split(',').collect();
        return match head.split_whitespace().collect::<Vec<_>>()[..] {
            [key, "in"] => of(key, Operator::In, values),
            [key, "notin"] => of(key, Operator::NotIn, values),
            _ => None,
        };
    }
    match (term.split_once("!="), term.split_once("==").or(term.split_once('=')), term.strip_prefix('!')) {
        (Some((key, value)), ..) => of(key, Operator::NotIn, vec![value]),
        (_, Some((key, value)), _) => of(key, Operator::In, vec![value]),
        (.., Some(key)) => of(key, Operator::DoesNotExist, Vec::new()),
        _ => of(term, Operator::Exists, Vec::new()),
    }
}

/// A selector that passes prints as a query that means the same.
pub fn check(selector: &Selector) -> Result<(), BadSelector> {
    for Requirement { key, operator, values } in &selector.match_expressions {
        match (operator, values.is_empty()) {
            (Operator::Other(name), _) => {
                return Err(BadSelector::Operator(name.to_string()));
            }
            (Operator::In | Operator::NotIn, true) => {
                return Err(BadSelector::NoValues(key.to_string()));
            }
            (Operator::Exists | Operator::DoesNotExist, false) => {
                return Err(BadSelector::HasValues(key.to_string()));
            }
            _ => check_label(key, values.iter().map(Name::as_str))?,
        }
    }
    selector.match_labels.iter().try_for_each(|(key, value)| check_label(key, [value]))
}

fn check_label<'a>(key: &str, values: impl IntoIterator<Item = &'a str>) -> Result<(), BadSelector> {
    let is_word = |word: &str, longest| {
        let is_alphanumeric = |c: char| c.is_ascii_alphanumeric();
        word.len() <= longest
            && word.starts_with(is_alphanumeric)
            && word.ends_with(is_alphanumeric)
            && word.chars().all(|c| is_alphanumeric(c) || "-_.".contains(c))
    };
    if !key
        .split_once('/')
        .map_or(is_word(key, 63), |(domain, name)| is_word(domain, 253) && is_word(name, 63))
    {
        return Err(BadSelector::Key(key.into()));
    }
    match values.into_iter().find(|value| !value.is_empty() && !is_word(value, 63)) {
        Some(value) => Err(BadSelector::Value(value.into())),
        None => Ok(()),
    }
}

/// In the notation of stock's Events and conditions.
pub fn quote(selector: Option<&Selector>) -> String {
    let Some(selector) = selector else { return "nil".to_owned() };
    let labels: String =
        selector.match_labels.iter().map(|(key, value)| format!("{key}: {value},")).collect();
    let expression = |Requirement { key, operator, values }: &Requirement| {
        format!("LabelSelectorRequirement{{Key:{key},Operator:{operator:?},Values:[{}],}},", values.join(" "))
    };
    let expressions: String = selector.match_expressions.iter().map(expression).collect();
    format!(
        "&LabelSelector{{MatchLabels:map[string]string{{{labels}}},MatchExpressions:[]LabelSelectorRequirement{{{expressions}}},}}"
    )
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn every_form_of_term_is_read_and_nonsense_is_refused() {
        let parsed = parse("a=1, b==2,c!=3,d in (5, 4),e notin(6),x.io/f,!g,a=").unwrap();
        assert_eq!(parsed.to_string(), "a=1,a in (),b=2,c notin (3),d in (4,5),e notin (6),!g,x.io/f");
        for text in ["", "a=1,", "a=b=c", "a in (1", "a like (1)", "a b", "map[a:b]", "=1"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn whatever_parses_prints_as_a_selector_that_matches_the_same() {
        let pieces = ["a", "b", "=", "!=", "!", ",", " in (", " notin (", ")", " ", "é"];
        let objects = ["", "a", "b"].map(|value| [("a", value)].into_iter().collect());
        let mut rng = StdRng::seed_from_u64(1);
        let mut text =
            || (0..rng.random_range(1..7)).map(|_| *pieces.choose(&mut rng).unwrap()).collect::<String>();
        let parsed: Vec<Selector> = (0..10_000).filter_map(|_| parse(&text()).ok()).collect();
        assert!(parsed.len() > 500);
        for selector in parsed {
            let again = parse(&selector.to_string()).unwrap();
            assert!(
                objects.iter().all(|labels| again.matches(labels) == selector.matches(labels)),
                "{selector}"
            );
        }
    }
}
