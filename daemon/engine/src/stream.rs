//! Watches and the followed audit log.
//!
//! A stream is only a cursor. It reads the published state when its reader asks for more, so a
//! reader that stalls holds no events and slows nobody, and catching up is the same as keeping up.

use std::pin::Pin;

use memhold_core::Result;
use memhold_core::access::Caller;
use memhold_core::record::EventId;
use memhold_model::{Path, Refusal, Revision, limits};
use tokio::task::yield_now;
use tokio::time::{Instant, Sleep, sleep};

use crate::Engine;
use crate::bells::Bell;
use crate::read::{Filter, Scope, Shown};

/// Decides when a stream speaks: at once, whenever it has events, and otherwise now and then.
#[derive(Default)]
struct Pace {
    /// Made on first use, since that needs a runtime. It is set again only when it has gone off.
    timer: Option<Pin<Box<Sleep>>>,
}

impl Pace {
    /// Waits for `news`. Returns `true` if it is time to reply even without.
    async fn wait(&mut self, news: impl Future<Output = ()>) -> bool {
        let Some(timer) = &mut self.timer else {
            self.timer = Some(Box::pin(sleep(limits::PROGRESS_INTERVAL)));
            return true;
        };
        tokio::select! {
            biased;
            () = &mut *timer => {
                timer.as_mut().reset(Instant::now() + limits::PROGRESS_INTERVAL);
                true
            }
            () = news => false,
        }
    }
}

pub struct Watch {
    engine: Engine,
    caller: Caller,
    pace: Pace,
    bell: Bell,
    scope: Scope,
    cursor: Revision,
}

impl Watch {
    pub fn new(
        engine: &Engine,
        caller: Caller,
        path: Path,
        since: Option<Revision>,
    ) -> Result<Self> {
        let bell = engine.0.bells.listen(&path);
        let view = engine.view(&caller)?;
        let cursor = since.unwrap_or(view.revision());
        view.state().check_cursor(cursor)?;
        let (engine, scope) = (engine.clone(), Scope::new(path));
        Ok(Self { engine, caller, pace: Pace::default(), bell, scope, cursor })
    }

    /// Whole commits, or none as a progress mark, and the revision up to which all has been given.
    pub async fn next(&mut self) -> Result<(Vec<Shown>, Revision)> {
        loop {
            let is_time = self.pace.wait(self.bell.past(self.cursor)).await;
            // A progress mark from a daemon that is cut off would keep its reader from trying another.
            self.engine.check_in_touch()?;
            let events = self.read()?;
            if is_time || !events.is_empty() {
                return Ok((events, self.cursor));
            }
            // A long stretch with nothing to send must not hold up the thread.
            yield_now().await;
        }
    }

    fn read(&mut self) -> Result<Vec<Shown>> {
        // The view is taken second, so that its rights are no older than the events.
        let (handed, view) = (self.bell.since(self.cursor), self.engine.view(&self.caller)?);
        let events;
        (events, self.cursor) = match handed {
            Some((entries, until)) => (view.show(&self.scope, entries)?, until),
            None => view.changes(&self.scope, self.cursor)?,
        };
        Ok(events)
    }
}

pub struct Follow {
    engine: Engine,
    caller: Caller,
    pace: Pace,
    /// The revision up to which nothing is left to read.
    seen: Revision,
    filter: Filter,
    cursor: Option<EventId>,
}

impl Follow {
    pub fn new(engine: &Engine, caller: Caller, filter: Filter, cursor: &str) -> Result<Self> {
        if filter.until.is_some() {
            return Err(Refusal::invalid(
                "a log that is followed has no end, so it takes no until",
            ));
        }
        let view = engine.view(&caller)?;
        view.require_auditor()?;
        let cursor = (!cursor.is_empty())
            .then(|| EventId::parse(cursor).ok_or_else(crate::read::bad_cursor));
        let cursor = cursor.transpose()?;
        cursor.map_or(Ok(()), |cursor| view.state().check_cursor(cursor.revision))?;
        let (engine, pace) = (engine.clone(), Pace::default());
        Ok(Self { engine, caller, pace, seen: Revision(0), filter, cursor })
    }

    /// Events, or none as a progress mark, and the cursor that follows them.
    pub async fn next(&mut self) -> Result<(Vec<Shown>, String)> {
        loop {
            let is_time = self.pace.wait(self.engine.past(self.seen)).await;
            self.engine.check_in_touch()?;
            let view = self.engine.view(&self.caller)?;
            let (filter, after, until) = (self.filter.clone(), self.cursor, view.revision());
            let (events, stopped_at) =
                view.off_thread(move |view| view.follow(&filter, after)).await?;
            let cursor = stopped_at.unwrap_or(EventId::last(until));
            self.cursor = Some(cursor);
            self.seen = if stopped_at.is_some() { Revision(0) } else { until };
            if is_time || !events.is_empty() {
                return Ok((events, cursor.to_string()));
            }
        }
    }
}
