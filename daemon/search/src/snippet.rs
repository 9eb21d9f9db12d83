//! The part of a page that best shows why a search found it.

use std::collections::{HashSet, VecDeque};

use memhold_model::markdown::{cut, one_line, split_front_matter};

use crate::{Query, words};

const SNIPPET_BYTES: usize = 240;
/// What may come before the first match.
const LEAD_BYTES: usize = 60;

pub struct Snippet {
    /// One line.
    pub text: String,
    /// Where its first match is, counted from 1.
    pub line: usize,
}

impl Query {
    pub fn snippet(&self, page: &str) -> Snippet {
        let body = page.len() - split_front_matter(page).1.len();
        let (mut near, mut best) = (VecDeque::new(), ((0, false), body));
        words::each(page, |term| {
            let Some(known) = self.terms.get(term.text) else { return };
            near.push_back((term.span.start, known));
            while near.len() > 1 && term.span.end - near[0].0 > SNIPPET_BYTES - LEAD_BYTES {
                near.pop_front();
            }
            if best.0 < (near.len().min(self.terms.len()), true) {
                let distinct: HashSet<_> = near.iter().map(|(_, term)| term).collect();
                // The front matter is shown beside a hit anyway, so the body wins a tie.
                let worth = (distinct.len(), near[0].0 >= body);
                best = if worth > best.0 { (worth, near[0].0) } else { best };
            }
        });
        let first = best.1;
        let line_start = page[..first].rfind('\n').map_or(0, |at| at + 1);
        let mut start = cut(page, first.saturating_sub(LEAD_BYTES)).len().max(line_start);
        // Of the front matter, only the line that matched is worth showing.
        let end =
            page[first..].find('\n').filter(|_| first < body).map_or(page.len(), |len| first + len);
        let mut text = String::new();
        if start > line_start {
            start += page[start..first].find(' ').unwrap_or(0);
            text.push('…');
        }
        text += &one_line(&page[start..end], SNIPPET_BYTES);
        Snippet { text, line: 1 + page[..first].matches('\n').count() }
    }
}
