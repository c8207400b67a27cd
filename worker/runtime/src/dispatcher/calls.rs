//! The calls of reconcilers that are under way. Nothing can interrupt one that never returns, but it can be noticed.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::queue::Key;

#[derive(Default)]
pub struct Calls(Mutex<State>);

#[derive(Default)]
struct State {
    serials: u64,
    running: BTreeMap<u64, (&'static str, Key)>,
}

impl Calls {
    pub fn during<T>(&self, controller: &'static str, key: &Key, call: impl FnOnce() -> T) -> T {
        let serial = {
            let State { serials, running } = &mut *self.0.lock();
            *serials += 1;
            running.insert(*serials, (controller, key.clone()));
            *serials
        };
        let outcome = call();
        self.0.lock().running.remove(&serial);
        outcome
    }

    /// The serial number of the oldest, and what it is.
    pub fn oldest(&self) -> Option<(u64, String)> {
        let state = self.0.lock();
        let (serial, (controller, Key { home, name })) = state.running.first_key_value()?;
        Some((*serial, format!("{controller}'s reconcile of {name:?} in {:?}", home.name)))
    }
}
