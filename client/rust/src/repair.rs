//! The calls that deal with what should not have been written: tracing who read it, undoing it and
//! purging it.

use memhold_model::{Revision, UndoAction};
use memhold_proto::record::read::non_empty;
use memhold_proto::v1::purge_request::Target;
use memhold_proto::v1::{self, repair_service_client::RepairServiceClient};
use serde::Serialize;

use crate::listing::list;
use crate::retry::call;
use crate::{Client, Listing, Moment, Result, Trace, wire};

/// What to undo: the page changes and promotions that match every part that is given. It must name
/// an agent, a session, a commit or a start.
#[derive(Clone, Debug, Default)]
pub struct Undo(v1::UndoSelection);

impl Undo {
    /// Selects the changes at this page, or in this folder.
    pub fn path(self, path: impl Into<String>) -> Self {
        Self(v1::UndoSelection { path: path.into(), ..self.0 })
    }

    pub fn agent(self, agent: impl Into<String>) -> Self {
        Self(v1::UndoSelection { agent: agent.into(), ..self.0 })
    }

    /// If several agents used the label, the agent is needed too.
    pub fn session(self, session: impl Into<String>) -> Self {
        Self(v1::UndoSelection { session: session.into(), ..self.0 })
    }

    /// Selects the changes in any of these commits.
    pub fn commits(self, commits: impl IntoIterator<Item = Revision>) -> Self {
        let commits = commits.into_iter().map(|commit| commit.0).collect();
        Self(v1::UndoSelection { commits, ..self.0 })
    }

    /// Selects the changes after this revision, or from this time on.
    pub fn since(self, since: impl Into<Option<Moment>>) -> Self {
        Self(v1::UndoSelection { since: since.into().and_then(Moment::to_wire), ..self.0 })
    }

    /// Selects the changes up to and including this revision or time.
    pub fn until(self, until: impl Into<Option<Moment>>) -> Self {
        Self(v1::UndoSelection { until: until.into().and_then(Moment::to_wire), ..self.0 })
    }

    /// Does only what the preview with this revision showed: a page that has changed since is skipped.
    pub fn pin(self, revision: impl Into<Option<Revision>>) -> Self {
        Self(v1::UndoSelection { pin: revision.into().map(|pin| pin.0), ..self.0 })
    }
}

/// What an undo does, or cannot do, to one page. A very long list of lines is cut short of its count.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct UndoStep {
    pub path: String,
    /// `None` for one that a later daemon knows and this library does not.
    pub action: Option<UndoAction>,
    /// Where a page moves back to.
    pub to: Option<String>,
    pub removed: Vec<String>,
    pub removed_count: u32,
    pub restored: Vec<String>,
    pub restored_count: u32,
    /// What cannot be undone, and the lines that stay because of it.
    pub conflict: Option<String>,
    pub conflict_lines: Vec<String>,
    /// The commit that applied it.
    pub revision: Option<Revision>,
}

#[doc(hidden)]
impl From<v1::UndoStep> for UndoStep {
    fn from(step: v1::UndoStep) -> Self {
        let removed = step.removed.unwrap_or_default();
        let restored = step.restored.unwrap_or_default();
        Self {
            path: step.path,
            action: UndoAction::from_wire(step.action),
            to: non_empty(step.to),
            removed: removed.listed,
            removed_count: removed.count,
            restored: restored.listed,
            restored_count: restored.count,
            conflict: non_empty(step.conflict),
            conflict_lines: step.conflict_lines.unwrap_or_default().listed,
            revision: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Purged {
    pub path: String,
    pub revision: Revision,
    /// Whether a page is at the path, whose present text was kept.
    pub kept: bool,
}

impl Client {
    /// Says who read a version, and what they wrote afterwards. It needs `manage`.
    pub async fn trace(&self, path: &str, at: impl Into<Option<Revision>>) -> Result<Trace> {
        let request = v1::TraceRequest { path: path.to_owned(), at: at.into().map(|at| at.0) };
        let reply = call!(self, read RepairServiceClient::trace(request))?;
        wire::required(reply.page.as_ref())?;
        Ok(reply.into())
    }

    /// Lists what an undo would do. It needs `manage`. The list's revision is the one to
    /// [pin](Undo::pin).
    pub async fn preview_undo(&self, undo: Undo) -> Result<Listing<UndoStep>> {
        let request = v1::PreviewUndoRequest { selection: Some(undo.0), cursor: String::new() };
        list!(self, RepairServiceClient::preview_undo(request).steps, pin)
    }

    /// Undoes the selected changes, and keeps others' later ones. It needs `manage`. A large undo
    /// is several commits, and `on_step` hears of each step once it is certain. After an error,
    /// running it again finishes it.
    pub async fn apply_undo(
        &self,
        undo: Undo,
        message: &str,
        mut on_step: impl FnMut(UndoStep),
    ) -> Result<()> {
        let mut request = v1::ApplyUndoRequest {
            selection: Some(undo.0),
            message: message.to_owned(),
            ..Default::default()
        };
        loop {
            let reply = call!(self, write RepairServiceClient::apply_undo(request))?;
            for step in reply.steps.into_iter().map(UndoStep::from) {
                let is_applied = reply.revision != 0 && step.action != Some(UndoAction::Skip);
                let revision = is_applied.then_some(Revision(reply.revision));
                on_step(UndoStep { revision, ..step });
            }
            request.cursor = reply.next_cursor;
            if request.cursor.is_empty() {
                return Ok(());
            }
        }
    }

    /// Erases a source, and proposals' quotes of it. Only admin may.
    pub async fn purge_source(&self, source: u64) -> Result<Revision> {
        Ok(Revision(self.erase(Target::Source(source)).await?.revision))
    }

    /// Erases a proposal's text, and closes it. Only admin may.
    pub async fn purge_proposal(&self, proposal: u64) -> Result<Revision> {
        Ok(Revision(self.erase(Target::Proposal(proposal)).await?.revision))
    }

    /// Erases a page's past text from the data folder, and keeps its present text. Only admin may.
    pub async fn purge(&self, path: &str) -> Result<Purged> {
        let reply = self.erase(Target::Path(path.to_owned())).await?;
        Ok(Purged { path: path.to_owned(), revision: Revision(reply.revision), kept: reply.kept })
    }

    async fn erase(&self, target: Target) -> Result<v1::PurgeResponse> {
        let request = v1::PurgeRequest { target: Some(target), request_id: None };
        call!(self, write RepairServiceClient::purge(request))
    }
}
