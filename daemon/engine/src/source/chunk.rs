//! A chunk, which is the form in which the turns of one upload are stored. It is part of the log's
//! format, so it must not change. The server encodes an upload before it queues the request.

use std::sync::Arc;

use memhold_core::Result;
use memhold_core::rules::SourceUpload;
use memhold_model::turn::{Turn, TurnKind};
use memhold_model::{Refusal, limits, secret};

/// A turn as a chunk holds it, in a JSON array: kind, text, tool, call, time, whether it continues
/// the last, and the source's digest up to and including it.
type Stored = (String, String, String, String, String, bool, u64);

/// Checks an upload, masks its keys, and puts it in the form that is stored.
pub fn encode_chunk(
    [name, format, session]: [String; 3],
    previous_digest: u64,
    turns: Vec<Turn>,
) -> Result<SourceUpload> {
    for (what, label) in [("the name", &name), ("the format", &format), ("the session", &session)] {
        limits::check(what, label.len(), limits::LABEL_BYTES, "bytes")?;
        secret::check_name(what, label)?;
    }
    if name.is_empty() || name.contains(char::is_control) || turns.is_empty() {
        return Err(Refusal::invalid("an upload has a name of one line, and at least one turn"));
    }
    limits::check("the upload", turns.len(), limits::CHUNK_TURNS, "turns")?;
    let bytes: usize = turns.iter().map(|turn| turn.text.len()).sum();
    limits::check("the upload", bytes, limits::CHUNK_BYTES, "bytes")?;
    let (mut stored, mut digest) = (Vec::<Stored>::new(), previous_digest);
    for mut turn in turns {
        limits::check("a turn", turn.text.len(), limits::TURN_BYTES, "bytes")?;
        let longest = turn.tool.len().max(turn.call.len()).max(turn.time.len());
        limits::check("a turn's tool, call or time", longest, limits::LABEL_BYTES, "bytes")?;
        // The digest is of the turn as it was sent, so that a client needs no list of keys to work
        // it out.
        digest = turn.digest(digest);
        turn.mask();
        let Turn { kind, text, tool, call, time, continues, .. } = turn;
        stored.push((kind.to_string(), text, tool, call, time, continues, digest));
    }
    let json = serde_json::to_string(&stored).map_err(|why| Refusal::invalid(why.to_string()))?;
    let text = Arc::new(json);
    let (turns, bytes) = (stored.len() as u64, bytes as u64);
    Ok(SourceUpload { name, format, session, previous_digest, digest, turns, bytes, text })
}

/// Gives each turn of a chunk, with the source's digest up to it.
pub(super) fn decode(text: &str) -> Option<Vec<(Turn, u64)>> {
    let turn = |(kind, text, tool, call, time, continues, digest): Stored| {
        let mut turn = Turn::new(TurnKind::from_word(&kind)?, text);
        (turn.tool, turn.call, turn.time, turn.continues) = (tool, call, time, continues);
        Some((turn, digest))
    };
    serde_json::from_str::<Vec<Stored>>(text).ok()?.into_iter().map(turn).collect()
}
