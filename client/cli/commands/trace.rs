//! `memhold trace`: shows who read a version, and what they wrote afterwards.

use memhold_client::{Event, PageInfo, Reader, Revision};

use crate::output::{self, local_time, or_dash};
use crate::table::{Row, Table};
use crate::{Context, Result};

/// Show who read a version of a page, and what they wrote afterwards; needs `manage`
///
/// Readers of later versions count while those still have a line that this one brought. Reads are
/// noted on a best-effort basis, and the oldest are forgotten.
#[derive(clap::Args)]
pub struct Args {
    path: String,
    /// The version [default: the latest]
    #[arg(long, value_name = "REV")]
    at: Option<Revision>,
}

impl Row for Reader {
    const HEADINGS: &[&str] = &["TIME", "AGENT", "SESSION", "READ", "BY", "THEN WROTE"];

    fn cells(&self) -> Vec<String> {
        let describe =
            |event: &Event| format!("{} ({})", or_dash(event.path.as_ref()), event.revision);
        vec![
            local_time(self.time),
            self.agent.clone(),
            or_dash(self.session.as_ref()),
            self.revision.to_string(),
            or_dash(self.read_by),
            self.wrote.iter().map(describe).collect::<Vec<_>>().join(", "),
        ]
    }
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let trace = context.client()?.trace(&args.path, args.at).await?;
    let mut table = Table::new(context.json);
    trace.readers.iter().try_for_each(|reader| table.add(reader))?;
    let PageInfo { path, revision, .. } = &trace.page;
    table.finish(&format!("Nobody is known to have read {path} at revision {revision}."))?;
    if trace.truncated {
        let warning =
            "there is more than is shown; `memhold log --of-session ID` has all that a session did";
        output::warn(context.json, warning);
    }
    Ok(())
}
