//! `memhold blame`: shows who brought each line. An accepted or restored line is credited to its
//! author.

use std::collections::HashMap;

use memhold_client::{BlameLine, Revision};
use serde::Serialize;

use crate::output::{self, or_dash};
use crate::table::{Row, Table};
use crate::{Context, Result};

/// Show who brought each line of a page, and when
///
/// A line of an accepted proposal is shown under its author. A `?` after the revision marks a guess.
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
    /// Who wrote it, if `agent` only accepted it or put it back.
    #[serde(skip_serializing_if = "Option::is_none")]
    author: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    author_session: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    proposal: Option<u64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    approximate: bool,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    sources: &'a [u64],
    /// `None` for one that the caller may not read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    source_names: Vec<Option<String>>,
    #[serde(skip)]
    is_put_back: bool,
    #[serde(skip)]
    local_time: String,
}

impl<'a> Line<'a> {
    fn of(line: usize, blamed: &'a BlameLine, names: &HashMap<u64, Option<String>>) -> Self {
        let event = &blamed.event;
        let written = blamed.written.as_ref().unwrap_or(&blamed.event);
        let (author, author_session) = match (&written.author, &blamed.written) {
            (None, Some(_)) => (&written.agent, &written.session),
            _ => (&written.author, &written.author_session),
        };
        Self {
            line,
            revision: event.revision,
            agent: event.agent.as_deref(),
            session: event.session.as_deref(),
            time: humantime::format_rfc3339_micros(event.time).to_string(),
            text: &blamed.text,
            author: author.as_deref(),
            author_session: author_session.as_deref(),
            proposal: written.proposal,
            approximate: blamed.approximate,
            sources: &written.sources,
            source_names: written.sources.iter().map(|id| names[id].clone()).collect(),
            is_put_back: blamed.written.is_some(),
            local_time: output::local_time(event.time),
        }
    }

    /// How the line came to be there, if its writer did not simply write it.
    fn notes(&self) -> Vec<String> {
        let by = or_dash(self.agent);
        let act = match self.proposal {
            _ if self.is_put_back => Some(format!("put back by {by}")),
            proposal => proposal.map(|id| format!("proposal {id}, accepted by {by}")),
        };
        let sources = match (self.sources, &self.source_names[..]) {
            ([], _) => None,
            ([id], [Some(name)]) => Some(format!("source {id}: {name}")),
            (ids, _) => {
                let ids: Vec<_> = ids.iter().map(u64::to_string).collect();
                Some(format!("source {}", ids.join(", ")))
            }
        };
        act.into_iter().chain(sources).collect()
    }
}

impl Row for Line<'_> {
    const HEADINGS: &'static [&'static str] = &["REV", "TIME", "AGENT", "SESSION", "LINE", "TEXT"];

    fn cells(&self) -> Vec<String> {
        let session = if self.author.is_some() { self.author_session } else { self.session };
        let notes: String = self.notes().iter().map(|note| format!("  [{note}]")).collect();
        vec![
            format!("{}{}", self.revision, if self.approximate { "?" } else { "" }),
            self.local_time.clone(),
            or_dash(self.author.or(self.agent)),
            or_dash(session),
            self.line.to_string(),
            self.text.replace('\t', "    ") + &notes,
        ]
    }
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let client = context.client()?;
    let mut table = Table::new(context.json);
    let mut names = HashMap::new();
    for (line, blamed) in (1..).zip(client.blame(&args.path, args.at).await?) {
        for id in &blamed.written.as_ref().unwrap_or(&blamed.event).sources {
            if !names.contains_key(id) {
                let source = client.source(&id.to_string()).await;
                names.insert(*id, source.ok().map(|source| source.name));
            }
        }
        table.add(&Line::of(line, &blamed, &names))?;
    }
    table.finish("The page is empty.")
}
