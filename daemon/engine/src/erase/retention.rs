//! Retention, which erases the text of versions and sources that are older than the operator wants
//! to keep.
//!
//! Now and then this thread finds the text that has become too old, and has the committer log that
//! it is gone. It then waits for the eraser to remove the bytes, and has the log give the room
//! back.

use std::sync::Arc;
use std::time::Duration;

use memhold_core::Result;
use memhold_core::events::{Event, EventId, How, Timestamp};
use memhold_core::schedule::{RetentionRound, Trim};
use memhold_core::state::{Entry, State, Window};
use memhold_core::tables::Order;
use memhold_model::{Reason, Refusal, Revision, limits};

use crate::admit::Inbox;
use crate::base::{Metrics, Publisher, StoreClock, TextStore};
use crate::cluster::{Membership, not_leading};

/// Text outlasts its retention by at most a tenth of it, or a day.
const SWEEPS: u32 = 10;
const LONGEST_REST: Duration = Duration::from_secs(24 * 3600);
const REST_AFTER_FAILURE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(100);
/// The committer drops a round whose batch fails, so this thread does not wait for ever.
const COMMIT_POLLS: usize = 300;

pub struct Retention {
    pub(crate) texts: Arc<TextStore>,
    pub(crate) published: Arc<Publisher>,
    pub(crate) membership: Arc<Membership>,
    pub(crate) inbox: Arc<Inbox>,
    pub(crate) clock: Arc<StoreClock>,
    pub(crate) metrics: Arc<Metrics>,
    /// How long old text is kept.
    pub(crate) retention: Duration,
    /// Nothing up to this revision is left to erase. The log may not say so, because only a round
    /// that erases something is logged.
    pub(crate) swept: Revision,
}

impl Retention {
    /// Runs until the committer is gone.
    pub(crate) fn run(mut self) {
        let mut due = Duration::ZERO;
        while self.published.state().is_ok() {
            let now = self.clock.uptime();
            if !self.membership.is_deciding() {
                // Taking the lead sets the uptime anew, so an earlier due time would mean nothing.
                due = Duration::ZERO;
            } else if now >= due {
                let rest = (self.retention / SWEEPS).min(LONGEST_REST);
                let swept = self.sweep(|| {
                    std::thread::park_timeout(POLL);
                    Ok(())
                });
                due = now + if swept.is_ok() { rest } else { rest.min(REST_AFTER_FAILURE) };
                if let Err(why) = swept
                    && why.reason != Reason::Unavailable
                {
                    tracing::error!("retention has fallen behind: {}", why.message);
                    self.metrics.retention_failures.inc();
                }
            }
            std::thread::park_timeout(POLL);
        }
    }

    /// Erases all that is too old now. `wait` is called to let the committer and the eraser get on.
    /// If it fails, so does the sweep.
    pub fn sweep(&mut self, mut wait: impl FnMut() -> Result<()>) -> Result<()> {
        self.swept = self.swept.max(self.published.latest()?.state.erasures.last_round().reached);
        let horizon = self.horizon()?;
        let mut window = Window::new(self.swept, horizon);
        while window.after < window.before {
            let (round, last) = self.plan(window)?;
            if !(round.trims.is_empty() && round.sources.is_empty()) {
                let (pages, sources) = (round.trims.len(), round.sources.len());
                self.commit(round, &mut wait)?;
                tracing::info!(pages, sources, "erased text that was past its retention");
            }
            window.after = last;
        }
        self.swept = horizon;
        while self.published.state().is_ok() && self.texts.reclaim()? {}
        Ok(())
    }

    /// The revision up to which every record is older than the retention.
    fn horizon(&self) -> Result<Revision> {
        let state = self.published.state()?;
        let age = u64::try_from(self.retention.as_micros()).unwrap_or(u64::MAX);
        let cutoff = Timestamp(self.clock.wall().0.saturating_sub(age));
        let mut horizon = state.history.revision_before(cutoff)?.max(self.swept);
        let later = Window::new(horizon, state.revision());
        for entry in state.history.entries(later, Order::Ascending) {
            let entry = entry?;
            if entry.header.time >= cutoff {
                break;
            }
            horizon = entry.header.revision;
        }
        Ok(horizon)
    }

    /// Plans one round from the start of a window that ends at the horizon. Also returns the last
    /// event that it looked at.
    fn plan(&self, window: Window) -> Result<(RetentionRound, EventId)> {
        let state = self.published.state()?;
        let horizon = window.before.revision;
        let (mut round, mut bytes, mut last) = (RetentionRound::default(), 0, window.after);
        for (scanned, entry) in state.history.entries(window, Order::Ascending).enumerate() {
            let entry = entry?;
            if round.trims.len() + round.sources.len() >= limits::COMMIT_CHANGES
                || bytes >= limits::COMMIT_BYTES
                || scanned >= limits::REPLY_SCAN_ROWS
            {
                round.reached = Revision(entry.header.revision.0 - 1);
                return Ok((round, last));
            }
            last = entry.id();
            if let Event::Source(event) = &entry.event
                && event.first_turn.is_some()
                && state.source_is_unchanged(&event.source)?
            {
                round.sources.push(event.source.clone());
            } else if let Some(trim) = self.trim(&state, &entry, horizon)? {
                bytes += trim.copy.as_ref().map_or(0, |copy| copy.len());
                round.trims.push(trim);
            }
        }
        Ok((RetentionRound { reached: horizon, ..round }, window.before))
    }

    /// If an event is its page's last before the horizon, the page's text from before it can go. A
    /// version that is stored as splices needs that text, so it gets a whole copy.
    fn trim(&self, state: &State, entry: &Entry, horizon: Revision) -> Result<Option<Trim>> {
        let Some(event) = entry.event.page() else { return Ok(None) };
        let (page, is_deleted) = (event.page.clone(), event.how == How::Delete);
        let floor = if is_deleted { entry.id() } else { page.content.text };
        if !state.erasures.has_text_before(page.id, floor)? {
            return Ok(None);
        }
        if is_deleted {
            return Ok(Some(Trim { page, floor, copy: None }));
        }
        let last = state.history.last_change(&page.path, horizon)?;
        if last.is_none_or(|last| last.id() != entry.id()) {
            return Ok(None);
        }
        if page.content.splices == 0 {
            return Ok(Some(Trim { page, floor, copy: None }));
        }
        match state.read(&*self.texts, &page) {
            Ok(copy) => Ok(Some(Trim { page, floor, copy: Some(copy) })),
            // The page has just been purged, or was lost in a salvage.
            Err(why) if why.reason == Reason::Erased => Ok(None),
            // Its older versions may be all that can be read, and other pages must not wait for it.
            Err(why) if why.reason == Reason::Damaged => {
                tracing::warn!(path = %page.path, "retention has passed over a damaged page");
                self.metrics.retention_failures.inc();
                Ok(None)
            }
            Err(why) => Err(why),
        }
    }

    /// Returns once the round is logged and its bytes are gone.
    fn commit(&self, round: RetentionRound, mut wait: impl FnMut() -> Result<()>) -> Result<()> {
        let before = self.published.latest()?.state.revision();
        self.inbox.post_round(round);
        for polls in 0.. {
            wait()?;
            let state = self.published.state()?;
            if !self.membership.is_deciding() {
                return Err(not_leading());
            }
            let logged = state.erasures.last_round().revision;
            if logged > before && !state.erasures.is_pending(logged) {
                break;
            }
            if logged <= before && polls >= COMMIT_POLLS {
                return Err(Refusal::new(Reason::Other, "the log did not take its record"));
            }
        }
        Ok(())
    }
}
