//! `ProposalService`.

use std::sync::Arc;

use memhold_core::access::Caller;
use memhold_core::change::{self, Commit, Hashed};
use memhold_core::proposal::{self, ProposalEvent, Propose, Support};
use memhold_core::record::Event;
use memhold_core::{Command, Result, promotion};
use memhold_engine::proposal::{Accept, Decisions, Review, Summary};
use memhold_engine::read::{Edits, Quote, View};
use memhold_model::facts::Fact;
use memhold_model::markdown::one_line;
use memhold_model::{Base, Fence, Path, Refusal, Revision, limits, secret};
use memhold_proto::v1::{self, proposal_service_server::ProposalService};
use tonic::Request;

use super::call::{Envelope, Reply, answer};
use super::{Api, commit, wire};

const LISTED_PATHS: usize = 20;

fn summary(summary: Summary) -> v1::Proposal {
    let Summary {
        proposal,
        paths,
        state,
        why_stale,
        reason,
        headline,
        refused,
        ending,
        failed_checks,
    } = summary;
    let (header, filing, (ending, said)) = (proposal.header, proposal.filing, ending.unzip());
    v1::Proposal {
        id: header.revision.0,
        state: state.to_wire(),
        agent: wire::text(header.actor.as_ref().map(|actor| &actor.agent)),
        session: wire::text(header.actor.and_then(|actor| actor.session)),
        time: wire::time(header.time),
        reason: wire::text(reason),
        paths: paths.iter().take(LISTED_PATHS).map(ToString::to_string).collect(),
        path_count: paths.len() as u32,
        supporting_sessions: filing.supporting,
        examined_sessions: filing.examined,
        failed_checks: failed_checks as u32,
        needs_manager: filing.needs_manager,
        revision: ending.as_ref().map_or(0, |ending| ending.header.revision.0),
        reviewer: wire::text(
            ending.and_then(|ending| ending.header.actor).map(|actor| actor.agent),
        ),
        message: why_stale.unwrap_or_else(|| wire::text(said.flatten())),
        headline,
        refused: wire::text(refused),
    }
}

pub fn decisions(decisions: Decisions) -> v1::Decisions {
    let text = decisions.describe(usize::MAX, Decisions::TEXT_BYTES);
    let items = decisions.items.into_iter().map(|decision| v1::Decision {
        proposal: decision.proposal.0,
        state: decision.state.to_wire(),
        path: wire::text(decision.path),
        reviewer: wire::text(decision.header.actor.map(|actor| actor.agent)),
        revision: decision.header.revision.0,
        time: wire::time(decision.header.time),
        message: wire::text(decision.message),
    });
    v1::Decisions {
        items: items.collect(),
        more: decisions.has_more,
        text,
        reached: decisions.reached.0,
    }
}

fn review(review: Review) -> v1::GetProposalResponse {
    let facts = |facts: Vec<Fact>| {
        facts.into_iter().map(|(kind, text)| v1::Fact { kind: kind.to_wire(), text }).collect()
    };
    let pages = review.pages.into_iter().map(|page| v1::ProposedPage {
        path: page.path.to_string(),
        action: page.action.to_wire(),
        to: wire::text(page.to),
        base_revision: page.base.unwrap_or_default().0,
        merged: page.is_merged,
        removed: page.removed,
        added: page.added,
        diff: page.diff,
    });
    let evidence = review.evidence.into_iter().map(|found| v1::Evidence {
        source: found.citation.source.0,
        source_name: found.source_name.unwrap_or_default(),
        turn: found.citation.turn,
        kind: found.citation.kind.to_wire(),
        also_in: found.citation.also.iter().map(|kind| kind.to_wire()).collect(),
        quote: wire::text(found.quote),
    });
    let checks = review.checks.into_iter().map(|check| v1::Check {
        name: check.name,
        passed: check.passed,
        output: check.output,
    });
    v1::GetProposalResponse {
        proposal: None,
        pages: pages.collect(),
        digest: review.digest,
        lost: facts(review.lost),
        lost_count: review.lost_count as u32,
        unsupported: facts(review.unsupported),
        unsupported_count: review.unsupported_count as u32,
        evidence: evidence.collect(),
        checks: checks.collect(),
        next_cursor: review.next_cursor,
        as_filed: review.is_as_filed,
    }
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
            let found = view.support(&quotes, &examined, &pages)?;
            let texts = quotes.iter().map(|quote| Arc::new(secret::mask(&quote.text)));
            let evidence = found.citations.into_iter().zip(texts).collect();
            Ok(Support { evidence, supporting: found.supporting, examined: found.examined })
        };
        self.engine.view(caller)?.off_thread(find).await
    }

    /// For the answer to a change. That has been made, so a failure to read it back is no refusal.
    async fn summary(&self, caller: &Caller, id: Revision) -> Option<v1::Proposal> {
        let read =
            async { self.engine.view(caller)?.off_thread(move |view| view.summary(id)).await };
        Some(read.await.map_or_else(|_| v1::Proposal { id: id.0, ..Default::default() }, summary))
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
            Ok(promotion::Change {
                path: Path::parse_page(&line.path)?,
                line: (!line.line.is_empty()).then(|| promotion::line(&line.line)).transpose()?,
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
                    Command::Proposal(proposal::Command::Propose(propose)),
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
            let part =
                view.proposals(&folder, query.all, &wire::paging(query.limit, query.cursor))?;
            Ok(v1::ListProposalsResponse {
                proposals: part.items.into_iter().map(summary).collect(),
                next_cursor: part.next_cursor,
            })
        })
        .await
    }

    async fn get_proposal(
        &self,
        request: Request<v1::GetProposalRequest>,
    ) -> Reply<v1::GetProposalResponse> {
        self.read(request, |view, query| {
            let (proposal, found) = view.review(Revision(query.id), &query.cursor)?;
            Ok(v1::GetProposalResponse { proposal: Some(summary(proposal)), ..review(found) })
        })
        .await
    }

    async fn list_decisions(
        &self,
        request: Request<v1::ListDecisionsRequest>,
    ) -> Reply<v1::ListDecisionsResponse> {
        self.read(request, |view, query| {
            let found = view.decisions(query.since.map(Revision))?;
            Ok(v1::ListDecisionsResponse { decisions: Some(decisions(found)) })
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
            change::message(request.message.clone())?;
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
            let (id, message) = (Revision(request.id), change::message(request.message)?);
            self.run(
                caller.clone(),
                envelope,
                Command::Proposal(proposal::Command::End { id, is_stale: false, message }),
            )
            .await?;
            Ok(v1::RejectProposalResponse { proposal: self.summary(&caller, id).await })
        })
        .await
    }
}
