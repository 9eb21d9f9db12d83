//! `memhold pool`: offers, claims and lists work. The loop of `pool work` is in `pool_work`.

use std::ffi::OsString;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use indicatif::{ProgressBar, ProgressStyle};
use memhold_client::{Client, OfferOptions, Work, WorkCounts, WorkState};
use memhold_model::limits;
use serde_json::json;

use super::lease::{Held, TermFlags};
use crate::output::{self, or_dash};
use crate::table::{self, Limit, Row};
use crate::{Context, Result, path_lists};

const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Hand pages to workers that may die or hang
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Offer pages as work, whether or not they exist; needs `manage`
    ///
    /// A path that is waiting or held stays as it is. A failed one gets more attempts, and a done
    /// one starts afresh.
    Offer {
        #[command(flatten)]
        paths: Paths,
        /// How many attempts each path gets before it is marked failed [default: 3]
        #[arg(long, value_name = "N")]
        max_attempts: Option<NonZeroU32>,
        /// Leave done and failed paths as they are too, so that it is safe to run again
        #[arg(long)]
        only_new: bool,
    },
    /// Take the next path in a folder: become its owner and hold its lease
    ///
    /// Prints the fence, the attempt and the path, separated by tabs.
    Claim {
        folder: String,
        #[command(flatten)]
        terms: TermFlags,
        /// Makes it safe to run the same command again: it takes effect once
        #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
        request_id: Option<String>,
    },
    /// Mark claimed work as done; the page goes to the manager who offered it
    Done(Held),
    /// Take paths out of the pool; needs `manage`
    Withdraw(Paths),
    /// List what is waiting, held, done and failed
    Ls {
        #[arg(default_value = "/")]
        folder: String,
        /// Only work in this state: waiting, held, done or failed
        #[arg(long, value_parser = state)]
        state: Option<WorkState>,
        /// Print only how many are in each state
        #[arg(long, conflicts_with_all = ["state", "limit"])]
        count: bool,
        /// First wait until nothing is waiting or held
        #[arg(long)]
        until_finished: bool,
        #[command(flatten)]
        limit: Limit,
    },
    /// Claim paths and run a command on each, until nothing is waiting or held
    ///
    /// The command gets MEMHOLD_PATH, MEMHOLD_FENCE, MEMHOLD_ATTEMPT and MEMHOLD_OFFERED_REVISION, and
    /// `memhold` inside it presents the fence by itself. Exit 0 marks the work done, and any other
    /// gives it back. If the lease is lost, the command is stopped. With --wait, a worker that
    /// finds nothing waiting or held waits that long for an offer.
    Work {
        folder: String,
        #[command(flatten)]
        terms: TermFlags,
        /// Before a second or later attempt, put the page back as it was when it was offered
        #[arg(long)]
        clean: bool,
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
}

#[derive(clap::Args)]
#[group(id = "any_paths", required = true, multiple = true)]
struct Paths {
    #[arg(value_name = "PATH")]
    paths: Vec<String>,
    /// A file with a path on each line, or JSON Lines with a "path"; - for stdin
    #[arg(long)]
    file: Option<PathBuf>,
}

impl Paths {
    fn read(mut self) -> Result<Vec<String>> {
        if let Some(file) = &self.file {
            self.paths.extend(path_lists::paths(file)?);
        }
        for path in &self.paths {
            let hint = "name each page; `pool ls FOLDER --json` prints a list that --file reads";
            memhold_model::Path::parse_page(path).map_err(|why| why.with_hint(hint))?;
        }
        Ok(self.paths)
    }
}

fn state(word: &str) -> std::result::Result<WorkState, &'static str> {
    WorkState::from_word(word).ok_or("the states are waiting, held, done and failed")
}

impl Row for Work {
    const HEADINGS: &[&str] = &["PATH", "STATE", "ATTEMPT", "LAST WORKER", "SESSION", "ENDED"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.path.clone(),
            self.state.to_string(),
            format!("{} of {}", self.attempt, self.max_attempts),
            or_dash(self.worker.as_ref()),
            or_dash(self.session.as_ref()),
            or_dash(self.lease_end),
        ]
    }
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let client = context.client()?;
    match args.command {
        Command::Offer { paths, max_attempts, only_new } => {
            let mut options = OfferOptions::default().only_new(only_new);
            if let Some(attempts) = max_attempts {
                options = options.max_attempts(attempts);
            }
            let offer = async |paths: &[String]| client.offer(paths, options.clone()).await;
            let work =
                table::in_parts(context.json, &paths.read()?, limits::BULK_PATHS, offer).await?;
            let waiting = work.iter().filter(|work| work.state == WorkState::Waiting).count();
            let paths = output::counted(work.len(), "path");
            output::sentence(context.json, &format!("Of {paths}, {waiting} now waiting"))
        }
        Command::Withdraw(paths) => {
            let withdraw = async |paths: &[String]| client.withdraw(paths).await;
            let work =
                table::in_parts(context.json, &paths.read()?, limits::BULK_PATHS, withdraw).await?;
            let paths = output::counted(work.len(), "path");
            output::sentence(context.json, &format!("{paths} withdrawn"))
        }
        Command::Claim { folder, terms, request_id } => {
            let options = terms.with_request_id(request_id);
            let (work, lease) = client.claim(&folder, options).await?;
            if context.json {
                let mut fields = json!(work);
                fields["ttl_ms"] = json!(lease.ttl.as_millis() as u64);
                return output::json(&fields);
            }
            let path = output::inline(&work.path);
            output::exact(&format!("{}\t{}\t{path}\n", lease.fence, work.attempt))
        }
        Command::Done(held) => {
            let work = client.mark_done(&held.path, held.fence()?).await?;
            let sentence = format!("{} is done, on attempt {}", work.path, work.attempt);
            output::result(context.json, &work, &sentence)
        }
        Command::Ls { folder, state, count, until_finished, limit } => {
            let counts = if until_finished {
                finished(&context.long_lived_client().await?, &folder, context.json).await?
            } else {
                client.count_work(&folder).await?
            };
            if count {
                return output::result(context.json, &counts, &describe(&counts));
            }
            let if_empty = format!("No such work in {folder}");
            table::list(context.json, client.work(&folder, state).await?, &limit, &if_empty)
                .await?;
            if !context.json && counts != WorkCounts::default() {
                output::note(&describe(&counts));
            }
            Ok(())
        }
        Command::Work { folder, terms, clean, command } => {
            super::pool_work::run(context, &folder, terms.get(), clean, &command).await
        }
    }
}

fn describe(counts: &WorkCounts) -> String {
    let WorkCounts { waiting, held, done, failed, .. } = counts;
    format!("{waiting} waiting, {held} held, {done} done, {failed} failed")
}

async fn finished(client: &Client, folder: &str, is_quiet: bool) -> Result<WorkCounts> {
    let progress = if is_quiet { ProgressBar::hidden() } else { ProgressBar::no_length() };
    if let Ok(style) = ProgressStyle::with_template("{wide_bar} {msg}") {
        progress.set_style(style);
    }
    loop {
        let counts = client.count_work(folder).await?;
        if counts.is_finished() {
            progress.finish_and_clear();
            return Ok(counts);
        }
        progress.set_length(counts.waiting + counts.held + counts.done + counts.failed);
        progress.set_position(counts.done + counts.failed);
        progress.set_message(describe(&counts));
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
