//! `memhold owners`: lists a folder's assignments, in a form that `assign --file` can read back.

use memhold_client::Assignment;

use crate::table::{self, Limit, Row};
use crate::{Context, Result, output};

/// List the assignments that decide who owns what in a folder
#[derive(clap::Args)]
pub struct Args {
    #[arg(default_value = "/")]
    folder: String,
    #[command(flatten)]
    limit: Limit,
}

impl Row for Assignment {
    const HEADINGS: &[&str] = &["PATH", "OWNER", "SINCE REV"];

    fn cells(&self) -> Vec<String> {
        vec![self.path.clone(), output::or_dash(self.owner.as_ref()), self.revision.to_string()]
    }
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let owners = context.client()?.owners(&args.folder).await?;
    let if_empty = format!("Nothing is assigned in {}", args.folder);
    table::list(context.json, owners, &args.limit, &if_empty).await
}
