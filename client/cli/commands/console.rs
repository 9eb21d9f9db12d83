//! `memhold console`: prints a sign-in link for the web console. The link holds no token.

use serde_json::json;

use crate::{Context, Result, output};

/// Print a link that signs a browser in to the web console, as you
///
/// It works once, within five minutes.
#[derive(clap::Args)]
pub struct Args {}

pub async fn run(context: &Context, Args {}: Args) -> Result<()> {
    let url = context.client()?.console_link().await?;
    output::result(context.json, &json!({ "url": url }), &url)
}
