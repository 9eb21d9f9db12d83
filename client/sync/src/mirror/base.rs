//! Finding the text that a save was made from.
//!
//! As a rule that is the file's base. But a program that read the file just before sync replaced it
//! saves a change to the older text, and so does an editor that still shows an edit which sync has
//! filed as a proposal. Measured against the base, such a save would remove others' lines, and add
//! its own earlier ones again.

use memhold_client::{ProposalState, Reason, Result};
use memhold_model::merge::changed_lines;

use super::journal::{Base, Version};
use super::settle::Pair;
use crate::Outcome;

pub enum BaseText {
    /// There is no base, or it is from another store or from after this one's backup.
    Unknown,
    /// The store had it, and can no longer show it.
    Erased,
    Text(String),
}

impl BaseText {
    pub fn is_known(&self) -> bool {
        !matches!(self, Self::Unknown)
    }
}

fn distance(old: &str, new: &str) -> usize {
    let (removed, added) = changed_lines(old, new);
    removed.len() + added.len()
}

impl Pair<'_> {
    pub async fn version_text(&self, version: Version) -> Result<BaseText> {
        if let Some(page) = self.page.as_ref().filter(|page| page.version.sha256 == version.sha256)
        {
            return Ok(BaseText::Text(page.text.clone()));
        }
        match self.mirror.client.get_at(&self.entry.path, version.revision).await {
            Ok(then) if then.sha256 == version.sha256 => Ok(BaseText::Text(then.content)),
            Err(why) if matches!(why.reason, Reason::Erased | Reason::Forbidden) => {
                Ok(BaseText::Erased)
            }
            Err(why) if why.reason != Reason::NotFound => Err(why),
            _ => Ok(BaseText::Unknown),
        }
    }

    pub async fn base_text(&self, base: Option<&Base>) -> Result<BaseText> {
        match base {
            None => Ok(BaseText::Unknown),
            Some(Base::Version(version)) => self.version_text(*version).await,
            Some(Base::Save { page: Some(page), .. })
                if !self.version_text(*page).await?.is_known() =>
            {
                Ok(BaseText::Unknown)
            }
            Some(Base::Save { text, .. }) => Ok(BaseText::Text(text.clone())),
        }
    }

    /// Forgets the last proposal once it is closed. If it made the page, its text is the file's base.
    pub async fn check_proposal(&mut self) -> Result<()> {
        let Some(id) = self.entry.proposed.as_ref().map(|proposed| proposed.id) else {
            return Ok(());
        };
        let state = match self.mirror.client.review(id).await {
            Ok(review) => review.proposal.state,
            Err(why) if why.stops_everything() => return Err(why),
            Err(_) => None,
        };
        let is_new_file = self.entry.base.is_none() && self.mirror.folder.exists(&self.entry.file);
        // A new file stays where it is, and must not be proposed again for having been rejected.
        if state == Some(ProposalState::Open) || (is_new_file && self.page.is_none()) {
            return Ok(());
        }
        if let Some(proposed) = self.entry.proposed.take()
            && is_new_file
            && state == Some(ProposalState::Accepted)
        {
            self.entry.base = Some(Base::of(&proposed.saved, self.version()));
        }
        self.record()
    }

    /// Makes an earlier text the file's base if the save has nothing of what came after that text.
    pub async fn correct_base(&mut self, saved: &str, mut base: BaseText) -> Result<BaseText> {
        let mut earlier = Vec::new();
        for displaced in self.entry.displaced.iter().filter(|displaced| displaced.is_recent) {
            // A save of just the earlier text can only be meant to take the newer lines out.
            if let BaseText::Text(text) = self.base_text(Some(&displaced.base)).await?
                && text != saved
            {
                earlier.push(text);
            }
        }
        let proposed = self
            .entry
            .proposed
            .as_ref()
            .filter(|_| self.page.as_ref().is_some_and(|page| !page.is_mine));
        earlier.extend(proposed.map(|proposed| proposed.saved.clone()));

        let mut is_updated = false;
        if let BaseText::Text(text) = &mut base
            && !earlier.is_empty()
        {
            let whole = distance(text, saved);
            let measured = earlier.into_iter().map(|earlier| (distance(&earlier, saved), earlier));
            let on_the_way = measured
                .filter(|(rest, earlier)| *rest < whole && distance(text, earlier) + rest <= whole);
            if let Some((_, nearest)) = on_the_way.min() {
                if let Some(proposed) = proposed.filter(|proposed| proposed.saved == saved) {
                    let mut report = self.report(Outcome::Restored).saying("the edit is not new");
                    report.proposal = Some(proposed.id);
                    self.reports.push(report);
                }
                let page = self.entry.base.as_ref().and_then(Base::page);
                (self.entry.base, is_updated) = (Some(Base::of(&nearest, page)), true);
                *text = nearest;
            }
        }
        for displaced in &mut self.entry.displaced {
            is_updated |= std::mem::take(&mut displaced.is_recent);
        }
        if is_updated {
            self.record()?;
        }
        Ok(base)
    }
}
