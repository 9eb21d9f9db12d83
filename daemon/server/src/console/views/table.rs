//! A folder as a table that can be sorted and downloaded.
//!
//! The columns and the order come from every page of a sheet, which is the whole folder unless that is
//! very large. So they stay the same from one screen of rows to the next.

use std::cmp::{Ordering, Reverse};
use std::collections::HashMap;

use askama::Template;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use memhold_core::Result;
use memhold_engine::read::{Cursor, Paging, View, list_rows};
use memhold_model::markdown::{cut, one_line};
use memhold_model::{Path, csv, fold, limits};

use super::Heading;
use crate::console::render::html::{self, Link};
use crate::console::visit::fields::{Fields, Pager};
use crate::console::visit::frame::Screen;
use crate::console::visit::sign_in::Visitor;
use crate::wire;

const SHEET_ROWS: usize = 1000;
const SHEET_BYTES: usize = 12 << 20;
const ROWS: usize = 50;
const CELL_BYTES: usize = 160;
const COLUMNS: usize = 60;

struct Row {
    path: Path,
    /// The cells are found by their column's folded name.
    cells: HashMap<String, String>,
}

struct Sheet {
    /// Each column's folded name and its name. Those that the most pages fill come first.
    columns: Vec<(String, String)>,
    rows: Vec<Row>,
    next: Cursor,
}

/// Returns the start of a cell, with a list's items on one line.
fn cell_start(cell: &str) -> String {
    let lines = cut(cell, 4 * CELL_BYTES).lines();
    let lines = lines.map(|line| line.strip_prefix("- ").unwrap_or(line).trim());
    one_line(&lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join(" · "), CELL_BYTES)
}

/// Numbers come in the order of their values, and before any text.
fn compare(one: &str, other: &str) -> Ordering {
    match (one.parse::<f64>(), other.parse::<f64>()) {
        (Ok(one), Ok(other)) => one.total_cmp(&other),
        (first, second) => first.is_err().cmp(&second.is_err()).then(one.cmp(other)),
    }
}

impl Sheet {
    fn read(view: &View, fields: &Fields) -> Result<Self> {
        let (folder, mut next) = (fields.folder()?, Cursor::from(fields.text("sheet").to_owned()));
        let (mut rows, mut bytes, mut counts) = (Vec::new(), 0, HashMap::new());
        loop {
            let paging = Paging { limit: (SHEET_ROWS - rows.len()) as u32, cursor: next };
            let (part, _) = list_rows(view, &folder, &paging, wire::size)?;
            for row in part.items {
                let mut cells = HashMap::new();
                for (name, text) in row.cells {
                    let (key, place) = (fold(&name), counts.len());
                    bytes += name.len() + text.len();
                    counts.entry(key.clone()).or_insert((0, place, name)).0 += 1;
                    cells.insert(key, text);
                }
                rows.push(Row { path: row.page.page.path, cells });
            }
            next = part.next_cursor;
            if next.is_empty() || rows.len() >= SHEET_ROWS || bytes > SHEET_BYTES {
                break;
            }
        }
        let mut columns = Vec::from_iter(counts);
        columns.sort_by_key(|(_, (count, place, _))| (Reverse(*count), *place));
        let columns = columns.into_iter().map(|(key, (.., name))| (key, name)).collect();
        Ok(Self { columns, rows: sorted(rows, fields), next })
    }
}

/// Sorts by the column that the request names, or else by path. Empty cells come last either way.
fn sorted(mut rows: Vec<Row>, fields: &Fields) -> Vec<Row> {
    let (column, is_reversed) = (fold(fields.text("sort")), fields.has("down"));
    if column.is_empty() {
        if is_reversed {
            rows.reverse();
        }
        return rows;
    }
    let key = |row: &Row| fold(&html::text(row.cells.get(&column).map(|cell| cell_start(cell))));
    let mut keyed = Vec::from_iter(rows.into_iter().map(|row| (key(&row), row)));
    keyed.sort_by(|(one, _), (other, _)| {
        let order = if is_reversed { compare(other, one) } else { compare(one, other) };
        one.is_empty().cmp(&other.is_empty()).then(order)
    });
    keyed.into_iter().map(|(_, row)| row).collect()
}

#[derive(Template)]
#[template(path = "table.html")]
struct Table {
    /// Each column's name as a link that sorts by it, and how the rows are sorted by it if they are.
    columns: Vec<(Link, Option<&'static str>)>,
    left_out_columns: usize,
    rows: Vec<(Link, Vec<String>)>,
    first: usize,
    total: usize,
    is_whole_folder: bool,
    next_sheet: Option<String>,
    /// The fields that say which sheet to download, and in which order.
    download: [(&'static str, String); 4],
    pager: Pager,
}

pub fn show(view: &View, visitor: &Visitor, fields: &Fields) -> Result<Screen> {
    let (folder, skipped) = (fields.folder()?, fields.number("cursor")?.unwrap_or_default());
    let sheet = Sheet::read(view, fields)?;
    let shown = &sheet.columns[..sheet.columns.len().min(COLUMNS)];
    let column = |key: &str, name: &str| {
        let is_sorted = fold(fields.text("sort")) == key;
        let down = if is_sorted && !fields.has("down") { "1" } else { "" };
        let url = fields.with(&[("sort", &key), ("down", &down), ("cursor", &"")]);
        let order = if fields.has("down") { "descending" } else { "ascending" };
        (html::link(name, url), is_sorted.then_some(order))
    };
    let depth = folder.key().matches('/').count();
    let row = |Row { path, cells }: &Row| {
        let cell = |(key, _): &(String, _)| html::text(cells.get(key).map(|text| cell_start(text)));
        let name: String = path.as_str().split_inclusive('/').skip(depth).collect();
        (html::link(name, html::place(path)), shown.iter().map(cell).collect())
    };
    let (total, next) = (sheet.rows.len(), skipped.saturating_add(ROWS));
    let named = shown.iter().map(|(key, name)| column(key, name));
    let table = Table {
        columns: [column("", "Page")].into_iter().chain(named).collect(),
        left_out_columns: sheet.columns.len() - shown.len(),
        rows: sheet.rows.iter().skip(skipped).take(ROWS).map(row).collect(),
        first: skipped.saturating_add(1),
        total,
        is_whole_folder: sheet.next.is_empty() && !fields.has("sheet"),
        next_sheet: (!sheet.next.is_empty())
            .then(|| fields.with(&[("sheet", &&*sheet.next), ("cursor", &"")])),
        download: ["path", "sheet", "sort", "down"].map(|it| (it, fields.text(it).to_owned())),
        pager: fields.pager(&html::text((next < total).then_some(next))),
    };
    Screen::new("Table", Heading::of(view, visitor, &folder, "/table")?)?.and(table)
}

/// Sends the sheet as CSV, with every cell whole. The byte order mark tells a spreadsheet that it is UTF-8.
pub async fn download(visitor: Visitor, fields: Fields) -> Response {
    let file = visitor.read(move |view, _| {
        let Sheet { columns, rows, .. } = Sheet::read(view, &fields)?;
        // Each row has a comma for every column, whether it fills that or not.
        limits::check("the table", rows.len() * columns.len(), SHEET_BYTES, "cells")
            .map_err(|why| why.with_hint("use `memhold table` with --column"))?;
        let line = |first: &str, rest: &mut dyn Iterator<Item = &str>| {
            rest.fold(csv::cell(first), |line, cell| line + "," + &csv::cell(cell)) + "\r\n"
        };
        let mut names = columns
            .iter()
            .map(|(key, name)| if key == "path" { "path (in the page)" } else { name });
        let mut text = format!("\u{feff}{}", line("path", &mut names));
        for Row { path, cells } in &rows {
            let mut cells =
                columns.iter().map(|(key, _)| cells.get(key).map_or("", String::as_str));
            text += &line(path.as_str(), &mut cells);
        }
        let headers = [
            (CONTENT_TYPE, "text/csv; charset=utf-8"),
            (CONTENT_DISPOSITION, "attachment; filename=\"table.csv\""),
        ];
        Ok((headers, text).into_response())
    });
    visitor.send(file.await)
}
