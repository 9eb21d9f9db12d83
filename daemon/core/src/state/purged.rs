//! Which stored texts a purge, or a round of retention, erases. The engine's eraser asks, and then removes
//! their bytes from the log.

use std::collections::BTreeSet;

use memhold_model::Revision;

use super::State;
use super::history::Window;
use crate::events::{Event, EventId, Operation, ProposalEvent, TrimEvent};
use crate::tables::{Order, Result, Span};

impl State {
    /// The texts that the purge at a revision erases: its pages' versions with their commits'
    /// messages, their promoted lines, and the copies that earlier purges and retention made.
    pub fn purged_texts(&self, revision: Revision) -> Result<BTreeSet<EventId>> {
        let (mut texts, mut proposals) = (BTreeSet::new(), BTreeSet::new());
        for entry in self.history.entries_of(revision) {
            let entry = entry?;
            let purge = match &entry.event {
                Event::Purged(purge) => purge,
                Event::Trimmed(trim) => {
                    self.trimmed_texts(entry.id(), trim, &mut texts)?;
                    continue;
                }
                Event::SourcePurged(id) => {
                    self.source_texts(*id, &mut texts)?;
                    continue;
                }
                Event::Proposal(ProposalEvent::Ended(id, ..)) if proposals.insert(*id) => {
                    self.proposal_texts(*id, &mut texts)?;
                    continue;
                }
                _ => continue,
            };
            texts.extend(
                self.erasures.floor(purge.page)?.copy.filter(|copy| copy.revision < revision),
            );
            for (at, stay) in
                self.history.stays(&purge.path, purge.last_change)?.into_iter().enumerate()
            {
                // A line can be promoted after the page's last change.
                let is_last = at == 0 && purge.kept.is_some();
                let before = if is_last { EventId::first(revision) } else { stay.window.before };
                let window = Window { before, ..stay.window };
                for past in self.history.entries_at(&stay.path, false, window, Order::Ascending) {
                    let past = past?;
                    let (page, text) = match &past.event {
                        Event::Page(event) => (event.page.id, Some(event.page.content.text)),
                        Event::Promotion(event) => {
                            (event.page, event.after.as_ref().map(|after| after.line))
                        }
                        Event::Purged(event) => (event.page, event.kept.map(|_| past.id())),
                        _ => continue,
                    };
                    if page == purge.page {
                        let message = EventId::message(past.header.revision);
                        texts.extend(
                            text.into_iter().chain(past.header.has_message.then_some(message)),
                        );
                    }
                }
            }
        }
        Ok(texts)
    }

    /// The versions' texts between two floors, and the earlier copies that only they needed.
    fn trimmed_texts(
        &self,
        id: EventId,
        TrimEvent { page, floor, before }: &TrimEvent,
        texts: &mut BTreeSet<EventId>,
    ) -> Result<()> {
        let window = Window::new(Revision(before.text.revision.0.saturating_sub(1)), page.revision);
        for entry in self.history.versions(&page.path, page.revision, window, Order::Ascending)? {
            let text = entry?.event.page().map(|event| event.page.content.text);
            texts.extend(text.filter(|text| (before.text..floor.text).contains(text)));
        }
        let purge = self.erasures.page_purges.get(page.id);
        let purge = purge.filter(|purge| purge.event < id && purge.kept.is_some());
        texts.extend(before.copy.into_iter().chain(purge.map(|purge| purge.event)));
        Ok(())
    }

    /// Adds a source's chunks, and the quotes of it in proposals.
    fn source_texts(&self, id: Revision, texts: &mut BTreeSet<EventId>) -> Result<()> {
        for chunk in self.sources.chunks_from(id, 0)? {
            texts.insert(chunk?.text);
        }
        for quote in self.sources.quotes.rows(&Span::under(id), Order::Ascending) {
            texts.insert(*quote?);
        }
        Ok(())
    }

    /// Its changes, quotes, checks and reason, and what its reviewer said.
    fn proposal_texts(&self, id: Revision, texts: &mut BTreeSet<EventId>) -> Result<()> {
        let mut first = None;
        for entry in self.history.entries_of(id) {
            let entry = entry?;
            let has_text = match &entry.event {
                Event::Proposal(ProposalEvent::Item(item)) => {
                    first.get_or_insert(item.path.clone());
                    matches!(
                        item.operation,
                        Operation::Write { .. } | Operation::Amend(_) | Operation::Promote
                    )
                }
                event => matches!(
                    event,
                    Event::Proposal(ProposalEvent::Cited(_) | ProposalEvent::Checked(_))
                ),
            };
            texts.extend(has_text.then(|| entry.id()));
            texts.extend(entry.header.has_message.then(|| EventId::message(id)));
        }
        let later = Window::new(id, self.revision());
        for entry in first
            .iter()
            .flat_map(|path| self.history.entries_at(path, false, later, Order::Ascending))
        {
            let entry = entry?;
            if matches!(entry.event, Event::Proposal(ProposalEvent::Ended(ended, ..)) if ended == id)
            {
                texts.extend(
                    entry.header.has_message.then(|| EventId::message(entry.header.revision)),
                );
                break;
            }
        }
        Ok(())
    }
}
