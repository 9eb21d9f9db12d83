//! The shape of what a model reads: its budget, and the tags around text that came from memory.

use std::sync::LazyLock;

use memhold_client::{Reason, Sha256};
use memhold_model::markdown::cut;
use regex::Regex;

/// The stored text in one reply. With the words around it, a reply stays under 16,000 bytes unless its
/// paths are very long. That is well below the 10,000 tokens at which Claude Code warns.
pub(crate) const BODY_BYTES: usize = 14_000;
/// A proposal is accepted only if it is shown whole, so it gets more room.
pub(crate) const PROPOSAL_BYTES: usize = 16_000;

/// The two ways in which replies mark things. Programs pick bases, cursors and pages out of both, so
/// neither may change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    Mcp,
    Function,
}

/// Keeps stored text from opening or closing one of memhold's tags.
fn escaped(text: &str) -> String {
    static TAG: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?i)<(\s{0,16}/?\s{0,16}memhold)").ok());
    TAG.as_ref()
        .map_or_else(|| text.replace('<', "&lt;"), |tag| tag.replace_all(text, "&lt;$1").into())
}

impl Style {
    /// Writes a base or a cursor, which ends a reply.
    pub fn ticket(self, name: &str, value: &str) -> String {
        match self {
            Self::Mcp => format!("{name}: {value}"),
            Self::Function => format!("{name}=\"{value}\""),
        }
    }

    /// Says what was left out, and how to get it.
    pub fn cut(self, what: &str, cursor: &str) -> String {
        let ticket = self.ticket("cursor", cursor);
        match self {
            Self::Mcp => format!("Cut: {what}. To go on, pass\n{ticket}"),
            Self::Function => {
                format!("{} To go on, repeat the call with {ticket}.", sentence(what))
            }
        }
    }

    pub fn reason(self, reason: Reason) -> String {
        if self == Self::Mcp { format!(" ({reason})") } else { String::new() }
    }

    /// Returns stored text as it will stand in a reply.
    pub fn stored(self, text: &str) -> String {
        if self == Self::Mcp { text.to_owned() } else { escaped(text) }
    }

    /// Does as [`head`], for text that is yet to be put through [`Self::stored`].
    pub fn head(self, text: &str, bytes: usize) -> &str {
        let mut start = head(text, bytes);
        while self.stored(start).len() > bytes {
            start = head(text, start.len() * 3 / 4);
        }
        start
    }

    /// Puts stored text between tags that it cannot close.
    pub fn tagged(self, kind: &str, attributes: &[(&str, &str)], text: &str) -> String {
        if self == Self::Mcp {
            return tagged(kind, attributes, text);
        }
        let escape = |value: &str| {
            value
                .replace('&', "&amp;")
                .replace('<', "&lt;")
                .replace('>', "&gt;")
                .replace('"', "&quot;")
        };
        let attributes: String =
            attributes.iter().map(|(key, value)| format!(" {key}=\"{}\"", escape(value))).collect();
        format!("<memhold-{kind}{attributes}>{}</memhold-{kind}>", escaped(text))
    }
}

/// Puts stored text between tags, by which the evidence check also knows it for recalled memory.
/// Text that could close the tag gets a tag with another name, and so stays exact.
pub fn tagged(kind: &str, attributes: &[(&str, &str)], text: &str) -> String {
    let mut name = format!("memhold-{kind}");
    if text.to_lowercase().contains("</memhold") {
        name = format!("{name}-{}", &Sha256::of(text).to_string()[..12]);
    }
    let escape = |value: &str| value.replace('"', "&quot;").replace('<', "&lt;");
    let attributes: String =
        attributes.iter().map(|(key, value)| format!(" {key}=\"{}\"", escape(value))).collect();
    let end = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    format!("<{name}{attributes}>\n{text}{end}</{name}>")
}

/// Returns as much of the text as fits, in whole lines unless that would leave out over half of it.
pub(crate) fn head(text: &str, bytes: usize) -> &str {
    let fits = cut(text, bytes);
    let line_end = fits.rfind('\n').filter(|at| fits.len() < text.len() && *at >= bytes / 2);
    line_end.map_or(fits, |at| &fits[..=at])
}

/// Joins as many of the lines as fit, and says how many that is.
pub(crate) fn fit(lines: impl IntoIterator<Item = String>, bytes: usize) -> (String, usize) {
    let mut text = String::new();
    let mut count = 0;
    for line in lines {
        if text.len() + line.len() >= bytes {
            break;
        }
        text = text + &line + "\n";
        count += 1;
    }
    (text, count)
}

/// A refusal's message or hint, as a sentence.
pub(crate) fn sentence(text: &str) -> String {
    let mut letters = text.chars();
    let starts_with_name =
        text.split(' ').next().is_some_and(|word| word.contains(['_', '/', '.']));
    match letters.next().filter(|_| !starts_with_name) {
        Some(first) => format!("{}{}.", first.to_uppercase(), letters.as_str()),
        None => format!("{text}."),
    }
}
