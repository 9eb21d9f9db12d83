//! Cutting an unread stretch of a source into chunks, each as much as one call takes.
//!
//! A chunk leaves out what can teach nothing: what a harness put in, what the session read back from
//! memory, and a long text that the run has met before.

use std::cell::RefCell;
use std::collections::HashSet;

use memhold_client::{Client, Listing, Result, Sha256, SourceTurn, Turn, TurnKind};
use memhold_model::markdown::{cut, one_line};
use memhold_model::turn::recall::Recall;

use super::progress::{Position, Unread};
use super::{WRAP_BYTES, wrap};

/// Of a longer tool call or result, the model is shown the start and the end.
const TOOL_BYTES: usize = 4000;
/// A shorter turn that recurs is no boilerplate. It may be the same mistake, made again.
const BOILERPLATE_BYTES: usize = 2000;

/// A turn, or as much of one as fits.
#[derive(Clone)]
pub struct Piece {
    start: Position,
    pub kind: TurnKind,
    pub tool: String,
    /// The day, if the source gives one.
    pub date: String,
    pub text: String,
}

impl Piece {
    fn of(number: u64, Turn { kind, mut text, tool, time, .. }: Turn) -> Self {
        if matches!(kind, TurnKind::Call | TurnKind::Result) && text.len() > TOOL_BYTES {
            let end = &text[cut(&text, text.len() - TOOL_BYTES / 2).len()..];
            text = format!("{}\n[…]\n{end}", cut(&text, TOOL_BYTES / 2));
        }
        let (tool, date) = (one_line(&tool, 60), one_line(cut(&time, 10), 10));
        Self { start: Position::start_of(number), kind, tool, date, text }
    }

    fn label(&self) -> String {
        one_line(&format!("{} {} {}", self.kind, self.tool, self.date), 100)
    }

    fn bytes(&self) -> usize {
        self.label().len() + WRAP_BYTES + self.text.len()
    }

    /// Keeps about so many bytes, up to the end of a line or a word if it can, and returns the rest.
    fn split_off(&mut self, bytes: usize) -> Self {
        let head = cut(&self.text, bytes.max(4));
        let end_at = |mark| head.rfind(mark).map(|at| at + 1).filter(|end| *end > head.len() / 2);
        let text = self.text.split_off(end_at('\n').or(end_at(' ')).unwrap_or(head.len()));
        let start = Position { byte: self.start.byte + self.text.len(), ..self.start };
        Self { start, kind: self.kind, tool: self.tool.clone(), date: self.date.clone(), text }
    }
}

pub struct Chunk {
    /// The stretch that it stands for, with the turns that it leaves out.
    pub stretch: Unread,
    pub pieces: Vec<Piece>,
}

impl Chunk {
    pub fn show(&self) -> String {
        self.pieces.iter().map(|piece| wrap("turn", &piece.label(), &piece.text)).collect()
    }

    /// Gives nothing if it is one piece of at most `least_bytes`.
    pub fn halves(&self, least_bytes: usize) -> Vec<Self> {
        let mut first = self.pieces.clone();
        let second = match &mut first[..] {
            [] => return Vec::new(),
            [only] if only.text.len() <= least_bytes => return Vec::new(),
            [only] => vec![only.split_off(only.text.len() / 2)],
            all => {
                let mut left = all.iter().map(Piece::bytes).sum::<usize>() / 2;
                let fits = |piece: &&Piece| {
                    left.checked_sub(piece.bytes()).map(|rest| left = rest).is_some()
                };
                let count = all.iter().take_while(fits).count().max(1);
                first.split_off(count)
            }
        };
        let middle = second[0].start;
        vec![
            Self { stretch: Unread { to: middle, ..self.stretch.clone() }, pieces: first },
            Self { stretch: Unread { from: middle, ..self.stretch.clone() }, pieces: second },
        ]
    }
}

pub struct Chunks<'a> {
    client: &'a Client,
    listing: Option<Listing<SourceTurn>>,
    /// What no chunk has taken yet.
    pub rest: Unread,
    recall: Recall,
    /// The piece that did not fit in the last chunk.
    held: Option<Piece>,
    /// The hashes of the long turns that this run has met.
    met: &'a RefCell<HashSet<Sha256>>,
}

impl<'a> Chunks<'a> {
    pub fn new(client: &'a Client, stretch: Unread, met: &'a RefCell<HashSet<Sha256>>) -> Self {
        Self { client, listing: None, rest: stretch, recall: Recall::default(), held: None, met }
    }

    pub fn is_done(&self) -> bool {
        self.rest.from >= self.rest.to
    }

    async fn next_piece(&mut self) -> Result<Option<Piece>> {
        let Unread { source, from, to, .. } = self.rest;
        if self.held.is_some() {
            return Ok(self.held.take());
        }
        // The source is read from its start, since a new result can answer an old call.
        let listing = match &mut self.listing {
            Some(listing) => listing,
            none => none.insert(self.client.turns(&source.to_string(), 0).await?),
        };
        while let Some(SourceTurn { number, turn, .. }) = listing.next().await?
            && Position::start_of(number) < to
        {
            if self.recall.is_memory(&turn) || number < from.turn {
                continue;
            }
            let mut piece = Piece::of(number, turn);
            if number == to.turn {
                piece.text.truncate(cut(&piece.text, to.byte).len());
            }
            if number == from.turn {
                piece.text.drain(..cut(&piece.text, from.byte).len());
                piece.start = from;
            }
            let hash =
                || Sha256::of_parts(&[piece.kind.as_str().as_bytes(), piece.text.as_bytes()]);
            let is_boilerplate =
                piece.text.len() >= BOILERPLATE_BYTES && !self.met.borrow_mut().insert(hash());
            if !is_boilerplate && !piece.text.trim().is_empty() {
                return Ok(Some(piece));
            }
        }
        Ok(None)
    }

    /// A chunk takes turns for as long as they fit in `aim`, and a first one of up to `room`. The last chunk
    /// may have no pieces, and then only says that the stretch has been gone through.
    pub async fn next(&mut self, aim: usize, room: usize) -> Result<Chunk> {
        let (mut pieces, mut bytes) = (Vec::new(), 0);
        while let Some(mut piece) = self.next_piece().await? {
            bytes += piece.bytes();
            if bytes <= if pieces.is_empty() { room } else { aim } {
                pieces.push(piece);
                continue;
            }
            // A turn is cut only if it is too long for any chunk.
            if pieces.is_empty() {
                let rest = piece.split_off(room.saturating_sub(piece.bytes() - piece.text.len()));
                pieces.push(std::mem::replace(&mut piece, rest));
            }
            self.held = Some(piece);
            break;
        }
        let to = self.held.as_ref().map_or(self.rest.to, |held| held.start);
        let stretch = Unread { to, ..self.rest.clone() };
        self.rest.from = to;
        Ok(Chunk { stretch, pieces })
    }
}
