//! One run: read the folder, draft proposals, check them, and file them. Nothing is accepted.

use std::collections::BTreeSet;
use std::path::PathBuf;

use jiff::civil::Date;
use memhold_client::{Client, Filed, Reason, Refusal, Result, Source};
use memhold_model::limits::{EXAMINED_SOURCES, OPEN_PROPOSALS, OPEN_PROPOSALS_PER_AGENT};
use memhold_model::markdown::one_line;
use serde::Serialize;

use crate::consolidate::{Skipped, consolidate};
use crate::draft::Draft;
use crate::gate::{Checked, Gate};
use crate::memory::Memory;
use crate::model::{Model, TokenUsage};
use crate::stale::{self, Stale};
use crate::tidy::{self, Thresholds};
use crate::waiting::Waiting;

pub struct Dream {
    pub folder: String,
    pub model: Option<Model>,
    pub goal: Option<String>,
    pub gate: Gate,
    pub thresholds: Thresholds,
    /// File nothing, and leave the sources to be read again.
    pub is_dry_run: bool,
    /// In this folder a dream remembers how far it has read. It is used only with a model.
    pub state: PathBuf,
    /// Send the model again what earlier runs have skipped.
    pub retries_skipped: bool,
    /// The run takes today to be this many days from now. An evaluation's pages are made moments before
    /// its run, and must look older than its sessions.
    pub days_ahead: u64,
}

/// What a run has to tell as it goes.
pub enum Update<'a> {
    /// The run says what it is doing, and how many steps of how many it has done.
    Progress(&'static str, u64, u64),
    Filed(&'a Filed),
    /// A dry run made this draft, which is also given as `memhold propose` would read it.
    Drafted(&'a Draft, serde_json::Value, &'a [Checked]),
    /// Something that came to nothing, and why.
    Refused(&'a str, &'a Refusal),
}

#[derive(Default, Serialize)]
pub struct Summary {
    pub pages: usize,
    pub sources: usize,
    pub findings: usize,
    /// This counts the proposals that were filed or, in a dry run, drafted.
    pub proposals: usize,
    pub duplicates: usize,
    pub refused: usize,
    /// This counts the prompts that got no usable reply.
    pub failed_calls: usize,
    #[serde(skip)]
    pub last_failure: Option<String>,
    /// Why it stopped before it was done.
    pub stopped: Option<String>,
    #[serde(flatten)]
    pub usage: TokenUsage,
    /// What this run or an earlier one has given up on.
    pub skipped: Vec<Skipped>,
    pub stale: Vec<Stale>,
    pub warnings: Vec<String>,
}

pub(crate) struct Run<'a> {
    pub dream: &'a Dream,
    pub client: &'a Client,
    pub agent: String,
    pub today: Date,
    pub memory: &'a Memory,
    pub sources: Vec<Source>,
    pub waiting: Waiting,
    /// The ids of the sources behind the drafts that are being filed.
    pub examined: BTreeSet<u64>,
    pub tell: &'a mut dyn FnMut(Update<'_>),
    pub summary: Summary,
    /// The agent has as many open proposals as it may.
    pub is_full: bool,
}

impl Run<'_> {
    pub fn refuse(&mut self, what: &str, why: &Refusal) {
        self.summary.refused += 1;
        (self.tell)(Update::Refused(what, why));
    }

    /// Spares paying a model for proposals that could not be filed.
    pub fn stop_if_full(&mut self) -> bool {
        if self.waiting.count >= OPEN_PROPOSALS_PER_AGENT && !self.dream.is_dry_run {
            let why = format!(
                "{} has {OPEN_PROPOSALS_PER_AGENT} open proposals, which is the limit",
                self.agent
            );
            (self.is_full, self.summary.stopped) = (true, Some(why));
        }
        self.is_full
    }

    pub async fn file(&mut self, draft: &Draft) -> Result<()> {
        if self.is_full {
            return Ok(());
        }
        if !self.dream.is_dry_run && self.waiting.has(self.memory, draft) {
            self.summary.duplicates += 1;
            return Ok(());
        }
        let checks = self.dream.gate.check(self.memory, draft).await?;
        if self.dream.is_dry_run {
            self.summary.proposals += 1;
            (self.tell)(Update::Drafted(draft, draft.to_input(self.memory), &checks));
            return Ok(());
        }
        let examined = self.examined.iter().rev().take(EXAMINED_SOURCES).copied();
        let mut proposal = draft.to_proposal(self.memory).examined(examined);
        for check in checks {
            proposal = proposal.check(check.name, check.passed, check.output);
        }
        match self.client.propose(proposal).await {
            Ok(filed) if filed.duplicate => self.summary.duplicates += 1,
            Ok(filed) => {
                self.summary.proposals += 1;
                self.waiting.add(self.memory, draft);
                (self.tell)(Update::Filed(&filed));
            }
            Err(why)
                if why.reason == Reason::TooLarge
                    && why.path.is_none()
                    && why.limit.is_some_and(|limit| {
                        [OPEN_PROPOSALS_PER_AGENT, OPEN_PROPOSALS].contains(&(limit as usize))
                    }) =>
            {
                (self.is_full, self.summary.stopped) = (true, Some(why.message.clone()));
            }
            Err(why) if why.stops_everything() || why.reason == Reason::Busy => return Err(why),
            Err(why) => self.refuse(&one_line(&draft.reason, 300), &why),
        }
        Ok(())
    }
}

impl Dream {
    pub async fn run(&self, client: &Client, tell: &mut dyn FnMut(Update<'_>)) -> Result<Summary> {
        tell(Update::Progress("reading pages", 0, 1));
        let memory = Memory::load(client, &self.folder).await?;
        let agent = client.status().await?.agent.name;
        let ahead = std::time::Duration::from_secs(self.days_ahead * 86_400);
        let mut run = Run {
            dream: self,
            client,
            today: jiff::ZonedDateTime::now().saturating_add(ahead).date(),
            memory: &memory,
            sources: client.sources().await?.collect().await?,
            waiting: Waiting::load(client, &memory, &agent).await?,
            agent,
            examined: BTreeSet::new(),
            tell,
            summary: Summary { pages: memory.pages.len(), ..Summary::default() },
            is_full: false,
        };
        if let Some(model) = &self.model {
            let consolidated = consolidate(&mut run, model).await;
            run.summary.usage = model.take_usage();
            consolidated?;
            run.examined.clear();
        }
        let drafts = tidy::drafts(client, &memory, self.thresholds).await?;
        for (at, draft) in drafts.iter().enumerate() {
            (run.tell)(Update::Progress("filing", at as u64, drafts.len() as u64));
            run.file(draft).await?;
        }
        run.summary.stale =
            stale::find(client, &memory, &run.sources, self.thresholds, run.today).await?;
        Ok(run.summary)
    }
}
