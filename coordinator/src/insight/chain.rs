//! An object and those that it waits for, and the sentence that they come to. No I/O.

use bulkhead_proto::Severity;
use bulkhead_proto::insight::{Explained, ObjectRef};

/// The object that was asked about comes first.
#[derive(Default)]
pub struct Chain(pub Vec<Link>);

pub struct Link {
    pub object: ObjectRef,
    pub parent: Option<usize>,
    /// At least one, the weightiest first.
    pub entries: Vec<Explained>,
}

impl Chain {
    /// What is seen of the first object, then each cause on the way down, and what is seen of the last.
    pub fn summary(&self, is_complete: bool) -> String {
        let (path, root) = (self.path(0), &self.0[0].entries[0]);
        let last = path.len().saturating_sub(1);
        let told = path
            .iter()
            .enumerate()
            .filter(|(at, it)| [0, last].contains(at) || it.weight() == Severity::Cause);
        let clauses: Vec<_> = told
            .map(|(_, entry)| format!("{} {}", entry.title(), entry.reason.trim_end_matches('.')))
            .collect();
        match root.code.as_str() {
            _ if !clauses.is_empty() => clauses.join(", because ") + ".",
            _ if !is_complete => format!("{} could not be judged in full.", root.title()),
            "Settled" => format!("{} has nothing to do.", root.title()),
            "Unjudged" => format!("{} {}.", root.title(), root.reason),
            _ => format!("{} has nothing to do: it {}.", root.title(), root.reason),
        }
    }

    /// The weightiest entry of each object from this one down to the cause. Empty if it waits for nothing.
    fn path(&self, at: usize) -> Vec<&Explained> {
        let (entries, lead) = (&self.0[at].entries, &self.0[at].entries[0]);
        if lead.weight() == Severity::Note {
            return Vec::new();
        }
        let equals = || entries.iter().take(if lead.weight() == Severity::Cause { 1 } else { entries.len() });
        let is_awaited =
            |child: &usize| equals().any(|entry| entry.waits_for.contains(&self.0[*child].object));
        let paths = self.children(at).filter(is_awaited).map(|child| self.path(child));
        let best = paths.rev().max_by_key(|path| path.iter().map(|entry| entry.weight()).max());
        [lead].into_iter().chain(best.into_iter().flatten()).collect()
    }

    fn children(&self, parent: usize) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.0.len()).filter(move |at| self.0[*at].parent == Some(parent))
    }

    /// Each object before those that it waits for.
    pub fn flatten(&self) -> Vec<Explained> {
        let (mut all, mut due) = (Vec::new(), vec![(0, 0)]);
        while let Some((at, depth)) = due.pop() {
            all.extend(self.0[at].entries.iter().map(|entry| Explained { depth, ..entry.clone() }));
            due.extend(self.children(at).rev().map(|child| (child, depth + 1)));
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each link as its name, its parent, its severity and its reason.
    fn chain(links: &[(&str, Option<usize>, &str, &str)]) -> Chain {
        let object = |name: &str| ObjectRef { kind: "K".into(), name: name.into(), ..ObjectRef::default() };
        let link = |(at, &(name, parent, severity, reason)): (usize, &(&str, _, &str, &str))| {
            let waits_for =
                links.iter().filter(|link| link.1 == Some(at)).map(|link| object(link.0)).collect();
            let [kind, own, severity, reason] = ["K", name, severity, reason].map(Into::into);
            let entry = Explained { kind, name: own, severity, reason, waits_for, ..Explained::default() };
            Link { object: object(name), parent, entries: vec![entry] }
        };
        Chain(links.iter().enumerate().map(link).collect())
    }

    #[test]
    fn the_sentence_skips_symptoms_and_follows_the_branch_that_has_a_cause() {
        let stuck = chain(&[
            ("web", None, "symptom", "is short"),
            ("set", Some(0), "symptom", "is short too"),
            ("slow", Some(1), "symptom", "starts"),
            ("stuck", Some(1), "cause", "is not scheduled"),
            ("data", Some(3), "cause", "has no class."),
        ]);
        assert_eq!(
            stuck.summary(true),
            "K web is short, because K stuck is not scheduled, because K data has no class."
        );
        let order: Vec<_> = stuck.flatten().iter().map(|it| format!("{}{}", it.depth, it.name)).collect();
        assert_eq!(order, ["0web", "1set", "2slow", "2stuck", "3data"]);
    }

    #[test]
    fn health_is_claimed_only_if_everybody_has_answered() {
        let fine = chain(&[("job", None, "note", "has ended")]);
        assert_eq!(fine.summary(true), "K job has nothing to do: it has ended.");
        assert_eq!(fine.summary(false), "K job could not be judged in full.");
    }
}
