//! The console's first view: recent writes and refusals, who is at work, and what waits.

use std::cmp::Reverse;
use std::time::Duration;

use askama::Template;
use memhold_core::Result;
use memhold_core::events::Timestamp;
use memhold_engine::proposal::waiting_proposals;
use memhold_engine::read::{Activity, Filter, Paging, Tally, View, update_activity};
use memhold_engine::{Engine, Peer, StoreUsage};
use memhold_model::Path;

use super::latest_events;
use super::lease::all_leases;
use crate::console::render::events::Events;
use crate::console::render::html::{self, When, Who};
use crate::console::visit::fields::Fields;
use crate::console::visit::frame::Screen;
use crate::console::visit::sign_in::Visitor;

const BARS: u64 = 60;
const SPANS: [(&str, u64); 3] = [("1 min", 60), ("10 min", 600), ("1 h", 3600)];
const SESSIONS: usize = 12;
const ACTIVE_FOR: Duration = Duration::from_secs(600);

#[derive(Template)]
#[template(path = "chart.html")]
struct Chart {
    name: &'static str,
    total: u64,
    /// Each bar's place, its count, and its height out of 100.
    bars: Vec<(usize, u64, u64)>,
    highest: u64,
    bar_seconds: u64,
    /// How many bars are from before what is known.
    unknown: u64,
    span: &'static str,
}

impl Chart {
    fn of(
        name: &'static str,
        activity: &Activity,
        now: Timestamp,
        (span, seconds): (&'static str, u64),
        count: fn(&Tally) -> u64,
    ) -> Self {
        let bar_seconds = seconds / BARS;
        let first = (now.0 / 1_000_000 / bar_seconds + 1).saturating_sub(BARS);
        let first_known = activity.known_from.0 / 1_000_000 / bar_seconds;
        let counts = (first..first + BARS).map(|bar| {
            let seconds = activity.seconds.range(bar * bar_seconds..(bar + 1) * bar_seconds);
            seconds.map(|(_, tally)| count(tally)).sum()
        });
        let counts: Vec<u64> = counts.collect();
        let highest = counts.iter().copied().max().unwrap_or_default();
        let bars = counts.iter().enumerate().filter(|(_, count)| **count > 0);
        Self {
            name,
            total: counts.iter().sum(),
            bars: bars.map(|(at, count)| (at, *count, (100 * count / highest).max(3))).collect(),
            highest,
            bar_seconds,
            unknown: first_known.saturating_sub(first).min(BARS),
            span,
        }
    }
}

struct Card {
    name: &'static str,
    value: String,
    note: String,
    url: &'static str,
    tone: &'static str,
}

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview {
    cards: Vec<Card>,
    charts: Vec<Chart>,
    spans: [(&'static str, u64); 3],
    span: u64,
    sessions: Vec<(Who, Tally, When)>,
    /// This list is empty unless the log is in PostgreSQL.
    daemons: Vec<Peer>,
    /// The latest events, or `None` for a visitor who may not read the log.
    latest: Option<Events>,
}

impl Card {
    fn new(name: &'static str, url: &'static str, value: String, note: String) -> Self {
        Self { name, value, note, url, tone: "" }
    }
}

fn store_cards(store: &StoreUsage) -> [Card; 2] {
    let kept = store.retention.map_or("every version is kept".into(), |span| {
        format!("old text is kept for {}", html::span(span))
    });
    let note = match store.quota_bytes {
        _ if store.is_full => "full: writes are refused".into(),
        Some(quota) => format!("of a quota of {}", html::bytes(quota)),
        None => kept,
    };
    let tone = if store.is_full { "bad" } else { "" };
    [
        Card::new("Pages", "/pages", html::number(store.pages), "in the whole store".into()),
        Card { tone, ..Card::new("Store", "/log", html::bytes(store.log_bytes), note) },
    ]
}

fn cards(engine: &Engine, view: &View, activity: &Activity) -> Result<Vec<Card>> {
    let start = view.now().before(ACTIVE_FOR);
    let count =
        |tallies: &mut dyn Iterator<Item = &Tally>| tallies.filter(|it| it.last > start).count();
    let lacks_agents = activity.known_from > start;
    let agents =
        html::number(count(&mut activity.agents.values())) + if lacks_agents { "+" } else { "" };
    let lacks_sessions = lacks_agents || activity.sessions_from > start;
    let sessions =
        html::at_least(count(&mut activity.sessions.values()), lacks_sessions, "session");
    let sessions = format!("{sessions} in the last 10 min");
    let leases = all_leases(view, &Path::root())?;
    let waiters: usize = leases.iter().map(|seen| seen.waiters).sum();
    let waiting = format!("{} waiting", html::counted(waiters, "call"));
    let proposals = waiting_proposals(view)?;
    let tone = if proposals > 0 { "info" } else { "" };
    let to_review = "waiting for your review".into();
    let mut cards = vec![
        Card::new("Active agents", "/sessions", agents, sessions),
        Card::new("Leases", "/leases", html::number(leases.len()), waiting),
        Card { tone, ..Card::new("Proposals", "/proposals", html::number(proposals), to_review) },
    ];
    if let Some(store) = engine.store_usage(view)? {
        cards.extend(store_cards(&store));
    }
    Ok(cards)
}

pub fn show(view: &View, visitor: &Visitor, fields: &Fields) -> Result<Screen> {
    let activity = &mut *visitor.visit.activity.lock();
    let is_manager = view.is_manager()?;
    update_activity(view, activity)?;
    let chosen = SPANS.into_iter().find(|(_, seconds)| seconds.to_string() == fields.text("span"));
    let last = activity.seconds.iter().rfind(|(_, tally)| tally.writes + tally.refusals > 0);
    let idle = last.map_or(0, |(second, _)| (view.now().0 / 1_000_000).saturating_sub(*second));
    let shortest_with_news = SPANS.into_iter().find(|(_, seconds)| idle < seconds * 9 / 10);
    let span = chosen.or(shortest_with_news).unwrap_or(SPANS[2]);
    let chart = |name, count| Chart::of(name, activity, view.now(), span, count);
    let mut charts = vec![chart("write", |tally| tally.writes)];
    let mut latest = None;
    if is_manager {
        charts.push(chart("refusal", |tally| tally.refusals));
        let paging = Paging { limit: 10, ..Paging::default() };
        latest = Some(Events::of(view, &latest_events(view, &Filter::default(), &paging)?.items)?);
    }

    let mut sessions: Vec<_> = activity.sessions.iter().collect();
    sessions.sort_by_key(|(who, tally)| (Reverse(tally.last), *who));
    let sessions = sessions.into_iter().take(SESSIONS).map(|((agent, session), tally)| {
        (html::who(agent, session.as_ref()), *tally, html::when(tally.last))
    });
    let overview = Overview {
        cards: cards(&visitor.engine, view, activity)?,
        charts,
        spans: SPANS,
        span: span.1,
        sessions: sessions.collect(),
        daemons: visitor.engine.membership().peers(),
        latest,
    };
    Screen::new("Overview", overview)
}
