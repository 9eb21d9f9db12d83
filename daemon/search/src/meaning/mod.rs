//! Search by meaning. A model turns each piece of a page, and each query, into a vector, and texts that
//! mean much the same get vectors that point the same way.
//!
//! Every vector in a search's scope is compared with the query's. That is quick enough, and exact, so
//! rights apply as they do to words.
//!
//! | File | Its job |
//! |---|---|
//! | `vectors.rs` | The vectors of all pages, in memory and in their file. |
//! | `likeness.rs` | Comparing them with a query's, and joining that ranking with the one by words. |

mod likeness;
mod vectors;

use std::collections::HashSet;
use std::ops::Range;

use memhold_model::markdown::one_line;
use memhold_model::{Path, Sha256};

pub use self::likeness::Likeness;
pub use self::vectors::{Missing, PageVectors, Vector, Vectors};
use crate::Query;
use crate::outline::Outline;
use crate::terms::words;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Somebody waits for it.
    Query,
    Passages,
}

/// A model that makes vectors. An error is a sentence for an operator, and holds no page's text.
pub trait Embedder: Send + Sync {
    /// Makes the model ready, which may take minutes. Returns a name that changes whenever its vectors
    /// would.
    fn prepare(&self) -> Result<String, String>;

    /// Returns a vector for each text.
    fn embed(&self, texts: &[&str], purpose: Purpose) -> Result<Vec<Vec<f32>>, String>;
}

/// Returns what the model is given for a piece: its headings and its text. The page's first piece has
/// its file's name too.
pub(crate) fn embedded_text(
    path: &Path,
    text: &str,
    span: &Range<usize>,
    outline: &Outline<'_>,
) -> String {
    const NAME_BYTES: usize = 80;
    let piece = one_line(&text[span.clone()], usize::MAX);
    if piece.is_empty() {
        return piece;
    }
    let file = path.as_str().rsplit('/').next().filter(|_| span.start == 0).unwrap_or_default();
    let name = file.rsplit_once('.').map_or(file, |(name, _)| name).replace(['-', '_'], " ");
    let parts = [one_line(&name, NAME_BYTES), outline.trail(span.start), piece];
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(": ")
}

/// Returns a query less the words that are in a page's path, if it has some of both kinds. They said
/// which page is meant, and would draw a model to every piece that repeats the page's name.
pub fn without_name(query: &str, path: &str) -> Option<String> {
    let mut named = HashSet::new();
    words::each(path, None, |term| named.extend([term.text.to_owned()]));
    let is_name = |word: &&str| {
        let terms = Query::parse(word).terms;
        !terms.is_empty() && terms.keys().all(|term| named.contains(term))
    };
    let (name, rest): (Vec<_>, Vec<_>) = query.split_whitespace().partition(is_name);
    (!name.is_empty() && !rest.is_empty()).then(|| rest.join(" "))
}

/// A piece keeps its vector for as long as this stays the same.
pub(crate) fn digest(embedded_text: &str) -> u64 {
    let hash = Sha256::of(embedded_text).0;
    u64::from_le_bytes(std::array::from_fn(|at| hash[at]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_words_that_name_a_page_are_left_out() {
        let rest = |query| without_name(query, "deals/AcmeCorp_Supply-Agreement.md");
        let asked = "In the ACME agreements, who pays?";
        assert_eq!(rest(asked).as_deref(), Some("In the who pays?"));
        assert_eq!([rest("who pays"), rest("acme supply")], [None, None]);
    }
}
