//! Fitting the brief's sections into its budget, for `make_brief`. The text never exceeds the
//! budget, and it ends by saying what was left out.

use std::array;

use memhold_core::events::EventId;
use memhold_model::Revision;
use memhold_model::markdown::cut;

#[derive(Clone, Copy)]
pub struct BriefBudget {
    pub lines: usize,
    pub bytes: usize,
}

impl BriefBudget {
    /// Takes room for a line and its ending, if there is any.
    fn take(&mut self, line: &str) -> bool {
        let fits = self.lines > 0 && self.bytes > line.len();
        if fits {
            self.lines -= 1;
            self.bytes -= line.len() + 1;
        }
        fits
    }

    fn less(self, other: Self) -> Self {
        Self { lines: self.lines - other.lines, bytes: self.bytes - other.bytes }
    }
}

pub struct Line {
    pub text: String,
    /// The page and the version that it shows, for the read receipts.
    pub version: Option<(EventId, Revision)>,
}

#[derive(Default)]
pub struct Section {
    pub lines: Vec<Line>,
    /// How many lines the section has in all, which may be more than were worth writing out.
    pub total: usize,
    /// Whether even that count stopped short.
    pub has_more: bool,
}

/// Each section's heading, and what its lines are called when they are counted.
const SECTIONS: [(&str, &str); COUNT] = [
    ("## Promoted", "promoted line"),
    ("## The team", "team page"),
    ("## This project", "project page"),
    ("## Your pages", "own page"),
    ("## Other folders", "folder"),
];
pub const COUNT: usize = 5;

impl Section {
    /// Returns how many lines fit under the heading, and the room that they take with it.
    fn fit(&self, heading: &str, budget: BriefBudget) -> (usize, BriefBudget) {
        let mut left = budget;
        let has_heading = left.take(heading);
        let count = self.lines.iter().take_while(|it| has_heading && left.take(&it.text)).count();
        (count, budget.less(if count > 0 { left } else { budget }))
    }
}

fn note(sections: [&Section; COUNT], shown: [usize; COUNT]) -> String {
    let parts = (0..COUNT).filter_map(|at| {
        let left = sections[at].total - shown[at];
        let more = if sections[at].has_more { "+" } else { "" };
        let plural = if left == 1 { "" } else { "s" };
        (left > 0).then(|| format!("{left}{more} {}{plural}", SECTIONS[at].1))
    });
    format!("Left out: {}. List or search for them.", parts.collect::<Vec<_>>().join(", "))
}

/// Gives the text, and how many lines of each section it shows.
pub fn lay_out(sections: [&Section; COUNT], budget: BriefBudget) -> (String, [usize; COUNT]) {
    let fit = |at: usize, room| sections[at].fit(SECTIONS[at].0, room);
    let mut left = budget;
    let mut shown: [usize; COUNT] = array::from_fn(|at| {
        let (count, taken) = fit(at, left);
        left = left.less(taken);
        count
    });
    let is_whole = (0..COUNT).all(|at| shown[at] == sections[at].total);
    if !is_whole {
        // The note is never longer than when nothing is shown.
        left = budget;
        if !left.take(&note(sections, [0; COUNT])) {
            return (cut("Left out: everything.", budget.bytes).to_owned(), [0; COUNT]);
        }
        // Promoted lines get room first. Each of the other four sections is sure of a quarter of the rest.
        let (count, taken) = fit(0, left);
        (shown[0], left) = (count, left.less(taken));
        let share = BriefBudget { lines: left.lines / 4, bytes: left.bytes / 4 };
        for (at, shown) in shown.iter_mut().enumerate().skip(1) {
            let room = (at + 1..COUNT).fold(left, |room, later| room.less(fit(later, share).1));
            let (count, taken) = fit(at, room);
            (*shown, left) = (count, left.less(taken));
        }
    }
    let mut text = String::new();
    for at in (0..COUNT).filter(|at| shown[*at] > 0) {
        text.extend([SECTIONS[at].0, "\n"]);
        text.extend(sections[at].lines[..shown[at]].iter().flat_map(|line| [&line.text, "\n"]));
    }
    if !is_whole {
        text += &(note(sections, shown) + "\n");
    }
    (text, shown)
}
