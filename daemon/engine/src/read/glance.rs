//! What a thread that serves calls may read for itself: a few rows, and a small text that is in
//! memory. Everything else takes a [`View`](super::View), which exists only on a worker.

use std::sync::Arc;

use memhold_core::Result;
use memhold_core::events::{Page, Timestamp};
use memhold_core::rules::{Caller, Rights};
use memhold_model::{Path, ReadBy, Revision, limits};

use super::page::OwnedPage;
use super::view::{Reads, View};
use crate::admit::{Lane, Part};
use crate::base::Published;

/// The published state, for one caller. Do not hold it across a wait.
pub(crate) struct Glance<'a> {
    published: Arc<Published>,
    caller: &'a Caller,
    now: Timestamp,
}

impl Glance<'_> {
    pub fn revision(&self) -> Revision {
        self.published.state.revision()
    }

    pub fn rights(&self) -> Result<Rights<'_>> {
        Rights::of(&self.published.state, self.caller, self.now)
    }

    pub fn check_cursor(&self, cursor: Revision) -> Result<()> {
        self.published.state.history.check_cursor(cursor)
    }

    fn page(&self, path: &Path) -> Result<OwnedPage> {
        let state = &self.published.state;
        self.rights()?.require_read(path)?;
        let page = state.pages.get(path)?.ok_or_else(|| state.pages.not_found(path))?;
        state.erasures.check_not_erased(&page)?;
        Ok(OwnedPage { owner: state.owner(&page.path)?, page: Page::clone(&page) })
    }
}

impl Reads {
    pub fn glance<'a>(&self, caller: &'a Caller) -> Result<Glance<'a>> {
        Ok(Glance { published: self.published.latest()?, caller, now: self.clock.wall() })
    }

    /// Gives a version of a page and its text. A small one that is at hand takes no worker.
    pub async fn get(
        self: &Arc<Self>,
        caller: &Caller,
        path: Path,
        at: Option<Revision>,
    ) -> Result<(OwnedPage, String)> {
        let mut bytes = limits::PAGE_BYTES;
        if at.is_none() {
            let glance = self.glance(caller)?;
            let found = glance.page(&path)?;
            let Page { id, revision, content, .. } = found.page;
            bytes = content.size as usize;
            if bytes <= limits::SMALL_BYTES
                && self
                    .accounts
                    .of(&caller.actor.agent, Lane::Ordinary)
                    .has_room(Part::Unsent, bytes)
                && let Some(text) = self.texts.at_hand(&content)
            {
                self.leave_receipt(
                    caller,
                    (glance.now, glance.revision()),
                    id,
                    revision,
                    ReadBy::Get,
                );
                return Ok((found, String::clone(&text)));
            }
        }
        let read = move |view: &View| {
            let found = view.page(&path, at)?;
            let text = view.shown_text(&found.page)?;
            view.reads.texts.keep(found.page.content.text, text.clone());
            Ok((found, String::clone(&text)))
        };
        self.read(caller, Lane::Ordinary, bytes, read).await
    }
}
