//! `memhold ls`: lists the pages below a folder, as of one revision.

use memhold_client::{About, PageInfo};

use crate::table::{self, Limit, Row};
use crate::{Context, Result, output};

/// List every page below a folder
#[derive(clap::Args)]
pub struct Args {
    #[arg(default_value = "/")]
    folder: String,
    #[command(flatten)]
    limit: Limit,
}

/// Sums up the front matter that helps a reader to choose whether to open a page.
pub fn about(about: &About) -> String {
    let expiry =
        if about.outdated && about.superseded_by.is_none() { "expired" } else { "expires" };
    let parts = [
        about.description.clone(),
        about.verified.as_ref().map(|date| format!("(verified {date})")),
        about.superseded_by.as_ref().map(|page| format!("(superseded by {page})")),
        about.expires.as_ref().map(|date| format!("({expiry} {date})")),
        about.warning.as_ref().map(|warning| format!("(warning: {warning})")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

impl Row for PageInfo {
    const HEADINGS: &[&str] = &["PATH", "REV", "OWNER", "BYTES", "ABOUT"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.path.clone(),
            self.revision.to_string(),
            output::or_dash(self.owner.as_ref()),
            self.size.to_string(),
            about(&self.about),
        ]
    }
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let pages = context.client()?.list(&args.folder).await?;
    let if_empty = format!("No pages below {}, taken as a folder", args.folder);
    table::list(context.json, pages, &args.limit, &if_empty).await
}
