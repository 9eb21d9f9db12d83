//! Prints the lists of all commands: an aligned table for people, or one JSON object a line. A list
//! streams, so its length does not matter.

use anstyle::Style;
use memhold_client::Listing;
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use crate::{Error, Result, output};

/// Rows are held back this many at a time to size the columns, so that a long list still streams.
const HELD_ROWS: usize = 2000;

#[derive(clap::Args)]
pub struct Limit {
    /// Stop after this many
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

impl Limit {
    pub fn get(&self) -> usize {
        self.limit.unwrap_or(usize::MAX)
    }
}

/// Something that a list shows.
pub trait Row: Serialize {
    const HEADINGS: &[&str];
    fn cells(&self) -> Vec<String>;
    fn style(&self) -> Style {
        Style::new()
    }
}

pub struct Table {
    json: bool,
    /// The widths only grow, so that later rows line up with earlier ones where they can.
    widths: Vec<usize>,
    held: Vec<(Vec<String>, Style)>,
    pub rows: usize,
}

impl Table {
    pub fn new(json: bool) -> Self {
        Self { json, widths: Vec::new(), held: Vec::new(), rows: 0 }
    }

    pub fn add<R: Row>(&mut self, row: &R) -> Result<()> {
        if self.json {
            self.held.push((vec![output::to_json(row)], Style::new()));
        } else {
            if self.rows == 0 {
                let headings = R::HEADINGS.iter().map(ToString::to_string).collect();
                self.held.push((headings, Style::new().bold()));
            }
            let cells = row.cells().iter().map(|cell| output::inline(cell).into_owned()).collect();
            self.held.push((cells, row.style()));
        }
        self.rows += 1;
        if self.held.len() >= HELD_ROWS { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<()> {
        output::listed(&self.take_text())
    }

    /// Lays out the rows that are held, and forgets them.
    fn take_text(&mut self) -> String {
        // A line of JSON is one cell, which needs no padding.
        if !self.json {
            for (cells, _) in &self.held {
                self.widths.resize(cells.len(), 0);
                for (width, cell) in self.widths.iter_mut().zip(cells) {
                    *width = cell.width().max(*width);
                }
            }
        }
        let mut text = String::new();
        for (cells, style) in self.held.drain(..) {
            let mut line = String::new();
            for (at, cell) in cells.iter().enumerate() {
                line.push_str(cell);
                let padding = self.widths.get(at).map_or(0, |width| width + 2 - cell.width());
                line.extend(std::iter::repeat_n(' ', padding));
            }
            text.push_str(&format!("{style}{}{style:#}\n", line.trim_end()));
        }
        text
    }

    /// Prints what is left. People are told `if_empty` if there were no rows.
    pub fn finish(mut self, if_empty: &str) -> Result<()> {
        if self.rows == 0 {
            output::remark(self.json, if_empty);
        }
        self.flush()
    }
}

pub async fn list<R: Row>(
    json: bool,
    mut listing: Listing<R>,
    limit: &Limit,
    if_empty: &str,
) -> Result<()> {
    let mut table = Table::new(json);
    while table.rows < limit.get()
        && let Some(row) = listing.next().await?
    {
        table.add(&row)?;
    }
    table.finish(if_empty)
}

/// Sends a long request in parts, each all or none, with a progress bar. With `json`, each part's
/// results are printed as soon as they are certain.
pub async fn in_parts<I, R: Row>(
    json: bool,
    items: &[I],
    part_size: usize,
    send: impl AsyncFn(&[I]) -> memhold_client::Result<Vec<R>>,
) -> Result<Vec<R>> {
    let progress = output::progress(json, items.len());
    let mut results = Vec::new();
    for part in items.chunks(part_size) {
        let sent = send(part).await.map_err(|why| match results.len() {
            0 => why,
            done => why.clone().with_hint(format!("the first {done} were applied; {}", why.hint)),
        });
        let sent = sent.map_err(|why| Error::after(results.len(), why))?;
        if json {
            output::print(&sent.iter().map(|row| output::to_json(row) + "\n").collect::<String>())?;
        }
        progress.inc(part.len() as u64);
        results.extend(sent);
    }
    Ok(results)
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Row for [&str; 2] {
        const HEADINGS: &'static [&'static str] = &["PATH", "OWNER"];

        fn cells(&self) -> Vec<String> {
            self.map(str::to_owned).into()
        }
    }

    fn shown(table: &mut Table, row: [&str; 2]) -> String {
        table.add(&row).unwrap();
        anstream::adapter::strip_str(&table.take_text()).to_string()
    }

    #[test]
    fn columns_fit_wide_characters_and_never_shrink() {
        let mut table = Table::new(false);
        assert_eq!(shown(&mut table, ["契約.md", "ann"]), "PATH     OWNER\n契約.md  ann\n");
        assert_eq!(shown(&mut table, ["a\n", "bob"]), "a\\n      bob\n");
    }

    #[test]
    fn json_has_no_headings_and_no_padding() {
        assert_eq!(shown(&mut Table::new(true), ["a.md", "ann"]), "[\"a.md\",\"ann\"]\n");
    }
}
