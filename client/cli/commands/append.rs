//! `memhold append`: adds text to a page. It needs no base, since it removes nothing.

use memhold_client::Change;
use memhold_model::limits;

use crate::change::{BaseFlags, ChangeFlags};
use crate::{Context, Result, input, parse};

/// Add text to a page on a new line, creating the page if need be
#[derive(clap::Args)]
pub struct Args {
    path: String,
    /// [default: stdin]
    #[arg(allow_hyphen_values = true, value_parser = parse::text)]
    text: Option<String>,
    /// Add it under this markdown heading, creating that if need be
    #[arg(long, value_name = "HEADING")]
    section: Option<String>,
    /// A source's id or name, in which the text must stand word for word
    #[arg(long, value_name = "SOURCE", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    cite: Option<String>,
    #[command(flatten)]
    base: BaseFlags,
    #[command(flatten)]
    flags: ChangeFlags,
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let text = args.text.map_or_else(|| input::document(None, limits::PAGE_BYTES), Ok)?;
    let change = Change::append_under(&args.path, args.section.unwrap_or_default(), text)
        .cite(args.cite.unwrap_or_default());
    args.flags.apply(context, &args.path, args.base.add_to(change)).await
}
