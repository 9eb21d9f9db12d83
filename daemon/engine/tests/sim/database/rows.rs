//! The tables of one server, with one log in them, and what each statement does to them.

use std::collections::BTreeMap;
use std::time::Duration;

use memhold_core::events::EventId;
use memhold_model::{Revision, Sha256};
use memhold_store::statements::{
    BatchRow, Beat, Claim, DaemonRow, Found, HeadRow, LogState, Span, TextRow, WantedTexts, Writer,
};
use memhold_store::{Head, LogId, Parts};
use uuid::Uuid;

/// A batch that owns its bytes, so that it can arrive late.
#[derive(Clone)]
pub struct Batch {
    previous: Sha256,
    pub row: BatchRow,
    texts: Vec<TextRow>,
}

impl Batch {
    pub fn of(Parts { previous, head, records, texts }: &Parts<'_>) -> Self {
        Self {
            previous: previous.hash,
            row: BatchRow { head: *head, records: records.to_vec(), text_count: texts.len() },
            texts: texts.iter().map(|(id, body)| TextRow::holding(*id, *body)).collect(),
        }
    }
}

fn size(text: &TextRow) -> usize {
    text.body.as_ref().map_or(0, Vec::len)
}

#[derive(Clone, Default)]
pub struct Rows {
    pub log: Option<HeadRow>,
    /// Each daemon, and when its row was written.
    pub daemons: Vec<(DaemonRow, Duration)>,
    /// How many statements have changed a row.
    pub changes: u64,
    /// Each batch, and the size that its texts had.
    batches: Vec<(BatchRow, usize)>,
    texts: BTreeMap<EventId, TextRow>,
    receipts: Vec<(i32, Vec<u8>)>,
}

impl Rows {
    pub fn row(&self) -> &HeadRow {
        self.log.as_ref().unwrap()
    }

    fn change(&mut self) -> &mut HeadRow {
        self.changes += 1;
        self.log.as_mut().unwrap()
    }

    pub fn join(&mut self, name: String, new_id: Option<LogId>, format: u32) -> Option<HeadRow> {
        if let (None, Some(id)) = (&self.log, new_id) {
            self.changes += 1;
            self.log = Some(HeadRow {
                key: 1,
                name,
                format,
                history: Uuid::new_v4(),
                state: LogState::Open,
                lost: Revision(0),
                leader: None,
                leader_epoch: 0,
                head: Head::empty(id),
                bytes: 0,
            });
        }
        self.log.clone()
    }

    fn hash_of(&self, sequence: u64) -> Option<Sha256> {
        self.batches.get((sequence as usize).checked_sub(1)?).map(|(batch, _)| batch.head.hash)
    }

    pub fn beat(&mut self, Beat { own, receipts, sequence }: Beat, now: Duration) -> Option<Found> {
        self.changes += 1;
        let others = self.daemons.iter().filter(|(daemon, _)| daemon.id != own.id);
        let others = others.map(|(daemon, seen)| (daemon.clone(), now - *seen)).collect();
        match self.daemons.iter_mut().find(|(daemon, _)| daemon.id == own.id) {
            Some(known) => *known = (own, now),
            None => self.daemons.push((own, now)),
        }
        self.receipts.extend((receipts.0 > 0).then_some(receipts));
        Some(Found { row: self.log.clone()?, hash: self.hash_of(sequence), others })
    }

    pub fn is_unchanged(&self, then: &HeadRow) -> bool {
        self.log.as_ref().is_some_and(|now| {
            (now.head.sequence, now.leader_epoch) == (then.head.sequence, then.leader_epoch)
                && self.daemons.iter().any(|(daemon, _)| Some(daemon.id) == now.leader)
        })
    }

    pub fn claim(&mut self, claim: Claim) {
        let is_as_seen = |row: &HeadRow| {
            (row.leader_epoch, row.history) == (claim.leader_epoch, claim.history)
                && (row.state == LogState::Open || claim.is_repairing)
        };
        if self.log.as_ref().is_some_and(is_as_seen) {
            let row = self.change();
            (row.leader, row.format) = (Some(claim.leader), row.format.max(claim.format));
            row.leader_epoch = row.leader_epoch.max(row.head.epoch) + 1;
        }
    }

    pub fn mark_forked(&mut self, history: Uuid, seen: Revision) {
        if self.log.as_ref().is_some_and(|row| row.history == history) {
            let row = self.change();
            (row.state, row.leader, row.lost) = (LogState::Forked, None, row.lost.max(seen));
        }
    }

    pub fn forget(&mut self, is_gone: impl Fn(&(DaemonRow, Duration)) -> bool) {
        self.changes += u64::from(self.daemons.iter().any(&is_gone));
        self.daemons.retain(|daemon| !is_gone(daemon));
    }

    pub fn append(&mut self, writer: Writer, batches: Vec<Batch>) -> Option<u64> {
        let row = self.log.as_ref()?;
        let leads = (row.leader, row.leader_epoch) == (writer.daemon, writer.epoch);
        if !leads || row.head.hash != batches.first()?.previous {
            return None;
        }
        for Batch { row: batch, texts, .. } in batches {
            let (text_bytes, row) = (texts.iter().map(size).sum::<usize>(), self.change());
            (row.head, row.bytes) =
                (batch.head, row.bytes + (batch.records.len() + text_bytes) as u64);
            self.batches.push((batch, text_bytes));
            self.texts.extend(texts.into_iter().map(|text| (text.id, text)));
        }
        Some(self.row().bytes)
    }

    pub fn has(&self, seen: Head) -> bool {
        seen.sequence == 0 || self.hash_of(seen.sequence) == Some(seen.hash)
    }

    pub fn batches(&self, seen: Head, span: Span) -> Option<Vec<BatchRow>> {
        let all = self.batches.iter().take(span.until.sequence as usize);
        let mut bytes = 0;
        let fitting = all.skip(span.after.sequence as usize).take_while(|(batch, text_bytes)| {
            let weight = batch.records.len() + usize::from(span.counts_texts) * text_bytes;
            bytes += weight;
            bytes - weight < span.bytes
        });
        self.has(seen).then(|| fitting.map(|(batch, _)| batch.clone()).collect())
    }

    pub fn texts(&self, seen: Head, wanted: WantedTexts<'_>) -> Option<Vec<TextRow>> {
        self.has(seen).then(|| match wanted {
            WantedTexts::Listed(ids) => {
                ids.iter().filter_map(|id| self.texts.get(id)).cloned().collect()
            }
            WantedTexts::Between(after, until) => {
                let is_within =
                    |text: &&TextRow| after < text.id.revision && text.id.revision <= until;
                self.texts.values().filter(is_within).cloned().collect()
            }
        })
    }

    pub fn erase(&mut self, ids: &[EventId]) {
        let mut freed = 0;
        for id in ids {
            if let Some(text) = self.texts.get_mut(id).filter(|text| text.body.is_some()) {
                freed += size(text) as u64;
                (text.body, text.checksum) = (None, 0);
            }
        }
        self.change().bytes -= freed;
    }

    /// Returns how many of the oldest heartbeats' receipts are not needed to make up `count`.
    fn old_receipts(&self, count: i64) -> usize {
        let newer =
            |at: usize| self.receipts[at + 1..].iter().map(|it| i64::from(it.0)).sum::<i64>();
        (0..self.receipts.len()).take_while(|at| newer(*at) >= count).count()
    }

    pub fn receipts(&self, count: i64) -> Vec<u8> {
        self.receipts[self.old_receipts(count)..].iter().flat_map(|it| it.1.clone()).collect()
    }

    pub fn clear_old(&mut self, count: i64, now: Duration) {
        self.forget(|(_, seen)| now - *seen > Duration::from_secs(3600));
        let old = self.old_receipts(count);
        self.changes += self.receipts.drain(..old).count() as u64;
    }

    /// All the bytes that a purge might have missed.
    pub fn bytes(&self) -> impl Iterator<Item = &[u8]> {
        let texts = self.texts.values().filter_map(|text| text.body.as_deref());
        texts.chain(self.batches.iter().map(|(batch, _)| &*batch.records))
    }
}
