//! Proposing changes, and reviewing them.

use std::time::{Duration, SystemTime};

use memhold_model::facts::FactKind;
use memhold_model::turn::TurnKind;
use memhold_model::{Fence, ProposalState, ProposedAction, Reason, Refusal, Revision};
use memhold_proto::v1::{self, proposal_service_client::ProposalServiceClient};
use serde::Serialize;

use crate::listing::Part;
use crate::retry::call;
use crate::{Change, Client, Listing, Result, wire};

/// What to propose.
#[derive(Clone, Debug)]
pub struct NewProposal(v1::ProposeRequest, Option<String>);

impl NewProposal {
    pub fn new(reason: impl Into<String>) -> Self {
        Self(v1::ProposeRequest { reason: reason.into(), ..Default::default() }, None)
    }

    /// Its base may be a revision that the page has since moved on from.
    pub fn change(mut self, change: Change) -> Self {
        self.0.changes.push(change.0);
        self
    }

    /// With a `base`, only for that version of the page.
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

    /// For a manager: accepts it in the same commit.
    pub fn accept(mut self, accept: bool) -> Self {
        self.0.accept = accept;
        self
    }

    /// Uses this id in place of a random one, so that even another process can retry it.
    pub fn request_id(self, id: impl Into<String>) -> Self {
        Self(self.0, Some(id.into()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Proposal {
    pub id: u64,
    /// `None` for one that a later daemon knows and this library does not.
    pub state: Option<ProposalState>,
    pub agent: String,
    pub session: Option<String>,
    #[serde(serialize_with = "wire::as_rfc3339")]
    pub time: SystemTime,
    /// Its author's words. A kept change that came with none has its headline here.
    pub reason: String,
    /// Its first change on one line, for people.
    pub headline: String,
    /// For a change that was kept as a proposal, why it was refused.
    pub refused: Option<Reason>,
    /// The first 20.
    pub paths: Vec<String>,
    pub path_count: u32,
    /// How many sessions its quotes come from, of how many its author looked at.
    pub supporting_sessions: u32,
    pub examined_sessions: u32,
    pub failed_checks: u32,
    /// It promotes, or came of a lost lease, so no owner can accept it.
    pub needs_manager: bool,
    pub reviewer: Option<String>,
    /// The commit that closed it.
    pub revision: Option<Revision>,
    /// What its reviewer said, or why it is stale.
    pub message: Option<String>,
}

impl Proposal {
    fn read(proposal: v1::Proposal) -> Self {
        Self {
            id: proposal.id,
            state: ProposalState::from_wire(proposal.state),
            agent: proposal.agent,
            session: wire::text(proposal.session),
            time: wire::read_time(proposal.time),
            reason: proposal.reason,
            headline: proposal.headline,
            refused: Reason::from_word(&proposal.refused),
            paths: proposal.paths,
            path_count: proposal.path_count,
            supporting_sessions: proposal.supporting_sessions,
            examined_sessions: proposal.examined_sessions,
            failed_checks: proposal.failed_checks,
            needs_manager: proposal.needs_manager,
            reviewer: wire::text(proposal.reviewer),
            revision: wire::number(proposal.revision, Revision),
            message: wire::text(proposal.message),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Filed {
    #[serde(flatten)]
    pub proposal: Proposal,
    /// It had been filed before, and this is that one.
    pub duplicate: bool,
}

/// What a proposal would do or, once it is accepted, what it did, as the daemon works it out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Review {
    #[serde(flatten)]
    pub proposal: Proposal,
    pub pages: Vec<ProposedPage>,
    /// The first 2,000 that are in the pages before, and nowhere in them afterwards.
    pub lost: Vec<Fact>,
    pub lost_count: u32,
    /// The first 2,000 that are in the pages afterwards, and neither in them before nor in a quote.
    pub unsupported: Vec<Fact>,
    pub unsupported_count: u32,
    pub evidence: Vec<Evidence>,
    pub checks: Vec<Check>,
    /// See [`AcceptOptions::shown`].
    pub digest: String,
    /// The pages show what was asked, and not what was or would be applied.
    pub as_filed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ProposedPage {
    pub path: String,
    pub action: Option<ProposedAction>,
    pub to: Option<String>,
    pub base: Option<Revision>,
    /// The page has changed since the proposal was filed.
    pub merged: bool,
    /// Every line that goes and that comes, but for empty ones.
    pub removed: Vec<String>,
    pub added: Vec<String>,
    /// Empty if more than 256 KiB changes.
    pub diff: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Fact {
    pub kind: Option<FactKind>,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Evidence {
    pub source: u64,
    /// If the caller may read it.
    pub source_name: Option<String>,
    pub turn: u64,
    /// Whose words they are.
    pub kind: Option<TurnKind>,
    /// Who else in the source said the same words.
    pub also_in: Vec<TurnKind>,
    /// `None` if the source was purged.
    pub quote: Option<String>,
}

/// The result of a check that the author ran.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Check {
    pub name: String,
    pub passed: bool,
    pub output: String,
}

#[derive(Clone, Debug, Default)]
pub struct AcceptOptions(v1::AcceptProposalRequest, Duration);

impl AcceptOptions {
    /// Only if it still does just what the review with this digest showed.
    pub fn shown(self, digest: impl Into<String>) -> Self {
        Self(v1::AcceptProposalRequest { shown: digest.into(), ..self.0 }, self.1)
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
        Ok(Filed {
            proposal: Proposal::read(wire::required(reply.proposal)?),
            duplicate: reply.duplicate,
        })
    }

    /// Those with a path in the folder that nobody has closed, oldest first.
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
        Listing::start(self, request, async |client, request, cursor| {
            let reply = call!(client, read ProposalServiceClient::list_proposals(v1::ListProposalsRequest { cursor, ..request }))?;
            Part::read(reply.proposals, Proposal::read, reply.next_cursor, 0)
        })
        .await
    }

    pub async fn review(&self, id: u64) -> Result<Review> {
        let mut whole = call!(self, read ProposalServiceClient::get_proposal(v1::GetProposalRequest { id, cursor: String::new() }))?;
        while !whole.next_cursor.is_empty() {
            let request = v1::GetProposalRequest { id, cursor: whole.next_cursor };
            let mut part = call!(self, read ProposalServiceClient::get_proposal(request))?;
            if part.digest != whole.digest {
                return Err(Refusal::new(
                    Reason::Conflict,
                    "its pages changed while it was being read",
                )
                .with_hint("show it again"));
            }
            whole.pages.append(&mut part.pages);
            whole.next_cursor = part.next_cursor;
        }
        let facts = |facts: Vec<v1::Fact>| {
            facts
                .into_iter()
                .map(|fact| Fact { kind: FactKind::from_wire(fact.kind), text: fact.text })
                .collect()
        };
        let pages = whole.pages.into_iter().map(|page| ProposedPage {
            path: page.path,
            action: ProposedAction::from_wire(page.action),
            to: wire::text(page.to),
            base: wire::number(page.base_revision, Revision),
            merged: page.merged,
            removed: page.removed,
            added: page.added,
            diff: page.diff,
        });
        let evidence = whole.evidence.into_iter().map(|found| Evidence {
            source: found.source,
            source_name: wire::text(found.source_name),
            turn: found.turn,
            kind: TurnKind::from_wire(found.kind),
            also_in: found.also_in.into_iter().filter_map(TurnKind::from_wire).collect(),
            quote: wire::text(found.quote),
        });
        let checks = whole.checks.into_iter().map(|v1::Check { name, passed, output }| Check {
            name,
            passed,
            output,
        });
        Ok(Review {
            proposal: Proposal::read(wire::required(whole.proposal)?),
            pages: pages.collect(),
            lost: facts(whole.lost),
            lost_count: whole.lost_count,
            unsupported: facts(whole.unsupported),
            unsupported_count: whole.unsupported_count,
            evidence: evidence.collect(),
            checks: checks.collect(),
            digest: whole.digest,
            as_filed: whole.as_filed,
        })
    }

    /// For a manager, or the owner of all its pages. One that turns out stale is a conflict.
    pub async fn accept(
        &self,
        id: u64,
        AcceptOptions(request, wait): AcceptOptions,
    ) -> Result<Proposal> {
        let mut request = v1::AcceptProposalRequest { id, ..request };
        let inherited = self
            .inherited
            .iter()
            .map(|(path, fence)| v1::HeldFence { path: path.to_string(), fence: fence.0 });
        // First, so that one that the caller gives for the same page wins.
        request.fences.splice(..0, inherited);
        wire::required(
            call!(self, write ProposalServiceClient::accept_proposal(request), None, wait)?
                .proposal,
        )
        .map(Proposal::read)
    }

    /// For whoever could accept it. For its author, this withdraws it. The message may be empty.
    pub async fn reject(&self, id: u64, message: &str) -> Result<Proposal> {
        let request =
            v1::RejectProposalRequest { id, message: message.to_owned(), request_id: None };
        wire::required(call!(self, write ProposalServiceClient::reject_proposal(request))?.proposal)
            .map(Proposal::read)
    }
}
