//! The view of a source's turns.

use askama::Template;
use memhold_core::Result;
use memhold_engine::read::View;
use memhold_engine::source::{ListedSource, NumberedTurn, get_source, list_turns};
use memhold_model::Session;
use memhold_model::markdown::cut;

use crate::console::render::html;
use crate::console::visit::fields::{Fields, Pager};
use crate::console::visit::frame::Screen;
use crate::console::visit::sign_in::Visitor;
use crate::wire;

const TURNS: u32 = 100;
const TURN_BYTES: usize = 8000;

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
    pager: Pager,
}

pub fn show(view: &View, _: &Visitor, fields: &Fields) -> Result<Screen> {
    let id = fields.required("id")?.to_string();
    let listed = get_source(view, &id, false)?;
    let is_whole = fields.has("whole");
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
    let session = Session::parse(&listed.source.session).ok().flatten();
    let transcript = Transcript {
        session_url: session.map(|session| html::url("/session", &[("session", &session)])),
        earlier: (first > 0).then(|| from(&first.saturating_sub(TURNS.into()))),
        pager: Pager {
            start: None,
            more: (!part.next_cursor.is_empty()).then(|| from(&&*part.next_cursor)),
        },
        turns: part.items.into_iter().map(turn).collect(),
        listed,
    };
    Screen::new("Transcript", transcript)
}
