//! What has been going on lately, for the console's overview. Counters for the whole store would
//! tell of pages that a caller may not read, so each viewer tallies the events for itself.

use std::collections::{BTreeMap, HashMap};

use memhold_core::Result;
use memhold_core::events::{Event, Timestamp};
use memhold_core::state::Window;
use memhold_core::tables::Order;
use memhold_model::{AgentName, Revision, Session};

use super::sessions::seen;
use super::view::View;

/// The events that one update reads. Past that, what came before is given up as unknown.
const SCAN_ROWS: usize = 30_000;
const SESSIONS: usize = 5000;
const SPAN_SECONDS: u64 = 3600;

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub writes: u64,
    pub refusals: u64,
    pub last: Timestamp,
}

impl Tally {
    pub fn add(&mut self, more: Self) {
        self.writes += more.writes;
        self.refusals += more.refusals;
        self.last = self.last.max(more.last);
    }
}

#[derive(Default)]
pub struct Activity {
    reached: Revision,
    /// Nothing is known of the time before.
    pub known_from: Timestamp,
    /// A tally for each second of the wall clock in the last hour.
    pub seconds: BTreeMap<u64, Tally>,
    /// The sessions that acted last, and what each has done since `known_from`.
    pub sessions: HashMap<(AgentName, Option<Session>), Tally>,
    /// Sessions that last acted up to this time may have been dropped to make room.
    pub sessions_from: Timestamp,
    /// What each agent has done since `known_from`. None is dropped.
    pub agents: HashMap<AgentName, Tally>,
}

/// Adds what has happened since the last update.
pub fn update_activity(view: &View, activity: &mut Activity) -> Result<()> {
    let (state, rights) = (view.state(), view.rights()?);
    let is_manager = rights.is_manager()?;
    let mut new = Activity::default();
    let window = Window::new(activity.reached, view.revision());
    for (scanned, entry) in state.history.entries(window, Order::Descending).enumerate() {
        let entry = entry?;
        let mut tally = Tally { last: entry.header.time, ..Tally::default() };
        if scanned == SCAN_ROWS {
            *activity = Activity { known_from: tally.last, ..Activity::default() };
            break;
        }
        let Some(actor) = entry.header.actor.clone() else { continue };
        match &entry.event {
            Event::Page(_) => tally.writes = 1,
            Event::Refused { count, last_repeat, .. } => {
                (tally.refusals, tally.last) = (*count, last_repeat.unwrap_or(tally.last));
            }
            _ => {}
        }
        if seen(&rights, is_manager, entry)?.is_some() {
            new.seconds.entry(tally.last.0 / 1_000_000).or_default().add(tally);
            new.sessions.entry((actor.agent, actor.session)).or_default().add(tally);
        }
    }
    activity.reached = activity.reached.max(view.revision());
    for (second, tally) in new.seconds {
        activity.seconds.entry(second).or_default().add(tally);
    }
    for (session, tally) in new.sessions {
        activity.agents.entry(session.0.clone()).or_default().add(tally);
        activity.sessions.entry(session).or_default().add(tally);
    }

    let oldest = view.unix_seconds().saturating_sub(SPAN_SECONDS);
    activity.seconds = activity.seconds.split_off(&oldest);
    if activity.sessions.len() > SESSIONS {
        let mut times: Vec<_> = activity.sessions.values().map(|tally| tally.last).collect();
        let oldest = *times.select_nth_unstable_by(SESSIONS, |a, b| b.cmp(a)).1;
        activity.sessions.retain(|_, tally| tally.last > oldest);
        activity.sessions_from = oldest;
    }
    Ok(())
}
