//! What waits for the committer, and the bound on it.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use memhold_core::expiry::Expiry;
use memhold_core::{Answer, Job, Request, Ticket};
use memhold_model::{Reason, Refusal, Revision, limits};
use parking_lot::{Condvar, Mutex};
use tokio::sync::oneshot;

use crate::indexer::Report;
use crate::metrics::Metrics;
use crate::{Budget, Share};

/// A request's answer, to come. Dropping it gives up a place in a lease's queue; a request that
/// is not waiting for a lease still runs.
pub struct Pending(oneshot::Receiver<Answer>);

impl Future for Pending {
    type Output = Answer;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Answer> {
        Pin::new(&mut self.0).poll(context).map(|answer| answer.unwrap_or_else(|_| Err(unknown())))
    }
}

pub(crate) fn unknown() -> Refusal {
    Refusal::new(Reason::OutcomeUnknown, "the daemon failed before it could confirm the request")
}

pub(crate) fn stopping() -> Refusal {
    Refusal::new(Reason::Unavailable, "the daemon is stopping")
}

pub(crate) struct Reply {
    sender: oneshot::Sender<Answer>,
    metrics: Arc<Metrics>,
    _share: Share,
}

impl Reply {
    pub fn send(self, answer: Answer) {
        answer.as_ref().err().into_iter().for_each(|why| self.metrics.refused(why));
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
struct Mail {
    jobs: VecDeque<Job<Reply>>,
    reports: Vec<Report>,
    /// Purges whose bytes are gone.
    erased: Vec<Revision>,
    expiry: Option<Expiry>,
    /// A pulse has found something.
    has_news: bool,
    closed: bool,
}

pub(crate) struct Inbox {
    mail: Mutex<Mail>,
    arrival: Condvar,
    queued: Budget,
}

impl Default for Inbox {
    fn default() -> Self {
        let queued =
            Budget::new("requests waiting", limits::QUEUED_BYTES_PER_AGENT, limits::QUEUED_BYTES);
        Self { mail: Mutex::default(), arrival: Condvar::new(), queued }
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
        let share = self
            .queued
            .take(Some(&request.caller.actor.agent), bytes + limits::QUEUED_REQUEST_BYTES)?;
        let (sender, receiver) = oneshot::channel();
        let mut mail = self.mail.lock();
        if mail.closed {
            return Err(stopping());
        }
        mail.jobs.push_back(Job {
            request,
            arrived,
            ticket: Reply { sender, metrics, _share: share },
        });
        drop(mail);
        self.arrival.notify_one();
        Ok(Pending(receiver))
    }

    pub fn report(&self, report: Report) {
        self.mail.lock().reports.push(report);
        self.arrival.notify_one();
    }

    pub fn report_erased(&self, purge: Revision) {
        self.mail.lock().erased.push(purge);
        self.arrival.notify_one();
    }

    pub fn take_erased(&self) -> Vec<Revision> {
        std::mem::take(&mut self.mail.lock().erased)
    }

    pub fn post_expiry(&self, expiry: Expiry) {
        self.mail.lock().expiry = Some(expiry);
        self.arrival.notify_one();
    }

    pub fn take_expiry(&self) -> Option<Expiry> {
        self.mail.lock().expiry.take()
    }

    pub fn report_news(&self) {
        self.mail.lock().has_news = true;
        self.arrival.notify_one();
    }

    /// Takes no more requests.
    pub fn close(&self) {
        self.mail.lock().closed = true;
        self.arrival.notify_one();
    }

    /// Moves the jobs onto `jobs`. Returns the indexer's reports, and whether the inbox is closed.
    pub fn collect(&self, jobs: &mut VecDeque<Job<Reply>>) -> (Vec<Report>, bool) {
        let mut mail = self.mail.lock();
        jobs.append(&mut mail.jobs);
        mail.has_news = false;
        (std::mem::take(&mut mail.reports), mail.closed)
    }

    /// The same, but the reports stay.
    pub fn take_jobs(&self, jobs: &mut VecDeque<Job<Reply>>) -> bool {
        let mut mail = self.mail.lock();
        jobs.append(&mut mail.jobs);
        mail.closed
    }

    pub fn wait_for_report(&self) {
        self.arrival.wait_while(&mut self.mail.lock(), |mail| mail.reports.is_empty());
    }

    /// Returns when there is something to collect, or after `timeout`.
    pub fn wait(&self, timeout: Option<Duration>) {
        let mut mail = self.mail.lock();
        if mail.jobs.is_empty()
            && mail.reports.is_empty()
            && mail.erased.is_empty()
            && mail.expiry.is_none()
            && !mail.has_news
            && !mail.closed
        {
            match timeout {
                Some(timeout) => drop(self.arrival.wait_for(&mut mail, timeout)),
                None => self.arrival.wait(&mut mail),
            }
        }
    }
}
