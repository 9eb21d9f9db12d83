//! Finds the next marker of a key in a text, for the scanner in `mod.rs`.
//!
//! There are too many markers for the library's own shortcuts, and its automaton takes each byte only
//! when it is done with the last. So a table of how markers begin is asked first, at many places at once.

use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind, Anchored, Input, Match, MatchKind, StartKind};

/// No marker is shorter than this.
const HEAD_BYTES: usize = 3;
const SLOT_BITS: u32 = 15;
/// The table is asked about this many places together.
const PLACES: usize = 8;

pub(super) struct Finder {
    markers: AhoCorasick,
    /// This says for each slot whether the head of a marker falls into it.
    heads: Box<[bool; 1 << SLOT_BITS]>,
}

/// Hashes the head of a word that was read in little-endian order.
fn slot(word: u32) -> usize {
    const MULTIPLIER: u32 = 0x9e37_79b1 << (32 - 8 * HEAD_BYTES);
    (word.wrapping_mul(MULTIPLIER) >> (32 - SLOT_BITS)) as usize
}

impl Finder {
    pub fn new(markers: &[&str]) -> Self {
        let mut heads = Box::new([false; 1 << SLOT_BITS]);
        for marker in markers {
            let mut word = [0; 4];
            word[..HEAD_BYTES].copy_from_slice(&marker.as_bytes()[..HEAD_BYTES]);
            heads[slot(u32::from_le_bytes(word))] = true;
        }
        #[allow(clippy::expect_used, reason = "it fails only on billions of patterns")]
        let markers = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .start_kind(StartKind::Anchored)
            .kind(Some(AhoCorasickKind::DFA))
            .build(markers)
            .expect("a few short patterns");
        Self { markers, heads }
    }

    fn may_begin(&self, word: &[u8]) -> bool {
        word.first_chunk().is_some_and(|word| self.heads[slot(u32::from_le_bytes(*word))])
    }

    /// Says whether no marker begins at any of the first places of `bytes`, as far as one look shows.
    fn is_clear(&self, bytes: &[u8]) -> bool {
        let Some(part) = bytes.first_chunk::<{ PLACES + HEAD_BYTES }>() else { return false };
        !(0..PLACES).fold(false, |found, at| found | self.may_begin(&part[at..]))
    }

    /// Finds the first marker that lies within these bytes, and of those that begin there the longest.
    pub fn find(&self, text: &str, within: Range<usize>) -> Option<Match> {
        let bytes = &text.as_bytes()[..within.end];
        for start in within.clone().step_by(PLACES).filter(|at| !self.is_clear(&bytes[*at..])) {
            for at in start..within.end.min(start + PLACES) {
                if (self.may_begin(&bytes[at..]) || at + HEAD_BYTES == within.end)
                    && let here = Input::new(bytes).span(at..within.end).anchored(Anchored::Yes)
                    && let Some(marker) = self.markers.find(here)
                {
                    return Some(marker);
                }
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::super::shapes::{EVERYWHERE, IN_TEXT_ONLY};
    use super::*;

    #[test]
    fn it_finds_what_the_automaton_alone_does() {
        let shapes = EVERYWHERE.iter().chain(IN_TEXT_ONLY);
        let markers = Vec::from_iter(shapes.flat_map(|shape| shape.markers).copied());
        let finder = Finder::new(&markers);
        let mut builder = AhoCorasick::builder();
        let alone = builder.match_kind(MatchKind::LeftmostLongest).build(&markers).unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        for marker in markers.iter().cycle().take(40 * markers.len()) {
            let other = markers[random.usize(..markers.len())];
            let cut = &other[..random.usize(..other.len())];
            let gap = "é ".repeat(random.usize(..14));
            let text = format!("{gap}{cut}{marker}{}", &other[..random.usize(..=other.len())]);
            for within in [0..text.len(), random.usize(..3)..random.usize(3..=text.len())] {
                let expected = alone.find(Input::new(&text).span(within.clone()));
                assert_eq!(finder.find(&text, within), expected, "{text}");
            }
        }
    }
}
