//! Reads a page as one row of a table, for the engine's `table` call.
//!
//! No text of the page's body is lost: whatever belongs to no column goes under `text`. Columns
//! whose names differ only in case are one column.

use std::collections::HashMap;

use memhold_model::markdown::{headings, one_line, split_front_matter, with_line_feeds};
use memhold_model::{fold, work};

use crate::matter::front_matter::FrontMatter;

const COLUMN_BYTES: usize = 200;

/// Returns the columns and their texts: the front matter's fields, then `title` for a first-level
/// heading that opens the page, then each second-level heading.
pub fn cells(page: &str) -> Vec<(String, String)> {
    let page = &*with_line_feeds(page);
    let (mut cells, mut places) = (Vec::<(String, String)>::new(), HashMap::new());
    let mut add = |column: &str, text: &str| {
        work::count_text(text.len());
        let text = text.replace("\r\n", "\n");
        let text = text.trim_start_matches('\n').trim_end();
        let column = one_line(column, COLUMN_BYTES);
        let column = if column.is_empty() { "text".into() } else { column };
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
    for field in &matter.fields {
        add(&field.name, &field.values.join(", "));
    }
    // Front matter that could not be read in full is shown as it was written.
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

#[cfg(test)]
mod tests {
    use super::*;

    fn row(page: &str) -> Vec<String> {
        cells(page).into_iter().map(|(column, text)| format!("{column}={text}")).collect()
    }

    #[test]
    fn fields_the_title_and_sections_are_columns() {
        let page = "---\ntags: [a, b]\n---\n# Lease\nIntro\n\n## Term\n\n2 years\n### Note\nfirm\n";
        let expected = ["tags=a, b", "title=Lease", "text=Intro", "Term=2 years\n### Note\nfirm"];
        assert_eq!(row(page), expected);
        assert_eq!(row(&page.replace('\n', "\r\n")), expected);
        assert_eq!(row(&page.replace('\n', "\r")), expected);
    }

    #[test]
    fn a_repeated_column_gathers_its_texts_and_an_empty_one_is_left_out() {
        assert_eq!(row("## Risk\nfire\n## Empty\n## RISK\nflood\n"), ["Risk=fire\n\nflood"]);
    }

    #[test]
    fn a_first_level_heading_that_is_not_the_title_stays_in_the_text() {
        assert_eq!(row("---\ntitle: A\n---\n# A\n"), ["title=A"]);
        assert_eq!(row("---\ntitle: A\n---\n# B\n"), ["title=A", "text=# B"]);
        assert_eq!(row("## Term\nlong\n# Annex\nmore\n"), ["Term=long", "text=# Annex\nmore"]);
    }

    #[test]
    fn a_heading_in_code_is_no_column() {
        assert_eq!(row("```\n## Not\n```\n"), ["text=```\n## Not\n```"]);
    }

    #[test]
    fn a_row_costs_in_proportion_to_its_page() {
        let shapes: [fn(usize) -> String; 5] = [
            |count| "## Same\ntext\n".repeat(count),
            |count| (0..count).map(|at| format!("## {at}\ntext\n")).collect(),
            |count| "# Title\n".repeat(count),
            |count| format!("---\n{}b: ]\n---\n", "a: [x, y]\n".repeat(count)),
            |count| format!("---\na:\n{}x\n---\n", "- ".repeat(count)),
        ];
        for shape in shapes {
            let [small, large] = [500, 5000].map(|count| {
                let before = work::done();
                cells(&shape(count));
                work::done() - before
            });
            assert!((5 * small..12 * small).contains(&large), "{}: {small} {large}", shape(1));
        }
    }

    #[test]
    fn broken_front_matter_is_kept_as_text() {
        assert_eq!(row("---\na: one\nb: ]\n---\nbody\n"), ["a=one", "text=a: one\nb: ]\n\nbody"]);
    }
}
