//! Deciding a commit. Every change passes the same checks in the same order: fence, owner, lease and
//! base. Only then is its text looked at. If one change is refused, so is the whole commit.

use std::sync::Arc;

use memhold_model::{
    Act, Base, Fence, LeaseEnd, Level, Path, Reason, Refusal, Revision, limits, secret,
};

use super::change::{Commit, Group, Hashed, Kind, check_page_size};
use super::deciding::Deciding;
use super::proposal::Credit;
use super::{page, pool};
use crate::events::{Content, Event, How, Page, PageEvent, Splice, Text};
use crate::state::PageTable;
use crate::tables::Result;

pub(super) fn run(
    deciding: &mut Deciding<'_>,
    commit: &Commit,
    act: Option<Act>,
    credit: Option<Credit>,
) -> Result<()> {
    let pages = deciding.state.pages.by_path.clone();
    let mut committing =
        Committing { deciding, pages, rewritten: 0, more: true, act, credit, is_trial: false };
    for (at, group) in commit.groups.iter().enumerate() {
        committing.more = at + 1 < commit.groups.len() + commit.promotions.len();
        committing.group(group)?;
        committing.end_lease(group)?;
    }
    for change in &commit.promotions {
        let page = committing.pages.get(&change.path)?;
        committing.deciding.change_promotion(change, page.as_deref())?;
    }
    deciding.set_message(&commit.message);
    Ok(())
}

/// Drafts the page events that a commit would make, for a caller that may only propose it. Each
/// change is made to the version that it names as its base, even if the page has moved on.
pub(super) fn try_out(deciding: &mut Deciding<'_>, commit: &Commit) -> Result<()> {
    let pages = deciding.state.pages.by_path.clone();
    let mut trial = Committing {
        deciding,
        pages,
        rewritten: 0,
        more: true,
        act: None,
        credit: None,
        is_trial: true,
    };
    for group in &commit.groups {
        let (path, state) = (&group.first.path, trial.deciding.state);
        if let (Some(Base::Revision(base)), Some(now)) = (group.first.base, state.pages.get(path)?)
            && let Some(then) = state.history.page_at(path, base)?.filter(|then| then.id == now.id)
        {
            trial.pages.put(path, then);
        }
        trial.group(group)?;
    }
    for change in &commit.promotions {
        trial.check_may_write(&change.path, None, false, std::iter::empty())?;
        trial
            .pages
            .get(&change.path)?
            .ok_or_else(|| trial.deciding.state.pages.not_found(&change.path))?;
        let page = trial.deciding.state.pages.get(&change.path)?;
        trial.deciding.check_base(&change.path, change.base, page.as_deref(), None)?;
    }
    Ok(())
}

struct Committing<'d, 'a> {
    deciding: &'d mut Deciding<'a>,
    /// The pages with this commit's earlier changes, so that a later one cannot clash with them.
    pages: PageTable,
    /// Whether another group follows. If not, `pages` need not be kept up.
    more: bool,
    rewritten: usize,
    act: Option<Act>,
    /// Present if the commit is an accepted proposal.
    credit: Option<Credit>,
    is_trial: bool,
}

/// What a page is about to hold.
enum Next {
    Stored(Page),
    New(Hashed),
}

impl Committing<'_, '_> {
    fn group(&mut self, group: &Group) -> Result<()> {
        let change = &group.first;
        let path = &change.path;
        let current = self.pages.get(path)?;
        let current = current.as_deref();
        let creates =
            matches!(change.kind, Kind::Create(_) | Kind::Append { .. } | Kind::Revert { .. });
        let claims = self.check_may_write(
            path,
            current,
            creates,
            group.changes().map(|change| change.fence),
        )?;
        // A revert undoes a deletion, so to it a deleted page is still there.
        let is_revert = matches!(change.kind, Kind::Revert { .. })
            || (self.act == Some(Act::Undo) && matches!(change.kind, Kind::Replace(_)));
        let deleted = if is_revert && current.is_none() { self.deleted(path)? } else { None };
        for each in group.changes() {
            self.deciding.check_base(path, each.base, current, deleted.as_ref())?;
        }
        let previous = current.or(deleted.as_ref());

        let mut reverted_to = None;
        let next = match (&change.kind, current) {
            (Kind::Create(_), Some(page)) => return Err(page::exists(page)),
            (Kind::Create(whole), None) | (Kind::Replace(whole), Some(_)) => {
                Next::New(whole.clone())
            }
            (Kind::Replace(whole), None) if deleted.is_some() => Next::New(whole.clone()),
            (Kind::Append { .. }, None) => Next::New(String::new().into()),
            (Kind::Edit { .. } | Kind::Append { .. }, Some(page)) => Next::Stored(page.clone()),
            (Kind::Revert { to }, _) => {
                let version = self.version(path, *to)?;
                reverted_to = Some(version.revision);
                let text = self.read(&version)?;
                let secret = secret::find(&text);
                // A copy of its own, so that retention can erase the version that it came from.
                Next::New(Hashed { text, sha256: version.content.sha256, secret })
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
            (_, None) => return Err(self.deciding.state.pages.not_found(path)),
        };
        let (next, before) = self.rewrite(group, next)?;

        let (sha256, size) = match &next {
            Next::Stored(page) => (page.content.sha256, page.content.size),
            Next::New(whole) => (whole.sha256, whole.text.len() as u32),
        };
        if let Some(page) = current.filter(|page| page.content.sha256 == sha256) {
            self.deciding.emit(Event::Unchanged(page.clone()));
            return Ok(());
        }
        self.deciding.check_size_cap(path, size, current.map_or(0, |page| page.content.size))?;
        let path = match current {
            Some(page) if claims => {
                self.deciding.assign(page.path.clone(), self.deciding.me())?;
                page.path.clone()
            }
            Some(page) => page.path.clone(),
            None => self.deciding.prepare_path(&self.pages, path, claims)?,
        };

        let (content, splice) = match next {
            Next::Stored(page) => (page.content, None),
            Next::New(whole) => {
                self.check_keys(&path, &whole, current)?;
                self.store(whole, before)
            }
        };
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
        self.emit(PageEvent {
            sources: (!sources.is_empty()).then_some(sources),
            splice,
            reverted_to,
            is_revival: current.is_none() && previous.is_some(),
            under_heading: group
                .changes()
                .any(|change| matches!(change.kind, Kind::Append { section: Some(_), .. })),
            ..PageEvent::new(how, page, previous, change.fence)
        });
        Ok(())
    }

    /// A change ends its lease if it marks its work done, or moves the page away.
    fn end_lease(&mut self, group: &Group) -> Result<()> {
        let path = &group.first.path;
        match (
            group.changes().find(|change| change.done).and_then(|change| change.fence),
            &group.first.kind,
        ) {
            (Some(fence), _) => self.deciding.mark_done(path, fence),
            (None, Kind::Move { to, .. }) if to != path => {
                self.deciding.end_lease_at(path, LeaseEnd::PageMoved)
            }
            _ => Ok(()),
        }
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
        // A stalled holder learns that its lease is gone, which tells it more than who owns the page.
        for fence in fences.clone().flatten() {
            self.deciding.check_fence(path, fence)?;
        }
        let claims = self.deciding.check_owner(path, current.is_some(), creates)?;
        if fences.any(|fence| fence.is_none()) {
            self.deciding.check_unleased(path)?;
            self.deciding.check_lease_optional(path)?;
        }
        Ok(claims)
    }

    /// A manager's act needs no ownership, and gets past no lease but the manager's own.
    fn check_may_act(&self, path: &Path, fence: Option<Fence>) -> Result<()> {
        self.deciding.rights.require(Level::Manage, path)?;
        match fence {
            Some(fence) => drop(self.deciding.own_lease(path, fence)?),
            None => self.deciding.check_unleased(path)?,
        }
        match self.deciding.state.pool.unfinished(path)? {
            Some(offered) => Err(pool::in_the_pool(Reason::NotOwner, &offered.work)),
            None => Ok(()),
        }
    }

    /// A key that the page already holds does not count, or nobody could change the rest of it.
    fn check_keys(&mut self, path: &Path, new: &Hashed, current: Option<&Page>) -> Result<()> {
        let mut found = new.secret.filter(|_| !self.deciding.allows_secrets(path));
        if let Some(current) = current.filter(|_| found.is_some())
            && let Ok(old) = self.read(current)
        {
            found = secret::find_new(&old, &new.text);
        }
        self.deciding.check_secret(path, found)
    }

    /// Reads a version that is not being edited, within the commit's limit.
    fn read(&mut self, page: &Page) -> Result<Text> {
        self.count_work(page.content.size as usize)?;
        self.deciding.state.read(self.deciding.texts, page)
    }

    fn count_work(&mut self, bytes: usize) -> Result<()> {
        self.rewritten += bytes;
        let what = "the text that this commit edits";
        limits::check(what, self.rewritten, limits::COMMIT_REWRITE_BYTES, "bytes")
    }

    /// The page that was deleted at a path, under the revision of its deletion.
    fn deleted(&self, path: &Path) -> Result<Option<Page>> {
        let last = self.deciding.state.history.last_change(path, self.deciding.state.revision())?;
        let event = last.as_ref().and_then(|entry| entry.event.page());
        Ok(event.filter(|event| event.how == How::Delete).map(|event| event.page.clone()))
    }

    /// The version to revert to: the page's own, or else that of an earlier page at its path.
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

    /// Applies a group's edits and appends. Also returns the stored content that they started from.
    fn rewrite(&mut self, group: &Group, start: Next) -> Result<(Next, Option<(Content, Text)>)> {
        if !group.changes().any(|change| change.kind.is_partial()) {
            return Ok((start, None));
        }
        // What a create or a replace brings counts as changed, like the edits that follow it.
        let (text, stored) = match start {
            Next::New(whole) => (whole.text, None),
            Next::Stored(page) => {
                (self.deciding.state.read(self.deciding.texts, &page)?, Some(page.content))
            }
        };
        let mut rewritten: Option<String> = None;
        for change in group.changes() {
            let page = rewritten.as_deref().unwrap_or(&text);
            self.count_work(page.len())?;
            let Some(next) = change.kind.amend(&change.path, page)? else { continue };
            check_page_size(&change.path, next.len())?;
            rewritten = Some(next);
        }
        let old = if stored.is_some() { text.as_str() } else { "" };
        let next = Next::New(Hashed::changed_from(old, rewritten.unwrap_or_default()));
        Ok((next, stored.map(|content| (content, text))))
    }

    /// Puts new text beside the next event, as a splice on `before` if that is worth it.
    fn store(
        &mut self,
        whole: Hashed,
        before: Option<(Content, Text)>,
    ) -> (Content, Option<Splice>) {
        let id = self.deciding.next_event();
        let size = whole.text.len() as u32;
        let mut content = Content { sha256: whole.sha256, size, text: id, splices: 0 };
        let (mut stored, mut used) = (whole.text.clone(), None);
        if let Some((base, old)) = before.filter(|(base, _)| base.takes_splice()) {
            let (splice, inserted) = Splice::between(base.text, &old, &whole.text);
            if inserted.len() < whole.text.len() {
                content.splices = base.splices + 1;
                (stored, used) = (Arc::new(inserted.to_owned()), Some(splice));
            }
        }
        self.deciding.draft.texts.push((id, stored));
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
        let mut claims = false;
        if !respells {
            let target = self.pages.get(to)?;
            claims =
                self.check_may_write(to, target.as_deref(), true, std::iter::once(to_fence))?;
            if let Some(target) = target {
                return Err(
                    page::exists(&target).with_hint("choose another path, or delete that page")
                );
            }
            self.deciding.check_size_cap(to, page.content.size, 0)?;
            if self.deciding.allows_secrets(&page.path) && !self.deciding.allows_secrets(to) {
                let text = self.read(page)?;
                self.deciding.check_secret(to, secret::find(&text))?;
            }
        }
        self.pages.remove(&page.path);
        let path = self.deciding.prepare_path(&self.pages, to, claims)?;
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
            _ if !self.more => {}
            How::Delete => self.pages.remove(key),
            _ => self.pages.put(key, event.page.clone()),
        }
        self.deciding.emit(Event::Page(PageEvent {
            act: self.act,
            proposal: self.credit.as_ref().map(|credit| credit.proposal),
            author: self.credit.as_ref().and_then(|credit| credit.author.clone()).map(Box::new),
            ..event
        }));
    }
}
