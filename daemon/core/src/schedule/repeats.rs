//! Keeps a looping agent from filling the audit log. A refusal is logged at once, and its repeats
//! are logged as one count when their window ends.
//!
//! The scheduler keeps the counts in memory only, so a crash loses those that it has not logged
//! yet.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use memhold_model::{AgentName, Path, Reason, Refusal, limits};

use super::holds::count_down;
use crate::events::{Actor, Event, Now, Timestamp, refused_path};

/// What two refusals must have in common for one to count as a repeat of the other.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Alike {
    actor: Actor,
    action: &'static str,
    path: Option<Path>,
    reason: Reason,
    /// The message is kept only to tell one lost lease from another. Other messages change as a
    /// loop runs.
    message: Option<String>,
}

#[derive(Default)]
pub(crate) struct Repeats {
    /// For each refusal, this holds its latest repeat, the number of repeats, and the time of the
    /// latest.
    open: BTreeMap<Alike, Option<(Refusal, u64, Timestamp)>>,
    /// The open windows, ordered by when they end.
    ends: VecDeque<(Duration, Alike)>,
    /// The number of open windows that each agent has.
    per_agent: BTreeMap<AgentName, usize>,
}

impl Repeats {
    /// Notes a refusal. Returns whether it is the first of its kind, which must be logged now.
    pub fn note(&mut self, actor: &Actor, action: &'static str, why: &Refusal, now: Now) -> bool {
        let mut alike = Alike {
            actor: actor.clone(),
            action,
            path: refused_path(why),
            reason: why.reason,
            message: (why.reason == Reason::LeaseLost).then(|| why.message.clone()),
        };
        let mut refusal = why.clone();
        let told_apart = self.per_agent.entry(actor.agent.clone()).or_default();
        let lumped = *told_apart >= limits::REFUSALS_PER_AGENT && !self.open.contains_key(&alike);
        if lumped {
            // The loop varies its path or its session, so those are dropped.
            (alike.path, alike.actor.session, alike.message) = (None, None, None);
            refusal = Refusal::new(alike.reason, "refused on too many paths or sessions to list");
        }
        let is_new = !self.open.contains_key(&alike);
        if is_new {
            *told_apart += 1;
            self.ends.push_back((now.uptime + limits::REFUSAL_WINDOW, alike.clone()));
        }
        let repeats = self.open.entry(alike).or_default();
        if is_new && !lumped {
            return true;
        }
        let count = repeats.as_ref().map_or(0, |(_, count, _)| *count);
        *repeats = Some((refusal, count + 1, now.time));
        false
    }

    pub fn next_end(&self) -> Option<Duration> {
        self.ends.front().map(|(end, _)| *end)
    }

    /// Closes windows that have ended, until one has a count to log.
    pub fn pop_due(&mut self, uptime: Duration) -> Option<(Actor, Event)> {
        while self.next_end()? <= uptime {
            let (_, alike) = self.ends.pop_front()?;
            count_down(&mut self.per_agent, &alike.actor.agent);
            if let Some((refusal, count, last)) = self.open.remove(&alike).flatten() {
                let event = Event::refused(alike.action, &refusal, count, Some(last));
                return Some((alike.actor, event));
            }
        }
        None
    }
}
