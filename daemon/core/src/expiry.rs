//! Retention: erasing the text of old versions and sources.
//!
//! A version's text depends only on that of the version before it. So one floor for each page says
//! what is gone, and a whole copy of the text at the floor is all that later versions need. As with
//! a purge, the record makes the text unreadable, and the engine then removes its bytes.

use std::collections::BTreeSet;

use memhold_model::Revision;
use minicbor::{Decode, Encode};

use crate::decide::Draft;
use crate::history::Window;
use crate::page::Page;
use crate::record::{Event, EventId};
use crate::source::{Source, key};
use crate::table::Order;
use crate::text::Text;
use crate::{Batch, Now, Result, State};

/// The page's texts before `text` are erased.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
pub struct Floor {
    #[n(0)]
    pub text: EventId,
    /// Where a whole copy of `text` is stored, if `text` is a splice.
    #[n(1)]
    pub copy: Option<EventId>,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct TrimEvent {
    /// The oldest version that is kept, or the page's deletion.
    #[n(0)]
    pub page: Page,
    #[n(1)]
    pub floor: Floor,
    #[n(2)]
    pub before: Floor,
}

/// The last round of erasing.
#[derive(Clone, Copy, Debug, Default, Encode, Decode)]
pub struct Expired {
    #[n(0)]
    pub revision: Revision,
    /// What had ended by this revision is erased.
    #[n(1)]
    pub reached: Revision,
}

/// A page's new floor, and the copy that it needs.
pub struct Trim {
    pub page: Page,
    pub floor: EventId,
    pub copy: Option<Text>,
}

/// One round, planned outside the committer.
#[derive(Default)]
pub struct Expiry {
    pub trims: Vec<Trim>,
    /// As they were when they last grew.
    pub sources: Vec<Source>,
    pub reached: Revision,
}

impl State {
    pub fn expired(&self) -> Expired {
        self.expired.get([]).copied().unwrap_or_default()
    }

    /// A store that has never had retention pays for no lookup.
    pub(crate) fn floor(&self, page: EventId) -> Result<Floor> {
        let floor = self.expired.get([]).map(|_| self.floors.get(page.to_key())).transpose()?;
        Ok(floor.flatten().map(|floor| *floor).unwrap_or_default())
    }

    /// Whether the page still has text before `floor`.
    pub fn has_text_before(&self, page: EventId, floor: EventId) -> Result<bool> {
        let purged = self.purges.get(page.to_key()).map(|purge| purge.kept.unwrap_or(purge.event));
        Ok(floor > self.floor(page)?.text.max(page).max(purged.unwrap_or_default()))
    }

    /// Whether the source has not grown or been erased since it was so.
    pub fn is_still(&self, source: &Source) -> Result<bool> {
        let now = self.sources.get(key(source.id))?;
        Ok(now.is_some_and(|now| now.turns == source.turns) && !self.is_purged(source.id))
    }

    /// The versions' texts between two floors, and the earlier copies that only they needed.
    pub(crate) fn trimmed_texts(
        &self,
        id: EventId,
        TrimEvent { page, floor, before }: &TrimEvent,
        texts: &mut BTreeSet<EventId>,
    ) -> Result<()> {
        let window = Window::new(Revision(before.text.revision.0.saturating_sub(1)), page.revision);
        for entry in self.versions(&page.path, page.revision, window, Order::Ascending)? {
            let text = entry?.event.page().map(|event| event.page.content.text);
            texts.extend(text.filter(|text| (before.text..floor.text).contains(text)));
        }
        let purge = self.purges.get(page.id.to_key());
        let purge = purge.filter(|purge| purge.event < id && purge.kept.is_some());
        texts.extend(before.copy.into_iter().chain(purge.map(|purge| purge.event)));
        Ok(())
    }
}

impl<T> Batch<T> {
    /// Logs a round, but for what has been purged or has grown since it was planned.
    pub fn expire(&mut self, expiry: Expiry, now: Now) -> Result<()> {
        let (mut draft, mut state) = (Draft::default(), self.state.clone());
        state.expired.put([], state.expired());
        for Trim { page, floor, copy } in expiry.trims {
            if state.has_text_before(page.id, floor)? {
                let id = EventId { revision: self.next_revision, index: draft.events.len() as u32 };
                let floor = Floor { text: floor, copy: copy.as_ref().map(|_| id) };
                let before = state.floor(page.id)?;
                // A page that was deleted and brought back can come twice.
                state.floors.put(page.id.to_key(), floor);
                draft.texts.extend(copy.map(|copy| (id, copy)));
                draft.events.push(Event::Trimmed(TrimEvent { page, floor, before }));
            }
        }
        for source in expiry.sources {
            draft.events.extend(state.is_still(&source)?.then_some(Event::SourcePurged(source.id)));
        }
        let count = draft.events.len() as u64;
        draft.events.push(Event::Expired { reached: expiry.reached, count });
        self.push(draft, None, None, now);
        Ok(())
    }
}
