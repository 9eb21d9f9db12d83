//! The turns of which a source is made, and how a quote is compared with them.
//!
//! Clients cut a transcript into turns, and the engine stores them and looks for quotes in them.
//! Both compute the digest and compare quotes with this module, so a quote that a client has
//! checked also matches in the daemon.

pub mod recall;

use minicbor::{Decode, Encode};
use serde::Serialize;

use crate::word::words;
use crate::{Sha256, secret};

words! {
    /// Whose words a turn holds.
    #[derive(Encode, Decode)]
    #[cbor(index_only)]
    pub enum TurnKind {
        /// A person wrote it.
        #[n(0)] User = "user",
        #[n(1)] Assistant = "assistant",
        #[n(2)] Thinking = "thinking",
        /// Instructions, summaries and whatever else a harness puts in.
        #[n(3)] System = "system",
        /// The arguments of a tool call.
        #[n(4)] Call = "call",
        /// What a tool answered.
        #[n(5)] Result = "result",
        #[n(6)] Document = "document",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Turn {
    pub kind: TurnKind,
    pub text: String,
    /// A call and its result have the tool's name and the id that the two share. In other turns
    /// both are empty.
    #[serde(serialize_with = "empty_as_null")]
    pub tool: String,
    #[serde(serialize_with = "empty_as_null")]
    pub call: String,
    /// The time is as the transcript writes it, and may be empty.
    #[serde(serialize_with = "empty_as_null")]
    pub time: String,
    /// Whether this turn goes on with the text of the turn before.
    pub continues: bool,
}

fn empty_as_null<S: serde::Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    Some(text).filter(|text| !text.is_empty()).serialize(serializer)
}

impl Turn {
    pub fn new(kind: TurnKind, text: impl Into<String>) -> Self {
        let (tool, call, time) = Default::default();
        Self { kind, text: text.into(), tool, call, time, continues: false }
    }

    /// Replaces every key in it, and returns whether there was one.
    #[doc(hidden)]
    pub fn mask(&mut self) -> bool {
        let mut had_key = false;
        for field in [&mut self.text, &mut self.tool, &mut self.call, &mut self.time] {
            if secret::find(field).is_some() {
                *field = secret::mask(field);
                had_key = true;
            }
        }
        had_key
    }

    /// Returns the digest of a source up to this turn, given the digest up to the one before, which
    /// is 0 at first. The protocol defines it, so it never changes.
    pub fn digest(&self, previous: u64) -> u64 {
        let (previous, kind) = (previous.to_be_bytes(), self.kind.as_str().as_bytes());
        let hash = Sha256::of_parts(&[&previous, kind, &[0], self.text.as_bytes()]);
        u64::from_be_bytes(std::array::from_fn(|at| hash.0[at]))
    }
}

/// Returns the text as quotes are compared: without white space, except one space where it parts
/// two words or numbers, since `1 5` is not `15`.
pub fn squeeze(text: &str) -> String {
    let is_spaced = |c: char| c.is_alphanumeric() && c < '\u{2e80}';
    let mut out = String::with_capacity(text.len());
    for word in text.split_whitespace() {
        let ends_number =
            out.strip_suffix(['.', ',']).unwrap_or(&out).ends_with(|c: char| c.is_ascii_digit());
        let parts_numbers = ends_number && word.starts_with(|c: char| c.is_ascii_digit());
        if parts_numbers || (out.ends_with(is_spaced) && word.starts_with(is_spaced)) {
            out.push(' ');
        }
        out.push_str(word);
    }
    out
}

/// Whether a squeezed quote is in a squeezed text. It may begin or end inside a word, as people's
/// selections do, but not inside a number: `15000` does not say `1500`.
pub fn holds(text: &str, quote: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    let number_continues = |beyond: &mut dyn Iterator<Item = char>| match beyond.next() {
        Some('.' | ',') => beyond.next().is_some_and(is_digit),
        next => next.is_some_and(is_digit),
    };
    text.match_indices(quote).any(|(at, _)| {
        let is_cut_before =
            quote.starts_with(is_digit) && number_continues(&mut text[..at].chars().rev());
        let is_cut_after =
            quote.ends_with(is_digit) && number_continues(&mut text[at + quote.len()..].chars());
        !is_cut_before && !is_cut_after
    })
}
