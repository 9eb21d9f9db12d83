//! Amendments, which are the edits and appends that work on whatever text a page has.
//!
//! A commit applies them with [`Kind::amend`]. A proposal keeps them as they were asked, and the
//! engine applies them with the same function to the page as it is at the review.

use std::sync::Arc;

use memhold_model::markdown::{self, Section};
use memhold_model::{Path, Reason, Refusal, limits, work};

use super::change::{Group, Hashed, Kind, check_page_size};
use crate::events::{Amendment, Splice, Text};
use crate::tables::Result;

/// What the edits and appends to one page came to.
#[derive(Clone)]
pub(super) struct Amended {
    pub whole: Hashed,
    /// The change to the stored text and what it inserts, if that is less than the whole.
    pub splice: Option<(Splice, Text)>,
    /// The bytes that were worked through.
    pub rewritten: usize,
}

pub(super) fn check_rewritten(bytes: usize) -> Result<()> {
    limits::check("the text that this commit edits", bytes, limits::COMMIT_REWRITE_BYTES, "bytes")
}

/// Applies a group's edits and appends to `start`. That is the `stored` text, unless the group
/// brings its own. The stored text is then empty, so that all of the result counts as changed.
pub(super) fn amend(group: &Group, stored: &str, start: &str) -> Result<Amended> {
    let (mut text, mut rewritten) = (None::<String>, 0);
    for change in group.changes() {
        let page = text.as_deref().unwrap_or(start);
        rewritten += page.len();
        check_rewritten(rewritten)?;
        work::step_text(page.len())?;
        let Some(next) = change.kind.amend(&change.path, page)? else { continue };
        check_page_size(&change.path, next.len())?;
        text = Some(next);
    }
    let whole = Hashed::changed_from(stored, text.unwrap_or_default());
    let (splice, inserted) = Splice::between(stored, &whole.text);
    let splice = (inserted.len() < whole.text.len()).then(|| (splice, Arc::new(inserted.into())));
    Ok(Amended { whole, splice, rewritten })
}

/// Turns changes into amendments, and joins all their texts into one. Returns `None` if any change
/// is not an edit or an append.
pub(crate) fn pack<'a>(kinds: impl Iterator<Item = &'a Kind>) -> Option<(Vec<Amendment>, String)> {
    let (mut amendments, mut texts) = (Vec::new(), String::new());
    let mut store = |text: &str| {
        texts.push_str(text);
        text.len() as u32
    };
    for kind in kinds {
        amendments.push(match kind {
            Kind::Edit { old, new } => {
                Amendment::Edit { old_bytes: store(old), new_bytes: store(new) }
            }
            Kind::Append { text, section, source } => Amendment::Append {
                heading_bytes: store(&section.as_ref().map(Section::to_string).unwrap_or_default()),
                text_bytes: store(text),
                source: *source,
            },
            _ => return None,
        });
    }
    Some((amendments, texts))
}

/// Turns a proposal's amendments and their joined texts back into the changes that were asked.
pub fn unpack_amendments(amendments: &[Amendment], mut texts: &str) -> Result<Vec<Kind>> {
    let mut take = |bytes: u32| {
        let damaged = || Refusal::new(Reason::Damaged, "a proposal does not fit its text");
        let (text, rest) = texts.split_at_checked(bytes as usize).ok_or_else(damaged)?;
        texts = rest;
        Ok::<_, Refusal>(text.to_owned())
    };
    let mut kinds = Vec::new();
    for amendment in amendments {
        kinds.push(match *amendment {
            Amendment::Edit { old_bytes, new_bytes } => {
                Kind::Edit { old: take(old_bytes)?, new: take(new_bytes)? }
            }
            Amendment::Append { heading_bytes, text_bytes, source } => {
                let heading = take(heading_bytes)?;
                let section =
                    (!heading.is_empty()).then(|| Section::parse(&heading)).transpose()?;
                Kind::Append { text: take(text_bytes)?, section, source }
            }
        });
    }
    Ok(kinds)
}

impl Kind {
    /// Returns the page's text after this change, or `None` if the change is not an edit or an
    /// append.
    pub fn amend(&self, path: &Path, page: &str) -> Result<Option<String>> {
        match self {
            Self::Edit { old, new } => edit(path, page, old, new).map(Some),
            Self::Append { text, section, .. } => {
                Ok(Some(markdown::append(page, text, section.as_ref())))
            }
            _ => Ok(None),
        }
    }
}

fn edit(path: &Path, page: &str, old: &str, new: &str) -> Result<String> {
    let refuse = |reason: Reason, how: &str| {
        Refusal::new(reason, format!("the old text is {how} {path}")).with_path(path)
    };
    let Some(at) = page.find(old) else {
        let mut refusal = refuse(Reason::NoMatch, "not in");
        if page.contains(&old.replace('\n', "\r\n")) {
            refusal = refusal.with_hint("the page's lines end in CRLF, so the old text's must too");
        }
        return Err(refusal);
    };
    // Looking again from the next character catches an occurrence that overlaps the first.
    let next = at + old.chars().next().map_or(0, char::len_utf8);
    if page[next..].contains(old) {
        return Err(refuse(Reason::ManyMatches, "more than once in"));
    }
    Ok([&page[..at], new, &page[at + old.len()..]].concat())
}
