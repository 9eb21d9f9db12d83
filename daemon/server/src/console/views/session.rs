//! The views of sessions: a list that can be searched, and what one session or one agent wrote.

use askama::Template;
use memhold_core::Result;
use memhold_engine::read::{Filter, View, VisibleEvent, list_sessions, list_writes};
use memhold_engine::source::{ListedSource, list_transcripts};
use memhold_model::{Refusal, Session};

use super::{Title, agent};
use crate::console::render::events::{Events, Row};
use crate::console::render::html::{self, Link};
use crate::console::visit::fields::{Fields, Pager};
use crate::console::visit::frame::Screen;
use crate::console::visit::sign_in::Visitor;
use crate::wire;

const SESSIONS: u32 = 50;
const WRITES: u32 = 50;

#[derive(Template)]
#[template(path = "sessions.html")]
struct Sessions {
    /// Each session, the agent that acted in it last, and what that did.
    sessions: Vec<(Link, String, Row)>,
    is_in_stretches: bool,
    pager: Pager,
}

impl Sessions {
    fn of(view: &View, fields: &Fields) -> Result<Self> {
        let (text, agent) = (fields.text("q").trim(), fields.agent("agent")?);
        let found = list_sessions(view, text, agent.as_ref(), &fields.paging(SESSIONS))?;
        let session = |(label, last): &(Session, VisibleEvent)| {
            // The event may be another's, such as the one that broke this session's lease.
            let actors = last.actor().into_iter().chain(last.entry.event.author().cloned());
            let own =
                actors.filter(|it| it.session.as_ref() == Some(label)).map(|it| it.agent).next();
            let own = own.or(last.entry.event.lease().map(|lease| lease.agent.clone()));
            let url = html::url(
                "/session",
                &[("agent", &html::text(agent.as_ref())), ("session", label)],
            );
            Ok((html::link(label, url), html::text(own), Row::of(view, last)?))
        };
        Ok(Self {
            sessions: found.part.items.iter().map(session).collect::<Result<_>>()?,
            is_in_stretches: found.is_in_stretches,
            pager: fields.pager(&found.part.next_cursor),
        })
    }
}

pub fn list(view: &View, _: &Visitor, fields: &Fields) -> Result<Screen> {
    Screen::new("Sessions", agent::title(view, fields)?)?
        .and(fields.filter("Find").text("Part of the label", "q", "").text("Agent", "agent", ""))?
        .and_asked(Sessions::of(view, fields))
}

pub fn filter(view: &View, fields: &Fields) -> Result<Filter> {
    let (agent, session) = (fields.agent("agent")?, fields.session(view)?);
    if agent.is_none() && session.is_none() {
        return Err(Refusal::invalid("no session is named").with_hint("pick one under Agents"));
    }
    Ok(Filter { agent, session, ..Filter::default() })
}

/// Makes the top of the views of one session, or of all of an agent's.
pub fn title(view: &View, filter: &Filter, route: &str) -> Result<Title> {
    let (agent, session) = (html::text(filter.agent.as_ref()), html::text(filter.session.as_ref()));
    let title = match (&filter.agent, &filter.session) {
        (_, None) => Title::new(&agent).under("Every session of", None),
        (None, _) => Title::new(&session).under("Sessions", "/sessions".to_owned()),
        _ => Title::new(&session)
            .under(format!("Sessions of {agent}"), html::url("/sessions", &[("agent", &agent)])),
    };
    let tabs =
        [("Writes", "/session"), ("Undo", "/undo"), ("All events", "/log")].map(|(name, to)| {
            (name, html::url(to, &[("agent", &agent), ("session", &session)]), to == route)
        });
    Ok(Title { tabs: if view.is_manager()? { tabs.into() } else { Vec::new() }, ..title })
}

#[derive(Template)]
#[template(path = "session.html")]
struct Writes {
    /// An agent's whole past has no transcripts of its own.
    transcripts: Option<Vec<ListedSource>>,
    events: Events,
    pager: Pager,
}

pub fn show(view: &View, _: &Visitor, fields: &Fields) -> Result<Screen> {
    let filter = filter(view, fields)?;
    let part = list_writes(view, &filter, &fields.paging(WRITES), wire::size)?;
    let transcripts = filter.session.as_ref().map(|it| list_transcripts(view, it.as_str()));
    Screen::new("Session", title(view, &filter, "/session")?)?.and(Writes {
        transcripts: transcripts.transpose()?,
        events: Events::of(view, &part.items)?,
        pager: fields.pager(&part.next_cursor),
    })
}
