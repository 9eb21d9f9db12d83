//! Settling one name, from its file, its page and their base. Whatever was saved is stored first,
//! and only then is the file made as the page is.

use memhold_client::{Event, Listing, Order, Reason, Refusal, Result, Sha256};

use super::Mirror;
use super::base::BaseText;
use super::journal::{Action, Base, Entry, Version};
use crate::folder::{Local, Writers};
use crate::report::conflict;
use crate::{Outcome, Report, git};

/// What to do in this round about files that were deleted here.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Deletions {
    Wait,
    Apply,
    /// So many went at once that they are put back.
    Refuse,
}

pub enum Settled {
    Done,
    /// The pair is to be looked at again soon.
    Later(Option<Report>),
    /// The pair stays as it is until something changes.
    Left(Report),
}

pub struct Page {
    pub version: Version,
    pub text: String,
    pub is_mine: bool,
}

/// One file and its page, while they are being settled.
pub struct Pair<'a> {
    pub mirror: &'a Mirror,
    pub entry: Entry,
    /// This is the page as it was last fetched or stored.
    pub page: Option<Page>,
    /// What has been done so far.
    pub reports: Vec<Report>,
}

impl Mirror {
    /// Settles one file. The reports come back even with an error, since what they tell of was
    /// done.
    pub(super) async fn settle(
        &self,
        file: &str,
        deletions: Deletions,
    ) -> (Vec<Report>, Result<Settled>) {
        match Pair::new(self, file) {
            Ok(mut pair) => {
                let settled = pair.settle(deletions).await;
                (pair.reports, settled)
            }
            Err(why) => (Vec::new(), Err(why)),
        }
    }
}

impl<'a> Pair<'a> {
    /// Loads the file's entry, and settles any swap that a kill or an error cut short.
    pub fn new(mirror: &'a Mirror, file: &str) -> Result<Self> {
        let entry = mirror.journal.entry(&mirror.manifest, file)?;
        let mut pair = Self { mirror, entry, page: None, reports: Vec::new() };
        if let Some(held) = pair.entry.swapping.as_ref().map(|swapping| swapping.held.clone()) {
            pair.entry.resolve_swap(&mirror.folder);
            pair.record()?;
            if pair.entry.displaced.iter().all(|displaced| displaced.held != held) {
                mirror.folder.remove_own(&held)?;
            }
        }
        Ok(pair)
    }

    pub fn report(&self, outcome: Outcome) -> Report {
        Report::new(&self.entry.file, Some(&self.entry.path), outcome)
    }

    pub fn refused(&self, why: &Refusal) -> Report {
        Report::refused(&self.entry.file, Some(&self.entry.path), why)
    }

    pub fn version(&self) -> Option<Version> {
        self.page.as_ref().map(|page| page.version)
    }

    pub fn record(&self) -> Result<()> {
        self.mirror.journal.record(&self.mirror.folder, &self.entry, false)
    }

    /// Records a step before it is taken. A first copy does not wait for the disk, since forgetting
    /// it can at worst cause a conflict.
    pub fn announce(&self) -> Result<()> {
        self.mirror.journal.record(&self.mirror.folder, &self.entry, self.entry.base.is_some())
    }

    pub async fn fetch(&mut self) -> Result<()> {
        let page = if_there(self.mirror.client.get(&self.entry.path).await)?;
        self.page = page.map(|page| Page {
            version: Version { revision: page.revision, sha256: page.sha256 },
            is_mine: page.owner.as_ref() == Some(&self.mirror.me),
            text: page.content,
        });
        Ok(())
    }

    /// Lists the page's versions, newest first.
    pub async fn history(&self) -> Result<Option<Listing<Event>>> {
        if_there(self.mirror.client.history(&self.entry.path, Order::NewestFirst, None).await)
    }

    async fn settle(&mut self, deletions: Deletions) -> Result<Settled> {
        if self.entry.sending.is_some() {
            return Ok(Settled::Later(None));
        }
        let folder = &self.mirror.folder;
        let local = folder.read(&self.entry.file);
        self.fetch().await?;
        self.check_proposal().await?;
        if let unsettled @ (Settled::Later(_) | Settled::Left(_)) = self.store_displaced().await? {
            return Ok(unsettled);
        }
        let theirs = self.version().map(|version| version.sha256);
        match local? {
            Local::Text { text, sha256, .. } => self.settle_text(&text, sha256).await,
            Local::Missing if theirs.is_none() => self.agree(),
            Local::Missing => self.settle_missing(deletions).await,
            // A page can hold what is taken for binary in a file.
            _ if theirs.is_some_and(|theirs| folder.has_bytes(&self.entry.file, theirs)) => {
                self.agree()
            }
            Local::Other("a folder") if theirs.is_none() => self.agree(),
            Local::Other(what) => Ok(Settled::Left(self.report(Outcome::Skipped).saying(what))),
        }
    }

    /// Stores the saves that went into the file after sync had last read it, and before or after it
    /// was displaced.
    async fn store_displaced(&mut self) -> Result<Settled> {
        for displaced in self.entry.displaced.clone() {
            let folder = &self.mirror.folder;
            let held = &displaced.held;
            let why = match folder.read(held) {
                Ok(Local::Missing) => continue,
                Ok(Local::Text { sha256, .. }) if sha256 == displaced.base.sha256() => continue,
                Ok(Local::Text { text, .. }) if !self.is_in_git_conflict(&text) => {
                    let base = self.base_text(Some(&displaced.base)).await?;
                    if self.is_half_written(held, &text, &base) {
                        return Ok(Settled::Later(None));
                    }
                    match self.store(Some(held), &text, &base).await? {
                        Settled::Done => continue,
                        unsettled => return Ok(unsettled),
                    }
                }
                _ => conflict("what was saved just as the file was replaced cannot be stored"),
            };
            let kept_file = Some(folder.move_beside(held, &self.entry.file)?);
            self.reports.push(Report { kept_file, ..self.refused(&why) });
        }
        Ok(Settled::Done)
    }

    async fn settle_text(&mut self, text: &str, read: Sha256) -> Result<Settled> {
        let has_news = |entry: &Entry| entry.base.as_ref().is_none_or(|base| base.sha256() != read);
        let mut base = self.base_text(self.entry.base.as_ref()).await?;
        if has_news(&self.entry) {
            if self.is_half_written(&self.entry.file, text, &base) {
                let waiting = self.report(Outcome::Waiting).saying("a program is writing it");
                return Ok(Settled::Later(Some(waiting)));
            }
            base = self.correct_base(text, base).await?;
        }
        if has_news(&self.entry) || !base.is_known() {
            if self.is_in_git_conflict(text) {
                return Ok(Settled::Left(self.report(Outcome::Waiting).saying(git::IN_CONFLICT)));
            }
            match self.store(None, text, &base).await? {
                Settled::Done => {}
                unsettled => return Ok(unsettled),
            }
        }
        match self.version() {
            Some(version) if version.sha256 == read => self.agree(),
            Some(_) => self.overwrite(Some(read), self.report(Outcome::Written)),
            None => self.overwrite(Some(read), self.report(Outcome::Removed)),
        }
    }

    async fn settle_missing(&mut self, deletions: Deletions) -> Result<Settled> {
        let restored = self.report(Outcome::Restored);
        let base = self.entry.base.as_ref();
        let unchanged =
            self.version().filter(|page| base.is_some_and(|base| base.sha256() == page.sha256));
        let report = match (unchanged, deletions) {
            (None, _) if !self.base_text(base).await?.is_known() => self.report(Outcome::Written),
            (None, _) => restored.saying("the page changed after the file was deleted"),
            (_, Deletions::Wait) => return Ok(Settled::Later(None)),
            (_, Deletions::Refuse) => restored.saying(
                "ten or more files, or all, went at once; to delete their pages, use --allow-mass-delete",
            ),
            (Some(on), Deletions::Apply) => {
                let Some(why) = self.send(None, "", Action::Delete { on }, false).await? else {
                    return Ok(Settled::Done);
                };
                if let Some(later) = self.postpone(&why) {
                    return Ok(later);
                }
                Report { reason: Some(why.reason), ..restored.saying(&why.message) }
            }
        };
        self.overwrite(None, report)
    }

    fn is_in_git_conflict(&self, text: &str) -> bool {
        let stored = self.page.as_ref().map_or("", |page| &page.text);
        git::is_in_conflict(&self.mirror.folder, &self.entry.file, text, stored)
    }

    /// A save in place empties the file first, which must not pass for the removal of its lines.
    fn is_half_written(&self, file: &str, text: &str, base: &BaseText) -> bool {
        let is_as_read = || matches!(self.mirror.folder.read(file), Ok(Local::Text { text: now, .. }) if now == text);
        matches!(base, BaseText::Text(base) if base.starts_with(text))
            && (Writers::now().have(file) || !is_as_read())
    }

    /// Makes the file as the page is. `report` is left out if an earlier one explains that.
    fn overwrite(&mut self, read: Option<Sha256>, report: Report) -> Result<Settled> {
        if !self.pull(read)? {
            return Ok(Settled::Later(None));
        }
        if self.reports.is_empty() {
            let revision = self.version().map(|version| version.revision);
            self.reports.push(Report { revision, ..report });
        }
        self.agree()
    }

    /// Notes that the two sides are the same.
    fn agree(&mut self) -> Result<Settled> {
        if let Some(page) = &self.page {
            self.mirror.folder.set_writable(&self.entry.file, page.is_mine);
        }
        let base = self.version().map(Base::Version);
        if self.entry.base != base {
            self.entry.base = base;
            self.record()?;
        }
        Ok(Settled::Done)
    }
}

/// To the mirror, a page that it may not read is no page.
fn if_there<T>(read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(why) if matches!(why.reason, Reason::NotFound | Reason::Forbidden) => Ok(None),
        read => read.map(Some),
    }
}
