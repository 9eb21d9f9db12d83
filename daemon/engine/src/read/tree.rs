//! One level of the tree of pages, at a cost that does not grow with what is beneath it. The
//! console lists it, and the brief counts it.

use memhold_core::Result;
use memhold_core::events::Page;
use memhold_core::tables::{Folded, Span};
use memhold_model::{AgentName, Path};

use super::about::{Described, describe_page};
use super::cursor::Cursor;
use super::paging::{Paging, Part};
use super::view::View;

/// A subfolder's count stops here, and at a few once this many have been counted in all.
const COUNTED_PAGES: usize = 10_000;
const COUNTED_IN_ALL: usize = 30_000;
const COUNTED_AT_LEAST: usize = 20;

pub struct Subfolder {
    pub path: Path,
    pub owner: Option<AgentName>,
    /// How many pages in it the caller may read, at any depth.
    pub pages: usize,
    pub has_more: bool,
}

/// Where a walk goes after a page.
pub(crate) enum Next {
    Page,
    SkipSubfolder,
    Stop,
}

/// Visits the readable pages of a folder in order, each with the direct subfolder that it is in, if
/// any. It begins after the page or the subfolder whose key is `after`. Returns whether the visitor
/// stopped it.
pub(crate) fn walk_pages(
    view: &View,
    folder: &Path,
    after: &str,
    mut visit: impl FnMut(&Page, Option<&Path>) -> Result<Next>,
) -> Result<bool> {
    let depth = folder.key().matches('/').count();
    let rest = |key: &str| view.readable_pages(Span::at(folder).past(Folded(key)));
    let mut pages = rest(after)?;
    while let Some(page) = pages.next() {
        let page = page?;
        let subfolder = page.path.ancestor(depth + 1);
        match (visit(&page, subfolder.as_ref())?, subfolder) {
            (Next::Stop, _) => return Ok(true),
            (Next::SkipSubfolder, Some(subfolder)) => pages = rest(subfolder.key())?,
            _ => {}
        }
    }
    Ok(false)
}

/// Lists by name the folders directly in a folder that hold any page.
pub fn list_subfolders(view: &View, folder: &Path, paging: &Paging) -> Result<Part<Subfolder>> {
    let (state, rights) = (view.state(), view.rights()?);
    let (mut items, mut counted) = (Vec::<Subfolder>::new(), 0);
    let is_cut = walk_pages(view, folder, &paging.cursor, |_, subfolder| {
        let Some(path) = subfolder.cloned() else { return Ok(Next::Page) };
        if let Some(last) = items.last_mut().filter(|last| last.path == path) {
            let most = if counted < COUNTED_IN_ALL { COUNTED_PAGES } else { COUNTED_AT_LEAST };
            if last.pages >= most {
                last.has_more = true;
                return Ok(Next::SkipSubfolder);
            }
            last.pages += 1;
            counted += 1;
        } else if items.len() >= paging.limit() {
            return Ok(Next::Stop);
        } else {
            let owner = if rights.reads(&path)? { state.owner(&path)? } else { None };
            items.push(Subfolder { path, owner, pages: 1, has_more: false });
        }
        Ok(Next::Page)
    })?;
    let last = items.last().filter(|_| is_cut);
    let next_cursor = last.map(|last| Cursor::of(&[&last.path.key()])).unwrap_or_default();
    Ok(Part { items, next_cursor })
}

/// Lists by name the pages directly in a folder.
pub fn list_direct_pages(view: &View, folder: &Path, paging: &Paging) -> Result<Part<Described>> {
    let mut items = Vec::new();
    let is_cut = walk_pages(view, folder, &paging.cursor, |page, subfolder| {
        if subfolder.is_some() {
            return Ok(Next::SkipSubfolder);
        } else if items.len() >= paging.limit() {
            return Ok(Next::Stop);
        }
        items.push(describe_page(view, view.owned(page.clone())?)?);
        Ok(Next::Page)
    })?;
    let last = items.last().filter(|_| is_cut);
    let next_cursor = last.map(|it| Cursor::of(&[&it.page.page.path.key()])).unwrap_or_default();
    Ok(Part { items, next_cursor })
}
