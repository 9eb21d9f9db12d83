//! Promotions: the lines that managers put into everyone's brief. A line is a text of its own, so
//! no change to its page can alter it.

use std::sync::Arc;

use memhold_model::{Base, Level, Path, Reason, Refusal, Revision, Sha256, limits, secret};
use minicbor::{Decode, Encode};

use crate::decide::Deciding;
use crate::page::Page;
use crate::record::{Event, EventId};
use crate::text::Text;
use crate::{Result, State};

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Promotion {
    /// The event beside which the line is stored.
    #[n(0)]
    pub line: EventId,
    #[n(1)]
    pub vouched: Vouched,
    /// Only the page's owner gets the line.
    #[n(2)]
    pub owner_only: bool,
}

/// The page as it was when a manager chose the line.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Vouched {
    #[n(0)]
    pub path: Path,
    #[n(1)]
    pub revision: Revision,
    #[n(2)]
    pub sha256: Sha256,
}

impl Vouched {
    pub fn still_holds(&self, page: &Page) -> bool {
        self.sha256 == page.content.sha256 && self.path.as_str() == page.path.as_str()
    }
}

/// A promotion, and where its page is now.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Promoted {
    #[n(0)]
    pub path: Path,
    #[n(1)]
    pub promotion: Promotion,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct PromotionEvent {
    #[n(0)]
    pub path: Path,
    #[n(1)]
    pub page: EventId,
    #[n(2)]
    pub before: Option<Promotion>,
    #[n(3)]
    pub after: Option<Promotion>,
}

#[derive(Clone, Debug)]
pub struct Change {
    pub path: Path,
    /// Absent to demote.
    pub line: Option<Text>,
    pub base: Option<Base>,
    /// For a line that is put back, what it was first chosen for.
    pub vouched: Option<Vouched>,
    pub owner_only: bool,
}

pub fn line(text: &str) -> Result<Text> {
    limits::check("the line", text.len(), limits::PROMOTED_LINE_BYTES, "bytes")?;
    secret::check("the line", text)?;
    let breaks = |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}');
    if text.trim().is_empty() || text.contains(breaks) {
        return Err(Refusal::invalid("what is promoted is one line of text"));
    }
    Ok(Arc::new(text.to_owned()))
}

impl State {
    pub fn promotion(&self, path: &Path) -> Option<&Promotion> {
        self.promotions.get(path.key()).map(|row| &row.promotion)
    }

    pub(crate) fn apply_promotion(&mut self, PromotionEvent { path, after, .. }: &PromotionEvent) {
        match after.clone() {
            Some(promotion) => {
                self.promotions.put(path.key_bytes(), Promoted { path: path.clone(), promotion })
            }
            None => self.promotions.remove(path.key_bytes()),
        }
    }

    pub(crate) fn move_promotion(&mut self, from: &Path, to: &Path) {
        if let Some(promotion) = self.promotion(from).cloned() {
            self.promotions.remove(from.key_bytes());
            self.promotions.put(to.key_bytes(), Promoted { path: to.clone(), promotion });
        }
    }
}

impl Deciding<'_> {
    /// `page` is what stands at the change's path.
    pub fn change_promotion(&mut self, change: &Change, page: Option<&Page>) -> Result<()> {
        let path = &change.path;
        self.rights.require(Level::Manage, path)?;
        let page = page.ok_or_else(|| self.state.not_found(path))?;
        self.check_base(path, change.base, Some(page), None)?;
        let before = self.state.promotion(path).cloned();
        let Some(line) = &change.line else {
            if before.is_none() {
                let refusal =
                    Refusal::new(Reason::NotFound, format!("{path} has no promoted line"));
                return Err(refusal.with_hint("list the promotions").with_path(path));
            }
            self.demote(page);
            return Ok(());
        };
        if before.is_none() {
            let count = self.state.promotions.count() + 1;
            limits::check("the store", count, limits::PROMOTIONS, "promoted lines")
                .map_err(|why| why.with_hint("demote some"))?;
        }
        let vouched = change.vouched.clone().unwrap_or_else(|| Vouched {
            path: page.path.clone(),
            revision: page.revision,
            sha256: page.content.sha256,
        });
        let promotion =
            Promotion { line: self.next_event(), vouched, owner_only: change.owner_only };
        self.draft.texts.push((promotion.line, line.clone()));
        let (path, after) = (page.path.clone(), Some(promotion));
        self.emit(Event::Promotion(PromotionEvent { path, page: page.id, before, after }));
        Ok(())
    }

    /// Removes the page's line, if it has one.
    pub fn demote(&mut self, page: &Page) {
        if let before @ Some(_) = self.state.promotion(&page.path).cloned() {
            let path = page.path.clone();
            self.emit(Event::Promotion(PromotionEvent {
                path,
                page: page.id,
                before,
                after: None,
            }));
        }
    }
}
