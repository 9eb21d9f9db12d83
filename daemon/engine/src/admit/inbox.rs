//! What waits for the committer: requests, within a budget, and reports from the engine's other
//! threads. Each request gets exactly one answer.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Duration;

use memhold_core::rules::Request;
use memhold_core::schedule::{Answer, Job, RetentionRound, Ticket};
use memhold_core::tables::StoredRows;
use memhold_model::{Refusal, Revision, limits};
use parking_lot::{Condvar, Mutex};
use tokio::sync::oneshot;

use super::account::Account;
use super::budget::{Part, Share};
use crate::base::{stopping, unknown};

/// What became of a checkpoint.
pub(crate) enum CheckpointReport {
    Stored(Arc<dyn StoredRows>),
    /// The write will be tried again. It may have been stored after all, so readers move to a new
    /// view.
    Failed(Option<Arc<dyn StoredRows>>),
}

/// The future answer to a request. Dropping it gives up a place in a lease's queue, and stops a
/// worker that is preparing the request. Any other request still runs.
pub struct Pending(oneshot::Receiver<Answer>);

impl Future for Pending {
    type Output = Answer;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Answer> {
        Pin::new(&mut self.0).poll(context).map(|answer| answer.unwrap_or_else(|_| Err(unknown())))
    }
}

/// The way back to a request's caller, and what the request holds until it is answered.
pub(crate) struct Reply {
    sender: oneshot::Sender<Answer>,
    /// Its place among all requests, in the order of their arrival.
    pub arrival: u64,
    /// The stream that it came on, if it must keep its order there.
    pub stream: Option<u64>,
    /// How many changes or paths it lists.
    pub items: usize,
    queued: Share,
    waiting: Option<Share>,
    _counted: Share,
}

impl Reply {
    pub fn account(&self) -> &Arc<Account> {
        &self.queued.account
    }

    /// What it counts as in the queue.
    pub fn bytes(&self) -> usize {
        self.queued.amount()
    }

    pub fn send(self, answer: Answer) {
        if let Err(why) = &answer {
            self.account().note_refusal(why);
        }
        // The room is given back first, so that the caller finds it free. It may have hung up.
        let Self { sender, queued, waiting, _counted: counted, .. } = self;
        drop((queued, waiting, counted));
        let _ = sender.send(answer);
    }
}

impl Ticket for Reply {
    fn is_abandoned(&self) -> bool {
        self.sender.is_closed()
    }

    fn begin_waiting(&mut self) -> Result<(), Refusal> {
        if self.waiting.is_none() {
            let waiters = self.bytes().div_ceil(limits::WAITER_BYTES);
            self.waiting = Some(self.account().try_take(Part::Waiting, waiters)?);
        }
        Ok(())
    }
}

/// One account's requests, back from a worker.
pub(crate) struct Returned {
    pub jobs: Vec<Job<Reply>>,
    /// The room for the text that was prepared.
    pub room: Share,
    /// The spell as the leader in which they were sent.
    pub term: u64,
}

impl Returned {
    pub fn refuse(self, refusal: &Refusal) {
        for job in self.jobs {
            job.ticket.send(Err(refusal.clone()));
        }
    }
}

#[derive(Default)]
struct Contents {
    jobs: VecDeque<Job<Reply>>,
    reports: Vec<CheckpointReport>,
    /// Purges whose bytes are gone.
    erased: Vec<Revision>,
    round: Option<RetentionRound>,
    returned: Vec<Returned>,
    arrivals: u64,
    /// A heartbeat has found something, or the inbox has closed.
    has_news: bool,
    closed: bool,
}

impl Contents {
    fn is_empty(&self) -> bool {
        self.jobs.is_empty()
            && self.reports.is_empty()
            && self.erased.is_empty()
            && self.round.is_none()
            && !self.has_news
            && self.returned.is_empty()
    }
}

#[derive(Default)]
pub(crate) struct Inbox {
    contents: Mutex<Contents>,
    arrival: Condvar,
    /// This spares the committer the lock when it looks, between two requests, for prepared ones.
    has_returned: AtomicBool,
}

impl Inbox {
    pub fn post(
        &self,
        account: &Arc<Account>,
        request: Request,
        bytes: usize,
        stream: Option<u64>,
        arrived: Duration,
    ) -> Result<Pending, Refusal> {
        account.check_reads_its_replies()?;
        let items = request.command.items();
        let overhead =
            limits::QUEUED_REQUEST_BYTES + items.saturating_sub(1) * limits::QUEUED_ITEM_BYTES;
        let queued = account.try_take(Part::Queued, bytes + overhead)?;
        let _counted = account.charge(Part::Requests, 1);
        let (sender, receiver) = oneshot::channel();
        let mut contents = self.contents.lock();
        if contents.closed {
            return Err(stopping());
        }
        contents.arrivals += 1;
        let arrival = contents.arrivals;
        let ticket = Reply { sender, arrival, stream, items, queued, waiting: None, _counted };
        contents.jobs.push_back(Job::new(request, arrived, ticket));
        drop(contents);
        self.arrival.notify_one();
        Ok(Pending(receiver))
    }

    pub fn bring_back(&self, returned: Returned) {
        let mut contents = self.contents.lock();
        if contents.closed {
            drop(contents);
            return returned.refuse(&stopping());
        }
        contents.returned.push(returned);
        self.has_returned.store(true, Relaxed);
        drop(contents);
        self.arrival.notify_one();
    }

    pub fn take_returned(&self) -> Vec<Returned> {
        if !self.has_returned.load(Relaxed) {
            return Vec::new();
        }
        let mut contents = self.contents.lock();
        self.has_returned.store(false, Relaxed);
        std::mem::take(&mut contents.returned)
    }

    pub fn report(&self, report: CheckpointReport) {
        self.contents.lock().reports.push(report);
        self.arrival.notify_one();
    }

    pub fn report_erased(&self, purge: Revision) {
        self.contents.lock().erased.push(purge);
        self.arrival.notify_one();
    }

    pub fn take_erased(&self) -> Vec<Revision> {
        std::mem::take(&mut self.contents.lock().erased)
    }

    pub fn post_round(&self, round: RetentionRound) {
        self.contents.lock().round = Some(round);
        self.arrival.notify_one();
    }

    pub fn take_round(&self) -> Option<RetentionRound> {
        self.contents.lock().round.take()
    }

    pub fn report_news(&self) {
        self.contents.lock().has_news = true;
        self.arrival.notify_one();
    }

    /// Takes no more requests.
    pub fn close(&self) {
        let mut contents = self.contents.lock();
        (contents.closed, contents.has_news) = (true, true);
        drop(contents);
        self.arrival.notify_one();
    }

    /// Moves the jobs onto `jobs`. Returns the checkpointer's reports, and whether the inbox is
    /// closed.
    pub fn collect(&self, jobs: &mut VecDeque<Job<Reply>>) -> (Vec<CheckpointReport>, bool) {
        let mut contents = self.contents.lock();
        jobs.append(&mut contents.jobs);
        contents.has_news = false;
        (std::mem::take(&mut contents.reports), contents.closed)
    }

    /// Moves the jobs onto `jobs`, and leaves the reports. Returns whether the inbox is closed.
    pub fn take_jobs(&self, jobs: &mut VecDeque<Job<Reply>>) -> bool {
        let mut contents = self.contents.lock();
        jobs.append(&mut contents.jobs);
        contents.closed
    }

    pub fn wait_for_report(&self) {
        self.arrival.wait_while(&mut self.contents.lock(), |contents| contents.reports.is_empty());
    }

    pub fn is_empty(&self) -> bool {
        self.contents.lock().is_empty()
    }

    /// Returns when there is something to collect, or after `timeout`.
    pub fn wait(&self, timeout: Option<Duration>) {
        let mut contents = self.contents.lock();
        if contents.is_empty() {
            match timeout {
                Some(timeout) => drop(self.arrival.wait_for(&mut contents, timeout)),
                None => self.arrival.wait(&mut contents),
            }
        }
    }
}
