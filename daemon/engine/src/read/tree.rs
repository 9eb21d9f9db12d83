//! One level of the tree of pages, at a cost that does not grow with what is beneath it.

use memhold_core::Result;
use memhold_core::page::Page;
use memhold_core::record::{EventId, Header};
use memhold_core::table::{Order, Span};
use memhold_model::{AgentName, Path};

use super::{Described, Paging, Part, View};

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

impl View {
    /// The record that made a version.
    pub fn made(&self, page: &Page) -> Result<Option<Header>> {
        let entry = self.state().events.get(EventId::first(page.revision).to_key())?;
        Ok(entry.map(|entry| entry.header.clone()))
    }

    /// The pages directly in a folder, and the subfolders that hold any, by name.
    pub fn children(&self, folder: &Path, paging: &Paging) -> Result<Part<Child>> {
        let (state, rights) = (self.state(), self.rights()?);
        let (depth, mut counted) = (folder.key().matches('/').count(), 0);
        let mut items: Vec<Child> = Vec::new();
        let past =
            |key: &str| [key.as_bytes(), if key.ends_with('/') { &[0xFF] } else { &[0] }].concat();
        let mut from = if paging.cursor.is_empty() { Vec::new() } else { past(&paging.cursor) };
        for scope in rights.readable_in(folder)? {
            let span = Span::prefix(scope.key());
            let span = if scope.is_folder() { span } else { span.through(scope.key()) };
            'seek: loop {
                for page in state.pages.rows(&span.clone().from(&from), Order::Ascending) {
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
                            (last.has_more, from) = (true, past(last.path.key()));
                            continue 'seek;
                        }
                        (last.pages, counted) = (last.pages + 1, counted + 1);
                        continue;
                    }
                    if let Some(last) = items.last().filter(|_| items.len() >= paging.limit()) {
                        let next_cursor = match last {
                            Child::Folder(last) => last.path.key().to_owned(),
                            Child::Page(last) => last.page.page.path.key().to_owned(),
                        };
                        return Ok(Part { items, next_cursor });
                    }
                    items.push(match below {
                        Some(path) => {
                            let owner =
                                if rights.reads(&path)? { state.owner(&path)? } else { None };
                            Child::Folder(Subfolder { path, owner, pages: 1, has_more: false })
                        }
                        None => {
                            Child::Page(Box::new(self.describe(self.owned(Page::clone(&page))?)?))
                        }
                    });
                }
                break;
            }
        }
        Ok(Part { items, next_cursor: String::new() })
    }
}
