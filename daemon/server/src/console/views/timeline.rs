//! The view of one path's events, grouped under the leases that were held there.
//!
//! A screen can end in the middle of a lease. Its link to the next one then carries that lease's fence.

use askama::Template;
use memhold_core::Result;
use memhold_core::events::{Event, Lease, Timestamp};
use memhold_core::tables::Order;
use memhold_engine::read::{Filter, Moment, Paging, View, VisibleEvent, get_lease, list_events};
use memhold_model::{EventKind, Fence, Path, Reason, Refusal, Revision};

use super::lease::Waiters;
use super::{Heading, latest_events, manages};
use crate::console::render::events::{self, Events, Row};
use crate::console::render::html::{self, When, Who};
use crate::console::visit::fields::{Fields, Pager};
use crate::console::visit::frame::Screen;
use crate::console::visit::sign_in::Visitor;
use crate::wire;

const EVENTS: u32 = 200;
const WAITERS: usize = 20;

struct Hold {
    who: Who,
    fence: Fence,
    granted: When,
    lasted: String,
    /// How the lease ended, in words, and the CSS class for that.
    ending: (String, &'static str),
    ended_by: Option<Who>,
    why: String,
    /// A live lease has its waiters, and the URL at which it is broken.
    live: Option<(Waiters, String)>,
}

fn after(path: &Path, revision: Revision) -> Filter {
    Filter {
        path: Some(path.clone()),
        since: Some(Moment::Revision(revision)),
        ..Filter::default()
    }
}

impl Hold {
    fn new(lease: &Lease, until: Timestamp, ending: (String, &'static str)) -> Self {
        Self {
            who: html::who(&lease.agent, lease.session.as_ref()),
            fence: lease.fence,
            granted: html::when(lease.granted),
            lasted: html::span(until.since(lease.granted)),
            ending,
            ended_by: None,
            why: String::new(),
            live: None,
        }
    }

    fn live(view: &View, path: &Path) -> Result<Option<Self>> {
        Ok(get_lease(view, path)?.map(|seen| Self {
            live: Some((Waiters::of(view, &seen, WAITERS), html::at("/preview/break", path))),
            ..Self::new(&seen.lease, view.now(), ("live".into(), "info"))
        }))
    }

    /// Returns the lease that an event ended, if it ended one.
    fn ended(view: &View, shown: &VisibleEvent) -> Result<Option<Self>> {
        let Event::LeaseEnded(lease, how) = &shown.entry.event else { return Ok(None) };
        let Row { who, message: why, revision, .. } = Row::of(view, shown)?;
        let until = Some(Moment::Revision(revision));
        let record = Filter { until, ..after(&lease.path, Revision(revision.0 - 1)) };
        let record = latest_events(view, &record, &Paging::default())?.items;
        let ending = match record.iter().any(|it| events::is_failed_attempt(&it.entry.event)) {
            true => (format!("attempt failed: {}", events::ending(*how).0), "bad"),
            false => events::ending(*how),
        };
        let is_other = shown.actor().is_some_and(|actor| actor.agent != lease.agent);
        let ended_by = who.filter(|_| is_other);
        Ok(Some(Self { ended_by, why, ..Self::new(lease, shown.entry.header.time, ending) }))
    }

    /// Finds the lease that this revision granted, which may have ended since the last screen.
    fn granted_at(view: &View, path: &Path, fence: Revision) -> Result<Option<Self>> {
        let filter = Filter { kinds: vec![EventKind::LeaseEnd], ..after(path, fence) };
        let mut paging = Paging { limit: 1, ..Paging::default() };
        loop {
            let (part, _) = list_events(view, &filter, Order::Ascending, &paging, wire::size)?;
            match part.items.first() {
                Some(end) => return Self::ended(view, end),
                None if part.next_cursor.is_empty() => return Self::live(view, path),
                None => paging.cursor = part.next_cursor,
            }
        }
    }
}

/// A lease, or the time between two, with what happened in it.
#[derive(Default)]
struct Stretch {
    hold: Option<Hold>,
    events: Events,
    /// Some of the lease's events are on another screen.
    is_cut: bool,
}

#[derive(Template)]
#[template(path = "timeline.html")]
struct Timeline {
    heading: Heading,
    /// The latest stretch comes first.
    stretches: Vec<Stretch>,
    pager: Pager,
}

pub fn show(view: &View, visitor: &Visitor, fields: &Fields) -> Result<Screen> {
    let path = fields.page()?;
    if !manages(view, &path)? {
        let why = format!("{} does not manage {path}, so it cannot read its log", visitor.agent());
        return Err(Refusal::new(Reason::Forbidden, why).with_hint("ask a manager of that folder"));
    }
    let part = latest_events(view, &after(&path, Revision(0)), &fields.paging(EVENTS))?;
    let is_cut = fields.has("cursor");
    let hold = match fields.revision("lease")? {
        _ if !is_cut => Hold::live(view, &path)?,
        Some(fence) => Hold::granted_at(view, &path, fence)?,
        None => None,
    };
    let (mut stretches, mut last) = (Vec::new(), Stretch { hold, is_cut, ..Stretch::default() });
    for shown in &part.items {
        if let Some(hold) = Hold::ended(view, shown)? {
            // The commit that ended the lease belongs to the lease, not to the time after it.
            let is_own = |row: &mut Row| row.revision == shown.entry.header.revision;
            let events = Events { rows: last.events.rows.extract_if(.., is_own).collect() };
            let next = Stretch { hold: Some(hold), events, is_cut: false };
            stretches.push(std::mem::replace(&mut last, next));
        } else if let Event::LeaseGranted(_) = shown.entry.event {
            stretches.push(std::mem::take(&mut last));
        } else {
            // The assignment that comes with a claim is logged just before its lease.
            let fence = Fence(shown.entry.header.revision.0);
            let is_its =
                |it: &&mut Stretch| it.hold.as_ref().is_some_and(|hold| hold.fence == fence);
            stretches
                .last_mut()
                .filter(is_its)
                .unwrap_or(&mut last)
                .events
                .rows
                .push(Row::of(view, shown)?);
        }
    }
    let mut pager = fields.pager(&part.next_cursor);
    if pager.more.is_some() {
        let fence = html::text(last.hold.as_ref().map(|hold| hold.fence));
        pager.more = Some(fields.with(&[("cursor", &&*part.next_cursor), ("lease", &fence)]));
        last.is_cut = true;
    }
    stretches.push(last);
    stretches.retain(|stretch| stretch.hold.is_some() || !stretch.events.rows.is_empty());
    let heading = Heading::of(view, visitor, &path, "/timeline")?;
    Screen::new("Leases", Timeline { heading, stretches, pager })
}
