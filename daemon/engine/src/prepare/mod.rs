//! Work that takes too long for the committer, or for a thread that serves calls.
//!
//! `workers.rs` has the threads, on which agents take turns. They run every read that may be long,
//! and the work on text that a change needs before it can be decided. This file hands them the
//! second kind. The committer has a [`Preparer`], and through it no way to wait for a text itself.

mod pace;
mod workers;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use memhold_core::rules::{Command, Prepared};
use memhold_core::schedule::{Job, Rehearsal, Ticket};
use memhold_model::{Reason, Refusal};

pub(crate) use self::workers::{Kind, OnWorker, Workers};
use crate::admit::{Account, Inbox, Part, Reply, Returned};
use crate::base::TextStore;

pub(crate) struct Preparer {
    workers: Arc<Workers>,
    texts: Arc<TextStore>,
    inbox: Arc<Inbox>,
}

impl Preparer {
    pub fn new(workers: Arc<Workers>, texts: Arc<TextStore>, inbox: Arc<Inbox>) -> Self {
        Self { workers, texts, inbox }
    }

    /// Has a worker prepare one account's jobs in order, once there is room for `bytes` of text.
    /// They come back through the inbox.
    pub fn send(
        &self,
        account: &Arc<Account>,
        jobs: Vec<Job<Reply>>,
        bytes: usize,
        mut rehearsal: Rehearsal,
        term: u64,
    ) {
        let (workers, texts, inbox) =
            (self.workers.clone(), self.texts.clone(), self.inbox.clone());
        account.when_room(Part::Preparing, bytes, move |room| {
            workers.spawn(room.account.clone(), Kind::Prepare, move |on_worker| {
                let jobs = jobs
                    .into_iter()
                    .filter_map(|job| prepare(on_worker, &mut rehearsal, &texts, job));
                let jobs = jobs.collect();
                move || inbox.bring_back(Returned { jobs, room, term })
            });
        });
    }
}

/// Prepares one job, unless its caller has gone. The committer then drops it, and it is never
/// applied. Its caller was told nothing, so there is no outcome to remember.
fn prepare(
    on_worker: &OnWorker,
    rehearsal: &mut Rehearsal,
    texts: &TextStore,
    job: Job<Reply>,
) -> Option<Job<Reply>> {
    let job = Arc::new(job);
    let watched = job.clone();
    let prepare = || match job.ticket.is_abandoned() {
        true => Prepared::default(),
        false => rehearsal.prepare(texts, &job.request, job.deadline()),
    };
    let prepared = on_worker.until_gone(
        move || watched.ticket.is_abandoned(),
        || catch_unwind(AssertUnwindSafe(prepare)),
    );
    let mut job = Arc::into_inner(job)?;
    match prepared {
        Ok(prepared) => job.prepared = prepared,
        Err(_) => {
            let why = Refusal::new(Reason::Other, "the daemon failed while preparing the request");
            job.request.command = Command::Refuse("commit", why);
        }
    }
    Some(job)
}

impl Drop for Preparer {
    /// The committer owns this, so the workers end with it.
    fn drop(&mut self) {
        self.workers.close();
    }
}
