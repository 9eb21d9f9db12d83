//! The calls that propose changes and review them. A review that comes in parts is returned whole,
//! and only if all its parts show the same changes.

use std::time::Duration;

use memhold_model::{Fence, Reason, Refusal, Revision};
use memhold_proto::v1::{self, proposal_service_client::ProposalServiceClient};

use crate::listing::list;
use crate::retry::call;
use crate::{Change, Client, Filed, Listing, Proposal, Result, Review, wire};

/// What to propose.
#[derive(Clone, Debug)]
pub struct NewProposal(v1::ProposeRequest, Option<String>);

impl NewProposal {
    pub fn new(reason: impl Into<String>) -> Self {
        Self(v1::ProposeRequest { reason: reason.into(), ..Default::default() }, None)
    }

    /// Adds a change. Its base may be a revision that the page has since moved on from.
    pub fn change(mut self, change: Change) -> Self {
        self.0.changes.push(change.0);
        self
    }

    /// Proposes a line for the brief. With a `base`, the line is only for that version of the page.
    pub fn promote(
        mut self,
        path: impl Into<String>,
        line: impl Into<String>,
        base: impl Into<Option<Revision>>,
    ) -> Self {
        self.0.lines.push(v1::ProposedLine {
            path: path.into(),
            line: line.into(),
            base_revision: base.into().map(|base| base.0),
        });
        self
    }

    pub fn demote(self, path: impl Into<String>) -> Self {
        self.promote(path, "", None)
    }

    /// Words from the source with this id or name, which the daemon looks for.
    pub fn quote(mut self, source: impl Into<String>, text: impl Into<String>) -> Self {
        self.0.evidence.push(v1::Quote { source: source.into(), text: text.into() });
        self
    }

    /// The sources that were looked at, whether or not they are quoted.
    pub fn examined(mut self, sources: impl IntoIterator<Item = u64>) -> Self {
        self.0.examined_sources.extend(sources);
        self
    }

    /// Attaches the result of a check.
    pub fn check(
        mut self,
        name: impl Into<String>,
        passed: bool,
        output: impl Into<String>,
    ) -> Self {
        self.0.checks.push(v1::Check { name: name.into(), passed, output: output.into() });
        self
    }

    /// Does not file again what the caller has had accepted or rejected.
    pub fn only_new(mut self, only_new: bool) -> Self {
        self.0.only_new = only_new;
        self
    }

    /// Accepts the proposal in the commit that files it. That needs `manage`.
    pub fn accept(mut self, accept: bool) -> Self {
        self.0.accept = accept;
        self
    }

    /// Keeps whoever accepts it from becoming the owner of its new pages. They go to their folder's owner,
    /// or else to the first agent that changes them.
    pub fn leave_unclaimed(mut self, leave_unclaimed: bool) -> Self {
        self.0.leave_unclaimed = leave_unclaimed;
        self
    }

    /// Uses this id in place of a random one, so that even another process can retry it.
    pub fn request_id(self, id: impl Into<String>) -> Self {
        Self(self.0, Some(id.into()))
    }
}

#[derive(Clone, Debug, Default)]
pub struct AcceptOptions(v1::AcceptProposalRequest, Duration);

impl AcceptOptions {
    /// Accepts only if the proposal still does just what the review with this digest showed.
    pub fn shown(self, digest: impl Into<String>) -> Self {
        Self(v1::AcceptProposalRequest { shown: digest.into(), ..self.0 }, self.1)
    }

    /// Accepts only the changes to this page or folder, and to any other that is named so. The rest is
    /// rejected.
    pub fn only(mut self, path: impl Into<String>) -> Self {
        self.0.only.push(path.into());
        self
    }

    /// Presents the fence of one of the caller's own leases.
    pub fn fence(mut self, fence: Fence) -> Self {
        self.0.fences.push(v1::HeldFence { path: String::new(), fence: fence.0 });
        self
    }

    pub fn message(self, message: impl Into<String>) -> Self {
        Self(v1::AcceptProposalRequest { message: message.into(), ..self.0 }, self.1)
    }

    /// Waits this long for a lease that is in the way.
    pub fn wait(self, wait: Duration) -> Self {
        Self(v1::AcceptProposalRequest { wait: wire::duration(wait), ..self.0 }, wait)
    }
}

impl Client {
    pub async fn propose(&self, NewProposal(mut request, id): NewProposal) -> Result<Filed> {
        if request.accept {
            self.present_inherited(&mut request.changes);
        }
        let reply = call!(self, write ProposalServiceClient::propose(request), id.as_deref(), Duration::ZERO)?;
        wire::required(reply.proposal.as_ref())?;
        Ok(reply.into())
    }

    /// Lists the proposals with a path in the folder that nobody has closed, oldest first.
    pub async fn proposals(&self, folder: &str) -> Result<Listing<Proposal>> {
        self.list_proposals(folder, false).await
    }

    /// [`Self::proposals`], with the closed ones.
    pub async fn all_proposals(&self, folder: &str) -> Result<Listing<Proposal>> {
        self.list_proposals(folder, true).await
    }

    async fn list_proposals(&self, folder: &str, all: bool) -> Result<Listing<Proposal>> {
        let request =
            v1::ListProposalsRequest { folder: folder.to_owned(), all, ..Default::default() };
        list!(self, ProposalServiceClient::list_proposals(request).proposals)
    }

    pub async fn review(&self, id: u64) -> Result<Review> {
        self.review_part(id, &[]).await
    }

    /// Shows what an open proposal's changes to these pages or folders would do and lose by themselves.
    pub async fn review_part(&self, id: u64, only: &[String]) -> Result<Review> {
        let request = v1::GetProposalRequest { id, cursor: String::new(), only: only.to_vec() };
        let mut whole = call!(self, read ProposalServiceClient::get_proposal(request))?;
        while !whole.next_cursor.is_empty() {
            let request =
                v1::GetProposalRequest { id, cursor: whole.next_cursor, only: only.to_vec() };
            let mut part = call!(self, read ProposalServiceClient::get_proposal(request))?;
            if part.digest != whole.digest {
                let message = "its pages changed while it was being read";
                return Err(Refusal::new(Reason::Conflict, message).with_hint("show it again"));
            }
            whole.pages.append(&mut part.pages);
            whole.next_cursor = part.next_cursor;
        }
        wire::required(whole.proposal.as_ref())?;
        Ok(whole.into())
    }

    /// Applies a proposal. A manager may, and so may the owner of all its pages. A proposal that
    /// turns out stale is a conflict.
    pub async fn accept(
        &self,
        id: u64,
        AcceptOptions(request, wait): AcceptOptions,
    ) -> Result<Proposal> {
        let mut request = v1::AcceptProposalRequest { id, ..request };
        // The inherited fences go first, so that one given for the same page wins.
        request.fences.splice(..0, self.inherited_fences());
        let reply = call!(self, write ProposalServiceClient::accept_proposal(request), None, wait)?;
        wire::record(reply.proposal)
    }

    /// Closes a proposal without applying it. Whoever could accept it may, and its author withdraws
    /// it this way. The message may be empty.
    pub async fn reject(&self, id: u64, message: &str) -> Result<Proposal> {
        let request =
            v1::RejectProposalRequest { id, message: message.to_owned(), request_id: None };
        wire::record(call!(self, write ProposalServiceClient::reject_proposal(request))?.proposal)
    }
}
