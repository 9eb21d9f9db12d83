//! Purging a page's past text. The record makes that text unreadable at once, and holds a whole
//! copy of the present version, which may have been built on it. The engine then removes the bytes
//! and logs that it has; until it has, every start tries again.

use std::collections::BTreeSet;

use memhold_model::{Path, ProposalState, Reason, Refusal, Revision, limits};
use minicbor::{Decode, Encode};

use crate::decide::Deciding;
use crate::expiry::Floor;
use crate::history::Window;
use crate::page::{How, Page};
use crate::proposal::{ProposalEvent, Step, path_key};
use crate::record::{Event, EventId};
use crate::source::key;
use crate::table::{Order, Span};
use crate::{Batch, Now, Result, State};

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct PurgeEvent {
    #[n(0)]
    pub path: Path,
    #[n(1)]
    pub page: EventId,
    /// The text of the present version, whose copy is stored beside this event. Absent for a page
    /// that is deleted.
    #[n(2)]
    pub kept: Option<EventId>,
    /// The revision at which the page last stood at `path`, or was deleted there.
    #[n(3)]
    pub last_change: Revision,
}

#[derive(Clone, Copy, Debug, Encode, Decode)]
pub struct Purge {
    #[n(0)]
    pub event: EventId,
    #[n(1)]
    pub kept: Option<EventId>,
}

impl Purge {
    pub(crate) fn erases(&self, text: EventId) -> bool {
        text < self.event && Some(text) != self.kept
    }
}

fn erased(page: &Page, how: &str) -> Refusal {
    let message = format!("the text of {} at revision {} {how}", page.path, page.revision);
    Refusal::new(Reason::Erased, message).with_path(&page.path)
}

#[derive(Clone, Debug)]
pub enum Target {
    Page(Path),
    Source(Revision),
    Proposal(Revision),
}

pub(crate) fn decide(deciding: &mut Deciding<'_>, target: &Target) -> Result<()> {
    if !deciding.me().is_admin() {
        let refusal = Refusal::new(Reason::Forbidden, "only admin can purge")
            .with_hint("ask the operator, who holds the admin token");
        return Err(if let Target::Page(path) = target {
            refusal.with_path(path)
        } else {
            refusal
        });
    }
    match target {
        Target::Page(path) => return purge_pages(deciding, path),
        Target::Source(id) => {
            deciding.emit(Event::SourcePurged(deciding.rights.source(deciding.state, *id)?.id))
        }
        Target::Proposal(id) => {
            let proposal = deciding.rights.proposal(deciding.state, *id)?;
            deciding.end_proposal(*id, &proposal.filing, ProposalState::Purged);
        }
    }
    Ok(())
}

/// Every page that is at the path or was deleted there, with the proposals for it. One that moved
/// away is not among them.
fn purge_pages(deciding: &mut Deciding<'_>, path: &Path) -> Result<()> {
    let mut paths = BTreeSet::from([path.clone()]);
    let state = deciding.state;
    let (mut until, mut seen, mut moved) = (state.revision(), BTreeSet::new(), None);
    while let Some(entry) = state.last_change(path, until)?
        && let Some(event) = entry.event.page()
    {
        let page = &event.page;
        let is_here = page.path == *path;
        // The arrival of a page that left is that at its new path.
        until = Revision(if is_here { page.arrived.0 } else { page.revision.0 } - 1);
        if !seen.insert(page.id) {
            continue;
        }
        if !is_here {
            moved.get_or_insert(page.path.clone());
            continue;
        }
        limits::check("the path", seen.len(), limits::TAKEN_ASSIGNMENTS, "past pages")?;
        paths.extend(state.stays(path, page.revision)?.into_iter().map(|stay| stay.path));
        let mut kept = None;
        if event.how != How::Delete {
            deciding.demote(page);
            let text = state.read(deciding.texts, page)?;
            deciding.draft.texts.push((deciding.next_event(), text));
            kept = Some(page.content.text);
        }
        let (path, last_change) = (page.path.clone(), page.revision);
        deciding.emit(Event::Purged(PurgeEvent { path, page: page.id, kept, last_change }));
    }
    let proposals = paths.iter().flat_map(|path| {
        state.proposals_at.rows(&Span::prefix(path_key(path, None)), Order::Ascending)
    });
    for id in proposals.map(|id| Ok(*id?)).collect::<Result<BTreeSet<_>>>()? {
        if let Some(proposal) = state.proposals.get(key(id))?.filter(|_| !state.is_purged(id)) {
            deciding.end_proposal(id, &proposal.filing, ProposalState::Purged);
        }
    }
    match moved {
        _ if !deciding.draft.events.is_empty() => Ok(()),
        Some(to) => Err(state.not_found(path).with_hint(format!("it moved to {to}; purge that"))),
        None => Err(state.not_found(path)),
    }
}

impl State {
    pub(crate) fn apply_purge(&mut self, id: EventId, event: &PurgeEvent) {
        self.purges.put(event.page.to_key(), Purge { event: id, kept: event.kept });
        self.note_purge(id);
    }

    /// For a source or a proposal.
    pub(crate) fn apply_purge_of(&mut self, id: EventId, purged: Revision) {
        self.purged.put(key(purged), id.revision);
        self.note_purge(id);
    }

    pub(crate) fn note_purge(&mut self, id: EventId) {
        self.erasures.put(id.revision.0.to_be_bytes(), id.revision);
        self.last_purge.put([], id.revision);
    }

    /// Returns the page's floor.
    pub fn check_not_erased(&self, page: &Page) -> Result<Floor> {
        let (text, floor) = (page.content.text, self.floor(page.id)?);
        match self.purges.get(page.id.to_key()) {
            Some(purge) if purge.erases(text) => Err(erased(page, "was purged")),
            _ if text < floor.text => Err(erased(page, "is past the store's retention")),
            _ => Ok(floor),
        }
    }

    /// The texts that the purge at a revision erases: its pages' versions with their commits'
    /// messages, their promoted lines, and the copies that earlier purges and retention made.
    pub fn purged_texts(&self, revision: Revision) -> Result<BTreeSet<EventId>> {
        let (mut texts, mut proposals) = (BTreeSet::new(), BTreeSet::new());
        for entry in self.entries(Window::of(revision), Order::Ascending) {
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
            texts.extend(self.floor(purge.page)?.copy.filter(|copy| copy.revision < revision));
            for (at, stay) in self.stays(&purge.path, purge.last_change)?.into_iter().enumerate() {
                // A line can be promoted after the page's last change.
                let is_last = at == 0 && purge.kept.is_some();
                let before = if is_last { EventId::first(revision) } else { stay.window.before };
                let window = Window { before, ..stay.window };
                for past in self.entries_at(&stay.path, false, window, Order::Ascending) {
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

    /// Its pieces, and proposals' quotes of it.
    fn source_texts(&self, id: Revision, texts: &mut BTreeSet<EventId>) -> Result<()> {
        let pieces = self.pieces_from(id, 0)?.map(|piece| piece.map(|piece| piece.text));
        let quotes =
            self.quotes.rows(&Span::prefix(key(id)), Order::Ascending).map(|id| id.map(|id| *id));
        pieces.chain(quotes).try_for_each(|text| text.map(|text| _ = texts.insert(text)))
    }

    /// Its changes, quotes, checks and reason, and what its reviewer said.
    fn proposal_texts(&self, id: Revision, texts: &mut BTreeSet<EventId>) -> Result<()> {
        let mut first = None;
        for entry in self.entries(Window::of(id), Order::Ascending) {
            let entry = entry?;
            let has_text = match &entry.event {
                Event::Proposal(ProposalEvent::Item(item)) => {
                    first.get_or_insert(item.path.clone());
                    matches!(item.step, Step::Write { .. } | Step::Amend(_) | Step::Promote)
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
        for entry in
            first.iter().flat_map(|path| self.entries_at(path, false, later, Order::Ascending))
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

impl<T> Batch<T> {
    /// Logs that a purge's bytes are gone.
    pub fn erased(&mut self, purge: Revision, now: Now) {
        self.push_own(vec![Event::Erased(purge)], now);
    }
}
