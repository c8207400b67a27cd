//! How a pod asks its simulated kubelet to behave.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::SignedDuration;

const PREFIX: &str = "sim.bulkhead.internal/";
const COMPLETION_INDEX: &str = "batch.kubernetes.io/job-completion-index";

/// One wish, to be put on a pod or a template as an annotation.
#[derive(Clone, Copy, Debug)]
pub enum Steer {
    /// Runs, but never passes its readiness probe.
    NeverReady,
    ReadyAfter(Duration),
    /// Never gets its image.
    Pending,
    /// Is refused by the kubelet, and so Failed at once.
    Reject,
    Exit(i32),
    /// Exits with each code in turn as its containers restart in place. The last one repeats.
    ExitEach(&'static [i32]),
    /// The exit code for one completion index, or None to keep running.
    ExitAtIndex(u32, Option<i32>),
    /// How long it runs before each exit; by default, no time at all.
    RunFor(Duration),
    /// Keeps running once deleted, until released.
    HoldTermination,
}

impl Steer {
    pub fn annotation(self) -> (String, String) {
        let millis = |duration: Duration| format!("{}ms", duration.as_millis());
        let (key, value) = match self {
            Self::NeverReady => ("ready-after".into(), "never".into()),
            Self::ReadyAfter(delay) => ("ready-after".into(), millis(delay)),
            Self::Pending => ("start".into(), "pending".into()),
            Self::Reject => ("start".into(), "reject".into()),
            Self::Exit(code) => ("exit".into(), code.to_string()),
            Self::ExitEach(codes) => {
                ("exit".into(), codes.iter().map(i32::to_string).collect::<Vec<_>>().join(","))
            }
            Self::ExitAtIndex(index, code) => {
                (format!("exit-{index}"), code.map_or("never".into(), |code| code.to_string()))
            }
            Self::RunFor(time) => ("run-for".into(), millis(time)),
            Self::HoldTermination => ("hold-termination".into(), "true".into()),
        };
        (format!("{PREFIX}{key}"), value)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Start {
    #[default]
    Run,
    Pending,
    Reject,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Behaviour {
    pub start: Start,
    /// None for never.
    pub ready_after: Option<Duration>,
    /// By attempt; empty to run for ever.
    pub exits: Vec<i32>,
    pub run_for: Duration,
    pub hold_termination: bool,
}

impl Behaviour {
    /// Annotations win over the image's tag, which wins over `succeed_after`.
    pub fn of(
        annotations: &BTreeMap<String, String>,
        image: &str,
        succeed_after: Option<Duration>,
    ) -> Result<Self> {
        let mut this = Self {
            start: Start::Run,
            ready_after: Some(Duration::ZERO),
            exits: succeed_after.map(|_| 0).into_iter().collect(),
            run_for: succeed_after.unwrap_or_default(),
            hold_termination: false,
        };
        match image.rsplit_once(':').map_or("", |(_, tag)| tag) {
            "never-ready" => this.ready_after = None,
            "pending" => this.start = Start::Pending,
            "reject" => this.start = Start::Reject,
            tag => {
                if let Some(code) = tag.strip_prefix("exit-").and_then(|code| code.parse().ok()) {
                    this.exits = vec![code];
                }
            }
        }
        let index = annotations.get(COMPLETION_INDEX).map(String::as_str);
        // In key order, so that `exit-N` overrides `exit`.
        for (key, value) in annotations {
            if let Some(wish) = key.strip_prefix(PREFIX) {
                this.apply(wish, value, index).with_context(|| format!("bad annotation {key}: {value:?}"))?;
            }
        }
        Ok(this)
    }

    fn apply(&mut self, wish: &str, value: &str, index: Option<&str>) -> Result<()> {
        let duration = || anyhow::Ok(Duration::try_from(value.parse::<SignedDuration>()?)?);
        let codes = || match value {
            "never" => Ok(Vec::new()),
            _ => value.split(',').map(|code| code.trim().parse()).collect(),
        };
        match (wish, value) {
            ("start", "run") => self.start = Start::Run,
            ("start", "pending") => self.start = Start::Pending,
            ("start", "reject") => self.start = Start::Reject,
            ("ready-after", "never") => self.ready_after = None,
            ("ready-after", _) => self.ready_after = Some(duration()?),
            ("run-for", _) => self.run_for = duration()?,
            ("hold-termination", _) => self.hold_termination = value.parse()?,
            ("exit", _) => self.exits = codes()?,
            _ if wish.strip_prefix("exit-").is_some_and(|wanted| Some(wanted) == index) => {
                self.exits = codes()?
            }
            _ if wish.starts_with("exit-") => {}
            _ => bail!("not understood"),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn behaviour(wishes: &[Steer], index: &str, image: &str) -> Behaviour {
        let annotations = wishes.iter().map(|wish| wish.annotation());
        let annotations = annotations.chain([(COMPLETION_INDEX.into(), index.into())]).collect();
        Behaviour::of(&annotations, image, None).unwrap()
    }

    #[test]
    fn an_index_overrides_the_annotation_which_overrides_the_image() {
        let wishes = [Steer::ExitAtIndex(2, Some(42)), Steer::ExitAtIndex(3, None), Steer::ExitEach(&[1, 0])];
        assert_eq!(behaviour(&[], "0", "app:exit-7").exits, [7]);
        assert_eq!(behaviour(&wishes, "0", "app:exit-7").exits, [1, 0]);
        assert_eq!(behaviour(&wishes, "2", "app:exit-7").exits, [42]);
        assert!(behaviour(&wishes, "3", "app:exit-7").exits.is_empty());
    }

    #[test]
    fn durations_survive_the_annotation() {
        let delay = Duration::from_millis(1500);
        assert_eq!(behaviour(&[Steer::ReadyAfter(delay)], "", "app").ready_after, Some(delay));
    }

    #[test]
    fn a_misspelt_wish_is_an_error_that_names_it() {
        let annotations = [(format!("{PREFIX}redy-after"), "1s".into())].into();
        assert!(Behaviour::of(&annotations, "app", None).unwrap_err().to_string().contains("redy-after"));
    }
}
