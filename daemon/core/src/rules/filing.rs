//! Filing a proposal. It runs the commit without applying it, to see that it would work.
//!
//! Edits and appends are logged as they were asked, so that they land where their author meant even
//! if the page changes first. Any other new text is logged as a splice on the version that it was
//! made from, to be merged later.

use std::sync::Arc;

use memhold_model::markdown::Section;
use memhold_model::shared::shared_lines;
use memhold_model::{Path, ProposalState, Reason, Refusal, Revision, Sha256, limits, secret};

use super::change::{Commit, Kind};
use super::deciding::{Deciding, Draft};
use super::proposal::Propose;
use super::source::text_purged;
use super::{amendment, commit};
use crate::events::{Event, Filing, How, Item, Operation, Page, PageEvent, ProposalEvent, Text};
use crate::tables::{Result, encode};

/// An item that is about to be logged.
struct Drafted {
    item: Item,
    /// What is stored beside its event.
    text: Option<Text>,
    /// A hash of what it changes, wherever in the page that is.
    change: Sha256,
    /// A hash of the heading above that place.
    heading: Sha256,
}

impl Drafted {
    fn new(item: Item, text: Option<Text>, change: Sha256) -> Self {
        Self { item, text, change, heading: Sha256::default() }
    }
}

/// Hashes of the lines that go and come, and of the heading above them. A splice would not do: `2`
/// to `3` is the same in any line.
fn hash_changed_lines(old: &str, new: &str) -> (Sha256, Sha256) {
    let [old, new] = [old, new].map(|text| text.lines().collect::<Vec<_>>());
    let first = old.iter().zip(&new).take_while(|(old, new)| old == new).count();
    let heading = old[..first].iter().rfind(|line| line.starts_with('#')).unwrap_or(&"");
    let (old, new) = (&old[first..], &new[first..]);
    let last = old.iter().rev().zip(new.iter().rev()).take_while(|(old, new)| old == new).count();
    let [old, new] =
        [old, new].map(|lines| Sha256::of(lines[..lines.len() - last].join("\n").trim()));
    (Sha256::of_parts(&[&old.0, &new.0]), Sha256::of(heading))
}

/// The hashes by which a proposal is known when it is filed again.
#[derive(Default)]
struct Hashes {
    /// Of the changed lines alone, which is how format 1 knew a proposal.
    lines: Sha256,
    /// See [`Filing::fingerprint`] and [`Filing::effect`].
    fingerprint: Sha256,
    effect: Sha256,
}

impl Hashes {
    fn of(items: &[Drafted], needs_manager: bool) -> Self {
        let mut all = Self { effect: Sha256::of([u8::from(needs_manager)]), ..Self::default() };
        for Drafted { item, text, change, heading } in items {
            let path = item.path.key().as_bytes();
            all.lines = Sha256::of_parts(&[&all.lines.0, &change.0, path]);
            all.fingerprint = Sha256::of_parts(&[&all.fingerprint.0, &all.lines.0, &heading.0]);
            let mut encoded = Vec::new();
            encode(item, &mut encoded);
            let text = text.as_ref().map_or(&[][..], |text| text.as_bytes());
            all.effect = Sha256::of_parts(&[&all.effect.0, &encoded, text]);
        }
        all
    }
}

impl Deciding<'_> {
    fn item(&self, commit: &Commit, event: &PageEvent, trial: &Draft) -> Result<Drafted> {
        let base = self.state.history.version_before(event)?;
        let read = |page: &Page| self.state.read(self.texts, page);
        let mut item = Item {
            path: event.from.clone().unwrap_or(event.page.path.clone()),
            base,
            operation: Operation::Delete,
        };
        if event.how == How::Move {
            item.operation = Operation::Move(event.page.path.clone());
            return Ok(Drafted::new(item, None, Sha256::of(event.page.path.key())));
        }
        if event.how == How::Delete {
            return Ok(Drafted::new(item, None, event.page.content.sha256));
        }
        let made = trial.contents.iter().find(|(id, _)| *id == event.page.content.text);
        let new = made.map_or_else(|| read(&event.page), |(_, text)| Ok(text.clone()))?;
        let old = item.base.as_ref().map(read).transpose()?.unwrap_or_default();

        let groups = commit.groups.iter().filter(|group| group.first.path == item.path);
        let kinds = groups.flat_map(|group| group.changes()).map(|change| &change.kind);
        let text = if let Some((amendments, texts)) = amendment::pack(kinds.clone()) {
            self.check_passing_secrets(&item.path, &old, kinds)?;
            item.operation = Operation::Amend(amendments);
            texts
        } else {
            // Whole lines, so that the proposal can be listed by them without reading its base.
            let (start, end) = shared_lines(&old, &new);
            let (at, removed) = (start as u32, (old.len() - start - end) as u32);
            item.operation = Operation::Write { at, removed, appends: false };
            new[start..new.len() - end].to_owned()
        };
        let (change, heading) = hash_changed_lines(&old, &new);
        Ok(Drafted { item, text: Some(Arc::new(text)), change, heading })
    }

    /// A key that one change brings and the next takes out is in no version, yet would be stored here.
    fn check_passing_secrets<'k>(
        &self,
        path: &Path,
        page: &str,
        kinds: impl Iterator<Item = &'k Kind>,
    ) -> Result<()> {
        for kind in kinds {
            let texts = match kind {
                Kind::Edit { new, .. } => [new.as_str(), ""],
                Kind::Append { text, section, .. } => {
                    [text.as_str(), section.as_ref().map_or("", Section::title)]
                }
                _ => continue,
            };
            for text in texts {
                self.check_secret(path, secret::find_new(page, text))?;
            }
        }
        Ok(())
    }

    /// The author's earlier proposal that stands for this one, if there is one.
    fn filed_before(&self, hashes: &Hashes, only_new: bool) -> Result<Option<Revision>> {
        let header = self.own_header();
        let find = |hash: Sha256, states: &[ProposalState]| {
            let Some(id) = self.state.proposals.with_hash(&header, hash)? else {
                return Ok(None);
            };
            Ok::<_, Refusal>(states.contains(&self.state.proposals.state(id)?).then_some(id))
        };
        let mut earlier = find(hashes.effect, &[ProposalState::Open])?;
        for hash in [hashes.fingerprint, hashes.lines] {
            if only_new && earlier.is_none() {
                earlier = find(hash, &[ProposalState::Accepted, ProposalState::Rejected])?;
            }
        }
        Ok(earlier)
    }

    /// Logs all of a proposal but its reason, and returns its id, which may be an earlier one's.
    pub fn file(&mut self, propose: &Propose, lost_lease: bool) -> Result<(Revision, Filing)> {
        // Quotes are found before the request is queued, and a purge may have come between.
        let mut sources = propose.support.evidence.iter().map(|(cited, _)| cited.source);
        if let Some(purged) = sources.find(|id| self.state.erasures.is_purged(*id)) {
            return Err(text_purged("source", purged));
        }
        let mut trial = Deciding { draft: Draft::default(), ..*self };
        commit::try_out(&mut trial, &propose.commit)?;
        let (trial, mut items) = (trial.draft, Vec::new());
        let pages = || trial.events.iter().filter_map(Event::page);
        let bytes = pages().map(|event| event.page.content.size as usize).sum();
        limits::check("the pages of the proposal", bytes, limits::COMMIT_REWRITE_BYTES, "bytes")?;
        // Accepting it may replace them whole, in one commit.
        let written = pages().filter(|event| !matches!(event.how, How::Move | How::Delete));
        let bytes = written
            .map(|event| event.page.content.size as usize + event.page.path.as_str().len())
            .sum();
        limits::check("the pages that the proposal writes", bytes, limits::COMMIT_BYTES, "bytes")?;
        for event in pages() {
            items.push(self.item(&propose.commit, event, &trial)?);
        }
        for change in &propose.commit.promotions {
            let base = self.state.pages.get(&change.path)?.as_deref().cloned();
            let operation =
                if change.line.is_some() { Operation::Promote } else { Operation::Demote };
            let item = Item {
                path: base.as_ref().map_or(&change.path, |page| &page.path).clone(),
                base,
                operation,
            };
            let line = change.line.as_ref().map_or("", |line| line.trim());
            let hash = Sha256::of_parts(&[&[0], line.as_bytes()]);
            items.push(Drafted::new(item, change.line.clone(), hash));
        }
        if items.is_empty() {
            return Err(Refusal::invalid("the proposal would change nothing"));
        }
        for event in &trial.events {
            if let Event::Unchanged(page) = event {
                let item = Item {
                    path: page.path.clone(),
                    base: Some(page.clone()),
                    operation: Operation::Keep,
                };
                items.push(Drafted::new(item, None, Sha256::default()));
            }
        }

        let mut paths = Vec::new();
        for Drafted { item, .. } in &items {
            paths.push(item.path.clone());
            paths.extend(if let Operation::Move(to) = &item.operation {
                Some(to.clone())
            } else {
                None
            });
        }
        paths.sort();
        paths.dedup();
        let needs_manager = lost_lease || !propose.commit.promotions.is_empty();
        let hashes = Hashes::of(&items, needs_manager);
        let filing = Filing {
            paths,
            fingerprint: hashes.fingerprint,
            supporting: propose.support.supporting,
            examined: propose.support.examined,
            needs_manager,
            effect: Some(hashes.effect),
        };

        if !propose.accepts {
            if let Some(earlier) = self.filed_before(&hashes, propose.only_new)? {
                self.emit(Event::Proposal(ProposalEvent::Refiled(earlier)));
                return Ok((earlier, filing));
            }
            self.check_room_for_proposal()?;
        }
        let items = items.into_iter().map(|it| (ProposalEvent::Item(it.item), it.text));
        let quotes = (propose.support.evidence.iter())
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
            self.set_message(reason);
        }
    }

    fn check_room_for_proposal(&self) -> Result<()> {
        let open = &self.state.proposals.open;
        let own = open.all().filter(|proposal| proposal.is_by(self.me())).count();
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
        self.give_reason(id, &commit.message);
        let refusal = refusal
            .clone()
            .with_proposal(id.0)
            .with_hint(format!("it is kept as proposal {id}, which waits for review"));
        self.draft.events[0] = Event::refused(commit.action(), &refusal, 1, None);
        Ok((self.draft, refusal))
    }
}
