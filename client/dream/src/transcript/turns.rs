//! The last step for every format: pairing results with calls, masking keys and cutting long texts.

use std::collections::VecDeque;

use memhold_client::{Result, Turn, TurnKind};
use memhold_model::limits;
use memhold_model::markdown::cut;
use serde::Serialize;

/// The calls that may wait for their results at once.
const OPEN_CALLS: usize = 1024;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Counts {
    #[serde(skip)]
    pub turns: u64,
    pub tool_calls: u64,
    /// These count the results whose call was found, and those whose call was not.
    pub paired_results: u64,
    pub unpaired_results: u64,
    /// This counts the records that are not understood. A format's own bookkeeping is not among
    /// them.
    pub skipped_records: u64,
    /// Turns in which a key was masked.
    pub masked: u64,
    /// The file ends in the middle of a record, as one that is being written does.
    #[serde(rename = "partial")]
    pub is_cut: bool,
}

pub struct Turns<'a> {
    take: &'a mut dyn FnMut(Turn) -> Result<()>,
    /// The id and the tool of each call that has no result yet.
    open: VecDeque<(String, String)>,
    pub counts: Counts,
    /// This is the time of the record that is being read.
    pub time: String,
}

impl<'a> Turns<'a> {
    pub fn new(take: &'a mut dyn FnMut(Turn) -> Result<()>) -> Self {
        Self { take, open: VecDeque::new(), counts: Counts::default(), time: String::new() }
    }

    pub fn say(&mut self, kind: TurnKind, text: &str) -> Result<()> {
        self.push(Turn::new(kind, text))
    }

    /// Adds a tool call. A call without an id is given one.
    pub fn call(&mut self, id: &str, tool: &str, arguments: &str) -> Result<()> {
        let mut turn = Turn::new(TurnKind::Call, arguments);
        self.counts.tool_calls += 1;
        turn.call = if id.is_empty() {
            format!("call-{}", self.counts.tool_calls)
        } else {
            cut(id, 256).into()
        };
        turn.tool = cut(tool, 256).into();
        self.open.push_back((turn.call.clone(), turn.tool.clone()));
        if self.open.len() > OPEN_CALLS {
            self.open.pop_front();
        }
        self.push(turn)
    }

    /// Forgets the calls that got no result.
    pub fn close_calls(&mut self) {
        self.open.clear();
    }

    /// A result without an id answers the oldest open call.
    fn answered_by(&self, id: &str) -> Option<usize> {
        self.open.iter().rposition(|(open, _)| open == cut(id, 256)).or(id.is_empty().then_some(0))
    }

    /// The tool whose call a result with this id would answer, or else nothing.
    pub fn tool_of(&self, id: &str) -> &str {
        self.answered_by(id).and_then(|at| self.open.get(at)).map_or("", |(_, tool)| tool)
    }

    pub fn result(&mut self, id: &str, text: &str) -> Result<()> {
        let id = cut(id, 256);
        let mut turn = Turn::new(TurnKind::Result, text);
        let call = self.answered_by(id).and_then(|at| self.open.remove(at));
        match call {
            Some(_) => self.counts.paired_results += 1,
            None => self.counts.unpaired_results += 1,
        }
        (turn.call, turn.tool) = call.unwrap_or_else(|| (id.to_owned(), String::new()));
        self.push(turn)
    }

    pub fn push(&mut self, mut turn: Turn) -> Result<()> {
        if turn.text.trim().is_empty() && turn.call.is_empty() {
            return Ok(());
        }
        turn.time = cut(&self.time, 64).to_owned();
        self.counts.masked += u64::from(turn.mask());
        let whole = std::mem::take(&mut turn.text);
        let mut at = 0;
        loop {
            let mut part = turn.clone();
            part.text = cut(&whole[at..], limits::TURN_BYTES).to_owned();
            at += part.text.len();
            self.counts.turns += 1;
            (self.take)(part)?;
            turn.continues = true;
            if at == whole.len() {
                return Ok(());
            }
        }
    }
}
