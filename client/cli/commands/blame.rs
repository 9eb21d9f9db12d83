use memhold_client::Revision;
use serde::Serialize;

use crate::output::{self, or_dash};
use crate::table::{Row, Table};
use crate::{Context, Result};

/// Show who brought each line of a page, and when
#[derive(clap::Args)]
pub struct Args {
    path: String,
    /// The page as it was at this revision
    #[arg(long, value_name = "REV")]
    at: Option<Revision>,
}

#[derive(Serialize)]
struct Line<'a> {
    line: usize,
    revision: Revision,
    agent: Option<&'a str>,
    session: Option<&'a str>,
    time: String,
    text: &'a str,
    #[serde(skip)]
    local_time: String,
}

impl Row for Line<'_> {
    const HEADINGS: &'static [&'static str] = &["REV", "TIME", "AGENT", "SESSION", "LINE", "TEXT"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.revision.to_string(),
            self.local_time.clone(),
            or_dash(self.agent),
            or_dash(self.session),
            self.line.to_string(),
            self.text.replace('\t', "    "),
        ]
    }
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let mut table = Table::new(context.json);
    for (line, blamed) in (1..).zip(context.client()?.blame(&args.path, args.at).await?) {
        let event = &blamed.event;
        table.add(&Line {
            line,
            revision: event.revision,
            agent: event.agent.as_deref(),
            session: event.session.as_deref(),
            time: humantime::format_rfc3339_micros(event.time).to_string(),
            text: &blamed.text,
            local_time: output::local_time(event.time),
        })?;
    }
    table.finish("The page is empty.")
}
