//! Letting the committer and the network go before the threads that do long work.

/// How much nicer than the process a thread is.
#[derive(Clone, Copy)]
pub(crate) enum Priority {
    /// The threads that follow the log get about a third of the usual claim to a core.
    Background = 5,
    /// There are many workers, so each gets about a ninth.
    Worker = 10,
}

impl Priority {
    /// Gives it to this thread, and to those that it starts.
    ///
    /// Only Linux has a priority for each thread. Elsewhere the call would slow the whole process.
    pub fn adopt(self) {
        #[cfg(target_os = "linux")]
        {
            use rustix::process::{getpid, getpriority_process, setpriority_process};
            // The process's id names its first thread, so a lowered thread's children go no lower. A
            // sandbox may refuse both calls, and the daemon then works as it is.
            let _ = getpriority_process(Some(getpid()))
                .and_then(|usual| setpriority_process(None, usual + self as i32));
        }
    }
}
