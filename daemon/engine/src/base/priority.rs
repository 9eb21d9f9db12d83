//! Letting the committer and the network go before the threads that do long work.

/// Gives this thread, and those that it starts, about a third of the usual claim to a core.
///
/// Only Linux has a priority for each thread. Elsewhere the same call would slow the whole process.
pub(crate) fn lower_priority() {
    #[cfg(target_os = "linux")]
    {
        use rustix::process::{getpid, getpriority_process, setpriority_process};
        // The process's id names its first thread, so a lowered thread's children go no lower. A
        // sandbox may refuse both calls, and the daemon then works as it is.
        let _ = getpriority_process(Some(getpid()))
            .and_then(|usual| setpriority_process(None, usual + 5));
    }
}
