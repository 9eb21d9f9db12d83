//! One round of the mirror. It finds the names at which the two sides differ, and decides what
//! needs a view of them all, which is renames and deletions. Then `settle` deals with each name.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use memhold_client::{Result, Revision};
use memhold_model::fold;
use tokio::time::Instant;

use super::journal::{Action, Version};
use super::settle::{Deletions, Pair, Settled};
use super::{Mirror, Names, SLOWEST_SAVE, is_ignored};
use crate::folder::{Local, file_of, is_passed_over};
use crate::manifest::Base;
use crate::report::conflict;
use crate::{IN_FLIGHT, Outcome, Report, Reporter, leftovers};

/// This many files that go at once are taken for an accident, as is the going of all.
const MASS_DELETE: usize = 10;

impl Mirror {
    /// Looks at every file and page. Returns the names that need settling, and the list's revision.
    pub(super) async fn differing(
        &mut self,
        reporter: &mut dyn Reporter,
    ) -> Result<(Names, Revision)> {
        let listing = self.client.list_bare(self.root()).await?;
        let revision = listing.revision();
        let pages = listing.collect().await?;
        let scan = self.folder.scan();
        for (file, why) in &scan.unreadable {
            self.say_once(reporter, Report::refused(file, None, why));
        }

        let (ignored, scanned): (Vec<_>, Vec<_>) =
            scan.files.into_iter().partition(|(file, _)| is_ignored(file));
        for (file, _) in ignored {
            let skipped = Report::new(&file, None, Outcome::Skipped);
            self.say_once(reporter, skipped.saying(leftovers::EDITORS));
        }

        let mut files = Names::new();
        let mut known = std::mem::take(&mut self.hashes);
        // Of files that would be one page, the one that is already mirrored counts, or else the first.
        let (mirrored, new): (Vec<_>, Vec<_>) = scanned
            .into_iter()
            .partition(|(file, _)| self.manifest.get(file).is_some_and(|base| base.file == *file));
        for (file, stamp) in mirrored.into_iter().chain(new) {
            if let Some(twin) = files.get(&fold(&file)) {
                let why = conflict(format!("it would be the same page as {twin}; rename it"));
                let report = match leftovers::describe(&file) {
                    Some(what) => Report::new(&file, None, Outcome::Skipped).saying(what),
                    None => Report::refused(&file, None, &why),
                };
                self.say_once(reporter, report);
                continue;
            }
            let hash =
                known.remove(&file).filter(|(then, _)| *then == stamp).map(|(_, sha256)| sha256);
            let hash = hash.or_else(|| self.folder.read(&file).ok()?.sha256());
            self.hashes.extend(hash.map(|sha256| (file.clone(), (stamp, sha256))));
            if let Some(base) = self.manifest.bases.get_mut(&fold(&file)) {
                base.file.clone_from(&file);
            }
            files.insert(fold(&file), file);
        }

        let mut names: Names = self
            .manifest
            .bases
            .iter()
            .map(|(key, base)| (key.clone(), base.file.clone()))
            .collect();
        names.extend(files);
        for page in pages {
            let file = file_of(&self.manifest.root, &page.path);
            if is_ignored(&file) {
                let skipped = Report::new(&file, Some(&page.path), Outcome::Skipped);
                self.say_once(
                    reporter,
                    skipped.saying(is_passed_over(&file).unwrap_or(leftovers::EDITORS)),
                );
                continue;
            }
            let file = names.entry(fold(&file)).or_insert(file).clone();
            let here = self.hashes.get(&file).map(|(_, sha256)| *sha256);
            let base = self.manifest.get(&file).map(|base| (base.revision, base.sha256));
            if (here, base) == (Some(page.sha256), Some((page.revision, page.sha256))) {
                self.folder.set_writable(&file, page.owner.as_ref() == Some(&self.me));
                names.remove(&fold(&file));
            }
        }
        for entry in self.journal.entries(|_| true) {
            names.entry(fold(&entry.file)).or_insert(entry.file);
        }
        Ok((names, revision))
    }

    /// A file that is gone, and a new one with its text, are a move, which keeps the page's history.
    async fn find_moves(&mut self, names: &Names, reporter: &mut dyn Reporter) -> Result<()> {
        let gone = self.missing.keys().filter_map(|key| self.manifest.bases.get(key));
        let mut by_hash: HashMap<_, Vec<_>> = HashMap::new();
        for base in gone.rev() {
            by_hash.entry(base.sha256).or_default().push(base.clone());
        }
        for (key, file) in names {
            if by_hash.is_empty() || self.manifest.bases.contains_key(key) {
                continue;
            }
            let Ok(Local::Text { text, sha256, .. }) = self.folder.read(file) else { continue };
            // A file that is renamed to a backup's name is being replaced, and its page stays put.
            let is_backup = |file: &str| leftovers::describe(file).is_some();
            let may_move = |old: &mut Base| is_backup(&old.file) || !is_backup(file);
            let Some(old) = by_hash.get_mut(&sha256).and_then(|gone| gone.pop_if(may_move)) else {
                continue;
            };
            let Ok(mut pair) = Pair::new(self, file) else { continue };
            let action = Action::Move { from: old.file.clone(), on: Version::from(&old) };
            let sent = pair.send(None, &text, action, false).await;
            for report in pair.reports {
                reporter.report(report);
            }
            match sent {
                Ok(None) => drop(self.missing.remove(&fold(&old.file))),
                Err(why) if why.stops_everything() => return Err(why),
                // The two are then settled apart, and each says what became of it.
                _ => {}
            }
        }
        self.checkpoint()
    }

    /// Finds out what became of the commits that got no answer, and adds their names to the round.
    async fn resume_commits(
        &mut self,
        names: &mut Names,
        reporter: &mut dyn Reporter,
    ) -> Result<()> {
        for entry in self.journal.entries(|entry| entry.sending.is_some()) {
            let mut pair = Pair::new(self, &entry.file)?;
            let resumed = pair.resume().await;
            for report in pair.reports {
                reporter.report(report);
            }
            match resumed {
                Err(why) if why.stops_everything() => return Err(why),
                Err(why) => self.say_once(reporter, Report::refused(&entry.file, None, &why)),
                Ok(()) => drop(names.entry(fold(&entry.file)).or_insert(entry.file)),
            }
        }
        self.checkpoint()
    }

    /// Settles the names, and returns those to come back to. A page is deleted only once no file has
    /// gone for `grace`, since editors remove a file on their way to saving it.
    pub(super) async fn round(
        &mut self,
        mut names: Names,
        grace: Duration,
        reporter: &mut dyn Reporter,
    ) -> Result<Names> {
        self.resume_commits(&mut names, reporter).await?;
        for (key, file) in &mut names {
            let base = self.manifest.bases.get(key);
            if let Some(base) = base {
                file.clone_from(&base.file);
            }
            if base.is_some() && matches!(self.folder.read(file), Ok(Local::Missing)) {
                self.missing.entry(key.clone()).or_insert_with(Instant::now);
            } else {
                self.missing.remove(key);
            }
        }
        let mut stopped = self.find_moves(&names, reporter).await;
        let gone = self.missing.len();
        let deletions = if self.missing.values().any(|since| since.elapsed() < grace) {
            Deletions::Wait
        } else if !self.allows_mass_delete
            && (gone >= MASS_DELETE || gone == self.manifest.bases.len())
        {
            Deletions::Refuse
        } else {
            Deletions::Apply
        };

        // A file that goes from here on has not been counted, so it waits for the next round.
        let deletions_for = |file: &str| {
            if self.missing.contains_key(&fold(file)) { deletions } else { Deletions::Wait }
        };
        let each = stream::iter(names.values().filter(|_| stopped.is_ok()))
            .map(async |file| (file, self.settle(file, deletions_for(file)).await));
        let settled: Vec<_> = each.buffered(IN_FLIGHT).collect().await;
        let mut again = Names::new();
        for (file, (reports, settled)) in settled {
            for report in reports {
                reporter.report(report);
            }
            match settled {
                Ok(Settled::Done) => {
                    self.last_reported.remove(file);
                    self.missing.remove(&fold(file));
                }
                Ok(Settled::Later(report)) => {
                    again.insert(fold(file), file.clone());
                    if let Some(report) = report {
                        self.say_once(reporter, report);
                    }
                }
                Ok(Settled::Left(report)) => self.say_once(reporter, report),
                Err(why) if why.stops_everything() => stopped = Err(why),
                Err(why) => self.say_once(reporter, Report::refused(file, None, &why)),
            }
        }
        if !names.is_empty() && deletions == Deletions::Refuse {
            // The manifest may have gone with the files.
            self.journal.rewrite_manifest();
        }
        let saved = self.release_displaced(SLOWEST_SAVE);
        self.checkpoint()?;
        again.append(&mut saved?);
        stopped.map(|()| again)
    }
}
