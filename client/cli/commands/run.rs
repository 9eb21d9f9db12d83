//! `memhold run`: runs a command as an agent, with a short-lived token and for a time the paths
//! that it is given. When the command ends, the token is revoked and the paths go back.

use std::ffi::OsString;
use std::time::Duration;

use memhold_client::{
    AssignOptions, Client, GrantChanges, Handover, NewAgent, Reason, Refusal, Token,
};
use memhold_model::{AgentName, Path};
use rustix::process::Signal;

use super::agent::GrantFlags;
use crate::child::{self, Signals};
use crate::{Context, Error, Result, output, parse};

/// Run a command as the agent that --as names; needs `manage`
///
/// It adds the agent if need be, and gives the command a token that ends with the run. Signals and
/// the exit code pass through.
#[derive(clap::Args)]
pub struct Args {
    /// A page, or a folder that ends in /, that the agent owns until the command ends. It must be
    /// nobody's, yours, or the agent's already
    #[arg(long, value_name = "PATH")]
    owns: Vec<String>,
    #[command(flatten)]
    grants: GrantFlags,
    /// How long the token outlives a `run` that was killed
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = parse::duration)]
    token_ttl: Duration,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

/// A path that was lent to the agent, and whose own assignment it had.
struct Reassignment {
    path: String,
    assigned_to: Option<String>,
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let (context, name) = context.without_as();
    let name = name.ok_or_else(|| Error::usage("run needs an agent", "name it with --as NAME"))?;
    if AgentName::parse(&name)?.is_admin() || args.token_ttl < Duration::from_secs(1) {
        let message = "run cannot be as admin, or with a token of under a second";
        return Err(Error::usage(message, "see `memhold help run`"));
    }
    child::check(&args.command)?;
    let context = context.with_default_session("run");
    let client = context.long_lived_client().await?;
    let mut signals =
        Signals::catch(&[&Signals::STOPS[..], &[Signal::USR1, Signal::USR2]].concat())?;

    // Planning comes before anything is made, so that a refusal leaves nothing behind.
    let (reassignments, handovers) = plan_reassignments(&client, &name, &args.owns).await?;
    let token = ensure_agent(&client, &name, &args).await?;
    let assigned = client.assign_all(handovers).await;
    let reassignments = if assigned.is_ok() { reassignments } else { Vec::new() };
    let ended = async {
        assigned?;
        let mut command = child::command(&args.command);
        context.forward_to(&mut command)?;
        command.env("MEMHOLD_TOKEN", token.expose()).env_remove("MEMHOLD_AS");
        child::supervise(command, &mut signals, keep_alive(&client, &name, &token, args.token_ttl))
            .await
    };
    let ended = ended.await;

    // The token goes first, so that nothing that the command left running writes meanwhile.
    let revoked = client.revoke_tokens(&name, Some(&token)).await;
    let mut tidied = revoked.map(drop).or_else(already(Reason::NotFound));
    for reassignment in reassignments.iter().rev() {
        if tidied.is_ok() {
            tidied = hand_back(&client, &name, reassignment).await;
        }
    }
    let ended = ended?;
    if let Err(why) = tidied {
        if ended.code == 0 && ended.lost.is_none() {
            let hint = "the command succeeded; assign its paths back by hand";
            return Err(why.with_hint(hint).into());
        }
        let warning = format!("the run's paths were not handed back: {}", why.message);
        output::warn(context.json, &warning);
    }
    ended.into_result()
}

/// Takes a refusal that means someone else has seen to it as success.
fn already(reason: Reason) -> impl Fn(Refusal) -> std::result::Result<(), Refusal> {
    move |why| if why.reason == reason { Ok(()) } else { Err(why) }
}

async fn plan_reassignments(
    client: &Client,
    name: &str,
    paths: &[String],
) -> Result<(Vec<Reassignment>, Vec<Handover>)> {
    let me = AgentName::parse(&client.status().await?.agent.name)?;
    let agent = AgentName::parse(name)?;
    let mut paths: Vec<_> =
        paths.iter().map(|path| Path::parse(path)).collect::<std::result::Result<_, _>>()?;
    paths.sort();
    // A folder comes before what is in it, and covers it.
    paths.dedup_by(|path, earlier| earlier.covers(path));

    let mut reassignments = Vec::new();
    let mut handovers = Vec::new();
    for path in paths {
        let deciding = client.owner(path.as_str()).await?;
        let owner = deciding.as_ref().and_then(|assignment| assignment.owner.clone());
        match owner.as_deref().map(AgentName::parse).transpose()? {
            Some(owner) if owner == agent => continue,
            Some(owner) if owner != me => {
                let refusal = Refusal::new(Reason::NotOwner, format!("{path} belongs to {owner}"));
                let hint = "if another run has it, wait for that; if that run was killed, unassign the path";
                return Err(refusal.with_hint(hint).with_path(path).with_owner(Some(owner)).into());
            }
            _ => {}
        }
        let options = AssignOptions::default().expect_owner(owner.clone().unwrap_or_default());
        handovers.push(Handover::new(path.as_str(), name, options));
        let is_own = deciding
            .is_some_and(|assignment| Path::parse(&assignment.path).is_ok_and(|at| at == path));
        reassignments
            .push(Reassignment { path: path.to_string(), assigned_to: owner.filter(|_| is_own) });
    }
    Ok((reassignments, handovers))
}

/// Makes sure that the agent exists with the grants asked for, and gives it a short-lived token.
async fn ensure_agent(client: &Client, name: &str, args: &Args) -> Result<Token> {
    if let Err(why) = client.agent(name).await {
        if why.reason != Reason::NotFound {
            return Err(why.into());
        }
        let agent =
            args.grants.add_to(NewAgent::new(name).token_ttl(args.token_ttl), NewAgent::grant)?;
        match client.add_agent(agent).await {
            // Another run has just added it.
            Err(why) if why.reason == Reason::Exists && why.path.is_none() => {}
            added => return Ok(added?),
        }
    }
    if !args.grants.is_empty() {
        let changes = args.grants.add_to(GrantChanges::default(), GrantChanges::grant)?;
        client.set_grants(name, changes).await?;
    }
    Ok(client.add_token(name, Some(args.token_ttl)).await?)
}

/// Renews the token until someone ends it.
async fn keep_alive(client: &Client, name: &str, token: &Token, ttl: Duration) -> Refusal {
    loop {
        tokio::time::sleep(ttl / 3).await;
        // Other failures pass, since the command decides what to do about a daemon that is away.
        if let Err(why) = client.renew_token(name, token, ttl).await
            && matches!(why.reason, Reason::NotFound | Reason::Unauthenticated | Reason::Forbidden)
        {
            return why;
        }
    }
}

/// A path that a manager has meanwhile given to someone else stays there.
async fn hand_back(
    client: &Client,
    name: &str,
    reassignment: &Reassignment,
) -> std::result::Result<(), Refusal> {
    let handed = match &reassignment.assigned_to {
        Some(owner) => {
            let options =
                AssignOptions::default().expect_owner(name).beneath(memhold_client::Beneath::Keep);
            client.assign(&reassignment.path, owner, options).await
        }
        None => client.unassign(&reassignment.path, Some(name)).await,
    };
    handed.map(drop).or_else(already(Reason::Conflict)).or_else(already(Reason::NotFound))
}
