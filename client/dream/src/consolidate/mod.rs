//! Dreaming with a model, in two steps. `read.rs` has it read the sources for findings, a chunk
//! (`chunk.rs`) to a call. `merge.rs` has it weigh those against the pages, a batch (`batch.rs`) to a call,
//! and `change.rs` turns its answer into drafts. `progress.rs` holds what is still to do for both steps.

mod batch;
mod change;
mod chunk;
mod merge;
mod progress;
mod read;
mod schema;
mod state;

use std::time::{Duration, Instant};

use memhold_client::{Reason, Refusal, Result, Sha256};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::progress::Skipped;
use self::progress::{Progress, Setback};
use self::state::StateFolder;
use crate::dream::{Dream, Run, Update};
use crate::model::{Model, Prompt, Unanswered, failure, json_in};

/// Looking for what a server refuses in one prompt stops after this many refusals.
const REFUSALS_PER_PROMPT: usize = 24;
/// So many failures in a row are the server's or the settings' fault, and more calls would only cost more.
const FAILURES_IN_A_ROW: usize = 8;
const SAVE_INTERVAL: Duration = Duration::from_secs(2);

/// What the calls of a run share.
#[derive(Clone, Copy)]
struct Asker<'a> {
    dream: &'a Dream,
    model: &'a Model,
    state: &'a StateFolder,
    today: jiff::civil::Date,
}

impl Asker<'_> {
    fn instructions(&self, task: &str) -> String {
        let goal = self.dream.goal.iter();
        let goal =
            goal.map(|goal| format!("\nWhat this memory is for, in its keeper's words: {goal}\n"));
        format!("{task}\nToday is {}.\n{}", self.today, String::from_iter(goal))
    }

    fn room_bytes(&self, task: &str) -> usize {
        self.model.room_bytes(&self.instructions(task))
    }

    /// A reply that could be read is kept until its outcome is saved. It is found again by the `data`
    /// alone, because the `context` differs once an interrupted run has filed some of it.
    async fn ask<T: DeserializeOwned>(
        &self,
        task: &str,
        [context, data]: [&str; 2],
        schema: &Value,
    ) -> Result<T, Unanswered> {
        let (label, goal) = (self.model.label(), self.dream.goal.as_deref().unwrap_or_default());
        let key = Sha256::of_parts(&[&*label, goal, task, data].map(str::as_bytes));
        if let Some(answer) = self.state.reply(key).and_then(|reply| json_in(&reply).ok()) {
            return Ok(answer);
        }
        let (instructions, data) = (&self.instructions(task), &[context, data].concat());
        let reply = self.model.ask(Prompt { instructions, data, schema: Some(schema) }).await?;
        let answer = json_in(&reply).map_err(Unanswered::Spoiled)?;
        self.state.keep_reply(key, &reply).map_err(Unanswered::Failed)?;
        Ok(answer)
    }
}

/// Asks about something whole. If that is too long or is refused, it asks about the parts that `split`
/// gives, so that only the part at fault goes unanswered.
async fn ask_in_parts<P, T>(
    whole: P,
    ask: impl AsyncFn(&P) -> Result<T, Unanswered>,
    split: impl Fn(&P, &Unanswered) -> Vec<P>,
) -> Vec<(P, Result<T, Unanswered>)> {
    let (mut waiting, mut outcomes, mut refusals) = (vec![whole], Vec::new(), 0);
    while let Some(part) = waiting.pop() {
        let outcome = ask(&part).await;
        refusals += usize::from(matches!(outcome, Err(Unanswered::Refused(_))));
        let parts = match &outcome {
            Err(why @ Unanswered::TooLong(_)) => split(&part, why),
            Err(why @ Unanswered::Refused(_)) if refusals < REFUSALS_PER_PROMPT => {
                split(&part, why)
            }
            Err(why @ (Unanswered::Failed(_) | Unanswered::OverBudget(_))) => {
                outcomes.extend(waiting.drain(..).map(|rest| (rest, Err(why.clone()))));
                Vec::new()
            }
            _ => Vec::new(),
        };
        if parts.is_empty() {
            outcomes.push((part, outcome));
        }
        waiting.extend(parts.into_iter().rev());
    }
    outcomes
}

struct Consolidation<'a, 'r> {
    run: &'a mut Run<'r>,
    asker: Asker<'a>,
    progress: Progress,
    saved: Instant,
    failures_in_a_row: usize,
    /// Some of the model's proposals could not be filed, so the next run needs its replies.
    has_unfiled: bool,
    /// Why the run makes no more calls, and fails once it has saved what it has.
    failure: Option<Refusal>,
}

impl Consolidation<'_, '_> {
    fn has_stopped(&self) -> bool {
        self.failure.is_some() || self.run.summary.stopped.is_some()
    }

    /// Notes how the calls about one chunk or batch went, as a whole.
    fn note_outcomes<P, T>(&mut self, outcomes: &[(P, Result<T, Unanswered>)]) {
        let failures = outcomes.iter().filter_map(|(_, outcome)| outcome.as_ref().err());
        let mut last = None;
        for why in failures {
            match why {
                Unanswered::Failed(why) => drop(self.failure.get_or_insert_with(|| why.clone())),
                Unanswered::OverBudget(_) => self.run.summary.stopped = Some(why.why()),
                _ => last = Some(why.why()),
            }
        }
        if outcomes.iter().any(|(_, outcome)| outcome.is_ok()) {
            self.failures_in_a_row = 0;
        } else if let Some(why) = last {
            self.failures_in_a_row += 1;
            if self.failures_in_a_row >= FAILURES_IN_A_ROW {
                let message =
                    format!("{FAILURES_IN_A_ROW} prompts in a row failed, the last because {why}");
                self.failure.get_or_insert(failure(message));
            }
        }
    }

    /// Names what went unanswered, and gives what is to be remembered of that. A stop of the whole run is
    /// held against nothing.
    fn set_back(
        &mut self,
        what: &str,
        earlier: Option<&Setback>,
        why: &Unanswered,
        bytes: usize,
    ) -> Option<Setback> {
        if matches!(why, Unanswered::Failed(_) | Unanswered::OverBudget(_)) {
            return earlier.cloned();
        }
        let setback = Setback::after(earlier, why, bytes, self.asker.model.settings());
        let hint = match setback.is_given_up() {
            true => "later runs skip it; see --retry-skipped",
            false => "the next run tries it again",
        };
        self.run.summary.failed_calls += 1;
        self.run.summary.last_failure = Some(why.why());
        (self.run.tell)(Update::Refused(
            what,
            &Refusal::new(Reason::Other, why.why()).with_hint(hint),
        ));
        Some(setback)
    }

    fn save(&mut self) -> Result<()> {
        self.saved = Instant::now();
        if self.asker.dream.is_dry_run { Ok(()) } else { self.asker.state.save(&self.progress) }
    }

    fn save_if_due(&mut self) -> Result<()> {
        if self.saved.elapsed() < SAVE_INTERVAL { Ok(()) } else { self.save() }
    }

    async fn both_steps(&mut self) -> Result<()> {
        let budget = &self.asker.model.budget;
        // Reading leaves a third of the budget, or its findings could never be used.
        budget.allow_share(2, 3);
        self.read_sources().await?;
        budget.allow_share(1, 1);
        if self.failure.is_none() {
            self.save()?;
            let stopped = self.run.summary.stopped.take();
            self.merge_findings().await?;
            self.run.summary.stopped = self.run.summary.stopped.take().or(stopped);
        }
        self.failure.take().map_or(Ok(()), Err)
    }
}

pub(crate) async fn consolidate(run: &mut Run<'_>, model: &Model) -> Result<()> {
    let (dream, today) = (run.dream, run.today);
    let state = StateFolder::open(&dream.state)?;
    let mut progress = state.progress()?;
    progress.reconsider(|setback| dream.retries_skipped || !setback.was_under(model.settings()));
    let asker = Asker { dream, model, state: &state, today };
    let mut work = Consolidation {
        run,
        asker,
        progress,
        saved: Instant::now(),
        failures_in_a_row: 0,
        has_unfiled: false,
        failure: None,
    };
    let outcome = work.both_steps().await;
    work.save()?;
    let Consolidation { run, progress, has_unfiled, .. } = work;
    if let Some(why) = model.shortfall() {
        run.summary.warnings.push(format!("prompts were made smaller, because {why}"));
    }
    run.summary.skipped = progress.skipped();
    // The replies quote the sources, so they go as soon as nothing is left to do with them.
    if !dream.is_dry_run && !has_unfiled && !run.is_full {
        state.forget_replies()?;
    }
    outcome
}

/// Data between tags that it cannot close, since their name is made from the data itself.
pub(crate) fn wrap(tag: &str, label: &str, text: &str) -> String {
    let mark = &Sha256::of(text).to_string()[..6];
    format!("<{tag}-{mark} {label}>\n{text}\n</{tag}-{mark}>\n")
}

/// What [`wrap`] adds to a label and a text.
const WRAP_BYTES: usize = 40;
