//! A folder: its pages, a search in it, its table and its brief.

use std::collections::HashMap;

use askama::Template;
use axum::response::Response;
use memhold_core::Result;
use memhold_engine::brief::{BriefBudget, make_brief};
use memhold_engine::read::{
    Child, Described, View, list_children, list_rows, search_pages, search_warning,
};
use memhold_model::markdown::{cut, one_line};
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
            changed: view.made(&page.page)?.map(|header| html::when(header.time)),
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

pub async fn tree(visitor: Visitor, fields: Fields) -> Response {
    let make = move |view: &View, visitor: &Visitor| {
        let folder = fields.folder()?;
        let part = list_children(view, &folder, &fields.paging(CHILDREN))?;
        let entry = |child: &Child| match child {
            Child::Page(page) => Entry::of_page(view, page),
            Child::Folder(below) => Ok(Entry {
                name: html::name_of(&below.path),
                url: html::place(&below.path),
                is_folder: true,
                about: String::new(),
                is_outdated: false,
                warning: String::new(),
                owner: html::text(below.owner.as_ref()),
                size: html::counted(below.pages, "page")
                    .replace(' ', if below.has_more { "+ " } else { " " }),
                changed: None,
            }),
        };
        let mut entries = part.items.iter().map(entry).collect::<Result<Vec<_>>>()?;
        entries.sort_by_key(|entry| !entry.is_folder);
        let (heading, more) = (
            Heading::of(view, visitor, &folder, "/pages")?,
            fields.more("/pages", &part.next_cursor),
        );
        Screen::new(
            html::name_of(&folder),
            Listing { heading, folder, query: String::new(), entries, warning: None, more },
        )
    };
    visitor.show(Section::Pages, make).await
}

pub async fn search(visitor: Visitor, fields: Fields) -> Response {
    let query = fields.text("q").trim().to_owned();
    if query.is_empty() {
        return tree(visitor, fields).await;
    }
    let (engine, asker) = (&visitor.engine, visitor.clone());
    let screen = async {
        let found =
            engine.indexed_view(&asker.visit.caller).await?.off_thread(move |view, index| {
                let folder = fields.folder()?;
                let entries = search_pages(view, index, &query, &folder, HITS, wire::size)?
                    .into_iter()
                    .map(|hit| {
                        let name = hit.page.page.page.path.to_string();
                        Ok(Entry {
                            name,
                            about: hit.snippet.text,
                            ..Entry::of_page(view, &hit.page)?
                        })
                    });
                let (entries, heading) = (
                    entries.collect::<Result<_>>()?,
                    Heading::of(view, &asker, &folder, "/pages")?,
                );
                let warning = search_warning(view, index, &folder)?;
                Screen::new(
                    "Search",
                    Listing { heading, folder, query, entries, warning, more: None },
                )
            });
        found.await
    };
    let screen = screen.await;
    visitor.frame(Section::Pages, screen).await
}

/// The start of a cell, with a list's items on one line.
fn glance(cell: &str) -> String {
    let lines = cut(cell, 4 * CELL_BYTES)
        .lines()
        .map(|line| line.strip_prefix("- ").unwrap_or(line).trim());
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

pub async fn table(visitor: Visitor, fields: Fields) -> Response {
    let make = move |view: &View, visitor: &Visitor| {
        let folder = fields.folder()?;
        let (part, _) = list_rows(view, &folder, &fields.paging(ROWS), wire::size)?;
        // The fullest columns first.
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
            let cell = |key| html::text(cells.get(key).map(|text| glance(text)));
            let path = &row.page.page.path;
            let name = path.as_str().split_inclusive('/').skip(depth).collect();
            (name, html::place(path), keys.iter().map(cell).collect())
        });
        let (heading, more) = (
            Heading::of(view, visitor, &folder, "/table")?,
            fields.more("/table", &part.next_cursor),
        );
        Screen::new(
            "Table",
            Table { heading, rows: rows.collect(), columns, left_out_columns, more },
        )
    };
    visitor.show(Section::Pages, make).await
}

#[derive(Template)]
#[template(path = "brief.html")]
struct Brief {
    heading: Heading,
    folder: Path,
    agent: String,
    text: String,
    /// Each limit's name, field, what is used, and what there is.
    budget: [(&'static str, &'static str, usize, usize); 2],
    left_out: Vec<String>,
}

pub async fn brief(visitor: Visitor, fields: Fields) -> Response {
    let make = move |view: &View, visitor: &Visitor| {
        let limit = |name, usual| {
            Ok::<_, memhold_model::Refusal>(
                fields.revision(name)?.map_or(usual, |it| it.0 as usize),
            )
        };
        let lines = limit("lines", limits::BRIEF_LINES_DEFAULT)?;
        let (bytes, folder) = (limit("bytes", limits::BRIEF_BYTES_DEFAULT)?, fields.folder()?);
        let brief = make_brief(view, &folder, BriefBudget { lines, bytes })?;
        let left_out = brief.left_out.into_iter().zip(["promoted line", "page", "folder"]);
        let left_out = left_out.filter(|(count, _)| *count > 0);
        let page = Brief {
            heading: Heading::of(view, visitor, &folder, "/brief")?,
            folder,
            agent: visitor.visit.caller.actor.agent.to_string(),
            budget: [
                ("Lines", "lines", brief.text.lines().count(), lines),
                ("Bytes", "bytes", brief.text.len(), bytes),
            ],
            text: brief.text,
            left_out: left_out.map(|(count, noun)| html::counted(count, noun)).collect(),
        };
        Screen::new("Brief", page)
    };
    visitor.show(Section::Pages, make).await
}
