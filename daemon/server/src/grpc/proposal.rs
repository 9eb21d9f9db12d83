//! `ProposalService`.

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
use tonic::Request;

use super::call::{Envelope, Reply, answer};
use super::{Api, commit};
use crate::wire::{self, ToWire};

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
        self.engine.view(caller)?.off_thread(find).await
    }

    /// For the answer to a change. That has been made, so a failure to read it back is no refusal.
    async fn summary(&self, caller: &Caller, id: Revision) -> Option<v1::Proposal> {
        let read =
            async { self.engine.view(caller)?.off_thread(move |view| summarize(view, id)).await };
        Some(read.await.map_or_else(
            |_| v1::Proposal { id: id.0, ..Default::default() },
            |summary| summary.to_wire(),
        ))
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
                line: (!line.line.is_empty()).then(|| promoted_line(&line.line)).transpose()?,
                base: line.base_revision.map(|base| Base::Revision(Revision(base))),
                vouched: None,
                owner_only: false,
            })
        })?;
        let checks = request.checks.iter().map(|check| {
            limits::check(
                "a check",
                check.name.len() + check.output.len(),
                limits::CHECK_BYTES,
                "bytes",
            )?;
            Ok((
                check.passed,
                Arc::new(format!(
                    "{}\n{}",
                    one_line(&secret::mask(&check.name), 200),
                    secret::mask(&check.output)
                )),
            ))
        });
        let checks = checks.collect::<Result<_>>()?;

        // A change that cites a source is its own evidence.
        let cited = request.changes.iter().filter_map(commit::quote_in);
        let quotes: Vec<_> = request
            .evidence
            .into_iter()
            .map(|quote| Quote { source: quote.source, text: quote.text })
            .chain(cited)
            .collect();
        let paths: Vec<_> = changes
            .iter()
            .map(|change| change.path.clone())
            .chain(lines.iter().map(|line| line.path.clone()))
            .collect();
        let examined: Vec<_> = request.examined_sources.into_iter().map(Revision).collect();
        let support = self.support(caller, quotes, examined, paths).await?;
        Ok(Propose {
            commit: Commit::of(changes, lines, request.reason, None)?,
            support,
            checks,
            only_new: request.only_new,
            accepts: request.accept,
        })
    }
}

#[tonic::async_trait]
impl ProposalService for Api {
    async fn propose(&self, request: Request<v1::ProposeRequest>) -> Reply<v1::ProposeResponse> {
        answer(request, async |caller, mut request| {
            let envelope = Envelope::new(request.request_id.take(), "Propose", &request)?;
            let (edits, command) = match self.read_proposal(&caller, request).await {
                Ok(propose) => (
                    Edits::of(&self.engine, &caller, &propose.commit),
                    Command::Proposal(ProposalCommand::Propose(propose)),
                ),
                Err(why) => (None, super::call::logged("propose", why)?),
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
        request: Request<v1::ListProposalsRequest>,
    ) -> Reply<v1::ListProposalsResponse> {
        self.read(request, |view, query| {
            let folder = Path::parse_folder(&query.folder)?;
            let part = list_proposals(
                view,
                &folder,
                query.all,
                &wire::paging(query.limit, query.cursor),
                wire::size,
            )?;
            Ok(v1::ListProposalsResponse {
                proposals: wire::all(&part.items),
                next_cursor: part.next_cursor.to_string(),
            })
        })
        .await
    }

    async fn get_proposal(
        &self,
        request: Request<v1::GetProposalRequest>,
    ) -> Reply<v1::GetProposalResponse> {
        self.read(request, |view, query| {
            let (proposal, found) = review_proposal(
                view,
                Revision(query.id),
                &query.cursor.into(),
                wire::size,
                wire::size,
            )?;
            Ok(v1::GetProposalResponse { proposal: Some(proposal.to_wire()), ..found.to_wire() })
        })
        .await
    }

    async fn list_decisions(
        &self,
        request: Request<v1::ListDecisionsRequest>,
    ) -> Reply<v1::ListDecisionsResponse> {
        self.read(request, |view, query| {
            let found = list_decisions(view, query.since.map(Revision))?;
            Ok(v1::ListDecisionsResponse { decisions: Some(found.to_wire()) })
        })
        .await
    }

    async fn accept_proposal(
        &self,
        request: Request<v1::AcceptProposalRequest>,
    ) -> Reply<v1::AcceptProposalResponse> {
        answer(request, async |caller, mut request| {
            let (id, wait) = (request.request_id.take(), request.wait.take());
            let Envelope { id, age, wait, .. } =
                Envelope::new(id, "AcceptProposal", &request)?.waiting(wait)?;
            commit_message(request.message.clone())?;
            let accept = Accept {
                id: Revision(request.id),
                shown: (!request.shown.is_empty()).then_some(request.shown),
                fences: wire::read_bulk(&request.fences, |held| {
                    let path = (!held.path.is_empty()).then(|| Path::parse_page(&held.path));
                    Ok((path.transpose()?, Fence(held.fence)))
                })?,
                message: request.message,
                wait,
            };
            accept.run(&self.engine, caller.clone(), id, age).await?;
            Ok(v1::AcceptProposalResponse {
                proposal: self.summary(&caller, Revision(request.id)).await,
            })
        })
        .await
    }

    async fn reject_proposal(
        &self,
        request: Request<v1::RejectProposalRequest>,
    ) -> Reply<v1::RejectProposalResponse> {
        answer(request, async |caller, mut request| {
            let envelope = Envelope::new(request.request_id.take(), "RejectProposal", &request)?;
            let (id, message) = (Revision(request.id), commit_message(request.message)?);
            self.run(
                caller.clone(),
                envelope,
                Command::Proposal(ProposalCommand::End { id, is_stale: false, message }),
            )
            .await?;
            Ok(v1::RejectProposalResponse { proposal: self.summary(&caller, id).await })
        })
        .await
    }
}
