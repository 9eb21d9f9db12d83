use std::collections::HashMap;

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
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    sources: &'a [u64],
    /// `None` for one that the caller may not read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    source_names: Vec<Option<String>>,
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
            self.text.replace('\t', "    ")
                + &match (self.sources, &self.source_names[..]) {
                    ([], _) => String::new(),
                    ([id], [Some(name)]) => format!("  [source {id}: {name}]"),
                    (ids, _) => format!(
                        "  [source {}]",
                        ids.iter().map(u64::to_string).collect::<Vec<_>>().join(", ")
                    ),
                },
        ]
    }
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let (client, mut table, mut names) =
        (context.client()?, Table::new(context.json), HashMap::new());
    for (line, blamed) in (1..).zip(client.blame(&args.path, args.at).await?) {
        let event = &blamed.event;
        for id in &event.sources {
            if !names.contains_key(id) {
                names.insert(
                    *id,
                    client.source(&id.to_string()).await.ok().map(|source| source.name),
                );
            }
        }
        table.add(&Line {
            sources: &event.sources,
            source_names: event.sources.iter().map(|id| names[id].clone()).collect(),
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
