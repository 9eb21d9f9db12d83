//! Accepting and rejecting proposals, one at a time or several together.

use std::time::Duration;

use askama::Template;
use memhold_core::Result;
use memhold_core::rules::{Command, ProposalCommand, commit_message};
use memhold_engine::proposal::{Accept, may_review, review_proposal, summarize};
use memhold_engine::read::{Cursor, View};
use memhold_model::{Path, ProposalState, Refusal, Revision, limits};

use super::write::{release, requires_lease, take_leases};
use crate::console::render::html;
use crate::console::render::lines::Lines;
use crate::console::views::proposal::{self, Brief, PROPOSALS};
use crate::console::views::{Title, manages, review};
use crate::console::visit::Done;
use crate::console::visit::fields::Fields;
use crate::console::visit::form::Posted;
use crate::console::visit::frame::{Hidden, Screen};
use crate::console::visit::sign_in::Visitor;
use crate::wire;

/// A proposal that changes more than this is not decided among others.
const BYTES_AMONG_OTHERS: usize = 32 << 10;

/// Returns the pages at which the visitor needs a lease to accept a proposal. A manager needs none.
fn paths_to_lease(view: &View, id: Revision) -> Result<Vec<Path>> {
    let (summary, mut paths) = (summarize(view, id)?, Vec::new());
    if summary.state == ProposalState::Open && may_review(view, &summary.proposal)? {
        for path in summary.paths {
            if !manages(view, &path)? && requires_lease(view, &path) == Ok(true) {
                paths.push(path);
            }
        }
    }
    Ok(paths)
}

/// Decides one proposal as the form says, and returns the words for that.
async fn decide(form: &Posted, id: Revision, shown: &str) -> Result<String> {
    let Visitor { engine, visit, .. } = &form.visitor;
    let message = commit_message(form.message())?;
    if form.fields.text("decision") != "accept" {
        form.submit(Command::Proposal(ProposalCommand::End { id, is_stale: false, message }))
            .await?;
        return Ok(format!("Proposal {id} is rejected."));
    }
    // If the visitor may not see the proposal, the accept itself is refused, and that is logged.
    let paths =
        form.visitor.read(move |view, _| paths_to_lease(view, id)).await.unwrap_or_default();
    let fields = form.fields.clone();
    let only = form.visitor.read(move |view, _| review::part(view, id, &fields)).await?;
    let is_part = !only.is_empty();
    let paths = paths.into_iter().filter(|path| !is_part || only.contains(path)).collect();
    let leases = take_leases(form, paths).await?;
    let fences = leases.iter().map(|(path, fence)| (Some(path.clone()), *fence)).collect();
    let (shown, message) = (Some(shown.to_owned()), form.message());
    let accept = Accept { id, only, shown, fences, message, wait: Duration::ZERO };
    let revision = accept.run(engine, visit.caller.clone(), None, Duration::ZERO).await;
    release(form, leases).await;
    let part = if is_part { " in part" } else { "" };
    Ok(format!("Proposal {id} is accepted{part}, as revision {}.", revision?))
}

/// Decides a proposal, and goes on to the next one in the queue. After the last, it stays.
pub async fn one(form: Posted) -> Result<Done> {
    let id = form.fields.required("id")?;
    let news = decide(&form, id, form.fields.text("shown")).await?;
    let waiting = form.read(|view, _, fields| proposal::wanted(fields)?.to_review(view)).await;
    // The decision stands, even if the queue cannot be read now.
    let waiting = waiting.unwrap_or_default();
    let next = waiting.iter().find(|next| **next > id).or(waiting.first());
    Ok(Done { next: next.map(|next| proposal::url(&form.fields, Some(*next))), ..news.into() })
}

/// Returns the ids of the fields that are named `p` and an id, in order, with their values.
fn ticked(fields: &Fields) -> Result<Vec<(Revision, &str)>> {
    let ticked = fields
        .values
        .iter()
        .filter_map(|(name, value)| Some((name.strip_prefix('p')?.parse().ok()?, value.as_str())));
    let mut ticked = Vec::from_iter(ticked);
    ticked.sort();
    limits::check("the form", ticked.len(), PROPOSALS as usize, "proposals")?;
    Ok(ticked)
}

struct Ticked {
    brief: Brief,
    url: String,
    /// Its pages, how many facts it loses and its digest, or why it is left out.
    review: Result<(Vec<review::Page>, usize, String), &'static str>,
}

#[derive(Template)]
#[template(path = "several.html")]
struct Several {
    proposals: Vec<Ticked>,
    count: usize,
    note: String,
    hidden: Hidden,
}

pub fn preview_several(view: &View, visitor: &Visitor, fields: &Fields) -> Result<Screen> {
    let mut proposals = Vec::new();
    for (id, _) in ticked(fields)? {
        let (summary, review) =
            review_proposal(view, id, &[], &Cursor::default(), wire::size, wire::size)?;
        let bytes: usize = review.pages.iter().map(wire::size).sum();
        let review = if summary.ending.is_some() || !may_review(view, &summary.proposal)? {
            Err("It is not waiting for you, so it is left out.")
        } else if summary.state == ProposalState::Stale {
            Err("It is stale, so it is left out. You can reject it in its own review.")
        } else if bytes > BYTES_AMONG_OTHERS || !review.next_cursor.is_empty() {
            Err("It is too large to show among others, so it is left out.")
        } else {
            let page = |page| review::Page::of(view, page, Lines::new(None));
            let pages = review.pages.into_iter().map(page).collect::<Result<_>>()?;
            Ok((pages, review.lost_count - review.corrected_count, review.digest))
        };
        let url = proposal::url(fields, Some(id));
        proposals.push(Ticked { brief: Brief::of(&summary, 240), url, review });
    }
    let queue = proposal::url(fields, None);
    Screen::new("Decide several", Title::new("Decide several").under("Proposals", queue.clone()))?
        .and(Several {
            count: proposals.iter().filter(|it| it.review.is_ok()).count(),
            proposals,
            note: visitor.typed("message").unwrap_or_default(),
            hidden: visitor.hidden().back_to(queue),
        })
}

/// Each proposal is decided by itself, so one that is refused does not hold up the others.
pub async fn several(form: Posted) -> Result<Done> {
    let (mut decided, mut refused) = (0, Vec::<(Revision, Refusal)>::new());
    for (id, shown) in ticked(&form.fields)? {
        match decide(&form, id, shown).await {
            Ok(_) => decided += 1,
            Err(why) => refused.push((id, why)),
        }
    }
    if let Some((_, why)) = refused.first().filter(|_| decided == 0) {
        return Err(why.clone());
    }
    let act = if form.fields.text("decision") == "accept" { "accepted" } else { "rejected" };
    let mut text = format!("{} {act}.", html::counted(decided, "proposal"));
    for (id, why) in &refused {
        text += &format!(" Proposal {id} was not {act}, because {}.", why.message);
    }
    Ok(Done { is_partial: !refused.is_empty(), ..text.into() })
}
