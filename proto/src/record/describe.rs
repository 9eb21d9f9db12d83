//! The one description of an event for people. The command line's tables and the console call it.
//!
//! It says only what their other columns do not, so it leaves out the revision, the time, the kind,
//! the path and who acted. It holds agents' own words, which the caller must escape.

use std::time::{Duration, SystemTime};

use memhold_model::{Act, EventKind};

use super::{Event, FolderSettings};

impl Event {
    /// The event's details on one line. The caller says how a moment and a duration are shown.
    #[doc(hidden)]
    pub fn describe(&self, time: fn(SystemTime) -> String, span: fn(Duration) -> String) -> String {
        let settings = self.settings.unwrap_or_default();
        // A lease's terms are news only when it begins, and not for a claim.
        let has_terms = self.lease_end.is_none() && self.attempt.is_none();
        let author_session = in_session(&self.author_session);
        let parts = [
            headline(self, time),
            self.act.map(|act| match (act, self.proposal) {
                (Act::Accept, None) => "accepted by the folder's rule".into(),
                _ => format!("by {act}"),
            }),
            self.proposal.map(|id| format!("proposal {id}")),
            self.author.as_ref().map(|author| format!("written by {author}{author_session}")),
            self.proposal_state.map(|state| state.to_string()),
            self.sources.first().map(|id| format!("source {id}")),
            self.from_path.as_ref().map(|from| format!("from {from}")),
            self.reverted_to.map(|to| format!("to revision {to}")),
            self.size.map(|size| counted(size.into(), "byte")),
            self.fence.map(|fence| format!("fence {fence}")),
            self.ttl.filter(|_| has_terms).map(|ttl| format!("ttl {}", span(ttl))),
            self.max_hold.filter(|_| has_terms).map(|hold| format!("longest hold {}", span(hold))),
            settings.require_leases.map(|required| format!("require leases: {required}")),
            settings.max_page_bytes.map(|bytes| format!("max page bytes: {bytes}")),
            settings.allow_secrets.map(|allowed| format!("allow secrets: {allowed}")),
            settings.private.map(|is_private| format!("private: {is_private}")),
            settings.accept_appends.map(|accepted| format!("accept appends: {accepted}")),
            self.torn_bytes.map(|bytes| format!("set aside an unfinished write of {bytes} bytes")),
            self.message.as_ref().map(|message| format!("\"{message}\"")),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

/// The part that depends on the event's kind.
fn headline(event: &Event, time: fn(SystemTime) -> String) -> Option<String> {
    let subject = or_nobody(&event.subject);
    let owner = or_nobody(&event.owner);
    Some(match event.kind {
        EventKind::Assign | EventKind::Unassign => {
            format!("to {owner}, from {}", or_nobody(&event.previous_owner))
        }
        EventKind::LeaseEnd => {
            let end = event.lease_end.map_or("-", |end| end.as_str());
            let holder = or_nobody(&event.holder);
            format!("{end}, held by {holder}{}", in_session(&event.holder_session))
        }
        EventKind::Refusal => {
            let refusal = event.refusal.as_ref()?;
            let count = counted(event.count.unwrap_or(1), "time");
            let again = |last| format!(" again ({count}, last at {})", time(last));
            let again = event.last_repeat.map(again).unwrap_or_default();
            let action = event.action.as_deref().unwrap_or("-");
            format!("{}{again} on {action}: {}", refusal.reason, refusal.message)
        }
        EventKind::Jump => format!("restored as of revision {}", event.previous_revision?),
        EventKind::Retention => format!("pages and sources: {}", event.count?),
        EventKind::AgentRetire | EventKind::AgentAdopt => format!("{subject}, to {owner}"),
        EventKind::FolderSet if event.settings == Some(FolderSettings::default()) => {
            "no settings of its own".into()
        }
        EventKind::Grant => {
            format!("{} for {subject}", event.level.map_or("removed", |level| level.as_str()))
        }
        _ => match event.attempt {
            Some(attempt) => pool_headline(event, attempt),
            None => event.subject.clone()?,
        },
    })
}

fn pool_headline(event: &Event, attempt: u32) -> String {
    let last = event.max_attempts.unwrap_or_default();
    match (event.kind, event.lease_end) {
        (EventKind::PoolOffer, None) => {
            format!("for {}", counted(last.saturating_sub(attempt).into(), "attempt"))
        }
        (EventKind::PoolOffer, Some(end)) => {
            format!("again, after attempt {attempt} of {last} ended: {end}")
        }
        (EventKind::PoolFail, Some(end)) => format!("attempt {attempt} of {last} ended: {end}"),
        (EventKind::PoolWithdraw, _) => format!("after {}", counted(attempt.into(), "attempt")),
        _ => format!("attempt {attempt} of {last}"),
    }
}

fn or_nobody(agent: &Option<String>) -> &str {
    agent.as_deref().unwrap_or("nobody")
}

fn in_session(session: &Option<String>) -> String {
    session.as_ref().map_or(String::new(), |session| format!(" in {session}"))
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
