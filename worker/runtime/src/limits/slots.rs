//! A bound on requests in flight, shared fairly between homes.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::fair::{FairQueue, noting_stall};
use crate::home::Home;

#[derive(Clone)]
pub struct Slots(Arc<Mutex<FairQueue<oneshot::Sender<Slot>>>>);

pub struct Slot {
    /// `None` once the slot has been taken back.
    slots: Option<Slots>,
    home: Home,
    is_stalled: bool,
}

impl Slots {
    pub fn new(count: usize, keep_room: bool) -> Self {
        Self(Arc::new(Mutex::new(FairQueue::new(count, keep_room))))
    }

    pub async fn take(&self, home: &Home) -> Option<Slot> {
        let (sender, receiver) = oneshot::channel();
        self.hand_out_after(|queue| queue.push(home, sender));
        receiver.await.ok()
    }

    pub fn resize(&self, count: usize) {
        self.hand_out_after(|queue| queue.resize(count));
    }

    pub fn taken(&self) -> usize {
        self.0.lock().running()
    }

    fn hand_out_after(&self, change: impl FnOnce(&mut FairQueue<oneshot::Sender<Slot>>)) {
        let mut queue = self.0.lock();
        change(&mut queue);
        while let Some((home, waiter)) = queue.pop() {
            if let Err(mut unwanted) =
                waiter.send(Slot { slots: Some(self.clone()), home, is_stalled: false })
            {
                unwanted.slots = None;
                queue.done(&unwanted.home);
            }
        }
    }
}

impl Slot {
    /// Awaits what the slot is held for. If that takes long, other homes are let past.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let stall = || {
            if let Some(slots) = self.slots.as_ref().filter(|_| !self.is_stalled) {
                self.is_stalled = true;
                slots.hand_out_after(|queue| queue.stall(&self.home));
            }
        };
        noting_stall(work, stall).await
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        if let Some(slots) = self.slots.take() {
            slots.hand_out_after(|queue| {
                if self.is_stalled {
                    queue.resume(&self.home);
                }
                queue.done(&self.home);
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use bulkhead_model::shard::Space;
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_waiter_that_gave_up_costs_no_slot() {
        let (slots, home) = (Slots::new(1, true), Home::new(Space::Namespace, "shop"));
        let first = slots.take(&home).now_or_never().unwrap();
        assert!(slots.take(&home).now_or_never().is_none());
        drop(first);
        assert!(slots.take(&home).now_or_never().is_some());
    }
}
