//! `ProposalService` files proposals, shows them for review, and accepts or rejects them.
//!
//! Quotes and the output of checks have their secrets masked here, before they reach the log.

use std::sync::Arc;

use memhold_core::Result;
use memhold_core::events::{Event, ProposalEvent};
use memhold_core::rules::{
    Caller, Command, Commit, Hashed, PromotionChange, ProposalCommand, Propose, Support,
    commit_message, promoted_line,
};
use memhold_engine::Edits;
use memhold_engine::proposal::{
    Accept, list_decisions, list_proposals, review_proposal, summarize,
};
use memhold_engine::read::View;
use memhold_engine::source::{Quote, find_support};
use memhold_model::markdown::one_line;
use memhold_model::{Base, Fence, Path, Refusal, Revision, limits, secret};
use memhold_proto::v1;
use memhold_proto::v1::proposal_service_server::ProposalService;

use super::call::{Call, Envelope, Reply, answer, logged};
use super::{Api, commit};
use crate::wire::{self, ToWire};

/// Returns whether a check passed, and its name and output as the one text that is stored.
fn read_check(v1::Check { name, passed, output }: &v1::Check) -> Result<(bool, Arc<String>)> {
    limits::check("a check", name.len() + output.len(), limits::CHECK_BYTES, "bytes")?;
    let text = format!("{}\n{}", one_line(&secret::mask(name), 200), secret::mask(output));
    Ok((*passed, Arc::new(text)))
}

/// An empty path would name the root, and so turn a part that a script has failed to fill in into the whole.
fn read_part(only: &[String]) -> Result<Vec<Path>> {
    wire::read_bulk(only, |path| match path.trim() {
        "" => Err(Refusal::invalid("a path of the part is empty")),
        _ => Path::parse(path),
    })
}

impl Api {
    /// Finds the quotes in their sources. `pages` are those that they are meant to support.
    pub async fn support(
        &self,
        caller: &Caller,
        quotes: Vec<Quote>,
        examined: Vec<Revision>,
        pages: Vec<Path>,
    ) -> Result<Support> {
        let find = move |view: &View| {
            let found = find_support(view, &quotes, &examined, &pages)?;
            let texts = quotes.iter().map(|quote| Arc::new(secret::mask(&quote.text)));
            let evidence = found.citations.into_iter().zip(texts).collect();
            Ok(Support { evidence, supporting: found.supporting, examined: found.examined })
        };
        self.engine.read(caller, find).await
    }

    /// Reads a proposal back for the answer to a change. The change has been made by then, so a
    /// failure to read it is no refusal.
    async fn summary(&self, caller: &Caller, id: Revision) -> Option<v1::Proposal> {
        Some(match self.engine.read(caller, move |view| summarize(view, id)).await {
            Ok(summary) => summary.to_wire(),
            Err(_) => v1::Proposal { id: id.0, ..Default::default() },
        })
    }

    async fn read_proposal(
        &self,
        caller: &Caller,
        mut request: v1::ProposeRequest,
    ) -> Result<Propose> {
        if request.reason.trim().is_empty() {
            return Err(Refusal::invalid("a proposal needs a reason"));
        }
        limits::check("the proposal", request.changes.len(), limits::COMMIT_CHANGES, "changes")?;
        limits::check("the proposal", request.checks.len(), limits::CHECKS, "checks")?;
        let changes =
            request.changes.iter_mut().map(|change| commit::read_change(change, Hashed::from));
        let mut changes: Vec<_> = changes.collect::<Result<_>>()?;
        self.cite(caller, &request.changes, &mut changes).await?;
        let lines = wire::read_bulk(&request.lines, |line| {
            Ok(PromotionChange {
                path: Path::parse_page(&line.path)?,
                line: wire::optional(&line.line, promoted_line)?,
                base: line.base_revision.map(|base| Base::Revision(Revision(base))),
                vouched: None,
                owner_only: false,
            })
        })?;
        let checks = request.checks.iter().map(read_check).collect::<Result<_>>()?;

        // A change that cites a source is its own evidence.
        let cited = request.changes.iter().filter_map(commit::quote_in);
        let quote = |v1::Quote { source, text }| Quote { source, text };
        let quotes = request.evidence.into_iter().map(quote).chain(cited).collect();
        let changed = changes.iter().map(|change| &change.path);
        let paths = changed.chain(lines.iter().map(|line| &line.path)).cloned().collect();
        let examined = request.examined_sources.into_iter().map(Revision).collect();
        let support = self.support(caller, quotes, examined, paths).await?;
        let commit = Commit::of(changes, lines, request.reason, None)?;
        let v1::ProposeRequest { only_new, accept: accepts, leave_unclaimed, .. } = request;
        Ok(Propose {
            commit,
            support,
            checks,
            only_new,
            accepts,
            leaves_unclaimed: leave_unclaimed,
        })
    }
}

#[tonic::async_trait]
impl ProposalService for Api {
    async fn propose(&self, call: Call<v1::ProposeRequest>) -> Reply<v1::ProposeResponse> {
        answer(call, async |caller, mut request| {
            let envelope = Envelope::new(request.request_id.take(), "Propose", &request)?;
            let (edits, command) = match self.read_proposal(&caller, request).await {
                Ok(propose) => (
                    Edits::of(&self.engine, &caller, &propose.commit),
                    Command::Proposal(ProposalCommand::Propose(propose)),
                ),
                Err(why) => (None, logged("propose", why)?),
            };
            let record =
                commit::explained(self.submit(caller.clone(), envelope, command)?, edits).await?;
            let earlier = record.events.iter().find_map(|event| match event {
                Event::Proposal(ProposalEvent::Refiled(id)) => Some(*id),
                _ => None,
            });
            let proposal = self.summary(&caller, earlier.unwrap_or(record.header.revision)).await;
            Ok(v1::ProposeResponse { proposal, duplicate: earlier.is_some() })
        })
        .await
    }

    async fn list_proposals(
        &self,
        call: Call<v1::ListProposalsRequest>,
    ) -> Reply<v1::ListProposalsResponse> {
        self.read(call, |view, query| {
            let folder = Path::parse_folder(&query.folder)?;
            let paging = wire::paging(query.limit, query.cursor);
            let part = list_proposals(view, &folder, query.all, &paging, wire::size)?;
            let (proposals, next_cursor) = wire::list(part);
            Ok(v1::ListProposalsResponse { proposals, next_cursor })
        })
        .await
    }

    async fn get_proposal(
        &self,
        call: Call<v1::GetProposalRequest>,
    ) -> Reply<v1::GetProposalResponse> {
        self.read(call, |view, query| {
            let (only, cursor) = (read_part(&query.only)?, query.cursor.into());
            let (proposal, found) =
                review_proposal(view, Revision(query.id), &only, &cursor, wire::size, wire::size)?;
            Ok(v1::GetProposalResponse { proposal: Some(proposal.to_wire()), ..found.to_wire() })
        })
        .await
    }

    async fn list_decisions(
        &self,
        call: Call<v1::ListDecisionsRequest>,
    ) -> Reply<v1::ListDecisionsResponse> {
        self.read(call, |view, query| {
            let found = list_decisions(view, query.since.map(Revision))?;
            Ok(v1::ListDecisionsResponse { decisions: Some(found.to_wire()) })
        })
        .await
    }

    async fn accept_proposal(
        &self,
        call: Call<v1::AcceptProposalRequest>,
    ) -> Reply<v1::AcceptProposalResponse> {
        answer(call, async |caller, mut request| {
            let (id, wait) = (request.request_id.take(), request.wait.take());
            let Envelope { id, age, wait, .. } =
                Envelope::new(id, "AcceptProposal", &request)?.waiting(wait)?;
            commit_message(request.message.clone())?;
            let accept = Accept {
                id: Revision(request.id),
                only: read_part(&request.only)?,
                shown: (!request.shown.is_empty()).then_some(request.shown),
                fences: wire::read_bulk(&request.fences, |held| {
                    Ok((wire::optional(&held.path, Path::parse_page)?, Fence(held.fence)))
                })?,
                message: request.message,
                wait,
            };
            accept.run(&self.engine, caller.clone(), id, age).await?;
            let proposal = self.summary(&caller, Revision(request.id)).await;
            Ok(v1::AcceptProposalResponse { proposal })
        })
        .await
    }

    async fn reject_proposal(
        &self,
        call: Call<v1::RejectProposalRequest>,
    ) -> Reply<v1::RejectProposalResponse> {
        answer(call, async |caller, mut request| {
            let envelope = Envelope::new(request.request_id.take(), "RejectProposal", &request)?;
            let id = Revision(request.id);
            let message = commit_message(request.message)?;
            let command = ProposalCommand::End { id, is_stale: false, message };
            self.run(caller.clone(), envelope, Command::Proposal(command)).await?;
            Ok(v1::RejectProposalResponse { proposal: self.summary(&caller, id).await })
        })
        .await
    }
}
