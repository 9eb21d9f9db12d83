//! Proposals as the protocol's messages: as they are listed, as they are reviewed, and as their
//! authors hear of them.

use memhold_core::events::Header;
use memhold_core::state::Proposal;
use memhold_engine::proposal::{Decisions, Review, ReviewedPage, Summary};
use memhold_model::facts::Fact;
use memhold_proto::v1;

use super::{ToWire, all, text, time};

const LISTED_PATHS: usize = 20;

fn agent(header: &Header) -> String {
    text(header.actor.as_ref().map(|actor| &actor.agent))
}

impl ToWire for Summary {
    type Message = v1::Proposal;

    fn to_wire(&self) -> v1::Proposal {
        let Proposal { header, filing } = &self.proposal;
        let ending = self.ending.as_ref().map(|(ending, _)| &ending.header);
        let said = self.ending.as_ref().and_then(|(_, said)| said.as_ref());
        v1::Proposal {
            id: header.revision.0,
            state: self.state.to_wire(),
            agent: agent(header),
            session: text(header.actor.as_ref().and_then(|actor| actor.session.as_ref())),
            time: time(header.time),
            reason: text(self.reason.as_ref()),
            paths: self.paths.iter().take(LISTED_PATHS).map(ToString::to_string).collect(),
            path_count: self.paths.len() as u32,
            supporting_sessions: filing.supporting,
            examined_sessions: filing.examined,
            failed_checks: self.failed_checks as u32,
            needs_manager: filing.needs_manager,
            revision: ending.map_or(0, |ending| ending.revision.0),
            reviewer: ending.map(agent).unwrap_or_default(),
            message: self.why_stale.clone().unwrap_or_else(|| text(said)),
            headline: self.headline.clone(),
            refused: text(self.refused),
            leaves_unclaimed: filing.leaves_unclaimed,
            left_out: self.left_out.iter().take(LISTED_PATHS).map(ToString::to_string).collect(),
        }
    }
}

impl ToWire for Decisions {
    type Message = v1::Decisions;

    fn to_wire(&self) -> v1::Decisions {
        let items = self.items.iter().map(|decision| v1::Decision {
            proposal: decision.proposal.0,
            state: decision.state.to_wire(),
            path: text(decision.path.as_ref()),
            reviewer: agent(&decision.header),
            revision: decision.header.revision.0,
            time: time(decision.header.time),
            message: text(decision.message.as_ref()),
            partial: decision.is_partial,
        });
        let text = self.describe(usize::MAX, Self::TEXT_BYTES);
        v1::Decisions { items: items.collect(), more: self.has_more, text, reached: self.reached.0 }
    }
}

impl ToWire for ReviewedPage {
    type Message = v1::ProposedPage;

    fn to_wire(&self) -> v1::ProposedPage {
        v1::ProposedPage {
            path: self.path.to_string(),
            action: self.action.to_wire(),
            to: text(self.to.as_ref()),
            base_revision: self.base.unwrap_or_default().0,
            merged: self.is_merged,
            removed: self.removed.clone(),
            added: self.added.clone(),
            diff: self.diff.clone(),
        }
    }
}

impl ToWire for Review {
    type Message = v1::GetProposalResponse;

    fn to_wire(&self) -> v1::GetProposalResponse {
        let fact = |fact: &Fact| v1::Fact {
            kind: fact.kind.to_wire(),
            text: fact.text.clone(),
            replaced_by: text(fact.replaced_by.as_ref()),
        };
        let evidence = self.evidence.iter().map(|found| v1::Evidence {
            source: found.citation.source.0,
            source_name: text(found.source_name.as_ref()),
            turn: found.citation.turn,
            kind: found.citation.kind.to_wire(),
            also_in: found.citation.also.iter().map(|kind| kind.to_wire()).collect(),
            quote: text(found.quote.as_ref()),
        });
        let checks = self.checks.iter().map(|check| v1::Check {
            name: check.name.clone(),
            passed: check.passed,
            output: check.output.clone(),
        });
        v1::GetProposalResponse {
            proposal: None,
            pages: all(&self.pages),
            digest: self.digest.clone(),
            lost: self.lost.iter().map(fact).collect(),
            corrected_count: self.corrected_count as u32,
            lost_count: self.lost_count as u32,
            unsupported: self.unsupported.iter().map(fact).collect(),
            unsupported_count: self.unsupported_count as u32,
            evidence: evidence.collect(),
            checks: checks.collect(),
            next_cursor: self.next_cursor.to_string(),
            as_filed: self.is_as_filed,
        }
    }
}
