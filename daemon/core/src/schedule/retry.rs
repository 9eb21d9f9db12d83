//! Retries. A request with an id takes effect once, however often it is sent.
//!
//! The record of a request holds its id. A later try with that id is not decided again, but gets
//! the first outcome. A refused first try is logged without its id, so its retry is decided anew,
//! unless its change was kept as a proposal. A refused retry is remembered. A retry is itself
//! refused in two cases: its id was used for another request, or it is so old that its id may have
//! been forgotten.

use std::time::Duration;

use memhold_model::{AgentName, Reason, Refusal, Revision, limits};

use super::batch::Batch;
use super::waiting::Job;
use crate::events::{Event, Now, Record, RequestId};
use crate::rules::{Request, Rights};
use crate::state::State;
use crate::tables::Result;

/// Returns what a request came to the first time, or `None` if it is safe to decide it now.
pub fn first_outcome(
    state: &State,
    agent: &AgentName,
    request: &RequestId,
    age: Duration,
    uptime: Duration,
) -> Result<Option<Record>> {
    let Some(first) = state.requests.find(agent, request, uptime)? else {
        if age < limits::REQUEST_WINDOW {
            return Ok(None);
        }
        let message = "the request is too old to tell whether an earlier try was applied";
        let hint = "read to see what happened, and use a new request id if it must be done again";
        return Err(Refusal::new(Reason::OutcomeUnknown, message).with_hint(hint));
    };
    if first.body != request.body {
        return Err(reused(request));
    }
    let record = record_at(state, first.revision)?;
    match record.events.first() {
        Some(Event::Refused { refusal, .. }) => Err(refusal.clone()),
        _ => Ok(Some(record)),
    }
}

/// Returns the [`first_outcome`] of a job that the committer has reached.
pub(super) fn outcome_of<T>(batch: &Batch<T>, now: Now, job: &Job<T>) -> Result<Option<Record>> {
    let Request { caller, id: Some(id), age, .. } = &job.request else { return Ok(None) };
    Rights::of(&batch.state, caller, now.time)?;
    // A retry has gone on ageing in the committer's queue.
    let queued = now.uptime.saturating_sub(job.arrived);
    let age = if age.is_zero() { *age } else { age.saturating_add(queued) };
    first_outcome(&batch.state, &caller.actor.agent, id, age, now.uptime)
}

/// Returns the id under which a request's refusal must be logged, if it is a retry. Its first try
/// may still be on the way, and must not be applied after the caller was told that nothing was.
pub(super) fn id_to_remember(request: &Request) -> Option<RequestId> {
    request.id.clone().filter(|_| !request.age.is_zero())
}

/// Makes the refusal for an id that another request has used.
pub(super) fn reused(request: &RequestId) -> Refusal {
    Refusal::invalid(format!("the request id {:?} was used for another request", request.id))
        .with_hint("give each request an id of its own")
}

fn record_at(state: &State, revision: Revision) -> Result<Record> {
    let entries: Vec<_> = state.history.entries_of(revision).collect::<Result<_>>()?;
    let missing = || Refusal::new(Reason::Damaged, format!("revision {revision} is missing"));
    Ok(Record {
        header: entries.first().ok_or_else(missing)?.header.clone(),
        events: entries.iter().map(|entry| entry.event.clone()).collect(),
        uptime: Duration::ZERO,
        request: None,
    })
}
