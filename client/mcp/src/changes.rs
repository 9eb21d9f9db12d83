//! Sums up what has changed lately, as a line for each page, for `memory_changes` and the command
//! line's hooks. Whatever it leaves out, it says so.

use std::collections::{BTreeSet, HashMap};

use memhold_client::{Client, Event, EventKind, Reason, Result, Revision, Status};
use memhold_model::{fold, markdown::one_line};

use crate::reply;

/// How many revisions one look goes back over, so that it is quick in a busy store.
const LOOK_BACK: u64 = 5000;
const NAMED_AGENTS: usize = 3;

pub struct Changes {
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
        since: Option<Revision>,
    ) -> Result<Self> {
        let head = status.revision.0;
        let mut reach = LOOK_BACK;
        let mut from = since.filter(|since| head.saturating_sub(since.0) <= reach);
        // Revisions have gaps, and a restore voids those before it: come nearer until one serves.
        let (mut events, mut until) = loop {
            let start = *from.get_or_insert(Revision(head.saturating_sub(reach)));
            match client.changes(folder, start).await {
                Err(why) if why.reason == Reason::Resync && reach > 0 => {
                    (from, reach) = (None, reach / 2);
                }
                first => break first?,
            }
        };
        while until.0 < head {
            let (more, reached) = client.changes(folder, until).await?;
            events.extend(more);
            until = reached;
        }
        events.retain(|event| event.kind != EventKind::Propose);
        Ok(Self { events, until, has_gap: since.is_some() && since != from })
    }

    pub fn without_session(mut self, session: &str) -> Self {
        self.events.retain(|event| event.session.as_deref() != Some(session));
        self
    }

    /// The pages, latest first, within about `bytes`. `None` if there is nothing to say.
    pub fn describe(&self, bytes: usize) -> Option<String> {
        let mut places = HashMap::new();
        let mut tallies = Vec::new();
        for event in self.events.iter().rev() {
            let key = fold(event.path.as_deref().unwrap_or_default());
            let at = *places.entry(key).or_insert_with(|| {
                tallies.push(Tally { last: event, count: 0, agents: BTreeSet::new() });
                tallies.len() - 1
            });
            tallies[at].count += 1;
            tallies[at].agents.extend(event.author.as_deref().or(event.agent.as_deref()));
        }
        let (mut text, shown) = reply::fit(tallies.iter().map(Tally::line), bytes);
        if shown < tallies.len() {
            text += &format!("Left out: {} pages that changed earlier.\n", tallies.len() - shown);
        }
        if self.has_gap {
            text += "Left out: older changes. Read again any page that you rely on.\n";
        }
        Some(text).filter(|text| !text.is_empty())
    }
}
