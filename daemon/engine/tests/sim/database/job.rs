//! Work that blocks, on a thread that runs only while its owner waits for it. So the order of all
//! steps is the simulation's choice, and a daemon can be left in the middle of any statement.

use std::cell::RefCell;
use std::panic::resume_unwind;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::JoinHandle;

thread_local! {
    /// How a job's thread says that it has stopped, and hears that it may go on.
    static OWNER: RefCell<Option<(SyncSender<()>, Receiver<()>)>> = const { RefCell::new(None) };
}

/// Waits for the job's next turn. Returns `false` at once on a thread that is no job's.
pub fn wait_for_turn() -> bool {
    let turn = OWNER.with_borrow(|owner| {
        owner.as_ref().map(|(stopped, turns)| stopped.send(()).is_ok() && turns.recv().is_ok())
    });
    if turn == Some(false) {
        // The job has been dropped. This ends it without a panic's message.
        resume_unwind(Box::new(()));
    }
    turn.is_some()
}

pub struct Job<T> {
    turns: Option<SyncSender<()>>,
    stopped: Receiver<()>,
    thread: Option<JoinHandle<T>>,
}

impl<T: Send + 'static> Job<T> {
    /// Runs the work until it ends, or else first waits.
    pub fn start(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Self> {
        let ((turns, own_turns), (own_stopped, stopped)) = (sync_channel(1), sync_channel(1));
        let thread = std::thread::spawn(move || {
            OWNER.set(Some((own_stopped, own_turns)));
            work()
        });
        Self { turns: Some(turns), stopped, thread: Some(thread) }.wait()
    }

    pub fn resume(self) -> Result<T, Self> {
        self.turns.as_ref().unwrap().send(()).unwrap();
        self.wait()
    }

    fn wait(mut self) -> Result<T, Self> {
        match self.stopped.recv() {
            Ok(()) => Err(self),
            Err(_) => Ok(self.thread.take().unwrap().join().unwrap()),
        }
    }
}

impl<T> Drop for Job<T> {
    fn drop(&mut self) {
        self.turns = None;
        drop(self.thread.take().map(JoinHandle::join));
    }
}
