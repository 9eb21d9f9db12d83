//! The views of a folder: its pages, a search in it, its table and its brief.

use std::collections::HashMap;

use askama::Template;
use axum::response::Response;
use memhold_core::Result;
use memhold_engine::SearchIndex;
use memhold_engine::brief::{BriefBudget, make_brief};
use memhold_engine::read::{
    Child, Described, Search, View, list_children, list_rows, search_pages,
};
use memhold_model::markdown::{cut, one_line};
use memhold_model::project::Project;
use memhold_model::{Path, fold, limits};

use super::Heading;
use crate::console::render::html::{self, When};
use crate::console::visit::frame::{Fields, Screen, Section};
use crate::console::visit::sign_in::Visitor;
use crate::wire;

const CHILDREN: u32 = 100;
const HITS: usize = 30;
const ROWS: u32 = 50;
const CELL_BYTES: usize = 160;
const COLUMNS: usize = 60;

#[derive(Default)]
struct Entry {
    name: String,
    url: String,
    is_folder: bool,
    about: String,
    is_outdated: bool,
    warning: String,
    owner: String,
    size: String,
    changed: Option<When>,
}

impl Entry {
    fn of_page(view: &View, Described { page, about, is_outdated }: &Described) -> Result<Self> {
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
}

#[derive(Template)]
#[template(path = "folder.html")]
struct Listing {
    heading: Heading,
    folder: Path,
    query: String,
    entries: Vec<Entry>,
    /// Names the pages that could not be searched.
    warning: Option<String>,
    more: Option<String>,
}

pub fn tree(view: &View, visitor: &Visitor, fields: &Fields) -> Result<Screen> {
    let folder = fields.folder()?;
    let part = list_children(view, &folder, &fields.paging(CHILDREN))?;
    let entry = |child: &Child| match child {
        Child::Page(page) => Entry::of_page(view, page),
        Child::Folder(below) => Ok(Entry {
            name: html::name_of(&below.path),
            url: html::place(&below.path),
            is_folder: true,
            owner: html::text(below.owner.as_ref()),
            size: html::counted(below.pages, "page")
                .replace(' ', if below.has_more { "+ " } else { " " }),
            ..Entry::default()
        }),
    };
    let mut entries = part.items.iter().map(entry).collect::<Result<Vec<_>>>()?;
    entries.sort_by_key(|entry| !entry.is_folder);
    let heading = Heading::of(view, visitor, &folder, "/pages")?;
    let more = fields.more("/pages", &part.next_cursor);
    let title = html::name_of(&folder);
    let query = String::new();
    Screen::new(title, Listing { heading, folder, query, entries, warning: None, more })
}

fn hits(view: &View, index: &SearchIndex, visitor: &Visitor, fields: &Fields) -> Result<Screen> {
    let folder = fields.folder()?;
    let query = fields.text("q").trim().to_owned();
    let mut entries = Vec::new();
    let (path, max_bytes) = (Some(folder.clone()), Some(0));
    let search = Search { query: query.clone(), path, limit: HITS, max_bytes, ..Search::default() };
    let found = search_pages(view, index, &search, wire::size)?;
    for hit in found.hits {
        let name = hit.page.page.page.path.to_string();
        entries.push(Entry { name, about: hit.snippet.text, ..Entry::of_page(view, &hit.page)? });
    }
    let heading = Heading::of(view, visitor, &folder, "/pages")?;
    let warning = found.warning;
    Screen::new("Search", Listing { heading, folder, query, entries, warning, more: None })
}

pub async fn search(visitor: Visitor, fields: Fields) -> Response {
    if fields.text("q").trim().is_empty() {
        return visitor.show(Section::Pages, tree, fields).await;
    }
    let asker = visitor.clone();
    let (engine, caller) = (&visitor.engine, &visitor.visit.caller);
    let index = async { engine.index(caller, fields.folder()?, None).await }.await;
    let page = match index {
        Ok(index) => {
            let read = move |view: &View, index: &SearchIndex| {
                asker.frame(view, Section::Pages, hits(view, index, &asker, &fields))
            };
            engine.read_indexed(caller, index, read).await
        }
        Err(why) => visitor.read(move |view, it| it.frame(view, Section::Pages, Err(why))).await,
    };
    visitor.send(page)
}

/// Returns the start of a cell, with a list's items on one line.
fn cell_start(cell: &str) -> String {
    let lines = cut(cell, 4 * CELL_BYTES).lines();
    let lines = lines.map(|line| line.strip_prefix("- ").unwrap_or(line).trim());
    one_line(&lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join(" · "), CELL_BYTES)
}

#[derive(Template)]
#[template(path = "table.html")]
struct Table {
    heading: Heading,
    columns: Vec<String>,
    left_out_columns: usize,
    /// Each page's name, URL and cells.
    rows: Vec<(String, String, Vec<String>)>,
    more: Option<String>,
}

pub fn table(view: &View, visitor: &Visitor, fields: &Fields) -> Result<Screen> {
    let folder = fields.folder()?;
    let (part, _) = list_rows(view, &folder, &fields.paging(ROWS), wire::size)?;
    // The columns that the most pages fill come first.
    let (mut places, mut columns) = (HashMap::new(), Vec::new());
    for (name, _) in part.items.iter().flat_map(|row| &row.cells) {
        let place = *places.entry(fold(name)).or_insert(columns.len());
        match columns.get_mut(place) {
            Some((_, count)) => *count += 1,
            None => columns.push((name.clone(), 1)),
        }
    }
    columns.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let left_out_columns = columns.len().saturating_sub(COLUMNS);
    let columns: Vec<_> = columns.into_iter().take(COLUMNS).map(|(name, _)| name).collect();
    let keys: Vec<_> = columns.iter().map(|name| fold(name)).collect();
    let depth = folder.key().matches('/').count();
    let rows = part.items.iter().map(|row| {
        let cells: HashMap<_, _> =
            row.cells.iter().map(|(name, text)| (fold(name), text)).collect();
        let cell = |key| html::text(cells.get(key).map(|text| cell_start(text)));
        let path = &row.page.page.path;
        let name = path.as_str().split_inclusive('/').skip(depth).collect();
        (name, html::place(path), keys.iter().map(cell).collect())
    });
    let heading = Heading::of(view, visitor, &folder, "/table")?;
    let more = fields.more("/table", &part.next_cursor);
    Screen::new("Table", Table { heading, rows: rows.collect(), columns, left_out_columns, more })
}

#[derive(Template)]
#[template(path = "brief.html")]
struct Brief {
    heading: Heading,
    folder: Path,
    agent: String,
    text: String,
    /// Each limit's name, its form field, how much of it is used, and its value.
    budget: [(&'static str, &'static str, usize, usize); 2],
    left_out: Vec<String>,
}

pub fn brief(view: &View, visitor: &Visitor, fields: &Fields) -> Result<Screen> {
    let limit = |name, usual| fields.revision(name).map(|it| it.map_or(usual, |it| it.0 as usize));
    let lines = limit("lines", limits::BRIEF_LINES_DEFAULT)?;
    let bytes = limit("bytes", limits::BRIEF_BYTES_DEFAULT)?;
    let folder = fields.folder()?;
    let brief = make_brief(view, &folder, &Project::default(), BriefBudget { lines, bytes })?;
    let left_out = brief.left_out.into_iter().zip(["promoted line", "page", "folder"]);
    let left_out = left_out.filter(|(count, _)| *count > 0);
    let page = Brief {
        heading: Heading::of(view, visitor, &folder, "/brief")?,
        folder,
        agent: visitor.agent().to_string(),
        budget: [
            ("Lines", "lines", brief.text.lines().count(), lines),
            ("Bytes", "bytes", brief.text.len(), bytes),
        ],
        text: brief.text,
        left_out: left_out.map(|(count, noun)| html::counted(count, noun)).collect(),
    };
    Screen::new("Brief", page)
}
