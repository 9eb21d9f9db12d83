use memhold_client::PageInfo;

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

impl Row for PageInfo {
    const HEADINGS: &[&str] = &["PATH", "REV", "OWNER", "BYTES"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.path.clone(),
            self.revision.to_string(),
            output::or_dash(self.owner.as_ref()),
            self.size.to_string(),
        ]
    }
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let pages = context.client()?.list(&args.folder).await?;
    table::list(
        context.json,
        pages,
        &args.limit,
        &format!("No pages below {}, taken as a folder", args.folder),
    )
    .await
}
