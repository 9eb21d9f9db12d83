//! Filing a proposal. It runs the commit without applying it, and logs what that would do to each
//! page as a splice on the version that it was made from.

use std::sync::Arc;

use memhold_model::{ProposalState, Reason, Refusal, Revision, Sha256, limits};

use crate::change::Commit;
use crate::decide::{Deciding, Draft};
use crate::page::{How, Page, PageEvent};
use crate::proposal::{Filing, Item, ProposalEvent, Propose, Step, fingerprint_key};
use crate::record::{Event, EventId, Header};
use crate::text::{Splice, Text};
use crate::{Result, commit, source};

/// A hash of the lines that go and come. A splice would not do: `2` to `3` is the same in any line.
fn hash_changed_lines(old: &str, new: &str) -> Sha256 {
    let [old, new] = [old, new].map(|text| text.lines().collect::<Vec<_>>());
    let first = old.iter().zip(&new).take_while(|(old, new)| old == new).count();
    let (old, new) = (&old[first..], &new[first..]);
    let last = old.iter().rev().zip(new.iter().rev()).take_while(|(old, new)| old == new).count();
    let [old, new] =
        [old, new].map(|lines| Sha256::of(lines[..lines.len() - last].join("\n").trim()));
    Sha256::of_parts(&[&old.0, &new.0])
}

impl Deciding<'_> {
    /// An item, its text, and a hash of what it changes.
    fn item(&self, event: &PageEvent, trial: &Draft) -> Result<(Item, Option<Text>, Sha256)> {
        let base = self.state.version_before(event)?;
        let read = |page: &Page| self.state.read(self.texts, page);
        let mut item = Item {
            path: event.from.clone().unwrap_or(event.page.path.clone()),
            base,
            step: Step::Delete,
        };
        if event.how == How::Move {
            item.step = Step::Move(event.page.path.clone());
            return Ok((item, None, Sha256::of(event.page.path.key())));
        }
        if event.how == How::Delete {
            return Ok((item, None, event.page.content.sha256));
        }
        let made = trial.contents.iter().find(|(id, _)| *id == event.page.content.text);
        let new = made.map_or_else(|| read(&event.page), |(_, text)| Ok(text.clone()))?;
        let old = item.base.as_ref().map(read).transpose()?.unwrap_or_default();
        let (Splice { at, removed, .. }, piece) = Splice::between(EventId::default(), &old, &new);
        item.step = Step::Write { at, removed, appends: false };
        Ok((item, Some(Arc::new(piece.to_owned())), hash_changed_lines(&old, &new)))
    }

    /// Logs all of a proposal but its reason, and returns its id, which may be an earlier one's.
    pub fn file(&mut self, propose: &Propose, lost_lease: bool) -> Result<(Revision, Filing)> {
        // Quotes are found before the request is queued, and a purge may have come between.
        let mut sources = propose.evidence.iter().map(|(cited, _)| cited.source);
        if let Some(purged) = sources.find(|id| self.state.is_purged(*id)) {
            return Err(source::purged("source", purged));
        }
        let mut trial = Deciding { draft: Draft::default(), ..*self };
        commit::try_out(&mut trial, &propose.commit)?;
        let (trial, mut items) = (trial.draft, Vec::new());
        let pages = || trial.events.iter().filter_map(Event::page);
        let bytes = pages().map(|event| event.page.content.size as usize).sum();
        limits::check("the pages of the proposal", bytes, limits::COMMIT_REWRITE_BYTES, "bytes")?;
        // Accepting it replaces them whole, in one commit.
        let written = pages().filter(|event| !matches!(event.how, How::Move | How::Delete));
        let bytes = written
            .map(|event| event.page.content.size as usize + event.page.path.as_str().len())
            .sum();
        limits::check("the pages that the proposal writes", bytes, limits::COMMIT_BYTES, "bytes")?;
        for event in pages() {
            let mut item = self.item(event, &trial)?;
            if let Step::Write { appends, .. } = &mut item.0.step {
                *appends = propose.commit.only_appends_to(&event.page.path);
            }
            items.push(item);
        }
        for change in &propose.commit.promotions {
            let base = self.state.pages.get(change.path.key())?.as_deref().cloned();
            let step = if change.line.is_some() { Step::Promote } else { Step::Demote };
            let item = Item {
                path: base.as_ref().map_or(&change.path, |page| &page.path).clone(),
                base,
                step,
            };
            let line = change.line.as_ref().map_or("", |line| line.trim());
            items.push((item, change.line.clone(), Sha256::of_parts(&[&[0], line.as_bytes()])));
        }
        if items.is_empty() {
            return Err(Refusal::invalid("the proposal would change nothing"));
        }
        for event in &trial.events {
            if let Event::Unchanged(page) = event {
                let item =
                    Item { path: page.path.clone(), base: Some(page.clone()), step: Step::Keep };
                items.push((item, None, Sha256::default()));
            }
        }

        let (mut paths, mut fingerprint) = (Vec::new(), Sha256::default());
        for (item, _, changed) in &items {
            paths.push(item.path.clone());
            paths.extend(if let Step::Move(to) = &item.step { Some(to.clone()) } else { None });
            fingerprint =
                Sha256::of_parts(&[&fingerprint.0, &changed.0, item.path.key().as_bytes()]);
        }
        paths.sort();
        paths.dedup();
        let needs_manager = lost_lease || !propose.commit.promotions.is_empty();
        let filing = Filing {
            paths,
            fingerprint,
            supporting: propose.supporting,
            examined: propose.examined,
            needs_manager,
        };

        let header = Header { actor: Some(self.actor.clone()), ..self.header() };
        if let Some(earlier) = self
            .state
            .fingerprints
            .get(fingerprint_key(&header, fingerprint))?
            .filter(|_| !propose.accepts)
        {
            let state = self.state.proposal_state(*earlier)?;
            let is_settled = matches!(state, ProposalState::Accepted | ProposalState::Rejected);
            if state == ProposalState::Open || (is_settled && propose.only_new) {
                self.emit(Event::Proposal(ProposalEvent::Refiled(*earlier)));
                return Ok((*earlier, filing));
            }
        }
        if !propose.accepts {
            self.check_room_for_proposal()?;
        }
        let items = items.into_iter().map(|(item, text, _)| (ProposalEvent::Item(item), text));
        let quotes = propose
            .evidence
            .iter()
            .map(|(cited, quote)| (ProposalEvent::Cited(cited.clone()), Some(quote.clone())));
        let checks = propose
            .checks
            .iter()
            .map(|(passed, text)| (ProposalEvent::Checked(*passed), Some(text.clone())));
        for (event, text) in items.chain(quotes).chain(checks) {
            let id = self.next_event();
            self.draft.texts.extend(text.map(|text| (id, text)));
            self.emit(Event::Proposal(event));
        }
        self.emit(Event::Proposal(ProposalEvent::Filed(filing.clone())));
        Ok((self.revision, filing))
    }

    /// One that was filed before keeps its first reason. A purge would not find a second.
    pub fn give_reason(&mut self, id: Revision, reason: &Option<Text>) {
        if id == self.revision {
            self.say(reason);
        }
    }

    fn check_room_for_proposal(&self) -> Result<()> {
        let open = &self.state.open_proposals;
        let own = open.all().filter(|proposal| proposal.is_by(&self.rights)).count();
        let (whose, limit) = match own >= limits::OPEN_PROPOSALS_PER_AGENT {
            true => (self.me().as_str(), limits::OPEN_PROPOSALS_PER_AGENT),
            false if open.count() >= limits::OPEN_PROPOSALS => {
                ("the store", limits::OPEN_PROPOSALS)
            }
            false => return Ok(()),
        };
        Err(Refusal::new(
            Reason::TooLarge,
            format!("{whose} has {limit} open proposals, which is the limit"),
        )
        .with_hint("have some reviewed, or reject your own")
        .with_limit(limit as u64))
    }

    /// The record of a refusal whose change is kept as a proposal, and what its caller is told.
    pub fn keep_refused(mut self, commit: &Commit, refusal: &Refusal) -> Result<(Draft, Refusal)> {
        // The refusal comes first, which is how a retry knows it for one. This keeps its place until
        // the proposal's id is known.
        self.emit(Event::Stopped);
        let propose = Propose::of(commit.clone());
        let (id, _) = self.file(&propose, refusal.reason == Reason::LeaseLost)?;
        let reason = || Arc::new(format!("Refused with {}: {}", refusal.reason, refusal.message));
        self.give_reason(id, &Some(commit.message.clone().unwrap_or_else(reason)));
        let refusal = refusal
            .clone()
            .with_proposal(id.0)
            .with_hint(format!("it is kept as proposal {id}, which waits for review"));
        self.draft.events[0] = crate::repeats::refused(commit.action(), &refusal, 1, None);
        Ok((self.draft, refusal))
    }
}
