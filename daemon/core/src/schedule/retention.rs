//! Logging a round of retention, which makes the text of old versions and sources unreadable.
//!
//! The engine plans a round off the committer, so the state may have changed by the time that it
//! gets here. As with a purge, the engine removes the bytes afterwards.

use memhold_model::Revision;

use super::batch::Batch;
use crate::events::{Event, EventId, Floor, Now, Page, Source, Text, TrimEvent};
use crate::rules::Draft;
use crate::tables::Result;

/// A page's new floor, and the copy that it needs.
pub struct Trim {
    pub page: Page,
    pub floor: EventId,
    pub copy: Option<Text>,
}

/// One round, planned outside the committer.
#[derive(Default)]
pub struct RetentionRound {
    pub trims: Vec<Trim>,
    /// The sources to erase, as they were when they last grew.
    pub sources: Vec<Source>,
    pub reached: Revision,
}

impl<T> Batch<T> {
    /// Logs a round, leaving out what has been purged or has grown since it was planned.
    pub fn log_retention(&mut self, round: RetentionRound, now: Now) -> Result<()> {
        let mut draft = Draft::default();
        let revision = self.next_revision;
        // A page that was deleted and brought back can come twice, and must then see its first
        // floor.
        let mut erasures = self.state.erasures.clone();
        erasures.end_round(EventId::first(revision), round.reached);
        for Trim { page, floor, copy } in round.trims {
            if erasures.has_text_before(page.id, floor)? {
                let id = EventId { revision, index: draft.events.len() as u32 };
                let floor = Floor { text: floor, copy: copy.as_ref().map(|_| id) };
                let before = erasures.floor(page.id)?;
                erasures.floors.put(page.id, floor);
                if let Some(copy) = copy {
                    draft.texts.push((id, copy));
                }
                draft.events.push(Event::Trimmed(TrimEvent { page, floor, before }));
            }
        }
        for source in round.sources {
            if self.state.source_is_unchanged(&source)? {
                draft.events.push(Event::SourcePurged(source.id));
            }
        }
        let count = draft.events.len() as u64;
        draft.events.push(Event::Retention { reached: round.reached, count });
        self.push(draft, None, None, now);
        Ok(())
    }
}
