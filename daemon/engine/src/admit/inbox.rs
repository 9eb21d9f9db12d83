//! What waits for the committer: requests, within a budget, and reports from the engine's other
//! threads. Requests leave in the order in which they came, and each gets exactly one answer.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use memhold_core::rules::Request;
use memhold_core::schedule::{Answer, Job, RetentionRound, Ticket};
use memhold_core::tables::StoredRows;
use memhold_model::{Refusal, Revision, limits};
use parking_lot::{Condvar, Mutex};
use tokio::sync::oneshot;

use super::budget::{Budget, Share};
use crate::base::{Metrics, stopping, unknown};

/// What became of a checkpoint.
pub(crate) enum CheckpointReport {
    Stored(Arc<dyn StoredRows>),
    /// The write will be tried again. It may have been stored after all, so readers move to a new
    /// view.
    Failed(Option<Arc<dyn StoredRows>>),
}

/// The future answer to a request. Dropping it gives up a place in a lease's queue; a request that
/// is not waiting for a lease still runs.
pub struct Pending(oneshot::Receiver<Answer>);

impl Future for Pending {
    type Output = Answer;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Answer> {
        Pin::new(&mut self.0).poll(context).map(|answer| answer.unwrap_or_else(|_| Err(unknown())))
    }
}

pub(crate) struct Reply {
    sender: oneshot::Sender<Answer>,
    metrics: Arc<Metrics>,
    _share: Share,
}

impl Reply {
    pub fn send(self, answer: Answer) {
        if let Err(why) = &answer {
            self.metrics.refused(why);
        }
        // The caller may have hung up.
        let _ = self.sender.send(answer);
    }
}

impl Ticket for Reply {
    fn is_abandoned(&self) -> bool {
        self.sender.is_closed()
    }
}

#[derive(Default)]
struct Contents {
    jobs: VecDeque<Job<Reply>>,
    reports: Vec<CheckpointReport>,
    /// Purges whose bytes are gone.
    erased: Vec<Revision>,
    round: Option<RetentionRound>,
    /// A heartbeat has found something.
    has_news: bool,
    closed: bool,
}

pub(crate) struct Inbox {
    contents: Mutex<Contents>,
    arrival: Condvar,
    queued: Budget,
}

impl Default for Inbox {
    fn default() -> Self {
        let queued =
            Budget::new("requests waiting", limits::QUEUED_BYTES_PER_AGENT, limits::QUEUED_BYTES);
        Self { contents: Mutex::default(), arrival: Condvar::new(), queued }
    }
}

impl Inbox {
    pub fn post(
        &self,
        request: Request,
        bytes: usize,
        arrived: Duration,
        metrics: Arc<Metrics>,
    ) -> Result<Pending, Refusal> {
        let charge = bytes + limits::QUEUED_REQUEST_BYTES;
        let share = self.queued.take(Some(&request.caller.actor.agent), charge)?;
        let (sender, receiver) = oneshot::channel();
        let mut contents = self.contents.lock();
        if contents.closed {
            return Err(stopping());
        }
        let ticket = Reply { sender, metrics, _share: share };
        contents.jobs.push_back(Job { request, arrived, ticket });
        drop(contents);
        self.arrival.notify_one();
        Ok(Pending(receiver))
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
        self.contents.lock().closed = true;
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

    /// Returns when there is something to collect, or after `timeout`.
    pub fn wait(&self, timeout: Option<Duration>) {
        let mut contents = self.contents.lock();
        if contents.jobs.is_empty()
            && contents.reports.is_empty()
            && contents.erased.is_empty()
            && contents.round.is_none()
            && !contents.has_news
            && !contents.closed
        {
            match timeout {
                Some(timeout) => drop(self.arrival.wait_for(&mut contents, timeout)),
                None => self.arrival.wait(&mut contents),
            }
        }
    }
}
