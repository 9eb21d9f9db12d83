//! Writes pages as files, as of one revision, for `memhold export`. Unless it is told to replace,
//! it overwrites or removes only files that an earlier export left as they are.

use std::collections::HashSet;

use futures_util::{StreamExt, stream};
use memhold_client::{Client, PageInfo, Result, Revision};
use memhold_model::fold;

use crate::folder::{Folder, Local, file_of, is_passed_over, page_of};
use crate::manifest::Manifest;
use crate::report::conflict;
use crate::{IN_FLIGHT, Outcome, Report, Reporter};

async fn write(
    client: &Client,
    folder: &Folder,
    manifest: &Manifest,
    page: &PageInfo,
    replaces: bool,
) -> Result<Report> {
    let base = manifest.get(&file_of(&manifest.root, &page.path));
    let file = base.map_or_else(|| file_of(&manifest.root, &page.path), |base| base.file.clone());
    let report = |outcome| Report::new(&file, Some(&page.path), outcome);
    if let Some(what) = is_passed_over(&file) {
        return Ok(report(Outcome::Skipped).saying(what));
    }
    if folder.has_bytes(&file, page.sha256) {
        return Ok(report(Outcome::Unchanged).at(page.revision));
    }
    if !replaces && !matches!(folder.read(&file), Ok(Local::Missing)) {
        match base {
            Some(base)
                if folder.has_bytes(&file, base.sha256)
                    && base.is_known(client, &page.path).await? => {}
            Some(_) => {
                return Err(conflict(
                    "the file has changed since the export, or is another store's",
                ));
            }
            None => return Err(conflict("something else is there, which no export wrote")),
        }
    }
    let content = client.get_at(&page.path, page.revision).await?.content;
    folder.write(&file, content.as_bytes(), false)?;
    Ok(report(Outcome::Written).at(page.revision))
}

/// `from` is by default the folder that the manifest names, or else the root. A file is overwritten
/// or removed only if an earlier export left it so; with `replaces`, the page wins every conflict.
/// Returns the revision that it wrote.
pub async fn export(
    client: &Client,
    directory: &std::path::Path,
    from: Option<&str>,
    replaces: bool,
    reporter: &mut dyn Reporter,
) -> Result<Revision> {
    // The daemon is asked first, so that no directory is made if there is none.
    client.status().await?;
    let folder = Folder::create(directory)?;
    let _lock = folder.lock()?;
    let old = Manifest::load_for(&folder, from)?;
    let listing = client.list_bare(old.root.as_str()).await?;
    let revision = listing.revision();
    let pages = listing.collect().await?;
    let mut new = Manifest { root: old.root.clone(), bases: old.bases.clone() };

    // The files of pages that are gone are removed first, since a page may now stand where a folder
    // of theirs was.
    let present: HashSet<_> =
        pages.iter().map(|page| fold(&file_of(&old.root, &page.path))).collect();
    let gone: Vec<_> = old.bases.iter().filter(|(key, _)| !present.contains(*key)).collect();
    reporter.expect(gone.len() + pages.len());
    for (_, base) in gone {
        let file = &base.file;
        let path = page_of(&old.root, &base.file)?.to_string();
        let removed = match folder.read(file) {
            Ok(Local::Missing) => Ok(()),
            _ if replaces
                || (folder.has_bytes(file, base.sha256)
                    && base.is_known(client, &path).await?) =>
            {
                folder.remove(file)
            }
            _ => Err(conflict("its page is gone, and the file is not a version of it")),
        };
        reporter.report(match removed {
            Ok(()) => {
                new.remove(file);
                Report::new(file, Some(&path), Outcome::Removed)
            }
            Err(why) => Report::refused(file, Some(&path), &why),
        });
    }

    let each = stream::iter(&pages)
        .map(async |page| (page, write(client, &folder, &old, page, replaces).await));
    let mut each = each.buffered(IN_FLIGHT);
    while let Some((page, written)) = each.next().await {
        let report = match written {
            Ok(report) => report,
            Err(why) if why.stops_everything() => return new.save(&folder).and(Err(why)),
            Err(why) => Report::refused(&file_of(&old.root, &page.path), Some(&page.path), &why),
        };
        if let Some(revision) = report.revision {
            new.set(&report.file, revision, page.sha256);
        }
        reporter.report(report);
    }
    new.save(&folder).map(|()| revision)
}
