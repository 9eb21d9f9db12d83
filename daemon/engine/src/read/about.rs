//! What pages say about themselves in their front matter, for lists and search hits.

use memhold_core::Result;
use memhold_core::events::{Page, Text};
use memhold_model::{Path, Revision};
use memhold_search::{About, Notes};

use super::page::OwnedPage;
use super::paging::{Paging, Part, Size};
use super::view::View;
use crate::base::unless_lost;

pub struct Described {
    pub page: OwnedPage,
    pub about: About,
    pub is_outdated: bool,
}

pub(super) fn about(text: Option<&Text>) -> About {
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

pub(super) fn with_about(view: &View, page: OwnedPage, about: About) -> Described {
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
