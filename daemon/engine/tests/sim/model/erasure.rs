//! Purge and retention, and which words they must take off the disk.

use std::collections::BTreeSet;

use memhold_model::ProposalState;
use memhold_model::Reason::*;

use super::{Model, Outcome, Step, check, words};
use crate::op::{Path, Purge, message};

/// How many ticks retention has dealt with.
#[derive(Clone, Debug, Default)]
pub struct Sweeps {
    logged: usize,
    /// By the sweep that is under way.
    pub planned: Option<usize>,
}

impl Model {
    pub(super) fn purge(&mut self, me: &str, target: Purge) -> Outcome {
        check(me == "admin", Forbidden)?;
        self.erasures += 1;
        match target {
            Purge::Page(path) => self.purge_pages(path),
            Purge::Source(id) => self.source(me, id).map(|at| self.sources[at].is_erased = true),
            Purge::Proposal(id) => self.proposal(me, id).map(|at| self.purge_proposal(at)),
        }
    }

    fn purge_proposal(&mut self, at: usize) {
        self.proposals[at].state = ProposalState::Purged;
        self.unsaid.extend(&self.proposals[at].calls);
    }

    /// The pages that are at the path or were deleted there, and the proposals for any of their paths.
    fn purge_pages(&mut self, path: Path) -> Outcome {
        let pages = self.history.iter().filter(|it| it.path == path).map(|it| it.page);
        let mut pages: BTreeSet<_> = pages.collect();
        pages.retain(|page| self.versions(*page).next_back().unwrap().path == path);
        self.take(None, path, Step::Line(None));
        let (kept, mut paths) = (self.present(path).map(|it| it.written), BTreeSet::from([path]));
        for version in self.history.iter_mut().filter(|it| pages.contains(&it.page)) {
            version.is_erased = Some(version.written) != kept;
            paths.insert(version.path);
            self.unsaid.insert(version.call);
        }
        for change in self.line_changes.iter_mut().filter(|it| pages.contains(&it.page)) {
            change.is_erased = true;
            self.unsaid.insert(change.call);
        }
        let is_touched = |at: &usize| {
            let proposal = &self.proposals[*at];
            proposal.state != ProposalState::Purged && !proposal.paths.is_disjoint(&paths)
        };
        let touched: Vec<_> = (0..self.proposals.len()).filter(is_touched).collect();
        touched.iter().for_each(|at| self.purge_proposal(*at));
        check(!pages.is_empty() || !touched.is_empty(), NotFound)
    }

    /// A sweep stops at the first record that is too young, however the clock has stepped. `unlogged`
    /// is how far the daemon's own sweeps have found nothing, which only it knows.
    pub fn plan_sweep(&mut self, retention: u64, unlogged: usize) {
        let swept = self.sweeps.logged.max(unlogged);
        let old = self.ticks[swept..].iter().take_while(|time| **time + retention < self.wall);
        self.sweeps.planned = Some(swept + old.count());
    }

    pub(super) fn log_sweep(&mut self) {
        if let Some(horizon) = self.sweeps.planned.take() {
            self.erase_before(horizon);
            (self.sweeps.logged, self.erasures) = (horizon, self.erasures + 1);
            self.notes.push("swept");
        }
    }

    /// For a sweep that logged nothing, and so must have had nothing to erase. Returns how far it got.
    pub fn skip_sweep(&mut self) -> Option<usize> {
        self.sweeps.planned.take().inspect(|horizon| self.erase_before(*horizon))
    }

    /// Erases each text that was replaced or deleted before the tick, and each source that has not
    /// grown since.
    fn erase_before(&mut self, horizon: usize) {
        for at in 0..self.history.partition_point(|version| version.tick < horizon) {
            let (earlier, [version, ..]) = self.history.split_at_mut(at) else { unreachable!() };
            version.is_erased |= version.is_deletion;
            for old in earlier.iter_mut().filter(|old| old.page == version.page) {
                old.is_erased |= version.is_deletion || old.written != version.written;
            }
        }
        self.sources.iter_mut().for_each(|source| source.is_erased |= source.grew < horizon);
    }

    /// The words that are in erased texts and in no other.
    pub fn erased_words(&self) -> BTreeSet<String> {
        let versions = self.history.iter().map(|it| (it.is_erased, &*it.text));
        let lines =
            self.line_changes.iter().filter_map(|it| Some((it.is_erased, it.after.as_deref()?)));
        let proposed = self
            .proposals
            .iter()
            .flat_map(|it| it.texts().map(|text| (it.state == ProposalState::Purged, text)));
        let turns =
            self.sources.iter().flat_map(|it| it.turns.iter().map(|turn| (it.is_erased, &**turn)));
        let mut found = [BTreeSet::new(), BTreeSet::new()];
        for (is_erased, text) in versions.chain(lines).chain(proposed).chain(turns) {
            found[usize::from(is_erased)].extend(words(text));
        }
        let [kept, erased] = found;
        let messages = self.unsaid.iter().map(|call| message(*call));
        erased.difference(&kept).map(|word| word.to_string()).chain(messages).collect()
    }
}
