//! Reconcilers that keep something from one pass over a key to the next.
//!
//! A move or a restart loses it, so its absence must lead to the safe side.

use std::sync::Arc;

use parking_lot::Mutex;

use super::controller::Controller;
use super::world::World;
use crate::home::Scope;
use crate::plan::{Kept, Outcome};

/// What a key's last plan kept, and what this one keeps. It counts only if the plan is carried out.
pub struct Memory<M> {
    last: Option<Arc<M>>,
    next: Option<Arc<M>>,
}

impl<M> Memory<M> {
    pub fn last(&self) -> Option<Arc<M>> {
        self.last.clone()
    }

    /// Without this, the next pass has no memory.
    pub fn keep(&mut self, memory: impl Into<Arc<M>>) {
        self.next = Some(memory.into());
    }
}

impl Controller {
    /// Like [`Controller::new`], for a reconciler that hands a value from plan to plan.
    pub fn with_memory<M: Send + Sync + 'static>(
        name: &'static str,
        scope: Scope,
        reconcile: impl Fn(&str, &World<'_>, &mut Memory<M>) -> Outcome + Send + Sync + 'static,
    ) -> Self {
        Self::new(name, scope, move |key, world| {
            let last = world.context.memory.clone().and_then(|kept| kept.downcast().ok());
            let mut memory = Memory { last, next: None };
            let mut plan = reconcile(key, world, &mut memory)?;
            plan.memory = memory.next.map(|next| next as Kept);
            Ok(plan)
        })
    }

    /// Likewise, for state that is too large to copy on each pass, and is changed in place. A change stays even if
    /// its plan is dropped or the reconcile panics; the next pass then has no [hints](World::hints).
    pub fn with_state<S: Send + 'static>(
        name: &'static str,
        scope: Scope,
        reconcile: impl Fn(&str, &World<'_>, &mut Option<S>) -> Outcome + Send + Sync + 'static,
    ) -> Self {
        Self::with_memory(name, scope, move |key, world, memory: &mut Memory<Mutex<Option<S>>>| {
            // A key has one pass at a time, so nobody ever waits for this lock. A rehearsal must not change the state.
            let kept = memory.last().filter(|_| !world.is_rehearsal()).unwrap_or_default();
            let mut state = kept.lock();
            let outcome = reconcile(key, world, &mut state);
            if state.is_some() {
                memory.keep(kept.clone());
            }
            outcome
        })
    }
}
