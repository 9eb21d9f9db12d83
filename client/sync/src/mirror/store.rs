//! Storing one save: merging it into the page, or making a page of it. No save is dropped: one that
//! cannot be stored is written beside its file before the base moves past it.

use memhold_client::{EventKind, Reason, Refusal, Result, Sha256};
use memhold_model::merge::three_way;

use super::base::BaseText;
use super::journal::{Action, Base, Version};
use super::settle::{Page, Pair, Settled};
use crate::report::conflict;
use crate::{Outcome, Report, leftovers};

/// How often a save is merged anew, because the page changed under it, before it waits for a round.
const TRIES: usize = 8;

/// The page's text with the save in it, or else why there is none. A line that both sides added at
/// one place counts once, since it may well be one change that reached both, as through git.
fn merged(page: &Page, saved: &str, base: &BaseText) -> Result<String, &'static str> {
    match base {
        _ if saved == page.text => Ok(saved.to_owned()),
        BaseText::Text(base) => three_way(base, &page.text, saved)
            .ok_or("the page and the file changed the same lines, or their headings"),
        BaseText::Unknown => Err("the page exists, and differs from the file"),
        BaseText::Erased => Err("the version that the file was edited from has been purged"),
    }
}

fn was_overtaken(why: &Refusal) -> bool {
    matches!(why.reason, Reason::Conflict | Reason::NotFound)
        || (why.reason == Reason::Exists && why.revision.is_some())
}

impl Pair<'_> {
    /// Stores what was `saved` in the file, or in the displaced file `held`. With
    /// [`Settled::Done`], that text has become the base.
    pub async fn store(
        &mut self,
        held: Option<&str>,
        saved: &str,
        base: &BaseText,
    ) -> Result<Settled> {
        for _ in 0..TRIES {
            let refusal = match &self.page {
                None if held.is_none() && !base.is_known() => {
                    let action = self.creation(saved).await?;
                    match leftovers::describe(&self.entry.file) {
                        Some(what) if matches!(action, Action::Create { .. }) => {
                            return Ok(Settled::Left(self.report(Outcome::Skipped).saying(what)));
                        }
                        _ => match self.create(saved, action).await? {
                            Some(why) if self.postpone(&why).is_none() => {
                                return Ok(Settled::Left(self.refused(&why)));
                            }
                            refusal => refusal,
                        },
                    }
                }
                None => {
                    let why = "the page was deleted, moved or hidden while the file was edited";
                    return self.give_up(held, saved, &conflict(why));
                }
                Some(page) => match merged(page, saved, base) {
                    Err(why) => return self.give_up(held, saved, &conflict(why)),
                    Ok(merged) if merged == page.text => {
                        self.entry.set_base(held, Base::of(saved, Some(page.version)));
                        return self.record().map(|()| Settled::Done);
                    }
                    Ok(merged) => {
                        let merged = Some(merged).filter(|merged| merged != saved);
                        // An edit to one's own page waits for a lease. One to another's is proposed.
                        let proposes = !page.is_mine;
                        let action = Action::Replace { on: page.version, merged };
                        self.send(held, saved, action, proposes).await?
                    }
                },
            };
            match refusal {
                None => return Ok(Settled::Done),
                Some(why) if was_overtaken(&why) => self.fetch().await?,
                Some(why) => {
                    return self.postpone(&why).map_or_else(|| self.give_up(held, saved, &why), Ok);
                }
            }
        }
        Ok(Settled::Later(None))
    }

    /// A file that has one of the texts of the page that was deleted at its path revives that page.
    async fn creation(&self, saved: &str) -> Result<Action> {
        let Some(mut history) = self.history().await? else {
            return Ok(Action::Create { after: 0 });
        };
        let last = history.next().await?;
        let after = last.as_ref().map_or(0, |last| last.revision.0);
        if last.is_some_and(|last| last.kind == EventKind::Delete) {
            let sha256 = Sha256::of(saved);
            while let Some(event) = history.next().await? {
                if event.kind != EventKind::Delete && event.sha256 == Some(sha256) {
                    let version = Version { revision: event.revision, sha256 };
                    if let BaseText::Text(_) = self.version_text(version).await? {
                        return Ok(Action::Revive { to: event.revision.0, deleted: after });
                    }
                    // This version's text is erased, and so is that of every earlier one.
                    break;
                }
            }
        }
        Ok(Action::Create { after })
    }

    async fn create(&mut self, saved: &str, action: Action) -> Result<Option<Refusal>> {
        // Whose a new page would be shows only by trying.
        let why = match self.send(None, saved, action.clone(), false).await? {
            Some(why) if matches!(why.reason, Reason::NotOwner | Reason::Forbidden) => why,
            refusal => return Ok(refusal),
        };
        if let Some(proposed) = &self.entry.proposed {
            if proposed.saved == saved {
                return Ok(Some(why.with_proposal(proposed.id)));
            }
            // Only one proposal could make the page, and the new one holds all that the file does.
            let withdrawn =
                self.mirror.client.reject(proposed.id, "the file was saved again").await;
            if let Err(why) = withdrawn {
                if why.stops_everything() {
                    return Err(why);
                }
                self.fetch().await?;
                if self.page.is_some() {
                    // The proposal was accepted just now. The next round takes its text for the
                    // base.
                    return Ok(Some(Refusal::new(Reason::Busy, "the page has been created")));
                }
            }
        }
        self.send(None, saved, action, true).await
    }

    /// `None` if the refusal is for good.
    pub fn postpone(&self, why: &Refusal) -> Option<Settled> {
        match why.reason {
            _ if why.proposal.is_some() => None,
            _ if was_overtaken(why) => Some(Settled::Later(None)),
            Reason::LeaseLost | Reason::Busy => Some(Settled::Later(None)),
            Reason::LeaseHeld => {
                let waiting = self.report(Outcome::Waiting).saying("the page is leased");
                Some(Settled::Later(Some(Report { reason: Some(why.reason), ..waiting })))
            }
            _ => None,
        }
    }

    fn give_up(&mut self, held: Option<&str>, saved: &str, why: &Refusal) -> Result<Settled> {
        self.keep_aside(held, saved, self.version(), why)?;
        self.record().map(|()| Settled::Done)
    }

    pub fn keep_aside(
        &mut self,
        held: Option<&str>,
        saved: &str,
        page: Option<Version>,
        why: &Refusal,
    ) -> Result<()> {
        let kept_file = Some(self.mirror.folder.keep_beside(&self.entry.file, saved)?);
        self.entry.set_base(held, Base::of(saved, page));
        let revision = page.map(|page| page.revision);
        self.reports.push(Report { kept_file, revision, ..self.refused(why) });
        Ok(())
    }
}
