//! Checking that quotes are really in their sources.

use std::collections::{BTreeMap, HashSet};

use memhold_core::Result;
use memhold_core::proposal::Citation;
use memhold_core::source::Source;
use memhold_model::markdown::cut;
use memhold_model::recall::Recall;
use memhold_model::turn::{TurnKind, holds, squeeze};
use memhold_model::{Path, Reason, Refusal, Revision, fold, limits};

use super::View;

/// An agent's words that share a run of this many with memory that it has read are an echo of it.
const ECHO_WORDS: usize = 4;

pub struct Quote {
    /// Its id or name.
    pub source: String,
    pub text: String,
}

pub struct Support {
    /// One for each quote.
    pub citations: Vec<Citation>,
    pub supporting: u32,
    pub examined: u32,
}

fn words(text: &str) -> Vec<String> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(fold).collect()
}

/// The search for one quote.
struct Sought {
    squeezed: String,
    words: Vec<String>,
    /// Memory that is like it has been read.
    has_echo: bool,
    was_only_memory: bool,
    found: Option<Citation>,
}

impl View {
    fn seek(&self, source: Revision, sought: &mut [&mut Sought], pages: &[Path]) -> Result<()> {
        let mut recall = Recall::of_pages(pages.iter().map(|page| page.key().to_owned()).collect());
        // The end of the turn before, since a quote can span two that are one text.
        let mut tail = String::new();
        for numbered in self.turns_from(source, 0)? {
            let numbered = numbered?;
            let (turn, is_memory) = (&numbered.turn, recall.is_memory(&numbered.turn));
            let text = if turn.continues { tail + &turn.text } else { turn.text.clone() };
            tail = text[cut(&text, text.len().saturating_sub(4 * limits::QUOTE_BYTES)).len()..]
                .to_owned();
            let squeezed = squeeze(&text);
            let recalled =
                if is_memory && turn.kind != TurnKind::Call { words(&text) } else { Vec::new() };
            let runs: HashSet<_> = recalled.windows(ECHO_WORDS).collect();
            for sought in sought.iter_mut().filter(|sought| sought.found.is_none()) {
                let is_here = holds(&squeezed, &sought.squeezed);
                sought.has_echo |= !recalled.is_empty()
                    && (is_here || sought.words.windows(ECHO_WORDS).any(|run| runs.contains(run)));
                let is_witness =
                    matches!(turn.kind, TurnKind::User | TurnKind::Result | TurnKind::Document);
                if is_here && (is_memory || (sought.has_echo && !is_witness)) {
                    sought.was_only_memory = true;
                } else if is_here {
                    let (turn, kind) = (numbered.number, turn.kind);
                    sought.found = Some(Citation { source, turn, kind, also: Vec::new() });
                }
            }
            if sought.iter().all(|sought| sought.found.is_some()) {
                break;
            }
        }
        Ok(())
    }

    /// Finds each quote, and counts the sessions that they come from, among those and the `examined`.
    /// `pages` are the pages that the quotes are meant to support.
    pub fn support(
        &self,
        quotes: &[Quote],
        examined: &[Revision],
        pages: &[Path],
    ) -> Result<Support> {
        limits::check("the request", quotes.len(), limits::QUOTES, "quotes")?;
        limits::check("the request", examined.len(), limits::EXAMINED_SOURCES, "examined sources")?;
        let bad = |at: usize, flaw: String| {
            let which =
                if quotes.len() == 1 { "the quote".into() } else { format!("quote {}", at + 1) };
            let refusal = Refusal::new(Reason::BadEvidence, format!("{which} {flaw}"));
            pages.iter().take(1).fold(refusal, Refusal::with_path)
        };
        let mut sought = Vec::new();
        for (at, quote) in quotes.iter().enumerate() {
            limits::check("a quote", quote.text.len(), limits::QUOTE_BYTES, "bytes")?;
            let source = self.find_source(&quote.source).map_err(|why| match why.reason {
                Reason::NotFound => {
                    bad(at, format!("has no source: {}", why.message)).with_hint(&why.hint)
                }
                _ => why,
            })?;
            let (squeezed, words) = (squeeze(&quote.text), words(&quote.text));
            if squeezed.is_empty() {
                return Err(bad(at, "is empty".into()));
            }
            sought.push((
                source,
                Sought { squeezed, words, has_echo: false, was_only_memory: false, found: None },
            ));
        }
        let mut by_source: BTreeMap<_, Vec<_>> = BTreeMap::new();
        sought
            .iter_mut()
            .for_each(|(source, sought)| by_source.entry(source.id).or_default().push(sought));
        by_source
            .into_iter()
            .try_for_each(|(source, mut sought)| self.seek(source, &mut sought, pages))?;

        let session = |source: &Source| match source.session.is_empty() {
            true => (String::new(), source.id),
            false => (source.session.clone(), Revision(0)),
        };
        let mut sessions: HashSet<_> = sought.iter().map(|(source, _)| session(source)).collect();
        let supporting = sessions.len() as u32;
        for id in examined {
            sessions.insert(session(&self.rights()?.source(self.state(), *id)?));
        }
        let citations = sought.into_iter().enumerate().map(|(at, (source, sought))| {
            sought.found.ok_or_else(|| match sought.was_only_memory {
                true => bad(
                    at,
                    format!(
                        "is in source {} only as memory that the session read back or wrote",
                        source.id
                    ),
                )
                .with_hint("quote what a person said, or what a tool found"),
                false => bad(at, format!("is not in source {}", source.id)),
            })
        });
        Ok(Support {
            citations: citations.collect::<Result<_>>()?,
            supporting,
            examined: sessions.len() as u32,
        })
    }
}
