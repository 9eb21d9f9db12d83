//! `memhold invite`: adds a person to the team. Stdout gets only the code.

use std::time::Duration;

use memhold_client::NewMember;
use serde_json::json;

use super::agent::GrantFlags;
use crate::{Context, Result, output, parse};

/// Add a person, and print a code with which they can join once
///
/// They own the private folder agents/NAME/, and have `propose` on the root unless you grant something
/// else there. To join from a second machine, a member invites its own name.
#[derive(clap::Args)]
pub struct Args {
    name: String,
    #[command(flatten)]
    grants: GrantFlags,
    /// How long the code works [default: 7d]
    #[arg(long, value_name = "DURATION", value_parser = parse::duration)]
    ttl: Option<Duration>,
    /// Where they reach the daemon [default: where you do, or where it says that it is]
    #[arg(long, value_name = "URL", value_delimiter = ',')]
    at: Vec<String>,
}

pub async fn run(context: &Context, Args { name, grants, ttl, at }: Args) -> Result<()> {
    let member = at.into_iter().fold(NewMember::new(&name).ttl(ttl), NewMember::address);
    let invitation = context.client()?.invite(grants.add_to(member, NewMember::grant)?).await?;
    let (code, addresses) = (invitation.code(), invitation.addresses());
    output::result(
        context.json,
        &json!({"name": name, "code": code, "addresses": addresses}),
        &code,
    )?;
    let remark = format!(
        "Send this to {name} in private. `memhold join CODE` works once, and reaches {}.",
        addresses.join(", ")
    );
    output::remark(context.json, &remark);
    Ok(())
}
