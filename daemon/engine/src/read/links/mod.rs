//! Links, backlinks and orphans, among the pages that the caller may read. A link to any other page
//! is as dead as one to no page. `graph.rs` says where each link leads.

mod graph;

use memhold_core::Result;
use memhold_core::events::Page;
use memhold_core::tables::{Folded, Span};
use memhold_model::{Path, Refusal, limits, work};
use memhold_search::{Link, Snapshot, link_names};

use self::graph::Graph;
use super::about::{Described, describe_page, notes_of};
use super::cursor::Cursor;
use super::paging::{Filling, Paging, Part, Size};
use super::view::View;

/// Working out the names of this many links is one step of work.
const NAMES_PER_STEP: usize = 4;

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
    let names = match &subject {
        Some(page) if direction != Direction::Out && !only_dead => {
            link_names(&page.path, &notes_of(view, page)?.about)
        }
        _ => Vec::new(),
    };
    let sources: Box<dyn Iterator<Item = Result<Option<Page>>>> = match &subject {
        Some(page) => {
            Box::new(graph.sources(&page.path, &names, start).map(|key| graph.page(&key?)))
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
            let scopes = graph.rights.readable_in(&folder)?.into_iter();
            let pages =
                scopes.flat_map(|scope| state.pages.rows(&Span::at(&scope).from(Folded(start))));
            Box::new(pages.map(|page| {
                let page = page?;
                Ok(graph.rights.reads(&page.path)?.then(|| Page::clone(&page)))
            }))
        }
    };

    let (mut found, mut passed) = (Filling::new(paging.limit(), size), 0);
    for source in sources {
        let Some(source) = source? else { continue };
        let (from, links) = (&source.path, notes_of(view, &source)?.links);
        let first = if from.key() == start { skipped } else { 0 };
        let is_own =
            subject.as_ref().is_none_or(|page| page.path == *from && direction != Direction::In);
        // A page takes one more turn than it has links, so that pages with none count as work too.
        for at in first..=links.len() {
            if found.is_full() || passed >= limits::REPLY_SCAN_ROWS {
                return Ok(found.ending_at(Cursor::of(&[&at, &from.key()])));
            }
            passed += 1;
            work::step(usize::from(passed % NAMES_PER_STEP == 0))?;
            let link = links
                .get(at)
                .filter(|link| is_own || names.binary_search(&link.name(from)).is_ok());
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
    let orphan = |page| {
        let page = describe_page(view, page)?;
        let path = &page.page.page.path;
        for name in link_names(path, &page.about) {
            if graph.is_linked_as(path, &name)? {
                return Ok(None);
            }
        }
        Ok(Some(page))
    };
    // What the graph has worked out is lost when the reply ends, so it goes on while it has room.
    let (mut found, mut paging) = (Vec::new(), paging.clone());
    let mut bytes = 0;
    for _ in 0..limits::REPLY_SCAN_ROWS / limits::REPLY_ITEMS {
        let (part, _) = view.map_pages(folder, &paging, size, orphan)?;
        bytes += part.items.iter().map(size).sum::<usize>();
        let is_over =
            found.len() + part.items.len() > paging.limit() || bytes > limits::REPLY_BYTES;
        if is_over && !found.is_empty() {
            break;
        }
        found.extend(part.items);
        paging.cursor = part.next_cursor;
        if paging.cursor.is_empty() || found.len() == paging.limit() {
            break;
        }
    }
    Ok(Part { items: found, next_cursor: paging.cursor })
}
