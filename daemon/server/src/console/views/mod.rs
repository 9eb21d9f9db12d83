//! The console's views, and the parts that they share. `console/mod.rs` gives each view its route.
//!
//! Each view reads within a bound, and links to the rest. It shows no link that its viewer cannot follow.

pub mod agent;
pub mod blame;
pub mod folder;
pub mod lease;
pub mod log;
pub mod overview;
pub mod page;
pub mod pool;
pub mod proposal;
pub mod refusals;
pub mod review;
pub mod search;
pub mod session;
pub mod table;
pub mod timeline;
pub mod transcript;

use askama::Template;
use memhold_core::Result;
use memhold_core::events::Work;
use memhold_core::tables::Order;
use memhold_engine::read::{
    Filter, Paging, Part, View, VisibleEvent, get_assignment, get_lease, get_work, list_events,
};
use memhold_model::{AgentName, Level, Path, WorkState};

use crate::console::render::html::{self, Link};
use crate::console::visit::frame::Hidden;
use crate::console::visit::sign_in::Visitor;
use crate::wire;

/// Each tab's name, its URL, and whether it is the one that is shown.
type Tabs = Vec<(&'static str, String, bool)>;

/// How a visitor's change to a page comes about.
#[derive(Clone, Copy, PartialEq)]
pub enum Writer {
    Owner,
    /// Only an owner writes a page, so a manager proposes the change and accepts that at once.
    Manager,
    Proposer,
}

impl Writer {
    /// Returns `None` if the visitor may not even propose a change.
    pub fn of(view: &View, visitor: &Visitor, path: &Path) -> Result<Option<Self>> {
        let owns = get_assignment(view, path)?.is_some_and(|row| row.owner == *visitor.agent());
        Ok(match view.level(path)? {
            _ if owns => Some(Self::Owner),
            Level::Manage => Some(Self::Manager),
            level => (level >= Level::Propose).then_some(Self::Proposer),
        })
    }
}

pub fn manages(view: &View, path: &Path) -> Result<bool> {
    Ok(view.level(path)? == Level::Manage)
}

/// Returns the work at a page, unless it is done.
pub fn unfinished_work(view: &View, path: &Path) -> Result<Option<Work>> {
    Ok(get_work(view, path)?.filter(|work| work.state != WorkState::Done))
}

/// Lists the log's events for a filter, with the newest first.
fn latest_events(view: &View, filter: &Filter, paging: &Paging) -> Result<Part<VisibleEvent>> {
    Ok(list_events(view, filter, Order::Descending, paging, wire::size)?.0)
}

/// The top of a view that is not of a page or a folder.
#[derive(Default, Template)]
#[template(path = "title.html")]
pub struct Title {
    pub title: String,
    pub above: Option<Link>,
    /// Each button's name and URL.
    pub buttons: Vec<(&'static str, String)>,
    pub tabs: Tabs,
}

impl Title {
    pub fn new(title: impl ToString) -> Self {
        Self { title: title.to_string(), ..Self::default() }
    }

    pub fn under(self, name: impl ToString, url: impl Into<Option<String>>) -> Self {
        Self { above: Some(html::link(name, url)), ..self }
    }
}

/// Describes what an assignment's preview rests on, beside the owner: which page is at the path, and its
/// lease. The form is refused if this has changed.
pub fn occupancy(view: &View, path: &Path) -> Result<String> {
    let page = view.page(path, None).ok().map(|it| it.page.id);
    let fence = get_lease(view, path)?.map(|seen| seen.lease.fence);
    Ok(format!("{}/{}", html::text(page), html::text(fence)))
}

/// The form that gives a page to another agent. What that does is the same whoever the agent is, so the
/// form is its own preview.
#[derive(Template)]
#[template(path = "reassign.html")]
struct Reassign {
    path: Path,
    owner: String,
    holder: Option<AgentName>,
    occupancy: String,
    hidden: Hidden,
}

/// The path of a page or a folder, its owner, and the ways to look at it.
#[derive(Template)]
#[template(path = "heading.html")]
pub struct Heading {
    crumbs: html::Crumbs,
    owner: Option<AgentName>,
    reassign: Option<Reassign>,
    buttons: Vec<(String, String)>,
    tabs: Tabs,
}

impl Heading {
    pub fn of(view: &View, visitor: &Visitor, path: &Path, route: &str) -> Result<Self> {
        // A folder can be listed by someone who may read only a part of it.
        let owner = get_assignment(view, path).ok().flatten().map(|row| row.owner);
        let (is_folder, manages) = (path.is_folder(), manages(view, path)?);
        let (mut reassign, mut buttons) = (None, Vec::new());
        let assign_url = html::at("/preview/assign", path);
        if is_folder {
            let name = if owner.is_some() { "Reassign" } else { "Assign" };
            buttons.extend(manages.then(|| (name.into(), assign_url)));
        } else if let Some(work) = unfinished_work(view, path)? {
            buttons.push((format!("In the pool: {}", work.state), html::at("/work", path)));
        } else if manages {
            reassign = Some(Reassign {
                path: path.clone(),
                owner: html::text(owner.as_ref()),
                holder: get_lease(view, path)?.map(|seen| seen.lease.agent),
                occupancy: occupancy(view, path)?,
                hidden: visitor.hidden().again_at(assign_url),
            });
        }
        let is_known = !is_folder && view.knows(path)?;
        let has_text =
            is_known && page::last_version(view, path).is_ok_and(|it| !view.is_erased(&it));
        let may_edit =
            has_text && view.page(path, None).is_ok() && Writer::of(view, visitor, path)?.is_some();
        let tabs = [
            ("Pages", "/pages", is_folder),
            ("Table", "/table", is_folder),
            ("Brief", "/brief", is_folder),
            ("Deleted", "/deleted", is_folder),
            ("Log", "/log", is_folder && manages),
            ("Read", "/page", is_known),
            ("Edit", "/edit", may_edit),
            ("History", "/history", is_known),
            ("Blame", "/blame", has_text),
            ("Readers", "/readers", has_text && manages),
            ("Leases", "/timeline", !is_folder && manages),
        ];
        let tabs = tabs.into_iter().filter(|(.., is_shown)| *is_shown);
        let tabs = tabs.map(|(name, to, _)| (name, html::at(to, path), to == route)).collect();
        Ok(Self { crumbs: html::crumbs(path), owner, reassign, buttons, tabs })
    }
}
