//! Keeps connections within the limit on open files, and leaves a reserve for the daemon's own.
//!
//! A connection is a stranger until it has shown a token. While there is room, strangers may stay
//! as long as they like. Once there is none, the oldest is closed for each that arrives. Part of
//! the room is only ever for strangers, so admin gets in even if one agent has taken all the rest.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Context;
use std::time::Duration;

use futures_util::task::AtomicWaker;
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, timeout};

/// A stranger has this long for its handshake and its first call before it can be closed.
const GRACE: Duration = Duration::from_secs(1);
/// How long accepting pauses when it cannot go on.
const PAUSE: Duration = Duration::from_millis(100);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);
/// One in this many places is only for strangers.
const STRANGERS_SHARE: usize = 8;
/// macOS calls its hard limit unlimited, and may refuse a soft one above this.
const PORTABLE_FILES: u64 = 10_240;

/// Raises the soft limit on open files as far as the system allows, and returns it.
fn raise_file_limit() -> usize {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let set = |current| setrlimit(Resource::Nofile, Rlimit { current, maximum });
    if current != maximum
        && let Err(error) = set(maximum)
        && current.is_some_and(|files| files < PORTABLE_FILES)
        && set(Some(PORTABLE_FILES)).is_err()
    {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
    // A descriptor is an `i32`, so no limit is in effect larger than that.
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(i32::MAX as u64) as usize
}

pub struct Room {
    limit: usize,
    free: Arc<Semaphore>,
    occupants: Mutex<Occupants>,
    last_warning: Mutex<Option<Instant>>,
}

#[derive(Default)]
struct Occupants {
    /// These are by order of arrival.
    strangers: BTreeMap<u64, Arc<Standing>>,
    arrivals: u64,
    kept: usize,
}

/// One connection's claim to its place.
pub struct Standing {
    /// Connections are numbered as they arrive.
    pub(super) number: u64,
    arrived: Instant,
    is_kept: AtomicBool,
    must_leave: AtomicBool,
    waker: AtomicWaker,
}

/// One connection's place, which is free again once this is dropped.
pub struct Place {
    room: Arc<Room>,
    pub standing: Arc<Standing>,
    _permit: OwnedSemaphorePermit,
}

impl Room {
    /// A daemon that `forwards` may open a connection to the leader for each that it accepts.
    pub fn new(forwards: bool) -> Arc<Self> {
        let files = raise_file_limit();
        let reserve = (files / 8).clamp(128, 1024).min(files / 2);
        let limit = (files - reserve) / if forwards { 2 } else { 1 };
        let limit = limit.clamp(1, Semaphore::MAX_PERMITS);
        let (occupants, last_warning) = Default::default();
        Arc::new(Self { limit, free: Arc::new(Semaphore::new(limit)), occupants, last_warning })
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn open(&self) -> usize {
        self.limit - self.free.available_permits()
    }

    /// Returns the next connection once it has a place. Meanwhile, others wait in the system's
    /// queue, where they take no descriptor.
    pub async fn accept(self: &Arc<Self>, listener: &TcpListener) -> (TcpStream, Place) {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => return (stream, self.enter().await),
                // That client gave up while it waited, and the next may be there already.
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    self.warn(format_args!("cannot accept a connection: {error}"));
                    self.close_oldest_stranger();
                    sleep(PAUSE).await;
                }
            }
        }
    }

    async fn enter(self: &Arc<Self>) -> Place {
        let permit = loop {
            if let Ok(permit) = self.free.clone().try_acquire_owned() {
                break permit;
            }
            self.warn(format_args!(
                "all {} connections that the limit on open files allows are in use; closing the \
                 oldest that have shown no token",
                self.limit
            ));
            self.close_oldest_stranger();
            if let Ok(Ok(permit)) = timeout(PAUSE, self.free.clone().acquire_owned()).await {
                break permit;
            }
        };
        let mut occupants = self.occupants.lock();
        occupants.arrivals += 1;
        let standing = Arc::new(Standing {
            number: occupants.arrivals,
            arrived: Instant::now(),
            is_kept: AtomicBool::new(false),
            must_leave: AtomicBool::new(false),
            waker: AtomicWaker::new(),
        });
        occupants.strangers.insert(standing.number, standing.clone());
        Place { room: self.clone(), standing, _permit: permit }
    }

    fn close_oldest_stranger(&self) {
        if let Some(oldest) = self.occupants.lock().strangers.first_entry()
            && oldest.get().arrived.elapsed() >= GRACE
        {
            let oldest = oldest.remove();
            oldest.must_leave.store(true, Relaxed);
            oldest.waker.wake();
        }
    }

    /// Lets a connection that has shown a token stay, unless only the strangers' share is left.
    pub fn keep(&self, standing: &Standing) {
        let mut occupants = self.occupants.lock();
        if occupants.kept < self.limit - self.limit.div_ceil(STRANGERS_SHARE)
            && occupants.strangers.remove(&standing.number).is_some()
        {
            occupants.kept += 1;
            standing.is_kept.store(true, Relaxed);
        }
    }

    fn warn(&self, message: std::fmt::Arguments<'_>) {
        let mut last = self.last_warning.lock();
        if last.is_none_or(|last| last.elapsed() >= WARNING_INTERVAL) {
            *last = Some(Instant::now());
            tracing::warn!("{message}");
        }
    }
}

impl Standing {
    pub fn is_kept(&self) -> bool {
        self.is_kept.load(Relaxed)
    }

    /// Fails if the connection must give up its place. Otherwise the task is woken when it must.
    pub fn check(&self, context: &Context<'_>) -> io::Result<()> {
        if self.is_kept() {
            return Ok(());
        }
        self.waker.register(context.waker());
        match self.must_leave.load(Relaxed) {
            true => Err(io::Error::other("closed to make room for another connection")),
            false => Ok(()),
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut occupants = self.room.occupants.lock();
        occupants.strangers.remove(&self.standing.number);
        occupants.kept -= usize::from(self.standing.is_kept());
    }
}
