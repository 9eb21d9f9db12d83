//! Sending a commit so that it takes effect once, however long its answer stays lost.
//!
//! The journal has the commit before the daemon does. Its request id settles a try that is still on
//! its way. The daemon forgets those ids in time, so the commit's message also names this directory,
//! by which it can be found in the page's history or among the proposals.

use memhold_client::{Change, Commit, Reason, Refusal, Result, Revision, Sha256};
use memhold_model::fold;

use super::journal::{Action, Base, Proposed, Sending, Version};
use super::settle::{Page, Pair};
use crate::folder::{page_of, split_parent};
use crate::{Outcome, leasing};

/// Starts the message of every commit that a mirror makes. The directory's id follows.
const MESSAGE_PREFIX: &str = "saved in synced directory ";

/// The revision at which a commit was stored, or its refusal, which may name a proposal.
type Answer = Result<Revision>;

impl Sending {
    /// The text that it gives the page.
    fn text(&self) -> &str {
        match &self.action {
            Action::Replace { merged: Some(merged), .. } => merged,
            _ => &self.saved,
        }
    }
}

impl Pair<'_> {
    /// Commits what was `saved` in the file, or in the displaced file `held`. Returns the refusal if
    /// the save is still to be dealt with.
    pub async fn send(
        &mut self,
        held: Option<&str>,
        saved: &str,
        action: Action,
        proposes: bool,
    ) -> Result<Option<Refusal>> {
        let proposes_after =
            if proposes { Some(self.mirror.client.status().await?.revision.0) } else { None };
        let sending = Sending {
            request_id: format!("sync-{:032x}", fastrand::u128(..)),
            message: format!("{MESSAGE_PREFIX}{}", self.mirror.folder.id()),
            held: held.map(str::to_owned),
            saved: saved.to_owned(),
            action,
            proposes_after,
        };
        self.entry.sending = Some(sending.clone());
        self.announce()?;
        let answer = self.commit(&sending).await?;
        self.conclude(&sending, answer)
    }

    /// Gets an answer for the commit that the journal has. If that is a refusal, the save is still
    /// in its file, and is settled afresh.
    pub async fn resume(&mut self) -> Result<()> {
        let Some(sending) = self.entry.sending.clone() else { return Ok(()) };
        let mut answer = self.find(&sending).await?;
        if answer.is_none() && self.is_for_this_store(&sending).await? {
            self.announce()?;
            answer = match self.commit(&sending).await? {
                // The first try may have arrived just now, and be the very cause of the refusal.
                Err(why) if why.proposal.is_none() => self.find(&sending).await?,
                answer => Some(answer),
            };
        }
        match answer {
            Some(answer) => self.conclude(&sending, answer).map(drop),
            None => {
                self.entry.sending = None;
                self.record()
            }
        }
    }

    /// In another store, the revision that the commit rests on could be that of any text.
    async fn is_for_this_store(&self, sending: &Sending) -> Result<bool> {
        match sending.action {
            Action::Replace { on, .. } | Action::Delete { on } => {
                Ok(self.version_text(on).await?.is_known())
            }
            _ => Ok(true),
        }
    }

    /// The error is one that stops the round, and leaves the commit in the journal.
    async fn commit(&self, sending: &Sending) -> Result<Answer> {
        let client = &self.mirror.client;
        let path = &self.entry.path;
        let describe = |commit: Commit| {
            let commit = commit.request_id(&sending.request_id).message(&sending.message);
            commit.or_propose(sending.proposes_after.is_some())
        };
        let change = match &sending.action {
            Action::Create { .. } => Change::create(path, sending.text()),
            Action::Revive { to, deleted } => {
                Change::revert(path, Revision(*to), Revision(*deleted))
            }
            Action::Replace { on, .. } => Change::replace(path, sending.text(), on.revision),
            Action::Delete { on } => Change::delete(path, on.revision),
            Action::Move { from, on } => Change::move_to(
                page_of(&self.mirror.manifest.root, from)?.as_str(),
                path,
                on.sha256,
            ),
        };
        let committed = match sending.action {
            // One lease would not cover both paths of a move.
            Action::Move { .. } => client.commit(describe(change.into())).await,
            _ => leasing::commit(client, path, change, describe).await,
        };
        match committed {
            Err(why) if why.stops_everything() => Err(why),
            committed => Ok(committed.map(|committed| committed.revision)),
        }
    }

    /// Looks for what an earlier try of the commit has done.
    async fn find(&self, sending: &Sending) -> Result<Option<Answer>> {
        let client = &self.mirror.client;
        let path = &self.entry.path;
        let after = match sending.action {
            Action::Create { after } | Action::Revive { deleted: after, .. } => Revision(after),
            Action::Replace { on, .. } | Action::Move { on, .. } | Action::Delete { on } => {
                on.revision
            }
        };
        if let Some(mut history) = self.history().await? {
            while let Some(event) = history.next().await?.filter(|event| event.revision > after) {
                if event.message.as_ref() == Some(&sending.message) && event.proposal.is_none() {
                    return Ok(Some(Ok(event.revision)));
                }
            }
        }
        let Some(after) = sending.proposes_after else { return Ok(None) };
        let folder = Some(split_parent(path).0).filter(|folder| !folder.is_empty());
        let mut proposals = client.all_proposals(folder.unwrap_or("/")).await?;
        while let Some(proposal) = proposals.next().await? {
            if proposal.id > after
                && proposal.reason.contains(&sending.message)
                && proposal.paths.iter().any(|proposed| fold(proposed) == fold(path))
            {
                let why = Refusal::new(Reason::NotOwner, format!("{path} is not yours to change"));
                return Ok(Some(Err(why.with_proposal(proposal.id))));
            }
        }
        Ok(None)
    }

    /// Moves the base as the answer requires, and takes the commit out of the journal in one step.
    fn conclude(&mut self, sending: &Sending, answer: Answer) -> Result<Option<Refusal>> {
        let refusal = match answer {
            Ok(revision) => self.note_stored(sending, revision).map(|()| None)?,
            Err(why) => {
                if let Some(id) = why.proposal {
                    self.entry.proposed = Some(Proposed { id, saved: sending.saved.clone() });
                }
                match sending.action {
                    Action::Replace { on, .. } if why.proposal.is_some() => {
                        self.keep_aside(sending.held.as_deref(), &sending.saved, Some(on), &why)?;
                        None
                    }
                    _ => Some(why),
                }
            }
        };
        self.entry.sending = None;
        self.record().map(|()| refusal)
    }

    fn note_stored(&mut self, sending: &Sending, revision: Revision) -> Result<()> {
        let report = match &sending.action {
            Action::Create { .. } => self.report(Outcome::Created),
            Action::Revive { .. } => {
                self.report(Outcome::Created).saying("its deleted page is back, with its history")
            }
            Action::Replace { merged: None, .. } => self.report(Outcome::Replaced),
            Action::Replace { .. } => self.report(Outcome::Merged),
            Action::Delete { .. } => self.report(Outcome::Deleted),
            Action::Move { from, .. } => {
                let mut old = Pair::new(self.mirror, from)?;
                old.entry.base = None;
                old.record()?;
                self.report(Outcome::Moved).saying(format!("from {from}"))
            }
        };
        if let Action::Delete { .. } = sending.action {
            (self.page, self.entry.base) = (None, None);
        } else {
            let version = Version { revision, sha256: Sha256::of(sending.text()) };
            self.entry.set_base(sending.held.as_deref(), Base::of(&sending.saved, Some(version)));
            self.page = Some(Page { version, text: sending.text().to_owned(), is_mine: true });
        }
        self.reports.push(report.at(revision));
        Ok(())
    }
}
