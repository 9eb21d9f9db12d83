//! Promoting a line into everyone's brief, and demoting it. Only a manager of the page may do
//! either.

use std::sync::Arc;

use memhold_model::{Base, Level, Path, Reason, Refusal, limits, secret};

use super::deciding::Deciding;
use crate::events::{Event, Page, Promotion, PromotionEvent, Text, Vouched};
use crate::tables::Result;

#[derive(Clone, Debug)]
pub struct PromotionChange {
    pub path: Path,
    /// The line to promote, or `None` to demote the page's line.
    pub line: Option<Text>,
    pub base: Option<Base>,
    /// If a line is being put back, this is the version that it was first chosen for.
    pub vouched: Option<Vouched>,
    pub owner_only: bool,
}

/// Checks the text of a line that is to be promoted.
pub fn promoted_line(text: &str) -> Result<Text> {
    limits::check("the line", text.len(), limits::PROMOTED_LINE_BYTES, "bytes")?;
    secret::check("the line", text)?;
    let breaks = |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}');
    if text.trim().is_empty() || text.contains(breaks) {
        return Err(Refusal::invalid("what is promoted is one line of text"));
    }
    Ok(Arc::new(text.to_owned()))
}

fn promotion_event(page: &Page, before: Option<Promotion>, after: Option<Promotion>) -> Event {
    Event::Promotion(PromotionEvent { path: page.path.clone(), page: page.id, before, after })
}

impl Deciding<'_> {
    /// Promotes or demotes the line of `page`, which is what stands at the change's path.
    pub fn set_promotion(&mut self, change: &PromotionChange, page: Option<&Page>) -> Result<()> {
        let path = &change.path;
        self.rights.require(Level::Manage, path)?;
        let page = page.ok_or_else(|| self.state.pages.not_found(path))?;
        self.check_base(path, change.base, Some(page), None)?;
        let before = self.state.promotions.get(path).cloned();
        let Some(line) = &change.line else {
            if before.is_none() {
                let message = format!("{path} has no promoted line");
                let refusal = Refusal::new(Reason::NotFound, message).with_path(path);
                return Err(refusal.with_hint("list the promotions"));
            }
            self.demote(page);
            return Ok(());
        };
        if before.is_none() {
            let count = self.count_promotions() + 1;
            limits::check("the store", count, limits::PROMOTIONS, "promoted lines")
                .map_err(|why| why.with_hint("demote some"))?;
        }
        let vouched = change.vouched.clone().unwrap_or_else(|| Vouched {
            path: page.path.clone(),
            revision: page.revision,
            sha256: page.content.sha256,
        });
        let after = Promotion { line: self.next_event(), vouched, owner_only: change.owner_only };
        self.attach(line.clone());
        self.emit(promotion_event(page, before, Some(after)));
        Ok(())
    }

    /// Counts the store's promoted lines as the draft would leave them.
    fn count_promotions(&self) -> usize {
        let (mut brought, mut taken) = (0, 0);
        for event in &self.draft.events {
            if let Event::Promotion(PromotionEvent { before, after, .. }) = event {
                brought += usize::from(after.is_some());
                taken += usize::from(before.is_some());
            }
        }
        (self.state.promotions.by_path.count() + brought).saturating_sub(taken)
    }

    /// Removes the page's line, if it has one.
    pub fn demote(&mut self, page: &Page) {
        if let Some(before) = self.state.promotions.get(&page.path) {
            self.emit(promotion_event(page, Some(before.clone()), None));
        }
    }
}
