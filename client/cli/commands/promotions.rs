//! `memhold promotions`: lists the promoted lines, and marks those whose page has changed.

use memhold_client::Promotion;

use crate::table::{self, Limit, Row};
use crate::{Context, Result};

/// List the promoted lines, and say which need review because their page has changed
#[derive(clap::Args)]
pub struct Args {
    #[arg(default_value = "/")]
    folder: String,
    #[command(flatten)]
    limit: Limit,
}

impl Row for Promotion {
    const HEADINGS: &[&str] = &["PATH", "BY", "FOR REV", "STATE", "LINE"];

    fn cells(&self) -> Vec<String> {
        let state = match self {
            _ if self.page.about.outdated => "outdated",
            _ if self.needs_review => "needs review",
            _ => "current",
        };
        vec![
            self.page.path.clone(),
            self.agent.clone(),
            self.promoted_revision.to_string(),
            format!("{state}{}", if self.owner_only { ", owner only" } else { "" }),
            self.line.clone(),
        ]
    }
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let promotions = context.client()?.promotions(&args.folder).await?;
    table::list(context.json, promotions, &args.limit, "Nothing is promoted.").await
}
