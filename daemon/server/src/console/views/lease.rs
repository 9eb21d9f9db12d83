//! The views of leases: who holds what, who held a page before, and how the pools are getting on.

use askama::Template;
use memhold_core::Result;
use memhold_core::events::{Event, Lease, Timestamp};
use memhold_core::state::Counts;
use memhold_engine::read::{Filter, Paging, View, get_lease, list_leases, list_pools, list_work};
use memhold_model::{Fence, Level, Path, WorkState};

use super::{Heading, Reassign, latest_events};
use crate::console::render::events::{self, Events, Row};
use crate::console::render::html::{self, When, Who};
use crate::console::visit::frame::{Fields, Hidden, Screen};
use crate::console::visit::sign_in::Visitor;

const LEASES: u32 = 50;
/// Each form costs a browser some milliseconds, so a longer list links to them.
const LEASES_WITH_FORMS: usize = 10;
const POOLS: usize = 20;
const EVENTS: u32 = 200;

/// The form that ends a lease.
#[derive(Template)]
#[template(path = "break.html")]
struct Break {
    path: Path,
    fence: Fence,
    hidden: Hidden,
}

impl Break {
    fn of(view: &View, visitor: &Visitor, lease: &Lease) -> Result<Option<Self>> {
        let form =
            || Self { path: lease.path.clone(), fence: lease.fence, hidden: visitor.hidden() };
        Ok((view.level(&lease.path)? == Level::Manage).then(form))
    }
}

struct Held {
    path: Path,
    url: String,
    who: Who,
    held_for: String,
    left: String,
    /// How much of the lease's time to live is left, in percent.
    percent_left: u128,
    waiters: u32,
    end: Option<Break>,
    reassign: Option<Reassign>,
}

struct Pool {
    folder: Path,
    url: String,
    total: u64,
    /// Each state, its count, and where its part of the bar starts.
    parts: Vec<(WorkState, u64, u64)>,
    failed: Vec<(Path, String)>,
}

impl Pool {
    fn of(view: &View, (folder, counts): (Path, Counts)) -> Result<Self> {
        let mut parts = Vec::new();
        let mut total = 0;
        for state in [WorkState::Done, WorkState::Failed, WorkState::Held, WorkState::Waiting] {
            parts.push((state, counts.get(state), total));
            total += counts.get(state);
        }
        // Finding the failed work means reading all the folder's work, so a large pool goes
        // without.
        let mut failed = Vec::new();
        if counts.get(WorkState::Failed) > 0 && total <= 5000 {
            let paging = Paging { limit: 5, ..Paging::default() };
            for work in list_work(view, &folder, Some(WorkState::Failed), &paging)?.items {
                failed.push((work.path.clone(), html::at("/timeline", &work.path)));
            }
        }
        Ok(Self { url: html::place(&folder), folder, total, parts, failed })
    }
}

#[derive(Template)]
#[template(path = "leases.html")]
struct Leases {
    folder: String,
    has_forms: bool,
    leases: Vec<Held>,
    more: Option<String>,
    pools: Vec<Pool>,
}

pub fn list(view: &View, visitor: &Visitor, fields: &Fields) -> Result<Screen> {
    let part = list_leases(view, &fields.folder()?, &fields.paging(LEASES))?;
    let held = |(lease, waiters): &(Lease, u32)| {
        let left = visitor.engine.time_left(lease.fence);
        let end = Break::of(view, visitor, lease)?;
        Ok(Held {
            path: lease.path.clone(),
            url: html::at(if end.is_some() { "/timeline" } else { "/page" }, &lease.path),
            who: html::who(&lease.agent, lease.session.as_ref()),
            held_for: html::span(view.now().since(lease.granted)),
            left: html::span(left),
            percent_left: 100 * left.as_millis() / lease.terms.ttl.as_millis().max(1),
            waiters: *waiters,
            end,
            reassign: Reassign::of(view, visitor, &lease.path, Some(&lease.agent))?,
        })
    };
    let pool = |pool| Pool::of(view, pool);
    let leases = Leases {
        folder: fields.text("path").to_owned(),
        has_forms: part.items.len() <= LEASES_WITH_FORMS,
        leases: part.items.iter().map(held).collect::<Result<_>>()?,
        more: fields.more("/leases", &part.next_cursor),
        pools: list_pools(view, POOLS)?.into_iter().map(pool).collect::<Result<_>>()?,
    };
    Screen::new("Leases", leases)
}

struct Hold {
    who: Who,
    fence: Fence,
    granted: When,
    lasted: String,
    /// How the lease ended, in words, and the CSS class for that.
    ending: (String, &'static str),
    ended_by: Option<Who>,
    why: String,
    end: Option<Break>,
}

/// A lease, or the time between two, with what happened in it.
struct Stretch {
    hold: Option<Hold>,
    events: Events,
}

#[derive(Template)]
#[template(path = "timeline.html")]
struct Timeline {
    heading: Heading,
    /// The latest stretch comes first.
    stretches: Vec<Stretch>,
    more: Option<String>,
}

pub fn timeline(view: &View, visitor: &Visitor, fields: &Fields) -> Result<Screen> {
    let path = fields.page()?;
    let filter = Filter { path: Some(path.clone()), ..Filter::default() };
    let part = latest_events(view, &filter, &fields.paging(EVENTS))?;
    let hold = |lease: &Lease, until: Timestamp, ending| Hold {
        who: html::who(&lease.agent, lease.session.as_ref()),
        fence: lease.fence,
        granted: html::when(lease.granted),
        lasted: html::span(until.since(lease.granted)),
        ending,
        ended_by: None,
        why: String::new(),
        end: None,
    };
    let stretch = |hold| Stretch { hold, events: Events::of(&[]) };
    let mut live = None;
    if let Some(lease) = get_lease(view, &path)?
        && fields.text("cursor").is_empty()
    {
        let end = Break::of(view, visitor, &lease)?;
        live = Some(Hold { end, ..hold(&lease, view.now(), ("live".into(), "info")) });
    }
    let mut stretches = vec![stretch(live)];
    for shown in &part.items {
        match &shown.entry.event {
            Event::LeaseEnded(lease, how) => {
                let Row { who, message: why, .. } = Row::of(shown);
                let is_other = shown.actor().is_some_and(|actor| actor.agent != lease.agent);
                let ended = hold(lease, shown.entry.header.time, events::ending(*how));
                let hold = Some(Hold { ended_by: who.filter(|_| is_other), why, ..ended });
                // The commit that ended the lease belongs to the lease, not to the time after it.
                let is_own = |row: &mut Row| row.revision == shown.entry.header.revision;
                let rows = match stretches.last_mut() {
                    Some(Stretch { hold: None, events }) => {
                        events.rows.extract_if(.., is_own).collect()
                    }
                    _ => Vec::new(),
                };
                stretches.push(Stretch { hold, events: Events { rows } });
            }
            Event::LeaseGranted(_) => stretches.push(stretch(None)),
            _ => {
                if let Some(last) = stretches.last_mut() {
                    last.events.rows.push(Row::of(shown));
                }
            }
        }
    }
    stretches.retain(|stretch| stretch.hold.is_some() || !stretch.events.rows.is_empty());
    let heading = Heading::of(view, visitor, &path, "/timeline")?;
    let more = fields.more("/timeline", &part.next_cursor);
    Screen::new("Leases", Timeline { heading, stretches, more })
}
