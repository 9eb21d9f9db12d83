//! A watcher that is resumed after each batch. From it the model learns its versions' revisions.

use memhold_core::events::{How, PageEvent};
use memhold_engine::{Outlet, Watch};
use memhold_model::{Reason, Revision, Sha256};

use super::send::block_on;
use super::{Checked, World, same};
use crate::command::real_path;

const WHOLE: &str = "watches_are_whole";

impl World {
    fn watch(&mut self) -> Result<Watch, memhold_model::Refusal> {
        let (caller, since) = (self.caller("admin").unwrap(), Revision(self.seen.cursor));
        self.running().engine.watch(caller, real_path("/"), Some(since), Outlet::unique())
    }

    pub(super) fn check_jump(&mut self) -> Checked {
        let resumed = self.watch().err().map(|why| why.reason);
        same("time_never_rewinds", "an old cursor's answer", resumed, Some(Reason::Resync))?;
        self.seen.cursor = self.view().revision().0;
        let has_jumped = self.seen.cursor >= self.model.wall * 1_000_000;
        same("time_never_rewinds", "whether the counter jumped", has_jumped, true)
    }

    /// Resumes the watcher until it has caught up.
    pub(super) fn follow_watch(&mut self) -> Checked {
        let (failed, latest) = (|why| format!("{WHOLE}: {why}"), self.view().revision().0);
        while self.seen.cursor < latest {
            let (events, cursor) =
                block_on(&self.workers(), self.watch().map_err(failed)?.next()).map_err(failed)?;
            for event in events.iter().filter_map(|shown| shown.entry.event.page()) {
                self.check_event(event)?;
            }
            self.seen.cursor = cursor.0;
        }
        self.seen.latest = latest;
        same(WHOLE, "the count of page events", self.seen.versions, self.model.history.len())
    }

    /// It must follow from the one before, and be the model's next version.
    fn check_event(&mut self, PageEvent { page, from, how, previous, .. }: &PageEvent) -> Checked {
        let (revision, is_deletion) = (page.revision.0, *how == How::Delete);
        let before = self.seen.mirror.remove(from.as_ref().unwrap_or(&page.path).as_str());
        self.seen.mirror.extend((!is_deletion).then(|| (page.path.to_string(), revision)));
        let (earlier, next) = self.model.history.split_at_mut(self.seen.versions);
        let version = next.first_mut().ok_or(format!("once: {revision} is a version too many"))?;
        same(
            WHOLE,
            "the next event",
            (page.path.as_str(), is_deletion, page.content.sha256),
            (version.path, version.is_deletion, Sha256::of(&*version.text)),
        )?;
        let last = earlier.iter().rfind(|it| it.page == version.page);
        let before = before.or(last.filter(|it| it.is_deletion).and_then(|it| it.revision));
        same(WHOLE, "the revision before an event", previous.map(|it| it.0), before)?;
        (version.revision, self.seen.versions) = (Some(revision), self.seen.versions + 1);
        let is_new = revision > self.seen.latest;
        same("time_never_rewinds", "whether a new version's revision is new", is_new, true)
    }
}
