//! `memhold links`: lists links, dead links or orphans among the pages that the caller may read.

use memhold_client::{Link, LinkFilter};

use crate::table::{self, Limit, Row};
use crate::{Context, Result};

/// List the links in a folder's pages, or those in a page and those that lead to it
#[derive(clap::Args)]
pub struct Args {
    /// A page or a folder
    #[arg(default_value = "/")]
    path: String,
    /// Only those that lead to no page
    #[arg(long, group = "which")]
    dead: bool,
    /// Only those in the page
    #[arg(long, group = "which")]
    out: bool,
    /// Only those that lead to the page
    #[arg(long, group = "which")]
    back: bool,
    /// List the folder's pages to which no other page links
    #[arg(long, group = "which")]
    orphans: bool,
    #[command(flatten)]
    limit: Limit,
}

impl Row for Link {
    const HEADINGS: &[&str] = &["FROM", "LINE", "TARGET", "TO"];

    fn cells(&self) -> Vec<String> {
        let target = if self.wiki { format!("[[{}]]", self.target) } else { self.target.clone() };
        let to = self.to.as_deref().unwrap_or("(dead)");
        vec![self.from.clone(), self.line.to_string(), target, to.to_owned()]
    }
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let client = context.client()?;
    if args.orphans {
        let orphans = client.orphans(&args.path).await?;
        return table::list(context.json, orphans, &args.limit, "No orphans.").await;
    }
    let filters =
        [(args.dead, LinkFilter::Dead), (args.out, LinkFilter::Out), (args.back, LinkFilter::Back)];
    let filter = filters.into_iter().find_map(|(is_given, filter)| is_given.then_some(filter));
    let links = client.links(&args.path, filter.unwrap_or_default()).await?;
    let if_empty = if args.dead { "No dead links." } else { "No links." };
    table::list(context.json, links, &args.limit, if_empty).await
}
