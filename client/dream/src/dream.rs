//! One run: read the folder, draft proposals, check them, and file them. Nothing is accepted.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use futures_util::{StreamExt, TryStreamExt, stream};
use memhold_client::{Client, Filed, Reason, Refusal, Result, Source};
use memhold_model::limits::{EXAMINED_SOURCES, OPEN_PROPOSALS, OPEN_PROPOSALS_PER_AGENT};
use memhold_model::markdown::one_line;
use serde::Serialize;

use crate::consolidate::Consolidator;
use crate::consolidate::read::{Chunks, Finding};
use crate::draft::Draft;
use crate::gate::{Checked, Gate};
use crate::memory::Memory;
use crate::model::{Model, TokenUsage, Unanswered};
use crate::state::{Progress, StateFolder};
use crate::tidy::{self, Thresholds};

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
    /// This counts the replies that were no use. The next run reads again what they were about.
    pub failed_calls: usize,
    /// Why it stopped before it was done.
    pub stopped: Option<String>,
    #[serde(flatten)]
    pub usage: TokenUsage,
}

struct Run<'a> {
    dream: &'a Dream,
    client: &'a Client,
    memory: &'a Memory,
    tell: &'a mut dyn FnMut(Update<'_>),
    summary: Summary,
    /// The agent has as many open proposals as it may.
    is_full: bool,
}

fn key(source: &Source) -> String {
    format!("{} {}", source.id, source.name)
}

impl Run<'_> {
    fn refuse(&mut self, what: &str, why: &Refusal) {
        self.summary.refused += 1;
        (self.tell)(Update::Refused(what, why));
    }

    /// `None` if the call is to be made again by the next run.
    fn answered<T>(&mut self, what: &str, answer: Result<T, Unanswered>) -> Result<Option<T>> {
        match answer {
            Ok(answer) => return Ok(Some(answer)),
            Err(Unanswered::Failed(why)) => return Err(why),
            Err(Unanswered::OverBudget(most)) => {
                self.summary.stopped = Some(format!(
                    "a call can take {most} tokens with its longest reply, and the budget has no room for that; see --reply-tokens"
                ))
            }
            Err(Unanswered::Unfinished(why)) => {
                self.summary.failed_calls += 1;
                (self.tell)(Update::Refused(what, &Refusal::new(Reason::Other, why)));
            }
        }
        Ok(None)
    }

    async fn file(&mut self, draft: &Draft, examined: &BTreeSet<u64>) -> Result<()> {
        if self.is_full {
            return Ok(());
        }
        let checks = self.dream.gate.check(self.memory, draft).await?;
        if self.dream.is_dry_run {
            self.summary.proposals += 1;
            (self.tell)(Update::Drafted(draft, draft.to_input(self.memory), &checks));
            return Ok(());
        }
        let mut proposal = draft.to_proposal(self.memory).examined(examined.iter().copied());
        for check in checks {
            proposal = proposal.check(check.name, check.passed, check.output);
        }
        match self.client.propose(proposal).await {
            Ok(filed) if filed.duplicate => self.summary.duplicates += 1,
            Ok(filed) => {
                self.summary.proposals += 1;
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

    /// Notes in `progress` how far each source was read without a gap.
    async fn read(
        &mut self,
        consolidator: &Consolidator<'_>,
        progress: &mut Progress,
    ) -> Result<(Vec<Finding>, BTreeSet<u64>)> {
        let client = self.client;
        let sources =
            client.sources().await?.collect().await?.into_iter().filter(|source| !source.purged);
        let new: Vec<_> = sources
            .map(|source| (progress.sources.get(&key(&source)).copied().unwrap_or(0), source))
            .filter(|(read, source)| *read < source.turns)
            .take(EXAMINED_SOURCES)
            .collect();
        let chunks = stream::iter(new.iter().enumerate()).then(async |(at, (first, source))| {
            let chunks = Chunks::new(client, source, *first).await?;
            Result::Ok(stream::try_unfold(chunks, move |mut chunks| async move {
                Result::Ok(
                    chunks
                        .next(consolidator.chunk_bytes())
                        .await?
                        .map(|chunk| ((at, chunk), chunks)),
                )
            }))
        });
        let answers = chunks.try_flatten().map_ok(async |(at, chunk)| {
            Result::Ok((at, chunk.next_turn, consolidator.read(&chunk).await))
        });
        let mut answers =
            std::pin::pin!(answers.try_buffered(consolidator.model.limits.concurrency));

        let mut findings = Vec::new();
        let mut examined = BTreeSet::new();
        let mut gapped = HashSet::new();
        while let Some((at, next_turn, answer)) = answers.try_next().await? {
            let source = &new[at].1;
            (self.tell)(Update::Progress("reading sources", at as u64, new.len() as u64));
            let Some((found, invented)) =
                self.answered(&format!("source {}", key(source)), answer)?
            else {
                gapped.insert(at);
                continue;
            };
            for finding in invented {
                let why = Refusal::new(
                    Reason::BadEvidence,
                    format!("its quote is not in source {}", source.id),
                );
                self.refuse(&one_line(&finding.note, 300), &why);
            }
            findings.extend(found);
            examined.insert(source.id);
            if !gapped.contains(&at) {
                progress.sources.insert(key(source), next_turn);
            }
        }
        self.summary.sources = examined.len();
        self.summary.findings = findings.len();
        Ok((findings, examined))
    }

    async fn consolidate(&mut self, model: &Model) -> Result<()> {
        let state = StateFolder::open(&self.dream.state)?;
        let memory = self.memory;
        let consolidator = Consolidator { model, state: &state, goal: self.dream.goal.as_deref() };
        let mut progress = state.progress()?;
        // Reading leaves a third of the budget, or its findings could never be used.
        model.use_share_of_budget(2, 3);
        let (findings, examined) = self.read(&consolidator, &mut progress).await?;
        model.use_share_of_budget(1, 1);

        let since = if progress.revision <= memory.revision.0 { progress.revision } else { 0 };
        let (batches, too_long) =
            consolidator.batches(self.client, memory, &findings, since).await?;
        for page in too_long {
            self.refuse(
                &page.info.path,
                &Refusal::new(Reason::TooLarge, "it does not fit in the model's context"),
            );
        }
        let answers = stream::iter(&batches).map(|batch| consolidator.merge(memory, batch));
        let mut answers = answers.buffered(model.limits.concurrency).enumerate();
        let mut drafts = Vec::new();
        let mut is_merged = true;
        while let Some((at, answer)) = answers.next().await {
            (self.tell)(Update::Progress("merging", at as u64, batches.len() as u64));
            let answer = self.answered("merging findings into pages", answer)?;
            is_merged &= answer.is_some();
            drafts.extend(answer.into_iter().flatten());
        }
        for draft in drafts {
            match draft {
                Ok(draft) => self.file(&draft, &examined).await?,
                Err((reason, why)) => self.refuse(&reason, &why),
            }
        }
        if is_merged && !self.is_full && !self.dream.is_dry_run {
            progress.revision = memory.revision.0;
            state.finish(
                &progress,
                self.summary.failed_calls == 0 && self.summary.stopped.is_none(),
            )?;
        }
        Ok(())
    }
}

impl Dream {
    pub async fn run(&self, client: &Client, tell: &mut dyn FnMut(Update<'_>)) -> Result<Summary> {
        tell(Update::Progress("reading pages", 0, 1));
        let memory = Memory::load(client, &self.folder).await?;
        let summary = Summary { pages: memory.pages.len(), ..Summary::default() };
        let mut run = Run { dream: self, client, memory: &memory, tell, summary, is_full: false };
        if let Some(model) = &self.model {
            let consolidated = run.consolidate(model).await;
            run.summary.usage = model.take_usage();
            consolidated?;
        }
        let drafts = tidy::drafts(client, &memory, self.thresholds).await?;
        for (at, draft) in drafts.iter().enumerate() {
            (run.tell)(Update::Progress("filing", at as u64, drafts.len() as u64));
            run.file(draft, &BTreeSet::new()).await?;
        }
        Ok(run.summary)
    }
}
