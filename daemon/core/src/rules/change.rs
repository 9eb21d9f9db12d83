//! What a caller asks to change, and the checks on that which need no state.
//!
//! The server builds a [`Commit`] where the request arrives. So the committer is spared the limits,
//! and the hashing and scanning of a whole new text. What an edit, an append or a revert leads to
//! depends on the page, and goes through `text_work.rs`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use memhold_model::markdown::Section;
use memhold_model::secret::{self, Found};
use memhold_model::shared::shared_ends;
use memhold_model::{Act, Base, Fence, Path, Refusal, Revision, Sha256, limits};

use super::promotion::PromotionChange;
use crate::events::{Citation, How, Text};
use crate::tables::Result;

/// A page's whole text. It is hashed and scanned where the request arrives, to spare the committer.
#[derive(Clone, Debug)]
pub struct Hashed {
    pub(crate) text: Text,
    pub(crate) sha256: Sha256,
    pub(crate) secret: Option<Found>,
}

impl Hashed {
    /// Hashes and scans text that was made from `old`. A secret that was there already does not
    /// count against it.
    pub fn changed_from(old: &str, text: String) -> Self {
        let (start, end) = shared_ends(old, &text);
        let secret = secret::find_touching(&text, start..text.len() - end).or_else(|| {
            // Deleting the text that followed can turn what is left into a secret.
            let edge = start.saturating_sub(1);
            let at_edge = |text| secret::find_touching(text, edge..edge);
            at_edge(&text).filter(|_| at_edge(old).is_none())
        });
        Self { sha256: Sha256::of(&text), secret, text: Arc::new(text) }
    }

    pub fn sha256(&self) -> Sha256 {
        self.sha256
    }
}

impl From<String> for Hashed {
    fn from(text: String) -> Self {
        Self::changed_from("", text)
    }
}

/// One change to one page.
#[derive(Clone, Debug)]
pub struct Change {
    pub path: Path,
    pub kind: Kind,
    pub base: Option<Base>,
    pub fence: Option<Fence>,
    /// If this is true, the same commit marks the claimed work as done.
    pub done: bool,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Create(Hashed),
    Replace(Hashed),
    Edit {
        old: String,
        new: String,
    },
    /// An append. If it has a `source`, the engine has found its text there.
    Append {
        text: String,
        section: Option<Section>,
        source: Option<Revision>,
    },
    Move {
        to: Path,
        to_fence: Option<Fence>,
    },
    Delete,
    Revert {
        to: Revision,
    },
}

impl Kind {
    pub(crate) fn how(&self) -> How {
        match self {
            Self::Create(_) => How::Create,
            Self::Replace(_) => How::Replace,
            Self::Edit { .. } => How::Edit,
            Self::Append { .. } => How::Append,
            Self::Move { .. } => How::Move,
            Self::Delete => How::Delete,
            Self::Revert { .. } => How::Revert,
        }
    }

    /// Says whether the change is an edit or an append, which works on the text that is there.
    pub(crate) fn is_partial(&self) -> bool {
        matches!(self, Self::Edit { .. } | Self::Append { .. })
    }

    /// Returns the source that an append cites.
    pub(crate) fn source(&self) -> Option<Revision> {
        if let Self::Append { source, .. } = self { *source } else { None }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Create(whole) | Self::Replace(whole) => whole.text.len(),
            Self::Edit { old, new } => old.len() + new.len(),
            Self::Append { text, .. } => text.len(),
            Self::Move { to, .. } => to.as_str().len(),
            Self::Delete | Self::Revert { .. } => 0,
        }
    }
}

impl Change {
    fn check(&self) -> Result<()> {
        let path = &self.path;
        let how = self.kind.how().kind();
        let flaw = match (&self.kind, self.base) {
            (_, Some(Base::Revision(Revision(0)))) => "0 is no revision, so it is no base".into(),
            _ if self.done && self.fence.is_none() => "marking work done needs its fence".into(),
            (Kind::Create(_), Some(_)) => "a create takes no base".into(),
            (Kind::Edit { old, .. }, _) if old.is_empty() => "an edit's old text is empty".into(),
            (Kind::Create(_) | Kind::Replace(_), _) if self.kind.bytes() > limits::PAGE_BYTES => {
                return check_page_size(path, self.kind.bytes());
            }
            (Kind::Replace(_) | Kind::Move { .. } | Kind::Delete | Kind::Revert { .. }, None) => {
                format!("a {how} needs a base: the revision or the hash of the page as you read it")
            }
            _ => return Ok(()),
        };
        Err(Refusal::invalid(format!("{path}: {flaw}")).with_path(path))
    }
}

pub(crate) fn check_page_size(path: &Path, size: usize) -> Result<()> {
    limits::check("the page", size, limits::PAGE_BYTES, "bytes").map_err(|why| why.with_path(path))
}

/// The changes to one page. They make one version.
#[derive(Clone, Debug)]
pub(crate) struct Group {
    pub first: Change,
    /// The changes after the first are all edits and appends.
    pub rest: Vec<Change>,
}

impl Group {
    pub fn changes(&self) -> impl Iterator<Item = &Change> + Clone {
        std::iter::once(&self.first).chain(&self.rest)
    }
}

/// The quotes that bear a proposal out.
#[derive(Clone, Debug, Default)]
pub struct Support {
    /// The proposal's own quotes, and then one for each append that cites a source.
    pub evidence: Vec<(Citation, Text)>,
    pub supporting: u32,
    pub examined: u32,
}

/// Changes that are applied together or not at all.
#[derive(Clone, Debug)]
pub struct Commit {
    pub(crate) groups: Vec<Group>,
    /// The promotions are decided after the changes.
    pub(crate) promotions: Vec<PromotionChange>,
    pub(crate) message: Option<Text>,
    /// If the commit is a manager's act, its changes need `manage` in place of ownership.
    pub(crate) act: Option<Act>,
    /// If this is true, a commit that is refused for ownership or a lease is kept as a proposal.
    pub or_propose: bool,
    /// The places where the cited appends were found, for the proposal that the commit may be kept
    /// as.
    pub support: Option<Box<Support>>,
}

impl Commit {
    pub fn new(changes: Vec<Change>, message: String) -> Result<Self> {
        Self::of(changes, Vec::new(), message, None)
    }

    /// Checks a commit that may also promote lines, or be a manager's act. It may change a page
    /// that it promotes, but not move or delete it.
    pub fn of(
        changes: Vec<Change>,
        promotions: Vec<PromotionChange>,
        message: String,
        act: Option<Act>,
    ) -> Result<Self> {
        if changes.is_empty() && promotions.is_empty() {
            return Err(Refusal::invalid("the commit has no changes"));
        }
        limits::check("the commit", changes.len(), limits::COMMIT_CHANGES, "changes")?;
        limits::check("the commit", promotions.len(), limits::COMMIT_CHANGES, "promotions")?;
        let promoted: BTreeSet<_> = promotions.iter().map(|change| &change.path).collect();
        if promoted.len() < promotions.len() {
            return Err(Refusal::invalid("the commit promotes or demotes one page twice"));
        }
        changes.iter().try_for_each(Change::check)?;
        let bytes = changes.iter().map(|change| change.path.as_str().len() + change.kind.bytes());
        limits::check("the commit", bytes.sum(), limits::COMMIT_BYTES, "bytes")?;
        let groups = group(changes)?;
        let message = commit_message(message)?;
        Ok(Self { groups, promotions, message, act, or_propose: false, support: None })
    }

    pub(super) fn changes(&self) -> impl Iterator<Item = &Change> {
        self.groups.iter().flat_map(Group::changes)
    }

    /// Returns each page that the commit changes or promotes, and the place that each move goes to.
    pub(super) fn pages(&self) -> impl Iterator<Item = &Path> {
        let changed = self.groups.iter().flat_map(|Group { first, .. }| {
            let to = if let Kind::Move { to, .. } = &first.kind { Some(to) } else { None };
            std::iter::once(&first.path).chain(to)
        });
        changed.chain(self.promotions.iter().map(|change| &change.path))
    }

    /// Returns the changes to each page that has an edit, and no change but edits and appends.
    pub fn edited_pages(&self) -> Vec<(Path, Vec<Kind>)> {
        let is_edit = |change: &Change| matches!(change.kind, Kind::Edit { .. });
        let groups = self.groups.iter().filter(|group| group.first.kind.is_partial());
        let kinds = |group: &Group| group.changes().map(|change| change.kind.clone()).collect();
        let edited = groups.filter(|group| group.changes().any(is_edit));
        edited.map(|group| (group.first.path.clone(), kinds(group))).collect()
    }

    pub(super) fn action(&self) -> &'static str {
        if let Some(act) = self.act {
            return act.as_str();
        }
        match &self.groups[..] {
            [] if self.promotions.iter().all(|change| change.line.is_none()) => "demote",
            [] => "promote",
            [only] if only.rest.is_empty() => only.first.kind.how().kind().as_str(),
            _ => "commit",
        }
    }
}

/// Checks a record's message. Empty text means that there is none.
pub fn commit_message(text: String) -> Result<Option<Text>> {
    limits::check("the message", text.len(), limits::MESSAGE_BYTES, "bytes")?;
    secret::check("the message", &text)?;
    Ok((!text.is_empty()).then(|| Arc::new(text)))
}

/// Groups changes by page, in the order in which the pages are first named.
fn group(changes: Vec<Change>) -> Result<Vec<Group>> {
    let twice = |path: &Path| {
        Refusal::invalid(format!("the commit names {path} twice"))
            .with_hint("only edits and appends can follow another change, and no move or delete")
            .with_path(path)
    };
    let mut groups: Vec<Group> = Vec::with_capacity(changes.len());
    let mut named: BTreeMap<Path, usize> = BTreeMap::new();
    for change in changes {
        if let Some(&at) = named.get(&change.path) {
            let stays = !matches!(groups[at].first.kind, Kind::Move { .. } | Kind::Delete);
            if !(stays && change.kind.is_partial()) {
                return Err(twice(&change.path));
            }
            groups[at].rest.push(change);
            continue;
        }
        if let Kind::Move { to, .. } = &change.kind
            && named.insert(to.clone(), groups.len()).is_some()
        {
            return Err(twice(to));
        }
        named.insert(change.path.clone(), groups.len());
        groups.push(Group { first: change, rest: Vec::new() });
    }
    Ok(groups)
}
