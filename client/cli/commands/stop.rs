//! `memhold stop`: stops a daemon that was started in the background, and no other.

use memhold_client::{Reason, Refusal};
use memhold_model::files;
use serde_json::json;

use crate::local::background;
use crate::{Context, Result, output};

/// Stop the daemon that `mcp`, `hook` or `serve --detach` started in the background
#[derive(clap::Args)]
pub struct Args {}

pub async fn run(context: &Context, Args {}: Args) -> Result<()> {
    let data = context.data()?;
    let stopped = background::stop(&data).await?;
    if !stopped && files::served_address(&data).is_ok() {
        let why = Refusal::new(Reason::Other, "the daemon was not started in the background");
        return Err(why.with_hint("stop it where it runs, with Ctrl-C or SIGTERM").into());
    }
    let sentence = if stopped { "The daemon has stopped." } else { "No daemon is running." };
    output::result(context.json, &json!({ "stopped": stopped }), sentence)
}
