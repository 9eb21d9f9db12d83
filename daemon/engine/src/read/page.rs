//! Reading pages, lists of them and their history. These are the reads that the server and the
//! other features use most. All the parts of a list show the store at the revision of its first
//! part.

use std::collections::BTreeMap;
use std::sync::Arc;

use memhold_core::Result;
use memhold_core::events::{EventId, Header, Page, Text};
use memhold_core::state::Window;
use memhold_core::tables::{Folded, Order, Span};
use memhold_model::{AgentName, Path, ReadBy, Reason, Refusal, Revision, limits, work};

use super::cursor::Cursor;
use super::event::VisibleEvent;
use super::paging::{Paging, Part, Size};
use super::view::View;
use crate::base::AHEAD_PAGES;

/// A version of a page, and who owns its path now.
pub struct OwnedPage {
    pub page: Page,
    pub owner: Option<AgentName>,
}

pub type PageAndText = (OwnedPage, String);

fn no_version(path: &Path, why: String) -> Refusal {
    let refusal = Refusal::new(Reason::NotFound, why).with_path(path);
    refusal.with_hint("pick a revision from the page's history")
}

fn not_there(path: &Path, at: Revision) -> Refusal {
    no_version(path, format!("there was no page at {path} at revision {at}"))
}

/// Returns more than the bytes that a page, or the refusal to read it, takes in a reply.
fn reply_bytes(found: &Result<OwnedPage>) -> usize {
    const FIELD_BYTES: usize = 512;
    FIELD_BYTES
        + match found {
            Ok(OwnedPage { page, .. }) => page.path.as_str().len() + page.content.size as usize,
            Err(why) => {
                why.message.len() + why.hint.len() + why.path.as_ref().map_or(0, String::len)
            }
        }
}

impl View {
    pub(crate) fn owned(&self, page: Page) -> Result<OwnedPage> {
        Ok(OwnedPage { owner: self.state().owner(&page.path)?, page })
    }

    pub fn page(&self, path: &Path, at: Option<Revision>) -> Result<OwnedPage> {
        let (state, rights) = (self.state(), self.rights()?);
        rights.require_read(path)?;
        let Some(at) = at else {
            let page = state.pages.get(path)?.ok_or_else(|| state.pages.not_found(path))?;
            return self.owned(Page::clone(&page));
        };
        if !state.history.has_revision(at)? {
            let latest = state.revision();
            let why = format!("this store has no revision {at}; its latest is {latest}");
            return Err(no_version(path, why));
        }
        if let Some(page) = state.history.page_at(path, at)? {
            return self.owned(page);
        }
        match state.history.version_at(path, at)? {
            Some(page) if page.path != *path && self.came_from(path, &page, at)? => {
                self.owned(page)
            }
            _ => Err(not_there(path, at)),
        }
    }

    /// The header of the record that made a version.
    pub fn header_of(&self, page: &Page) -> Result<Option<Header>> {
        let entry = self.state().history.entry(EventId::first(page.revision))?;
        Ok(entry.map(|entry| entry.header.clone()))
    }

    /// Whether `earlier` is a version that the caller may read, from before the page came to
    /// `path`.
    fn came_from(&self, path: &Path, earlier: &Page, at: Revision) -> Result<bool> {
        let last = self.state().history.last_change(path, self.revision())?;
        Ok(last.is_some_and(|last| last.header.revision > at)
            && self.rights()?.reads(&earlier.path)?)
    }

    /// A version's text, of which the caller leaves a receipt.
    pub fn shown_text(&self, page: &Page) -> Result<Text> {
        let text = self.text(page)?;
        self.leave_receipt(page.id, page.revision, ReadBy::Get);
        Ok(text)
    }

    /// Adds a version's text for a get, and caches it for the next.
    pub(super) fn with_text(&self, found: OwnedPage) -> Result<PageAndText> {
        let text = self.shown_text(&found.page)?;
        self.reads.texts.keep(found.page.content.text, text.clone());
        Ok((found, String::clone(&text)))
    }

    /// Does as [`Self::page`], but follows no move. So reads at one revision show each page once.
    fn page_at_path(&self, path: &Path, at: Option<Revision>) -> Result<OwnedPage> {
        match (self.page(path, at)?, at) {
            (found, Some(at)) if found.page.path != *path => Err(not_there(path, at)),
            (found, _) => Ok(found),
        }
    }

    /// Reads as many of these pages as fit in a reply. Only a failure that is worth a retry of the
    /// whole call is returned as its error.
    pub(super) fn each_with_text(
        &self,
        paths: Vec<Result<Path>>,
        at: Option<Revision>,
    ) -> Result<Vec<Result<PageAndText>>> {
        self.rights()?;
        let (mut pages, mut bytes) = (Vec::new(), 0);
        for path in paths {
            work::step(1)?;
            let found = path.and_then(|path| self.page_at_path(&path, at));
            bytes += reply_bytes(&found);
            if bytes > limits::REPLY_BYTES && !pages.is_empty() {
                break;
            }
            pages.push(found);
        }
        self.reads.texts.read_ahead(pages.iter().flatten().map(|found| &found.page.content));
        let mut outcomes = Vec::new();
        for found in pages {
            work::step(1)?;
            match found.and_then(|found| self.with_text(found)) {
                Err(why) if why.reason == Reason::Unavailable => return Err(why),
                Err(why) if why.reason == Reason::Damaged => {
                    self.reads.metrics.refused(&why);
                    outcomes.push(Err(why));
                }
                outcome => outcomes.push(outcome),
            }
        }
        Ok(outcomes)
    }

    /// The last entry of a page's history, without its message, if the caller may see one.
    pub fn last_change(&self, path: &Path) -> Result<Option<VisibleEvent>> {
        match self.version(path, None) {
            Ok(shown) => Ok(Some(VisibleEvent { message: None, ..shown })),
            Err(why) if matches!(why.reason, Reason::NotFound | Reason::Forbidden) => Ok(None),
            Err(why) => Err(why),
        }
    }

    /// The pages of a span that the caller may read, ordered by path.
    pub(crate) fn readable_pages(
        &self,
        span: Span<Path>,
    ) -> Result<impl Iterator<Item = Result<Arc<Page>>> + use<'_>> {
        Ok(self.rights()?.readable(span, |span| self.state().pages.rows(span), |page| &page.path))
    }

    /// Makes something of each page of a list.
    pub(super) fn map_pages<T>(
        &self,
        folder: &Path,
        paging: &Paging,
        size: Size<T>,
        mut make: impl FnMut(OwnedPage) -> Result<Option<T>>,
    ) -> Result<(Part<T>, Revision)> {
        let (Part { items: pages, next_cursor }, at) = self.pages(folder, paging)?;
        let (mut items, mut total, mut last) = (Vec::new(), 0, String::new());
        let contents: Vec<_> = pages.iter().map(|owned| owned.page.content).collect();
        for (index, page) in pages.into_iter().enumerate() {
            if index % AHEAD_PAGES == 0 {
                self.reads.texts.read_ahead(contents[index..].iter().take(AHEAD_PAGES));
            }
            let key = page.page.path.key().to_owned();
            let item = make(page)?;
            total += item.as_ref().map_or(0, size);
            if total > limits::REPLY_BYTES && !last.is_empty() {
                return Ok((Part { items, next_cursor: Cursor::of(&[&at, &last]) }, at));
            }
            items.extend(item);
            last = key;
        }
        Ok((Part { items, next_cursor }, at))
    }

    /// Lists pages as they were at the revision of the list's first part, which is returned too.
    pub fn pages(&self, folder: &Path, paging: &Paging) -> Result<(Part<OwnedPage>, Revision)> {
        let (state, rights) = (self.state(), self.rights()?);
        let limit = paging.limit();
        let mut span = Span::prefix(folder);
        let (at, after) = paging.cursor.pinned::<String>(state)?;
        if let Some(after) = after {
            span = span.after(Folded(&after));
        }

        // A page that has not changed since then is as it was. The rest are looked up.
        let mut found = BTreeMap::new();
        for page in self.readable_pages(span.clone())? {
            let page = page?;
            if page.revision <= at {
                found.insert(page.path.clone(), Page::clone(&page));
            } else if let Some(then) = state.history.page_at(&page.path, at)? {
                found.insert(page.path.clone(), then);
            }
            if found.len() > limit {
                span = span.through(&page.path);
                break;
            }
        }
        if at < state.revision() {
            let scan = |span: &_| state.pages.departures.rows(span, Order::Ascending);
            let mut taken = 0;
            for left in rights.readable(span, scan, |left| &left.path) {
                let left = left?;
                if left.revision > at
                    && let Some(page) = state.history.page_at(&left.path, at)?
                {
                    found.insert(page.path.clone(), page);
                    taken += 1;
                }
                if taken > limit {
                    break;
                }
            }
        }
        let pages = found.into_values().map(|page| self.owned(page));
        let cursor = |last: &OwnedPage| Cursor::of(&[&at, &last.page.path.key()]);
        Ok((Part::collect(pages, limit, |_| 0, cursor)?, at))
    }

    /// The last entry of a page's history, up to a revision.
    pub fn version(&self, path: &Path, until: Option<Revision>) -> Result<VisibleEvent> {
        let found =
            self.history(path, Order::Descending, until, &Paging::first(), |_| 0)?.items.pop();
        let missing =
            || Refusal::new(Reason::NotFound, format!("there was no page at {path} then"));
        found.ok_or_else(|| missing().with_hint("pick a revision from the page's history"))
    }

    pub fn history(
        &self,
        path: &Path,
        order: Order,
        until: Option<Revision>,
        paging: &Paging,
        size: Size<VisibleEvent>,
    ) -> Result<Part<VisibleEvent>> {
        let (state, rights) = (self.state(), self.rights()?);
        rights.require_read(path)?;
        let (at, cursor) = paging.cursor.pinned(state)?;
        state.history.last_change(path, at)?.ok_or_else(|| state.pages.not_found(path))?;
        let window =
            Window::new(Revision(0), until.map_or(at, |until| until.min(at))).past(cursor, order);
        let versions = state.history.versions(path, at, window, order)?.filter_map(|entry| {
            let shown = entry
                .and_then(|entry| VisibleEvent::where_allowed(entry, |path| rights.reads(path)));
            shown.transpose().map(|shown| self.with_message(shown?))
        });
        Part::collect(versions, paging.limit(), size, |last| Cursor::of(&[&at, &last.entry.id()]))
    }
}
