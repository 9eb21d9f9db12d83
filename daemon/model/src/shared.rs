//! Finds the start and the end that two versions of a text share.
//!
//! Most changes are small, so comparing only what lies between makes their cost that of the change
//! and not that of the page. The lengths always fall between characters, so callers may slice by
//! them. The core uses them to store splices, and the engine to narrow a diff.

/// Returns the lengths of the start and the end that two texts share. The two never overlap.
pub fn shared_ends(old: &str, new: &str) -> (usize, usize) {
    // Comparing blocks first lets `memcmp` do nearly all of the work.
    const BLOCK: usize = 256;
    let (a, b) = (old.as_bytes(), new.as_bytes());
    let blocks = a.chunks_exact(BLOCK).zip(b.chunks_exact(BLOCK));
    let mut start = blocks.take_while(|(a, b)| a == b).count() * BLOCK;
    start += a[start..].iter().zip(&b[start..]).take_while(|(a, b)| a == b).count();
    while !old.is_char_boundary(start) {
        start -= 1;
    }

    let (a, b) = (&a[start..], &b[start..]);
    let blocks = a.rchunks_exact(BLOCK).zip(b.rchunks_exact(BLOCK));
    let mut end = blocks.take_while(|(a, b)| a == b).count() * BLOCK;
    end +=
        a.iter().rev().skip(end).zip(b.iter().rev().skip(end)).take_while(|(a, b)| a == b).count();
    while !old.is_char_boundary(old.len() - end) {
        end -= 1;
    }
    (start, end)
}

/// Returns the lengths of the start and the end that two texts share, in whole lines.
pub fn shared_lines(old: &str, new: &str) -> (usize, usize) {
    whole_lines(old, shared_ends(old, new))
}

/// Cuts the lengths of a text's start and end down to whole lines.
pub fn whole_lines(old: &str, (start, end): (usize, usize)) -> (usize, usize) {
    let start = old[..start].rfind('\n').map_or(0, |at| at + 1);
    (start, old[old.len() - end..].find('\n').map_or(0, |at| end - at - 1))
}
