//! Where links lead, and which lead to a page, among the pages that the caller may read.
//!
//! The search index says which pages have a name or a link, and each is checked against the view.
//! One [`Graph`] serves one call. It keeps what it has worked out for a name, in
//! bounded memory, since thousands of pages and links can share one.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::ops::ControlFlow;
use std::rc::Rc;

use memhold_core::Result;
use memhold_core::events::Page;
use memhold_core::rules::Rights;
use memhold_core::tables::Folded;
use memhold_model::Path;
use memhold_search::{Namesakes, Naming, Pages, Snapshot};

use crate::read::View;

/// A map that starts again when it is full. It always keeps its newest value, whatever its size.
struct Kept<K, V> {
    values: HashMap<K, V>,
    bytes: usize,
}

impl<K: Hash + Eq, V> Kept<K, V> {
    const BYTES: usize = 16 << 20;
    const ENTRY_BYTES: usize = 256;

    fn new() -> Self {
        Self { values: HashMap::new(), bytes: 0 }
    }

    fn keep(&mut self, key: K, value: V, bytes: usize) {
        // The value that overflows is not counted, so that a huge one is not dropped at once for
        // the next small one.
        self.bytes += Self::ENTRY_BYTES + bytes;
        if self.bytes > Self::BYTES {
            *self = Self::new();
        }
        self.values.insert(key, value);
    }
}

pub(super) struct Graph<'a> {
    view: &'a View,
    index: &'a Snapshot,
    pub rights: Rights<'a>,
    named: RefCell<Kept<(Naming, String), Rc<Namesakes>>>,
    /// The pages to which links with a name lead. It is `None` if the name was asked about once.
    linked: RefCell<Kept<String, Option<HashSet<Path>>>>,
}

impl Pages for Graph<'_> {
    fn at(&self, key: &str) -> Result<Option<Path>> {
        Ok(self.page(key)?.map(|page| page.path))
    }

    fn named(&self, naming: Naming, name: &str) -> Result<Rc<Namesakes>> {
        let key = (naming, name.to_owned());
        if let Some(known) = self.named.borrow().values.get(&key) {
            return Ok(known.clone());
        }
        let found = self.view.reads.index.checked(self.index.named(naming, name))?;
        let paths = found.into_iter().filter_map(|key| self.at(&key).transpose());
        let pages = Rc::new(Namesakes::new(paths.collect::<Result<_>>()?));
        self.named.borrow_mut().keep(key, pages.clone(), name.len() + pages.bytes());
        Ok(pages)
    }
}

impl<'a> Graph<'a> {
    pub fn new(view: &'a View, index: &'a Snapshot) -> Result<Self> {
        let (named, linked) = (RefCell::new(Kept::new()), RefCell::new(Kept::new()));
        Ok(Self { view, index, rights: view.rights()?, named, linked })
    }

    pub fn page(&self, key: &str) -> Result<Option<Page>> {
        match self.view.state().pages.get(Folded(key))? {
            Some(page) if self.rights.reads(&page.path)? => Ok(Some(Page::clone(&page))),
            _ => Ok(None),
        }
    }

    /// Says whether a link with this name leads to the page from another.
    pub fn is_linked_as(&self, page: &Path, name: &str) -> Result<bool> {
        // Most names are one page's, so the first link to it ends the search. For a name that comes
        // again, all the links are followed once.
        let is_shared = match self.linked.borrow().values.get(name) {
            Some(Some(linked)) => return Ok(linked.contains(page)),
            known => known.is_some(),
        };
        let mut linked = HashSet::new();
        let visited = self.index.links_named(name, |from, link| {
            if let Some(from) = self.at(from)? {
                linked.extend(link.resolve(&from, self)?.filter(|to| *to != from));
            }
            let is_done = !is_shared && linked.contains(page);
            Ok(if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        });
        self.view.reads.index.checked(visited)?;
        let is_linked = linked.contains(page);
        let linked = Some(linked).filter(|_| is_shared);
        let bytes: usize = linked.iter().flatten().map(|page| 96 + 2 * page.key().len()).sum();
        self.linked.borrow_mut().keep(name.to_owned(), linked, name.len() + bytes);
        Ok(is_linked)
    }

    /// Gives `own` and the folded paths of the pages that have a link with one of these names, in
    /// order from `start` on. Only a few are in memory at a time.
    pub fn sources(
        &self,
        own: &Path,
        names: &[String],
        start: &str,
    ) -> impl Iterator<Item = Result<String>> {
        const AT_ONCE: usize = 1024;
        let (mut from, mut ready) = (Some(start.to_owned()), Vec::new().into_iter());
        let mut next = move || {
            if ready.len() == 0
                && let Some(start) = from.take()
            {
                let mut keys = Vec::from_iter((own.key() >= &*start).then(|| own.key().to_owned()));
                for name in names {
                    let found = self.index.named_from(Naming::Link, name, &start, AT_ONCE);
                    keys.extend(self.view.reads.index.checked(found)?);
                    keys.sort();
                    keys.dedup();
                    keys.truncate(AT_ONCE);
                }
                from = keys.get(AT_ONCE - 1).map(|last| format!("{last}\0"));
                ready = keys.into_iter();
            }
            Ok(ready.next())
        };
        std::iter::from_fn(move || next().transpose())
    }
}
