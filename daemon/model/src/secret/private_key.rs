//! Recognises private keys in the text forms of PEM, OpenSSH and PGP: whether a body follows the
//! `-----BEGIN` line, and where that body ends. `shapes.rs` calls [`length`] at each such line.
//!
//! The lines of a body may be escaped, quoted, indented or numbered, or stand behind a log's
//! prefix, and the key may be cut short. So the body is read as runs of Base64 with gaps between
//! them.

use std::ops::Range;

use super::placeholder::is_placeholder;
use super::{REACH_BYTES, contains, is_base64, run_length};

/// The common kinds of private key start with one of these, in Base64.
const OPENINGS: [&str; 8] = ["MI", "MH", "MC4", "ME", "b3BlbnNzaC1rZXk", "lQ", "lF", "xc"];
/// These may stand between the first line and the body.
const HEADERS: [&str; 3] = ["DEK-Info:", "Version:", "Comment:"];
const SHORTEST_LINE_BYTES: usize = 20;
/// A run of this length is no identifier. Up to it, a key holds little more than its own type.
const LONG_LINE_BYTES: usize = 40;
const FULL_LINE_BYTES: usize = 60;
/// At most this much may lie between two lines of a body, or between the last and the closing line.
const GAP_BYTES: usize = 200;

/// Returns the length of the Base64 character at the start, which JSON may have escaped.
fn character(bytes: &[u8]) -> Option<usize> {
    let slashes = run_length(&bytes[..bytes.len().min(4)], |byte| byte == b'\\');
    match &bytes[slashes..] {
        [first, ..] if slashes == 0 => is_base64(*first).then_some(1),
        [b'/', ..] => Some(slashes + 1),
        [b'u', b'0', b'0', b'2', b'b' | b'B' | b'f' | b'F', ..]
        | [b'u', b'0', b'0', b'3', b'd' | b'D', ..] => Some(slashes + 5),
        _ => None,
    }
}

/// Returns the runs of Base64 that start within these bytes, up to any line of dashes.
fn runs(text: &[u8], within: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let mut at = within.start;
    std::iter::from_fn(move || {
        while at < within.end.min(text.len()) && !text[at..].starts_with(b"-----") {
            let start = at;
            while let Some(len) = character(&text[at..]) {
                at += len;
            }
            if at > start {
                return Some(start..at);
            }
            at += if matches!(text[at..], [b'\\', b'n' | b'r' | b't', ..]) { 2 } else { 1 };
        }
        None
    })
}

/// Whether a gap holds only line ends, punctuation and line numbers.
fn is_wordless(gap: &[u8]) -> bool {
    runs(gap, 0..gap.len()).all(|word| !gap[word].iter().any(u8::is_ascii_alphabetic))
}

/// Whether a run looks like encoded bytes. A path, a phrase and a hash are runs of Base64 too.
fn is_encoded(line: &[u8]) -> bool {
    let is_hash = line.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    !is_hash && !is_placeholder(line)
}

fn first_line(text: &[u8], from: usize) -> Option<Range<usize>> {
    let mut long = runs(text, from..REACH_BYTES).filter(|line| line.len() >= SHORTEST_LINE_BYTES);
    long.find(|place| {
        let (gap, line, after) =
            (&text[from..place.start], &text[place.clone()], &text[place.end..]);
        // A diff marks an added line with a character of Base64.
        let unmarked = line.strip_prefix(b"+").unwrap_or(line);
        let opens_key = OPENINGS.iter().any(|opening| unmarked.starts_with(opening.as_bytes()));
        let is_elided = after.starts_with(b"...") || after.starts_with("…".as_bytes());
        let is_body = if is_wordless(gap) {
            line.len() > LONG_LINE_BYTES
                || (!is_elided && (opens_key || closing(text, place.end).is_some()))
        } else {
            line.len() >= FULL_LINE_BYTES
                && (opens_key || HEADERS.iter().any(|header| contains(gap, header)))
        };
        is_body && is_encoded(line)
    })
}

fn next_line(text: &[u8], last: &Range<usize>) -> Option<Range<usize>> {
    runs(text, last.end..last.end + GAP_BYTES).find(|place| {
        place.len() >= SHORTEST_LINE_BYTES
            && (place.len() == last.len() || is_wordless(&text[last.end..place.start]))
            && is_encoded(&text[place.clone()])
    })
}

/// Returns the length of a private key's label and the dashes after it.
fn label(text: &[u8]) -> Option<usize> {
    let near = &text[..text.len().min(GAP_BYTES)];
    let len =
        run_length(near, |byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b' ');
    (contains(&near[..len], "PRIVATE KEY") && near[len..].starts_with(b"-----")).then_some(len + 5)
}

/// Returns the end of the closing line, if that is near.
fn closing(text: &[u8], from: usize) -> Option<usize> {
    let near = &text[from..text.len().min(from + GAP_BYTES)];
    let at = near.windows(6).position(|it| it == b"-----E" || it == b"-----B")?;
    let rest = text[from + at..].strip_prefix(b"-----END ")?;
    Some(text.len() - rest.len() + label(rest)?)
}

/// Returns how much of the text after `-----BEGIN ` is a private key. Prose that only names the
/// line is none.
pub fn length(text: &[u8]) -> Option<usize> {
    let mut last = first_line(text, label(text)?)?;
    while let Some(line) = next_line(text, &last) {
        last = line;
    }
    if let Some(end) = closing(text, last.end) {
        return Some(end);
    }
    // A key that was cut short may end with the start of one more line.
    let has_letter = |place: &Range<usize>| text[place.clone()].iter().any(u8::is_ascii_alphabetic);
    let next = runs(text, last.end..last.end + GAP_BYTES).find(has_letter);
    let next = next.filter(|it| last.len() >= FULL_LINE_BYTES && is_encoded(&text[it.clone()]));
    Some(next.unwrap_or(last).end)
}
