//! Fitting the brief's three sections into its budget, for `make_brief`. The text never exceeds the
//! budget, and it ends by saying what was left out.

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
}

#[derive(Default)]
pub struct Section {
    pub lines: Vec<String>,
    /// How many lines the section has in all, which may be more than were worth writing out.
    pub total: usize,
    /// Whether even that count stopped short.
    pub has_more: bool,
}

const HEADINGS: [&str; 3] = ["## Promoted", "## Your pages", "## Other folders"];
const NOUNS: [&str; 3] = ["promoted line", "own page", "folder"];

impl Section {
    /// Takes room for as many lines as fit under the heading, and returns their number.
    fn fit(&self, heading: &str, budget: &mut BriefBudget) -> usize {
        let mut trial = *budget;
        if !trial.take(heading) {
            return 0;
        }
        let count = self.lines.iter().take_while(|line| trial.take(line)).count();
        if count > 0 {
            *budget = trial;
        }
        count
    }
}

fn note(sections: &[Section; 3], shown: [usize; 3]) -> String {
    let parts = (0..3).filter_map(|at| {
        let left = sections[at].total - shown[at];
        let more = if sections[at].has_more { "+" } else { "" };
        let plural = if left == 1 { "" } else { "s" };
        (left > 0).then(|| format!("{left}{more} {}{plural}", NOUNS[at]))
    });
    format!("Left out: {}. List or search for them.", parts.collect::<Vec<_>>().join(", "))
}

/// Gives the text, and how many lines of each section it shows.
pub fn lay_out(sections: &[Section; 3], budget: BriefBudget) -> (String, [usize; 3]) {
    let mut left = budget;
    let mut shown = [0, 1, 2].map(|at| sections[at].fit(HEADINGS[at], &mut left));
    let is_whole = (0..3).all(|at| shown[at] == sections[at].total);
    if !is_whole {
        // The note is never longer than when nothing is shown.
        let longest = note(sections, [0; 3]);
        left = budget;
        if !left.take(&longest) {
            return (cut("Left out: everything.", budget.bytes).to_owned(), [0; 3]);
        }
        shown[0] = sections[0].fit(HEADINGS[0], &mut left);
        // Some room is set aside for the folders, which are the way to everything else.
        let share = BriefBudget { lines: left.lines / 4, bytes: left.bytes / 4 };
        let mut unused = share;
        sections[2].fit(HEADINGS[2], &mut unused);
        let (lines, bytes) = (share.lines - unused.lines, share.bytes - unused.bytes);
        left = BriefBudget { lines: left.lines - lines, bytes: left.bytes - bytes };
        shown[1] = sections[1].fit(HEADINGS[1], &mut left);
        left = BriefBudget { lines: left.lines + lines, bytes: left.bytes + bytes };
        shown[2] = sections[2].fit(HEADINGS[2], &mut left);
    }
    let mut text = String::new();
    for at in (0..3).filter(|at| shown[*at] > 0) {
        text.extend([HEADINGS[at], "\n"]);
        text.extend(sections[at].lines[..shown[at]].iter().flat_map(|line| [line, "\n"]));
    }
    if !is_whole {
        text += &(note(sections, shown) + "\n");
    }
    (text, shown)
}
