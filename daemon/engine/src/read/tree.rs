//! One level of the tree of pages, at a cost that does not grow with what is beneath it.

use memhold_core::Result;
use memhold_core::events::Page;
use memhold_core::tables::{Folded, Span};
use memhold_model::{AgentName, Path};

use super::cursor::Cursor;
use super::paging::{Paging, Part};
use super::search::{Described, describe_page};
use super::view::View;

/// A subfolder's count stops here, and at a few once this many have been counted in all.
const COUNTED_PAGES: usize = 10_000;
const COUNTED_IN_ALL: usize = 30_000;
const COUNTED_AT_LEAST: usize = 20;

pub struct Subfolder {
    pub path: Path,
    pub owner: Option<AgentName>,
    /// Those that the caller may read, at any depth.
    pub pages: usize,
    pub has_more: bool,
}

pub enum Child {
    Folder(Subfolder),
    Page(Box<Described>),
}

/// The pages directly in a folder, and the subfolders that hold any, by name.
pub fn list_children(view: &View, folder: &Path, paging: &Paging) -> Result<Part<Child>> {
    let (state, rights) = (view.state(), view.rights()?);
    let (depth, mut counted) = (folder.key().matches('/').count(), 0);
    let mut items: Vec<Child> = Vec::new();
    // The page or the subfolder after which the next scan begins.
    let mut passed = paging.cursor.to_string();
    for scope in rights.readable_in(folder)? {
        'seek: loop {
            for page in state.pages.rows(&Span::at(&scope).past(Folded(&passed))) {
                let page = page?;
                if !rights.reads(&page.path)? {
                    continue;
                }
                let below = page.path.ancestor(depth + 1);
                if let Some(Child::Folder(last)) = items.last_mut()
                    && below.as_ref() == Some(&last.path)
                {
                    let most =
                        if counted < COUNTED_IN_ALL { COUNTED_PAGES } else { COUNTED_AT_LEAST };
                    if last.pages >= most {
                        last.has_more = true;
                        passed = last.path.key().to_owned();
                        continue 'seek;
                    }
                    (last.pages, counted) = (last.pages + 1, counted + 1);
                    continue;
                }
                if let Some(last) = items.last().filter(|_| items.len() >= paging.limit()) {
                    let next_cursor = match last {
                        Child::Folder(last) => Cursor::of(&[&last.path.key()]),
                        Child::Page(last) => Cursor::of(&[&last.page.page.path.key()]),
                    };
                    return Ok(Part { items, next_cursor });
                }
                items.push(match below {
                    Some(path) => {
                        let owner = if rights.reads(&path)? { state.owner(&path)? } else { None };
                        Child::Folder(Subfolder { path, owner, pages: 1, has_more: false })
                    }
                    None => {
                        Child::Page(Box::new(describe_page(view, view.owned(Page::clone(&page))?)?))
                    }
                });
            }
            break;
        }
    }
    Ok(Part { items, next_cursor: Cursor::default() })
}
