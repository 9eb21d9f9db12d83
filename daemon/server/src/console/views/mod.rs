//! The console's views, and the parts that they share. `console/mod.rs` gives each view its route.
//!
//! Each view reads within a bound, and links to the rest.

pub mod folder;
pub mod lease;
pub mod log;
pub mod overview;
pub mod page;
pub mod proposal;
pub mod session;

use askama::Template;
use memhold_core::Result;
use memhold_core::tables::Order;
use memhold_engine::read::{Filter, Paging, Part, View, VisibleEvent, get_assignment, list_events};
use memhold_model::{AgentName, Level, Path};

use crate::console::render::html;
use crate::console::visit::frame::Hidden;
use crate::console::visit::sign_in::Visitor;
use crate::wire;

/// Returns whether the visitor is the path's owner.
pub fn owns(view: &View, visitor: &Visitor, path: &Path) -> Result<bool> {
    Ok(get_assignment(view, path)?.is_some_and(|row| row.owner == *visitor.agent()))
}

/// Lists the log's events for a filter, with the newest first.
fn latest_events(view: &View, filter: &Filter, paging: &Paging) -> Result<Part<VisibleEvent>> {
    Ok(list_events(view, filter, Order::Descending, paging, wire::size)?.0)
}

/// The form that gives a page or a folder to another agent.
#[derive(Template)]
#[template(path = "reassign.html")]
pub struct Reassign {
    path: Path,
    owner: String,
    hidden: Hidden,
}

impl Reassign {
    /// Makes the form, if the visitor manages the path.
    fn of(
        view: &View,
        visitor: &Visitor,
        path: &Path,
        owner: Option<&AgentName>,
    ) -> Result<Option<Self>> {
        let form =
            || Self { path: path.clone(), owner: html::text(owner), hidden: visitor.hidden() };
        Ok((view.level(path)? == Level::Manage).then(form))
    }
}

/// The path of a page or a folder, its owner, and the ways to look at it.
#[derive(Template)]
#[template(path = "heading.html")]
pub struct Heading {
    crumbs: html::Crumbs,
    owner: Option<AgentName>,
    reassign: Option<Reassign>,
    /// Each tab's name, its URL, and whether it is the one that is shown.
    tabs: Vec<(&'static str, String, bool)>,
}

impl Heading {
    fn of(view: &View, visitor: &Visitor, path: &Path, route: &str) -> Result<Self> {
        // A folder can be listed by someone who may read only a part of it.
        let owner = get_assignment(view, path).ok().flatten().map(|row| row.owner);
        let reassign = Reassign::of(view, visitor, path, owner.as_ref())?;
        let (open, managed): (_, &[_]) = if path.is_folder() {
            ([("Pages", "/pages"), ("Table", "/table"), ("Brief", "/brief")], &[("Log", "/log")])
        } else {
            let open = [("Read", "/page"), ("History", "/history"), ("Blame", "/blame")];
            (open, &[("Readers", "/readers"), ("Leases", "/timeline")])
        };
        let tabs = open.iter().chain(if reassign.is_some() { managed } else { &[] });
        let tabs = tabs.map(|(name, to)| (*name, html::at(to, path), *to == route)).collect();
        Ok(Self { crumbs: html::crumbs(path), owner, reassign, tabs })
    }
}
