//! Searching, and what pages say about themselves.

use memhold_core::Result;
use memhold_core::page::Page;
use memhold_core::text::Text;
use memhold_model::{Path, ReadBy, Refusal, Revision, limits};
use memhold_search::{About, Naming, Notes, Query, Snapshot, Snippet};

use super::{Owned, Paging, Part, View, unless_lost};

/// A view, and an index that has all that was acknowledged before the view was asked for.
pub struct Indexed {
    pub(crate) view: View,
    pub(crate) index: Snapshot,
}

pub struct Described {
    pub page: Owned,
    pub about: About,
    pub is_outdated: bool,
}

impl Described {
    pub(super) fn bytes(&self) -> usize {
        self.page.bytes() + self.about.bytes()
    }
}

pub struct Hit {
    pub page: Described,
    pub score: f32,
    pub snippet: Snippet,
}

fn about(text: Option<&Text>) -> About {
    text.map_or_else(About::unreadable, |text| About::of(text))
}

impl View {
    fn unix_seconds(&self) -> u64 {
        self.now.0 / 1_000_000
    }

    /// From the index if that has this version, and otherwise from the text. So a list need not wait.
    pub(super) fn notes(&self, page: &Page) -> Result<Notes> {
        let desk = &self.engine.0.desk;
        let indexed = desk.as_it_is().and_then(|index| {
            index.notes(&page.path).map_err(|error| desk.failed(error)).ok().flatten()
        });
        match indexed.filter(|notes| notes.revision == page.revision) {
            Some(notes) => Ok(notes),
            None => Ok(match unless_lost(self.text(page))? {
                Some(text) => Notes::of(page.revision, &text),
                None => Notes::unreadable(page.revision),
            }),
        }
    }

    fn with_about(&self, page: Owned, about: About) -> Described {
        Described { is_outdated: about.is_outdated(self.unix_seconds()), page, about }
    }

    pub(super) fn describe(&self, page: Owned) -> Result<Described> {
        // Reading a small page costs less than looking in each of the index's segments.
        const SMALL_BYTES: u32 = 8 << 10;
        let about = match page.page.content.size <= SMALL_BYTES {
            true => about(unless_lost(self.text(&page.page))?.as_ref()),
            false => self.notes(&page.page)?.about,
        };
        Ok(self.with_about(page, about))
    }

    pub fn described_pages(
        &self,
        folder: &Path,
        paging: &Paging,
    ) -> Result<(Part<Described>, Revision)> {
        self.map_pages(folder, paging, |page| {
            let page = self.describe(page)?;
            let bytes = page.bytes();
            Ok((Some(page), bytes))
        })
    }
}

impl Indexed {
    /// As [`View::off_thread`].
    pub async fn off_thread<T: Send + 'static>(
        self,
        read: impl FnOnce(&View, &Snapshot) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let Self { view, index } = self;
        view.off_thread(move |view| {
            // tantivy can panic on a damaged file.
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| read(view, &index)))
                .unwrap_or_else(|_| Err(view.engine.0.desk.failed("the search index panicked")))
        })
        .await
    }
}

impl View {
    /// Best first. A `limit` of 0 is the default.
    pub fn hits(
        &self,
        index: &Snapshot,
        query: &str,
        folder: &Path,
        limit: usize,
    ) -> Result<Vec<Hit>> {
        limits::check("the query", query.len(), limits::QUERY_BYTES, "bytes")?;
        limits::check("the search", limit, limits::HITS_MAX, "hits to find")?;
        if query.trim().is_empty() {
            return Err(Refusal::invalid("the query is empty"));
        }
        let (state, rights, query) = (self.state(), self.rights()?, Query::parse(query));
        let limit = if limit == 0 { limits::HITS_DEFAULT } else { limit };
        let mut failure = None;
        let admits = |key: &str| {
            rights.reads(&Path::from_key(key)).map_err(|why| failure = Some(why)).unwrap_or(false)
        };
        let found =
            index.search(&query, &rights.readable_in(folder)?, self.unix_seconds(), limit, admits);
        let found = found.map_err(|error| self.engine.0.desk.failed(error))?;
        failure.map_or(Ok(()), Err)?;

        let (mut hits, mut bytes) = (Vec::new(), 0);
        for (key, score) in found {
            // It may have gone since the index was written.
            let Some(page) = state.pages.get(key)? else { continue };
            let text = unless_lost(self.text(&page))?;
            let described = self.with_about(self.owned(Page::clone(&page))?, about(text.as_ref()));
            let snippet = query.snippet(&text.unwrap_or_default());
            let hit = Hit { page: described, score, snippet };
            bytes += hit.page.bytes() + hit.snippet.text.len() + 32;
            if bytes > limits::REPLY_BYTES {
                break;
            }
            self.leave_receipt(page.id, page.revision, ReadBy::Search);
            hits.push(hit);
        }
        Ok(hits)
    }

    /// A sentence that names the pages of a folder whose text the index lacks, if there are any.
    pub fn search_warning(&self, index: &Snapshot, folder: &Path) -> Result<Option<String>> {
        const NAMED_PAGES: usize = 3;
        let keys = index.named(Naming::Unreadable, "");
        let keys = keys.map_err(|error| self.engine.0.desk.failed(error))?;
        let (rights, mut paths) = (self.rights()?, Vec::new());
        for key in keys.iter().filter(|key| key.starts_with(folder.key())) {
            if let Some(page) = self.state().pages.get(key)?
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
}
