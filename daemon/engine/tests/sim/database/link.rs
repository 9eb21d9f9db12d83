//! One process's way to the model, and its tasks. They go on only when the simulation polls them.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use memhold_core::events::EventId;
use memhold_model::Revision;
use memhold_store::statements::{
    Answer, BatchRow, Beat, Claim, Found, HeadRow, Runtime, Span, Statements, TextRow, WantedTexts,
    Writer,
};
use memhold_store::{AppendError, Error, FORMAT, Head, LogId, Parts, Trouble};
use uuid::Uuid;

use super::job;
use super::network::{Kind, Lost, Network};
use super::rows::{Batch, Rows};

pub struct Link {
    network: Arc<Mutex<Network>>,
    line: usize,
    tasks: Mutex<Vec<BoxFuture<'static, ()>>>,
    is_dead: AtomicBool,
}

fn is_ready(work: Pin<&mut (impl Future<Output = ()> + ?Sized)>) -> bool {
    work.poll(&mut Context::from_waker(Waker::noop())).is_ready()
}

async fn turns(mut left: u8) {
    poll_fn(|_| {
        let Some(fewer) = left.checked_sub(1) else { return Poll::Ready(()) };
        left = fewer;
        Poll::Pending
    })
    .await;
}

impl Link {
    pub fn new(network: &Arc<Mutex<Network>>, line: usize) -> Arc<Self> {
        let (tasks, is_dead) = Default::default();
        Arc::new(Self { network: network.clone(), line, tasks, is_dead })
    }

    fn network(&self) -> MutexGuard<'_, Network> {
        self.network.lock().unwrap()
    }

    pub fn poll_tasks(&self) {
        self.tasks.lock().unwrap().retain_mut(|task| !is_ready(task.as_mut()));
    }

    /// Kills the process. Nothing that `clean_up` drops can reach the database.
    pub fn die(&self, clean_up: impl FnOnce()) {
        self.is_dead.store(true, Relaxed);
        clean_up();
        drop(std::mem::take(&mut *self.tasks.lock().unwrap()));
    }

    async fn send<T>(
        &self,
        kind: Kind,
        statement: impl FnOnce(&mut Rows, Duration) -> T + Send + 'static,
    ) -> Result<T, Lost> {
        let delay = || self.network().delay(kind);
        turns(delay()).await;
        if self.is_dead.load(Relaxed) {
            return Err(Lost::NotApplied);
        }
        let result = self.network().send(self.line, kind, statement);
        turns(delay()).await;
        result
    }

    fn ask<T: Send + 'static>(
        &self,
        kind: Kind,
        statement: impl FnOnce(&mut Rows, Duration) -> T + Send + 'static,
    ) -> Answer<'_, T> {
        let unreachable = |lost| Error::Unreachable(Trouble { why: format!("{lost:?}"), hint: "" });
        self.send(kind, statement).map(move |result| result.map_err(unreachable)).boxed()
    }
}

impl Runtime for Link {
    fn now(&self) -> Duration {
        self.network().now
    }

    fn sleep(&self, span: Duration) -> BoxFuture<'static, ()> {
        let (network, until) = (self.network.clone(), self.now() + span);
        let is_over = move || network.lock().unwrap().now >= until;
        poll_fn(move |_| if is_over() { Poll::Ready(()) } else { Poll::Pending }).boxed()
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.tasks.lock().unwrap().push(task);
    }

    fn block_on(&self, mut work: Pin<&mut dyn Future<Output = ()>>) {
        let mut polls = 0;
        while !is_ready(work.as_mut()) {
            if self.is_dead.load(Relaxed) || !job::wait_for_turn() {
                polls += 1;
                assert!(polls < 100, "the simulation's own thread waits for the database");
                if self.is_dead.load(Relaxed) {
                    self.poll_tasks();
                }
            }
        }
    }
}

impl Statements for Link {
    fn join<'a>(&'a self, name: &'a str, new_id: Option<LogId>) -> Answer<'a, Option<HeadRow>> {
        let (name, format) = (name.to_owned(), self.network().first_format);
        self.ask(Kind::Other, move |rows, _| rows.join(name, new_id, format))
    }

    fn beat(&self, _: i32, beat: Beat) -> Answer<'_, Option<Found>> {
        self.ask(Kind::Other, |rows, now| rows.beat(beat, now))
    }

    fn is_unchanged<'a>(&'a self, row: &'a HeadRow) -> Answer<'a, bool> {
        let row = row.clone();
        self.ask(Kind::Other, move |rows, _| rows.is_unchanged(&row))
    }

    fn claim(&self, _: i32, claim: Claim) -> Answer<'_, ()> {
        self.ask(Kind::Claim, move |rows, _| rows.claim(claim))
    }

    fn mark_forked(&self, _: i32, history: Uuid, seen: Revision) -> Answer<'_, ()> {
        self.ask(Kind::Other, move |rows, _| rows.mark_forked(history, seen))
    }

    fn forget_folder(&self, _: i32, folder: Uuid) -> Answer<'_, ()> {
        self.ask(Kind::Other, move |rows, _| rows.forget(|(daemon, _)| daemon.folder == folder))
    }

    fn append<'a>(
        &'a self,
        _: i32,
        writer: Writer,
        batches: &'a [Parts<'a>],
    ) -> BoxFuture<'a, Result<Option<u64>, AppendError>> {
        let batches = batches.iter().map(Batch::of).collect();
        Box::pin(async move {
            let append =
                move |rows: &mut Rows, _| Some((rows.append(writer, batches)?, rows.row().format));
            match self.send(Kind::Other, append).await {
                Ok(Some((bytes, format))) => {
                    let complaint =
                        "durable: an older daemon would misread a batch of the new format";
                    if format < FORMAT {
                        self.network().complaint = Some(complaint.into());
                    }
                    Ok(Some(bytes))
                }
                Ok(None) => Ok(None),
                Err(Lost::NotApplied) => Err(AppendError::NotApplied(io::Error::other("refused"))),
                Err(Lost::Unknown) => Err(AppendError::Unknown(io::Error::other("no answer"))),
            }
        })
    }

    fn batches(&self, _: i32, seen: Head, span: Span) -> Answer<'_, Option<Vec<BatchRow>>> {
        self.ask(Kind::Other, move |rows, _| rows.batches(seen, span))
    }

    fn texts<'a>(
        &'a self,
        _: i32,
        seen: Head,
        wanted: WantedTexts<'a>,
    ) -> Answer<'a, Option<Vec<TextRow>>> {
        match wanted {
            WantedTexts::Listed(ids) => {
                let ids = ids.to_vec();
                self.ask(Kind::Texts, move |rows, _| rows.texts(seen, WantedTexts::Listed(&ids)))
            }
            WantedTexts::Between(after, until) => self.ask(Kind::Texts, move |rows, _| {
                rows.texts(seen, WantedTexts::Between(after, until))
            }),
        }
    }

    fn erase<'a>(&'a self, _: i32, ids: &'a [EventId]) -> Answer<'a, ()> {
        let ids = ids.to_vec();
        self.ask(Kind::Other, move |rows, _| rows.erase(&ids))
    }

    fn receipts(&self, _: i32, count: i64) -> Answer<'_, Vec<u8>> {
        self.ask(Kind::Other, move |rows, _| rows.receipts(count))
    }

    fn clear_old(&self, _: i32, receipts: i64) -> Answer<'_, ()> {
        self.ask(Kind::Other, move |rows, now| rows.clear_old(receipts, now))
    }
}
