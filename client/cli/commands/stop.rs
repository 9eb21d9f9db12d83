use memhold_client::{Reason, Refusal};
use memhold_model::files;
use rustix::process::{Signal, kill_process};
use serde_json::json;

use crate::local::background;
use crate::{Context, Error, Result, output};

/// Stop the daemon that `mcp`, `hook` or `serve --detach` started in the background
#[derive(clap::Args)]
pub struct Args {}

pub async fn run(context: &Context, Args {}: Args) -> Result<()> {
    let data = context.data()?;
    let Some(pid) = background::running(&data) else {
        if files::served_address(&data).is_ok() {
            let why = Refusal::new(Reason::Other, "the daemon was not started in the background");
            return Err(why.with_hint("stop it where it runs, with Ctrl-C or SIGTERM").into());
        }
        return output::result(context.json, &json!({ "stopped": false }), "No daemon is running.");
    };
    kill_process(pid, Signal::TERM).map_err(|error| Error::io("stop the daemon")(error.into()))?;
    background::until_stopped(&data).await;
    output::result(context.json, &json!({ "stopped": true }), "The daemon has stopped.")
}
