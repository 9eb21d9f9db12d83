//! Pages, and the events that change them.

use memhold_model::{Act, Base, EventKind, Fence, Path, Reason, Refusal, Revision};
use minicbor::{Decode, Encode};

use crate::decide::Deciding;
use crate::record::{Actor, EventId};
use crate::table::{Layered, Order, Span};
use crate::text::{Content, Splice};
use crate::{Result, State};

/// One version of a page.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Page {
    #[n(0)]
    pub path: Path,
    /// The event that created it.
    #[n(1)]
    pub id: EventId,
    #[n(2)]
    pub revision: Revision,
    /// When it was created at this path or moved to it.
    #[n(3)]
    pub arrived: Revision,
    #[n(4)]
    pub content: Content,
}

/// The last time that a page was deleted at a path, or moved away from it.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Departure {
    #[n(0)]
    pub path: Path,
    #[n(1)]
    pub revision: Revision,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct PageEvent {
    #[n(0)]
    pub how: How,
    /// The new version. For a delete, the last one, under the deletion's revision.
    #[n(1)]
    pub page: Page,
    #[n(2)]
    pub previous: Option<Revision>,
    #[n(3)]
    pub fence: Option<Fence>,
    /// Present if the text beside this event is only a piece of the new content.
    #[n(4)]
    pub splice: Option<Splice>,
    /// Where a moved page was.
    #[n(5)]
    pub from: Option<Path>,
    #[n(6)]
    pub reverted_to: Option<Revision>,
    /// Present if a manager made the change, and not the page's owner as such.
    #[n(7)]
    pub act: Option<Act>,
    /// Whether text was appended under a heading.
    #[n(8)]
    pub under_heading: bool,
    /// The proposal that was accepted.
    #[n(9)]
    pub proposal: Option<Revision>,
    /// The sources in which its appended text was found, or else those that its proposal quotes.
    #[n(10)]
    pub sources: Option<Vec<Revision>>,
    /// A revert that brought a deleted page back.
    #[n(11)]
    pub is_revival: bool,
    /// Who wrote the proposal that was accepted. The record's own actor is who accepted it.
    #[n(12)]
    pub author: Option<Box<Actor>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum How {
    #[n(0)]
    Create,
    #[n(1)]
    Replace,
    #[n(2)]
    Edit,
    #[n(3)]
    Append,
    #[n(4)]
    Move,
    #[n(5)]
    Delete,
    #[n(6)]
    Revert,
}

impl How {
    pub fn kind(self) -> EventKind {
        match self {
            Self::Create => EventKind::Create,
            Self::Replace => EventKind::Replace,
            Self::Edit => EventKind::Edit,
            Self::Append => EventKind::Append,
            Self::Move => EventKind::Move,
            Self::Delete => EventKind::Delete,
            Self::Revert => EventKind::Revert,
        }
    }
}

impl PageEvent {
    pub(crate) fn new(how: How, page: Page, previous: Option<&Page>, fence: Option<Fence>) -> Self {
        let previous = previous.map(|page| page.revision);
        Self {
            how,
            page,
            previous,
            fence,
            splice: None,
            from: None,
            reverted_to: None,
            act: None,
            under_heading: false,
            proposal: None,
            sources: None,
            is_revival: false,
            author: None,
        }
    }

    /// Whether the page stands at `path` after this event.
    pub(crate) fn leaves_page_at(&self, path: &Path) -> bool {
        self.how != How::Delete && self.page.path == *path
    }
}

impl State {
    /// For a caller that may read the path. It says what is or was there instead.
    pub fn not_found(&self, path: &Path) -> Refusal {
        let refusal =
            Refusal::new(Reason::NotFound, format!("there is no page at {path}")).with_path(path);
        match self.departures.get(path.key()) {
            Ok(Some(left)) => refusal.with_hint(format!(
                "it was deleted or moved away at revision {}; see its history",
                left.revision
            )),
            Ok(None) => refusal.with_hint("check the spelling; if it is a folder, list it"),
            Err(damaged) => damaged,
        }
    }
}

pub(crate) fn exists(page: &Page) -> Refusal {
    Refusal::new(Reason::Exists, format!("{} already exists", page.path))
        .with_hint("to replace it, read it and give its revision as the base; or append to it")
        .with_path(&page.path)
        .with_revision(page.revision)
}

/// Checks that no page and folder would share a name if `path` were used, and returns it with its
/// folders spelled as the pages that are already in them spell them.
pub(crate) fn make_room(pages: &Layered<Page>, path: &Path) -> Result<Path> {
    let clash = |message: String| Refusal::new(Reason::Exists, message).with_path(path);
    let first_in = |folder: &str| pages.first(&Span::prefix(folder), Order::Ascending);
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
        if pages.get(name)?.is_some() {
            return Err(clash(format!("{name} is a page, so it cannot be a folder of {path}")));
        }
    }
    Ok(path.clone())
}

impl Deciding<'_> {
    pub fn check_base(
        &self,
        path: &Path,
        base: Option<Base>,
        current: Option<&Page>,
        deleted: Option<&Page>,
    ) -> Result<()> {
        let Some(base) = base else { return Ok(()) };
        let page = current.or(deleted).ok_or_else(|| self.state.not_found(path))?;
        let stale = match base {
            Base::Revision(revision) if revision != page.revision => format!("not {revision}"),
            Base::Sha256(sha256) if sha256 != page.content.sha256 => "with another hash".into(),
            _ => return Ok(()),
        };
        let is = if current.is_some() { "is" } else { "was deleted" };
        let message = format!("{} {is} at revision {}, {stale}", page.path, page.revision);
        let refusal = Refusal::new(Reason::Conflict, message)
            .with_path(&page.path)
            .with_revision(page.revision);
        Err(if current.is_some() {
            refusal
        } else {
            refusal.with_hint("give the deletion's revision as the base")
        })
    }
}
