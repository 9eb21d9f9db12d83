//! Which text is no longer to be read, because of a purge or of retention.
//!
//! Such text is refused from the moment that its record is applied. Its bytes go later: the purge
//! stays in `pending` until the engine's eraser has removed them, and has had that logged.

use memhold_model::{Reason, Refusal, Revision};
use minicbor::{Decode, Encode};

use crate::events::{EventId, Floor, Page, PurgeEvent};
use crate::tables::{Layered, Resident, Result, tables};

/// A page's last purge.
#[derive(Clone, Copy, Debug, Encode, Decode)]
pub struct Purge {
    #[n(0)]
    pub event: EventId,
    #[n(1)]
    pub kept: Option<EventId>,
}

/// The last round of retention.
#[derive(Clone, Copy, Debug, Default, Encode, Decode)]
pub struct LastRound {
    #[n(0)]
    pub revision: Revision,
    /// Text that had been replaced or deleted by this revision is erased.
    #[n(1)]
    pub reached: Revision,
}

tables! {
    pub struct Erasures {
        /// The sources and proposals that were purged, by id.
        purged: Resident<Revision, Revision> = "purged",
        pub page_purges: Resident<EventId, Purge> = "purges",
        /// The purges and rounds of retention whose bytes may still be on disk.
        pub pending: Resident<Revision, Revision> = "erasures",
        last_purge: Resident<(), Revision> = "last_purge",
        last_round: Resident<(), LastRound> = "expired",
        /// The floor of each page that retention has trimmed.
        pub(crate) floors: Layered<EventId, Floor> = "floors",
    }
}

fn erased(page: &Page, how: &str) -> Refusal {
    let message = format!("the text of {} at revision {} {how}", page.path, page.revision);
    Refusal::new(Reason::Erased, message).with_path(&page.path)
}

impl Erasures {
    /// Returns the revision of the last purge or round of retention, or 0 if there was none.
    pub fn last_purge(&self) -> Revision {
        self.last_purge.get(()).copied().unwrap_or_default()
    }

    pub fn last_round(&self) -> LastRound {
        self.last_round.get(()).copied().unwrap_or_default()
    }

    /// Says whether the bytes of the purge at this revision may still be on disk.
    pub fn is_pending(&self, purge: Revision) -> bool {
        self.pending.get(purge).is_some()
    }

    /// Says whether a source or a proposal was purged.
    pub fn is_purged(&self, id: Revision) -> bool {
        self.purged.get(id).is_some()
    }

    pub(crate) fn floor(&self, page: EventId) -> Result<Floor> {
        // A store that has never had retention pays for no lookup.
        if self.last_round.count() == 0 {
            return Ok(Floor::default());
        }
        Ok(self.floors.get(page)?.map(|floor| *floor).unwrap_or_default())
    }

    /// Says whether the page still has text before `floor`.
    pub fn has_text_before(&self, page: EventId, floor: EventId) -> Result<bool> {
        let purged = self.page_purges.get(page).map(|purge| purge.kept.unwrap_or(purge.event));
        Ok(floor > self.floor(page)?.text.max(page).max(purged.unwrap_or_default()))
    }

    /// Refuses a version whose text is gone. Otherwise it returns the page's floor.
    pub fn check_not_erased(&self, page: &Page) -> Result<Floor> {
        let text = page.content.text;
        let floor = self.floor(page.id)?;
        let erases = |purge: &Purge| text < purge.event && Some(text) != purge.kept;
        match self.page_purges.get(page.id) {
            Some(purge) if erases(purge) => Err(erased(page, "was purged")),
            _ if text < floor.text => Err(erased(page, "is past the store's retention")),
            _ => Ok(floor),
        }
    }

    pub(super) fn purge_page(&mut self, id: EventId, event: &PurgeEvent) {
        self.page_purges.put(event.page, Purge { event: id, kept: event.kept });
        self.note_pending(id);
    }

    /// Purges a source or a proposal.
    pub(super) fn purge_whole(&mut self, id: EventId, purged: Revision) {
        self.purged.put(purged, id.revision);
        self.note_pending(id);
    }

    pub(crate) fn end_round(&mut self, id: EventId, reached: Revision) {
        self.last_round.put((), LastRound { revision: id.revision, reached });
        self.note_pending(id);
    }

    fn note_pending(&mut self, id: EventId) {
        self.pending.put(id.revision, id.revision);
        self.last_purge.put((), id.revision);
    }
}
