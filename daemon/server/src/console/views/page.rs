//! The views of one page: its text, its history, and what each version changed.
//!
//! A link names a version by its revision and the path that the page had then. These views follow the page
//! from there to where it is now, so a move, or a new page at its old path, leads nowhere wrong.

use std::collections::BTreeSet;
use std::time::Duration;

use askama::Template;
use axum::response::Response;
use memhold_core::Result;
use memhold_core::events::{Page, Text};
use memhold_core::tables::Order;
use memhold_engine::read::{
    Direction, Paging, View, VisibleEvent, get_assignment, link_resolver, list_links,
};
use memhold_engine::{Link, SearchIndex, Snapshot};
use memhold_model::markdown::split_front_matter;
use memhold_model::{EventKind, Path, Reason, Refusal, Revision};

use super::{Heading, Writer, manages};
use crate::console::render::events::{Events, Row};
use crate::console::render::html::{self, When, Who};
use crate::console::render::lines::Lines;
use crate::console::render::markdown;
use crate::console::visit::fields::{Fields, Pager};
use crate::console::visit::frame::{Screen, Section};
use crate::console::visit::sign_in::Visitor;
use crate::wire;

/// How long a page waits for the search index. If the index is further behind, the page is shown
/// with its links as they were.
const INDEX_WAIT: Duration = Duration::from_millis(100);
const BACKLINKS: u32 = 200;
const VERSIONS: u32 = 100;

/// Returns the version that a change made, which a deletion has not.
pub fn made_by(change: &VisibleEvent) -> Option<&Page> {
    let event = change.entry.event.page().filter(|_| change.kind() != EventKind::Delete);
    event.map(|event| &event.page)
}

/// Returns the page at a path or, if that was deleted or moved away, the last version that it had there.
pub fn last_version(view: &View, path: &Path) -> Result<Page> {
    let last = view.version(path, None)?;
    match made_by(&last).filter(|page| page.path == *path) {
        Some(page) => Ok(page.clone()),
        None => view.version_before(&last)?.map_or_else(|| Ok(view.page(path, None)?.page), Ok),
    }
}

/// Where a version's page is today.
pub struct Present {
    pub path: Path,
    /// The revision of its latest change, which is the base of the next one.
    pub base: Revision,
    /// There is none if the page is deleted.
    pub page: Option<Page>,
}

impl Present {
    /// Returns `None` if the page is gone for this visitor, and cannot be brought back.
    pub fn of(view: &View, version: &Page) -> Result<Option<Self>> {
        Ok(view.latest_change(version)?.and_then(|latest| {
            let path = latest.paths().next()?.clone();
            Some(Self { path, base: latest.entry.header.revision, page: made_by(&latest).cloned() })
        }))
    }

    fn has_text_of(&self, version: &Page) -> bool {
        self.page.as_ref().is_some_and(|now| now.content.sha256 == version.content.sha256)
    }

    pub fn text(&self, view: &View) -> Result<Text> {
        Ok(self.page.as_ref().map(|page| view.shown_text(page)).transpose()?.unwrap_or_default())
    }

    /// Returns the name and the URL of the button that brings a version's text back, if it would change any.
    fn revert(
        &self,
        view: &View,
        visitor: &Visitor,
        to: &Page,
    ) -> Result<Option<(String, String)>> {
        let is_offered = !self.has_text_of(to)
            && !view.is_erased(to)
            && Writer::of(view, visitor, &self.path)?.is_some();
        let name = format!("Revert to revision {}", to.revision);
        Ok(is_offered.then(|| (name, html::version("/preview/revert", to))))
    }
}

#[derive(Template)]
#[template(path = "page.html")]
struct Reading {
    heading: Heading,
    revision: html::Link,
    is_latest: bool,
    /// The URL of the page as it is today.
    present: Option<String>,
    made: Option<(When, Option<Who>)>,
    size: String,
    front_matter: String,
    body: String,
    /// The page's text as it is stored, if the visitor asked for that in place of the body.
    raw: Option<String>,
    other_form: String,
    backlinks: Vec<(Path, String)>,
    more_backlinks: Option<String>,
    revert: Option<(String, String)>,
}

fn reading(
    view: &View,
    index: Option<&Snapshot>,
    visitor: &Visitor,
    fields: &Fields,
) -> Result<Screen> {
    let (path, at) = (fields.page()?, fields.revision("at")?);
    let page = view.page(&path, at)?.page;
    let text = view.shown_text(&page)?;
    let (front_matter, body) = split_front_matter(&text);
    let resolver = index.map(|index| link_resolver(view, index, &path)).transpose()?;
    let present = Present::of(view, &page)?;
    let is_latest = present.as_ref().is_some_and(|it| it.base == page.revision);
    let paging = Paging { limit: BACKLINKS, cursor: fields.text("links").to_owned().into() };
    let links = match index {
        Some(index) if is_latest => {
            Some(list_links(view, index, &path, Direction::In, false, &paging, wire::size)?)
        }
        _ => None,
    };
    let sources: BTreeSet<_> =
        links.iter().flat_map(|part| &part.items).map(|link| &link.from).collect();
    let is_raw = fields.has("raw");
    let heading =
        Heading::of(view, visitor, present.as_ref().map_or(&path, |it| &it.path), "/page")?;
    let made = view.header_of(&page)?;
    let resolve = |link: &Link| match &resolver {
        Some(resolve) => resolve(link),
        None => Ok(None),
    };
    let raw = if is_raw { "" } else { "1" };
    let reading = Reading {
        heading,
        revision: html::link(page.revision, html::version("/diff", &page)),
        is_latest,
        present: present.as_ref().map(|it| html::place(&it.path)),
        made: made.map(|made| (html::when(made.time), made.actor.as_ref().map(html::actor))),
        size: html::bytes(page.content.size),
        front_matter: front_matter.trim().to_owned(),
        body: if is_raw { String::new() } else { markdown::render(body, resolve)? },
        raw: is_raw.then(|| String::clone(&text)),
        other_form: fields.with(&[("raw", &raw)]),
        backlinks: sources.into_iter().map(|from| (from.clone(), html::place(from))).collect(),
        more_backlinks: links
            .as_ref()
            .filter(|part| !part.next_cursor.is_empty())
            .map(|part| fields.with(&[("links", &&*part.next_cursor)])),
        revert: present.map(|it| it.revert(view, visitor, &page)).transpose()?.flatten(),
    };
    Screen::new(html::name_of(&path), reading)
}

pub async fn read(visitor: Visitor, fields: Fields) -> Response {
    let (engine, caller) = (&visitor.engine, &visitor.visit.caller);
    // Backlinks can come from any page that the visitor may read.
    let index = engine.index(caller, Path::root(), Some(INDEX_WAIT)).await.ok();
    let asker = visitor.clone();
    let show = move |view: &View, index: Option<&SearchIndex>| {
        let snapshot = index.and_then(|index| index.snapshot.as_ref());
        let is_latest = fields.page().is_ok() && fields.text("at").is_empty();
        let screen = match reading(view, snapshot, &asker, &fields) {
            // A page that was deleted or moved still has its history.
            Err(why) if why.reason == Reason::NotFound && is_latest => {
                history(view, &asker, &fields)
            }
            screen => screen,
        };
        asker.frame(view, Section::Pages, screen)
    };
    visitor.send(match index {
        Some(index) => {
            engine.read_indexed(caller, index, move |view, it| show(view, Some(it))).await
        }
        None => engine.read(caller, move |view| show(view, None)).await,
    })
}

#[derive(Template)]
#[template(path = "history.html")]
struct History {
    heading: Heading,
    is_gone: bool,
    /// Where the page went, if it moved away.
    moved_to: Option<html::Link>,
    restore: Option<String>,
    events: Events,
    pager: Pager,
}

pub fn history(view: &View, visitor: &Visitor, fields: &Fields) -> Result<Screen> {
    let path = fields.page()?;
    let paging = fields.paging(VERSIONS);
    let part = match view.history(&path, Order::Descending, None, &paging, wire::size) {
        // A path can be assigned or leased before it has a page.
        Err(why) if why.reason == Reason::NotFound && get_assignment(view, &path)?.is_some() => {
            None
        }
        part => Some(part?),
    };
    let is_gone = view.page(&path, None).is_err();
    let (mut moved_to, mut restore) = (None, None);
    if let Some(last) = last_version(view, &path).ok().filter(|_| is_gone)
        && let Some(present) = Present::of(view, &last)?
    {
        match present.path == path {
            true => restore = present.revert(view, visitor, &last)?.map(|(_, url)| url),
            false => moved_to = Some(html::path_link(view, &present.path)?),
        }
    }
    let history = History {
        heading: Heading::of(view, visitor, &path, "/history")?,
        is_gone,
        moved_to,
        restore,
        events: Events::of(view, part.as_ref().map_or(&[], |part| &part.items))?,
        pager: fields.pager(part.as_ref().map_or("", |part| &part.next_cursor)),
    };
    Screen::new("History", history)
}

#[derive(Template)]
#[template(path = "diff.html")]
struct Diff {
    heading: Heading,
    event: Row,
    path: Path,
    from: String,
    /// Another page has had the path since, and the heading is that one's.
    is_replaced: bool,
    /// Why there are no lines, if a version is gone or was never there.
    lines: Result<Lines, String>,
    buttons: Vec<(String, String)>,
}

pub fn diff(view: &View, visitor: &Visitor, fields: &Fields) -> Result<Screen> {
    let path = fields.page()?;
    let change = view.change_at(&path, fields.revision("at")?)?;
    let (new, before) = (made_by(&change), view.version_before(&change)?);
    let present = new.or(before.as_ref()).map(|it| Present::of(view, it)).transpose()?.flatten();
    let compare = || {
        let old = match (fields.revision("from")?, &present) {
            (None, _) => before.clone(),
            (from, Some(present)) => made_by(&view.version(&present.path, from)?).cloned(),
            (from, None) => made_by(&view.change_at(&path, from)?).cloned(),
        };
        let text = |page: Option<&Page>| page.map(|page| view.shown_text(page)).transpose();
        let (old, new) = (text(old.as_ref())?.unwrap_or_default(), text(new)?.unwrap_or_default());
        Ok::<_, Refusal>(fields.lines().between(&old, &new))
    };
    let lines = match compare() {
        Err(why) if matches!(why.reason, Reason::Erased | Reason::NotFound | Reason::Invalid) => {
            Err(html::sentence(&why.message))
        }
        lines => Ok(lines?),
    };

    let mut buttons = Vec::new();
    if let Some(new) = new.filter(|_| lines.is_ok()) {
        buttons.push(("Read this version".into(), html::version("/page", new)));
        if manages(view, &new.path)? {
            buttons.push(("Who read it".into(), html::version("/readers", new)));
        }
    }
    if let Some(present) = present.as_ref().filter(|_| lines.is_ok()) {
        // The revert is to this version or, if the page has that text, to the one before it.
        let target = new.filter(|new| !present.has_text_of(new)).or(before.as_ref());
        buttons.extend(target.map(|to| present.revert(view, visitor, to)).transpose()?.flatten());
        if let (Some(new), Some(before), Some(_)) = (new, &before, &present.page)
            && new.content.sha256 != before.content.sha256
            && Writer::of(view, visitor, &present.path)?.is_some()
        {
            buttons
                .push(("Take back this change".into(), html::version("/preview/take-back", new)));
        }
    }
    let home = present.as_ref().map_or(&path, |present| &present.path);
    let from = fields.values.get("from").cloned();
    let diff = Diff {
        heading: Heading::of(view, visitor, home, "/history")?,
        event: Row::of(view, &change)?,
        from: from.unwrap_or_else(|| html::text(before.as_ref().map(|page| page.revision))),
        is_replaced: present.is_none() && view.page(&path, None).is_ok(),
        lines,
        buttons,
        path: path.clone(),
    };
    Screen::new(format!("Revision {}", change.entry.header.revision), diff)
}
