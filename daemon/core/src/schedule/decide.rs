//! Putting one request to the rules, on the committer or on a worker.
//!
//! Both go through [`decide`], so what a worker prepares is exactly what the committer will ask for.

use std::collections::BTreeMap;
use std::time::Duration;

use memhold_model::{Path, Reason, Refusal, Revision};

use super::batch::Batch;
use crate::events::{EventId, Lease, Now, Text, refused_path};
use crate::rules::{
    Command, Deciding, Draft, Environment, PoolCommand, Prepared, Request, Rights, Stage, TextWork,
};
use crate::state::Texts;
use crate::tables::Result;

pub(super) enum Decision {
    Allowed(Draft),
    /// The request is refused, and its change is kept as a proposal.
    Kept(Draft, Refusal),
    Refused(Refusal),
    /// The request is to wait for a lease, or for work, at this path.
    Waits(Path),
}

/// Decides a request on a batch's state. The request may wait until `deadline`.
pub(super) fn decide<T>(
    batch: &Batch<T>,
    environment: &dyn Environment,
    text_work: &TextWork<'_>,
    request: &Request,
    now: Now,
    deadline: Duration,
) -> Decision {
    let rights = match Rights::of(&batch.state, &request.caller, now.time) {
        Ok(rights) => rights,
        Err(refusal) => return Decision::Refused(refusal),
    };
    let deciding = || Deciding {
        state: &batch.state,
        environment,
        text_work,
        actor: &request.caller.actor,
        rights,
        now,
        revision: batch.next_revision,
        draft: Draft::default(),
    };
    let refusal = match deciding().decide(&request.command) {
        Ok(draft) => return Decision::Allowed(draft),
        Err(refusal) => refusal,
    };
    if is_worth_waiting(&request.command, &refusal)
        && now.uptime < deadline
        && let Some(path) = refused_path(&refusal)
    {
        return Decision::Waits(path);
    }
    let Command::Commit(commit) = &request.command else { return Decision::Refused(refusal) };
    if !(commit.or_propose && refusal.reason.can_be_kept()) {
        return Decision::Refused(refusal);
    }
    match deciding().keep_refused(commit, &refusal) {
        Ok((draft, refusal)) => Decision::Kept(draft, refusal),
        Err(why) => {
            // The log shows this to the managers of one path, so it must not name another.
            let is_own = why.path.is_none() || why.path == refusal.path;
            let cause = if is_own { &why.message } else { why.reason.as_str() };
            let hint = format!("it could not be kept as a proposal either: {cause}");
            Decision::Refused(refusal.with_hint(hint))
        }
    }
}

fn is_worth_waiting(command: &Command, refusal: &Refusal) -> bool {
    match (refusal.reason, command) {
        (Reason::PoolEmpty, Command::Pool(PoolCommand::Claim { until_finished, .. })) => {
            !(*until_finished && refusal.held == Some(0))
        }
        (reason, _) => reason == Reason::LeaseHeld,
    }
}

/// A copy of the committer's open batch, on which a worker prepares requests. Each is prepared on
/// the result of the one before, so many appends to one page take one trip to a worker. Nothing
/// that is decided here is kept, apart from the work on text.
pub struct Rehearsal {
    batch: Batch<()>,
    now: Now,
    /// The revision that was copied, until a request has changed a page.
    revision: Option<Revision>,
}

impl Rehearsal {
    pub fn new<T>(open: &Batch<T>, now: Now) -> Self {
        let mut batch = Batch::new(open.state.clone());
        (batch.texts, batch.contents) = (open.texts.clone(), open.contents.clone());
        Self { revision: Some(batch.state.revision()), batch, now }
    }

    /// Prepares the next request, which may wait for a lease until `deadline`.
    pub fn prepare(
        &mut self,
        stored: &dyn Texts,
        request: &Request,
        deadline: Duration,
    ) -> Prepared {
        let texts = Overlay { batch: &self.batch, stored };
        let text_work = TextWork::new(Stage::Prepare(&texts), Prepared::default());
        let decision = decide(&self.batch, &*self, &text_work, request, self.now, deadline);
        let mut prepared = text_work.into_prepared();
        prepared.revision = self.revision;
        prepared.last_purge = self.batch.state.erasures.last_purge();
        if let Decision::Allowed(draft) = decision
            && draft.events.iter().any(|event| event.page().is_some())
        {
            self.revision = None;
            self.batch.push(draft, Some(request.caller.actor.clone()), None, self.now);
        }
        prepared
    }
}

/// No work on text depends on these answers.
impl Environment for Rehearsal {
    fn now(&self) -> Now {
        self.now
    }

    fn has_room(&self) -> bool {
        true
    }

    fn cached(&self, _: EventId) -> Option<Text> {
        None
    }

    fn time_left(&self, lease: &Lease) -> Duration {
        lease.terms.ttl
    }
}

/// The texts of a batch that the log may not have, over those that it has.
struct Overlay<'a> {
    batch: &'a Batch<()>,
    stored: &'a dyn Texts,
}

impl Texts for Overlay<'_> {
    fn stored(&self, id: EventId) -> Result<Text> {
        let Some(text) = self.batch.texts.get(&id) else { return self.stored.stored(id) };
        Ok(text.clone())
    }

    fn cached(&self, id: EventId) -> Option<Text> {
        self.batch.contents.get(&id).cloned().or_else(|| self.stored.cached(id))
    }

    fn stored_together(&self, ids: &[EventId]) -> BTreeMap<EventId, Text> {
        // The log may have other texts under the ids that this batch has given out.
        let older = ids.iter().copied().filter(|id| !self.batch.texts.contains_key(id));
        self.stored.stored_together(&older.collect::<Vec<_>>())
    }
}
