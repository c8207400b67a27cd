//! The workers that this replica has seen vanish without a word.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::members::Members;

const SHOWN_FOR: SignedDuration = SignedDuration::from_mins(30);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loss {
    pub worker: String,
    pub at: Timestamp,
    pub is_back: bool,
}

#[derive(Default)]
pub struct Losses {
    /// The live workers, and whether each has said that it is leaving.
    live: BTreeMap<String, bool>,
    lost: BTreeMap<String, Timestamp>,
}

impl Losses {
    pub fn observe(&mut self, members: &Members, now: Timestamp) {
        let live = members.by_name().into_iter();
        let live = live
            .map(|(name, (_, it))| (name.to_owned(), it.live_report().is_some_and(|it| it.leaving)))
            .collect();
        let before = std::mem::replace(&mut self.live, live);
        let vanished =
            before.into_iter().filter(|(name, was_leaving)| !was_leaving && !self.live.contains_key(name));
        self.lost.extend(vanished.map(|(name, _)| (name, now)));
        self.lost.retain(|_, at| now.duration_since(*at) < SHOWN_FOR);
    }

    pub fn recent(&self, now: Timestamp) -> Vec<Loss> {
        let recent = self.lost.iter().filter(|(_, at)| now.duration_since(**at) < SHOWN_FOR);
        recent
            .map(|(name, at)| Loss { worker: name.clone(), at: *at, is_back: self.live.contains_key(name) })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use bulkhead_protocol::Report;

    use super::*;
    use crate::members::tests::named;

    #[test]
    fn one_that_said_goodbye_is_no_loss_and_one_that_returns_is_still_told_of() {
        let (mut losses, at, mut both) =
            (Losses::default(), Timestamp::UNIX_EPOCH, named(&["killed", "stopped"]));
        both.0.values_mut().last().unwrap().report =
            Some(Arc::new(Report { leaving: true, ..Report::default() }));
        losses.observe(&both, at);
        losses.observe(&named(&[]), at);
        assert_eq!(losses.recent(at), [Loss { worker: "killed".into(), at, is_back: false }]);
        losses.observe(&named(&["killed"]), at);
        assert!(losses.recent(at)[0].is_back && losses.recent(at + SHOWN_FOR).is_empty());
    }
}
