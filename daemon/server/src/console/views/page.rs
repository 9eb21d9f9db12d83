//! The views of one page: its text, its versions, and who wrote and read them.

use std::collections::BTreeSet;
use std::time::Duration;

use askama::Template;
use axum::response::Response;
use memhold_core::Result;
use memhold_core::events::Page;
use memhold_core::tables::Order;
use memhold_engine::read::{
    BlameRange, Direction, Paging, View, blame_page, get_assignment, link_resolver, list_links,
    trace_readers,
};
use memhold_engine::{Link, SearchIndex, Snapshot};
use memhold_model::markdown::split_front_matter;
use memhold_model::{EventKind, Level, Path, Reason, Refusal, Revision};

use super::Heading;
use crate::console::render::events::{Events, Row};
use crate::console::render::html::{self, Lines, When, Who};
use crate::console::render::markdown;
use crate::console::visit::frame::{Fields, Hidden, Screen, Section};
use crate::console::visit::sign_in::Visitor;
use crate::wire;

/// How long a page waits for the search index. If the index is further behind, the page is shown
/// with its links as they were.
const INDEX_WAIT: Duration = Duration::from_millis(100);
const DIFF_TIME: Duration = Duration::from_millis(200);
const BACKLINKS: u32 = 200;
const VERSIONS: u32 = 100;
const BLAMED_LINES: usize = 5000;

/// The form that brings an earlier version's text back.
#[derive(Template)]
#[template(path = "revert.html")]
struct Revert {
    path: Path,
    to: Revision,
    base: Revision,
    only_proposes: bool,
    hidden: Hidden,
}

impl Revert {
    fn of(view: &View, visitor: &Visitor, path: &Path, to: &Page) -> Result<Option<Self>> {
        let last = view.version(path, None)?;
        let level = view.level(path)?;
        let owns = super::owns(view, visitor, path)?;
        let now = last.entry.event.page().filter(|_| last.kind() != EventKind::Delete);
        let is_same = now.is_some_and(|now| now.page.content.sha256 == to.content.sha256);
        Ok((!is_same && (owns || level >= Level::Propose)).then(|| Self {
            path: path.clone(),
            to: to.revision,
            base: last.entry.header.revision,
            only_proposes: !owns && level < Level::Manage,
            hidden: visitor.hidden().back_to(html::at("/history", path)),
        }))
    }
}

#[derive(Template)]
#[template(path = "page.html")]
struct Reading {
    heading: Heading,
    path: Path,
    revision: Revision,
    is_latest: bool,
    made: Option<(When, Option<Who>)>,
    size: String,
    front_matter: String,
    body: String,
    /// The page's text as it is stored, if the visitor asked for that in place of the body.
    raw: Option<String>,
    other_form: String,
    backlinks: Vec<(Path, String)>,
    has_more_backlinks: bool,
    revert: Option<Revert>,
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
    let is_latest = view.page(&path, None).is_ok_and(|now| now.page.revision == page.revision);
    let paging = Paging { limit: BACKLINKS, ..Paging::default() };
    let links = match index {
        Some(index) if is_latest => {
            Some(list_links(view, index, &path, Direction::In, false, &paging, wire::size)?)
        }
        _ => None,
    };
    let sources: BTreeSet<_> =
        links.iter().flat_map(|part| &part.items).map(|link| &link.from).collect();
    let is_raw = !fields.text("raw").is_empty();
    let heading = Heading::of(view, visitor, &path, "/page")?;
    let made = view.header_of(&page)?;
    let resolve = |link: &Link| match &resolver {
        Some(resolve) => resolve(link),
        None => Ok(None),
    };
    let raw = if is_raw { "" } else { "1" };
    let reading = Reading {
        heading,
        revision: page.revision,
        is_latest,
        made: made.map(|made| (html::when(made.time), made.actor.as_ref().map(html::actor))),
        size: html::bytes(page.content.size),
        front_matter: front_matter.trim().to_owned(),
        body: if is_raw { String::new() } else { markdown::render(body, resolve)? },
        raw: is_raw.then(|| String::clone(&text)),
        other_form: html::url("/page", &[("path", &path), ("at", &html::text(at)), ("raw", &raw)]),
        backlinks: sources.into_iter().map(|from| (from.clone(), html::place(from))).collect(),
        has_more_backlinks: links.as_ref().is_some_and(|part| !part.next_cursor.is_empty()),
        revert: Revert::of(view, visitor, &path, &page)?,
        path: path.clone(),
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
    events: Events,
    more: Option<String>,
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
    let history = History {
        heading: Heading::of(view, visitor, &path, "/history")?,
        is_gone: view.page(&path, None).is_err(),
        events: Events::of(part.as_ref().map_or(&[], |part| &part.items)),
        more: part.and_then(|part| fields.more("/history", &part.next_cursor)),
    };
    Screen::new("History", history)
}

#[derive(Template)]
#[template(path = "diff.html")]
struct Diff {
    heading: Heading,
    event: Row,
    path: Path,
    from: Option<Revision>,
    /// Why there are no lines, if the text of a version is gone.
    lines: Result<Lines, String>,
    is_deletion: bool,
    may_trace: bool,
    revert: Option<Revert>,
}

/// Compares the texts of two versions. A version that is `None` has no lines.
fn changed_lines(view: &View, old: Option<&Page>, new: Option<&Page>) -> Result<Lines> {
    let text = |page: Option<&Page>| page.map(|page| view.shown_text(page)).transpose();
    let (old, new) = (text(old)?.unwrap_or_default(), text(new)?.unwrap_or_default());
    let (old, new): (Vec<_>, Vec<_>) = (old.lines().collect(), new.lines().collect());
    let diff = similar::TextDiff::configure().timeout(DIFF_TIME).diff_slices(&old, &new);
    Ok(Lines::of_diff(&diff.unified_diff().missing_newline_hint(false).to_string()))
}

pub fn diff(view: &View, visitor: &Visitor, fields: &Fields) -> Result<Screen> {
    let (path, at) = (fields.page()?, fields.revision("at")?);
    let new = view.version(&path, at)?;
    let is_deletion = new.kind() == EventKind::Delete;
    let Some(event) = new.entry.event.page() else {
        return Err(Refusal::invalid("that is no version"));
    };
    let before = event.previous.filter(|_| new.kind() != EventKind::Create);
    let from = fields.revision("from")?.or(before);
    let old_path = new.paths().last().unwrap_or(&path);
    let old = from.map(|from| view.version(old_path, Some(from))).transpose()?;
    let old = old.filter(|old| old.kind() != EventKind::Delete);
    let old = old.as_ref().and_then(|old| old.entry.event.page()).map(|event| &event.page);
    let this = if is_deletion { None } else { Some(&event.page) };
    let lines = match changed_lines(view, old, this) {
        Ok(lines) => Ok(lines),
        Err(why) if why.reason == Reason::Erased => Err(html::sentence(&why.message)),
        Err(why) => return Err(why),
    };
    // The form reverts to this version or, if the page already has that text, to the version that
    // it is compared with.
    let mut revert = None;
    for target in this.into_iter().chain(old) {
        if revert.is_none() && lines.is_ok() {
            revert = Revert::of(view, visitor, &path, target)?;
        }
    }
    let diff = Diff {
        heading: Heading::of(view, visitor, &path, "/history")?,
        event: Row::of(&new),
        from,
        lines,
        is_deletion,
        may_trace: view.level(&path)? == Level::Manage,
        revert,
        path: path.clone(),
    };
    Screen::new(format!("Revision {}", new.entry.header.revision), diff)
}

#[derive(Template)]
#[template(path = "blame.html")]
struct Blame {
    heading: Heading,
    ranges: Vec<BlamedLines>,
    more: Option<String>,
}

struct BlamedLines {
    /// The version that brought these lines.
    row: Row,
    writer: Option<Who>,
    /// What that version's maker did to the lines, if another agent wrote them.
    act: Option<&'static str>,
    is_approximate: bool,
    /// Each line, with its number.
    lines: Vec<(usize, String)>,
}

impl BlamedLines {
    fn of(range: &BlameRange, lines: Vec<(usize, String)>) -> Self {
        let accepted = range.event.entry.event.author().map(|_| "accepted");
        Self {
            row: Row::of(&range.event),
            writer: range.written.as_ref().unwrap_or(&range.event).entry.writer().map(html::actor),
            act: range.written.as_ref().map(|_| "put back").or(accepted),
            is_approximate: range.is_approximate,
            lines,
        }
    }
}

pub fn blame(view: &View, visitor: &Visitor, fields: &Fields) -> Result<Screen> {
    let path = fields.page()?;
    let first =
        fields.revision("cursor")?.map_or(1, |line| line.0.clamp(1, u32::MAX.into()) as u32);
    let blame = blame_page(view, &path, fields.revision("at")?, first, wire::size)?;
    let text = view.shown_text(&blame.page.page)?;
    let mut all = (1..).zip(text.lines().map(str::to_owned)).skip(first as usize - 1);
    let mut lines = all.by_ref().take(BLAMED_LINES);
    let ranges = blame.ranges.iter().map_while(|range| {
        let lines: Vec<_> = lines.by_ref().take(range.line_count as usize).collect();
        (!lines.is_empty()).then(|| BlamedLines::of(range, lines))
    });
    let ranges = ranges.collect();
    let more = fields.more("/blame", &html::text(all.next().map(|(number, _)| number)));
    let heading = Heading::of(view, visitor, &path, "/blame")?;
    Screen::new("Blame", Blame { heading, ranges, more })
}

struct Reader {
    who: Who,
    when: When,
    how: String,
    revision: Revision,
    wrote: Vec<Row>,
}

#[derive(Template)]
#[template(path = "readers.html")]
struct Readers {
    heading: Heading,
    revision: Revision,
    readers: Vec<Reader>,
    is_cut: bool,
}

pub fn readers(view: &View, visitor: &Visitor, fields: &Fields) -> Result<Screen> {
    let path = fields.page()?;
    let trace = trace_readers(view, &path, fields.revision("at")?, wire::size)?;
    let readers = trace.readers.iter().map(|reader| Reader {
        who: html::who(&reader.receipt.agent, reader.receipt.session.as_ref()),
        when: html::when(reader.receipt.time),
        how: reader.receipt.by.to_string(),
        revision: reader.receipt.revision,
        wrote: reader.wrote.iter().map(Row::of).collect(),
    });
    let readers = Readers {
        heading: Heading::of(view, visitor, &path, "/readers")?,
        revision: trace.page.page.revision,
        readers: readers.collect(),
        is_cut: trace.is_cut,
    };
    Screen::new("Readers", readers)
}
