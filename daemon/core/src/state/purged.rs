//! Which stored texts a purge, or a round of retention, erases. The engine's eraser asks, and then
//! removes their bytes from the log.

use std::collections::BTreeSet;

use memhold_model::Revision;

use super::State;
use super::history::Window;
use crate::events::{Event, EventId, Operation, ProposalEvent, PurgeEvent, TrimEvent};
use crate::tables::{Order, Result, Span};

type Ids = BTreeSet<EventId>;

impl State {
    /// Returns the texts that the purge, or the round of retention, at a revision erases.
    pub fn purged_texts(&self, revision: Revision) -> Result<BTreeSet<EventId>> {
        let mut texts = BTreeSet::new();
        let mut proposals = BTreeSet::new();
        for entry in self.history.entries_of(revision) {
            let entry = entry?;
            match &entry.event {
                Event::Purged(purge) => self.page_texts(revision, purge, &mut texts)?,
                Event::Trimmed(trim) => self.trimmed_texts(entry.id(), trim, &mut texts)?,
                Event::SourcePurged(id) => self.source_texts(*id, &mut texts)?,
                Event::Proposal(ProposalEvent::Ended(id, ..)) if proposals.insert(*id) => {
                    self.proposal_texts(*id, &mut texts)?
                }
                _ => {}
            }
        }
        Ok(texts)
    }

    /// Adds a purged page's versions with their commits' messages, its promoted lines, and the
    /// copies that earlier purges and retention made.
    fn page_texts(&self, revision: Revision, purge: &PurgeEvent, texts: &mut Ids) -> Result<()> {
        let floor = self.erasures.floor(purge.page)?;
        texts.extend(floor.copy.filter(|copy| copy.revision < revision));
        let mut stays = self.history.stays(&purge.path, purge.last_change)?;
        // A line can be promoted after the page's last change.
        if purge.kept.is_some()
            && let Some(newest) = stays.first_mut()
        {
            newest.window.before = EventId::first(revision);
        }
        for stay in stays {
            for past in self.history.entries_at(&stay.path, false, stay.window, Order::Ascending) {
                let past = past?;
                let (page, text) = match &past.event {
                    Event::Page(event) => (event.page.id, Some(event.page.content.text)),
                    Event::Promotion(event) => (event.page, event.after.as_ref().map(|it| it.line)),
                    Event::Purged(event) => (event.page, event.kept.map(|_| past.id())),
                    _ => continue,
                };
                if page == purge.page {
                    texts.extend(text);
                    texts.extend(past.header.message());
                }
            }
        }
        Ok(())
    }

    /// Adds the versions' texts between two floors, and the earlier copies that only they needed.
    fn trimmed_texts(&self, id: EventId, trim: &TrimEvent, texts: &mut Ids) -> Result<()> {
        let TrimEvent { page, floor, before } = trim;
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
    fn source_texts(&self, id: Revision, texts: &mut Ids) -> Result<()> {
        for chunk in self.sources.chunks_from(id, 0)? {
            texts.insert(chunk?.text);
        }
        for quote in self.sources.quotes.rows(&Span::under(id), Order::Ascending) {
            texts.insert(*quote?);
        }
        Ok(())
    }

    /// Adds a proposal's changes, quotes, checks and reason, and what its reviewer said.
    fn proposal_texts(&self, id: Revision, texts: &mut Ids) -> Result<()> {
        let mut first_path = None;
        for entry in self.history.entries_of(id) {
            let entry = entry?;
            texts.extend(entry.header.message());
            let Event::Proposal(event) = &entry.event else { continue };
            if let ProposalEvent::Item(item) = event {
                first_path.get_or_insert(item.path.clone());
            }
            if has_text(event) {
                texts.insert(entry.id());
            }
        }
        // An ending is logged at each of the proposal's paths, so one path is enough to find it.
        let Some(path) = first_path else { return Ok(()) };
        let later = Window::new(id, self.revision());
        for entry in self.history.entries_at(&path, false, later, Order::Ascending) {
            let entry = entry?;
            if let Event::Proposal(ProposalEvent::Ended(ended, ..)) = entry.event
                && ended == id
            {
                texts.extend(entry.header.message());
                break;
            }
        }
        Ok(())
    }
}

/// Says whether a text is stored beside this event.
fn has_text(event: &ProposalEvent) -> bool {
    use Operation::{Amend, Promote, Write};
    match event {
        ProposalEvent::Item(item) => matches!(item.operation, Write { .. } | Amend(_) | Promote),
        _ => matches!(event, ProposalEvent::Cited(_) | ProposalEvent::Checked(_)),
    }
}
