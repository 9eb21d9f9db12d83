//! `memhold table`: prints a folder as markdown, CSV or JSON. Agents write the cells, so each is
//! escaped against becoming a formula or markup.

use std::collections::HashMap;

use memhold_client::TableRow;
use memhold_model::{fold, limits};

use crate::{Context, Result, output};

/// These are the limits of a spreadsheet.
const COLUMNS: usize = 16_383;
const CELL_CHARACTERS: usize = 32_767;

/// Print a row for each page, with columns from its front matter and second-level headings
///
/// It is a markdown table unless --csv or --json is given.
#[derive(clap::Args)]
pub struct Args {
    folder: String,
    /// Print CSV that is safe to open in a spreadsheet
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Only this column; give it again for more
    #[arg(long = "column", value_name = "NAME")]
    columns: Vec<String>,
}

fn csv_cell(text: &str) -> String {
    memhold_model::csv::cell(&output::lines(text))
}

fn markdown_cell(text: &str) -> String {
    let text = output::lines(text).replace('\\', "\\\\").replace('|', "\\|");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('\n', "<br>")
}

/// The columns in the order in which they were first met, each spelled as it was then.
#[derive(Default)]
struct Columns {
    names: Vec<String>,
    places: HashMap<String, usize>,
}

impl Columns {
    fn place(&mut self, name: &str, adds: bool) -> Option<usize> {
        if adds && !self.places.contains_key(&fold(name)) {
            self.places.insert(fold(name), self.names.len());
            self.names.push(name.to_owned());
        }
        self.places.get(&fold(name)).copied()
    }

    /// Respells a row's columns, and drops those that are not wanted.
    fn fit(&mut self, row: &mut TableRow, adds: bool) {
        row.cells.retain_mut(|(name, _)| {
            self.place(name, adds).map(|at| name.clone_from(&self.names[at])).is_some()
        });
    }
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let mut columns = Columns::default();
    let mut rows = Vec::new();
    let wanted: Vec<_> =
        args.columns.iter().map(|name| name.trim()).filter(|name| !name.is_empty()).collect();
    for name in &wanted {
        columns.place(name, true);
    }
    let mut listing = context.client()?.table(&args.folder).await?;
    while let Some(mut row) = listing.next().await? {
        columns.fit(&mut row, wanted.is_empty());
        if context.json {
            output::listed(&(output::to_json(&row) + "\n"))?;
            continue;
        }
        limits::check("the table", columns.names.len(), COLUMNS, "columns or more")
            .map_err(|why| why.with_hint("choose some with --column, or use --json"))?;
        rows.push(row);
    }
    if context.json {
        return Ok(());
    }
    if rows.is_empty() {
        let note = format!("No pages below {}, taken as a folder", args.folder);
        output::note(&output::inline(&note));
    }

    for name in &args.columns {
        if !rows.iter().flat_map(|row| &row.cells).any(|(column, _)| fold(column) == fold(name)) {
            output::note(&output::inline(&format!("warning: no page has the column {name}")));
        }
    }

    let print = |cells: &[&str]| {
        let escape = if args.csv { csv_cell } else { markdown_cell };
        let cells: Vec<_> = cells.iter().map(|cell| escape(cell)).collect();
        if args.csv {
            output::exact(&(cells.join(",") + "\r\n"))
        } else {
            output::line(&format!("| {} |", cells.join(" | ")))
        }
    };
    let mut headings = vec!["path"];
    for name in &columns.names {
        headings.push(if fold(name) == "path" { "path (in the page)" } else { name });
    }
    print(&headings)?;
    if !args.csv {
        print(&vec!["---"; headings.len()])?;
    }
    let mut long_cells = 0;
    for row in &rows {
        let mut cells = vec![""; headings.len()];
        cells[0] = &row.path;
        for (name, text) in &row.cells {
            cells[1 + columns.places[&fold(name)]] = text;
            long_cells += usize::from(args.csv && text.chars().count() > CELL_CHARACTERS);
        }
        print(&cells)?;
    }
    if long_cells > 0 {
        let cells = output::counted(long_cells, "cell");
        output::note(&format!(
            "warning: a spreadsheet may cut {cells} at {CELL_CHARACTERS} characters"
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_cannot_become_a_formula_or_break_its_row() {
        let cells = ["", " =1+1", "say \"hi\"\n"].map(csv_cell);
        assert_eq!(cells, ["", "\"' =1+1\"", "\"say \"\"hi\"\"\n\""]);
        assert_eq!(markdown_cell("a|b\n<i>"), r"a\|b<br>&lt;i>");
    }
}
