//! `memhold demo`: has scripted agents record facts in three ways, and counts what survives. It
//! fails if memhold loses any.

mod facts;
mod fleet;
mod input;
mod sample_data;
mod shared;

use std::path::PathBuf;
use std::time::Instant;

use memhold_client::Reason;
use serde::Serialize;
use serde_json::json;

use self::fleet::Fleet;
use crate::child::Signals;
use crate::table::{Row, Table};
use crate::temporary_daemon::TemporaryDaemon;
use crate::{Context, Error, Result, output};

/// The runs that share one place take at most this many facts: they write one at a time.
const SHARED_FACTS: usize = 57;

/// See facts vanish from a shared file and survive in memhold
///
/// Scripted agents record contract facts in three ways, against a daemon of the demo's own in a
/// temporary folder. The facts are then counted by reading them back.
#[derive(clap::Args)]
pub struct Args {
    /// JSON Lines of {"contract","category","quote"} [default: 57 invented facts]
    #[arg(long, value_name = "FILE")]
    facts: Option<PathBuf>,
    /// How many agents work at once
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u8).range(1..=128))]
    agents: u8,
    /// Add a wiki, a misled session, leases and proposals, leave the daemon up, and print a link to
    /// its console
    #[arg(long)]
    keep: bool,
}

#[derive(Serialize)]
pub struct Run {
    name: &'static str,
    facts: usize,
    kept: usize,
    lost: usize,
    /// Writes that were refused, and made again.
    retries: usize,
    seconds: f64,
}

impl Run {
    fn new(
        name: &'static str,
        facts: usize,
        kept: usize,
        retries: usize,
        started: Instant,
    ) -> Self {
        let seconds = started.elapsed().as_millis() as f64 / 1000.0;
        Self { name, facts, kept, lost: facts - kept, retries, seconds }
    }
}

impl Row for Run {
    const HEADINGS: &[&str] =
        &["WRITTEN INTO", "FACTS", "KEPT", "LOST IN SILENCE", "RETRIES", "SECONDS"];

    fn cells(&self) -> Vec<String> {
        let mut cells = vec![self.name.to_owned()];
        cells.extend([self.facts, self.kept, self.lost, self.retries].map(|it| it.to_string()));
        cells.push(format!("{:.1}", self.seconds));
        cells
    }
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let facts = input::load(args.facts.as_deref())?;
    let agents = usize::from(args.agents);
    let mut signals = Signals::catch_stops()?;
    let mut daemon = if args.keep {
        TemporaryDaemon::start_to_keep().await
    } else {
        TemporaryDaemon::start(Vec::new()).await
    }?;
    let progress = output::progress(context.json, facts.len());
    progress.tick();
    let runs = async {
        let few = &facts[..facts.len().min(SHARED_FACTS)];
        let shared = [
            shared::plain_file(&daemon, few, agents).await?,
            shared::one_page(&daemon, few, agents).await?,
        ];
        let fleet = fleet::page_each(&daemon, &facts, agents, &progress).await?;
        if !args.keep {
            return Ok((shared, fleet, None));
        }
        sample_data::add(&daemon).await?;
        Ok((shared, fleet, Some(daemon.admin.console_link().await?)))
    };
    let runs = signals.interrupt(runs).await.flatten();
    progress.finish_and_clear();
    if !args.keep || runs.is_err() {
        daemon.kill().await?;
    }

    let (shared, fleet, link) = runs?;
    let data = daemon.data().to_string_lossy().into_owned();
    let runs = [&shared[0], &shared[1], &fleet.run];
    if context.json {
        let mut fields = json!(fleet);
        fields["scripted"] = json!(true);
        fields["runs"] = json!(runs);
        if let Some(link) = &link {
            (fields["url"], fields["data"]) = (json!(link), json!(data));
        }
        output::json(&fields)?;
    } else {
        print(&runs, &fleet, args.facts.is_none())?;
        if let Some(link) = link {
            let memhold = format!("memhold --data {}", shlex::try_quote(&data).unwrap_or_default());
            output::line(&format!(
                "\nThe daemon is still up. Open its console:\n  {link}\n\n\
                 For another link: {memhold} console\nTo stop it:       {memhold} stop"
            ))?;
        }
    }
    if fleet.is_sound() && shared[1].lost == 0 {
        return Ok(());
    }
    let hint = "this is a bug: please report it with the output";
    Err(Error::refused(Reason::Other, "memhold failed the demo's checks", hint))
}

fn print(runs: &[&Run], fleet: &Fleet, is_invented: bool) -> Result<()> {
    let Fleet { agents, contracts, changes, watched, watch_missed, watch_duplicates, .. } = fleet;
    let invented = if is_invented { " invented" } else { "" };
    output::line(&format!(
        "{agents} scripted agents (no model) record facts from {contracts}{invented} contracts.\n"
    ))?;
    let mut table = Table::new(false);
    runs.iter().try_for_each(|run| table.add(*run))?;
    // The checks count even if nobody reads this.
    let _ = table.flush();
    let Fleet { foreign_writes, foreign_accepted, fenced_writes, fenced_accepted, .. } = fleet;
    output::line(&format!(
        "\nIn the last run:\n  \
         A rogue made {foreign_writes} writes to others' pages: {foreign_accepted} accepted.\n  \
         An agent stalled past its lease, then made {fenced_writes} writes: {fenced_accepted} accepted.\n  \
         A watcher saw {watched} of {changes} changes: {watch_missed} missed, {watch_duplicates} twice."
    ))
}

/// Stands in for a model's turn.
async fn think() {
    tokio::time::sleep(std::time::Duration::from_millis(fastrand::u64(5..=50))).await;
}
