//! `memhold get`: prints a page or a part of it. A pipe gets its exact bytes, and a terminal gets
//! them escaped.

use memhold_client::{Heading, PagePart, Refusal, Revision};
use memhold_model::markdown::Lines;

use crate::table::{Row, Table};
use crate::{Context, Result, output, parse};

/// Print a page: its exact bytes into a pipe or a file
#[derive(clap::Args)]
pub struct Args {
    path: String,
    /// The page as it was at this revision
    #[arg(long, value_name = "REV")]
    at: Option<Revision>,
    /// Only these lines, counted from 1: 12-40, 12, or 12- for all from there
    #[arg(long, value_name = "A-B", group = "part", value_parser = lines)]
    lines: Option<Lines>,
    /// Only this heading and all below it
    #[arg(long, value_name = "HEADING", group = "part", allow_hyphen_values = true, value_parser = parse::text)]
    section: Option<String>,
    /// List the page's headings with their lines, and no text
    #[arg(long, group = "part")]
    outline: bool,
}

fn lines(text: &str) -> std::result::Result<Lines, String> {
    text.parse().map_err(|why: Refusal| why.hint.clone())
}

impl Row for Heading {
    const HEADINGS: &[&str] = &["LINES", "BYTES", "HEADING"];

    fn cells(&self) -> Vec<String> {
        let title = format!("{} {}", "#".repeat(self.level as usize), self.title);
        vec![format!("{}-{}", self.line, self.last_line), self.size.to_string(), title]
    }
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let client = context.client()?;
    let part = match (args.lines, args.section) {
        (Some(Lines { first, last }), _) => PagePart::lines(first, last),
        (_, Some(heading)) => PagePart::section(heading),
        _ if args.outline => PagePart::outline(),
        _ => {
            let page = client.get_at(&args.path, args.at).await?;
            return if context.json { output::json(&page) } else { output::page(&page.content) };
        }
    };
    let excerpt = client.excerpt(&args.path, part, args.at).await?;
    if args.outline {
        let mut table = Table::new(context.json);
        for heading in &excerpt.outline {
            table.add(heading)?;
        }
        return table.finish("The page has no headings.");
    }
    if context.json { output::json(&excerpt) } else { output::page(&excerpt.text) }
}
