//! Reading a file as turns, whatever its format, in bounded memory. Formats drift, so a record that
//! is not understood is counted and passed over.

mod answers;
mod atif;
mod chat;
mod claude_code;
mod codex;
mod fields;
mod gemini;
mod injected;
mod json;
mod opencode;
mod records;
mod turns;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use memhold_client::{Refusal, Result, Turn, TurnKind};
use memhold_model::limits;

use self::records::Records;
pub use self::turns::Counts;
use self::turns::Turns;

/// The format is told from this much of a file.
const HEAD_BYTES: u64 = 4 << 20;
const CHUNK_BYTES: usize = 32 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    Text,
    /// A JSON record on each line.
    Lines,
    /// JSON values of any size, laid out in any way.
    Values,
}

#[derive(Clone)]
pub struct Transcript {
    shape: Shape,
    pub format: &'static str,
    /// This is the name that the transcript gives itself, or else its file's name.
    pub name: String,
    pub session: String,
}

/// Opens a file as a stream of UTF-8 without a byte order mark, and decompresses it if need be.
fn open(path: &Path) -> io::Result<impl BufRead + use<>> {
    let mut file = BufReader::new(File::open(path)?);
    let bytes: Box<dyn Read> = match file.fill_buf()?.starts_with(&[0x28, 0xB5, 0x2F, 0xFD]) {
        true => Box::new(zstd::Decoder::with_buffer(file)?),
        false => Box::new(file),
    };
    Ok(BufReader::with_capacity(
        64 << 10,
        DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes),
    ))
}

impl Transcript {
    pub fn detect(path: &Path) -> Result<Self> {
        let mut head = Vec::new();
        open(path)
            .and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head))
            .map_err(Refusal::io("read it"))?;
        let file_name = path.file_name().unwrap_or_default().to_string_lossy();
        let file_name = file_name.strip_suffix(".zst").unwrap_or(&file_name);
        let first = head
            .split(|byte| *byte == b'\n')
            .map(<[u8]>::trim_ascii)
            .find(|line| !line.is_empty())
            .unwrap_or_default();
        let is_record = serde_json::from_slice::<serde::de::IgnoredAny>(first).is_ok();
        let opens_value = first.starts_with(b"{") || first.starts_with(b"[");
        let is_named_json = [".json", ".jsonl", ".ndjson"]
            .iter()
            .any(|ending| file_name.to_lowercase().ends_with(ending));

        let shapes = if opens_value && !is_record {
            &[Shape::Values, Shape::Lines][..]
        } else {
            &[Shape::Lines]
        };
        let mut flaw = None;
        for shape in shapes.iter().copied().filter(|_| opens_value || is_named_json) {
            let mut ignore = |_| Ok(());
            let mut records = Records::new(Turns::new(&mut ignore));
            let read = json::read(shape, &head[..], &mut records);
            flaw = flaw.or(read.clone().err());
            // One record can be longer than the head, and one that is not JSON can hide the rest.
            let is_unfinished = is_named_json
                && shape == Shape::Values
                && head.len() as u64 == HEAD_BYTES
                && records.turns.counts.is_cut;
            if read.is_ok() && (records.format.is_some() || is_unfinished) {
                let name = Some(records.name)
                    .filter(|name| !name.is_empty())
                    .unwrap_or_else(|| file_name.to_owned());
                // Only the name of its folder says which session started a subagent of Gemini CLI's.
                let is_in_parents = records.is_subagents && records.format == Some("gemini");
                let folder = path.parent().and_then(Path::file_name).map(|it| it.to_string_lossy());
                let parent = folder.filter(|it| is_in_parents && it.len() == records.session.len());
                return Ok(Self {
                    shape,
                    format: records.format.unwrap_or("chat"),
                    name,
                    session: parent.map_or(records.session, Into::into),
                });
            }
        }
        if is_named_json {
            if let Some(flaw) = flaw {
                return Err(flaw);
            }
            return Err(Refusal::invalid(
                "it holds no Claude Code, Codex, Gemini CLI, opencode, ATIF or chat messages",
            )
            .with_hint("to upload it as a plain document, give it another ending, such as .txt"));
        }
        Ok(Self {
            shape: Shape::Text,
            format: "text",
            name: file_name.to_owned(),
            session: String::new(),
        })
    }

    /// Gives each turn to `take`, with its keys masked.
    pub fn read(&self, path: &Path, take: &mut dyn FnMut(Turn) -> Result<()>) -> Result<Counts> {
        let file = open(path).map_err(Refusal::io("read it"))?;
        let mut records = Records::new(Turns::new(take));
        match self.shape {
            Shape::Text => read_text(file, &mut records.turns),
            shape => json::read(shape, file, &mut records),
        }?;
        Ok(records.turns.counts)
    }
}

/// Reads a document in chunks of whole lines. Line ends become line feeds, so that it is the same
/// source however it was saved.
fn read_text(mut file: impl BufRead, turns: &mut Turns<'_>) -> Result<()> {
    let mut chunk = String::new();
    let mut line = Vec::new();
    let mut is_in_key = false;
    let mut number = 1;
    loop {
        let is_end = (&mut file)
            .take(limits::TURN_BYTES as u64)
            .read_until(b'\n', &mut line)
            .map_err(Refusal::io("read it"))?
            == 0;
        // A line that is too long is cut at a space, which is in no key and no character.
        let is_whole = is_end || line.ends_with(b"\n") || line.len() < limits::TURN_BYTES;
        let end = if is_whole {
            line.len()
        } else {
            line.iter().rposition(|byte| *byte == b' ').map_or(line.len(), |at| at + 1)
        };
        let text = match str::from_utf8(&line[..end]) {
            Err(error) if error.error_len().is_none() && !is_whole => {
                str::from_utf8(&line[..error.valid_up_to()])
            }
            text => text,
        };
        let text = text.ok().filter(|text| !text.contains('\0')).ok_or_else(|| {
            Refusal::invalid(format!("it is not UTF-8 text: see line {number}"))
                .with_hint("save it as UTF-8")
        })?;
        is_in_key = (is_in_key || text.contains("-----BEGIN ")) && !text.contains("-----END ");
        chunk.push_str(&text.replace("\r\n", "\n").replace('\r', "\n"));
        number += usize::from(text.ends_with('\n'));
        line.drain(..text.len());
        if is_end || chunk.len() >= if is_in_key { 2 * CHUNK_BYTES } else { CHUNK_BYTES } {
            let mut turn =
                Turn::new(TurnKind::Document, if is_end { chunk.trim_end() } else { &chunk });
            turn.continues = turns.counts.turns > 0;
            turns.push(turn)?;
            chunk.clear();
        }
        if is_end {
            return Ok(());
        }
    }
}
