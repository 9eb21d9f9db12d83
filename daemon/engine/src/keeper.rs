//! Retention. Now and then the keeper finds the text that has become too old, has the committer log
//! that it is gone, waits for the librarian to erase it, and has the log give the room back.

use std::sync::Arc;
use std::time::Duration;

use memhold_core::expiry::{Expiry, Trim};
use memhold_core::history::{Entry, Window};
use memhold_core::page::How;
use memhold_core::record::{Event, EventId};
use memhold_core::table::Order;
use memhold_core::{Result, State, Timestamp};
use memhold_model::{Reason, Refusal, Revision, limits};

use crate::engine::Shared;

/// Text outlasts its retention by at most a tenth of it, or a day.
const SWEEPS: u32 = 10;
const LONGEST_REST: Duration = Duration::from_secs(24 * 3600);
const REST_AFTER_FAILURE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(100);
/// The committer drops a round whose batch fails, so the keeper does not wait for ever.
const COMMIT_POLLS: usize = 300;

pub struct Keeper {
    shared: Arc<Shared>,
    retention: Duration,
    /// Nothing up to here is left to erase. Only a round that erases something is logged.
    swept: Revision,
}

fn pause() -> Result<()> {
    std::thread::park_timeout(POLL);
    Ok(())
}

impl Keeper {
    pub(crate) fn new(shared: Arc<Shared>, retention: Duration) -> Self {
        Self { shared, retention, swept: Revision(0) }
    }

    /// Runs until the committer is gone.
    pub(crate) fn run(mut self) {
        let mut due = Duration::ZERO;
        while self.shared.state().is_ok() {
            let now = self.shared.clock.uptime();
            if !self.shared.leads() {
                // The uptime is set when a daemon takes the lead.
                due = Duration::ZERO;
            } else if now >= due {
                let rest = (self.retention / SWEEPS).min(LONGEST_REST);
                due = match self.sweep(pause) {
                    Err(why) if why.reason != Reason::Unavailable => {
                        tracing::error!("retention has fallen behind: {}", why.message);
                        self.shared.metrics.retention_failures.inc();
                        now + rest.min(REST_AFTER_FAILURE)
                    }
                    Err(_) => now + rest.min(REST_AFTER_FAILURE),
                    Ok(()) => now + rest,
                };
            }
            std::thread::park_timeout(POLL);
        }
    }

    /// `wait` lets the committer and the librarian get on. If it fails, so does the sweep.
    pub fn sweep(&mut self, mut wait: impl FnMut() -> Result<()>) -> Result<()> {
        self.swept = self.swept.max(self.shared.state()?.expired().reached);
        let horizon = self.horizon()?;
        let mut window = Window::new(self.swept, horizon);
        while window.after < window.before {
            let (expiry, last) = self.plan(window)?;
            if !(expiry.trims.is_empty() && expiry.sources.is_empty()) {
                let (pages, sources) = (expiry.trims.len(), expiry.sources.len());
                self.commit(expiry, &mut wait)?;
                tracing::info!(pages, sources, "erased text that was past its retention");
            }
            window.after = last;
        }
        self.swept = horizon;
        while self.shared.state().is_ok() && self.shared.log.reclaim()? {}
        Ok(())
    }

    /// The revision up to which every record is older than the retention.
    fn horizon(&self) -> Result<Revision> {
        let (state, now) = (self.shared.state()?, self.shared.clock.wall());
        let age = u64::try_from(self.retention.as_micros()).unwrap_or(u64::MAX);
        let cutoff = Timestamp(now.0.saturating_sub(age));
        let mut horizon = state.revision_before(cutoff)?.max(self.swept);
        for entry in state.entries(Window::new(horizon, state.revision()), Order::Ascending) {
            let entry = entry?;
            if entry.header.time >= cutoff {
                break;
            }
            horizon = entry.header.revision;
        }
        Ok(horizon)
    }

    /// One round from the start of a window that ends at the horizon, and the last event looked at.
    fn plan(&self, window: Window) -> Result<(Expiry, EventId)> {
        let (state, horizon) = (self.shared.state()?, window.before.revision);
        let (mut expiry, mut bytes, mut last) = (Expiry::default(), 0, window.after);
        for (scanned, entry) in state.entries(window, Order::Ascending).enumerate() {
            let entry = entry?;
            if expiry.trims.len() + expiry.sources.len() >= limits::COMMIT_CHANGES
                || bytes >= limits::COMMIT_BYTES
                || scanned >= limits::REPLY_SCAN_ROWS
            {
                expiry.reached = Revision(entry.header.revision.0 - 1);
                return Ok((expiry, last));
            }
            last = entry.id();
            match &entry.event {
                Event::Source(event)
                    if event.first_turn.is_some() && state.is_still(&event.source)? =>
                {
                    expiry.sources.push(event.source.clone());
                }
                _ => {
                    let trim = self.trim(&state, &entry, horizon)?;
                    bytes +=
                        trim.as_ref().and_then(|trim| trim.copy.as_ref()).map_or(0, |it| it.len());
                    expiry.trims.extend(trim);
                }
            }
        }
        Ok((Expiry { reached: horizon, ..expiry }, window.before))
    }

    /// The floor that an event sets, if it is its page's last before the horizon.
    fn trim(&self, state: &State, entry: &Entry, horizon: Revision) -> Result<Option<Trim>> {
        let Some(event) = entry.event.page() else { return Ok(None) };
        let (page, is_deleted) = (event.page.clone(), event.how == How::Delete);
        let floor = if is_deleted { entry.id() } else { page.content.text };
        if !state.has_text_before(page.id, floor)? {
            return Ok(None);
        }
        if is_deleted {
            return Ok(Some(Trim { page, floor, copy: None }));
        }
        if state.last_change(&page.path, horizon)?.is_none_or(|last| last.id() != entry.id()) {
            return Ok(None);
        }
        match (page.content.splices > 0).then(|| state.read(&self.shared.texts, &page)).transpose()
        {
            Ok(copy) => Ok(Some(Trim { page, floor, copy })),
            // It has just been purged, or was lost in a salvage.
            Err(why) if why.reason == Reason::Erased => Ok(None),
            // Its older versions may be all that can be read, and other pages must not wait for it.
            Err(why) if why.reason == Reason::Damaged => {
                tracing::warn!(path = %page.path, "retention has passed over a damaged page");
                self.shared.metrics.retention_failures.inc();
                Ok(None)
            }
            Err(why) => Err(why),
        }
    }

    /// Returns once the round is logged and its bytes are gone.
    fn commit(&self, expiry: Expiry, mut wait: impl FnMut() -> Result<()>) -> Result<()> {
        let before = self.shared.state()?.revision();
        self.shared.inbox.post_expiry(expiry);
        for polls in 0.. {
            wait()?;
            let state = self.shared.state()?;
            if !self.shared.leads() {
                return Err(crate::cluster::not_leading());
            }
            let logged = state.expired().revision;
            if logged > before && state.erasures.get(logged.0.to_be_bytes()).is_none() {
                break;
            }
            if logged <= before && polls >= COMMIT_POLLS {
                return Err(Refusal::new(Reason::Other, "the log did not take its record"));
            }
        }
        Ok(())
    }
}
