//! A page as one row of a table.

use std::collections::HashMap;

use memhold_model::fold;
use memhold_model::markdown::{headings, one_line, split_front_matter, with_line_feeds};

use crate::front_matter::FrontMatter;

const COLUMN_BYTES: usize = 200;

/// Columns and their texts: the front matter's fields, then `title` for a first-level heading that
/// opens the page, then each second-level heading. All other text is under `text`, so none is lost.
pub fn cells(page: &str) -> Vec<(String, String)> {
    let page = &*with_line_feeds(page);
    let (mut cells, mut places) = (Vec::<(String, String)>::new(), HashMap::new());
    let mut add = |column: &str, text: &str| {
        let text = text.replace("\r\n", "\n");
        let text = text.trim_start_matches('\n').trim_end();
        let column = Some(one_line(column, COLUMN_BYTES)).filter(|column| !column.is_empty());
        let column = column.unwrap_or_else(|| "text".into());
        if !text.is_empty() {
            let place = *places.entry(fold(&column)).or_insert(cells.len());
            match cells.get_mut(place) {
                Some((_, cell)) if cell == text => {}
                Some((_, cell)) => cell.extend(["\n\n", text]),
                None => cells.push((column, text.to_owned())),
            }
        }
    };
    let (matter, (yaml, body)) = (FrontMatter::of(page), split_front_matter(page));
    matter.fields.iter().for_each(|field| add(&field.name, &field.values.join(", ")));
    if matter.warning.is_some() {
        add("text", yaml);
    }
    let body = page.len() - body.len();
    let (mut column, mut start) = ("text", body);
    for heading in headings(page).filter(|heading| heading.level <= 2) {
        let before = &page[start..heading.span.start];
        add(column, before);
        (column, start) = match heading.level {
            2 => (heading.title, heading.span.end),
            _ if start == body
                && matter.get(&["title"]).iter().all(|title| title == heading.title)
                && before.trim().is_empty() =>
            {
                add("title", heading.title);
                ("text", heading.span.end)
            }
            _ => ("text", heading.span.start),
        };
    }
    add(column, &page[start..]);
    cells
}
