//! `memhold agent`: adds agents, and manages their grants and tokens. A new token is printed once,
//! alone on stdout.

use std::time::Duration;

use memhold_client::{Agent, Grant, GrantChanges, Level, NewAgent, Token};
use memhold_model::{AgentName, Path, files};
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
    Retire(super::retire::Args),
    /// For admin: put another agent in the place of the one that added an agent
    Adopt {
        name: String,
        /// Its new parent, whose rights bound its own from now on
        #[arg(long, value_name = "AGENT")]
        by: String,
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

fn listed(grants: &[Grant]) -> String {
    let grants = grants.iter().map(|grant| format!("{} {}", grant.level, grant.folder));
    grants.collect::<Vec<_>>().join(", ")
}

/// Lists the rights that are in effect.
pub fn rights(agent: &Agent) -> String {
    listed(&agent.rights)
}

/// Returns the level of the nearest of some grants, which are in the order of their folders.
fn level_in(grants: &[Grant], folder: &str) -> Option<Level> {
    let folder = Path::parse_folder(folder).ok()?;
    let covers =
        |right: &&Grant| Path::parse_folder(&right.folder).is_ok_and(|it| it.covers(&folder));
    grants.iter().rfind(covers).map(|right| right.level)
}

/// Lists an agent's grants, and what they come to if that is less.
pub fn grants(agent: &Agent) -> String {
    let mut folders = agent.grants.iter().chain(&agent.rights).map(|grant| &grant.folder);
    if agent.rights.is_empty()
        || folders.all(|it| level_in(&agent.grants, it) == level_in(&agent.rights, it))
    {
        return listed(&agent.grants);
    }
    format!("{}; in effect: {}", listed(&agent.grants), rights(agent))
}

/// Says which of some grants give an agent less than they name.
fn without_effect(agent: &Agent, asked: &[(String, Level)]) -> Vec<String> {
    let (name, parent) = (&agent.name, agent.added_by.as_deref().unwrap_or_default());
    let warning = |(folder, level): &(String, Level)| {
        let has = level_in(&agent.rights, folder).filter(|has| has < level)?;
        Some(format!(
            "{name} has {has} on {folder}, and not {level}. Either the folder is another's private one, or its parent \
             {parent} has no more there; admin can give it another parent with `memhold agent adopt`."
        ))
    };
    asked.iter().filter_map(warning).collect()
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
        Command::Retire(args) => super::retire::run(context, &client, args).await,
        Command::Adopt { name, by } => {
            let revision = client.adopt_agent(&name, &by).await?;
            let agent = client.agent(&name).await?;
            let sentence =
                format!("{by} is the parent of {name}, which now has {}", rights(&agent));
            let fields =
                json!({"name": name, "parent": by, "rights": agent.rights, "revision": revision});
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
            let asked = grants.add_to(Vec::new(), |mut asked, folder, level| {
                asked.push((folder, level));
                asked
            })?;
            // The grants are set, so a failure to read them back must not look like a refusal.
            let agent = client.agent(&name).await.ok();
            let warnings = agent.map(|agent| without_effect(&agent, &asked)).unwrap_or_default();
            let fields = json!({"name": name, "revision": revision, "warnings": warnings});
            output::result(context.json, &fields, &sentence)?;
            for warning in warnings {
                output::remark(context.json, &format!("warning: {warning}"));
            }
            Ok(())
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
