//! Chooses the passages of a search's best pages that fill its budget of bytes.
//!
//! The index names the best blocks. They are cut into pieces here, from the pages' text, and each
//! piece gets a score from 0 upwards:
//!
//! | Part | Worth |
//! |---|---|
//! | Its own words and those of its headings, by BM25 | 1 for the best piece |
//! | With embeddings, how near it is to the query in meaning | 1 for the nearest piece, if its page is the best |
//! | The same for the pieces one and two away under the same heading, since an answer often follows the words that ask | A quarter, and an eighth |
//! | The query's words in its page's path | As if the piece were full of them |
//! | Its page's score | A half for the best page |
//!
//! The best pieces are taken until the budget is spent, and those that touch are joined.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use memhold_model::markdown;
use memhold_model::{Path, Refusal, work};

use crate::guess::rarity;
use crate::meaning::{digest, embedded_text};
use crate::outline::Outline;
use crate::terms::language::Language;
use crate::terms::words;
use crate::{Likeness, Query, Ranked, cut};

/// BM25's usual constants, which tantivy has too.
const SATURATION: f32 = 1.2;
const LENGTH_EFFECT: f32 = 0.75;
const NEIGHBOUR_SHARES: [f32; 2] = [0.25, 0.125];
const PAGE_SHARE: f32 = 0.5;
/// A word in a heading counts as this much of one in each piece below.
const HEADING_SHARE: f32 = 0.5;
/// A word of the page's path says little about where in the page to look.
const NAMED_SHARE: f32 = 0.5;
/// Two words that follow each other in the query add this much if they are this near in a piece.
const PAIR_SHARE: f32 = 0.25;
const PAIR_POSITIONS: usize = 3;
/// A page that takes no more than one part in this many of the budget is never cut.
const WHOLE_PAGE_PARTS: usize = 4;
/// The piece that is nearest to the query in meaning gains this much.
const MEANING_SHARE: f32 = 1.0;
/// A piece is close to a query if their likeness is this high, whatever their words.
const CLOSE_LIKENESS: f32 = 0.5;

/// What a search asks of its passages.
pub struct Asked<'a> {
    pub query: &'a Query,
    /// What `Snapshot::rarities` gives for the query.
    pub rarities: &'a [f32],
    /// The bytes of all passages together.
    pub budget: usize,
    pub likeness: Option<&'a Likeness>,
    /// Only pieces that have a fair share of the query are wanted, and none of those around them.
    pub only_close: bool,
}

/// A page that was found, and what [`crate::searched`] gives for its text.
pub struct Candidate<'a> {
    pub path: &'a Path,
    pub text: &'a str,
    pub ranked: &'a Ranked,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Passage {
    pub span: Range<usize>,
    /// Lines are counted from 1. A passage may start or end inside a long one.
    pub line: usize,
    pub last_line: usize,
    /// The headings that it starts under, from the outermost in, with ` > ` between them.
    pub heading: String,
}

impl Ranked {
    /// Finds its best blocks in its page's text, best first. If the page has changed and has none of
    /// them, that is its last block, where most changes are.
    pub fn blocks_in(&self, text: &str) -> Vec<Range<usize>> {
        let mut blocks = cut::blocks(text);
        if blocks.len() == 1 {
            return blocks;
        }
        work::count_copy(text.len());
        let checksums: Vec<_> = blocks.iter().map(|block| cut::checksum(text, block)).collect();
        let place = |wanted| checksums.iter().position(|checksum| checksum == wanted);
        let best: Vec<_> =
            self.blocks.iter().filter_map(place).map(|at| blocks[at].clone()).collect();
        if best.is_empty() { blocks.split_off(blocks.len() - 1) } else { best }
    }
}

struct Piece {
    page: usize,
    /// The number of the heading that it ends under.
    section: usize,
    span: Range<usize>,
    words: usize,
    /// The numbers of the query's terms that it has, and how often.
    counts: Vec<(usize, f32)>,
    /// The query's neighbouring terms that are near each other in it.
    pairs: BTreeSet<(usize, usize)>,
    /// There is none without embeddings, or if it has no vector yet.
    likeness: Option<f32>,
}

impl Piece {
    /// Says whether it has enough of a query to be shown to someone who did not search: a third of the
    /// words, from two to four. One in the page's path counts twice. Of an identifier it must have all,
    /// since one that is nearly the same names something else.
    fn is_close(&self, query: &Query, named: &BTreeSet<usize>) -> bool {
        let own = self.counts.iter().filter(|(number, _)| !named.contains(number)).count();
        if query.is_identifier {
            return !self.counts.is_empty() && own + named.len() == query.terms.len();
        }
        let needed = query.terms.len().div_ceil(3).clamp(2, 4);
        (!self.counts.is_empty() && own + 2 * named.len() >= needed)
            || self.likeness.is_some_and(|likeness| likeness >= CLOSE_LIKENESS)
    }
}

/// The terms of a query, which are known by their places in `terms`.
struct Terms<'a> {
    terms: Vec<&'a str>,
    pairs: HashSet<(usize, usize)>,
}

impl<'a> Terms<'a> {
    fn of(query: &'a Query) -> Self {
        let terms: Vec<_> = query.terms.keys().map(String::as_str).collect();
        let number = |term: &String| terms.binary_search(&term.as_str()).ok();
        let pairs =
            query.neighbours.iter().filter_map(|(one, other)| number(one).zip(number(other)));
        let pairs = pairs.filter(|(one, other)| one != other).map(|(a, b)| (a.min(b), a.max(b)));
        Self { pairs: pairs.collect(), terms }
    }

    /// Returns the positions and numbers of those that a text has, and how many words it has.
    fn find(&self, text: &str, language: Option<&Language>) -> (Vec<(usize, usize)>, usize) {
        let (mut found, mut count) = (Vec::new(), 0);
        words::each(text, language, |term| {
            count = term.position + 1;
            found
                .extend(self.terms.binary_search(&term.text).map(|number| (term.position, number)));
        });
        (found, count)
    }

    fn among<'t>(&self, texts: impl Iterator<Item = &'t str>) -> BTreeSet<usize> {
        texts.flat_map(|text| self.find(text, None).0).map(|(_, number)| number).collect()
    }

    /// Cuts a block into pieces, and counts the terms in each.
    fn pieces(
        &self,
        page: usize,
        text: &str,
        block: Range<usize>,
        outline: &Outline<'_>,
    ) -> Vec<Piece> {
        let (language, mut pieces) = (Language::of(cut::with_overlap(text, &block)), Vec::new());
        for section in outline.sections(block) {
            let headed = self.among(outline.titles_at(section.end.saturating_sub(1)));
            for span in cut::pieces(text, section) {
                let (found, words) = self.find(&text[span.clone()], language);
                let near = found.windows(2).filter(|it| it[1].0 - it[0].0 <= PAIR_POSITIONS);
                let pairs = near.map(|it| (it[0].1.min(it[1].1), it[0].1.max(it[1].1)));
                let pairs = pairs.filter(|pair| self.pairs.contains(pair)).collect();
                let mut counts = Vec::from_iter(found.iter().map(|(_, number)| (*number, 1.0)));
                counts.extend(headed.iter().map(|number| (*number, HEADING_SHARE)));
                counts.sort_by_key(|(number, _)| *number);
                let same = counts.chunk_by(|one, other| one.0 == other.0);
                let counts = same.map(|it| (it[0].0, it.iter().map(|it| it.1).sum())).collect();
                let section = outline.count_to(span.end.saturating_sub(1));
                pieces.push(Piece { page, section, span, words, counts, pairs, likeness: None });
            }
        }
        pieces
    }
}

/// Returns each piece's own score, and what each page's path adds, both as shares of the best piece's.
fn own_scores(
    query: &Query,
    rarities: &[f32],
    pieces: &[Piece],
    named: &[BTreeSet<usize>],
) -> (Vec<f32>, Vec<f32>) {
    // A word tells pieces apart if it is rare among them, and also if it is rare in the whole store.
    let mut having = vec![0; rarities.len()];
    for piece in pieces {
        let own = piece.counts.iter().map(|(number, _)| number);
        for number in own.filter(|it| !named[piece.page].contains(it)).chain(&named[piece.page]) {
            having[*number] += 1;
        }
    }
    let shares: Vec<_> = query.terms.values().collect();
    let weight = |at: usize| shares[at] * (rarities[at] + rarity(having[at], pieces.len())) / 2.0;
    let weights: Vec<_> = (0..rarities.len()).map(weight).collect();
    let usual_words = pieces.iter().map(|it| it.words).sum::<usize>() as f32 / pieces.len() as f32;
    let score = |piece: &Piece| {
        let length =
            1.0 - LENGTH_EFFECT + LENGTH_EFFECT * piece.words as f32 / usual_words.max(1.0);
        let term = |&(number, count): &(usize, f32)| {
            let share = if named[piece.page].contains(&number) { NAMED_SHARE } else { 1.0 };
            share * weights[number] * count * (SATURATION + 1.0) / (count + SATURATION * length)
        };
        let pair = |(one, other): &(usize, usize)| PAIR_SHARE * weights[*one].min(weights[*other]);
        piece.counts.iter().map(term).chain(piece.pairs.iter().map(pair)).sum::<f32>()
    };
    let scores: Vec<_> = pieces.iter().map(score).collect();
    let best = scores.iter().copied().fold(0.0, f32::max);
    let best = if best > 0.0 { best } else { 1.0 };
    let path = |named: &BTreeSet<usize>| {
        named.iter().map(|at| shares[*at] * rarities[*at]).sum::<f32>() * (SATURATION + 1.0) / best
    };
    (scores.into_iter().map(|score| score / best).collect(), named.iter().map(path).collect())
}

/// Adds to each piece's score how far its likeness is above the usual one. That counts for less in a
/// page that ranks lower, since many pages of one kind have a piece that means the same.
fn add_meaning(scores: &mut [f32], pieces: &[Piece], pages: &[Candidate<'_>]) {
    let known = || pieces.iter().filter_map(|piece| piece.likeness);
    let best = known().fold(f32::MIN, f32::max);
    // A lone piece is above the usual too.
    let usual = (known().sum::<f32>() / known().count() as f32).min(best - 0.1);
    let best_page = best_score(pages);
    for (score, piece) in scores.iter_mut().zip(pieces) {
        let share = MEANING_SHARE * (pages[piece.page].ranked.score / best_page).powi(2);
        *score += piece.likeness.map_or(0.0, |it| share * (it - usual).max(0.0) / (best - usual));
    }
}

fn best_score(pages: &[Candidate<'_>]) -> f32 {
    pages.iter().map(|page| page.ranked.score).fold(f32::MIN_POSITIVE, f32::max)
}

/// Returns the pieces that are worth showing, best first. Those are the ones that match, those near
/// them, and the start of a page that was found by its name alone.
fn in_order<'a>(
    pieces: &'a [Piece],
    (own, by_path): (Vec<f32>, Vec<f32>),
    pages: &[Candidate<'_>],
) -> Vec<&'a Piece> {
    let best_page = best_score(pages);
    let matching: HashSet<_> =
        pieces.iter().zip(&own).filter(|it| *it.1 > 0.0).map(|it| it.0.page).collect();
    let mut scored = Vec::new();
    for (at, piece) in pieces.iter().enumerate() {
        let mut score = own[at];
        for (distance, share) in (1..).zip(NEIGHBOUR_SHARES) {
            for other in [at.checked_sub(distance), Some(at + distance)].into_iter().flatten() {
                let is_near = |other: &Piece| {
                    (other.page, other.section) == (piece.page, piece.section)
                        && other.span.start.abs_diff(piece.span.start)
                            <= 2 * distance * cut::PIECE_BYTES
                };
                if pieces.get(other).is_some_and(is_near) {
                    score += share * own[other];
                }
            }
        }
        let is_opening = piece.span.start < 2 * cut::PIECE_BYTES && !matching.contains(&piece.page);
        if score > 0.0 || is_opening {
            let ranked = pages[piece.page].ranked;
            score += by_path[piece.page] + PAGE_SHARE * ranked.score / best_page;
            scored.push((ranked.comes_last, score, piece));
        }
    }
    scored.sort_by(|one, other| one.0.cmp(&other.0).then(other.1.total_cmp(&one.1)));
    scored.into_iter().map(|(.., piece)| piece).collect()
}

/// Returns the spans to show of each page.
fn fill(best: Vec<&Piece>, pages: &[Candidate<'_>], asked: &Asked<'_>) -> Vec<Vec<Range<usize>>> {
    let budget = asked.budget;
    let (mut spans, mut taken) = (vec![Vec::new(); pages.len()], vec![0; pages.len()]);
    let mut left = budget;
    let mut take = |page: usize, span: Range<usize>| {
        let is_whole = span.len() == pages[page].text.len();
        let more = if is_whole { span.len() - taken[page] } else { span.len() };
        let fits = more <= left && taken[page] < pages[page].text.len();
        if fits {
            spans[page].retain(|_| !is_whole);
            spans[page].push(span);
            taken[page] += more;
            left -= more;
        }
        fits
    };
    for (at, piece) in best.into_iter().enumerate() {
        let text = pages[piece.page].text;
        let is_taken = (text.len() <= budget / WHOLE_PAGE_PARTS && take(piece.page, 0..text.len()))
            || take(piece.page, piece.span.clone());
        // A budget that is smaller than the best piece gets as much of that as fits.
        if at == 0 && !is_taken {
            let start = piece.span.start;
            take(piece.page, start..start + markdown::cut(&text[start..], budget).len());
        }
    }
    for (at, page) in pages.iter().enumerate().filter(|_| !asked.only_close) {
        take(at, 0..page.text.len());
    }
    spans
}

/// Joins the spans that touch, and leaves out the blank lines around each.
fn joined(text: &str, mut spans: Vec<Range<usize>>, outline: &Outline<'_>) -> Vec<Passage> {
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|next, last| {
        let touches = last.end == next.start;
        if touches {
            last.end = next.end;
        }
        touches
    });
    let line_ends = |span: Range<usize>| memchr::memchr_iter(b'\n', &text.as_bytes()[span]).count();
    let (mut passages, mut line, mut counted) = (Vec::new(), 1, 0);
    for mut span in spans {
        let shown = text[span.clone()].trim_end();
        let start =
            span.start + shown.len() - shown.trim_start_matches(['\r', '\n', '\u{feff}']).len();
        let end = span.start + shown.len();
        if start == end {
            continue;
        }
        // A whole page is given byte for byte.
        if span.len() < text.len() {
            span = start..end;
        }
        line += line_ends(std::mem::replace(&mut counted, span.start)..span.start);
        let heading = outline.trail(start);
        passages.push(Passage {
            line,
            last_line: line + line_ends(span.start..end),
            heading,
            span,
        });
    }
    passages
}

/// Returns each page's passages, in the page's order.
pub fn passages(asked: &Asked<'_>, pages: &[Candidate<'_>]) -> Result<Vec<Vec<Passage>>, Refusal> {
    let Asked { query, rarities, likeness, only_close, .. } = *asked;
    let terms = Terms::of(query);
    let (mut pieces, mut outlines, mut named) = (Vec::new(), Vec::new(), Vec::new());
    for (at, Candidate { path, text, ranked }) in pages.iter().enumerate() {
        let (outline, mut blocks, first) =
            (Outline::of(text)?, ranked.blocks_in(text), pieces.len());
        blocks.sort_by_key(|block| block.start);
        for block in &blocks {
            work::step_text(block.len())?;
            pieces.extend(terms.pieces(at, text, block.clone(), &outline));
        }
        if blocks[0].start > 0 && pieces[first..].iter().all(|piece| piece.counts.is_empty()) {
            pieces.truncate(first);
            let opening = 0..markdown::cut(text, 4 * cut::PIECE_BYTES).len();
            pieces.extend(terms.pieces(at, text, opening, &outline));
        }
        if let Some(known) = likeness.and_then(|likeness| likeness.of_pieces(&ranked.key)) {
            for piece in &mut pieces[first..] {
                let text = embedded_text(path, text, &piece.span, &outline);
                piece.likeness = known.get(&digest(&text)).copied();
            }
        }
        named.push(terms.among([path.as_str()].into_iter()));
        outlines.push(outline);
    }
    let (mut own, by_path) = own_scores(query, rarities, &pieces, &named);
    add_meaning(&mut own, &pieces, pages);
    let mut best = in_order(&pieces, (own, by_path), pages);
    best.retain(|piece| !only_close || piece.is_close(query, &named[piece.page]));
    let spans = fill(best, pages, asked).into_iter().zip(pages).zip(&outlines);
    Ok(spans.map(|((spans, page), outline)| joined(page.text, spans, outline)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each passage is given as its page's number, its lines, its heading and its text.
    fn shown(query: &str, texts: &[&str], budget: usize) -> Vec<(usize, String, String, String)> {
        let (query, path) = (Query::parse(query), Path::parse("page.md").unwrap());
        let ranked = Ranked { key: "".into(), score: 1.0, ..Ranked::default() };
        let pages = texts.iter().map(|text| Candidate { path: &path, text, ranked: &ranked });
        let rarities = vec![1.0; query.terms.len()];
        let asked =
            Asked { query: &query, rarities: &rarities, budget, likeness: None, only_close: false };
        let found = passages(&asked, &Vec::from_iter(pages)).unwrap();
        let each = found.into_iter().enumerate().flat_map(|(at, passages)| {
            passages.into_iter().map(move |Passage { span, line, last_line, heading }| {
                (at, format!("{line}-{last_line}"), heading, texts[at][span].to_owned())
            })
        });
        each.collect()
    }

    fn filler() -> String {
        "Nothing of any interest is said in this line of the page.\n".repeat(40)
    }

    #[test]
    fn only_the_very_identifier_is_close_whatever_the_model_says() {
        let (query, text) = (Query::parse("ERR_4021"), "ERR_4021 is due.\n\nERR_4022 is not.");
        let is_close = |span| {
            let mut pieces = Terms::of(&query).pieces(0, text, span, &Outline::of(text).unwrap());
            pieces[0].likeness = Some(0.9);
            pieces[0].is_close(&query, &BTreeSet::new())
        };
        assert_eq!([is_close(0..18), is_close(18..text.len())], [true, false]);
    }

    #[test]
    fn a_passage_has_its_lines_and_its_headings() {
        let clause = "### Law\n\nThe laws of Ohio govern this deal.";
        let page = format!("# Deal\n{0}## Terms\n{0}{clause}\n\n## Annex\n{0}", filler());
        let expected = (0, "83-85".into(), "Deal > Terms > Law".into(), clause.into());
        assert_eq!(shown("ohio", &[&page], 60), [expected]);
    }

    #[test]
    fn neighbours_are_joined_and_text_far_from_any_match_is_left_out() {
        let page = format!("{0}The walrus sings.\n{0}", filler());
        let [(_, _, _, text)] = &shown("walrus", &[&page], 4000)[..] else { panic!() };
        assert!(text.contains("walrus") && (700..1700).contains(&text.len()), "{text}");
    }

    #[test]
    fn a_page_that_fits_is_given_whole() {
        let long = format!("{}The walrus sings.\n", filler());
        let texts = shown("walrus", &["\nA walrus.\n", &long], 4000).into_iter().map(|it| it.3);
        assert_eq!(Vec::from_iter(texts), ["\nA walrus.\n", &long]);
    }

    #[test]
    fn no_budget_is_overspent_and_even_a_small_one_shows_something() {
        let pages = ["é walrus ".repeat(300), filler() + "walrus", "# A\n".repeat(500) + "walrus"];
        for budget in (3..6000).step_by(97) {
            let found = shown("walrus", &[&pages[0], &pages[1], &pages[2]], budget);
            let bytes: usize = found.iter().map(|it| it.3.len()).sum();
            assert!((1..=budget).contains(&bytes), "{bytes} of {budget}");
        }
    }
}
