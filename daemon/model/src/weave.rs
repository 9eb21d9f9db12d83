//! Taking some versions' changes out of a page while keeping all the others'.
//!
//! A weave holds every line that the page has had, in order, with who switched it on and off. So a
//! line that is undone can lie between two that are kept, which a merge of texts would call a conflict.
//! Only the lines between the start and the end that two versions share are compared, so a long
//! history of small changes to a large page is cheap.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;

use crate::markdown::line_end;
use crate::merge::{self, Hunk};
use crate::shared::shared_lines;

/// A gap with more lines than this forgets those that are gone and that no undone version touched.
/// A line that is rewritten again and again would otherwise make each change dearer than the last.
const GAP_LINES: usize = 32;

/// What the next version is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// One to take out.
    Undone,
    Kept,
    /// Kept, and appended under a heading, which it therefore needs.
    KeptUnderHeading,
    /// Kept, and itself an undo or a revert: it cancels what it takes back.
    Reversal,
}

/// Who made something come or go, in order.
#[derive(Default)]
pub struct Turns(Vec<Turn>);

#[derive(Clone, Copy)]
struct Turn {
    is_undone: bool,
    hunk: usize,
}

impl Turns {
    pub fn add(&mut self, version: Version) {
        self.add_of(version, 0);
    }

    fn add_of(&mut self, version: Version, hunk: usize) {
        let cancels = |last: &mut Turn| match version {
            Version::Undone => last.is_undone,
            Version::Reversal => !last.is_undone,
            // What another takes away and writes again is then theirs.
            Version::Kept | Version::KeptUnderHeading => false,
        };
        if self.0.pop_if(cancels).is_none() {
            self.0.push(Turn { is_undone: version == Version::Undone, hunk });
        }
    }

    /// Whether the undo would turn it back.
    pub fn is_undone(&self) -> bool {
        self.undone_hunk().is_some()
    }

    fn has_undone(&self) -> bool {
        self.0.iter().any(|turn| turn.is_undone)
    }

    fn undone_hunk(&self) -> Option<usize> {
        self.0.last().filter(|last| last.is_undone).map(|last| last.hunk)
    }
}

struct Line {
    text: String,
    is_present: bool,
    turns: Turns,
}

/// Lines are the same whatever their endings, so that an editor which converts those changes none.
fn bare(line: &str) -> &str {
    line.strip_suffix('\n').map_or(line, |line| line.strip_suffix('\r').unwrap_or(line))
}

impl Line {
    fn switch(&mut self, version: Version, hunk: usize) {
        self.is_present = !self.is_present;
        self.turns.add_of(version, hunk);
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
        let line = |text: Cow<'_, str>| Line {
            text: text.into_owned(),
            is_present: true,
            turns: Turns::default(),
        };
        let lines = merge::lines(text).into_iter().map(line).collect();
        Self {
            lines,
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
        let is_kept = version != Version::Undone;
        let may_be_undo = is_kept && {
            let changed = [&latest[start..latest.len() - end], &text[start..text.len() - end]];
            changed.into_iter().flat_map(str::lines).any(|line| self.undone_texts.contains(line))
        };
        let is_done = may_be_undo && self.take_as_done(text, version);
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
            let old_count = latest[start..latest.len() - end].split_inclusive('\n').count();
            let window = self.window(text[..start].matches('\n').count(), old_count);
            (first, rest) = (window.start, self.lines.split_off(window.end));
            self.follow(first, &Vec::from_iter(new.iter().map(|line| bare(line))), version);
        }
        self.take_texts(first, &new, version);
        self.lines.append(&mut rest);

        if matches!(version, Version::Kept | Version::KeptUnderHeading) {
            self.is_unended = merge::is_unended(text);
        }
        text.clone_into(&mut latest);
        self.latest = latest;
    }

    /// The `count` present lines that follow the first `skipped`, with the absent ones around them.
    fn window(&self, skipped: usize, count: usize) -> Range<usize> {
        let mut present = (0..self.lines.len()).filter(|at| self.lines[*at].is_present);
        let before = skipped.checked_sub(1).and_then(|last| present.nth(last));
        before.map_or(0, |at| at + 1)..present.nth(count).unwrap_or(self.lines.len())
    }

    /// Gives the present lines from `first` on their texts, and their endings unless those are undone.
    fn take_texts(&mut self, first: usize, texts: &[&str], version: Version) {
        let present = self.lines[first..].iter_mut().filter(|line| line.is_present);
        for (line, text) in present.zip(texts).filter(|(line, text)| line.text != **text) {
            if line.text.is_empty() || version != Version::Undone {
                (*text).clone_into(&mut line.text);
            } else {
                self.has_old_endings = true;
            }
        }
        if version == Version::Undone {
            let undone = self.lines[first..].iter().filter(|line| line.turns.has_undone());
            self.undone_texts.extend(undone.map(|line| bare(&line.text).to_owned()));
        }
    }

    /// Recognises a version that does just what the undo would. A diff could not tell which of
    /// several equal lines it took out, and a second run would then take another.
    fn take_as_done(&mut self, text: &str, version: Version) -> bool {
        let stays = self.outcome().0;
        let kept = self.lines.iter().zip(&stays).filter(|(_, stays)| **stays);
        if !kept.map(|(line, _)| bare(&line.text)).eq(merge::lines(text).iter().map(|it| bare(it)))
        {
            return false;
        }
        self.hunks += 1;
        let turned =
            self.lines.iter_mut().zip(stays).filter(|(line, stays)| line.is_present != *stays);
        turned.for_each(|(line, _)| line.switch(version, self.hunks));
        true
    }

    /// Makes `new` the present lines from `first` on. New lines are left without their text.
    fn follow(&mut self, first: usize, new: &[&str], version: Version) {
        let window = self.lines.split_off(first);
        let present: Vec<_> = (0..window.len()).filter(|at| window[*at].is_present).collect();
        let old: Vec<_> = present.iter().map(|at| bare(&window[*at].text)).collect();
        let (hunks, total, first_hunk) = (merge::hunks(&old, new), window.len(), self.hunks + 1);

        let (mut rest, mut taken) = (window.into_iter(), 0);
        for Hunk { old, new: added } in hunks {
            // All that lies between the two lines that stay.
            let start = old.start.checked_sub(1).map_or(0, |before| present[before] + 1);
            let end = present.get(old.end).copied().unwrap_or(total);
            self.lines.extend(rest.by_ref().take(start - taken));
            if version == Version::KeptUnderHeading {
                self.keep_last_heading();
            }
            let gap = rest.by_ref().take(end - start).collect();
            taken = end;
            self.hunks += 1;
            self.fill(gap, &new[added], version);
        }
        self.lines.extend(rest);
        if version != Version::Undone {
            self.follow_moves(first, new, first_hunk);
        }
    }

    /// With the blank line above it.
    fn keep_last_heading(&mut self) {
        let mut above = self.lines.iter_mut().rev().filter(|line| line.is_present);
        let heading = above.find(|line| line.is_heading());
        let blank = above.next().filter(|line| line.text.trim().is_empty());
        heading.into_iter().chain(blank).for_each(|line| line.turns = Turns::default());
    }

    /// An undone line that the latest version took from one place and put in another is still undone.
    fn follow_moves(&mut self, first: usize, new: &[&str], first_hunk: usize) {
        let mut taken: HashMap<String, Vec<usize>> = HashMap::new();
        for (at, line) in (first..).zip(&self.lines[first..]).filter(|(_, line)| !line.is_present) {
            if matches!(line.turns.0[..], [.., brought, took] if brought.is_undone && took.hunk >= first_hunk)
                && !line.text.trim().is_empty()
            {
                taken.entry(bare(&line.text).to_owned()).or_default().push(at);
            }
        }
        let present: Vec<_> = (first..self.lines.len())
            .filter(|at| !taken.is_empty() && self.lines[*at].is_present)
            .collect();
        for (at, text) in present.into_iter().zip(new) {
            if self.lines[at].text.is_empty()
                && let Some(from) = taken.get_mut(*text).and_then(Vec::pop)
            {
                self.lines[at].turns = std::mem::take(&mut self.lines[from].turns);
                self.lines[at].turns.0.pop();
            }
        }
    }

    /// Makes `added` the only lines present in a gap. One that stood there before is switched on
    /// again, so that it is not put back twice, and an undo can itself be undone.
    fn fill(&mut self, mut gap: Vec<Line>, added: &[&str], version: Version) {
        if gap.len() > GAP_LINES {
            gap.retain(|line| line.is_present || line.turns.has_undone());
        }
        let mut absent: HashMap<String, VecDeque<usize>> = HashMap::new();
        for (at, line) in gap.iter_mut().enumerate() {
            if line.is_present {
                line.switch(version, self.hunks);
            } else if !added.is_empty() {
                absent.entry(bare(&line.text).to_owned()).or_default().push_back(at);
            }
        }
        let (mut gap, mut taken, mut fresh) = (gap.into_iter(), 0, Vec::new());
        for text in added {
            let earlier = absent.get_mut(*text).and_then(|places| {
                std::iter::from_fn(|| places.pop_front()).find(|place| *place >= taken)
            });
            let line = match earlier {
                None => {
                    fresh.push(Line {
                        text: String::new(),
                        is_present: false,
                        turns: Turns::default(),
                    });
                    fresh.last_mut()
                }
                Some(place) => {
                    self.lines.extend(gap.by_ref().take(place - taken));
                    self.lines.extend(fresh.drain(..).chain(gap.next()));
                    taken = place + 1;
                    self.lines.last_mut()
                }
            };
            line.into_iter().for_each(|line| line.switch(version, self.hunks));
        }
        self.lines.extend(gap.chain(fresh));
    }

    /// Whether each line stays, and which of those that do are in conflict.
    fn outcome(&self) -> (Vec<bool>, Vec<&Line>) {
        let absent = || self.lines.iter().filter(|line| !line.is_present);
        // An undone hunk whose lines another hunk has replaced, and that other hunk.
        let (mut overwritten, mut overwriting) = (HashSet::new(), HashSet::new());
        for line in absent() {
            if let [.., brought, took] = line.turns.0[..]
                && brought.is_undone
                && !took.is_undone
            {
                overwritten.insert(brought.hunk);
                overwriting.insert(took.hunk);
            }
        }
        // What such a hunk replaced cannot come back beside its successor, so it is left whole.
        let held = absent()
            .filter_map(|line| line.turns.undone_hunk().filter(|hunk| overwritten.contains(hunk)));
        let (held, mut conflicts): (HashSet<_>, _) = (held.collect(), Vec::new());
        let stays = self.lines.iter().map(|line| {
            let is_held = line.turns.undone_hunk().is_some_and(|hunk| held.contains(&hunk));
            let stays = line.is_present != (line.turns.is_undone() && !is_held);
            let is_derived = matches!(line.turns.0[..], [made] if overwriting.contains(&made.hunk));
            conflicts.extend((stays && (is_held || is_derived)).then_some(line));
            stays
        });
        (stays.collect(), conflicts)
    }

    pub fn finish(self) -> Unwoven {
        let (stays, conflicts) = self.outcome();
        let kept =
            self.lines.iter().zip(stays).filter(|(_, stays)| *stays).map(|(line, _)| &*line.text);
        let conflicts = conflicts.into_iter().map(|line| bare(&line.text).to_owned()).collect();
        Unwoven { text: merge::join(kept, self.is_unended), conflicts }
    }
}
