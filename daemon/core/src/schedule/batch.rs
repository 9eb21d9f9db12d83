//! Records that are decided and not yet on stable storage. One sync of the log stores a whole
//! batch.

use std::collections::BTreeMap;
use std::sync::Arc;

use memhold_model::{Revision, limits};

use crate::events::{Actor, Event, EventId, Header, Now, Record, RequestId, Text};
use crate::rules::Draft;
use crate::state::State;
use crate::tables::Result;

/// The record of what a request did, now or on its first try, or else its refusal.
pub type Answer = Result<Arc<Record>>;

/// The records that one sync will store, and the answers that wait for it.
///
/// Nothing in a batch may be shown to anyone before the log has it. If the log refuses it, it is
/// dropped whole, and the state that it was begun from is as it was.
pub struct Batch<T> {
    /// The state with the batch's records applied.
    pub state: State,
    pub records: Vec<Arc<Record>>,
    /// What the log stores beside the records.
    pub texts: BTreeMap<EventId, Text>,
    /// The whole content of each new version, for the cache.
    pub contents: BTreeMap<EventId, Text>,
    /// The contents that the new versions replace, which the cache can let go.
    pub superseded: Vec<EventId>,
    /// The answers include refusals and duplicates, since those may rest on the batch's records.
    pub answers: Vec<(T, Answer)>,
    pub(crate) next_revision: Revision,
    /// The steps that have gone into requests which had been waiting.
    pub(super) waiters_steps: u64,
    bytes: usize,
}

impl<T> Batch<T> {
    pub fn new(state: State) -> Self {
        Self {
            next_revision: Revision(state.revision().0 + 1),
            state,
            records: Vec::new(),
            texts: BTreeMap::new(),
            contents: BTreeMap::new(),
            superseded: Vec::new(),
            answers: Vec::new(),
            waiters_steps: 0,
            bytes: 0,
        }
    }

    /// Every step that adds a record checks this first, and adds at most one.
    pub fn is_full(&self) -> bool {
        self.records.len().max(self.answers.len()) >= limits::BATCH_RECORDS
            || self.bytes >= limits::BATCH_BYTES
    }

    /// Makes a draft the next record, and applies it to the batch's state.
    pub(crate) fn push(
        &mut self,
        draft: Draft,
        actor: Option<Actor>,
        request: Option<RequestId>,
        now: Now,
    ) -> Arc<Record> {
        // An event counts as this many bytes, so that it need not be encoded to be measured.
        const EVENT_BYTES: usize = 256;
        let revision = self.next_revision;
        self.next_revision.0 += 1;
        let message = EventId::message(revision);
        let has_message = draft.texts.last().is_some_and(|(id, _)| *id == message);
        let header = Header { revision, time: now.time, actor, has_message };
        let record = Arc::new(Record { header, events: draft.events, uptime: now.uptime, request });
        self.state.apply(&record);
        self.state.pool.queue_starts.extend(draft.queue_starts);

        self.bytes += record.events.len() * EVENT_BYTES;
        let bytes = |all: &[(EventId, Text)]| all.iter().map(|(_, text)| text.len()).sum::<usize>();
        self.bytes += bytes(&draft.contents).max(bytes(&draft.texts));
        self.texts.extend(draft.texts);
        self.contents.extend(draft.contents);
        self.superseded.extend(draft.superseded);
        self.records.push(record.clone());
        record
    }

    /// Logs that a purge's bytes are gone.
    pub fn log_erased(&mut self, purge: Revision, now: Now) {
        self.push_own(vec![Event::Erased(purge)], now);
    }

    /// Logs something that the daemon did by itself.
    pub(crate) fn push_own(&mut self, events: Vec<Event>, now: Now) -> Arc<Record> {
        self.push(Draft::of(events), None, None, now)
    }
}
