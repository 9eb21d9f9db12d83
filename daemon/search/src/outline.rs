//! A page's headings, for cutting it into pieces and for saying where each stands.

use std::ops::Range;

use memhold_model::markdown::{self, Heading, one_line};
use memhold_model::{Refusal, work};

const HEADING_BYTES: usize = 200;

/// A page's headings. Each has the place of the heading that it stands under.
pub struct Outline<'a>(Vec<(Heading<'a>, Option<usize>)>);

impl<'a> Outline<'a> {
    pub fn of(text: &'a str) -> Result<Self, Refusal> {
        let mut headings = Vec::<(Heading<'_>, Option<usize>)>::new();
        // Parsing costs far more than looking for a heading's marks.
        if ["# ", "\n==", "\n--"].iter().any(|mark| text.contains(mark)) {
            work::step_text(text.len())?;
            for heading in markdown::headings(text) {
                let mut around =
                    std::iter::successors(headings.len().checked_sub(1), |at| headings[*at].1);
                let parent = around.find(|at| headings[*at].0.level < heading.level);
                headings.push((heading, parent));
            }
        }
        Ok(Self(headings))
    }

    /// How many headings start at or before a byte, which is the same all through a section.
    pub fn count_to(&self, byte: usize) -> usize {
        self.0.partition_point(|(heading, _)| heading.span.start <= byte)
    }

    /// The titles of the headings that a byte lies in or under, from the innermost out.
    pub fn titles_at(&self, byte: usize) -> impl Iterator<Item = &'a str> {
        let last = self.count_to(byte).checked_sub(1);
        let around = std::iter::successors(last, |at| self.0[*at].1);
        around.map(|at| markdown::cut(self.0[at].0.title, HEADING_BYTES))
    }

    /// Cuts a range before each heading. Headings with little under them stay together, so that a
    /// page of nothing else does not have a section for every few bytes.
    pub fn sections(&self, mut rest: Range<usize>) -> Vec<Range<usize>> {
        const LEAST_BYTES: usize = 32;
        let first = self.count_to(rest.start);
        let mut sections = Vec::new();
        for start in self.0[first..].iter().map(|(heading, _)| heading.span.start) {
            if start >= rest.end {
                break;
            }
            if start >= rest.start + LEAST_BYTES {
                sections.push(std::mem::replace(&mut rest.start, start)..start);
            }
        }
        sections.push(rest);
        sections
    }

    /// The titles that a byte lies under, from the outermost in, with ` > ` between them.
    pub fn trail(&self, byte: usize) -> String {
        let mut titles: Vec<_> = self.titles_at(byte).collect();
        titles.reverse();
        one_line(&titles.join(" > "), HEADING_BYTES)
    }
}
