//! The queue of proposals. Its filter goes along into each review, so that the next one is from the same
//! list.

use askama::Template;
use memhold_core::Result;
use memhold_engine::proposal::{Summary, Wanted, may_review};
use memhold_engine::read::View;
use memhold_model::markdown::one_line;
use memhold_model::{ProposalState, Revision};

use super::Title;
use crate::console::render::html::{self, When, Who};
use crate::console::visit::fields::{Fields, Pager};
use crate::console::visit::frame::Screen;
use crate::console::visit::sign_in::Visitor;
use crate::wire;

pub const PROPOSALS: u32 = 50;

pub fn wanted(fields: &Fields) -> Result<Wanted> {
    Ok(Wanted { folder: fields.folder()?, author: fields.agent("author")?, all: fields.has("all") })
}

/// Returns the URL of one proposal's review, or of the queue, under the request's filter.
pub fn url(fields: &Fields, id: Option<Revision>) -> String {
    let (route, id) = (if id.is_some() { "/proposal" } else { "/proposals" }, html::text(id));
    html::url(
        route,
        &[("id", &id), ("path", &fields.text("path")), ("author", &fields.text("author"))],
    )
}

pub struct Brief {
    pub id: Revision,
    pub state: ProposalState,
    pub tone: &'static str,
    pub who: Option<Who>,
    pub when: When,
    pub reason: String,
    /// The headline is left empty if the reason is the same text.
    pub headline: String,
    pub pages: String,
    pub support: String,
    pub failed_checks: usize,
}

impl Brief {
    pub fn of(summary: &Summary, reason_bytes: usize) -> Self {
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
struct List<'a> {
    /// Each proposal, the URL of its review, and whether the visitor may decide it.
    proposals: Vec<(Brief, String, bool)>,
    /// How many of all that match the visitor may decide, and the URL of the first.
    to_review: Option<(usize, String)>,
    fields: &'a Fields,
    pager: Pager,
}

impl<'a> List<'a> {
    fn of(view: &View, fields: &'a Fields) -> Result<Self> {
        let wanted = wanted(fields)?;
        let part = wanted.list(view, &fields.paging(PROPOSALS), wire::size)?;
        let row = |summary: &Summary| {
            let may_decide = summary.ending.is_none() && may_review(view, &summary.proposal)?;
            Ok((Brief::of(summary, 240), url(fields, Some(summary.proposal.id())), may_decide))
        };
        let waiting = wanted.to_review(view)?;
        Ok(Self {
            proposals: part.items.iter().map(row).collect::<Result<_>>()?,
            to_review: waiting.first().map(|first| (waiting.len(), url(fields, Some(*first)))),
            fields,
            pager: fields.pager(&part.next_cursor),
        })
    }
}

pub fn list(view: &View, _: &Visitor, fields: &Fields) -> Result<Screen> {
    let tab = |name, all: &str| {
        (name, fields.with(&[("all", &all), ("cursor", &"")]), fields.has("all") != all.is_empty())
    };
    let title =
        Title { tabs: vec![tab("Waiting", ""), tab("All", "1")], ..Title::new("Proposals") };
    let inputs = fields.filter("Filter").keep("all").text("In the folder", "path", "");
    Screen::new("Proposals", title)?
        .and(inputs.text("By the agent", "author", ""))?
        .and_asked(List::of(view, fields))
}
