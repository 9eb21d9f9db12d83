//! Finds keys in text, so that a write can be refused and a transcript or an error masked.
//!
//! A key is known by its issuer's fixed shape (`shapes.rs`), and never by how random it looks, so
//! hashes and UUIDs always pass. What only stands for a key (`placeholder.rs`) passes too. Nothing
//! that this module returns holds a key's value.
//!
//! The core scans every write, so the work is linear in the text. Clients mask what they print or
//! upload.

mod finder;
mod password;
mod placeholder;
mod private_key;
mod shapes;

use std::collections::HashSet;
use std::ops::Range;
use std::sync::LazyLock;

use self::finder::Finder;
use self::shapes::{AtMarker, Shape};
use crate::{Reason, Refusal};

/// No text that holds a key is shorter.
const SHORTEST_BYTES: usize = 12;
/// A key is recognised within this distance of its marker.
const REACH_BYTES: usize = 512;

/// Finds the markers of some shapes in one pass.
struct Scanner {
    finder: Finder,
    /// The shape of each of the finder's patterns.
    shapes: Vec<&'static Shape>,
}

static IN_NAMES: LazyLock<Scanner> = LazyLock::new(|| Scanner::of(shapes::EVERYWHERE.iter()));
static IN_TEXT: LazyLock<Scanner> =
    LazyLock::new(|| Scanner::of(shapes::EVERYWHERE.iter().chain(shapes::IN_TEXT_ONLY)));

/// A key's place in a text, and its kind.
type Key = (Range<usize>, &'static str);

impl Scanner {
    fn of(shapes: impl Iterator<Item = &'static Shape>) -> Self {
        let each = shapes.flat_map(|shape| shape.markers.iter().map(move |it| (*it, shape)));
        let (markers, shapes): (Vec<_>, _) = each.unzip();
        Self { finder: Finder::new(&markers), shapes }
    }

    /// Returns the keys whose markers lie within these bytes, in order. They do not overlap.
    fn keys_within(&self, text: &str, within: Range<usize>) -> impl Iterator<Item = Key> {
        let mut at = if text.len() < SHORTEST_BYTES { within.end } else { within.start };
        let mut last_end = 0;
        std::iter::from_fn(move || {
            while at < within.end {
                let marker = self.finder.find(text, at..within.end)?;
                let shape = self.shapes[marker.pattern().as_usize()];
                match shape.read(text.as_bytes(), marker.range()) {
                    AtMarker::Nothing => at = marker.start() + 1,
                    AtMarker::Placeholder { end } => at = end,
                    AtMarker::Key(place) => {
                        let start = place.start.max(last_end);
                        (at, last_end) = (place.end, place.end);
                        return Some((start..place.end, shape.kind));
                    }
                }
            }
            None
        })
    }

    fn keys(&self, text: &str) -> impl Iterator<Item = Key> {
        self.keys_within(text, 0..text.len())
    }

    fn check(&self, what: &str, text: &str) -> Result<(), Refusal> {
        let Some((_, kind)) = self.keys(text).next() else { return Ok(()) };
        Err(Refusal::new(Reason::Secret, format!("{what} holds what looks like {kind}"))
            .with_hint("take the key out"))
    }
}

/// Returns the length of the run of allowed bytes at the start.
fn run_length(bytes: &[u8], allows: impl Fn(u8) -> bool) -> usize {
    bytes.iter().take_while(|byte| allows(**byte)).count()
}

fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/=".contains(&byte)
}

fn contains(bytes: &[u8], part: &str) -> bool {
    bytes.windows(part.len()).any(|window| window == part.as_bytes())
}

/// A key that was found, without its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Found {
    pub kind: &'static str,
    /// Lines are counted from 1.
    pub line: usize,
}

impl Found {
    fn of(text: &str, (place, kind): Key) -> Self {
        Self { kind, line: 1 + text[..place.start].matches('\n').count() }
    }

    pub fn refusal(self, what: impl std::fmt::Display) -> Refusal {
        let message = format!("line {} of {what} holds what looks like {}", self.line, self.kind);
        Refusal::new(Reason::Secret, message)
    }
}

/// Finds the first key.
pub fn find(text: &str) -> Option<Found> {
    IN_TEXT.keys(text).next().map(|key| Found::of(text, key))
}

/// Finds the first key that a change to these bytes brought in or completed.
pub fn find_touching(text: &str, changed: Range<usize>) -> Option<Found> {
    let near = changed.start.saturating_sub(REACH_BYTES)..text.len().min(changed.end + REACH_BYTES);
    IN_TEXT
        .keys_within(text, near)
        .find(|(place, _)| place.start <= changed.end && place.end > changed.start)
        .map(|key| Found::of(text, key))
}

/// Finds the first key in `new` that `old` does not hold. A key may have moved, and the lines of a
/// private key may be indented or ended in another way.
pub fn find_new(old: &str, new: &str) -> Option<Found> {
    let value = |key: &str| key.split_whitespace().collect::<String>();
    let mut keys = IN_TEXT.keys(new).peekable();
    // Most texts hold no key, and then the old text need not be scanned.
    keys.peek()?;
    let held: HashSet<_> = IN_TEXT.keys(old).map(|(place, _)| value(&old[place])).collect();
    keys.find(|(place, _)| !held.contains(&value(&new[place.clone()])))
        .map(|key| Found::of(new, key))
}

/// Refuses a key in text that is stored outside any page, such as a message, where no folder's
/// exemption reaches.
pub fn check(what: &str, text: &str) -> Result<(), Refusal> {
    IN_TEXT.check(what, text)
}

/// Refuses a key in a path, a name or a label. It knows fewer shapes, so that a name which is
/// stored stays usable.
pub fn check_name(what: &str, text: &str) -> Result<(), Refusal> {
    IN_NAMES.check(what, text)
}

/// Returns the text with each key replaced by its kind.
pub fn mask(text: &str) -> String {
    let (mut masked, mut copied) = (String::new(), 0);
    for (place, kind) in IN_TEXT.keys(text) {
        masked.extend([&text[copied..place.start], "(", kind, ")"]);
        copied = place.end;
    }
    masked + &text[copied..]
}
