//! The views of a folder: what is in it, what was deleted from it, and its brief.

use askama::Template;
use memhold_core::Result;
use memhold_engine::brief::{BriefBudget, make_brief};
use memhold_engine::read::{
    Described, Paging, Subfolder, View, VisibleEvent, list_deleted, list_direct_pages,
    list_subfolders,
};
use memhold_model::markdown::one_line;
use memhold_model::project::Project;
use memhold_model::{Path, limits};

use super::{Heading, Writer};
use crate::console::render::events::Row;
use crate::console::render::html::{self, When};
use crate::console::visit::fields::{Fields, Pager};
use crate::console::visit::frame::Screen;
use crate::console::visit::sign_in::Visitor;

const CHILDREN: u32 = 100;
/// The folders are listed before the pages. A cursor that is among the pages starts with this.
const IN_PAGES: &str = "/";

#[derive(Default)]
pub(super) struct Entry {
    pub name: String,
    pub url: String,
    pub is_folder: bool,
    pub about: String,
    pub is_outdated: bool,
    pub warning: String,
    pub owner: String,
    pub size: String,
    pub changed: Option<When>,
}

impl Entry {
    pub fn of_page(
        view: &View,
        Described { page, about, is_outdated }: &Described,
    ) -> Result<Self> {
        Ok(Self {
            name: html::name_of(&page.page.path),
            url: html::place(&page.page.path),
            is_folder: false,
            about: one_line(about.description.as_deref().unwrap_or_default(), 200),
            is_outdated: *is_outdated,
            warning: html::text(about.warning.as_ref()),
            owner: html::text(page.owner.as_ref()),
            size: html::bytes(page.page.content.size),
            changed: view.header_of(&page.page)?.map(|header| html::when(header.time)),
        })
    }

    fn of_folder(below: &Subfolder) -> Self {
        Self {
            name: html::name_of(&below.path),
            url: html::place(&below.path),
            is_folder: true,
            owner: html::text(below.owner.as_ref()),
            size: html::at_least(below.pages, below.has_more, "page"),
            ..Self::default()
        }
    }
}

#[derive(Template)]
#[template(path = "search_box.html")]
pub(super) struct SearchBox {
    pub folder: Path,
    pub query: String,
}

#[derive(Template)]
#[template(path = "folder.html")]
struct Listing {
    entries: Vec<Entry>,
    pager: Pager,
}

pub fn tree(view: &View, visitor: &Visitor, fields: &Fields) -> Result<Screen> {
    let folder = fields.folder()?;
    let after_page = fields.text("cursor").strip_prefix(IN_PAGES);
    let (mut entries, mut next) = (Vec::new(), String::new());
    if after_page.is_none() {
        let part = list_subfolders(view, &folder, &fields.paging(CHILDREN))?;
        entries.extend(part.items.iter().map(Entry::of_folder));
        next = part.next_cursor.to_string();
    }
    if next.is_empty() {
        let cursor = after_page.unwrap_or_default().to_owned().into();
        let part = list_direct_pages(view, &folder, &Paging { limit: CHILDREN, cursor })?;
        for page in &part.items {
            entries.push(Entry::of_page(view, page)?);
        }
        if !part.next_cursor.is_empty() {
            next = format!("{IN_PAGES}{}", &*part.next_cursor);
        }
    }
    Screen::new(html::name_of(&folder), Heading::of(view, visitor, &folder, "/pages")?)?
        .and(SearchBox { folder, query: String::new() })?
        .and(Listing { entries, pager: fields.pager(&next) })
}

#[derive(Template)]
#[template(path = "deleted.html")]
struct Deleted {
    /// Each deletion, and the URL at which its page is restored if the visitor may ask for that.
    pages: Vec<(Row, Option<String>)>,
    pager: Pager,
}

pub fn deleted(view: &View, visitor: &Visitor, fields: &Fields) -> Result<Screen> {
    let folder = fields.folder()?;
    let part = list_deleted(view, &folder, fields.text("q").trim(), &fields.paging(CHILDREN))?;
    let page = |deletion: &VisibleEvent| {
        let mut restore = None;
        if let Some(last) = view.version_before(deletion)?
            && !view.is_erased(&last)
            && Writer::of(view, visitor, &last.path)?.is_some()
        {
            restore = Some(html::version("/preview/revert", &last));
        }
        Ok((Row::of(view, deletion)?, restore))
    };
    let pages = part.items.iter().map(page).collect::<Result<_>>()?;
    Screen::new("Deleted pages", Heading::of(view, visitor, &folder, "/deleted")?)?
        .and(fields.filter("Find").keep("path").text("Part of the path", "q", ""))?
        .and(Deleted { pages, pager: fields.pager(&part.next_cursor) })
}

#[derive(Template)]
#[template(path = "brief.html")]
struct Brief {
    agent: String,
    text: String,
    /// Each limit's name, how much of it is used, and its value.
    budget: [(&'static str, usize, usize); 2],
    left_out: Vec<String>,
}

impl Brief {
    fn of(view: &View, visitor: &Visitor, fields: &Fields) -> Result<Self> {
        let lines = fields.number("lines")?.unwrap_or(limits::BRIEF_LINES_DEFAULT);
        let bytes = fields.number("bytes")?.unwrap_or(limits::BRIEF_BYTES_DEFAULT);
        let agent = fields.agent("agent")?.filter(|agent| agent != visitor.agent());
        let other = agent.as_ref().map(|agent| view.as_agent(agent)).transpose()?;
        let (view, budget) = (other.as_ref().unwrap_or(view), BriefBudget { lines, bytes });
        let brief = make_brief(view, &fields.folder()?, &Project::default(), budget)?;
        let left_out = brief.left_out.into_iter().zip(["promoted line", "page", "folder"]);
        let left_out = left_out.filter(|(count, _)| *count > 0);
        Ok(Self {
            agent: agent.as_ref().unwrap_or(visitor.agent()).to_string(),
            budget: [
                ("Lines", brief.text.lines().count(), lines),
                ("Bytes", brief.text.len(), bytes),
            ],
            text: brief.text,
            left_out: left_out.map(|(count, noun)| html::counted(count, noun)).collect(),
        })
    }
}

pub fn brief(view: &View, visitor: &Visitor, fields: &Fields) -> Result<Screen> {
    let mut filter = fields.filter("Show").keep("path");
    if visitor.agent().is_admin() {
        filter = filter.text("As this agent sees it", "agent", "admin");
    }
    Screen::new("Brief", Heading::of(view, visitor, &fields.folder()?, "/brief")?)?
        .and(filter.text("Most lines", "lines", "").text("Most bytes", "bytes", ""))?
        .and_asked(Brief::of(view, visitor, fields))
}
