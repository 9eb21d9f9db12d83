//! The first step of consolidation: the model reads the turns of sources for findings. A finding
//! counts only if its quote is really in those turns.

use std::collections::HashSet;

use memhold_client::{Client, Listing, Result, Source, SourceTurn, TurnKind};
use memhold_model::markdown::{cut, one_line};
use memhold_model::turn::recall::Recall;
use memhold_model::turn::{holds, squeeze};
use serde::Deserialize;

use super::{Consolidator, wrap};
use crate::model::Unanswered;

const PROMPT: &str = include_str!("../../prompts/read.md");
/// Of a longer tool call or result, the model is shown the start and the end.
const TOOL_BYTES: usize = 4000;

#[derive(Deserialize)]
struct Answer {
    findings: Vec<Finding>,
}

#[derive(Clone, Deserialize)]
pub struct Finding {
    #[serde(default)]
    pub kind: String,
    pub note: String,
    pub quote: String,
    /// The rest is filled in from where the quote is found.
    #[serde(skip)]
    pub source: u64,
    #[serde(skip)]
    pub origin: String,
}

/// As many turns as one call takes.
pub struct Chunk {
    pub source: u64,
    /// Each turn comes with a label that says whose words it holds, and when.
    turns: Vec<(String, String)>,
    /// The turns before this one have been given out whole.
    pub next_turn: u64,
}

/// Cuts one source's new turns into chunks, leaving out what the session read back from memory.
pub struct Chunks {
    listing: Listing<SourceTurn>,
    source: u64,
    first: u64,
    recall: Recall,
    /// A turn's number, its label, and the text that no chunk has taken yet.
    rest: Option<(u64, String, String)>,
    next_turn: u64,
    /// The `next_turn` of the last chunk that reached the end.
    told: u64,
}

impl Chunks {
    /// The source is read from its start even if `first` is later, since a new result can answer an
    /// old call.
    pub async fn new(client: &Client, source: &Source, first: u64) -> Result<Self> {
        let listing = client.turns(&source.id.to_string(), 0).await?;
        Ok(Self {
            listing,
            source: source.id,
            first,
            recall: Recall::default(),
            rest: None,
            next_turn: first,
            told: first,
        })
    }

    async fn next_text(&mut self) -> Result<Option<(u64, String, String)>> {
        while let Some(SourceTurn { number, turn, .. }) = self.listing.next().await? {
            self.next_turn = number + 1;
            if self.recall.is_memory(&turn) || number < self.first {
                continue;
            }
            let mut text = turn.text;
            let is_tool = matches!(turn.kind, TurnKind::Call | TurnKind::Result);
            if is_tool && text.len() > TOOL_BYTES {
                text = format!(
                    "{}\n[…]\n{}",
                    cut(&text, TOOL_BYTES / 2),
                    &text[cut(&text, text.len() - TOOL_BYTES / 2).len()..]
                );
            }
            return Ok(Some((
                number,
                one_line(&format!("{} {} {}", turn.kind, turn.tool, cut(&turn.time, 10)), 100),
                text,
            )));
        }
        Ok(None)
    }

    pub async fn next(&mut self, mut room: usize) -> Result<Option<Chunk>> {
        let mut turns = Vec::new();
        while let Some((number, label, mut text)) = match self.rest.take() {
            None => self.next_text().await?,
            rest => rest,
        } {
            let fits = room.saturating_sub(label.len() + 40);
            if text.len() > fits {
                // A turn is cut, at a line if it has one, only if it is too long for any chunk.
                let start = if turns.is_empty() { cut(&text, fits) } else { "" };
                let rest = text.split_off(start.rfind('\n').map_or(start.len(), |at| at + 1));
                if !text.is_empty() {
                    turns.push((label.clone(), text));
                }
                self.rest = Some((number, label, rest));
                return Ok(Some(Chunk { source: self.source, turns, next_turn: number }));
            }
            room = fits - text.len();
            turns.push((label, text));
        }
        // Even a chunk without turns says how far the source has been read.
        let is_news = std::mem::replace(&mut self.told, self.next_turn) < self.next_turn;
        Ok((is_news || !turns.is_empty()).then_some(Chunk {
            source: self.source,
            turns,
            next_turn: self.next_turn,
        }))
    }
}

impl Consolidator<'_> {
    pub fn chunk_bytes(&self) -> usize {
        self.model.room_bytes(&self.instructions(PROMPT))
    }

    /// The findings whose quotes are in the chunk, and those whose quotes are not.
    pub async fn read(&self, chunk: &Chunk) -> Result<(Vec<Finding>, Vec<Finding>), Unanswered> {
        if chunk.turns.is_empty() {
            return Ok(Default::default());
        }
        let data: String =
            chunk.turns.iter().map(|(label, text)| wrap("turn", label, text)).collect();
        let Answer { findings } = self.ask(&self.instructions(PROMPT), &data).await?;
        let squeezed: Vec<_> =
            chunk.turns.iter().map(|(label, text)| (label, squeeze(text))).collect();
        let placed = findings.into_iter().map(|finding| {
            let quote = squeeze(&finding.quote);
            let is_fit = (1..=2000).contains(&quote.len());
            let holders = squeezed.iter().filter(|(_, text)| is_fit && holds(text, &quote));
            // The model is told all whose words it is, by the first turn of each kind.
            let mut kinds = HashSet::new();
            let labels = holders.map(|(label, _)| label.as_str());
            let origins: Vec<_> =
                labels.filter(|label| kinds.insert(label.split(' ').next())).collect();
            Finding { source: chunk.source, origin: origins.join(" and "), ..finding }
        });
        Ok(placed.partition(|finding| !finding.origin.is_empty()))
    }
}
