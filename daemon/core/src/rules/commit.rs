//! Deciding a commit. An ordinary write passes these checks in this order: fence, owner, lease and
//! base. Only then is its text looked at. If one change is refused, so is the whole commit. An
//! undo, or a manager's accept, needs `manage` in place of ownership. The trial of a proposal needs
//! only `propose` and the base, and an append that its folder accepts needs only `write`.

use memhold_model::{Act, Base, Fence, LeaseEnd, Level, Path, Reason, Refusal, Revision, secret};

use super::amendment::{Amended, amend, check_rewritten};
use super::change::{Change, Commit, Group, Hashed, Kind};
use super::deciding::Deciding;
use super::text_work::{Purpose, Task};
use super::{page, pool};
use crate::events::{Actor, Content, Event, How, Page, PageEvent, Splice, Text};
use crate::state::PageTable;
use crate::tables::Result;

/// What an accepted proposal's page events say of where their text came from.
pub(super) struct Credit {
    pub proposal: Revision,
    pub author: Option<Actor>,
    /// The sources that the proposal quotes, for the pages whose appends cite none of their own.
    pub sources: Vec<Revision>,
    pub leaves_unclaimed: bool,
}

/// Decides a commit. It has a `credit` if it is an accepted proposal.
pub(super) fn run(
    deciding: &mut Deciding<'_>,
    commit: &Commit,
    credit: Option<Credit>,
) -> Result<()> {
    let act = if credit.is_some() { Some(Act::Accept) } else { commit.act };
    let mut committing = Committing { act, credit, ..Committing::new(deciding) };
    for (at, group) in commit.groups.iter().enumerate() {
        committing.is_last = at + 1 == commit.groups.len() + commit.promotions.len();
        committing.group(group)?;
        committing.end_lease(group)?;
    }
    for change in &commit.promotions {
        let page = committing.pages.get(&change.path)?;
        committing.deciding.set_promotion(change, page.as_deref())?;
    }
    deciding.set_message(&commit.message);
    Ok(())
}

/// Drafts the page events that a commit would make, for a caller that may only propose it. Each
/// change is made to the version that it names as its base, even if the page has moved on. One that
/// names none is made to the version that it was prepared on, so a busy page cannot keep it out.
pub(super) fn try_out(deciding: &mut Deciding<'_>, commit: &Commit) -> Result<()> {
    let state = deciding.state;
    let mut trial = Committing { is_trial: true, ..Committing::new(deciding) };
    for group in &commit.groups {
        let path = &group.first.path;
        let base = match group.first.base {
            Some(Base::Revision(base)) => Some(base),
            _ => trial.deciding.text_work.prepared_at(),
        };
        if let (Some(base), Some(now)) = (base, state.pages.get(path)?)
            && let Some(then) = state.history.page_at(path, base)?.filter(|then| then.id == now.id)
        {
            trial.pages.put(path, then);
        }
        trial.group(group)?;
    }
    for change in &commit.promotions {
        trial.check_may_write(&change.path, None, false, std::iter::empty())?;
        if trial.pages.get(&change.path)?.is_none() {
            return Err(state.pages.not_found(&change.path));
        }
        let page = state.pages.get(&change.path)?;
        trial.deciding.check_base(&change.path, change.base, page.as_deref(), None)?;
    }
    Ok(())
}

/// One commit that is being decided.
struct Committing<'d, 'a> {
    deciding: &'d mut Deciding<'a>,
    /// The pages with this commit's earlier changes, so that a later one cannot clash with them.
    pages: PageTable,
    /// If nothing follows this group, `pages` need not be kept up to date.
    is_last: bool,
    /// The bytes of text that the commit has worked through so far.
    rewritten: usize,
    act: Option<Act>,
    /// This is set if the commit is an accepted proposal.
    credit: Option<Credit>,
    /// A trial only drafts the changes for a proposal, and so needs only the `propose` level.
    is_trial: bool,
}

/// The text that a group's edits and appends start from.
enum Start<'p> {
    /// The page's present version. The group then begins with an edit or an append.
    Stored(&'p Page),
    /// The text that a create, a replace or a revert brings.
    Given(Hashed),
}

impl<'d, 'a> Committing<'d, 'a> {
    fn new(deciding: &'d mut Deciding<'a>) -> Self {
        let pages = deciding.state.pages.by_path.clone();
        Self {
            deciding,
            pages,
            is_last: false,
            rewritten: 0,
            act: None,
            credit: None,
            is_trial: false,
        }
    }

    /// Decides the changes to one page.
    fn group(&mut self, group: &Group) -> Result<()> {
        let change = &group.first;
        let path = &change.path;
        let current = self.pages.get(path)?;
        let current = current.as_deref();
        let creates =
            matches!(change.kind, Kind::Create(_) | Kind::Append { .. } | Kind::Revert { .. });
        let fences = group.changes().map(|change| change.fence);
        let is_addition =
            |it: &Change| matches!(it.kind, Kind::Append { .. }) && it.fence.is_none();
        let is_by_rule = self.act.is_none()
            && !self.is_trial
            && group.changes().all(is_addition)
            && self.deciding.accepts_appends(path, current.is_some())?;
        if is_by_rule {
            self.deciding.check_unleased(path)?;
            self.deciding.check_lease_optional(path)?;
        }
        let becomes_owner = !is_by_rule
            && self.check_may_write(path, current, creates, fences)?
            && !self.stays_unclaimed(path, current.is_some())?;
        // A revert undoes a deletion, so to it a deleted page is still there.
        let is_revert = matches!(change.kind, Kind::Revert { .. })
            || (self.act == Some(Act::Undo) && matches!(change.kind, Kind::Replace(_)));
        let deleted = if is_revert && current.is_none() { self.deleted(path)? } else { None };
        for each in group.changes() {
            self.deciding.check_base(path, each.base, current, deleted.as_ref())?;
        }
        let previous = current.or(deleted.as_ref());

        let mut reverted_to = None;
        let start = match (&change.kind, current) {
            (Kind::Create(_), Some(page)) => return Err(page::exists(page)),
            (Kind::Create(whole), None) => Start::Given(whole.clone()),
            (Kind::Replace(whole), _) if previous.is_some() => Start::Given(whole.clone()),
            (Kind::Append { .. }, None) => Start::Given(String::new().into()),
            (Kind::Edit { .. } | Kind::Append { .. }, Some(page)) => Start::Stored(page),
            (Kind::Revert { to }, _) => {
                let version = self.version(path, *to)?;
                reverted_to = Some(version.revision);
                let scan = |text: Text| Ok((secret::find(&text), text));
                let (secret, text) = self.with_text(Task::over(Purpose::Revert, &version), scan)?;
                // The new version gets its own copy, so that retention can erase the one that it
                // came from.
                Start::Given(Hashed { text, sha256: version.content.sha256, secret })
            }
            (Kind::Move { to, to_fence }, Some(page)) => {
                return self.move_page(page, change.fence, to, *to_fence);
            }
            (Kind::Delete, Some(page)) => {
                let last = Page { revision: self.deciding.revision, ..page.clone() };
                self.emit(PageEvent::new(How::Delete, last, Some(page), change.fence));
                self.deciding.demote(page);
                return Ok(());
            }
            _ => return Err(self.deciding.state.pages.not_found(path)),
        };
        let (whole, splice) = self.rewrite(group, start)?;

        if let Some(page) = current.filter(|page| page.content.sha256 == whole.sha256) {
            self.deciding.emit(Event::Unchanged(page.clone()));
            return Ok(());
        }
        let size_before = current.map_or(0, |page| page.content.size);
        self.deciding.check_size_cap(path, whole.text.len() as u32, size_before)?;
        let path = match current {
            Some(page) => page.path.clone(),
            None => self.deciding.prepare_path(&self.pages, path, becomes_owner)?,
        };
        if becomes_owner && current.is_some() {
            self.deciding.assign(path.clone(), self.deciding.me())?;
        }
        self.check_secrets(&path, &whole, current)?;

        let (content, splice) = self.store(whole, splice, current);
        self.deciding.draft.superseded.extend(current.map(|page| page.content.text));
        let revision = self.deciding.revision;
        let (id, arrived) =
            previous.map_or((self.deciding.next_event(), revision), |page| (page.id, page.arrived));
        let how = match (current, previous) {
            (Some(_), _) => change.kind.how(),
            (None, Some(_)) => How::Revert,
            (None, None) => How::Create,
        };
        let page = Page { path, id, revision, arrived, content };
        let mut sources: Vec<_> = group.changes().filter_map(|it| it.kind.source()).collect();
        if let Some(credit) = self.credit.as_ref().filter(|_| sources.is_empty()) {
            sources.clone_from(&credit.sources);
        }
        let has_heading = |it: &Change| matches!(it.kind, Kind::Append { section: Some(_), .. });
        self.emit(PageEvent {
            sources: (!sources.is_empty()).then_some(sources),
            splice,
            reverted_to,
            is_revival: deleted.is_some(),
            under_heading: group.changes().any(has_heading),
            act: is_by_rule.then_some(Act::Accept),
            author: is_by_rule.then(|| Box::new(self.deciding.actor.clone())),
            ..PageEvent::new(how, page, previous, change.fence)
        });
        Ok(())
    }

    /// A change ends its lease if it marks its work done, or moves the page away.
    fn end_lease(&mut self, group: &Group) -> Result<()> {
        let Change { path, kind, .. } = &group.first;
        if let Some(fence) = group.changes().find(|it| it.done).and_then(|it| it.fence) {
            self.deciding.mark_done(path, fence)?;
        } else if matches!(kind, Kind::Move { to, .. } if to != path) {
            self.deciding.end_lease_at(path, LeaseEnd::PageMoved)?;
        }
        Ok(())
    }

    /// Checks that the caller may write `path` now. Returns whether it would become the owner.
    fn check_may_write(
        &self,
        path: &Path,
        current: Option<&Page>,
        creates: bool,
        mut fences: impl Iterator<Item = Option<Fence>> + Clone,
    ) -> Result<bool> {
        let rights = self.deciding.rights;
        if self.is_trial {
            let may = rights.reach(path)? >= Level::Propose;
            return if may { Ok(false) } else { Err(rights.lacks(Level::Propose, path)) };
        }
        // An owner that accepts a proposal writes as it always does.
        if self.act == Some(Act::Undo) || (self.act.is_some() && rights.manages(path)?) {
            self.check_may_act(path, fences.next().flatten())?;
            return Ok(self.act == Some(Act::Accept) && self.deciding.state.owner(path)?.is_none());
        }
        // A stalled holder learns that its lease is gone, which tells it more than who owns the
        // page.
        for fence in fences.clone().flatten() {
            self.deciding.check_fence(path, fence)?;
        }
        let becomes_owner = self.deciding.check_owner(path, current.is_some(), creates)?;
        if fences.any(|fence| fence.is_none()) {
            self.deciding.check_unleased(path)?;
            self.deciding.check_lease_optional(path)?;
        }
        Ok(becomes_owner)
    }

    /// Says whether a path that has no owner is to have none afterwards either. Reviewing a change to an
    /// unclaimed page is no reason to take it from its readers.
    fn stays_unclaimed(&self, path: &Path, exists: bool) -> Result<bool> {
        let Some(credit) = &self.credit else { return Ok(false) };
        if exists {
            return Ok(credit.leaves_unclaimed || self.deciding.state.is_unclaimed(path)?);
        }
        if credit.leaves_unclaimed {
            self.deciding.check_blocks_nobody(path)?;
        }
        Ok(credit.leaves_unclaimed)
    }

    /// A manager's act needs no ownership, and gets past no lease but the manager's own.
    fn check_may_act(&self, path: &Path, fence: Option<Fence>) -> Result<()> {
        self.deciding.rights.require(Level::Manage, path)?;
        match fence {
            Some(fence) => drop(self.deciding.own_lease(path, fence)?),
            None => self.deciding.check_unleased(path)?,
        }
        pool::check_not_offered(self.deciding.state, path, Reason::NotOwner)
    }

    /// Refuses text that brings a secret. One that the page already holds does not count, or nobody
    /// could change the rest of the page.
    fn check_secrets(&mut self, path: &Path, new: &Hashed, current: Option<&Page>) -> Result<()> {
        let mut found = new.secret.filter(|_| !self.deciding.allows_secrets(path));
        if let Some(current) = current.filter(|_| found.is_some()) {
            let mut task = Task::over(Purpose::FindNewSecret, current);
            (task.other, task.bytes) = (Some(new.sha256), task.bytes + new.text.len());
            // If the old text cannot be read, every secret counts as new.
            let find = |old: Text| Ok(secret::find_new(&old, &new.text));
            found = self.with_text(task, find).unwrap_or(found);
        }
        self.deciding.check_secret(path, found)
    }

    /// Works on a version that is not being edited, within the commit's limit.
    fn with_text<R: Clone + Send + Sync + 'static>(
        &mut self,
        task: Task<'_>,
        make: impl FnOnce(Text) -> Result<R>,
    ) -> Result<R> {
        self.rewritten += task.version.map_or(0, |version| version.content.size as usize);
        check_rewritten(self.rewritten)?;
        self.deciding.with_text(task, make)
    }

    /// Returns the page that was deleted at a path, under the revision of its deletion.
    fn deleted(&self, path: &Path) -> Result<Option<Page>> {
        let last = self.deciding.state.history.last_change(path, self.deciding.state.revision())?;
        let event = last.as_ref().and_then(|entry| entry.event.page());
        Ok(event.filter(|event| event.how == How::Delete).map(|event| event.page.clone()))
    }

    /// Returns the version to revert to: the page's own, or else that of an earlier page at its
    /// path.
    fn version(&self, path: &Path, at: Revision) -> Result<Page> {
        let Deciding { state, rights, .. } = &*self.deciding;
        let missing = || {
            Refusal::new(Reason::NotFound, format!("{path} had no version at revision {at}"))
                .with_hint("pick a revision from the page's history")
                .with_path(path)
        };
        if !state.history.has_revision(at)? {
            return Err(missing());
        }
        match state.history.version_at(path, at)? {
            Some(page) if rights.reads(&page.path)? => Ok(page),
            _ => state.history.page_at(path, at)?.ok_or_else(missing),
        }
    }

    /// Applies a group's edits and appends. Also returns them as a splice on the stored version, if
    /// they started from that, with the text that it inserts.
    fn rewrite(&mut self, group: &Group, start: Start) -> Result<(Hashed, Option<(Splice, Text)>)> {
        let amendments = group.changes().filter(|change| change.kind.is_partial());
        let (count, added) =
            amendments.fold((0, 0), |(count, sum), change| (count + 1, sum + change.kind.bytes()));
        let (version, given, size) = match start {
            Start::Given(whole) if count == 0 => return Ok((whole, None)),
            Start::Given(whole) => (None, Some(whole.clone()), whole.text.len()),
            Start::Stored(page) => (Some(page), None, page.content.size as usize),
        };
        let (path, other) = (&group.first.path, given.as_ref().map(Hashed::sha256));
        let bytes = count * (size + added);
        let task = Task { purpose: Purpose::Amend, path, version, other, bytes };
        let Amended { whole, splice, rewritten } = self.deciding.with_text(task, |stored| {
            let start = given.as_ref().map_or(&stored, |given| &given.text);
            amend(group, &stored, start)
        })?;
        self.rewritten += rewritten;
        check_rewritten(self.rewritten)?;
        Ok((whole, splice))
    }

    /// Puts new text beside the next event, as a splice on the `current` version if that may have
    /// another.
    fn store(
        &mut self,
        whole: Hashed,
        splice: Option<(Splice, Text)>,
        current: Option<&Page>,
    ) -> (Content, Option<Splice>) {
        let id = self.deciding.next_event();
        let size = whole.text.len() as u32;
        let mut content = Content { sha256: whole.sha256, size, text: id, splices: 0 };
        let (mut stored, mut used) = (whole.text.clone(), None);
        if let (Some((splice, inserted)), Some(Page { content: base, .. })) = (splice, current)
            && base.takes_splice(inserted.len())
        {
            content.splices = base.splices + 1;
            (stored, used) = (inserted, Some(Splice { base: base.text, ..splice }));
        }
        self.deciding.attach(stored);
        self.deciding.draft.contents.push((id, whole.text));
        (content, used)
    }

    fn move_page(
        &mut self,
        page: &Page,
        fence: Option<Fence>,
        to: &Path,
        to_fence: Option<Fence>,
    ) -> Result<()> {
        let respells = *to == page.path;
        let (mut becomes_owner, mut keeper) = (false, None);
        if !respells {
            let target = self.pages.get(to)?;
            let is_free =
                self.check_may_write(to, target.as_deref(), true, [to_fence].into_iter())?;
            becomes_owner = is_free && !self.stays_unclaimed(to, target.is_some())?;
            // Tidying must not take a page from its owner.
            if is_free && !becomes_owner {
                keeper = self.deciding.state.owner(&page.path)?;
            }
            if let Some(target) = target {
                let hint = "choose another path, or delete that page";
                return Err(page::exists(&target).with_hint(hint));
            }
            self.deciding.check_size_cap(to, page.content.size, 0)?;
            if self.deciding.allows_secrets(&page.path) && !self.deciding.allows_secrets(to) {
                let find = |text: Text| Ok(secret::find(&text));
                let found = self.with_text(Task::over(Purpose::FindSecret, page), find)?;
                self.deciding.check_secret(to, found)?;
            }
        }
        self.pages.remove(&page.path);
        let path = self.deciding.prepare_path(&self.pages, to, becomes_owner)?;
        if let Some(owner) = keeper {
            self.deciding.assign(path.clone(), &owner)?;
        }
        if path.as_str() == page.path.as_str() {
            self.pages.put(&path, page.clone());
            self.deciding.emit(Event::Unchanged(page.clone()));
            return Ok(());
        }

        let revision = self.deciding.revision;
        let moved = Page { path, revision, arrived: revision, ..page.clone() };
        let from = Some(page.path.clone());
        self.emit(PageEvent { from, ..PageEvent::new(How::Move, moved, Some(page), fence) });
        Ok(())
    }

    fn emit(&mut self, event: PageEvent) {
        let key = &event.page.path;
        match event.how {
            _ if self.is_last => {}
            How::Delete => self.pages.remove(key),
            _ => self.pages.put(key, event.page.clone()),
        }
        let credit = self.credit.as_ref();
        self.deciding.emit(Event::Page(PageEvent {
            act: self.act.or(event.act),
            proposal: credit.map(|credit| credit.proposal),
            author: credit.and_then(|credit| credit.author.clone()).map(Box::new).or(event.author),
            ..event
        }));
    }
}
