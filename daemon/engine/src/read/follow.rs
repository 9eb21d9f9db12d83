//! Finding a page by one of its versions, for the console. A path can pass from one page to another, and
//! a path with a revision always means the same page.

use memhold_core::Result;
use memhold_core::events::{How, Page};
use memhold_core::tables::{Order, Span};
use memhold_model::{Path, Revision, fold, limits};

use super::cursor::Cursor;
use super::event::{Side, VisibleEvent};
use super::paging::{Paging, Part};
use super::view::View;

impl View {
    /// Returns the change that a revision made at a path. If it made none there, this is the last one up
    /// to it in the history of the path's latest page.
    pub fn change_at(&self, path: &Path, at: Option<Revision>) -> Result<VisibleEvent> {
        let rights = self.rights()?;
        rights.require_read(path)?;
        let last = self.state().history.last_change(path, at.unwrap_or(self.revision()))?;
        let exact = last.filter(|entry| Some(entry.header.revision) == at);
        let shown = exact.map(|it| VisibleEvent::where_allowed(it, |path| rights.reads(path)));
        match shown.transpose()?.flatten() {
            Some(shown) => self.with_message(shown),
            None => self.version(path, at),
        }
    }

    /// Returns the version that a change was made to, if there was one that the caller may read.
    pub fn version_before(&self, change: &VisibleEvent) -> Result<Option<Page>> {
        let event = change.entry.event.page().filter(|_| change.side != Side::Arrival);
        Ok(event.map(|event| self.state().history.version_before(event)).transpose()?.flatten())
    }

    /// Returns the latest change to a version's page, wherever that has moved, which may be its deletion.
    /// There is none if the caller may not read it there, or another page has had its path since.
    pub fn latest_change(&self, version: &Page) -> Result<Option<VisibleEvent>> {
        let (state, rights) = (self.state(), self.rights()?);
        let mut known = version.clone();
        let is_its = |page: &Page| page.id == version.id;
        loop {
            let last = state.history.last_change(&known.path, self.revision())?;
            let page = last.as_ref().and_then(|entry| entry.event.page()).map(|it| &it.page);
            known = match page.filter(|page| is_its(page)) {
                Some(page) if page.path == known.path => {
                    let Some(last) = last.filter(|_| rights.reads(&known.path) == Ok(true)) else {
                        return Ok(None);
                    };
                    return VisibleEvent::where_allowed(last, |path| rights.reads(path));
                }
                Some(moved) => moved.clone(),
                None => match state.current_version(known)? {
                    Some(current) => current,
                    None => return Ok(None),
                },
            };
        }
    }

    /// Returns whether a version's text was purged, or is past its retention.
    pub fn is_erased(&self, version: &Page) -> bool {
        self.state().erasures.check_not_erased(version).is_err()
    }

    /// Returns whether the caller may read a path that has had a page, or has an owner.
    pub fn knows(&self, path: &Path) -> Result<bool> {
        let state = self.state();
        Ok(self.rights()?.reads(path)?
            && (state.pages.get(path)?.is_some()
                || state.assignment(path)?.is_some()
                || state.history.last_change(path, self.revision())?.is_some()))
    }
}

/// Lists by path the deletions in a folder after which no page has come to the path, if that has `text`
/// in it.
pub fn list_deleted(
    view: &View,
    folder: &Path,
    text: &str,
    paging: &Paging,
) -> Result<Part<VisibleEvent>> {
    let (state, rights, text) = (view.state(), view.rights()?, fold(text));
    let span = paging.cursor.rest_of(Span::prefix(folder));
    let scan = |span: &_| state.pages.departures.rows(span, Order::Ascending);
    let (mut items, mut next_cursor) = (Vec::new(), Cursor::default());
    for (scanned, left) in rights.readable(span, scan, |left| &left.path).enumerate() {
        if items.len() == paging.limit() || scanned == limits::REPLY_SCAN_ROWS {
            return Ok(Part { items, next_cursor });
        }
        let path = &left?.path;
        next_cursor = Cursor::after_key(path.key());
        if path.key().contains(&text)
            && let Some(last) = state.history.last_change(path, view.revision())?
            && last.event.page().is_some_and(|event| event.how == How::Delete)
        {
            items.push(view.with_message(VisibleEvent::whole(last))?);
        }
    }
    Ok(Part { items, next_cursor: Cursor::default() })
}
