//! Takes some versions' changes out of a page while keeping all the others'. The engine's plan of
//! an undo feeds a page's versions to a [`Weave`], oldest first.
//!
//! "Weave" is the term from SCCS for a list of every line that a text has had, in order, with the
//! versions that switched each on and off. So a line that is undone can lie between two that are
//! kept, which a merge of texts would call a conflict.
//!
//! Only the lines between the start and the end that two versions share are compared, so a long
//! history of small changes to a large page is cheap.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;

use crate::markdown::line_end;
use crate::merge::{self, Hunk};
use crate::shared::shared_lines;
use crate::work;

/// A gap with more lines than this forgets those that are gone and that no undone version touched.
/// A line that is rewritten again and again would otherwise make each change dearer than the last.
const GAP_LINES: usize = 32;

/// What the undo is to do with the next version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// The version is to be taken out.
    Undone,
    Kept,
    /// The version is kept. It appended under a heading, which it therefore needs.
    KeptUnderHeading,
    /// The version is kept. It is itself an undo or a revert, so it cancels what it takes back.
    Reversal,
}

/// The versions that switched something on or off, in order.
#[derive(Default)]
pub struct Turns(Vec<Switch>);

#[derive(Clone, Copy)]
struct Switch {
    is_undone: bool,
    hunk: usize,
}

impl Turns {
    pub fn add(&mut self, version: Version) {
        self.add_of(version, 0);
    }

    fn add_of(&mut self, version: Version, hunk: usize) {
        let cancels = |last: &mut Switch| match version {
            Version::Undone => last.is_undone,
            Version::Reversal => !last.is_undone,
            // What another takes away and writes again is then theirs.
            Version::Kept | Version::KeptUnderHeading => false,
        };
        if self.0.pop_if(cancels).is_none() {
            self.0.push(Switch { is_undone: version == Version::Undone, hunk });
        }
    }

    /// Whether the undo would switch it back.
    pub fn is_undone(&self) -> bool {
        self.undone_hunk().is_some()
    }

    fn has_undone(&self) -> bool {
        self.0.iter().any(|switch| switch.is_undone)
    }

    fn undone_hunk(&self) -> Option<usize> {
        self.0.last().filter(|last| last.is_undone).map(|last| last.hunk)
    }
}

struct Line {
    text: String,
    is_present: bool,
    switches: Turns,
}

/// Lines are the same whatever their endings, so that an editor which converts those changes none.
fn content(line: &str) -> &str {
    line.strip_suffix('\n').map_or(line, |line| line.strip_suffix('\r').unwrap_or(line))
}

impl Line {
    fn new(text: String, is_present: bool) -> Self {
        Self { text, is_present, switches: Turns::default() }
    }

    fn switch(&mut self, version: Version, hunk: usize) {
        self.is_present = !self.is_present;
        self.switches.add_of(version, hunk);
    }

    fn is_heading(&self) -> bool {
        self.text.starts_with('#') && self.text.trim_start_matches('#').starts_with(' ')
    }
}

pub struct Weave {
    lines: Vec<Line>,
    hunks: usize,
    /// Whether the last version that is kept has no final line ending.
    is_unended: bool,
    /// The latest version.
    latest: String,
    /// The texts of the lines that undone versions brought or took.
    undone_texts: HashSet<String>,
    /// Whether an undone version converted line endings, which the lines here have not followed.
    has_old_endings: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Unwoven {
    pub text: String,
    /// Lines that others made out of undone ones. They stay in the text.
    pub conflicts: Vec<String>,
}

impl Weave {
    /// Starts from the page as it was before the first change to undo.
    pub fn new(text: &str) -> Self {
        let lines = merge::lines(text).into_iter().map(|line| Line::new(line.into_owned(), true));
        Self {
            lines: lines.collect(),
            hunks: 0,
            is_unended: merge::is_unended(text),
            latest: text.to_owned(),
            undone_texts: HashSet::new(),
            has_old_endings: false,
        }
    }

    /// Adds the page's next version.
    pub fn add(&mut self, text: &str, version: Version) {
        let mut latest = std::mem::take(&mut self.latest);
        let (mut start, mut end) = shared_lines(&latest, text);
        work::count_copy(text.len());
        work::count_text(latest.len() + text.len() - 2 * (start + end));
        let is_kept = version != Version::Undone;
        let may_be_undo = is_kept && {
            let changed = [&latest[start..latest.len() - end], &text[start..text.len() - end]];
            changed.into_iter().flat_map(str::lines).any(|line| self.undone_texts.contains(line))
        };
        let is_done = may_be_undo && self.apply_if_same_as_undo(text, version);
        if is_done || (is_kept && std::mem::take(&mut self.has_old_endings)) {
            (start, end) = (0, 0);
        }

        let mut changed = text[start..text.len() - end].to_owned();
        if merge::is_unended(&changed) {
            changed.push_str(line_end(text).unwrap_or("\n"));
        }
        let new: Vec<_> = changed.split_inclusive('\n').collect();
        let (mut first, mut rest) = (0, Vec::new());
        if !is_done {
            let [old_count, later] = [start..latest.len() - end, latest.len() - end..latest.len()]
                .map(|part| latest[part].split_inclusive('\n').count());
            work::count_copy(later * size_of::<Line>());
            let window = self.window(old_count, later);
            (first, rest) = (window.start, self.lines.split_off(window.end));
            self.apply_diff(first, &Vec::from_iter(new.iter().map(|line| content(line))), version);
        }
        self.set_texts(first, &new, version);
        self.lines.append(&mut rest);

        if matches!(version, Version::Kept | Version::KeptUnderHeading) {
            self.is_unended = merge::is_unended(text);
        }
        latest.replace_range(start..latest.len() - end, &text[start..text.len() - end]);
        self.latest = latest;
    }

    /// Returns the range of the `count` present lines that precede the last `later`, with the
    /// absent ones around them. It counts from the end, because that is where pages mostly change.
    fn window(&self, count: usize, later: usize) -> Range<usize> {
        let mut present = (0..self.lines.len()).rev().filter(|at| self.lines[*at].is_present);
        let end = later.checked_sub(1).and_then(|last| present.nth(last));
        present.nth(count).map_or(0, |at| at + 1)..end.unwrap_or(self.lines.len())
    }

    /// Gives the present lines from `first` on their texts, and their endings unless those are undone.
    fn set_texts(&mut self, first: usize, texts: &[&str], version: Version) {
        let present = self.lines[first..].iter_mut().filter(|line| line.is_present);
        for (line, text) in present.zip(texts).filter(|(line, text)| line.text != **text) {
            if line.text.is_empty() || version != Version::Undone {
                (*text).clone_into(&mut line.text);
            } else {
                self.has_old_endings = true;
            }
        }
        if version == Version::Undone {
            let undone = self.lines[first..].iter().filter(|line| line.switches.has_undone());
            self.undone_texts.extend(undone.map(|line| content(&line.text).to_owned()));
        }
    }

    /// Recognises a version that does just what the undo would. A diff could not tell which of
    /// several equal lines it took out, and a second run would then take another.
    fn apply_if_same_as_undo(&mut self, text: &str, version: Version) -> bool {
        let stays = self.outcome().0;
        let kept = self.lines.iter().zip(&stays).filter(|(_, stays)| **stays);
        let kept = kept.map(|(line, _)| content(&line.text));
        if !kept.eq(merge::lines(text).iter().map(|line| content(line))) {
            return false;
        }
        self.hunks += 1;
        for (line, stays) in self.lines.iter_mut().zip(stays) {
            if line.is_present != stays {
                line.switch(version, self.hunks);
            }
        }
        true
    }

    /// Makes `new` the present lines from `first` on. New lines are left without their text.
    fn apply_diff(&mut self, first: usize, new: &[&str], version: Version) {
        let window = self.lines.split_off(first);
        let present: Vec<_> = (0..window.len()).filter(|at| window[*at].is_present).collect();
        let old: Vec<_> = present.iter().map(|at| content(&window[*at].text)).collect();
        let (hunks, total, first_hunk) = (merge::hunks(&old, new), window.len(), self.hunks + 1);

        let (mut rest, mut taken) = (window.into_iter(), 0);
        for Hunk { old, new: added } in hunks {
            // The gap is all that lies between the two lines that stay.
            let start = old.start.checked_sub(1).map_or(0, |before| present[before] + 1);
            let end = present.get(old.end).copied().unwrap_or(total);
            self.lines.extend(rest.by_ref().take(start - taken));
            if version == Version::KeptUnderHeading {
                self.keep_last_heading();
            }
            let gap = rest.by_ref().take(end - start).collect();
            taken = end;
            self.hunks += 1;
            self.fill_gap(gap, &new[added], version);
        }
        self.lines.extend(rest);
        if version != Version::Undone {
            self.track_moves(first, new, first_hunk);
        }
    }

    /// Keeps the last heading so far, with the blank line above it, even if an undone version added
    /// it.
    fn keep_last_heading(&mut self) {
        let (mut passed, line_bytes) = (0, size_of::<Line>());
        let above = self.lines.iter_mut().rev().inspect(|_| passed += 1);
        let mut above = above.filter(|line| line.is_present);
        let heading = above.find(|line| line.is_heading());
        let blank = above.next().filter(|line| line.text.trim().is_empty());
        for line in [heading, blank].into_iter().flatten() {
            line.switches = Turns::default();
        }
        work::count_copy(passed * line_bytes);
    }

    /// An undone line that the latest version took from one place and put in another is still undone.
    fn track_moves(&mut self, first: usize, new: &[&str], first_hunk: usize) {
        let mut taken: HashMap<String, Vec<usize>> = HashMap::new();
        for (at, line) in (first..).zip(&self.lines[first..]).filter(|(_, line)| !line.is_present) {
            if let [.., brought, took] = line.switches.0[..]
                && brought.is_undone
                && took.hunk >= first_hunk
                && !line.text.trim().is_empty()
            {
                taken.entry(content(&line.text).to_owned()).or_default().push(at);
            }
        }
        if taken.is_empty() {
            return;
        }
        let mut present = Vec::from_iter(first..self.lines.len());
        present.retain(|at| self.lines[*at].is_present);
        for (at, text) in present.into_iter().zip(new) {
            if self.lines[at].text.is_empty()
                && let Some(from) = taken.get_mut(*text).and_then(Vec::pop)
            {
                self.lines[at].switches = std::mem::take(&mut self.lines[from].switches);
                self.lines[at].switches.0.pop();
            }
        }
    }

    /// Makes `added` the only lines present in a gap. One that stood there before is switched on
    /// again, so that it is not put back twice, and an undo can itself be undone.
    fn fill_gap(&mut self, mut gap: Vec<Line>, added: &[&str], version: Version) {
        if gap.len() > GAP_LINES {
            gap.retain(|line| line.is_present || line.switches.has_undone());
        }
        let mut absent: HashMap<String, VecDeque<usize>> = HashMap::new();
        for (at, line) in gap.iter_mut().enumerate() {
            if line.is_present {
                line.switch(version, self.hunks);
            } else if !added.is_empty() {
                absent.entry(content(&line.text).to_owned()).or_default().push_back(at);
            }
        }
        let (mut gap, mut taken, mut fresh) = (gap.into_iter(), 0, Vec::new());
        for text in added {
            let earlier = absent.get_mut(*text).and_then(|places| {
                std::iter::from_fn(|| places.pop_front()).find(|place| *place >= taken)
            });
            let line = match earlier {
                None => {
                    fresh.push(Line::new(String::new(), false));
                    fresh.last_mut()
                }
                Some(place) => {
                    self.lines.extend(gap.by_ref().take(place - taken));
                    self.lines.extend(fresh.drain(..).chain(gap.next()));
                    taken = place + 1;
                    self.lines.last_mut()
                }
            };
            if let Some(line) = line {
                line.switch(version, self.hunks);
            }
        }
        self.lines.extend(gap.chain(fresh));
    }

    /// Returns whether each line stays, and which of those that do are in conflict.
    fn outcome(&self) -> (Vec<bool>, Vec<&Line>) {
        work::count_text(self.lines.len() * size_of::<Line>());
        let absent = || self.lines.iter().filter(|line| !line.is_present);
        // These collect each undone hunk whose lines another hunk has replaced, and that other
        // hunk.
        let (mut overwritten, mut overwriting) = (HashSet::new(), HashSet::new());
        for line in absent() {
            if let [.., brought, took] = line.switches.0[..]
                && brought.is_undone
                && !took.is_undone
            {
                overwritten.insert(brought.hunk);
                overwriting.insert(took.hunk);
            }
        }
        // What such a hunk replaced cannot come back beside its successor, so it is left whole.
        let held = absent().filter_map(|line| {
            line.switches.undone_hunk().filter(|hunk| overwritten.contains(hunk))
        });
        let held: HashSet<_> = held.collect();
        let (mut staying, mut conflicts) = (Vec::new(), Vec::new());
        for line in &self.lines {
            let is_held = line.switches.undone_hunk().is_some_and(|hunk| held.contains(&hunk));
            let stays = line.is_present != (line.switches.is_undone() && !is_held);
            let is_derived = matches!(line.switches.0[..], [it] if overwriting.contains(&it.hunk));
            if stays && (is_held || is_derived) {
                conflicts.push(line);
            }
            staying.push(stays);
        }
        (staying, conflicts)
    }

    pub fn finish(self) -> Unwoven {
        let (stays, conflicts) = self.outcome();
        let kept =
            self.lines.iter().zip(stays).filter(|(_, stays)| *stays).map(|(line, _)| &*line.text);
        let conflicts = conflicts.into_iter().map(|line| content(&line.text).to_owned()).collect();
        Unwoven { text: merge::join(kept, self.is_unended), conflicts }
    }
}
