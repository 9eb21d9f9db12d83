//! Picks the part of a page that best shows why a search found it.
//!
//! That is the short stretch with the most different terms of the query. The engine asks for one
//! for each hit, from the page's text, since the index stores none.

use std::collections::VecDeque;
use std::ops::{ControlFlow, Range};

use memhold_model::markdown::{cut, one_line, split_front_matter};
use memhold_model::work;

use crate::terms::language::Language;
use crate::terms::words;
use crate::{Query, Ranked};

const SNIPPET_BYTES: usize = 240;
/// At most this much may come before the first match.
const LEAD_BYTES: usize = 60;

pub struct Snippet {
    /// The text is on one line.
    pub text: String,
    /// This is the page's line of the first match, counted from 1.
    pub line: usize,
}

impl Query {
    /// Looks in the page's best block. If that has no match, the snippet is the page's start.
    pub fn snippet(&self, page: &str, ranked: &Ranked) -> Snippet {
        let block = ranked.blocks_in(page).swap_remove(0);
        let (mut snippet, has_match) = self.best_stretch(&page[block.clone()]);
        if block.start > 0 && !has_match {
            return self.best_stretch(cut(page, 4 << 10)).0;
        }
        snippet.line += memchr::memchr_iter(b'\n', &page.as_bytes()[..block.start]).count();
        snippet
    }

    /// Returns where the query's terms stand in a short text, in order and with no two touching.
    pub fn places_in(&self, text: &str) -> Vec<Range<usize>> {
        let mut places = Vec::new();
        words::each(text, Language::of(text), |term| {
            if self.terms.contains_key(term.text) {
                places.push(term.span);
            }
        });
        places.sort_by_key(|place| place.start);
        places.dedup_by(|next, last| {
            let touches = next.start <= last.end;
            last.end = if touches { last.end.max(next.end) } else { last.end };
            touches
        });
        places
    }

    /// Also says whether there is any match.
    fn best_stretch(&self, page: &str) -> (Snippet, bool) {
        let body = page.len() - split_front_matter(page).1.len();
        // A stretch's worth is how many different terms it has, and then whether it is in the body.
        let (mut near, mut best_worth, mut first) = (VecDeque::new(), (0, false), body);
        let terms = Vec::from_iter(self.terms.keys().map(String::as_str));
        // These say how often each term is in the stretch, and how many of them are there at all.
        let (mut counts, mut distinct, mut read) = (vec![0_u32; terms.len()], 0, 0);
        words::each_until(page, Language::of(page), |term| {
            read = term.span.end;
            let Ok(number) = terms.binary_search(&term.text) else {
                return ControlFlow::Continue(());
            };
            near.push_back((term.span.start, number));
            distinct += usize::from(counts[number] == 0);
            counts[number] += 1;
            while near.len() > 1
                && term.span.end.saturating_sub(near[0].0) > SNIPPET_BYTES - LEAD_BYTES
            {
                counts[near[0].1] -= 1;
                distinct -= usize::from(counts[near[0].1] == 0);
                near.pop_front();
            }
            // The front matter is shown beside a hit anyway, so the body wins a tie.
            let worth = (distinct, near[0].0 >= body);
            if worth > best_worth {
                (best_worth, first) = (worth, near[0].0);
            }
            if worth == (terms.len(), true) {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        });
        work::count_text(read);
        let line_start = page[..first].rfind('\n').map_or(0, |at| at + 1);
        let mut start = cut(page, first.saturating_sub(LEAD_BYTES)).len().max(line_start);
        // Of the front matter, only the line that matched is worth showing.
        let line_end = page[first..].find('\n').map_or(page.len(), |len| first + len);
        let end = if first < body { line_end } else { page.len() };
        let mut text = String::new();
        if start > line_start {
            start += page[start..first].find(' ').unwrap_or(0);
            text.push('…');
        }
        text += &one_line(&page[start..end], SNIPPET_BYTES);
        (Snippet { text, line: 1 + page[..first].matches('\n').count() }, best_worth.0 > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn snippet(query: &str, page: &str) -> (usize, String) {
        let Snippet { line, text } = Query::parse(query).best_stretch(page).0;
        (line, text)
    }

    #[test]
    fn it_starts_at_the_line_of_the_match_and_is_one_line() {
        let found = snippet("backup", "Intro\nNightly Backups\n\n  run at 3\n");
        assert_eq!(found, (2, "Nightly Backups run at 3".into()));
    }

    #[test]
    fn the_stretch_with_most_different_terms_wins() {
        let page = format!("disk disk disk\n{}\nthe disk is full\n", "filler ".repeat(40));
        assert_eq!(snippet("full disk", &page), (3, "the disk is full".into()));
    }

    #[test]
    fn the_body_wins_a_tie_and_of_the_front_matter_only_one_line_is_shown() {
        let page = format!("---\ntags: ops\nname: db\n---\n{}\nthe db\n", "filler ".repeat(40));
        assert_eq!(snippet("db", &page), (6, "the db".into()));
        assert_eq!(snippet("ops", &page), (2, "tags: ops".into()));
    }

    #[test]
    fn without_a_match_it_is_the_start_of_the_body() {
        assert_eq!(snippet("absent", "---\na: b\n---\nFirst words"), (4, "First words".into()));
        assert_eq!(snippet("absent", ""), (1, String::new()));
    }

    #[test]
    fn a_page_is_read_only_as_far_as_a_stretch_that_has_every_term() {
        let steps = |query| {
            let before = work::done();
            snippet(query, &"0 ".repeat(100_000));
            work::done() - before
        };
        assert_eq!((steps("0"), steps("0 absent")), (1, 782));
    }

    #[test]
    fn a_long_line_is_cut_between_characters_at_both_ends() {
        let page = format!("{}needle {}", "ééé ".repeat(100), "é".repeat(200));
        let expected = format!("…{}needle {}…", "ééé ".repeat(8), "é".repeat(87));
        assert_eq!(snippet("needle", &page), (1, expected));
    }
}
