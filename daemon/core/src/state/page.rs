//! The pages as they are now. Their earlier versions are in `versions.rs`.

use std::sync::Arc;

use memhold_model::{Path, Reason, Refusal, Revision};
use minicbor::{Decode, Encode};

use crate::events::{How, Page, PageEvent};
use crate::tables::{Key, Layered, Order, Result, Span, tables};

/// The last time that a page was deleted at a path, or moved away from it.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Departure {
    #[n(0)]
    pub path: Path,
    #[n(1)]
    pub revision: Revision,
}

pub type PageTable = Layered<Path, Page>;

tables! {
    pub struct Pages {
        pub by_path: PageTable = "pages",
        /// Departures let a list that is read in parts go on at the revision of its first part.
        pub departures: Layered<Path, Departure> = "departures",
    }
}

impl Pages {
    pub fn get(&self, path: impl Key<Path>) -> Result<Option<Arc<Page>>> {
        self.by_path.get(path)
    }

    /// Returns the pages of a span, ordered by path.
    pub fn rows(&self, span: &Span<Path>) -> impl Iterator<Item = Result<Arc<Page>>> + use<'_> {
        self.by_path.rows(span, Order::Ascending)
    }

    /// Makes the refusal for a missing page. It says what was there, so the caller must be able to
    /// read the path.
    pub fn not_found(&self, path: &Path) -> Refusal {
        let message = format!("there is no page at {path}");
        let refusal = Refusal::new(Reason::NotFound, message).with_path(path);
        match self.departures.get(path) {
            Ok(Some(left)) => refusal.with_hint(format!(
                "it was deleted or moved away at revision {}; see its history",
                left.revision
            )),
            Ok(None) => refusal.with_hint("check the spelling; if it is a folder, list it"),
            Err(damaged) => damaged,
        }
    }

    pub(super) fn apply(&mut self, event: &PageEvent) {
        let page = &event.page;
        let is_deleted = event.how == How::Delete;
        if let Some(left) = if is_deleted { Some(&page.path) } else { event.from.as_ref() } {
            self.by_path.remove(left);
            self.departures.put(left, Departure { path: left.clone(), revision: page.revision });
        }
        if !is_deleted {
            self.by_path.put(&page.path, page.clone());
        }
    }
}
