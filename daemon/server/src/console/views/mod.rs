//! The views. Each reads within a bound, and links to the rest.

pub mod folder;
pub mod lease;
pub mod log;
pub mod overview;
pub mod page;
pub mod proposal;
pub mod session;

use askama::Template;
use memhold_core::Result;
use memhold_engine::read::{View, get_assignment};
use memhold_model::{AgentName, Level, Path};

use crate::console::render::html;
use crate::console::visit::frame::Hidden;
use crate::console::visit::sign_in::Visitor;

/// The form that gives a page or a folder to another agent.
#[derive(Template)]
#[template(path = "reassign.html")]
pub struct Reassign {
    path: Path,
    owner: String,
    hidden: Hidden,
}

impl Reassign {
    /// For a manager of the path.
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
    /// Each one's name, URL, and whether it is this one.
    tabs: Vec<(&'static str, String, bool)>,
}

impl Heading {
    fn of(view: &View, visitor: &Visitor, path: &Path, route: &str) -> Result<Self> {
        // A folder can be listed by someone who may read only a part of it.
        let owner = get_assignment(view, path).ok().flatten().map(|row| row.owner);
        let reassign = Reassign::of(view, visitor, path, owner.as_ref())?;
        let (open, managed): (&[_], &[_]) = match path.is_folder() {
            true => (
                &[("Pages", "/pages"), ("Table", "/table"), ("Brief", "/brief")],
                &[("Log", "/log")],
            ),
            false => (
                &[("Read", "/page"), ("History", "/history"), ("Blame", "/blame")],
                &[("Readers", "/readers"), ("Leases", "/timeline")],
            ),
        };
        let tabs = open.iter().chain(managed.iter().filter(|_| reassign.is_some()));
        let tabs = tabs.map(|(name, to)| (*name, html::at(to, path), *to == route)).collect();
        Ok(Self { crumbs: html::crumbs(path), owner, reassign, tabs })
    }
}
