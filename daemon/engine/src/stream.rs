//! Watches and the followed audit log.
//!
//! A stream is only a cursor. It reads the published state when its reader asks for more, so a
//! reader that stalls holds no events and slows nobody, and catching up is the same as keeping up.

use memhold_core::Result;
use memhold_core::access::Caller;
use memhold_core::record::EventId;
use memhold_model::{Path, Refusal, Revision, limits};
use tokio::time::{Instant, timeout_at};

use crate::Engine;
use crate::read::{Filter, Scope, Shown};

/// Decides when a stream speaks: at once, whenever it has events, and otherwise now and then.
struct Pace {
    engine: Engine,
    caller: Caller,
    next_mark: Option<Instant>,
}

impl Pace {
    fn new(engine: &Engine, caller: Caller) -> Self {
        Self { engine: engine.clone(), caller, next_mark: None }
    }

    /// Returns `true` if it is time to reply, or else waits for more to read past `seen`.
    async fn is_time(&mut self, has_events: bool, seen: Revision) -> bool {
        let now = Instant::now();
        match self.next_mark {
            Some(mark) if !has_events && now < mark => {
                tokio::task::yield_now().await;
                let _ = timeout_at(mark, self.engine.past(seen)).await;
                false
            }
            _ => {
                self.next_mark = Some(now + limits::PROGRESS_INTERVAL);
                true
            }
        }
    }
}

pub struct Watch {
    pace: Pace,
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
        let view = engine.view(&caller)?;
        let cursor = since.unwrap_or(view.revision());
        view.state().check_cursor(cursor)?;
        Ok(Self { pace: Pace::new(engine, caller), scope: Scope::new(path), cursor })
    }

    /// Whole commits, or none as a progress mark, and the revision up to which all has been given.
    pub async fn next(&mut self) -> Result<(Vec<Shown>, Revision)> {
        loop {
            let events;
            (events, self.cursor) =
                self.pace.engine.view(&self.pace.caller)?.changes(&self.scope, self.cursor)?;
            if self.pace.is_time(!events.is_empty(), self.cursor).await {
                return Ok((events, self.cursor));
            }
        }
    }
}

pub struct Follow {
    pace: Pace,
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
        Ok(Self { pace: Pace::new(engine, caller), filter, cursor })
    }

    /// Events, or none as a progress mark, and the cursor that follows them.
    pub async fn next(&mut self) -> Result<(Vec<Shown>, String)> {
        loop {
            let view = self.pace.engine.view(&self.pace.caller)?;
            let (filter, after, until) = (self.filter.clone(), self.cursor, view.revision());
            let (events, stopped_at) =
                view.off_thread(move |view| view.follow(&filter, after)).await?;
            let cursor = stopped_at.unwrap_or(EventId::last(until));
            self.cursor = Some(cursor);
            let seen = if stopped_at.is_some() { Revision(0) } else { until };
            if self.pace.is_time(!events.is_empty(), seen).await {
                return Ok((events, cursor.to_string()));
            }
        }
    }
}
