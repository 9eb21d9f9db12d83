//! The review of one proposal. It is laid out so that what the proposal would lose is the first thing seen.

use std::collections::HashSet;

use askama::Template;
use memhold_core::Result;
use memhold_engine::proposal::{
    Check, Evidence, ReviewedPage, Summary, may_review, review_proposal, summarize,
};
use memhold_engine::read::{Cursor, Paging, View};
use memhold_engine::source::list_turns;
use memhold_model::facts::Fact;
use memhold_model::markdown::{cut, one_line};
use memhold_model::{Path, ProposalState, ProposedAction, Refusal, Revision};

use super::page::Present;
use super::proposal::{self, Brief};
use crate::console::render::html::{self, Link, Who};
use crate::console::render::lines::Lines;
use crate::console::visit::fields::{Fields, Pager};
use crate::console::visit::frame::{Hidden, Screen};
use crate::console::visit::sign_in::Visitor;
use crate::wire;

/// Showing a quote in its place means reading a chunk of its source, so only this many are.
const PLACED_QUOTES: usize = 20;
const CONTEXT_BYTES: usize = 240;
const FACTS_AT_FIRST: usize = 200;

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
        let source_name = source_name.filter(|_| quote.is_some());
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

#[derive(Template)]
#[template(path = "reviewed_page.html")]
pub struct Page {
    path: Link,
    action: String,
    is_merged: bool,
    lines: Lines,
    /// The URL of the review without this page, if another would remain.
    without: Option<String>,
}

/// The paths that remain of a proposal without those in the field `without`, which has one to a line. It is
/// empty for the whole proposal, and for one that is closed.
pub fn part(view: &View, id: Revision, fields: &Fields) -> Result<Vec<Path>> {
    if !fields.has("without") {
        return Ok(Vec::new());
    }
    let without =
        fields.text("without").lines().map(Path::parse_page).collect::<Result<HashSet<_>>>()?;
    let Summary { mut paths, ending: None, .. } = summarize(view, id)? else {
        return Ok(Vec::new());
    };
    paths.retain(|path| !without.contains(path));
    if paths.is_empty() {
        Err(Refusal::invalid("no page of the proposal is left"))
    } else {
        Ok(paths)
    }
}

impl Page {
    pub fn of(view: &View, page: ReviewedPage, lines: Lines) -> Result<Self> {
        let url = match page.base.and_then(|base| view.page(&page.path, Some(base)).ok()) {
            Some(then) => Present::of(view, &then.page)?.map(|now| html::place(&now.path)),
            None => html::known_place(view, &page.path)?,
        };
        Ok(Self {
            path: html::link(&page.path, url),
            action: format!("{}{}", page.action, html::text(page.to.map(|to| format!(" to {to}")))),
            is_merged: page.is_merged,
            without: None,
            lines: match page.diff.as_str() {
                "" => lines.with("gone", page.removed).with("new", page.added),
                diff => lines.with_diff(diff),
            },
        })
    }
}

#[derive(Template)]
#[template(path = "proposal.html")]
struct Review<'a> {
    brief: Brief,
    /// Who closed it and what they said, or why it is stale.
    closing: Option<(Option<Who>, String)>,
    may_accept: bool,
    may_close: bool,
    /// Who can decide it, if the visitor cannot.
    reviewers: Option<&'static str>,
    is_as_filed: bool,
    leaves_unclaimed: bool,
    removed: usize,
    added: usize,
    /// The first of the facts that would be lost, and how many there are.
    lost: (Vec<String>, usize),
    /// The first of the new facts that have no support, and how many there are.
    unsupported: (Vec<String>, usize),
    /// Each value that gives way to one in a quote, with that one.
    corrected: Vec<(String, String)>,
    /// The paths whose changes were or would be rejected, and the URL of the review that has them.
    left_out: Vec<String>,
    whole: Option<String>,
    pages: Vec<Page>,
    quotes: Vec<Quote>,
    checks: Vec<Check>,
    digest: String,
    /// How many others wait in the visitor's queue, and the URLs of those before and after this one.
    others: usize,
    neighbours: [Option<String>; 2],
    queue: String,
    fields: &'a Fields,
    note: String,
    pager: Pager,
    hidden: Hidden,
}

impl Review<'_> {
    /// Counts the facts that are not listed, as a link to more of them.
    fn rest(&self, (listed, count): &(Vec<String>, usize)) -> Link {
        html::link(format!("and {} more", count - listed.len()), self.fields.whole())
    }
}

pub fn show(view: &View, visitor: &Visitor, fields: &Fields) -> Result<Screen> {
    let id = fields.required("id")?;
    let (summary, mut review) = review_proposal(
        view,
        id,
        &part(view, id, fields)?,
        &fields.paging(0).cursor,
        wire::size,
        wire::size,
    )?;
    // A part that is stale comes as the whole was filed.
    let is_left_out = |path: &Path| fields.text("without").lines().any(|it| it == path.as_str());
    review.pages.retain(|page| summary.ending.is_some() || !is_left_out(&page.path));
    let most = if fields.has("whole") { usize::MAX } else { FACTS_AT_FIRST };
    let facts = |facts: Vec<Fact>| facts.into_iter().take(most).map(|it| it.text).collect();
    let (corrected, lost): (Vec<_>, _) =
        review.lost.into_iter().partition(|it| it.replaced_by.is_some());
    let mut others = proposal::wanted(fields)?.to_review(view)?;
    others.retain(|other| *other != id);
    let (earlier, later) = others.split_at(others.partition_point(|other| *other < id));
    let neighbours = [earlier.last(), later.first()];
    let closed = summary.ending.as_ref().map(|(ending, said)| {
        (ending.header.actor.as_ref().map(html::actor), html::text(said.as_ref()))
    });
    let may_review = may_review(view, &summary.proposal)?;
    let author = summary.proposal.header.actor.as_ref();
    let is_author = author.is_some_and(|actor| actor.agent == *visitor.agent());
    let quotes = review.evidence.into_iter().enumerate();
    let removed = review.pages.iter().map(|page| page.removed.len()).sum();
    let added = review.pages.iter().map(|page| page.added.len()).sum();
    let is_change = |page: &ReviewedPage| page.action != ProposedAction::Keep;
    let changed: HashSet<_> =
        review.pages.iter().filter(|it| is_change(it)).map(|it| it.path.clone()).collect();
    let is_new = |page: &ReviewedPage| page.action == ProposedAction::Create;
    let leaves_unclaimed =
        summary.proposal.filing.leaves_unclaimed && review.pages.iter().any(is_new);
    let can_part = may_review && closed.is_none() && changed.len() > 1;
    let pages = review.pages.into_iter().map(|page| {
        let paths = [&page.path].into_iter().chain(&page.to).map(Path::as_str);
        let mut paths = Vec::from_iter(fields.text("without").lines().chain(paths));
        paths.sort();
        let without = fields.with(&[("without", &paths.join("\n")), ("cursor", &"")]);
        let without = (can_part && is_change(&page)).then_some(without);
        Ok(Page { without, ..Page::of(view, page, fields.lines())? })
    });
    let page = Review {
        brief: Brief::of(&summary, usize::MAX),
        may_accept: may_review && summary.state == ProposalState::Open,
        may_close: closed.is_none()
            && summary.state != ProposalState::Purged
            && (may_review || is_author),
        reviewers: match summary.proposal.filing.needs_manager {
            _ if may_review || closed.is_some() => None,
            true => Some("a manager of all its pages"),
            false => Some("a manager of all its pages, or the owner of them all"),
        },
        leaves_unclaimed,
        is_as_filed: review.is_as_filed,
        closing: closed.or(summary.why_stale.map(|why| (None, why))),
        removed,
        added,
        lost: (facts(lost), review.lost_count - review.corrected_count),
        corrected: corrected
            .into_iter()
            .filter_map(|it| Some((it.text, it.replaced_by?)))
            .collect(),
        left_out: summary.left_out.iter().map(ToString::to_string).collect(),
        whole: fields.has("without").then(|| fields.with(&[("without", &""), ("cursor", &"")])),
        unsupported: (facts(review.unsupported), review.unsupported_count),
        pages: pages.collect::<Result<_>>()?,
        quotes: quotes.map(|(at, quote)| Quote::of(view, quote, at < PLACED_QUOTES)).collect(),
        checks: review.checks,
        digest: review.digest,
        others: others.len(),
        neighbours: neighbours.map(|id| id.map(|id| proposal::url(fields, Some(*id)))),
        queue: proposal::url(fields, None),
        fields,
        note: visitor.typed("message").unwrap_or_default(),
        pager: fields.pager(&review.next_cursor),
        hidden: visitor.hidden(),
    };
    Screen::new(format!("Proposal {id}"), page)
}
