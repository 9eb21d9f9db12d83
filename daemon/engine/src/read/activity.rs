//! What has been going on lately, as far as a caller may see it. Counters for the whole store would
//! tell of pages that it may not read, so each viewer tallies the events for itself.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use memhold_core::Result;
use memhold_core::events::{Event, Timestamp};
use memhold_core::state::Window;
use memhold_core::tables::Order;
use memhold_model::{AgentName, Revision, Session};

use super::audit::audited;
use super::event::Shown;
use super::view::View;

/// The events that one update reads. Past that, what came before is given up as unknown.
const SCAN_ROWS: usize = 30_000;
const SESSIONS: usize = 200;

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
    /// By the second of the wall clock, for the last [`Self::SPAN`].
    pub seconds: BTreeMap<u64, Tally>,
    /// The latest to act, and what each has done since `known_from`.
    pub sessions: HashMap<(AgentName, Option<Session>), Tally>,
}

impl Activity {
    pub(crate) const SPAN: Duration = Duration::from_secs(3600);
}

/// Adds what has happened since the last update.
pub fn update_activity(view: &View, activity: &mut Activity) -> Result<()> {
    let (state, rights) = (view.state(), view.rights()?);
    let (is_manager, mut new) = (rights.is_manager()?, Activity::default());
    let window = Window::new(activity.reached, view.revision());
    for (scanned, entry) in state.history.entries(window, Order::Descending).enumerate() {
        let entry = entry?;
        let mut tally = Tally { last: entry.header.time, ..Tally::default() };
        if scanned == SCAN_ROWS {
            *activity = Activity { known_from: tally.last, ..Activity::default() };
            break;
        }
        let Some(actor) = entry.header.actor.clone() else { continue };
        let shown = match &entry.event {
            Event::Page(_) => {
                tally.writes = 1;
                Shown::where_allowed(entry, |path| rights.reads(path))?
            }
            _ if !is_manager => None,
            Event::Refused { count, last_repeat, .. } => {
                (tally.refusals, tally.last) = (*count, last_repeat.unwrap_or(tally.last));
                audited(&rights, entry)?
            }
            _ => audited(&rights, entry)?,
        };
        if shown.is_some() {
            new.seconds.entry(tally.last.0 / 1_000_000).or_default().add(tally);
            new.sessions.entry((actor.agent, actor.session)).or_default().add(tally);
        }
    }
    activity.reached = activity.reached.max(view.revision());
    for (second, tally) in new.seconds {
        activity.seconds.entry(second).or_default().add(tally);
    }
    for (session, tally) in new.sessions {
        activity.sessions.entry(session).or_default().add(tally);
    }

    let oldest = (view.now.0 / 1_000_000).saturating_sub(Activity::SPAN.as_secs());
    activity.seconds = activity.seconds.split_off(&oldest);
    let mut times: Vec<_> = activity.sessions.values().map(|tally| tally.last).collect();
    times.sort_unstable_by(|a, b| b.cmp(a));
    if let Some(oldest) = times.get(SESSIONS - 1) {
        activity.sessions.retain(|_, tally| tally.last >= *oldest);
    }
    Ok(())
}
