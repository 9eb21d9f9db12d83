//! Filing a proposal. It runs the commit without applying it, to see that it would work.
//!
//! Edits and appends are logged as they were asked, so that they land where their author meant even
//! if the page changes first. Any other new text is logged as a splice on the version that it was
//! made from, to be merged later.

use std::collections::BTreeMap;
use std::sync::Arc;

use memhold_model::markdown::Section;
use memhold_model::secret::{self, Found};
use memhold_model::shared::shared_lines;
use memhold_model::{Path, ProposalState, Reason, Refusal, Revision, Sha256, limits, work};

use super::change::{Commit, Group, Kind};
use super::deciding::{Deciding, Draft};
use super::proposal::Propose;
use super::source::text_purged;
use super::text_work::{Purpose, Task};
use super::{amendment, commit};
use crate::events::{Event, Filing, How, Item, Operation, Page, PageEvent, ProposalEvent, Text};
use crate::tables::{Result, encode};

/// An item that is about to be logged.
struct Drafted {
    item: Item,
    /// What is stored beside its event, and a hash of that.
    text: Option<(Text, Sha256)>,
    /// A hash of what it changes, wherever in the page that is.
    change: Sha256,
    /// A hash of the heading above the place that changes.
    heading: Sha256,
}

impl Drafted {
    fn new(path: &Path, base: Option<Page>, operation: Operation, change: Sha256) -> Self {
        let item = Item { path: path.clone(), base, operation };
        Self { item, text: None, change, heading: Sha256::default() }
    }
}

/// A change to a page's text, as a proposal keeps it.
#[derive(Clone)]
struct Written {
    operation: Operation,
    text: (Text, Sha256),
    /// These two are as in [`Drafted`].
    change: Sha256,
    heading: Sha256,
    /// A secret that one change brings and the next takes out. It would be in no version, yet the
    /// proposal would store it.
    passing_secret: Option<Found>,
}

fn with_hash(text: Text) -> (Text, Sha256) {
    let sha256 = Sha256::of(&*text);
    (text, sha256)
}

impl Written {
    fn of(group: &Group, old: &str, new: &str) -> Result<Self> {
        let kinds = group.changes().map(|change| &change.kind);
        let mut passing_secret = None;
        let (operation, text) = if let Some((amendments, texts)) = amendment::pack(kinds.clone()) {
            for text in kinds.flat_map(brought_by) {
                work::step_text(text.len())?;
                passing_secret = passing_secret.or_else(|| secret::find_new(old, text));
            }
            (Operation::Amend(amendments), texts)
        } else {
            // The splice holds whole lines, so that they can be listed without reading the base.
            let (start, end) = shared_lines(old, new);
            let (at, removed) = (start as u32, (old.len() - start - end) as u32);
            let inserted = new[start..new.len() - end].to_owned();
            (Operation::Write { at, removed, appends: false }, inserted)
        };
        let (change, heading) = hash_changed_lines(old, new);
        Ok(Self { operation, text: with_hash(Arc::new(text)), change, heading, passing_secret })
    }
}

/// The texts that an edit or an append puts into its page.
fn brought_by(kind: &Kind) -> [&str; 2] {
    match kind {
        Kind::Edit { new, .. } => [new, ""],
        Kind::Append { text, section, .. } => [text, section.as_ref().map_or("", Section::title)],
        _ => ["", ""],
    }
}

/// Hashes the lines that go and come, and the heading above them. A hash of the splice would not
/// do, because changing `2` to `3` is the same splice in any line.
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
    /// A hash of the changed lines alone, which is how format 1 knew a proposal.
    lines: Sha256,
    /// These two become [`Filing::fingerprint`] and [`Filing::effect`].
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
            let text = text.as_ref().map_or(&[][..], |(_, sha256)| &sha256.0);
            all.effect = Sha256::of_parts(&[&all.effect.0, &encoded, text]);
        }
        all
    }
}

impl Deciding<'_> {
    /// Drafts the item for one page event of the trial run. `made` is the group that the event came
    /// from and the text that it led to, unless it is a move or a delete.
    fn item(&self, event: &PageEvent, made: Option<(&Group, &Text)>) -> Result<Drafted> {
        let page = &event.page;
        let path = event.from.as_ref().unwrap_or(&page.path);
        let base = self.state.history.version_before(event)?;
        if event.how == How::Move {
            let operation = Operation::Move(page.path.clone());
            return Ok(Drafted::new(path, base, operation, Sha256::of(page.path.key())));
        }
        let Some((group, new)) = made.filter(|_| event.how != How::Delete) else {
            return Ok(Drafted::new(path, base, Operation::Delete, page.content.sha256));
        };
        let asked: usize = group.changes().map(|change| change.kind.bytes()).sum();
        let bytes = base.as_ref().map_or(0, |base| base.content.size as usize) + new.len() + asked;
        let (version, other) = (base.as_ref(), Some(page.content.sha256));
        let task = Task { purpose: Purpose::Propose, path, version, other, bytes };
        let Written { operation, text, change, heading, passing_secret } =
            self.with_text(task, |old| Written::of(group, &old, new))?;
        self.check_secret(path, passing_secret)?;
        Ok(Drafted { text: Some(text), heading, ..Drafted::new(path, base, operation, change) })
    }

    /// Returns the author's earlier proposal that stands for this one, if there is one.
    fn filed_before(&self, hashes: &Hashes, only_new: bool) -> Result<Option<Revision>> {
        let decided = [ProposalState::Accepted, ProposalState::Rejected];
        let mut searches = vec![(hashes.effect, &[ProposalState::Open][..])];
        if only_new {
            searches.extend([(hashes.fingerprint, &decided[..]), (hashes.lines, &decided[..])]);
        }
        for (hash, states) in searches {
            if let Some(id) = self.state.proposals.with_hash(&self.own_header(), hash)?
                && states.contains(&self.state.proposals.state(id)?)
            {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }

    /// Tries a commit out, and drafts an item for each page that it changes or relies on.
    fn items(&self, commit: &Commit) -> Result<Vec<Drafted>> {
        let mut trial = Deciding { draft: Draft::default(), ..*self };
        commit::try_out(&mut trial, commit)?;
        let trial = trial.draft;
        let pages = || trial.events.iter().filter_map(Event::page);
        let size = |event: &PageEvent| event.page.content.size as usize;
        let bytes = pages().map(size).sum();
        limits::check("the pages of the proposal", bytes, limits::COMMIT_REWRITE_BYTES, "bytes")?;
        // Accepting the proposal may replace its pages whole, in one commit.
        let written = pages().filter(|event| !matches!(event.how, How::Move | How::Delete));
        let bytes = written.map(|event| size(event) + event.page.path.as_str().len()).sum();
        limits::check("the pages that the proposal writes", bytes, limits::COMMIT_BYTES, "bytes")?;

        let groups: BTreeMap<_, _> = commit.groups.iter().map(|it| (&it.first.path, it)).collect();
        let contents: BTreeMap<_, _> = trial.contents.iter().cloned().collect();
        let mut items = Vec::new();
        for event in pages() {
            let group = groups.get(&event.page.path).copied();
            items.push(self.item(event, group.zip(contents.get(&event.page.content.text)))?);
        }
        for change in &commit.promotions {
            let base = self.state.pages.get(&change.path)?;
            let path = base.as_ref().map_or(&change.path, |page| &page.path);
            let (operation, line) = match &change.line {
                Some(line) => (Operation::Promote, line.trim()),
                None => (Operation::Demote, ""),
            };
            let hash = Sha256::of_parts(&[&[0], line.as_bytes()]);
            let item = Drafted::new(path, base.as_deref().cloned(), operation, hash);
            items.push(Drafted { text: change.line.clone().map(with_hash), ..item });
        }
        if items.is_empty() {
            return Err(Refusal::invalid("the proposal would change nothing"));
        }
        for event in &trial.events {
            if let Event::Unchanged(page) = event {
                let base = Some(page.clone());
                items.push(Drafted::new(&page.path, base, Operation::Keep, Sha256::default()));
            }
        }
        Ok(items)
    }

    /// Logs a proposal and returns its id, which may be an earlier one's. If it is accepted at
    /// once, the commit that follows logs its reason.
    pub fn file(&mut self, propose: &Propose, lost_lease: bool) -> Result<(Revision, Filing)> {
        // Quotes are found before the request is queued, and a purge may have come between.
        let mut sources = propose.support.evidence.iter().map(|(cited, _)| cited.source);
        if let Some(purged) = sources.find(|id| self.state.erasures.is_purged(*id)) {
            return Err(text_purged("source", purged));
        }
        let items = self.items(&propose.commit)?;
        let mut paths = Vec::new();
        for Drafted { item, .. } in &items {
            paths.push(item.path.clone());
            if let Operation::Move(to) = &item.operation {
                paths.push(to.clone());
            }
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
            leaves_unclaimed: propose.leaves_unclaimed,
        };

        if !propose.accepts {
            if let Some(earlier) = self.filed_before(&hashes, propose.only_new)? {
                self.emit_proposal(ProposalEvent::Refiled(earlier), None);
                return Ok((earlier, filing));
            }
            self.check_room_for_proposal()?;
        }
        for Drafted { item, text, .. } in items {
            self.emit_proposal(ProposalEvent::Item(item), text.map(|(text, _)| text));
        }
        for (cited, quote) in &propose.support.evidence {
            self.emit_proposal(ProposalEvent::Cited(cited.clone()), Some(quote.clone()));
        }
        for (passed, output) in &propose.checks {
            self.emit_proposal(ProposalEvent::Checked(*passed), Some(output.clone()));
        }
        self.emit_proposal(ProposalEvent::Filed(filing.clone()), None);
        // A proposal that was filed before has returned above, and so keeps its first reason. A
        // purge would not find a second.
        if !propose.accepts {
            self.set_message(&propose.commit.message);
        }
        Ok((self.revision, filing))
    }

    fn emit_proposal(&mut self, event: ProposalEvent, text: Option<Text>) {
        if let Some(text) = text {
            self.attach(text);
        }
        self.emit(Event::Proposal(event));
    }

    fn check_room_for_proposal(&self) -> Result<()> {
        let own = self.state.proposals.count_open(self.me());
        let (whose, limit) = if own >= limits::OPEN_PROPOSALS_PER_AGENT {
            (self.me().as_str(), limits::OPEN_PROPOSALS_PER_AGENT)
        } else if self.state.proposals.count_all_open() >= limits::OPEN_PROPOSALS {
            ("the store", limits::OPEN_PROPOSALS)
        } else {
            return Ok(());
        };
        let message = format!("{whose} has {limit} open proposals, which is the limit");
        let refusal = Refusal::new(Reason::TooLarge, message).with_limit(limit as u64);
        Err(refusal.with_hint(
            "have some reviewed, or reject your own; one with many pages counts as several",
        ))
    }

    /// Keeps a refused commit as a proposal. Returns the record, and what the caller is told.
    pub fn keep_refused(mut self, commit: &Commit, refusal: &Refusal) -> Result<(Draft, Refusal)> {
        // The refusal must be the first event, because that is how a retry knows the record for a
        // refusal. This event holds its place until the proposal's id is known.
        self.emit(Event::Stopped);
        let propose = Propose::of(commit.clone());
        let (id, _) = self.file(&propose, refusal.reason == Reason::LeaseLost)?;
        let hint = format!("it is kept as proposal {id}, which waits for review");
        let refusal = refusal.clone().with_proposal(id.0).with_hint(hint);
        self.draft.events[0] = Event::refused(commit.action(), &refusal, 1, None);
        Ok((self.draft, refusal))
    }
}
