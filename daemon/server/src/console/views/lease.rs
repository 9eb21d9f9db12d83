//! The view of who holds which lease and who waits for it. The one that has kept others waiting longest
//! comes first, and then the oldest.

use askama::Template;
use memhold_core::Result;
use memhold_core::schedule::Waiter;
use memhold_engine::read::{LeaseSeen, Paging, View, get_lease, list_leases};
use memhold_model::Path;

use super::pool::Pools;
use super::{Title, manages, unfinished_work};
use crate::console::render::events::timeline_url;
use crate::console::render::html::{self, Link, Who};
use crate::console::visit::fields::{Fields, Pager};
use crate::console::visit::frame::Screen;
use crate::console::visit::sign_in::Visitor;

const LEASES: usize = 50;
const WAITERS: usize = 3;

/// Returns every lease at a path, and in the folder of that name.
pub fn all_leases(view: &View, path: &Path) -> Result<Vec<LeaseSeen>> {
    let is_page = !path.is_folder() && view.reads(path)?;
    let mut leases = Vec::from_iter(if is_page { get_lease(view, path)? } else { None });
    let mut paging = Paging::default();
    loop {
        let part = list_leases(view, &path.to_folder(), &paging)?;
        leases.extend(part.items);
        if part.next_cursor.is_empty() {
            return Ok(leases);
        }
        paging.cursor = part.next_cursor;
    }
}

/// The first of a lease's waiters, each with how long it has waited.
#[derive(Template)]
#[template(path = "waiters.html")]
pub struct Waiters {
    first: Vec<(Who, String)>,
    /// The count of the others, as a link to them.
    others: Option<Link>,
}

impl Waiters {
    pub fn of(view: &View, seen: &LeaseSeen, most: usize) -> Self {
        let waiter = |it: &Waiter| {
            (html::who(&it.agent, it.session.as_ref()), html::span(view.now().since(it.since)))
        };
        let first: Vec<_> = seen.waiting.iter().take(most).map(waiter).collect();
        let url = (first.len() < seen.waiting.len()).then(|| html::at("/leases", &seen.lease.path));
        let others = seen.waiters - first.len();
        Self { first, others: (others > 0).then(|| html::link(format!("and {others} more"), url)) }
    }
}

struct Held {
    path: Link,
    who: Who,
    is_claim: bool,
    held_for: String,
    left: String,
    /// How much of the lease's time to live is left, in percent.
    percent_left: u128,
    waiters: Waiters,
    buttons: Vec<(&'static str, String)>,
}

impl Held {
    fn of(view: &View, visitor: &Visitor, seen: &LeaseSeen, waiters: usize) -> Result<Self> {
        let (lease, path) = (&seen.lease, &seen.lease.path);
        let left = visitor.engine.time_left(lease.fence);
        let (manages, is_claim) = (manages(view, path)?, unfinished_work(view, path)?.is_some());
        let buttons = [
            manages.then(|| ("Break", html::at("/preview/break", path))),
            (manages && !is_claim).then(|| ("Reassign", html::at("/preview/assign", path))),
        ];
        Ok(Self {
            path: html::link(path, timeline_url(view, path)?.or(html::known_place(view, path)?)),
            who: html::who(&lease.agent, lease.session.as_ref()),
            is_claim,
            held_for: html::span(view.now().since(lease.granted)),
            left: html::span(left),
            percent_left: 100 * left.as_millis() / lease.terms.ttl.as_millis().max(1),
            waiters: Waiters::of(view, seen, waiters),
            buttons: buttons.into_iter().flatten().collect(),
        })
    }
}

#[derive(Template)]
#[template(path = "leases.html")]
struct Leases {
    is_filtered: bool,
    total: usize,
    leases: Vec<Held>,
    pager: Pager,
    pools: Pools,
}

impl Leases {
    fn of(view: &View, visitor: &Visitor, fields: &Fields) -> Result<Self> {
        let (path, skipped) = (fields.path()?, fields.number("cursor")?.unwrap_or_default());
        let mut all = all_leases(view, &path)?;
        all.sort_by_key(|it| {
            (it.waiting.is_empty(), it.waiting.iter().map(|it| it.since).min(), it.lease.granted)
        });
        let held = |seen: &LeaseSeen| {
            Held::of(
                view,
                visitor,
                seen,
                if seen.lease.path == path { usize::MAX } else { WAITERS },
            )
        };
        let next = skipped.saturating_add(LEASES);
        let mut of_pools = Fields { route: "/pools".into(), ..fields.clone() };
        of_pools.values.remove("cursor");
        Ok(Self {
            is_filtered: fields.has("path"),
            total: all.len(),
            leases: all.iter().skip(skipped).take(LEASES).map(held).collect::<Result<_>>()?,
            pager: fields.pager(&html::text((next < all.len()).then_some(next))),
            pools: Pools::of(view, &of_pools)?,
        })
    }
}

pub fn list(view: &View, visitor: &Visitor, fields: &Fields) -> Result<Screen> {
    Screen::new("Leases", Title::new("Leases"))?
        .and(fields.filter("Filter").text("Only at", "path", "a page or a folder"))?
        .and_asked(Leases::of(view, visitor, fields))
}
