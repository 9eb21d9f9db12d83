//! The checks on a page itself: that a write's base is its present version, and that its name is
//! free.
//!
//! `commit.rs` runs both checks. Assignments, leases and offers also check the name, because they
//! reserve a path for a page.

use memhold_model::{Base, Path, Reason, Refusal};

use super::deciding::Deciding;
use crate::events::Page;
use crate::state::PageTable;
use crate::tables::{Folded, Order, Result, Span};

/// Makes the refusal for creating a page that exists.
pub(crate) fn exists(page: &Page) -> Refusal {
    Refusal::new(Reason::Exists, format!("{} already exists", page.path))
        .with_hint("to replace it, read it and give its revision as the base; or append to it")
        .with_path(&page.path)
        .with_revision(page.revision)
}

/// Returns a path as its page spells it. If it has no page, [`make_room`] checks and spells it.
pub(super) fn spelling(pages: &PageTable, path: &Path) -> Result<Path> {
    match pages.get(path)? {
        Some(page) => Ok(page.path.clone()),
        None => make_room(pages, path),
    }
}

/// Checks that no page and folder would share a name if `path` were used, and returns it with its
/// folders spelled as the pages that are already in them spell them.
pub(crate) fn make_room(pages: &PageTable, path: &Path) -> Result<Path> {
    let clash = |message: String| Refusal::new(Reason::Exists, message).with_path(path);
    let first_in = |folder: &str| pages.first(&Span::prefix(Folded(folder)), Order::Ascending);
    if !path.is_folder() && first_in(&format!("{}/", path.key()))?.is_some() {
        let hint = "a page and a folder cannot share a name; to name the folder, end it with /";
        return Err(clash(format!("{path} is a folder")).with_hint(hint));
    }
    for folder in path.folder_keys().take_while(|folder| !folder.is_empty()) {
        // A folder in use has already passed this check, as have those above it.
        if let Some(model) = first_in(folder)? {
            return Ok(path.respelled_like(&model.path, folder.matches('/').count()));
        }
        let name = folder.trim_end_matches('/');
        if pages.get(Folded(name))?.is_some() {
            return Err(clash(format!("{name} is a page, so it cannot be a folder of {path}")));
        }
    }
    Ok(path.clone())
}

impl Deciding<'_> {
    /// This is the compare-and-swap: a base must be the revision or the hash that the page has now.
    pub fn check_base(
        &self,
        path: &Path,
        base: Option<Base>,
        current: Option<&Page>,
        deleted: Option<&Page>,
    ) -> Result<()> {
        let Some(base) = base else { return Ok(()) };
        let page = current.or(deleted).ok_or_else(|| self.state.pages.not_found(path))?;
        let stale = match base {
            Base::Revision(revision) if revision != page.revision => format!("not {revision}"),
            Base::Sha256(sha256) if sha256 != page.content.sha256 => "with another hash".into(),
            _ => return Ok(()),
        };
        let is = if current.is_some() { "is" } else { "was deleted" };
        let message = format!("{} {is} at revision {}, {stale}", page.path, page.revision);
        let mut refusal = Refusal::new(Reason::Conflict, message).with_revision(page.revision);
        if current.is_none() {
            refusal = refusal.with_hint("give the deletion's revision as the base");
        }
        Err(refusal.with_path(&page.path))
    }
}
