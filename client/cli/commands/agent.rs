//! `memhold agent`: adds agents, and manages their grants and tokens. A new token is printed once,
//! alone on stdout.

use std::time::Duration;

use memhold_client::{Agent, GrantChanges, Level, NewAgent, Token};
use memhold_model::{AgentName, files};
use serde_json::json;

use super::assign::BeneathFlags;
use crate::table::{self, Limit, Row};
use crate::{Context, Error, Result, output, parse};

/// Add agents, and manage their grants and tokens
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Add an agent and print its token. It owns agents/NAME/, and has `propose` on the root
    /// unless you grant something else there
    Add {
        name: String,
        #[command(flatten)]
        grants: GrantFlags,
        /// Make the token expire
        #[arg(long, value_name = "DURATION", value_parser = parse::duration)]
        token_ttl: Option<Duration>,
        /// Retire the agent after this long, handing what it owns to you
        #[arg(long, value_name = "DURATION", value_parser = parse::duration)]
        ttl: Option<Duration>,
        /// Do not give it agents/NAME/
        #[arg(long)]
        no_scratchpad: bool,
    },
    /// List agents, their grants, and when they were last seen
    Ls {
        /// List retired agents too
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        limit: Limit,
    },
    /// Set or remove an agent's grants; those on other folders stay
    Grant {
        name: String,
        #[command(flatten)]
        grants: GrantFlags,
        /// Remove the grant on a folder, so that a wider one decides there
        #[arg(long, value_name = "FOLDER")]
        remove: Vec<String>,
        #[command(flatten)]
        beneath: BeneathFlags,
    },
    /// Print a new token for an agent, and end its others
    Rotate {
        name: String,
        /// Make the new token expire
        #[arg(long, value_name = "DURATION", value_parser = parse::duration)]
        token_ttl: Option<Duration>,
        /// Leave its other tokens working
        #[arg(long)]
        keep_others: bool,
    },
    /// End all of an agent's tokens; its pages stay its own
    Revoke { name: String },
    /// End an agent's tokens, grants and leases, and hand what it owns to another
    Retire {
        name: String,
        /// Who gets its pages and folders
        #[arg(long, value_name = "AGENT")]
        to: String,
    },
}

#[derive(clap::Args)]
pub struct GrantFlags {
    /// Hide a folder from a wider grant
    #[arg(long, value_name = "FOLDER")]
    none: Vec<String>,
    /// Allow reading, searching and watching
    #[arg(long, value_name = "FOLDER")]
    read: Vec<String>,
    /// Let it also propose changes to the pages in this folder
    #[arg(long, value_name = "FOLDER")]
    propose: Vec<String>,
    /// Also allow creating pages that nobody owns
    #[arg(long, value_name = "FOLDER")]
    write: Vec<String>,
    /// Also allow assigning owners, breaking leases, reading the log and adding agents
    #[arg(long, value_name = "FOLDER")]
    manage: Vec<String>,
}

impl GrantFlags {
    pub fn is_empty(&self) -> bool {
        let by_level = [&self.none, &self.read, &self.propose, &self.write, &self.manage];
        by_level.iter().all(|folders| folders.is_empty())
    }

    /// Adds each grant to `target`. An empty folder is a script's unset variable, not the root.
    pub fn add_to<T>(&self, mut target: T, grant: fn(T, String, Level) -> T) -> Result<T> {
        let by_level = [
            (Level::None, &self.none),
            (Level::Read, &self.read),
            (Level::Propose, &self.propose),
            (Level::Write, &self.write),
            (Level::Manage, &self.manage),
        ];
        for (level, folders) in by_level {
            for folder in folders {
                if folder.is_empty() {
                    let message = format!("--{level} names no folder");
                    return Err(Error::usage(message, "the root is written /"));
                }
                target = grant(target, folder.clone(), level);
            }
        }
        Ok(target)
    }
}

pub fn grants(agent: &Agent) -> String {
    let grants = agent.grants.iter().map(|grant| format!("{} {}", grant.level, grant.folder));
    grants.collect::<Vec<_>>().join(", ")
}

impl Row for Agent {
    const HEADINGS: &[&str] = &[
        "NAME",
        "ADDED BY",
        "LAST SEEN",
        "EXPIRES",
        "TOKENS",
        "WORK",
        "CALLS",
        "QUEUED",
        "BUSY",
        "GRANTS",
    ];

    fn cells(&self) -> Vec<String> {
        vec![
            self.name.clone(),
            output::or_dash(self.added_by.as_ref()),
            output::or_dash(self.last_seen.map(output::local_time)),
            output::or_dash(self.expires.map(output::local_time)),
            self.tokens.to_string(),
            output::or_dash(self.load.map(|load| output::span(load.work))),
            output::or_dash(self.load.map(|load| load.calls)),
            output::or_dash(self.load.map(|load| load.queued)),
            output::or_dash(self.load.map(|load| load.busy)),
            self.retired_to
                .as_ref()
                .map_or_else(|| grants(self), |heir| format!("retired to {heir}")),
        ]
    }
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let client = context.client()?;
    match args.command {
        Command::Add { name, grants, token_ttl, ttl, no_scratchpad } => {
            let agent =
                NewAgent::new(&name).token_ttl(token_ttl).ttl(ttl).scratchpad(!no_scratchpad);
            let token = client.add_agent(grants.add_to(agent, NewAgent::grant)?).await?;
            print_token(context, &name, &token)
        }
        Command::Ls { all, limit } => {
            let agents = if all { client.all_agents().await? } else { client.agents().await? };
            table::list(context.json, agents, &limit, "No agents.").await
        }
        Command::Retire { name, to } => {
            let revision = client.retire_agent(&name, &to).await?;
            let sentence = format!(
                "{name} was retired at revision {revision}, and what it owned goes to {to}"
            );
            let fields = json!({"name": name, "to": to, "revision": revision});
            output::result(context.json, &fields, &sentence)
        }
        Command::Grant { name, grants, remove, beneath } => {
            let mut changes = GrantChanges::default().beneath(beneath.get());
            for folder in remove {
                changes = changes.remove(folder);
            }
            let revision =
                client.set_grants(&name, grants.add_to(changes, GrantChanges::grant)?).await?;
            let sentence = format!("The grants of {name} changed at revision {revision}");
            output::result(context.json, &json!({"name": name, "revision": revision}), &sentence)
        }
        Command::Rotate { name, token_ttl, keep_others: true } => {
            print_token(context, &name, &client.add_token(&name, token_ttl).await?)
        }
        Command::Rotate { name, token_ttl, keep_others: false } => {
            let token = client.rotate_token(&name, token_ttl).await?;
            let printed = print_token(context, &name, &token);
            if AgentName::parse(&name)?.is_admin() && context.uses_admin_token() {
                save_admin_token(context, &token)?;
            }
            printed
        }
        Command::Revoke { name } => {
            let revision = client.revoke_tokens(&name, None).await?;
            let sentence = format!("The tokens of {name} ended at revision {revision}");
            output::result(context.json, &json!({"name": name, "revision": revision}), &sentence)
        }
    }
}

/// Stdout gets only the token, so that it can go straight into a file or a variable.
fn print_token(context: &Context, name: &str, token: &Token) -> Result<()> {
    output::result(context.json, &json!({"name": name, "token": token.expose()}), token.expose())?;
    let usage = "Use it with MEMHOLD_TOKEN or --token-file.";
    output::remark(context.json, &format!("The token of {name} is shown only once. {usage}"));
    Ok(())
}

fn save_admin_token(context: &Context, token: &Token) -> Result<()> {
    const STAGED: &str = "admin.token.rotated";
    let data = context.data()?;
    files::write_private(&data.join(STAGED), token.expose())
        .and_then(|_| files::rename(&data, STAGED, files::ADMIN_TOKEN))
        .map_err(Error::io("save the new admin token in the data folder"))
}
