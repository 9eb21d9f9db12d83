//! Filing, accepting and closing proposals.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use memhold_model::Reason::{self, *};
use memhold_model::{Level, ProposalState};

use super::{Model, Outcome, Step, check, words};
use crate::op::{Change, Commit, Edit, Name, Path, Promotion};

#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    path: Path,
    /// Where in the history the version is that it was made from.
    base: Option<usize>,
    step: Step,
    /// The edit or append as it was asked, if it is one.
    asked: Option<Edit>,
}

#[derive(Clone, Debug)]
pub struct Proposal {
    pub id: Option<u64>,
    pub author: Name,
    pub paths: BTreeSet<Path>,
    pub state: ProposalState,
    items: Rc<[Item]>,
    /// Where in the history the versions are that stood at its paths when it was filed.
    stood: BTreeMap<Path, usize>,
    /// The same for two that change the same lines in the same way, under the same heading.
    gist: Rc<str>,
    needs_manager: bool,
    /// The calls that filed it, filed it again and closed it.
    pub calls: Vec<u64>,
}

impl Proposal {
    pub(super) fn texts(&self) -> impl Iterator<Item = &str> {
        let brought = self.items.iter().filter_map(|item| match &item.step {
            Step::Write(text) | Step::Line(Some(text)) => Some(text.as_str()),
            _ => None,
        });
        brought.chain(self.items.iter().filter_map(|item| match &item.asked {
            Some(Edit::Swap(old, _)) => Some(old.as_str()),
            _ => None,
        }))
    }
}

/// With the heading above them.
fn differing_lines<'a>(old: &'a str, new: &'a str) -> (&'a str, [Vec<&'a str>; 2]) {
    let [mut old, mut new] = [old, new].map(|text| text.lines().collect::<Vec<_>>());
    let mut heading = "";
    while !old.is_empty() && old.first() == new.first() {
        let (line, _) = (old.remove(0), new.remove(0));
        heading = if line.starts_with('#') { line } else { heading };
    }
    while !old.is_empty() && old.last() == new.last() {
        (_, _) = (old.pop(), new.pop());
    }
    (heading, [old, new].map(|lines| lines.into_iter().filter(|line| !line.is_empty()).collect()))
}

impl Model {
    fn base_text(&self, item: &Item) -> &str {
        item.base.map_or("", |at| &self.history[at].text)
    }

    /// A change is made to the version that it names, even if the page has moved on.
    fn item(&self, me: &str, change @ Change { path, edit, .. }: &Change) -> Outcome<Item> {
        let mut base = self.pages.get(path).copied();
        if let Edit::Replace(_, at) | Edit::Delete(at) | Edit::Move(_, at) | Edit::Revert(_, at) =
            edit
        {
            let is_same_page = |then: &usize| {
                self.present(path).is_some_and(|it| it.page == self.history[*then].page)
            };
            base = self.stood_at(path, *at).filter(is_same_page).or(base);
        }
        check(self.reach(me, path) >= Level::Propose, Forbidden)?;
        let step = match self.step(me, change, base.map(|at| &self.history[at]))? {
            Step::Revive(text) => Step::Write(text),
            step => step,
        };
        let is_asked = matches!(edit, Edit::Append(..) | Edit::Swap(..)) && step != Step::Keep;
        let item = Item { path, base, step, asked: is_asked.then(|| edit.clone()) };
        if let Step::Move(to) = item.step {
            check(self.reach(me, to) >= Level::Propose, Forbidden)?;
            self.check_room(to, self.base_text(&item))?;
        }
        Ok(item)
    }

    fn has_lost_base(&self, item: &Item) -> bool {
        item.base.is_some_and(|at| self.history[at].is_erased)
    }

    fn draft(&self, me: &str, commit: &Commit) -> Outcome<Proposal> {
        let items = commit.changes.iter().map(|change| self.item(me, change));
        let mut items = items.collect::<Outcome<Vec<_>>>()?;
        if let Some(promotion @ Promotion { path, line, .. }) = &commit.promotion {
            check(self.reach(me, path) >= Level::Propose, Forbidden)?;
            if items.is_empty() {
                self.check_promoted_page(promotion)?;
            }
            let (base, step) = (self.pages.get(path).copied(), Step::Line(line.clone()));
            items.push(Item { path, base, step, asked: None });
        }
        let is_lost = |item: &Item| matches!(item.step, Step::Write(_)) && self.has_lost_base(item);
        check(!items.iter().any(is_lost), Erased)?;
        check(items.iter().any(|item| item.step != Step::Keep), Invalid)?;
        items.sort_by_key(|item| item.step == Step::Keep);

        let (mut paths, mut gist) = (BTreeSet::new(), String::new());
        for item @ Item { path, step, .. } in &items {
            paths.insert(*path);
            paths.extend(if let Step::Move(to) = step { Some(*to) } else { None });
            gist += &match step {
                Step::Write(new) => {
                    format!("{path}{:?}", differing_lines(self.base_text(item), new))
                }
                Step::Delete => format!("{path}{:?}", self.base_text(item)),
                step => format!("{path}{step:?}"),
            };
        }
        Ok(Proposal {
            id: None,
            author: me.into(),
            stood: self.standing_at(&paths),
            paths,
            state: ProposalState::Open,
            items: items.into(),
            gist: gist.into(),
            needs_manager: commit.promotion.is_some(),
            calls: vec![self.deciding],
        })
    }

    fn standing_at(&self, paths: &BTreeSet<Path>) -> BTreeMap<Path, usize> {
        paths.iter().filter_map(|path| Some((*path, *self.pages.get(path)?))).collect()
    }

    fn file(&mut self, new: Proposal, only_new: bool) {
        let last = |is_twin: &dyn Fn(&Proposal) -> bool, states: &[ProposalState]| {
            let at = self.proposals.iter().rposition(|it| it.author == new.author && is_twin(it));
            at.filter(|at| states.contains(&self.proposals[*at].state))
        };
        let does_the_same =
            |it: &Proposal| it.items == new.items && it.needs_manager == new.needs_manager;
        let settled = [ProposalState::Accepted, ProposalState::Rejected];
        let twin = last(&does_the_same, &[ProposalState::Open]).or(last(
            &|it| it.gist == new.gist,
            &settled,
        )
        .filter(|_| only_new));
        match twin.map(|at| &mut self.proposals[at]) {
            Some(twin) => {
                twin.calls.extend(new.calls);
                self.notes.push("filed again");
            }
            None => self.proposals.push(new),
        }
    }

    pub(super) fn propose(
        &mut self,
        me: &str,
        commit: &Commit,
        only_new: bool,
        accepts: bool,
    ) -> Outcome {
        let new = self.draft(me, commit)?;
        if !accepts {
            self.file(new, only_new);
            return Ok(());
        }
        check(new.paths.iter().all(|path| self.manages(me, path)), Forbidden)?;
        self.notes.push("filed and accepted");
        self.commit(me, commit, Some(&[]))?;
        // Its pages are those that stand at its paths once its own revision is applied.
        let stood = self.standing_at(&new.paths);
        self.proposals.push(Proposal { state: ProposalState::Accepted, stood, ..new });
        Ok(())
    }

    /// Returns whether the commit was kept as a proposal.
    pub(super) fn keep_refused(&mut self, me: &str, commit: &Commit, why: Reason) -> bool {
        let is_kept = matches!(why, NotOwner | Forbidden | LeaseHeld | LeaseLost | LeaseRequired);
        let Some(Ok(new)) = is_kept.then(|| self.draft(me, commit)) else { return false };
        self.file(Proposal { needs_manager: new.needs_manager || why == LeaseLost, ..new }, false);
        self.notes.push("kept as a proposal");
        true
    }

    /// One of a proposal's paths, and where the page that stood there is now.
    fn then_and_now(&self, proposal: &Proposal, path: Path) -> [Path; 2] {
        let page = proposal.stood.get(path).map(|at| self.history[*at].page);
        let last = page.and_then(|page| self.versions(page).next_back());
        [path, last.filter(|it| !it.is_deletion).map_or(path, |it| it.path)]
    }

    /// Its index, if the caller may see it.
    pub(super) fn proposal(&self, me: &str, id: u64) -> Outcome<usize> {
        let at = self.proposals.iter().position(|it| it.id == Some(id)).ok_or(NotFound)?;
        let proposal @ Proposal { author, paths, .. } = &self.proposals[at];
        let mut places = paths.iter().flat_map(|path| self.then_and_now(proposal, path));
        let is_concerned = places.any(|path| self.owns(me, path) || self.manages(me, path));
        let reads_all = paths.iter().all(|path| self.reads(me, path));
        check(reads_all && (is_concerned || author == me), NotFound).map(|()| at)
    }

    pub fn reviews(&self, me: &str, proposal: &Proposal) -> bool {
        proposal.paths.iter().all(|path| {
            let is_free = self.owner(path).is_none() && !self.pages.contains_key(path);
            let places = self.then_and_now(proposal, path);
            let is_own = places.iter().any(|path| self.owns(me, path))
                || (is_free && self.level(me, path) >= Level::Write);
            places.iter().any(|path| self.manages(me, path)) || (is_own && !proposal.needs_manager)
        })
    }

    pub(super) fn close(&mut self, at: usize, state: ProposalState) {
        self.proposals[at].state = state;
        self.proposals[at].calls.push(self.deciding);
    }

    pub(super) fn reject(&mut self, me: &str, id: u64) -> Outcome {
        let at = self.proposal(me, id)?;
        let proposal = &self.proposals[at];
        check(proposal.state == ProposalState::Open, Conflict)?;
        let reviews = self.reviews(me, proposal);
        check(reviews || proposal.author == me, Forbidden)?;
        self.close(at, if reviews { ProposalState::Rejected } else { ProposalState::Withdrawn });
        Ok(())
    }

    pub(super) fn open_to_review(&self, me: &str, id: u64) -> Outcome<usize> {
        let at = self.proposal(me, id)?;
        check(self.reviews(me, &self.proposals[at]), Forbidden)?;
        check(self.proposals[at].state == ProposalState::Open, Conflict).map(|()| at)
    }

    /// Where an item's page is now. New text follows it, unless the reviewer may not read it there
    /// or the proposal names that path too.
    fn place(&self, me: &str, proposal: &Proposal, item: &Item) -> Path {
        let base = item.base.filter(|_| matches!(item.step, Step::Write(_)));
        let last = base.and_then(|at| self.versions(self.history[at].page).next_back());
        let may_follow = |path: &Path| self.reads(me, path) && !proposal.paths.contains(path);
        last.filter(|it| !it.is_deletion).map(|it| it.path).filter(may_follow).unwrap_or(item.path)
    }

    /// The paths that accepting a proposal can change.
    pub(super) fn places(&self, me: &str, proposal: &Proposal) -> BTreeSet<Path> {
        let followed = proposal.items.iter().map(|item| self.place(me, proposal, item));
        followed.chain(proposal.paths.iter().copied()).collect()
    }

    /// Whether it can be applied just as it was asked.
    fn still_fits(&self, item: &Item, path: Path) -> bool {
        match (&item.asked, self.present(path)) {
            (Some(Edit::Swap(from, _)), Some(now)) => now.text.matches(from).count() == 1,
            (Some(_), now) => now.is_some() || item.base.is_none(),
            (None, _) => false,
        }
    }

    /// `None` if that depends on a merge.
    fn is_stale(&self, item: &Item, path: Path) -> Option<bool> {
        if self.still_fits(item, path) {
            return Some(false);
        }
        let (base, now) = (item.base.map(|at| &self.history[at]), self.present(path));
        let is_blocked = matches!(item.step, Step::Move(to) if self.pages.contains_key(to));
        if is_blocked || (self.has_lost_base(item) && !matches!(item.step, Step::Line(_))) {
            return Some(true);
        }
        match (base, now, &item.step) {
            (None, now, _) => Some(now.is_some()),
            (Some(base), now, _) if now.is_none_or(|now| now.page != base.page) => Some(true),
            (Some(base), Some(now), _) if base.text == now.text => Some(false),
            (.., Step::Write(_) | Step::Keep) => None,
            (.., step) => Some(!matches!(step, Step::Move(_) | Step::Line(None))),
        }
    }

    /// `None` if it takes a merge. Closing it as stale counts as success here.
    pub(super) fn accept(&mut self, me: &str, id: u64, fences: &[(Path, u64)]) -> Option<Outcome> {
        let at = match self.open_to_review(me, id) {
            Ok(at) => at,
            Err(why) => return Some(Err(why)),
        };
        let proposal = self.proposals[at].clone();
        let items = proposal.items.iter().map(|item| (item, self.place(me, &proposal, item)));
        let items: Vec<_> = items.collect();
        if items.iter().any(|(item, path)| self.is_stale(item, path) == Some(true)) {
            self.close(at, ProposalState::Stale);
            return Some(Ok(()));
        }
        let mut commit = Commit::default();
        for (item, path) in items {
            self.is_stale(item, path)?;
            let base = self.present(path).and_then(|page| page.revision);
            let edit = match (item.step.clone(), base) {
                _ if self.still_fits(item, path) => item.asked.clone()?,
                (Step::Line(line), _) => {
                    let is_due = line.is_some() || self.lines.contains_key(path);
                    commit.promotion = is_due.then_some(Promotion { path, line, base: None });
                    continue;
                }
                (Step::Write(text), None) => Edit::Create(text),
                (Step::Write(text), Some(base)) => Edit::Replace(text, base),
                (Step::Move(to), Some(base)) => Edit::Move(to, base),
                (Step::Delete, Some(base)) => Edit::Delete(base),
                _ => Edit::Replace(self.base_text(item).into(), base?),
            };
            commit.changes.push(Change { path, edit, fence: Self::fence_for(path, fences) });
        }
        self.close(at, ProposalState::Accepted);
        Some(self.commit(me, &commit, Some(fences)))
    }

    /// Whether `after` has all that the proposal brings, and all that its pages gained meanwhile.
    pub(super) fn is_merged_whole(&self, me: &str, proposal: &Proposal, after: &Self) -> bool {
        proposal.items.iter().all(|item| {
            let path = self.place(me, proposal, item);
            let [old, new] = [self, after].map(|it| it.present(path).map(|page| &*page.text));
            match &item.step {
                Step::Write(text) | Step::Revive(text) => words(text)
                    .chain(words(old.unwrap_or_default()))
                    .filter(|word| !self.base_text(item).contains(word))
                    .all(|word| new.is_some_and(|new| new.contains(word))),
                Step::Keep => old == new,
                Step::Delete => new.is_none(),
                Step::Move(to) => new.is_none() && after.present(to).map(|it| &*it.text) == old,
                Step::Line(line) => after.lines.get(item.path) == line.as_ref(),
            }
        })
    }
}
