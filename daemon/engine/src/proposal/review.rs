//! What a reviewer is shown of a proposal. The daemon works it out, so no author can leave a loss
//! unmentioned. An accept works it out again, to check that it would do what was shown.

use std::time::Duration;

use memhold_core::Result;
use memhold_core::events::{Citation, ProposalEvent, Text};
use memhold_core::rules::proposal_closed;
use memhold_model::facts::Fact;
use memhold_model::merge::changed_lines;
use memhold_model::{Hashing, Path, ProposalState, ProposedAction, Revision, limits, work};

use super::effect::{Effect, Effects, as_applied, as_filed, filed_events};
use super::fit::place;
use super::warnings::Warnings;
use super::{Summary, summary_and_merge, warnings};
use crate::base::unless_erased;
use crate::read::{Cursor, Size, View};

/// A page with more changed text than this has its lines listed without a diff.
const DIFF_BYTES: usize = 256 << 10;
const LISTED_FACTS: usize = 2000;
/// This much of a reply is left for the summary that comes with a review.
const SUMMARY_BYTES: usize = 64 << 10;

pub struct ReviewedPage {
    pub path: Path,
    pub action: ProposedAction,
    pub to: Option<Path>,
    pub base: Option<Revision>,
    pub is_merged: bool,
    pub removed: Vec<String>,
    pub added: Vec<String>,
    pub diff: String,
}

pub struct Evidence {
    pub citation: Citation,
    /// This is `None` if the caller may not read the source.
    pub source_name: Option<String>,
    /// This is `None` if the source was purged.
    pub quote: Option<Text>,
}

pub struct Check {
    pub name: String,
    pub passed: bool,
    pub output: String,
}

#[derive(Default)]
pub struct Review {
    pub pages: Vec<ReviewedPage>,
    /// The facts that are in the pages before, and nowhere in them afterwards.
    pub lost: Vec<Fact>,
    pub lost_count: usize,
    /// How many of those have given way to something that is in a quote.
    pub corrected_count: usize,
    /// The facts that are in the pages afterwards, and neither in them before nor in a quote.
    pub unsupported: Vec<Fact>,
    pub unsupported_count: usize,
    pub evidence: Vec<Evidence>,
    pub checks: Vec<Check>,
    /// The digest changes if the removed or added lines do, or their headings, or what is lost.
    pub digest: String,
    /// The pages show what was asked, and not what was or would be applied.
    pub is_as_filed: bool,
    pub next_cursor: Cursor,
}

/// Making the diff costs a second comparison, so it is left out unless the page is `to_show`.
fn reviewed(effect: &Effect, to_show: bool) -> ReviewedPage {
    let (removed, added) = changed_lines(&effect.old, &effect.new);
    let bytes: usize = removed.iter().chain(&added).map(|line| line.len() + 2).sum();
    let diff = (to_show && bytes <= DIFF_BYTES).then(|| {
        let mut config = similar::TextDiff::configure();
        // Every line gets an ending, or a last line without one would show as changed by an append.
        let ended = |text: &str| text.lines().flat_map(|line| [line, "\n"]).collect::<String>();
        let (old, new) = (ended(&effect.old), ended(&effect.new));
        let diff = config.timeout(Duration::from_secs(2)).diff_lines(&old, &new);
        diff.unified_diff().context_radius(2).to_string()
    });
    let written = |lines: Vec<String>| lines.into_iter().filter(|line| !line.is_empty()).collect();
    ReviewedPage {
        path: effect.path.clone(),
        action: effect.action,
        to: effect.to.clone(),
        base: effect.base.as_ref().map(|page| page.revision),
        is_merged: effect.is_merged,
        removed: written(removed),
        added: written(added),
        diff: diff.filter(|diff| diff.len() <= 2 * DIFF_BYTES).unwrap_or_default(),
    }
}

/// Works out a review, without its pages. The lines of all those could take gigabytes, so `take` is
/// given one at a time, from the page `first` on, for as long as it returns true.
pub(super) fn assess(
    view: &View,
    id: Revision,
    effects: &Effects<'_>,
    first: usize,
    mut take: impl FnMut(&Review, usize, ReviewedPage) -> bool,
) -> Result<Review> {
    let (state, rights) = (view.state(), view.rights()?);
    let mut review = Review::default();
    for (text, event) in filed_events(view, id)? {
        let stored = || unless_erased(view.stored(text));
        match event {
            ProposalEvent::Cited(citation) => review.evidence.push(Evidence {
                source_name: rights.source(citation.source).ok().map(|source| source.name),
                quote: if state.erasures.is_purged(citation.source) { None } else { stored()? },
                citation,
            }),
            ProposalEvent::Checked(passed) => {
                let text = stored()?.unwrap_or_default();
                let (name, output) = text.split_once('\n').unwrap_or_default();
                review.checks.push(Check { name: name.into(), passed, output: output.into() });
            }
            _ => {}
        }
    }
    let Warnings { lost, unsupported } = warnings::find(view, id, effects, &review.evidence)?;
    (review.lost_count, review.unsupported_count) =
        (lost.0.len() + lost.1, unsupported.0.len() + unsupported.1);
    (review.lost, review.unsupported) = (lost.0, unsupported.0);
    review.corrected_count = review.lost.iter().filter(|fact| fact.replaced_by.is_some()).count();
    let lost = Vec::from_iter(review.lost.iter().map(|fact| (fact.kind, &fact.text)));
    let lost = serde_json::to_vec(&lost).unwrap_or_default();
    // If the list must be cut, the corrections are what goes.
    review.lost.sort_by_key(|fact| fact.replaced_by.is_some());
    review.lost.truncate(LISTED_FACTS);
    review.unsupported.truncate(LISTED_FACTS);

    // What is hashed is the JSON of a pair: the list of pages, and the lost facts.
    let (mut shown, mut wants_more) = (Hashing::default(), true);
    shown.add("[[");
    for (at, effect) in effects.iter().enumerate() {
        let effect = &effect?;
        work::step_text(effect.old.len() + effect.new.len())?;
        let is_wanted = wants_more && at >= first;
        let page = reviewed(effect, is_wanted);
        let to = page.to.as_ref().map(Path::as_str);
        let headings = place(&effect.old, &effect.new);
        let fields = (page.path.as_str(), page.action, to, &page.removed, &page.added, headings);
        shown.add(if at == 0 { "" } else { "," });
        shown.add(serde_json::to_vec(&fields).unwrap_or_default());
        if is_wanted {
            wants_more = take(&review, at, page);
        }
    }
    shown.add([b"],", &lost[..], b"]"].concat());
    review.digest = shown.finish().to_string()[..16].to_owned();
    Ok(review)
}

/// An open proposal is shown as it would apply now, or as the part that `only` names would. An
/// accepted one as it was applied, and any
/// other as it was filed. The cursor is the number of the first page; a later part has only pages
/// and the digest.
pub fn review_proposal(
    view: &View,
    id: Revision,
    only: &[Path],
    cursor: &Cursor,
    review_size: Size<Review>,
    page_size: Size<ReviewedPage>,
) -> Result<(Summary, Review)> {
    let (summary, merged) = summary_and_merge(view, id, only)?;
    if summary.ending.is_some() && !only.is_empty() {
        return Err(proposal_closed(id, summary.state).with_hint("show it whole"));
    }
    let effects = match (summary.state, &summary.ending) {
        (ProposalState::Purged, _) => return Ok((summary, Review::default())),
        (ProposalState::Open, _) => Some(merged),
        (ProposalState::Accepted, Some((ending, _))) => {
            as_applied(view, id, ending.header.revision)?
        }
        _ => None,
    };
    let is_as_filed = effects.is_none();
    let effects = match effects {
        Some(effects) => effects,
        None => unless_erased(as_filed(view, id))?.unwrap_or_default(),
    };
    let (first,): (usize,) = cursor.read()?.unwrap_or_default();
    let (mut pages, mut next_cursor, mut bytes) = (Vec::new(), Cursor::default(), SUMMARY_BYTES);
    let review = assess(view, id, &effects, first, |review, at, page| {
        if at == first && cursor.is_empty() {
            bytes += review_size(review);
        }
        bytes += page_size(&page);
        // A later part has at least one page, so that the list comes to an end.
        if bytes > limits::REPLY_BYTES && (at > first || cursor.is_empty()) {
            next_cursor = Cursor::of(&[&at]);
            return false;
        }
        pages.push(page);
        true
    })?;
    let review = match cursor.is_empty() {
        true => Review { is_as_filed, ..review },
        false => Review { digest: review.digest, ..Review::default() },
    };
    Ok((summary, Review { pages, next_cursor, ..review }))
}
