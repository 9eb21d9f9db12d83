//! Writes a folder's history as git commits, for `memhold export --git`.
//!
//! Each commit ends with the folder and the revision that it is of. So the repository needs no other
//! record of how far it has come, and any clone of it can be added to.

mod repository;

use std::collections::{HashMap, HashSet};
use std::time::SystemTime;

use futures_util::{StreamExt, TryStreamExt, stream};
use memhold_client::{
    Client, Event, EventKind, Moment, Order, Reason, Refusal, Result, Revision, Status,
};
use memhold_model::{Path, fold};
use parking_lot::Mutex;
use serde::Serialize;

use self::repository::{Commit, Repository, Stream, Tip, seconds};
use crate::IN_FLIGHT;
use crate::folder::{Folder, file_of, is_passed_over};

/// The author of a commit that is no agent's.
const NOBODY: &str = "memhold";
const FOLDER: &str = "Memhold-Folder: ";
const REVISION: &str = "Memhold-Revision: ";

/// What one export did. The fields are the command line's JSON.
#[derive(Default, Serialize)]
pub struct Exported {
    pub revision: Revision,
    pub commits: usize,
    /// How many of today's pages were left out as private, and how many for their names.
    pub private_pages: usize,
    pub hidden_pages: usize,
    /// How many versions could not be written, because their text has been erased.
    pub erased_versions: usize,
}

/// Decides which pages are written, and reads their versions.
struct Source<'a> {
    client: &'a Client,
    root: Path,
    with_private: bool,
    is_private: Mutex<HashMap<String, bool>>,
}

/// What one event does to the files. The text is `None` if it has been erased.
struct Step {
    event: Event,
    removed: Option<String>,
    written: Option<(String, Option<String>)>,
}

impl Source<'_> {
    async fn is_withheld(&self, page: &str) -> Result<bool> {
        let folder = page.rsplit_once('/').map_or("/", |(folder, _)| folder);
        if self.with_private {
            return Ok(false);
        }
        if let Some(known) = self.is_private.lock().get(folder) {
            return Ok(*known);
        }
        let is_private = match self.client.folder(folder).await {
            // The caller owns a page in a folder that is hidden from it, and may be private.
            Err(why) if why.reason == Reason::Forbidden => true,
            found => found?.effective.private == Some(true),
        };
        self.is_private.lock().insert(folder.to_owned(), is_private);
        Ok(is_private)
    }

    /// Returns a page's file, unless the page is left out. Git takes `git~1` for `.git`.
    async fn file(&self, page: Option<&str>) -> Result<Option<String>> {
        let Some(page) = page.filter(|it| fold(it).starts_with(self.root.key())) else {
            return Ok(None);
        };
        let file = file_of(&self.root, page);
        let is_hidden = is_passed_over(&file).is_some()
            || fold(&file).split('/').any(|name| name.starts_with("git~1"));
        Ok((!is_hidden && !self.is_withheld(page).await?).then_some(file))
    }

    async fn text(&self, page: &str, revision: Revision) -> Result<Option<String>> {
        match self.client.get_at(page, revision).await {
            Err(why) if why.reason == Reason::Erased => Ok(None),
            version => Ok(Some(version?.content)),
        }
    }

    async fn step(&self, event: Event) -> Result<Step> {
        let (path, from) = (event.path.as_deref(), event.from_path.as_deref());
        let (gone, now) = if event.kind == EventKind::Delete { (path, None) } else { (from, path) };
        let written = match self.file(now).await?.zip(now) {
            Some((file, page)) => Some((file, self.text(page, event.revision).await?)),
            None => None,
        };
        Ok(Step { removed: self.file(gone).await?, written, event })
    }

    fn message(&self, text: &str, revision: Revision) -> String {
        format!("{}\n\n{FOLDER}{}\n{REVISION}{revision}\n", text.trim(), self.root)
    }
}

/// The stream of commits, and the files that they leave.
struct Writer {
    stream: Stream,
    files: HashSet<String>,
    erased_versions: usize,
}

impl Writer {
    async fn write(
        &mut self,
        commit: &mut Commit,
        file: String,
        text: Option<String>,
    ) -> Result<()> {
        match text {
            Some(text) => commit.written.push((file, self.stream.blob(&text).await?)),
            None => self.erased_versions += 1,
        }
        Ok(())
    }

    /// Adds a commit, unless it changes no file.
    async fn commit(&mut self, mut commit: Commit) -> Result<()> {
        commit.removed.retain(|file| self.files.remove(file));
        self.files.extend(commit.written.iter().map(|(file, _)| file.clone()));
        if commit.removed.is_empty() && commit.written.is_empty() {
            return Ok(());
        }
        self.stream.commit(&commit).await
    }
}

/// Starts the commit of a revision. Only what is written is named, since the rest may be private.
fn begin_commit(source: &Source<'_>, Step { event, removed, written }: &Step) -> Commit {
    let file = written.as_ref().map(|(file, _)| file).or(removed.as_ref());
    let unsaid = format!("{}: {}", event.kind, file.map_or("", String::as_str));
    let said = event.message.as_deref().filter(|text| !text.trim().is_empty());
    let committer = event.agent.clone().unwrap_or_else(|| NOBODY.into());
    Commit {
        author: event.author.clone().unwrap_or_else(|| committer.clone()),
        committer,
        time: event.time,
        message: source.message(said.unwrap_or(&unsaid), event.revision),
        removed: Vec::new(),
        written: Vec::new(),
    }
}

/// Writes the commits after `since`, up to `until`.
async fn replay(
    source: &Source<'_>,
    writer: &mut Writer,
    since: Revision,
    until: Revision,
) -> Result<()> {
    let since = Some(Moment::Revision(since));
    let changes = source.client.changes_with_messages(source.root.as_str(), since).await?;
    let events = stream::try_unfold(changes, async |mut changes| {
        Ok(changes
            .next()
            .await?
            .filter(|event| event.revision <= until)
            .map(|event| (event, changes)))
    });
    let mut steps = Box::pin(events.map_ok(|event| source.step(event)).try_buffered(IN_FLIGHT));
    let mut open = None::<(Revision, Commit)>;
    while let Some(step) = steps.try_next().await? {
        if step.removed.is_none() && step.written.is_none() {
            continue;
        }
        let revision = step.event.revision;
        if let Some((_, commit)) = open.take_if(|(its, _)| *its != revision) {
            writer.commit(commit).await?;
        }
        let (_, commit) = open.get_or_insert_with(|| (revision, begin_commit(source, &step)));
        commit.removed.extend(step.removed);
        if let Some((file, text)) = step.written {
            writer.write(commit, file, text).await?;
        }
    }
    if let Some((_, commit)) = open {
        writer.commit(commit).await?;
    }
    Ok(())
}

/// Returns the folder and the revision that a commit's message ends with.
fn position(message: &str) -> Option<(Path, Revision)> {
    let mut lines = message.trim_end().lines().rev();
    let revision = Revision(lines.next()?.strip_prefix(REVISION)?.parse().ok()?);
    Some((Path::parse_folder(lines.next()?.strip_prefix(FOLDER)?).ok()?, revision))
}

/// Says whether the last commit, which is of revision `at`, can be this store's. It is not if it came
/// from another store, or from after the backup that this one was restored from.
async fn is_known(client: &Client, status: &Status, tip: &Tip, at: Revision) -> Result<bool> {
    let is_lost = status.jump.is_some_and(|jump| jump.restored_revision < at && at < jump.revision);
    if at > status.revision || is_lost || tip.author == NOBODY {
        return Ok(at <= status.revision && !is_lost);
    }
    let before = Some(Moment::Revision(Revision(at.0.saturating_sub(1))));
    let first = client.changes("/", before, Order::OldestFirst).await?.next().await?;
    Ok(match first.filter(|event| event.revision == at) {
        Some(event) => seconds(event.time) == tip.seconds,
        // Any other agent may have lost the right to see it.
        None => status.agent.added_by.is_some(),
    })
}

/// Adds to the directory's repository what has happened since its last commit. `from` is by default
/// the folder that the repository is of, or else the root.
pub async fn export_history(
    client: &Client,
    directory: &std::path::Path,
    from: Option<&str>,
    with_private: bool,
) -> Result<Exported> {
    let (status, from) = (client.status().await?, from.map(Path::parse_folder).transpose()?);
    let _lock = Folder::create(directory)?.lock()?;
    let repository = Repository::open(directory).await?;
    let refuse = |why: String| {
        Refusal::invalid(format!("{} {why}", directory.display()))
            .with_hint("use another directory")
    };
    let tip = repository.tip().await?;
    let (root, since) = match tip.as_ref().map(|tip| position(&tip.message)) {
        None => (from.clone().unwrap_or_else(Path::root), Revision(0)),
        Some(Some(position)) => position,
        Some(None) => {
            let refusal = refuse("ends with a commit that no export made".into());
            return Err(refusal.with_hint("keep your own commits on another branch"));
        }
    };
    if let Some(other) = from.filter(|from| *from != root) {
        return Err(refuse(format!("holds the history of {root}, not of {other}")));
    }
    if let Some(tip) = &tip
        && !is_known(client, &status, tip, since).await?
    {
        return Err(refuse("holds history that this store does not have".into()));
    }

    let parent = tip.map(|tip| tip.id);
    let files = match &parent {
        Some(parent) => repository.files(parent).await?,
        None => HashSet::new(),
    };
    let source = Source { client, root, with_private, is_private: Mutex::default() };
    let mut writer = Writer { stream: repository.stream(parent)?, files, erased_versions: 0 };
    let pages = client.list_bare(source.root.as_str()).await?;
    let (revision, pages) = (pages.revision(), pages.collect().await?);
    replay(&source, &mut writer, since, revision).await?;
    let mut exported = Exported { revision, ..Exported::default() };

    // A page can also come or go with no change of its own: by a purge, a grant or a folder's privacy.
    let mut commit = Commit {
        author: NOBODY.into(),
        committer: NOBODY.into(),
        time: SystemTime::now(),
        message: source.message("Match the pages that may be exported now", revision),
        removed: Vec::new(),
        written: Vec::new(),
    };
    let (mut unlisted, mut missing) = (writer.files.clone(), Vec::new());
    for page in pages {
        match source.file(Some(&page.path)).await? {
            Some(file) if unlisted.remove(&file) => {}
            Some(file) => missing.push((file, page)),
            None if source.is_withheld(&page.path).await? => exported.private_pages += 1,
            None => exported.hidden_pages += 1,
        }
    }
    let texts = stream::iter(&missing).map(|(_, page)| source.text(&page.path, page.revision));
    let mut texts = texts.buffered(IN_FLIGHT).zip(stream::iter(&missing));
    while let Some((text, (file, _))) = texts.next().await {
        writer.write(&mut commit, file.clone(), text?).await?;
    }
    commit.removed.extend(unlisted);
    writer.commit(commit).await?;
    (exported.commits, exported.erased_versions) = (writer.stream.commits, writer.erased_versions);
    repository.finish(writer.stream).await.map(|()| exported)
}
