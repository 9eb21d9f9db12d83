//! Checking that quotes are really in their sources, and saying whose words they are. It runs for a
//! proposal or a cited append, before the request is queued.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use memhold_core::Result;
use memhold_core::events::{Citation, Source};
use memhold_model::markdown::cut;
use memhold_model::turn::recall::Recall;
use memhold_model::turn::{TurnKind, holds, squeeze};
use memhold_model::{Path, Reason, Refusal, Revision, fold, limits, work};

use super::sessions::{self, Sessions};
use super::{find_source, turns_from};
use crate::read::View;

/// An agent's words that share a run of this many with memory that it has read are an echo of it.
const ECHO_WORDS: usize = 4;
/// The kinds of turn that count as evidence, the strongest first.
const EVIDENCE_KINDS: [TurnKind; 6] = [
    TurnKind::User,
    TurnKind::Document,
    TurnKind::Result,
    TurnKind::Call,
    TurnKind::Assistant,
    TurnKind::Thinking,
];
/// A source's opening is looked for in this many turns.
const OPENING_TURNS: usize = 16;
/// At least this much of a text is read again with the turn that continues it.
const TAIL_BYTES_AT_LEAST: usize = 1024;

pub struct Quote {
    /// The source's id or name.
    pub source: String,
    pub text: String,
}

pub struct FoundQuotes {
    /// There is one citation for each quote.
    pub citations: Vec<Citation>,
    pub supporting: u32,
    pub examined: u32,
}

fn words(text: &str) -> Vec<String> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(fold).collect()
}

/// The search for one quote in one source.
#[derive(Clone)]
struct Sought {
    source: Rc<Source>,
    squeezed: Rc<str>,
    words: Rc<[String]>,
    /// The session has read memory that is like the quote.
    has_echo: bool,
    /// The quote is in the source, whether or not in a turn that counts as evidence.
    is_there: bool,
    /// The first turn that holds the quote, for each of `EVIDENCE_KINDS`.
    turns: [Option<u64>; EVIDENCE_KINDS.len()],
}

impl Sought {
    fn new(source: Rc<Source>, quote: &str) -> Self {
        let (squeezed, words) = (squeeze(quote).into(), words(quote).into());
        let turns = Default::default();
        Self { source, squeezed, words, has_echo: false, is_there: false, turns }
    }

    fn citation(&self) -> Option<Citation> {
        let mut found =
            EVIDENCE_KINDS.iter().zip(self.turns).filter_map(|(kind, turn)| Some((*kind, turn?)));
        let (kind, turn) = found.next()?;
        let also = found.map(|(kind, _)| kind).collect();
        Some(Citation { source: self.source.id, turn, kind, also })
    }
}

/// Reads a source once, and looks in it for all the quotes that name it.
fn seek(
    view: &View,
    source: Revision,
    sought: &mut [&mut Sought],
    pages: &[Path],
    sessions: &mut Sessions,
) -> Result<()> {
    let mut recall = Recall::of_pages(pages.iter().map(|page| page.key().to_owned()).collect());
    // The end of the turn before is kept, since a quote can span two turns that are one text.
    let mut tail = String::new();
    let longest = sought.iter().map(|sought| sought.squeezed.len()).max().unwrap_or(0);
    for numbered in turns_from(view, source, 0)? {
        let numbered = numbered?;
        let turn = &numbered.turn;
        let is_memory = recall.is_memory(turn);
        sessions.note_turn(source, turn);
        let text = if turn.continues { tail + &turn.text } else { turn.text.clone() };
        // Short turns keep a shorter end, or each would cost as much as a long one.
        let kept =
            4 * longest.max(turn.text.len()).clamp(TAIL_BYTES_AT_LEAST / 4, limits::QUOTE_BYTES);
        tail = text[cut(&text, text.len().saturating_sub(kept)).len()..].to_owned();
        work::step_text(text.len())?;
        let squeezed = squeeze(&text);
        let recalled =
            if is_memory && turn.kind != TurnKind::Call { words(&text) } else { Vec::new() };
        let runs: HashSet<_> = recalled.windows(ECHO_WORDS).collect();
        let is_agents =
            matches!(turn.kind, TurnKind::Assistant | TurnKind::Thinking | TurnKind::Call);
        let rank = EVIDENCE_KINDS.iter().position(|kind| *kind == turn.kind).filter(|_| !is_memory);
        for sought in sought.iter_mut() {
            work::count_copy(squeezed.len());
            let is_here =
                squeezed.len() >= sought.squeezed.len() && holds(&squeezed, &sought.squeezed);
            sought.is_there |= is_here;
            if !recalled.is_empty() && !sought.has_echo {
                work::step_text(sought.squeezed.len())?;
                sought.has_echo =
                    is_here || sought.words.windows(ECHO_WORDS).any(|run| runs.contains(run));
            }
            if let Some(rank) = rank.filter(|_| is_here && !(is_agents && sought.has_echo)) {
                sought.turns[rank].get_or_insert(numbered.number);
            }
        }
        // A document has turns of only one kind, so the rest of it would tell nothing more.
        if sought.iter().all(|it| it.source.format == "text" && it.citation().is_some()) {
            break;
        }
    }
    Ok(())
}

/// A request can name thousands of sources, and their lists of readers would be most of its memory.
fn without_readers(source: Source) -> Rc<Source> {
    Rc::new(Source { readers: Vec::new(), ..source })
}

/// The sources that a quote may mean, the latest first. A transcript that no longer reads as it
/// did, as after an upgrade, goes on as `NAME (2)`, and its name must still reach all of it.
fn uploads_named(view: &View, name: &str) -> Result<Vec<Rc<Source>>> {
    let first = find_source(view, name)?;
    let (state, rights) = (view.state(), view.rights()?);
    let mut readings = Vec::new();
    for number in (2..).take_while(|_| first.name == name && !first.session.is_empty()) {
        let later = state.sources.named(&first.uploader, &format!("{name} ({number})"))?;
        let Some(later) = later else { break };
        // The first reading of a fork may not have known its parent.
        let is_same = later.session == first.session || first.session == first.name;
        if is_same && !state.erasures.is_purged(later.id) && rights.reads_source(&later)? {
            readings.push(without_readers(later));
        }
    }
    readings.reverse();
    readings.push(without_readers(first));
    Ok(readings)
}

/// Finds out which sources are of one session. Their openings are read in order, for as long as one
/// reply may scan.
fn join_sessions(view: &View, sources: &[&Source]) -> Result<Sessions> {
    let mut sessions = Sessions::of(sources);
    if sessions.count(sources.iter().copied()) < 2 {
        return Ok(sessions);
    }
    let (mut seen, mut read_bytes) = (HashSet::new(), 0);
    for source in sources.iter().filter(|it| it.format != "text" && seen.insert(it.id)) {
        if read_bytes > limits::REPLY_SCAN_BYTES {
            break;
        }
        read_bytes += limits::CHUNK_BYTES.min(source.bytes as usize);
        // A source that was only examined may be erased by now, and then has only its label.
        let turns = turns_from(view, source.id, 0).into_iter().flatten().map_while(Result::ok);
        let opening = sessions::opening(source, turns.take(OPENING_TURNS).map(|it| it.turn));
        if let Some(opening) = opening {
            sessions.note_opening(source.id, opening);
        }
    }
    Ok(sessions)
}

/// Finds each quote, and counts the sessions that they come from, among those and the `examined`.
/// `pages` are the pages that the quotes are meant to support.
pub fn find_support(
    view: &View,
    quotes: &[Quote],
    examined: &[Revision],
    pages: &[Path],
) -> Result<FoundQuotes> {
    limits::check("the request", quotes.len(), limits::QUOTES, "quotes")?;
    limits::check("the request", examined.len(), limits::EXAMINED_SOURCES, "examined sources")?;
    let bad = |at: usize, flaw: String| {
        let which =
            if quotes.len() == 1 { "the quote".into() } else { format!("quote {}", at + 1) };
        let refusal = Refusal::new(Reason::BadEvidence, format!("{which} {flaw}"));
        match pages.first() {
            Some(page) => refusal.with_path(page),
            None => refusal,
        }
    };
    let mut searches: Vec<Vec<Sought>> = Vec::new();
    for (at, quote) in quotes.iter().enumerate() {
        limits::check("a quote", quote.text.len(), limits::QUOTE_BYTES, "bytes")?;
        let readings = uploads_named(view, &quote.source).map_err(|why| match why.reason {
            Reason::NotFound => {
                bad(at, format!("has no source: {}", why.message)).with_hint(&why.hint)
            }
            _ => why,
        })?;
        if quote.text.trim().is_empty() {
            return Err(bad(at, "is empty".into()));
        }
        let Some(first) = readings.first() else { continue };
        let sought = Sought::new(first.clone(), &quote.text);
        searches
            .push(readings.into_iter().map(|source| Sought { source, ..sought.clone() }).collect());
    }
    let examined = examined.iter().map(|id| view.rights()?.source(*id).map(without_readers));
    let examined = examined.collect::<Result<Vec<_>>>()?;
    let sources = searches.iter().flatten().map(|it| &it.source).chain(&examined);
    let sources: Vec<_> = sources.map(Rc::as_ref).collect();
    let mut sessions = join_sessions(view, &sources)?;

    let mut by_source: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for sought in searches.iter_mut().flatten() {
        by_source.entry(sought.source.id).or_default().push(sought);
    }
    for (source, mut sought) in by_source {
        seek(view, source, &mut sought, pages, &mut sessions)?;
    }

    let (mut citations, mut quoted) = (Vec::new(), Vec::new());
    for (at, readings) in searches.iter().enumerate() {
        let Some(sought) = readings.iter().find(|sought| sought.is_there) else {
            let ids: Vec<_> = readings.iter().rev().map(|it| it.source.id.to_string()).collect();
            return Err(bad(at, format!("is not in source {}", ids.join(" or "))));
        };
        let Some(citation) = sought.citation() else {
            let id = sought.source.id;
            let flaw = format!(
                "is in source {id} only where it may be memory that the session read back or wrote"
            );
            return Err(bad(at, flaw).with_hint(
                "quote what a person said, or what a tool found; a hook's output, a summary and \
                 another agent's report do not count",
            ));
        };
        citations.push(citation);
        quoted.push(&*sought.source);
    }
    Ok(FoundQuotes {
        citations,
        supporting: sessions.count(quoted.iter().copied()),
        examined: sessions.count(quoted.into_iter().chain(examined.iter().map(Rc::as_ref))),
    })
}
