//! Readiness: named checks that each say what they are waiting for.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::sync::Arc;

use parking_lot::Mutex;

pub struct Report {
    pub is_ready: bool,
    /// One for each check, in the layout of Kubernetes' own `/readyz?verbose`.
    pub lines: String,
    /// Each check, and whether it passes.
    pub checks: Vec<(&'static str, bool)>,
}

/// The checks behind `/readyz`. Clones share them.
#[derive(Clone, Default)]
pub struct Readiness {
    problems: Arc<Mutex<BTreeMap<&'static str, Option<String>>>>,
}

impl Readiness {
    /// Adds a check, which fails until it is passed for the first time.
    pub fn check(&self, name: &'static str) -> Check {
        let check = Check { name, readiness: self.clone() };
        check.fail("not reached yet");
        check
    }

    pub fn report(&self) -> Report {
        let problems = self.problems.lock();
        let mut lines = String::new();
        for (name, problem) in problems.iter() {
            let _ = match problem {
                None => writeln!(lines, "[+]{name} ok"),
                Some(problem) => writeln!(lines, "[-]{name} failed: {problem}"),
            };
        }
        let checks = problems.iter().map(|(name, problem)| (*name, problem.is_none())).collect();
        Report { is_ready: problems.values().all(Option::is_none), lines, checks }
    }
}

#[derive(Clone)]
pub struct Check {
    name: &'static str,
    readiness: Readiness,
}

impl Check {
    pub fn pass(&self) {
        self.readiness.problems.lock().insert(self.name, None);
    }

    pub fn fail(&self, problem: impl Display) {
        self.readiness.problems.lock().insert(self.name, Some(problem.to_string()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ready_only_while_every_check_passes() {
        let readiness = Readiness::default();
        let (apiserver, etcd) = (readiness.check("apiserver"), readiness.check("etcd"));
        apiserver.pass();
        etcd.fail("connection refused");
        assert!(!readiness.report().is_ready);
        assert_eq!(readiness.report().lines, "[+]apiserver ok\n[-]etcd failed: connection refused\n");
        etcd.pass();
        assert!(readiness.report().is_ready);
        assert_eq!(readiness.report().lines, "[+]apiserver ok\n[+]etcd ok\n");
    }
}
