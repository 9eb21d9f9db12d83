//! The lines of a change, for diffs, reviews and previews.

use std::time::Duration;

use askama::Template;

use super::html;

const DIFF_TIME: Duration = Duration::from_millis(200);
/// A browser is slow to lay out more lines than this, so the rest are a link away.
const SHOWN_AT_FIRST: usize = 2000;

#[derive(Clone, Default, Template)]
#[template(path = "lines.html")]
pub struct Lines {
    /// Each line has its CSS class: `gone`, `new`, `same` or `gap`.
    lines: Vec<(&'static str, String)>,
    left_out: usize,
    /// The URL of the same view with every line. No line is left out if there is none.
    whole: Option<String>,
}

impl Lines {
    pub fn new(whole: Option<String>) -> Self {
        Self { whole, ..Self::default() }
    }

    pub fn with(
        mut self,
        class: &'static str,
        lines: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        for line in lines {
            match self.whole.is_none() || self.lines.len() < SHOWN_AT_FIRST {
                true => self.lines.push((class, line.into())),
                false => self.left_out += 1,
            }
        }
        self
    }

    pub fn with_diff(mut self, unified: &str) -> Self {
        for (at, line) in unified.lines().enumerate() {
            self = match line.split_at_checked(1) {
                Some(("-", line)) => self.with("gone", [line]),
                Some(("+", line)) => self.with("new", [line]),
                Some((" ", line)) => self.with("same", [line]),
                Some(("@", _)) if at > 0 => self.with("gap", [""]),
                _ => self,
            };
        }
        self
    }

    pub fn between(self, old: &str, new: &str) -> Self {
        let (old, new): (Vec<_>, Vec<_>) = (old.lines().collect(), new.lines().collect());
        let diff = similar::TextDiff::configure().timeout(DIFF_TIME).diff_slices(&old, &new);
        self.with_diff(&diff.unified_diff().missing_newline_hint(false).to_string())
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }
}
