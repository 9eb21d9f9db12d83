//! Links, backlinks and orphans, among the pages that the caller may read. A link to any other page
//! is as dead as one to no page. The search index says which pages may link to a name, and each is
//! checked against the view.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use memhold_core::Result;
use memhold_core::events::Page;
use memhold_core::rules::Rights;
use memhold_core::tables::{Folded, Span};
use memhold_model::{Path, Refusal, limits};
use memhold_search::{Link, Naming, Pages, Snapshot, link_names};

use super::cursor::Cursor;
use super::paging::{Filling, Paging, Part, Size};
use super::search::{Described, describe_page, notes_of};
use super::view::View;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Both,
    Out,
    In,
}

pub struct Resolved {
    pub from: Path,
    pub link: Link,
    /// This is `None` if the link is dead.
    pub to: Option<Path>,
}

type Named = HashMap<(Naming, String), Rc<[Path]>>;

struct Graph<'a> {
    view: &'a View,
    index: &'a Snapshot,
    rights: Rights<'a>,
    named: RefCell<Named>,
}

impl Pages for Graph<'_> {
    fn at(&self, key: &str) -> Result<Option<Path>> {
        Ok(self.page(key)?.map(|page| page.path))
    }

    fn named(&self, naming: Naming, name: &str) -> Result<Rc<[Path]>> {
        let key = (naming, name.to_owned());
        if let Some(known) = self.named.borrow().get(&key) {
            return Ok(known.clone());
        }
        let found =
            self.index.named(naming, name).map_err(|error| self.view.reads.index.failed(error))?;
        let paths: Rc<[_]> =
            found.iter().filter_map(|key| self.at(key).transpose()).collect::<Result<_>>()?;
        self.named.borrow_mut().insert(key, paths.clone());
        Ok(paths)
    }
}

impl<'a> Graph<'a> {
    fn new(view: &'a View, index: &'a Snapshot) -> Result<Self> {
        Ok(Self { view, index, rights: view.rights()?, named: RefCell::default() })
    }

    fn page(&self, key: &str) -> Result<Option<Page>> {
        match self.view.state().pages.get(Folded(key))? {
            Some(page) if self.rights.reads(&page.path)? => Ok(Some(Page::clone(&page))),
            _ => Ok(None),
        }
    }

    /// The pages that a name leads to from other pages.
    fn linked_as(&self, name: &str) -> Result<HashSet<Path>> {
        let mut linked = HashSet::new();
        for from in self.named(Naming::Link, name)?.iter() {
            let Some(page) = self.page(from.key())? else { continue };
            let links = notes_of(self.view, &page)?.links;
            for link in links.iter().filter(|link| link.name(from) == name) {
                linked.extend(link.resolve(from, self)?.filter(|to| to != from));
            }
        }
        Ok(linked)
    }
}

/// Lists the links from the pages in a folder, or from and to one page. They are ordered by the
/// page that they are in.
pub fn list_links(
    view: &View,
    index: &Snapshot,
    path: &Path,
    direction: Direction,
    only_dead: bool,
    paging: &Paging,
    size: Size<Resolved>,
) -> Result<Part<Resolved>> {
    let state = view.state();
    let graph = Graph::new(view, index)?;
    let (skipped, start) = paging.cursor.read::<(usize, String)>()?.unwrap_or_default();
    let start = start.as_str();
    let subject = graph.page(path.key())?;
    let mut names = Vec::new();
    let sources: Box<dyn Iterator<Item = Result<Option<Page>>>> = match &subject {
        Some(page) => {
            let mut sources = BTreeSet::from([page.path.clone()]);
            if direction != Direction::Out && !only_dead {
                names = link_names(&page.path, &notes_of(view, page)?.about);
            }
            for name in &names {
                sources.extend(graph.named(Naming::Link, name)?.iter().cloned());
            }
            let sources = sources.into_iter().filter(|source| source.key() >= start);
            Box::new(sources.map(|source| graph.page(source.key())))
        }
        None => {
            let folder = path.to_folder();
            if !path.is_folder() && view.pages(&folder, &Paging::first())?.0.items.is_empty() {
                graph.rights.require_read(path)?;
                return Err(state.pages.not_found(path));
            }
            if direction == Direction::In {
                let message = format!("{path} is a folder, and only a page has backlinks");
                return Err(Refusal::invalid(message));
            }
            let pages = state.pages.rows(&Span::prefix(folder).from(Folded(start)));
            Box::new(pages.map(|page| graph.page(page?.path.key())))
        }
    };

    let (mut found, mut work) = (Filling::new(paging.limit(), size), 0);
    for source in sources {
        let Some(source) = source? else { continue };
        let (from, links) = (&source.path, notes_of(view, &source)?.links);
        let first = if from.key() == start { skipped } else { 0 };
        let is_own =
            subject.as_ref().is_none_or(|page| page.path == *from && direction != Direction::In);
        // A page takes one more turn than it has links, so that pages with none count as work too.
        for at in first..=links.len() {
            if found.is_full() || work >= limits::REPLY_SCAN_ROWS {
                return Ok(found.ending_at(Cursor::of(&[&at, &from.key()])));
            }
            work += 1;
            let link = links.get(at).filter(|link| is_own || names.contains(&link.name(from)));
            let Some(link) = link else { continue };
            let to = link.resolve(from, &graph)?;
            let is_wanted = match &to {
                None => is_own && !link.is_to_attachment(),
                Some(to) => !only_dead && (is_own || to == path),
            };
            if is_wanted {
                found.push(Resolved { from: from.clone(), link: link.clone(), to });
            }
        }
    }
    Ok(found.ending_at(Cursor::default()))
}

/// Gives a function that says where a link from a page would lead, whichever of the page's versions
/// it is in.
pub fn link_resolver<'a>(
    view: &'a View,
    index: &'a Snapshot,
    from: &'a Path,
) -> Result<impl Fn(&Link) -> Result<Option<Path>> + 'a> {
    let graph = Graph::new(view, index)?;
    Ok(move |link: &Link| link.resolve(from, &graph))
}

/// Lists the pages in a folder to which no other page links.
pub fn list_orphans(
    view: &View,
    index: &Snapshot,
    folder: &Path,
    paging: &Paging,
    size: Size<Described>,
) -> Result<Part<Described>> {
    let graph = Graph::new(view, index)?;
    let mut linked = HashMap::new();
    let part = view.map_pages(folder, paging, size, |page| {
        let page = describe_page(view, page)?;
        let path = &page.page.page.path;
        for name in link_names(path, &page.about) {
            if !linked.contains_key(&name) {
                linked.insert(name.clone(), graph.linked_as(&name)?);
            }
            if linked[&name].contains(path) {
                return Ok(None);
            }
        }
        Ok(Some(page))
    });
    Ok(part?.0)
}
