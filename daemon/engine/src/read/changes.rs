//! The changes to pages since some moment. Unlike the audit log, any reader may list them: they are
//! the events that a watch would have sent it.

use memhold_core::Result;
use memhold_core::tables::Order;
use memhold_model::{Path, Revision};

use super::audit::{Filter, Moment, filter_window, gather};
use super::cursor::Cursor;
use super::event::{Scope, VisibleEvent};
use super::paging::{Paging, Part, Size};
use super::view::View;

/// Lists changes up to the revision of the list's first part, which is returned too.
pub fn list_changes(
    view: &View,
    (path, since): (Path, Option<Moment>),
    order: Order,
    with_messages: bool,
    paging: &Paging,
    size: Size<VisibleEvent>,
) -> Result<(Part<VisibleEvent>, Revision)> {
    let (state, rights, scope) = (view.state(), view.rights()?, Scope::new(path));
    let filter = Filter { since, ..Filter::default() };
    let (at, cursor) = paging.cursor.pinned(state)?;
    let window = filter_window(view, &filter, at)?.past(cursor, order);
    let entries = state.history.entries(window, order);
    let (items, stopped_at) = gather(view, entries, paging.limit(), size, |entry| {
        if entry.event.page().is_none() || !filter.admits(&entry) {
            return Ok(None);
        }
        let shown = VisibleEvent::where_allowed(entry, |path| rights.reads(path))?;
        let shown = shown.filter(|shown| shown.paths().any(|path| scope.covers(path)));
        shown.map(|it| if with_messages { view.with_message(it) } else { Ok(it) }).transpose()
    })?;
    let next_cursor = stopped_at.map(|id| Cursor::of(&[&at, &id])).unwrap_or_default();
    Ok((Part { items, next_cursor }, at))
}
