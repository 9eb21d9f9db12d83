//! The first step of consolidation: the model reads what is unread of the sources, and reports findings.
//! A finding counts only if its quote is really in the turns that the model was shown.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;

use futures_util::{StreamExt, stream};
use memhold_client::{Reason, Refusal, Result, TurnKind};
use memhold_model::markdown::one_line;
use memhold_model::turn::{holds, squeeze};
use serde::Deserialize;

use super::chunk::{Chunk, Chunks, Piece};
use super::progress::{Finding, Unread, is_given_up};
use super::{Asker, Consolidation, ask_in_parts, schema};
use crate::dream::Update;
use crate::model::Unanswered;

const TASK: &str = include_str!("../../prompts/read.md");
const QUOTE_BYTES: usize = 2000;
/// A turn that is refused is skipped whole, unless it is longer than this.
const SKIPPED_BYTES: usize = 8000;
/// A server that cannot take a piece of this size can take nothing.
const SHORTEST_BYTES: usize = 400;
/// When a stretch is tried again in smaller chunks, a turn of this size still stays whole.
const UNCUT_BYTES: usize = 2000;

#[derive(Deserialize)]
struct Answer {
    findings: Vec<Reported>,
}

#[derive(Deserialize)]
struct Reported {
    #[serde(default)]
    kind: String,
    note: String,
    quote: String,
}

type Outcomes = Vec<(Chunk, Result<Vec<Reported>, Unanswered>)>;

fn witness(piece: &Piece) -> String {
    match piece.kind {
        TurnKind::User => "a person".into(),
        TurnKind::Document => "a document".into(),
        TurnKind::Result if piece.tool.is_empty() => "a tool's result".into(),
        TurnKind::Result => format!("a tool's result ({})", piece.tool),
        _ => "the agent itself".into(),
    }
}

/// Looks for the quote in the pieces, each of which comes with its squeezed text.
fn placed(reported: &Reported, stretch: &Unread, pieces: &[(&Piece, String)]) -> Option<Finding> {
    let quote =
        Some(squeeze(&reported.quote)).filter(|quote| (1..=QUOTE_BYTES).contains(&quote.len()))?;
    let holders = pieces.iter().filter(|(_, text)| holds(text, &quote)).map(|(piece, _)| *piece);
    let holders = Vec::from_iter(holders);
    let mut witnesses = Vec::from_iter(holders.iter().map(|piece| witness(piece)));
    witnesses.sort();
    witnesses.dedup();
    Some(Finding {
        date: holders.last()?.date.clone(),
        kind: one_line(&reported.kind, 20),
        note: one_line(&reported.note, 600),
        quote: reported.quote.clone(),
        source: stretch.source,
        name: stretch.name.clone(),
        witness: one_line(&witnesses.join(" and "), 200),
        setback: None,
    })
}

impl Asker<'_> {
    async fn read(self, chunk: Chunk) -> Outcomes {
        let ask = async |chunk: &Chunk| {
            if chunk.pieces.is_empty() {
                return Ok(Vec::new());
            }
            let data = chunk.show();
            let schema = schema::findings(data.len(), self.model.limits.reply_tokens);
            Ok(self.ask::<Answer>(TASK, ["", &data], &schema).await?.findings)
        };
        let split = |chunk: &Chunk, why: &Unanswered| match why {
            Unanswered::Refused(_) => chunk.halves(SKIPPED_BYTES),
            _ => chunk.halves(SHORTEST_BYTES),
        };
        ask_in_parts(chunk, ask, split).await
    }

    async fn next_chunk(self, chunks: &mut Chunks<'_>) -> Result<Chunk, (Unread, Refusal)> {
        let room = self.room_bytes(TASK);
        let aim = chunks.rest.setback.as_ref().map_or(room, |setback| room.min(setback.bytes / 4));
        let next = chunks.next(aim, aim.max(UNCUT_BYTES).min(room)).await;
        next.map_err(|why| {
            let rest = chunks.rest.clone();
            chunks.rest.from = rest.to;
            (rest, why)
        })
    }
}

impl Consolidation<'_, '_> {
    fn take_findings(&mut self, chunk: &Chunk, reported: &[Reported]) {
        let pieces = Vec::from_iter(chunk.pieces.iter().map(|piece| (piece, squeeze(&piece.text))));
        let mut quotes = HashSet::new();
        for one in reported.iter().filter(|it| quotes.insert((&it.quote, &it.note))) {
            if let Some(finding) = placed(one, &chunk.stretch, &pieces) {
                self.run.summary.findings += 1;
                self.progress.findings.push(finding);
            } else {
                let Unread { source, name, .. } = &chunk.stretch;
                let message = format!("its quote is not in source {source} {name}");
                self.run
                    .refuse(&one_line(&one.note, 300), &Refusal::new(Reason::BadEvidence, message));
            }
        }
        self.run.examined.insert(chunk.stretch.source);
        self.run.summary.sources = self.run.examined.len();
    }

    /// Takes a chunk's stretch off the start of the one at `at`, and lists again what was not answered.
    fn note_read(&mut self, at: usize, outcomes: Outcomes) {
        if outcomes.iter().any(|(chunk, _)| !chunk.pieces.is_empty()) {
            self.note_outcomes(&outcomes);
        }
        for (chunk, outcome) in outcomes {
            let rest = &mut self.progress.unread[at];
            rest.from = rest.from.max(chunk.stretch.to);
            match outcome {
                Ok(reported) => self.take_findings(&chunk, &reported),
                Err(why) => {
                    let (bytes, stretch) = (chunk.show().len(), chunk.stretch);
                    let setback =
                        self.set_back(&stretch.describe(), stretch.setback.as_ref(), &why, bytes);
                    self.progress.unread.push(Unread { setback, ..stretch });
                }
            }
        }
    }

    pub(super) async fn read_sources(&mut self) -> Result<()> {
        let (asker, client) = (self.asker, self.run.client);
        self.progress.note_sources(&self.run.sources);
        self.progress.unread.retain(|it| it.from < it.to);
        // What has failed before goes last, so that it cannot keep the rest waiting night after night.
        self.progress.unread.sort_by_key(|it| it.setback.as_ref().map(|it| it.paid_tries));
        let due = self.progress.unread.iter().take_while(|it| !is_given_up(&it.setback));
        let due = Vec::from_iter(due.cloned());
        let count = due.len() as u64;

        let (met, has_stopped) = (RefCell::default(), Cell::new(false));
        let chunks = stream::iter(due).enumerate().flat_map(|(at, stretch)| {
            let has_stopped = &has_stopped;
            stream::unfold(Chunks::new(client, stretch, &met), move |mut chunks| async move {
                if chunks.is_done() || has_stopped.get() {
                    return None;
                }
                Some(((at, asker.next_chunk(&mut chunks).await), chunks))
            })
        });
        let answers = chunks.map(async |(at, chunk)| match chunk {
            Ok(chunk) => (at, Ok(asker.read(chunk).await)),
            Err(unreadable) => (at, Err(unreadable)),
        });
        let mut answers = std::pin::pin!(answers.buffered(asker.model.limits.concurrency));
        // The calls in flight are still taken after a stop, since they are paid for.
        while let Some((at, answer)) = answers.next().await {
            (self.run.tell)(Update::Progress("reading sources", at as u64, count));
            match answer {
                Ok(outcomes) => self.note_read(at, outcomes),
                Err((_, why)) if why.stops_everything() => drop(self.failure.get_or_insert(why)),
                Err((rest, why)) => {
                    let why = Unanswered::Unavailable(why.message.clone());
                    let setback =
                        self.set_back(&rest.describe(), rest.setback.as_ref(), &why, usize::MAX);
                    self.progress.unread[at].setback = setback;
                }
            }
            has_stopped.set(self.has_stopped());
            self.save_if_due()?;
        }
        self.progress.unread.retain(|it| it.from < it.to);
        Ok(())
    }
}
