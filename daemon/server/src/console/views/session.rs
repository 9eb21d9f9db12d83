//! The views of one session: what it wrote, what was said in it, and the preview of its undo.

use askama::Template;
use memhold_core::Result;
use memhold_core::events::Timestamp;
use memhold_engine::read::{Filter, Moment, View};
use memhold_engine::source::{
    ListedSource, NumberedTurn, get_source, list_transcripts, list_turns,
};
use memhold_engine::undo::{Selection, Undo, UndoItem};
use memhold_model::markdown::cut;
use memhold_model::{EventKind, Path, Refusal, Revision, UndoAction};

use super::{latest_events, log};
use crate::console::render::events::Events;
use crate::console::render::html::{self, Lines};
use crate::console::visit::frame::{Fields, Hidden, Screen};
use crate::console::visit::sign_in::Visitor;
use crate::wire;

const WRITES: u32 = 50;
const TURNS: u32 = 100;
const TURN_BYTES: usize = 8000;
const STEPS: usize = 50;

fn filter(fields: &Fields) -> Result<Filter> {
    let (agent, session) = (fields.agent("agent")?, fields.session()?);
    if agent.is_none() && session.is_none() {
        return Err(Refusal::invalid("no session is named").with_hint("pick one from the log"));
    }
    Ok(Filter { agent, session, ..Filter::default() })
}

pub fn undo_of(fields: &Fields, now: Timestamp) -> Result<Undo> {
    let since = fields.get("since", |text| log::moment(text, now))?;
    let selection = Selection { filter: Filter { since, ..filter(fields)? }, commits: Vec::new() };
    Ok(Undo { selection, pin: None, cursor: fields.paging(0).cursor, size: wire::size })
}

#[derive(Template)]
#[template(path = "session_heading.html")]
struct Heading {
    agent: String,
    session: String,
    /// Each tab's name, its URL, and whether it is the one that is shown.
    tabs: [(&'static str, String, bool); 3],
}

impl Heading {
    fn of(fields: &Fields, route: &str) -> Self {
        let (agent, session) = (fields.text("agent").to_owned(), fields.text("session").to_owned());
        let tabs = [("Writes", "/session"), ("Undo", "/undo"), ("All events", "/log")];
        let tabs = tabs.map(|(name, to)| {
            (name, html::url(to, &[("agent", &agent), ("session", &session)]), to == route)
        });
        Self { agent, session, tabs }
    }
}

#[derive(Template)]
#[template(path = "session.html")]
struct Writes {
    heading: Heading,
    transcripts: Vec<ListedSource>,
    events: Events,
    more: Option<String>,
}

pub fn show(view: &View, _: &Visitor, fields: &Fields) -> Result<Screen> {
    let kinds =
        EventKind::named("page").unwrap_or_default().into_iter().chain([EventKind::Refusal]);
    let filter = Filter { kinds: kinds.collect(), ..filter(fields)? };
    let part = latest_events(view, &filter, &fields.paging(WRITES))?;
    let transcripts = match &filter.session {
        Some(session) => list_transcripts(view, session.as_str())?,
        None => Vec::new(),
    };
    let heading = Heading::of(fields, "/session");
    let more = fields.more("/session", &part.next_cursor);
    Screen::new("Session", Writes { heading, transcripts, events: Events::of(&part.items), more })
}

struct Step {
    path: Path,
    url: String,
    action: String,
    lines: Lines,
    conflict: Option<String>,
    staying: Lines,
}

impl Step {
    fn of(item: UndoItem) -> Self {
        let unlisted = |lines: &memhold_engine::undo::Lines| lines.count - lines.listed.len();
        let lines = Lines::default().and_more(unlisted(&item.removed) + unlisted(&item.restored));
        Self {
            url: html::place(&item.path),
            action: format!("{}{}", item.action, html::text(item.to.map(|to| format!(" to {to}")))),
            path: item.path,
            lines: lines.with("gone", item.removed.listed).with("new", item.restored.listed),
            conflict: item.conflict.as_deref().map(html::sentence),
            staying: Lines::default().with("same", item.conflict_lines.listed),
        }
    }
}

#[derive(Template)]
#[template(path = "undo.html")]
struct Preview {
    heading: Heading,
    /// Where the undo starts, as it was typed and as it was understood. The form sends the second,
    /// because an age would have moved on by the time that it is applied.
    since: (String, String),
    /// Whether the visitor must still say where to start, since an agent's whole past is rarely
    /// what is meant.
    needs_since: bool,
    steps: Vec<Step>,
    can_apply: bool,
    pin: Revision,
    more: Option<String>,
    hidden: Hidden,
}

pub fn undo(view: &View, visitor: &Visitor, fields: &Fields) -> Result<Screen> {
    let mut undo = undo_of(fields, view.now())?;
    let Filter { session, since, .. } = &mut undo.selection.filter;
    let needs_since = session.is_none() && since.is_none();
    let exact = match *since {
        Some(Moment::Time(time)) => html::exact_time(time),
        Some(Moment::Revision(revision)) => revision.to_string(),
        None => String::new(),
    };
    if needs_since {
        *since = Some(Moment::Revision(view.revision()));
    }
    let mut part = undo.preview(view, STEPS)?;
    // Steps that are done already come to nothing, so a part with no others is skipped.
    for _ in 0..20 {
        if part.items.is_empty() && !part.next_cursor.is_empty() {
            undo.cursor = part.next_cursor;
            part = undo.preview(view, 10 * STEPS)?;
        }
    }
    let heading = Heading::of(fields, "/undo");
    let Heading { agent, session, .. } = &heading;
    let back = html::url("/undo", &[("agent", agent), ("session", session), ("since", &exact)]);
    let preview = Preview {
        since: (fields.text("since").to_owned(), exact),
        needs_since,
        can_apply: !part.next_cursor.is_empty()
            || part.items.iter().any(|it| it.action != UndoAction::Skip),
        steps: part.items.into_iter().map(Step::of).collect(),
        pin: part.as_of,
        more: fields.more("/undo", &part.next_cursor),
        hidden: visitor.hidden().back_to(back),
        heading,
    };
    Screen::new("Undo", preview)
}

struct Turn {
    number: u64,
    kind: String,
    tool: String,
    text: String,
    left_out: Option<String>,
}

#[derive(Template)]
#[template(path = "transcript.html")]
struct Transcript {
    listed: ListedSource,
    session_url: Option<String>,
    turns: Vec<Turn>,
    earlier: Option<String>,
    more: Option<String>,
}

pub fn transcript(view: &View, _: &Visitor, fields: &Fields) -> Result<Screen> {
    let id = fields.required("id")?.to_string();
    let listed = get_source(view, &id, false)?;
    let is_whole = !fields.text("whole").is_empty();
    let part = list_turns(view, &id, &fields.paging(if is_whole { 1 } else { TURNS }), wire::size)?;
    let turn = |NumberedTurn { number, turn, .. }: NumberedTurn| {
        let text = if is_whole { &turn.text } else { cut(&turn.text, TURN_BYTES) }.to_owned();
        let whole = || html::url("/transcript", &[("id", &id), ("cursor", &number), ("whole", &1)]);
        let left_out = (text.len() < turn.text.len()).then(whole);
        Turn { number, kind: turn.kind.to_string(), tool: turn.tool, text, left_out }
    };
    let from =
        |first: &dyn std::fmt::Display| html::url("/transcript", &[("id", &id), ("cursor", first)]);
    let first = part.items.first().map_or(0, |turn| turn.number);
    let session = &listed.source.session;
    let transcript = Transcript {
        session_url: (!session.is_empty()).then(|| html::url("/session", &[("session", session)])),
        earlier: (first > 0).then(|| from(&first.saturating_sub(TURNS.into()))),
        more: (!part.next_cursor.is_empty()).then(|| from(&&*part.next_cursor)),
        turns: part.items.into_iter().map(turn).collect(),
        listed,
    };
    Screen::new("Transcript", transcript)
}
