//! The views of proposals. A review is laid out so that what the proposal would lose is the first
//! thing seen.

use askama::Template;
use memhold_core::Result;
use memhold_engine::proposal::{
    Check, Evidence, ReviewedPage, Summary, list_proposals, may_review, review_proposal,
};
use memhold_engine::read::{Cursor, Paging, View};
use memhold_engine::source::list_turns;
use memhold_model::markdown::{cut, one_line};
use memhold_model::{Path, ProposalState, Revision};

use crate::console::render::html::{self, Lines, When, Who};
use crate::console::visit::frame::{Fields, Hidden, Screen};
use crate::console::visit::sign_in::Visitor;
use crate::wire;

const PROPOSALS: u32 = 50;
/// Showing a quote in its place means reading a chunk of its source, so only this many are.
const PLACED_QUOTES: usize = 20;
const CONTEXT_BYTES: usize = 240;

struct Brief {
    id: Revision,
    state: ProposalState,
    tone: &'static str,
    who: Option<Who>,
    when: When,
    reason: String,
    /// The headline is left empty if the reason is the same text.
    headline: String,
    pages: String,
    support: String,
    failed_checks: usize,
}

impl Brief {
    fn of(summary: &Summary, reason_bytes: usize) -> Self {
        let (header, filing) = (&summary.proposal.header, &summary.proposal.filing);
        let reason = summary.reason.as_ref();
        Self {
            id: header.revision,
            state: summary.state,
            tone: match summary.state {
                ProposalState::Open => "info",
                ProposalState::Accepted => "good",
                ProposalState::Stale => "warn",
                _ => "",
            },
            who: header.actor.as_ref().map(html::actor),
            when: html::when(header.time),
            reason: reason.map_or("(erased)".into(), |it| one_line(it, reason_bytes)),
            headline: if header.has_message { summary.headline.clone() } else { String::new() },
            pages: match &summary.paths[..] {
                [only] => only.to_string(),
                paths => html::counted(paths.len(), "page"),
            },
            support: match filing.supporting {
                0 => "no evidence".into(),
                count => format!("{count} of {}", html::counted(filing.examined, "session")),
            },
            failed_checks: summary.failed_checks,
        }
    }
}

#[derive(Template)]
#[template(path = "proposals.html")]
struct List {
    proposals: Vec<Brief>,
    all: bool,
    more: Option<String>,
}

pub fn list(view: &View, _: &Visitor, fields: &Fields) -> Result<Screen> {
    let all = !fields.text("all").is_empty();
    let part = list_proposals(view, &fields.folder()?, all, &fields.paging(PROPOSALS), wire::size)?;
    let proposals = part.items.iter().map(|summary| Brief::of(summary, 240)).collect();
    let more = fields.more("/proposals", &part.next_cursor);
    Screen::new("Proposals", List { proposals, all, more })
}

struct Quote {
    /// The source's name and the URL of the quote's place there, if the visitor may read it.
    source: Option<(String, String)>,
    /// The kinds of turn that hold the quote, which say whose words it is.
    kinds: Vec<String>,
    before: String,
    text: String,
    after: String,
}

impl Quote {
    fn of(view: &View, evidence: Evidence, is_placed: bool) -> Self {
        let Evidence { citation, source_name, quote } = evidence;
        let text = quote.map_or("(erased)".into(), |quote| one_line(&quote, usize::MAX));
        let paging = Paging { limit: 1, cursor: Cursor::of(&[&citation.turn]) };
        let mut turn = String::new();
        if is_placed
            && let Ok(part) = list_turns(view, &citation.source.to_string(), &paging, wire::size)
            && let Some(found) = part.items.last()
        {
            turn = one_line(&found.turn.text, usize::MAX);
        }
        let (before, after) = turn.split_once(&text).unwrap_or_default();
        let skipped = cut(before, before.len().saturating_sub(CONTEXT_BYTES)).len();
        let shown_after = cut(after, CONTEXT_BYTES);
        let cursor = citation.turn.saturating_sub(3);
        let url = html::url("/transcript", &[("id", &citation.source), ("cursor", &cursor)]);
        let ellipsis = |is_cut| if is_cut { "…" } else { "" };
        Self {
            source: source_name.map(|name| (name, format!("{url}#turn-{}", citation.turn))),
            kinds: [citation.kind].iter().chain(&citation.also).map(ToString::to_string).collect(),
            before: format!("{}{}", ellipsis(skipped > 0), &before[skipped..]),
            after: format!("{shown_after}{}", ellipsis(after.len() > CONTEXT_BYTES)),
            text,
        }
    }
}

struct Page {
    path: Path,
    url: String,
    action: String,
    is_merged: bool,
    lines: Lines,
}

impl Page {
    fn of(page: ReviewedPage) -> Self {
        Self {
            url: html::place(&page.path),
            path: page.path,
            action: format!("{}{}", page.action, html::text(page.to.map(|to| format!(" to {to}")))),
            is_merged: page.is_merged,
            lines: match page.diff.as_str() {
                "" => Lines::default().with("gone", page.removed).with("new", page.added),
                diff => Lines::of_diff(diff),
            },
        }
    }
}

#[derive(Template)]
#[template(path = "proposal.html")]
struct Review {
    brief: Brief,
    /// Who closed it and what they said, or why it is stale.
    closing: Option<(Option<Who>, String)>,
    may_accept: bool,
    may_close: bool,
    is_as_filed: bool,
    removed: usize,
    added: usize,
    /// The first of the facts that would be lost, and how many there are.
    lost: (Vec<String>, usize),
    /// The first of the new facts that have no support, and how many there are.
    unsupported: (Vec<String>, usize),
    pages: Vec<Page>,
    quotes: Vec<Quote>,
    checks: Vec<Check>,
    digest: String,
    more: Option<String>,
    hidden: Hidden,
}

pub fn review(view: &View, visitor: &Visitor, fields: &Fields) -> Result<Screen> {
    let id = fields.required("id")?;
    let (summary, review) =
        review_proposal(view, id, &fields.paging(0).cursor, wire::size, wire::size)?;
    let facts =
        |facts: Vec<(_, String)>| facts.into_iter().take(200).map(|(_, text)| text).collect();
    let closed = summary.ending.as_ref().map(|(ending, said)| {
        (ending.header.actor.as_ref().map(html::actor), html::text(said.as_ref()))
    });
    let may_review = may_review(view, &summary.proposal)?;
    let author = summary.proposal.header.actor.as_ref();
    let is_author = author.is_some_and(|actor| actor.agent == *visitor.agent());
    let quotes = review.evidence.into_iter().enumerate();
    let page = Review {
        brief: Brief::of(&summary, usize::MAX),
        may_accept: may_review && summary.state == ProposalState::Open,
        may_close: closed.is_none()
            && summary.state != ProposalState::Purged
            && (may_review || is_author),
        is_as_filed: review.is_as_filed,
        closing: closed.or(summary.why_stale.map(|why| (None, why))),
        removed: review.pages.iter().map(|page| page.removed.len()).sum(),
        added: review.pages.iter().map(|page| page.added.len()).sum(),
        lost: (facts(review.lost), review.lost_count),
        unsupported: (facts(review.unsupported), review.unsupported_count),
        pages: review.pages.into_iter().map(Page::of).collect(),
        quotes: quotes.map(|(at, quote)| Quote::of(view, quote, at < PLACED_QUOTES)).collect(),
        checks: review.checks,
        digest: review.digest,
        more: fields.more("/proposal", &review.next_cursor),
        hidden: visitor.hidden(),
    };
    Screen::new(format!("Proposal {id}"), page)
}
