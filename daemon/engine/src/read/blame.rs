//! Which version brought each line of a page.

use std::time::{Duration, Instant};

use memhold_core::Result;
use memhold_core::history::Window;
use memhold_core::table::Order;
use memhold_core::text::{Text, shared_ends};
use memhold_model::{Path, Reason, Revision, limits};
use similar::{Algorithm, DiffOp, capture_diff_slices_deadline};

use super::{Owned, Shown, Side, View};
use crate::texts::Stepping;

/// Past this, diffs are coarser: a line may be put down to a later version than brought it.
const DIFF_BUDGET: Duration = Duration::from_secs(10);

pub struct Blame {
    pub page: Owned,
    pub ranges: Vec<BlameRange>,
    /// 0 when the last line is covered.
    pub next_line: u32,
}

pub struct BlameRange {
    pub first_line: u32,
    pub line_count: u32,
    pub event: Shown,
}

impl View {
    pub fn blame(&self, path: &Path, at: Option<Revision>, first_line: u32) -> Result<Blame> {
        let (state, rights, page) = (self.state(), self.rights()?, self.page(path, at)?);
        let (until, deadline) = (page.page.revision, Instant::now() + DIFF_BUDGET);
        let (mut texts, mut old) = (Stepping::new(&self.engine.0.texts), Text::default());
        // For each line, an index into `versions`.
        let (mut versions, mut lines) = (Vec::new(), Vec::new());
        for entry in state.versions(
            &page.page.path,
            until,
            Window::new(Revision(0), until),
            Order::Ascending,
        )? {
            let shown = Shown::where_allowed(entry?, |path| rights.reads(path))?;
            let Some(shown) = shown.filter(|shown| shown.side != Side::Departure) else { continue };
            let Some(version) = shown.entry.event.page().map(|event| &event.page) else { continue };
            let text = match texts.read(state, version) {
                Err(why)
                    if why.reason == Reason::Erased && version.content != page.page.content =>
                {
                    continue;
                }
                text => text?,
            };
            carry_over(&mut lines, &old, &text, versions.len(), deadline);
            old = text;
            versions.push(shown);
        }

        let mut line = first_line.max(1);
        let (mut ranges, mut bytes) = (Vec::new(), 0);
        for run in lines.get(line as usize - 1..).unwrap_or_default().chunk_by(PartialEq::eq) {
            if bytes >= limits::REPLY_BYTES {
                return Ok(Blame { page, ranges, next_line: line });
            }
            let version = &versions[run[0]];
            let event = Shown { entry: version.entry.clone(), side: version.side, message: None };
            bytes += event.bytes();
            ranges.push(BlameRange { first_line: line, line_count: run.len() as u32, event });
            line += run.len() as u32;
        }
        Ok(Blame { page, ranges, next_line: 0 })
    }
}

/// Turns the origins of `old`'s lines into those of `new`'s. Lines that differ come from `version`.
fn carry_over(origins: &mut Vec<usize>, old: &str, new: &str, version: usize, deadline: Instant) {
    let (start, end) = shared_lines(old, new);
    let old_lines: Vec<_> = old[start..old.len() - end].lines().collect();
    let new_lines: Vec<_> = new[start..new.len() - end].lines().collect();
    let first = origins.len() - old[start..].lines().count();

    let mut middle = vec![version; new_lines.len()];
    for op in capture_diff_slices_deadline(Algorithm::Myers, &old_lines, &new_lines, Some(deadline))
    {
        if let DiffOp::Equal { old_index, new_index, len } = op {
            middle[new_index..][..len].copy_from_slice(&origins[first + old_index..][..len]);
        }
    }
    origins.splice(first..first + old_lines.len(), middle);
}

/// The lengths of the start and the end that two texts share, in whole lines.
pub(super) fn shared_lines(old: &str, new: &str) -> (usize, usize) {
    let (start, end) = shared_ends(old, new);
    let start = old[..start].rfind('\n').map_or(0, |at| at + 1);
    (start, old[old.len() - end..].find('\n').map_or(0, |at| end - at - 1))
}
