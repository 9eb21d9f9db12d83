//! The live two-way mirror. Changes on either side only mark names as worth a look; what to do is
//! always decided from the file, the page and their base, so a missed or repeated mark does no harm.
//!
//! Each save is stored once because a file's base is always known exactly. It moves only when a
//! commit is stored (`send`) or the file is replaced (`pull`), and the `journal` is told of either
//! beforehand, so that the next start can find out whether it happened.

mod base;
mod journal;
mod pull;
mod round;
mod send;
mod settle;
mod store;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::Duration;

use memhold_client::{Client, Reason, Refusal, Result, Revision, Sha256};
use memhold_model::fold;
use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use self::journal::Journal;
use crate::folder::{Folder, Stamp, file_of, is_passed_over};
use crate::manifest::Manifest;
use crate::{Outcome, Report, Reporter, leftovers};

/// A round waits until the files have been still for this long, and no longer than `LONGEST_WAIT`.
const STILL: Duration = Duration::from_millis(200);
const LONGEST_WAIT: Duration = Duration::from_secs(2);
/// How soon it looks again at what had to wait.
const RETRY: Duration = Duration::from_secs(1);
/// Some changes send no event, such as a new owner or a write on a network drive.
const SWEEP: Duration = Duration::from_secs(30);
/// How long a save can still be under way that began before its file was replaced.
const SLOWEST_SAVE: Duration = Duration::from_secs(2);
const QUEUED_EVENTS: usize = 4096;

pub struct Mirror {
    client: Client,
    me: String,
    directory: PathBuf,
    folder: Folder,
    lock: Option<std::fs::File>,
    manifest: Manifest,
    journal: Journal,
    allows_mass_delete: bool,
    /// The hash of each file as of its stamp, to spare reading it again.
    hashes: HashMap<String, (Stamp, Sha256)>,
    /// Files that were deleted here, by folded name, and when that was first seen.
    missing: BTreeMap<String, Instant>,
    /// What was last reported of each file that is left as it is.
    last_reported: HashMap<String, Option<String>>,
}

/// Maps each file's folded name to its name as it is spelled.
type Names = BTreeMap<String, String>;

/// The mirror ignores what import and export do, and also the files that editors make in passing.
fn is_ignored(file: &str) -> bool {
    is_passed_over(file).is_some() || leftovers::is_editors(file)
}

fn watch_files(
    folder: &Path,
    sender: mpsc::Sender<notify::Result<notify::Event>>,
) -> notify::Result<RecommendedWatcher> {
    // What does not fit in the queue is found by a sweep.
    let queue = move |event: notify::Result<notify::Event>| {
        if !event.as_ref().is_ok_and(|event| event.kind.is_access()) {
            let _ = sender.try_send(event);
        }
    };
    let config = notify::Config::default().with_follow_symlinks(false);
    let mut watcher = RecommendedWatcher::new(queue, config)?;
    watcher.watch(folder, RecursiveMode::Recursive).map(|()| watcher)
}

fn has_gone(error: &notify::Error) -> bool {
    match &error.kind {
        notify::ErrorKind::Io(error) => error.kind() == std::io::ErrorKind::NotFound,
        kind => matches!(kind, notify::ErrorKind::PathNotFound),
    }
}

impl Mirror {
    /// `root` is by default the folder that the manifest names, or else the root.
    pub async fn open(
        client: Client,
        directory: PathBuf,
        root: Option<&str>,
        allows_mass_delete: bool,
    ) -> Result<Self> {
        let me = client.status().await?.agent.name;
        let folder = Folder::create(&directory)?;
        let lock = Some(folder.lock()?);
        let manifest = Manifest::load_for(&folder, root)?;
        let journal = Journal::load(&folder, &manifest)?;
        let (hashes, missing, last_reported) = Default::default();
        Ok(Self {
            client,
            me,
            directory,
            folder,
            lock,
            manifest,
            journal,
            allows_mass_delete,
            hashes,
            missing,
            last_reported,
        })
    }

    pub fn root(&self) -> &str {
        self.manifest.root.as_str()
    }

    /// Brings the two sides together once.
    pub async fn once(&mut self, reporter: &mut dyn Reporter) -> Result<()> {
        let (mut names, _) = self.differing(reporter).await?;
        // A page that changes under a round is merged by the next.
        for _ in 0..3 {
            names = self.round(names, Duration::ZERO, reporter).await?;
            names.append(&mut self.tidy().await?);
        }
        for file in names.values().filter(|file| !self.last_reported.contains_key(*file)) {
            reporter.report(Report::new(file, None, Outcome::Waiting).saying("it keeps changing"));
        }
        Ok(())
    }

    /// Removes the hidden files that are no longer needed. Call it after dropping [`Self::run`].
    pub async fn close(mut self) -> Result<()> {
        self.tidy().await.map(drop)
    }

    /// Waits only a moment for saves that are under way, and returns the names that got one.
    async fn tidy(&mut self) -> Result<Names> {
        if self.journal.has_displaced() {
            tokio::time::sleep(STILL).await;
        }
        let saved = self.release_displaced(Duration::ZERO);
        self.checkpoint().and(saved)
    }

    /// Moves what is settled from the journal into the manifest.
    fn checkpoint(&mut self) -> Result<()> {
        let saved = self.journal.checkpoint(&self.folder, &mut self.manifest);
        saved.or_else(|why| if self.folder.is_in_place() { Err(why) } else { Ok(()) })
    }

    /// Keeps them together until it is dropped, or the caller's token ends. It waits out a daemon
    /// that is away.
    pub async fn run(&mut self, reporter: &mut dyn Reporter) -> Result<()> {
        loop {
            if !self.folder.is_in_place() {
                self.lock = None;
                self.folder = Folder::create(&self.directory)?;
                self.lock = Some(self.folder.lock()?);
            }
            match self.follow(reporter).await {
                Err(why) if why.reason == Reason::Resync => {}
                Err(why) if why.stops_everything() && why.reason != Reason::Unauthenticated => {
                    self.say_once(
                        reporter,
                        Report { outcome: Outcome::Waiting, ..Report::refused(".", None, &why) },
                    );
                    tokio::time::sleep(RETRY).await;
                }
                followed => followed?,
            }
        }
    }

    /// Returns if the folder is removed or replaced, or a part of it goes before it is watched.
    async fn follow(&mut self, reporter: &mut dyn Reporter) -> Result<()> {
        let (sender, mut events) = mpsc::channel(QUEUED_EVENTS);
        let _watcher = match watch_files(&self.folder.path, sender) {
            Ok(watcher) => watcher,
            Err(error) if has_gone(&error) => {
                tokio::time::sleep(STILL).await;
                return Ok(());
            }
            Err(error) => {
                let message = format!("cannot watch {}: {error}", self.folder.path.display());
                return Err(Refusal::new(Reason::Other, message)
                    .with_hint("raise the system's limit on watched files, or run with --once"));
            }
        };
        let (mut names, since): (Names, Revision) = self.differing(reporter).await?;
        let mut watch = self.client.watch(self.root(), Some(since)).await?;
        self.last_reported.remove(".");

        let mut sweep_at = Instant::now() + SWEEP;
        let mut first_change = None;
        let mut round_at = Instant::now();
        while self.folder.is_in_place() {
            tokio::select! {
                () = sleep_until(round_at) => {
                    if sweep_at <= Instant::now() {
                        names.append(&mut self.differing(reporter).await?.0);
                        sweep_at = Instant::now() + SWEEP;
                    }
                    names = self.round(names, RETRY, reporter).await?;
                    first_change = None;
                    let is_idle = names.is_empty() && !self.journal.has_displaced();
                    round_at = if is_idle { sweep_at } else { Instant::now() + RETRY };
                    continue;
                }
                commit = watch.next_commit() => {
                    let events = commit?;
                    let paths = events.iter().flat_map(|event| [&event.path, &event.from_path]).flatten();
                    let inside = paths.filter(|path| fold(path).starts_with(self.manifest.root.key()));
                    for file in inside.map(|path| file_of(&self.manifest.root, path)).filter(|file| !is_ignored(file)) {
                        names.entry(fold(&file)).or_insert(file);
                    }
                    round_at = round_at.min(Instant::now() + STILL);
                    continue;
                }
                Some(event) = events.recv() => {
                    let is_lossy = events.len() + 1 >= QUEUED_EVENTS;
                    match event.ok().filter(|_| !is_lossy).and_then(|event| self.files_in(&event)) {
                        Some(files) if files.is_empty() => continue,
                        Some(files) => names.extend(files.into_iter().map(|file| (fold(&file), file))),
                        None => sweep_at = Instant::now(),
                    }
                }
            }
            round_at = (Instant::now() + STILL)
                .min(*first_change.get_or_insert_with(Instant::now) + LONGEST_WAIT);
        }
        Ok(())
    }

    /// The files that an event is about, or `None` if only a sweep can tell.
    fn files_in(&self, event: &notify::Event) -> Option<BTreeSet<String>> {
        let mut files = BTreeSet::new();
        for path in &event.paths {
            let file = path.strip_prefix(&self.folder.path).ok()?.to_str()?;
            if is_ignored(file) {
                continue;
            }
            let inside = format!("{}/", fold(file));
            let was_folder = self
                .manifest
                .bases
                .range(inside.clone()..)
                .next()
                .is_some_and(|(key, _)| key.starts_with(&inside));
            let is_respelled = self.manifest.get(file).is_some_and(|base| base.file != file);
            if was_folder || is_respelled || path.is_dir() {
                return None;
            }
            files.insert(file.to_owned());
        }
        (!event.need_rescan()).then_some(files)
    }

    fn say_once(&mut self, reporter: &mut dyn Reporter, report: Report) {
        if self.last_reported.insert(report.file.clone(), report.message.clone()).as_ref()
            != Some(&report.message)
        {
            reporter.report(report);
        }
    }
}
