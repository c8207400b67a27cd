//! Room for code that recurses over users' input.

/// Only what is touched costs memory.
const LARGE: usize = 256 << 20;

/// Runs `work` on a thread with far more stack than usual. `None` if that cannot start, or if `work` panics.
pub fn on_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Option<T> {
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(LARGE).spawn_scoped(scope, work).ok()?.join().ok()
    })
}
