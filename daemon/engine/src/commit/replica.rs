//! What the committer has and does in either role: its copy of the state, the requests that it has
//! yet to look at, and telling the rest of the engine of each batch that the log has.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use memhold_core::events::{Event, EventId, Lease, Now, Record, Text};
use memhold_core::rules::Environment;
use memhold_core::schedule::{Job, Queues};
use memhold_core::state::State;
use memhold_model::{AgentName, Refusal};
use memhold_store::Head;

use super::appender::Appender;
use super::backlog::Backlog;
use super::space::Space;
use crate::admit::{Accounts, Deadlines, Inbox, Reply};
use crate::base::{Metrics, Published, Publisher, StoreClock, TextCache, Wakeup, stopping};
use crate::cluster::Membership;
use crate::prepare::Preparer;
use crate::search::IndexRequests;
use crate::watch::WatchHub;

/// How long timers rest after what they asked for could not be logged.
const RETRY_INTERVAL: Duration = Duration::from_millis(250);

pub(crate) struct Replica {
    /// The state that the log leads to.
    pub state: State,
    /// The log's last batch.
    pub head: Head,
    pub jobs: VecDeque<Job<Reply>>,
    pub backlog: Backlog,
    pub space: Space,
    /// Before this uptime the committer wakes only for its inbox, and for no timer.
    pub rests_until: Duration,
    /// Whether the inbox takes no more requests.
    pub is_closed: bool,
    /// How many times it has begun to lead.
    pub terms: u64,

    pub log: Appender,
    pub preparer: Preparer,
    pub accounts: Arc<Accounts>,
    pub membership: Arc<Membership>,
    pub inbox: Arc<Inbox>,
    pub clock: Arc<StoreClock>,
    pub deadlines: Arc<Deadlines>,
    pub texts: TextCache,
    pub metrics: Arc<Metrics>,
    pub published: Arc<Publisher>,
    pub watches: Arc<WatchHub>,
    pub index: Arc<IndexRequests>,
    pub wakeup: Arc<Wakeup>,
}

impl Replica {
    pub(super) fn has_admin(&self) -> bool {
        self.state.agents.active(&AgentName::admin()).is_ok()
    }

    pub(super) fn rest(&mut self) {
        self.rests_until = self.clock.uptime() + RETRY_INTERVAL;
    }

    /// The uptime at which to begin a checkpoint. On a full disk the tables wait, or they would
    /// take the room that the reserve made.
    pub(super) fn checkpoint_due(&self) -> Option<Duration> {
        self.backlog.due().filter(|_| !self.space.is_full)
    }

    /// Takes the new requests and the checkpointer's reports out of the inbox.
    pub(super) fn collect(&mut self, queues: impl FnOnce() -> Queues) {
        let reports;
        (reports, self.is_closed) = self.inbox.collect(&mut self.jobs);
        if reports.is_empty() {
            return;
        }
        let before = self.state.clone();
        for report in reports {
            self.backlog.take(report, &mut self.state);
        }
        self.membership.cluster.note_disk(self.backlog.is_failing);
        // Readers let go of the old view, so that the tables can reuse its pages.
        self.publish(queues(), false);
        if !self.backlog.is_failing {
            self.backlog.free(before);
        }
    }

    /// Refuses every request that has not been looked at yet.
    fn refuse_jobs(&mut self, refusal: &Refusal) {
        for job in self.jobs.drain(..) {
            job.ticket.send(Err(refusal.clone()));
        }
    }

    /// Refuses the requests that workers have brought back.
    pub(super) fn refuse_returned(&self, refusal: &Refusal) {
        for returned in self.inbox.take_returned() {
            returned.refuse(refusal);
        }
    }

    /// Refuses the jobs, and drops the reports of retention and the eraser, which ask again.
    pub(super) fn refuse_inbox(&mut self, refusal: &Refusal) {
        self.refuse_jobs(refusal);
        self.inbox.take_round();
        self.inbox.take_erased();
    }

    pub(super) fn publish(&self, queues: Queues, is_news: bool) -> Option<Arc<Published>> {
        self.published.publish(Published { state: self.state.clone(), queues }, is_news)
    }

    /// Publishes the state, and tells all who wait of the records that led to it.
    pub(super) fn announce(
        &mut self,
        records: &[Arc<Record>],
        queues: Queues,
    ) -> Option<Arc<Published>> {
        let uptime = self.clock.uptime();
        let revision = self.state.revision();
        for record in records {
            self.backlog.add(record.events.len(), uptime);
        }
        // This comes first, because in a cluster a search goes on as soon as the revision is
        // published.
        if records.iter().flat_map(|record| &record.events).any(|event| event.page().is_some()) {
            self.index.note_change(revision);
        }
        let outdated = self.publish(queues, !records.is_empty());
        self.membership.cluster.note_applied(revision);
        // The caller of a purge waits for its erasure, so that must not wait for a later round.
        let last_purge = self.state.erasures.last_purge();
        if records.first().is_some_and(|first| last_purge >= first.header.revision) {
            self.wakeup.within(Duration::ZERO);
        }
        self.watches.announce(records, revision);
        for event in records.iter().flat_map(|record| &record.events) {
            if let Event::AgentRetired { agent, .. } = event {
                self.accounts.forget(agent);
            }
        }
        outdated
    }
}

impl Environment for Replica {
    fn now(&self) -> Now {
        self.clock.now()
    }

    fn has_room(&self) -> bool {
        !self.space.is_short(self.log.bytes())
    }

    fn cached(&self, id: EventId) -> Option<Text> {
        self.texts.get(id)
    }

    fn time_left(&self, lease: &Lease) -> Duration {
        // A lease granted in the open batch has no deadline yet.
        let left = self.deadlines.time_left(lease.fence, self.clock.uptime());
        left.unwrap_or(lease.terms.first_span())
    }
}

/// However the committer ends, nobody is left waiting for it.
impl Drop for Replica {
    fn drop(&mut self) {
        self.inbox.close();
        self.inbox.collect(&mut self.jobs);
        self.refuse_jobs(&stopping());
        self.refuse_returned(&stopping());
        self.published.close();
        self.watches.close();
        self.wakeup.close();
        self.index.close();
        self.membership.is_deciding.send_replace(false);
        self.membership.cluster.leave();
        self.published.has_stopped.send_replace(true);
    }
}
