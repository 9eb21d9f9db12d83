//! Settling one name, from its file, its page and their base. No edit is ever dropped: one that
//! cannot be stored is first saved beside the file.

use memhold_client::{Change, Page, PageResult, Reason, Refusal, Result, Revision, Sha256};
use memhold_model::merge::three_way;

use super::Mirror;
use crate::folder::{Local, page_of};
use crate::manifest::Base;
use crate::report::conflict;
use crate::{Outcome, Report};

/// What to do in this round about files that were deleted here.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Deletions {
    Wait,
    Apply,
    /// So many went at once that they are put back.
    Refuse,
}

pub enum Settled {
    /// The two sides agree: on this version, or that there is nothing.
    Done(Option<(Revision, Sha256)>, Option<Report>),
    /// To be looked at again soon.
    Later(Option<Report>),
    /// It stays as it is until something changes.
    Left(Report),
}

struct Name<'a> {
    mirror: &'a Mirror,
    file: &'a str,
    path: &'a str,
    /// The hash of the file as it was read.
    read: Option<Sha256>,
    page: Option<&'a Page>,
}

impl Mirror {
    pub(super) async fn settle(&self, file: &str, deletions: Deletions) -> Result<Settled> {
        let local = self.folder.read(file)?;
        let (path, base) = (page_of(&self.manifest.root, file)?, self.manifest.get(file));
        let page = match self.client.get(path.as_str()).await {
            Err(why) if matches!(why.reason, Reason::NotFound | Reason::Forbidden) => None,
            page => Some(page?),
        };
        let name = Name {
            mirror: self,
            file,
            path: path.as_str(),
            read: local.sha256(),
            page: page.as_ref(),
        };
        let text = match local {
            // A page can hold what is taken for binary in a file.
            _ if name.page.is_some_and(|page| self.folder.has_bytes(file, page.sha256)) => {
                return Ok(name.agreed(None));
            }
            Local::Other("a folder") if page.is_none() => return Ok(Settled::Done(None, None)),
            Local::Other(what) => {
                return Ok(Settled::Left(name.report(Outcome::Skipped).saying(what)));
            }
            Local::Text { text, .. } => Some(text),
            Local::Missing => None,
        };
        let theirs = name.page.map(|page| page.sha256);
        if name.read == theirs {
            return Ok(name.agreed(None));
        }
        let base = match base {
            Some(base)
                if theirs == Some(base.sha256)
                    || base.is_known(&self.client, name.path).await? =>
            {
                Some(base)
            }
            _ => None,
        };
        match (text, base.map(|base| base.sha256)) {
            (_, base) if base == name.read => name.pull(name.report(if theirs.is_some() {
                Outcome::Written
            } else {
                Outcome::Removed
            })),
            (Some(text), base) if base == theirs => name.push(&text, &text).await,
            (Some(text), _) => name.merge(&text, base).await,
            (None, base) if base == theirs => name.delete(deletions).await,
            (None, _) => name.pull(
                name.report(Outcome::Restored)
                    .saying("the page changed after the file was deleted"),
            ),
        }
    }
}

impl Name<'_> {
    fn report(&self, outcome: Outcome) -> Report {
        Report::new(self.file, Some(self.path), outcome)
    }

    fn agreed(&self, report: Option<Report>) -> Settled {
        if let Some(page) = self.page {
            self.mirror
                .folder
                .set_writable(self.file, page.owner.as_ref() == Some(&self.mirror.me));
        }
        let report =
            report.map(|report| Report { revision: self.page.map(|page| page.revision), ..report });
        Settled::Done(self.page.map(|page| (page.revision, page.sha256)), report)
    }

    /// Makes the file hold `text`, or go. Returns `false` if it has changed since it was read.
    fn overwrite(&self, text: Option<&str>) -> Result<bool> {
        let folder = &self.mirror.folder;
        let is_as_read = || folder.read(self.file).is_ok_and(|now| now.sha256() == self.read);
        match text {
            // Without a sync, a power cut could leave the file empty, which would pass for an edit.
            Some(text) => folder.write_if(self.file, text.as_bytes(), true, is_as_read),
            None if is_as_read() => folder.remove(self.file).map(|()| true),
            None => Ok(false),
        }
    }

    /// Makes the file as the page is.
    fn pull(&self, report: Report) -> Result<Settled> {
        let is_done = self.overwrite(self.page.map(|page| &*page.content))?;
        Ok(if is_done { self.agreed(Some(report)) } else { Settled::Later(None) })
    }

    fn keep_aside(&self, text: &str, why: &Refusal) -> Result<Settled> {
        let kept_file = Some(self.mirror.folder.keep_beside(self.file, text)?);
        self.pull(Report { kept_file, ..Report::refused(self.file, Some(self.path), why) })
    }

    /// The outer error stops the round, and the inner one is about this page.
    async fn apply(&self, change: Change) -> Result<Result<PageResult>> {
        let client = &self.mirror.client;
        // An edit to a page of one's own waits for a lease. One to another's becomes a proposal.
        let is_foreign = self.page.is_some_and(|page| page.owner.as_ref() != Some(&self.mirror.me));
        let send = |proposes: bool| {
            let proposes = proposes && self.read.is_some();
            crate::leasing::commit(client, self.path, change.clone(), move |it| {
                it.or_propose(proposes)
            })
        };
        let applied = match send(is_foreign).await {
            // Whose a new page would be shows only by trying.
            Err(why)
                if self.page.is_none()
                    && matches!(why.reason, Reason::NotOwner | Reason::Forbidden) =>
            {
                send(true).await
            }
            applied => applied,
        };
        let applied = applied
            .and_then(|mut done| done.results.pop().ok_or_else(|| conflict("nothing was stored")));
        applied.map_or_else(
            |why| if why.stops_everything() { Err(why) } else { Ok(Err(why)) },
            |done| Ok(Ok(done)),
        )
    }

    /// `None` if the refusal is for good.
    fn postpone(&self, why: &Refusal) -> Option<Settled> {
        let waiting = |message: &str| Report {
            reason: Some(why.reason),
            ..self.report(Outcome::Waiting).saying(message)
        };
        match why.reason {
            _ if why.proposal.is_some() => None,
            Reason::Conflict | Reason::NotFound | Reason::LeaseLost | Reason::Busy => {
                Some(Settled::Later(None))
            }
            Reason::Exists if why.revision.is_some() => Some(Settled::Later(None)),
            Reason::LeaseHeld => Some(Settled::Later(Some(waiting("the page is leased")))),
            _ => None,
        }
    }

    /// Stores `new`, which was made from the file's text, `edit`.
    async fn push(&self, edit: &str, new: &str) -> Result<Settled> {
        let (change, outcome) = match self.page {
            Some(page) if edit == new => {
                (Change::replace(self.path, new, page.revision), Outcome::Replaced)
            }
            Some(page) => (Change::replace(self.path, new, page.revision), Outcome::Merged),
            None => (Change::create(self.path, new), Outcome::Created),
        };
        match self.apply(change).await? {
            // The base stays, so the next round merges the newer edit with what was just stored.
            Ok(_) if edit != new && !self.overwrite(Some(new))? => Ok(Settled::Later(None)),
            Ok(done) => Ok(Settled::Done(
                Some((done.revision, Sha256::of(new))),
                Some(self.report(outcome).at(done.revision)),
            )),
            Err(why) => match self.postpone(&why) {
                Some(later) => Ok(later),
                None if self.page.is_some() => self.keep_aside(edit, &why),
                None => Ok(Settled::Left(Report::refused(self.file, Some(self.path), &why))),
            },
        }
    }

    async fn merge(&self, edit: &str, base: Option<&Base>) -> Result<Settled> {
        let why = match (self.page, base) {
            (None, _) => "the page was deleted, moved or hidden while the file was edited",
            (_, None) => "the page exists, and differs from the file",
            (Some(page), Some(base)) => {
                match self.mirror.client.get_at(self.path, base.revision).await {
                    Ok(base) => match three_way(&base.content, &page.content, edit) {
                        Some(merged) if merged == page.content => {
                            return self.pull(self.report(Outcome::Written));
                        }
                        Some(merged) => return self.push(edit, &merged).await,
                        None => "the page and the file changed the same lines",
                    },
                    Err(why) if why.reason == Reason::Erased => {
                        "the version that the file was edited from has been purged"
                    }
                    Err(why) => return Err(why),
                }
            }
        };
        self.keep_aside(edit, &conflict(why))
    }

    async fn delete(&self, deletions: Deletions) -> Result<Settled> {
        let restored = |message: &str| self.report(Outcome::Restored).saying(message);
        match (deletions, self.page) {
            (Deletions::Wait, _) | (_, None) => Ok(Settled::Later(None)),
            (Deletions::Refuse, _) => self.pull(restored(
                "ten or more files, or all, went at once; to delete their pages, use --allow-mass-delete",
            )),
            (Deletions::Apply, Some(page)) => {
                match self.apply(Change::delete(self.path, page.revision)).await? {
                    Ok(done) => Ok(Settled::Done(
                        None,
                        Some(self.report(Outcome::Deleted).at(done.revision)),
                    )),
                    Err(why) => self.postpone(&why).map_or_else(
                        || self.pull(Report { reason: Some(why.reason), ..restored(&why.message) }),
                        Ok,
                    ),
                }
            }
        }
    }
}
