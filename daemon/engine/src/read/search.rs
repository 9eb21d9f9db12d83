//! Searching, and what pages say about themselves in their front matter. The index only names the
//! hits. What a caller is shown of them comes from its view, so it is never out of date.

use memhold_core::Result;
use memhold_core::events::{Page, Text};
use memhold_core::tables::Folded;
use memhold_model::{Path, ReadBy, Refusal, Revision, limits};
use memhold_search::{About, Naming, Notes, Query, Snippet};

use super::page::OwnedPage;
use super::paging::{Paging, Part, Size};
use super::view::View;
use crate::base::unless_lost;
use crate::search::SearchIndex;

pub struct Described {
    pub page: OwnedPage,
    pub about: About,
    pub is_outdated: bool,
}

pub struct Hit {
    pub page: Described,
    pub score: f32,
    pub snippet: Snippet,
}

fn about(text: Option<&Text>) -> About {
    text.map_or_else(About::unreadable, |text| About::of(text))
}

/// Takes a page's notes from the index if that has this version, and otherwise from the text. So a
/// list need not wait for the index.
pub(super) fn notes_of(view: &View, page: &Page) -> Result<Notes> {
    let requests = &view.reads.index;
    let indexed = requests
        .as_it_is()
        .and_then(|index| requests.checked(index.notes(&page.path)).ok().flatten());
    if let Some(notes) = indexed.filter(|notes| notes.revision == page.revision) {
        return Ok(notes);
    }
    Ok(match unless_lost(view.text(page))? {
        Some(text) => Notes::of(page.revision, &text),
        None => Notes::unreadable(page.revision),
    })
}

fn with_about(view: &View, page: OwnedPage, about: About) -> Described {
    Described { is_outdated: about.is_outdated(view.unix_seconds()), page, about }
}

pub(crate) fn describe_page(view: &View, page: OwnedPage) -> Result<Described> {
    // Reading a small page costs less than looking in each of the index's segments.
    const SMALL_BYTES: u32 = 8 << 10;
    let about = match page.page.content.size <= SMALL_BYTES {
        true => about(unless_lost(view.text(&page.page))?.as_ref()),
        false => notes_of(view, &page.page)?.about,
    };
    Ok(with_about(view, page, about))
}

pub fn described_pages(
    view: &View,
    folder: &Path,
    paging: &Paging,
    size: Size<Described>,
) -> Result<(Part<Described>, Revision)> {
    view.map_pages(folder, paging, size, |page| describe_page(view, page).map(Some))
}

/// Gives the best hits first. A `limit` of 0 asks for the default number.
pub fn search_pages(
    view: &View,
    index: &SearchIndex,
    query: &str,
    folder: &Path,
    limit: usize,
    size: Size<Hit>,
) -> Result<Vec<Hit>> {
    limits::check("the query", query.len(), limits::QUERY_BYTES, "bytes")?;
    limits::check("the search", limit, limits::HITS_MAX, "hits to find")?;
    if query.trim().is_empty() {
        return Err(Refusal::invalid("the query is empty"));
    }
    let (state, rights) = (view.state(), view.rights()?);
    let query = Query::parse(query);
    let limit = if limit == 0 { limits::HITS_DEFAULT } else { limit };
    let Some(snapshot) = &index.snapshot else { return Ok(Vec::new()) };
    // A right that the caller got while it waited counts from its next search on.
    let was_waited_for = |key: &str| index.places.as_ref().is_none_or(|places| places.has(key));
    let admits = |key: &str| Ok(was_waited_for(key) && rights.reads(&Path::from_key(key))?);
    let found =
        snapshot.search(&query, &rights.readable_in(folder)?, view.unix_seconds(), limit, admits);
    let found = view.reads.index.checked(found)?;

    let (mut hits, mut bytes) = (Vec::new(), 0);
    for (key, score) in found {
        // The page may have gone since the index was written.
        let Some(page) = state.pages.get(Folded(&key))? else { continue };
        let text = unless_lost(view.text(&page))?;
        // The index may have found an earlier version, or another page that was at this path.
        let name = page.path.as_str().rsplit('/').next().unwrap_or_default();
        let texts = [name, text.as_deref().map_or("", String::as_str)];
        if page.revision > index.reached && !query.matches(&texts)? {
            continue;
        }
        let described = with_about(view, view.owned(Page::clone(&page))?, about(text.as_ref()));
        let snippet = query.snippet(&text.unwrap_or_default());
        let hit = Hit { page: described, score, snippet };
        bytes += size(&hit);
        if bytes > limits::REPLY_BYTES {
            break;
        }
        view.leave_receipt(page.id, page.revision, ReadBy::Search);
        hits.push(hit);
    }
    Ok(hits)
}

/// A sentence that names the pages of a folder whose text the index lacks, if there are any.
pub fn search_warning(view: &View, index: &SearchIndex, folder: &Path) -> Result<Option<String>> {
    const NAMED_PAGES: usize = 3;
    let Some(snapshot) = &index.snapshot else { return Ok(None) };
    let keys = view.reads.index.checked(snapshot.named(Naming::Unreadable, ""))?;
    let rights = view.rights()?;
    let mut paths = Vec::new();
    for key in keys.iter().filter(|key| key.starts_with(folder.key())) {
        if let Some(page) = view.state().pages.get(Folded(key))?
            && rights.reads(&page.path)?
        {
            paths.push(page.path.to_string());
        }
    }
    let more = match paths.len() {
        0 => return Ok(None),
        1..=NAMED_PAGES => String::new(),
        count => format!(" and {} more", count - NAMED_PAGES),
    };
    paths.truncate(NAMED_PAGES);
    let paths = paths.join(", ");
    Ok(Some(format!("the text of {paths}{more} is damaged or lost, and was not searched")))
}
