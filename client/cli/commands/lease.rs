//! `memhold lease`: takes, renews, ends and lists leases, and runs a command under one. `pool`
//! shares its flags.

use std::ffi::OsString;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use memhold_client::{Fence, Lease, LeaseOptions};

use crate::change::{FENCE_VARIABLE, PATH_VARIABLE, inherited_fence};
use crate::child::{self, Signals};
use crate::output::{self, or_dash, span};
use crate::table::{self, Limit, Row};
use crate::{Context, Error, Result, parse};

/// Hold a page for a read-think-write that takes time
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Take the lease on a page that you own, and print its fence
    Acquire {
        path: String,
        #[command(flatten)]
        terms: TermFlags,
        /// Makes it safe to run the same command again: it takes effect once
        #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
        request_id: Option<String>,
    },
    /// Start your lease's time to live again
    Renew(Held),
    /// End your lease
    Release(Held),
    /// End anyone's lease; needs `manage`
    Break {
        path: String,
        /// Only if the lease still has this fence
        #[arg(long, value_name = "N")]
        fence: Option<Fence>,
        /// Why, for the log
        #[arg(
            short,
            long,
            default_value = "",
            hide_default_value = true,
            allow_hyphen_values = true
        )]
        message: String,
    },
    /// List the live leases below a folder
    Ls {
        #[arg(default_value = "/")]
        folder: String,
        #[command(flatten)]
        limit: Limit,
    },
    /// Run a command under a lease, renewing it meanwhile, and stop the command if it is lost
    ///
    /// The command gets MEMHOLD_PATH and MEMHOLD_FENCE, and `memhold` inside it presents the fence
    /// by itself. The exit code is the command's.
    Run {
        path: String,
        #[command(flatten)]
        terms: TermFlags,
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
}

#[derive(clap::Args)]
pub struct Held {
    pub path: String,
    /// The lease's fence
    #[arg(long, value_name = "N")]
    fence: Option<Fence>,
}

impl Held {
    pub fn fence(&self) -> Result<Fence> {
        let missing = || {
            let hint = "give it as --fence; `memhold lease ls` shows it";
            Error::usage("the lease's fence is missing", hint)
        };
        self.fence.or_else(|| inherited_fence(&self.path)).ok_or_else(missing)
    }
}

#[derive(clap::Args)]
pub struct TermFlags {
    /// How long the lease lives without a renewal [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = parse::duration)]
    ttl: Option<Duration>,
    /// A longest hold that no renewal extends
    #[arg(long, value_name = "DURATION", value_parser = parse::duration)]
    max_hold: Option<Duration>,
    /// Wait this long for the lease or, in a pool, for work; first come first served
    #[arg(long, value_name = "DURATION", value_parser = parse::duration)]
    wait: Option<Duration>,
}

impl TermFlags {
    pub fn get(&self) -> LeaseOptions {
        LeaseOptions::default()
            .ttl(self.ttl)
            .max_hold(self.max_hold)
            .wait(self.wait.unwrap_or_default())
    }

    pub fn with_request_id(&self, id: Option<String>) -> LeaseOptions {
        match id {
            Some(id) => self.get().request_id(id),
            None => self.get(),
        }
    }
}

impl Row for Lease {
    const HEADINGS: &[&str] =
        &["PATH", "FENCE", "AGENT", "SESSION", "SINCE", "LEFT", "TTL", "MAX HOLD", "WAITERS"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.path.clone(),
            self.fence.to_string(),
            self.agent.clone(),
            or_dash(self.session.as_ref()),
            output::local_time(self.granted),
            span(self.time_left),
            span(self.ttl),
            or_dash(self.max_hold.map(span)),
            describe_waiters(self),
        ]
    }
}

/// Counts a lease's waiters, and names the one that is next.
fn describe_waiters(lease: &Lease) -> String {
    let Some(first) = lease.waiting.first() else { return lease.waiters.to_string() };
    let session = first.session.as_ref().map(|session| format!(" in {session}"));
    let (agent, since) = (&first.agent, output::local_time(first.since));
    format!("{}, first {agent}{} since {since}", lease.waiters, session.unwrap_or_default())
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let client = context.client()?;
    let (lease, verb) = match args.command {
        Command::Acquire { path, terms, request_id } => {
            let options = terms.with_request_id(request_id);
            let lease = client.acquire_lease(&path, options).await?;
            output::remark(context.json, &describe("Acquired", &lease));
            // Stdout gets only the fence, so that it can go straight into a variable.
            return output::result(context.json, &lease, &lease.fence.to_string());
        }
        Command::Renew(held) => (client.renew_lease(&held.path, held.fence()?).await?, "Renewed"),
        Command::Release(held) => {
            (client.release_lease(&held.path, held.fence()?).await?, "Released")
        }
        Command::Break { path, fence, message } => {
            (client.break_lease(&path, fence, &message).await?, "Broke")
        }
        Command::Ls { folder, limit } => {
            let if_empty = format!("No live leases in the folder {folder}");
            return table::list(context.json, client.leases(&folder).await?, &limit, &if_empty)
                .await;
        }
        Command::Run { path, terms, command } => {
            return hold(context, &path, terms.get(), &command).await;
        }
    };
    output::result(context.json, &lease, &describe(verb, &lease))
}

fn describe(verb: &str, lease: &Lease) -> String {
    let Lease { agent, path, fence, time_left, .. } = lease;
    let text = format!("{verb} the lease of {agent} on {path}: fence {fence}");
    if time_left.is_zero() { text } else { format!("{text}, {} left", span(*time_left)) }
}

/// A command that is the same caller as this one, and knows the lease.
pub fn command_under(
    context: &Context,
    lease: &Lease,
    words: &[OsString],
) -> Result<tokio::process::Command> {
    let mut command = child::command(words);
    context.forward_to(&mut command)?;
    command.env(PATH_VARIABLE, &lease.path).env(FENCE_VARIABLE, lease.fence.to_string());
    Ok(command)
}

async fn hold(
    context: &Context,
    path: &str,
    options: LeaseOptions,
    words: &[OsString],
) -> Result<()> {
    child::check(words)?;
    let guard = context.long_lived_client().await?.lease(path, options).await?;
    let command = command_under(context, guard.lease(), words)?;
    let ended = child::supervise(command, &mut Signals::catch_stops()?, guard.lost()).await;
    // The command's writes were each fenced, so its exit code stands even if the lease has just ended.
    if !guard.is_lost()
        && let Err(why) = guard.release().await
    {
        output::remark(context.json, &format!("The lease was not released: {}", why.message));
    }
    ended?.into_result()
}
