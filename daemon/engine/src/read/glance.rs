//! What a thread that serves calls may read for itself: a few rows, and a small text that is in
//! memory. Everything else takes a [`View`](super::View), which exists only on a worker.

use std::sync::Arc;

use memhold_core::Result;
use memhold_core::events::{Page, Timestamp};
use memhold_core::rules::{Caller, Rights};
use memhold_model::{Path, ReadBy, Revision, limits};

use super::page::{OwnedPage, PageAndText};
use super::view::{Reads, View};
use crate::admit::{Lane, Part};
use crate::base::Published;

/// The most text that several pages may have, if they are to be read together without a worker.
const AT_HAND_BYTES: usize = 4 * limits::SMALL_BYTES;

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

    fn page(&self, rights: Rights<'_>, path: &Path) -> Result<OwnedPage> {
        let state = &self.published.state;
        rights.require_read(path)?;
        let page = state.pages.get(path)?.ok_or_else(|| state.pages.not_found(path))?;
        state.erasures.check_not_erased(&page)?;
        Ok(OwnedPage { owner: state.owner(&page.path)?, page: Page::clone(&page) })
    }
}

impl Reads {
    pub fn glance<'a>(&self, caller: &'a Caller) -> Result<Glance<'a>> {
        Ok(Glance { published: self.published.latest()?, caller, now: self.clock.wall() })
    }

    fn has_room_to_reply(&self, caller: &Caller, bytes: usize) -> bool {
        self.accounts.of(&caller.actor.agent, Lane::Ordinary).has_room(Part::Unsent, bytes)
    }

    fn note_shown(&self, glance: &Glance<'_>, page: &Page) {
        let moment = (glance.now, glance.revision());
        self.leave_receipt(glance.caller, moment, page.id, page.revision, ReadBy::Get);
    }

    /// Gives a version of a page and its text. A small one that is at hand takes no worker.
    pub async fn get(
        self: &Arc<Self>,
        caller: &Caller,
        path: Path,
        at: Option<Revision>,
    ) -> Result<PageAndText> {
        let mut bytes = limits::PAGE_BYTES;
        if at.is_none() {
            let glance = self.glance(caller)?;
            let found = glance.page(glance.rights()?, &path)?;
            bytes = found.page.content.size as usize;
            if bytes <= limits::SMALL_BYTES
                && self.has_room_to_reply(caller, bytes)
                && let Some(text) = self.texts.at_hand(&found.page.content)
            {
                self.note_shown(&glance, &found.page);
                return Ok((found, String::clone(&text)));
            }
        }
        let read = move |view: &View| view.with_text(view.page(&path, at)?);
        self.read(caller, Lane::Ordinary, bytes, read).await
    }

    /// Does as [`Self::get`] for as many of these pages as fit in a reply, all at the revision that
    /// is returned. A path that could not be parsed keeps its refusal.
    pub async fn get_each(
        self: &Arc<Self>,
        caller: &Caller,
        paths: Vec<Result<Path>>,
        at: Option<Revision>,
    ) -> Result<(Vec<Result<PageAndText>>, Revision)> {
        let mut bytes = paths.len().saturating_mul(limits::PAGE_BYTES);
        if at.is_none() && paths.len() <= limits::SHARED_GETS {
            let glance = self.glance(caller)?;
            let rights = glance.rights()?;
            let find =
                |path: &Result<Path>| glance.page(rights, path.as_ref().map_err(Clone::clone)?);
            let found = Vec::from_iter(paths.iter().map(find));
            bytes = found.iter().flatten().map(|it| it.page.content.size as usize).sum();
            let with_text = |found: Result<OwnedPage>| match found {
                Ok(found) => {
                    let text = self.texts.at_hand(&found.page.content)?;
                    Some(Ok((found, String::clone(&text))))
                }
                Err(why) => Some(Err(why)),
            };
            if bytes <= AT_HAND_BYTES
                && self.has_room_to_reply(caller, bytes)
                && let Some(all) = found.into_iter().map(with_text).collect::<Option<Vec<_>>>()
            {
                for (found, _) in all.iter().flatten() {
                    self.note_shown(&glance, &found.page);
                }
                return Ok((all, glance.revision()));
            }
        }
        let read =
            move |view: &View| Ok((view.each_with_text(paths, at)?, at.unwrap_or(view.revision())));
        self.read(caller, Lane::Ordinary, bytes.min(limits::REPLY_BYTES), read).await
    }
}
