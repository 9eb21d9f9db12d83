//! Sums up what has changed lately, as a line for each page, for `memory_changes` and the command
//! line's hooks. Whatever it leaves out, it says so.

use std::collections::{BTreeSet, HashMap};

use memhold_client::{Client, Event, EventKind, Moment, Order, Result, Revision, Status};
use memhold_model::{fold, markdown::one_line};

use crate::{reply, time};

/// One look takes at most this many changes, and goes back over this many revisions unless it is told
/// where to start. That keeps it quick in a busy store.
const LOOK_BACK: u64 = 5000;
const NAMED_AGENTS: usize = 3;

pub struct Changes {
    /// The latest comes first.
    events: Vec<Event>,
    /// Everything up to here has been looked at.
    pub until: Revision,
    /// What came between the cursor and these events was passed over.
    pub has_gap: bool,
}

/// One page's share of the events.
struct Tally<'a> {
    last: &'a Event,
    count: usize,
    agents: BTreeSet<&'a str>,
}

impl Tally<'_> {
    fn line(&self) -> String {
        let what = match (self.last.kind, &self.last.from_path) {
            (EventKind::Delete, _) => "deleted".to_owned(),
            (EventKind::Move, Some(from)) => format!("moved from {from}"),
            _ if self.count > 1 => format!("changed {} times", self.count),
            (EventKind::Create, _) => "created".to_owned(),
            _ => "changed".to_owned(),
        };
        let agents: Vec<_> = self.agents.iter().take(NAMED_AGENTS).copied().collect();
        let others = if self.agents.len() > NAMED_AGENTS { " and others" } else { "" };
        let path = self.last.path.as_deref().unwrap_or_default();
        format!("- {path}: {}", one_line(&format!("{what} by {}{others}", agents.join(", ")), 400))
    }
}

impl Changes {
    /// The latest changes, none of them from before `since`.
    pub async fn latest(
        client: &Client,
        status: &Status,
        folder: &str,
        since: Option<Moment>,
    ) -> Result<Self> {
        let head = status.revision;
        let restored = status.jump.map_or(Revision(0), |jump| jump.revision);
        // A revision from the future, or from before a restore, says nothing of what its holder has seen.
        let is_void =
            matches!(since, Some(Moment::Revision(it)) if it > head || (it.0 > 0 && it < restored));
        let recent = Moment::Revision(Revision(head.0.saturating_sub(LOOK_BACK)));
        let since = since.filter(|_| !is_void).unwrap_or(recent);
        let mut list = client.changes(folder, Some(since), Order::NewestFirst).await?;
        let mut changes = Self { events: Vec::new(), until: list.revision(), has_gap: is_void };
        while let Some(event) = list.next().await? {
            if changes.events.len() as u64 == LOOK_BACK {
                changes.has_gap = true;
                break;
            }
            changes.events.push(event);
        }
        Ok(changes)
    }

    pub fn retain(&mut self, keeps: impl FnMut(&Event) -> bool) {
        self.events.retain(keeps);
    }

    /// The latest comes first.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// The pages, latest first, within about `bytes`. `None` if there is nothing to say.
    pub fn describe(&self, bytes: usize, by_day: bool) -> Option<String> {
        let mut places = HashMap::new();
        let mut tallies = Vec::new();
        for event in &self.events {
            let key = fold(event.path.as_deref().unwrap_or_default());
            let at = *places.entry(key).or_insert_with(|| {
                tallies.push(Tally { last: event, count: 0, agents: BTreeSet::new() });
                tallies.len() - 1
            });
            tallies[at].count += 1;
            tallies[at].agents.extend(event.author.as_deref().or(event.agent.as_deref()));
        }
        let mut last_day = String::new();
        let line = |tally: &Tally<'_>| {
            let day = time::day(tally.last.time);
            let is_new_day = by_day && std::mem::replace(&mut last_day, day.clone()) != day;
            if is_new_day { format!("{day}, UTC:\n{}", tally.line()) } else { tally.line() }
        };
        let (mut text, shown) = reply::fit(tallies.iter().map(line), bytes);
        if shown < tallies.len() {
            text += &format!("Left out: {} pages that changed earlier.\n", tallies.len() - shown);
        }
        if self.has_gap {
            text += "Left out: older changes. Read again any page that you rely on.\n";
        }
        Some(text).filter(|text| !text.is_empty())
    }
}
