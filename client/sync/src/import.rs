//! Stores files as pages, for `memhold import`. Each file is a commit of its own, so one that is
//! refused stops no other.

use std::collections::HashMap;

use futures_util::{StreamExt, stream};
use memhold_client::{Change, Client, PageInfo, Refusal, Result, Sha256};
use memhold_model::{Path, fold};

use crate::folder::{Folder, Local, file_of, page_of};
use crate::manifest::Manifest;
use crate::report::conflict;
use crate::{IN_FLIGHT, Outcome, Report, Reporter, git, leftovers};

struct Import<'a> {
    client: &'a Client,
    folder: &'a Folder,
    manifest: &'a Manifest,
    /// The key is the file's folded name.
    pages: &'a HashMap<String, PageInfo>,
    replaces: bool,
    message: &'a str,
}

impl Import<'_> {
    /// Imports one file, and also returns the hash of the text that the file and the page now
    /// share.
    async fn one(&self, file: &str, path: &str) -> Result<(Report, Option<Sha256>)> {
        let report = |outcome| Report::new(file, Some(path), outcome);
        let page = self.pages.get(&fold(file));
        let base = self.manifest.get(file);
        if let (None, None, Some(what)) = (page, base, leftovers::describe(file)) {
            return Ok((Report::new(file, None, Outcome::Skipped).saying(what), None));
        }
        let (text, sha256, is_converted) = match self.folder.read(file)? {
            Local::Text { text, sha256, is_converted } => (text, sha256, is_converted),
            Local::Other(what) => {
                return Ok((Report::new(file, None, Outcome::Skipped).saying(what), None));
            }
            Local::Missing => {
                return Ok((Report::new(file, None, Outcome::Skipped).saying("gone"), None));
            }
        };
        let done = |report: Report| {
            (
                if is_converted { report.saying("converted from UTF-16") } else { report },
                Some(sha256),
            )
        };
        if let Some(page) = page.filter(|page| page.sha256 == sha256) {
            return Ok(done(report(Outcome::Unchanged).at(page.revision)));
        }
        if git::is_in_conflict(self.folder, file, &text, "") {
            let stored = match page {
                Some(page) => self.client.get_at(path, page.revision).await?.content,
                None => String::new(),
            };
            if git::is_in_conflict(self.folder, file, &text, &stored) {
                return Err(Refusal::invalid(git::IN_CONFLICT));
            }
        }
        let (change, outcome) = match (page, base) {
            (Some(page), _)
                if self.replaces || base.is_some_and(|base| base.sha256 == page.sha256) =>
            {
                (Change::replace(path, text, page.revision), Outcome::Replaced)
            }
            (Some(page), Some(_)) => {
                return Err(conflict(format!(
                    "the page has changed since the export, at revision {}",
                    page.revision
                )));
            }
            (Some(_), None) => return Err(conflict("the page exists, and differs from the file")),
            (None, Some(base)) if !self.replaces && base.is_known(self.client, path).await? => {
                return Err(conflict("the page has been deleted or moved since the export"));
            }
            (None, _) => (Change::create(path, text), Outcome::Created),
        };
        let committed =
            crate::leasing::commit(self.client, path, change, |it| it.message(self.message))
                .await?;
        Ok(done(report(outcome).at(committed.revision)))
    }
}

/// `into` is by default the folder that the manifest names, or else the root. With `replaces`, the
/// file wins every conflict. Returns the folder that it imported into.
pub async fn import(
    client: &Client,
    directory: &std::path::Path,
    into: Option<&str>,
    replaces: bool,
    message: &str,
    reporter: &mut dyn Reporter,
) -> Result<Path> {
    let folder = Folder::open(directory)?;
    let into = into.map(Path::parse_folder).transpose()?;
    // A manifest of another folder says nothing about these pages.
    let stored = Manifest::load(&folder)?
        .filter(|manifest| into.as_ref().is_none_or(|into| *into == manifest.root));
    let lock = if stored.is_some() { Some(folder.lock()?) } else { None };
    let mut manifest = stored.unwrap_or_else(|| Manifest::new(into.unwrap_or_else(Path::root)));
    let root = manifest.root.clone();
    let pages = client.list_bare(root.as_str()).await?.collect().await?;
    let pages: HashMap<_, _> =
        pages.into_iter().map(|page| (fold(&file_of(&root, &page.path)), page)).collect();

    let scan = folder.scan();
    reporter.expect(scan.files.len() + scan.skipped.len() + scan.unreadable.len());
    for (file, what) in &scan.skipped {
        reporter.report(Report::new(file, None, Outcome::Skipped).saying(*what));
    }
    for (file, why) in &scan.unreadable {
        reporter.report(Report::refused(file, None, why));
    }

    // Of files that would be one page, the one that is spelled as the page is counts, or else the first.
    let mut chosen: HashMap<String, &str> = HashMap::new();
    for (file, _) in &scan.files {
        let is_spelled_so =
            pages.get(&fold(file)).is_some_and(|page| file_of(&root, &page.path) == *file);
        let choice = chosen.entry(fold(file)).or_insert(file);
        *choice = if is_spelled_so { file } else { *choice };
    }

    let import =
        Import { client, folder: &folder, manifest: &manifest, pages: &pages, replaces, message };
    let each = stream::iter(&scan.files).map(async |(file, _)| {
        let path = page_of(&root, file).map(|path| path.to_string());
        let imported = match (&path, chosen[&fold(file)]) {
            (Err(why), _) => Err(why.clone()),
            (Ok(path), chosen) if chosen == file => import.one(file, path).await,
            (_, chosen) => Err(conflict(format!(
                "it would be the same page as {chosen}, since case and accents' forms do not count"
            ))),
        };
        imported.or_else(|why| match why.stops_everything() {
            true => Err(why),
            false => Ok((Report::refused(file, path.ok().as_deref(), &why), None)),
        })
    });
    let mut each = each.buffered(IN_FLIGHT);
    let mut agreed = Vec::new();
    let mut stopped = Ok(());
    while let Some(imported) = each.next().await {
        let Ok((report, sha256)) = imported else {
            stopped = imported.map(drop);
            break;
        };
        agreed.extend(report.revision.zip(sha256).map(|base| (report.file.clone(), base)));
        reporter.report(report);
    }
    drop(each);

    if lock.is_some() {
        let before = manifest.bases.clone();
        for (file, (revision, sha256)) in agreed {
            manifest.set(&file, revision, sha256);
        }
        if manifest.bases != before {
            // The folder may be read-only. An old manifest can only make a later import more careful.
            let _ = manifest.save(&folder);
        }
    }
    stopped.map(|()| root)
}
