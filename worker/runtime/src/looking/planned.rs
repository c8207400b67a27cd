//! A plan's writes as operators are shown them: what is written to, and never what is written.

use std::collections::HashMap;

use bulkhead_feeds::Version;
use bulkhead_proto::insight::PlannedWrite;
use serde_json::Value;

use crate::plan::{Action, Write};
use crate::writer::Braking;

const MOST_FIELDS: usize = 12;
const LONGEST_PATH: usize = 120;

/// Each with the version of its object. Like writes become one, with their number.
pub fn summarise<'a>(
    controller: &str,
    writes: impl Iterator<Item = &'a Write>,
    braking: &Braking,
) -> Vec<(PlannedWrite, Version)> {
    let (mut summary, mut places) = (Vec::<(PlannedWrite, Version)>::new(), HashMap::new());
    for write in writes {
        let shown = show(controller, write, braking);
        let place = *places.entry(shown.clone()).or_insert(summary.len());
        match summary.get_mut(place) {
            Some((like, _)) => like.count += 1,
            None => summary.push((shown, write.target.version)),
        }
    }
    summary
}

fn show(controller: &str, write: &Write, braking: &Braking) -> PlannedWrite {
    let (target, mut fields) = (&write.target, Vec::new());
    if matches!(write.action, Action::MergePatch | Action::StrategicPatch) {
        add_paths(&write.planned_body(), "", &mut fields);
    }
    let is_unnamed = write.name_prefix.is_some() || write.action == Action::DeleteAll;
    let pause = braking.pause_of(controller, target.tenant(), write.is_disruptive());
    PlannedWrite {
        controller: controller.into(),
        verb: write.action.verb().into(),
        group: target.kind.group.into(),
        kind: target.kind.name.into(),
        resource: target.kind.plural.into(),
        subresource: write.subresource.unwrap_or_default().into(),
        namespace: target.namespace.to_string(),
        name: match is_unnamed {
            true => format!("{}*", write.name_prefix.as_deref().unwrap_or_default()),
            false => target.name.to_string(),
        },
        fields,
        count: 1,
        destructive: write.is_disruptive(),
        held_by: pause.map(|pause| pause.to_string()),
    }
}

fn add_paths(patch: &Value, path: &str, paths: &mut Vec<String>) {
    match patch {
        _ if paths.len() >= MOST_FIELDS => {}
        Value::Object(fields) if path.len() < LONGEST_PATH => {
            for (name, value) in fields {
                add_paths(
                    value,
                    &if path.is_empty() { name.clone() } else { format!("{path}.{name}") },
                    paths,
                );
            }
        }
        _ => paths.push(path[..path.floor_char_boundary(2 * LONGEST_PATH)].to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use bulkhead_feeds::Kind;
    use serde_json::json;

    use super::*;
    use crate::object::Meta;
    use crate::plan::Target;

    #[test]
    fn paths_are_shown_and_values_never() {
        let kind = Kind::namespaced("", "v1", "Secret", "secrets");
        let secret = Target::new(kind, &Meta { name: "token".into(), ..Meta::default() });
        let create = Write::create(
            kind,
            "shop",
            json!({"metadata": {"generateName": "a-"}, "data": {"key": "hunter2"}}),
        );
        let patch = Write::patch(
            secret,
            json!({"data": {"token": "hunter2"}, "metadata": {"finalizers": ["hunter2"]}}),
        );
        let summary = summarise("c", [&create, &patch, &create].into_iter(), &Braking::new(None));
        let shown: Vec<_> =
            summary.iter().map(|(it, _)| (it.name.as_str(), it.count, it.fields.join(" "))).collect();
        assert_eq!(
            shown,
            [("a-*", 2, String::new()), ("token", 1, "data.token metadata.finalizers".to_owned())]
        );
        assert!(!format!("{summary:?}").contains("hunter2"));
    }
}
