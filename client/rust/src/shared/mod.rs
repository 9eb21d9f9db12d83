//! The calls that one session's requests share, since a call costs more than most requests in it.
//!
//! Each of these makes one try of one request. `retry` stands around them, so a request is tried
//! again, timed and given up just as if it had a call of its own.

mod commits;
mod gets;
mod watches;

pub(crate) use self::watches::SharedWatch;

#[derive(Default)]
pub(crate) struct Shared {
    pub commits: commits::Pipeline,
    pub gets: gets::Gets,
    pub watches: watches::WatchStream,
}
