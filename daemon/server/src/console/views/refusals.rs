//! The view of refusals, counted by agent or by reason. Each count leads to its events in the log.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use askama::Template;
use memhold_core::Result;
use memhold_core::events::{Event, Timestamp};
use memhold_engine::read::{Filter, View};
use memhold_model::EventKind;

use super::{agent, latest_events, log};
use crate::console::render::html::{self, Link, When};
use crate::console::visit::fields::{Fields, Pager};
use crate::console::visit::frame::Screen;
use crate::console::visit::sign_in::Visitor;

/// One screen counts this many of the log's replies, each of up to 1,000 events.
const PARTS: usize = 3;

#[derive(Default)]
struct Tally {
    count: u64,
    last: Timestamp,
    /// The counts by reason for an agent, or by agent for a reason.
    within: BTreeMap<String, u64>,
}

struct Group {
    name: Link,
    count: u64,
    last: When,
    within: Vec<Link>,
}

#[derive(Template)]
#[template(path = "refusals.html")]
struct Refusals {
    by_reason: bool,
    choices: [String; 2],
    groups: Vec<Group>,
    pager: Pager,
}

impl Refusals {
    fn of(view: &View, fields: &Fields) -> Result<Self> {
        let by_reason = fields.text("by") == "reason";
        let filter = Filter { kinds: vec![EventKind::Refusal], ..log::filter(view, fields)? };
        let (mut paging, mut tallies) = (fields.paging(0), BTreeMap::<String, Tally>::new());
        for _ in 0..PARTS {
            let part = latest_events(view, &filter, &paging)?;
            for shown in &part.items {
                let Event::Refused { refusal, count, last_repeat, .. } = &shown.entry.event else {
                    continue;
                };
                let (agent, reason) =
                    (html::text(shown.actor().map(|it| it.agent)), refusal.reason.to_string());
                let (outer, inner) = if by_reason { (reason, agent) } else { (agent, reason) };
                let tally = tallies.entry(outer).or_default();
                tally.count += count;
                tally.last = tally.last.max(last_repeat.unwrap_or(shown.entry.header.time));
                *tally.within.entry(inner).or_default() += count;
            }
            paging.cursor = part.next_cursor;
            if paging.cursor.is_empty() {
                break;
            }
        }
        let (outer, inner) = if by_reason { ("reason", "agent") } else { ("agent", "reason") };
        let group = |(name, tally): (String, Tally)| {
            let url = |within: &str| {
                let rest = [("kind", "refusal"), ("by", ""), ("cursor", "")];
                let all = [(outer, name.as_str()), (inner, within)]
                    .into_iter()
                    .filter(|it| !it.1.is_empty());
                let all = Vec::from_iter(all.chain(rest));
                fields.url("/log", &Vec::from_iter(all.iter().map(|(key, it)| (*key, it as _))))
            };
            let mut within = Vec::from_iter(tally.within);
            within.sort_by_key(|(_, count)| Reverse(*count));
            let link = |(it, count): &(String, u64)| html::link(format!("{it} ({count})"), url(it));
            let (within, last) = (within.iter().map(link).collect(), html::when(tally.last));
            Group { name: html::link(&name, url("")), count: tally.count, last, within }
        };
        let mut groups = Vec::from_iter(tallies.into_iter().map(group));
        groups.sort_by_key(|group| Reverse(group.count));
        let choices = ["", "reason"].map(|by| fields.with(&[("by", &by)]));
        Ok(Self { by_reason, choices, groups, pager: fields.pager(&paging.cursor) })
    }
}

pub fn show(view: &View, _: &Visitor, fields: &Fields) -> Result<Screen> {
    let inputs = fields.filter("Filter").keep("by").text("Path", "path", "a page or a folder");
    Screen::new("Refusals", agent::title(view, fields)?)?
        .and(inputs.text("Agent", "agent", "").time("Since", "since", "8h"))?
        .and_asked(Refusals::of(view, fields))
}
