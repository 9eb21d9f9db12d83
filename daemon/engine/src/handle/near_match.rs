//! Showing what a failed edit nearly matched. The server adds that to the refusal's hint.
//!
//! This is a read of its own, made after the refusal. The log keeps refusals for ever and no purge
//! reaches them, so the core must not put a page's text into one.

use memhold_core::Result;
use memhold_core::rules::{Caller, Commit, Kind};
use memhold_model::{Path, Reason, Refusal, near_match, work};

use super::Engine;
use crate::admit::{Lane, Part};
use crate::read::View;

/// The edits of a request, which are kept until it is answered.
pub struct Edits {
    engine: Engine,
    caller: Caller,
    pages: Vec<(Path, Vec<Kind>)>,
    or_propose: bool,
}

impl Edits {
    /// Gives `None` if the commit has no edits.
    pub fn of(engine: &Engine, caller: &Caller, commit: &Commit) -> Option<Box<Self>> {
        let pages = Some(commit.edited_pages()).filter(|pages| !pages.is_empty())?;
        let (engine, caller, or_propose) = (engine.clone(), caller.clone(), commit.or_propose);
        Some(Box::new(Self { engine, caller, pages, or_propose }))
    }

    /// Adds the near match to a refusal's hint, if an edit's old text was not found.
    pub async fn explain(self, why: Refusal) -> Refusal {
        let Self { engine, caller, mut pages, or_propose } = self;
        if why.reason == Reason::NoMatch {
            pages.retain(|(path, _)| why.path.as_deref() == Some(path.as_str()));
        } else if !(or_propose && why.reason.can_be_kept() && why.proposal.is_none()) {
            return why;
        }
        // The edits have left the queue, and may now have to wait for a worker.
        let bytes = pages.iter().flat_map(|(_, kinds)| kinds).map(Kind::bytes).sum();
        let account = engine.account(Some(&caller), Lane::Ordinary);
        if !account.has_room(Part::Queued, bytes) {
            return why;
        }
        let _held = account.charge(Part::Queued, bytes);
        let find = move |view: &View| {
            Ok(pages.iter().find_map(|(path, kinds)| find_near_match(view, path, kinds).ok()?))
        };
        let Ok(Some(near)) = engine.read(&caller, find).await else { return why };
        let hint = format!("{}; {near}", why.hint);
        why.with_hint(hint)
    }
}

fn find_near_match(view: &View, path: &Path, kinds: &[Kind]) -> Result<Option<String>> {
    let mut text = view.text(&view.page(path, None)?.page)?;
    for kind in kinds {
        work::step_text(text.len())?;
        match (kind.amend(path, &text), kind) {
            (Err(why), Kind::Edit { old, .. }) if why.reason == Reason::NoMatch => {
                return Ok(near_match::describe(&text, old));
            }
            (amended, _) => text = amended?.map_or(text, Into::into),
        }
    }
    Ok(None)
}
