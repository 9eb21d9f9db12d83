//! Counting the work that a thread does, and stopping work whose caller has gone.
//!
//! Work is counted in steps. A step is about what it costs to read one row of a table. The count is
//! the same on every run and every machine, so tests can hold it to the size of the job. The engine
//! charges it to the agent that caused it.
//!
//! Every read of a table or a text calls [`step`], so most loops need nothing of their own. One that
//! can run long without either should call it too.

use std::cell::{Cell, RefCell};

use crate::{Reason, Refusal};

/// Going through this much text counts as one step.
const BYTES_PER_STEP: usize = 256;
/// Copying or comparing this much text counts as one step.
const COPIED_BYTES_PER_STEP: usize = 16 * 1024;
/// A thread asks whether its caller has gone once in this many steps.
const STEPS_PER_CHECK: u64 = 1024;

thread_local! {
    static DONE: Cell<u64> = const { Cell::new(0) };
    static NEXT_CHECK: Cell<u64> = const { Cell::new(0) };
    static HAS_GONE: RefCell<Option<Box<dyn Fn() -> bool>>> = const { RefCell::new(None) };
}

/// The steps that this thread has taken since it began.
pub fn done() -> u64 {
    DONE.get()
}

/// Counts steps in code that cannot stop.
pub fn count(steps: usize) {
    DONE.set(DONE.get() + steps as u64);
}

/// Counts a pass over a text in code that cannot stop.
pub fn count_text(bytes: usize) {
    count(1 + bytes / BYTES_PER_STEP);
}

/// Counts a pass that only copies, compares or counts bytes, and so runs at the speed of memory.
pub fn count_copy(bytes: usize) {
    count(bytes / COPIED_BYTES_PER_STEP);
}

/// Counts steps, and fails if nobody waits for the result any more.
pub fn step(steps: usize) -> Result<(), Refusal> {
    count(steps);
    if DONE.get() < NEXT_CHECK.get() { Ok(()) } else { check() }
}

/// Counts a pass over a text, and fails as [`step`] does.
pub fn step_text(bytes: usize) -> Result<(), Refusal> {
    count_text(bytes);
    step(0)
}

#[cold]
fn check() -> Result<(), Refusal> {
    if HAS_GONE.with_borrow(|has_gone| has_gone.as_ref().is_some_and(|has_gone| has_gone())) {
        // With this reason, no reader takes the failure for damage or for a missing page.
        return Err(Refusal::new(Reason::Unavailable, "the caller has gone"));
    }
    NEXT_CHECK.set(DONE.get() + STEPS_PER_CHECK);
    Ok(())
}

/// Runs work whose steps fail once `has_gone` says so.
pub fn until_gone<T>(has_gone: impl Fn() -> bool + 'static, work: impl FnOnce() -> T) -> T {
    struct Reset;
    impl Drop for Reset {
        fn drop(&mut self) {
            HAS_GONE.set(None);
        }
    }
    HAS_GONE.set(Some(Box::new(has_gone)));
    NEXT_CHECK.set(0);
    let _reset = Reset;
    work()
}
