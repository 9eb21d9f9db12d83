//! The audit log as a stream. It is the same read as a list of events, made again whenever the log
//! has grown.

use memhold_core::Result;
use memhold_core::events::EventId;
use memhold_model::{Refusal, Revision, limits};
use tokio::time::{Instant, timeout_at};

use super::Stream;
use crate::admit::Lane;
use crate::read::{Cursor, Filter, Size, View, VisibleEvent, events_after, require_auditor};

pub struct AuditStream {
    stream: Stream,
    /// The revision up to which nothing is left to read.
    seen: Revision,
    filter: Filter,
    cursor: Option<EventId>,
    /// When it is to reply, even if it has no events.
    next_mark: Instant,
}

impl AuditStream {
    pub(crate) fn new(stream: Stream, filter: Filter, cursor: &Cursor) -> Result<Self> {
        if filter.until.is_some() {
            let message = "a log that is followed has no end, so it takes no until";
            return Err(Refusal::invalid(message));
        }
        let glance = stream.glance()?;
        require_auditor(glance.rights()?)?;
        let cursor = cursor.read::<(EventId,)>()?.map(|(id,)| id);
        if let Some(cursor) = cursor {
            glance.check_cursor(cursor.revision)?;
        }
        drop(glance);
        Ok(Self { stream, seen: Revision(0), filter, cursor, next_mark: Instant::now() })
    }

    /// Gives events, or none as a progress mark, and the cursor that follows them.
    pub async fn next(&mut self, size: Size<VisibleEvent>) -> Result<(Vec<VisibleEvent>, Cursor)> {
        let Stream { reads, membership, caller } = &self.stream;
        loop {
            let seen = self.seen;
            // If the engine has stopped, the read says so.
            let news = reads.published.wait_until(|state| state.revision() > seen);
            let _ = timeout_at(self.next_mark, news).await;
            let owes_mark = Instant::now() >= self.next_mark;
            if owes_mark {
                self.next_mark = Instant::now() + limits::PROGRESS_INTERVAL;
            }
            // A progress mark from a daemon that is cut off would keep its reader from trying another.
            membership.check_in_touch()?;
            let (filter, after) = (self.filter.clone(), self.cursor);
            let read =
                move |view: &View| Ok((events_after(view, &filter, after, size)?, view.revision()));
            let ((events, stopped_at), until) = reads.read(caller, Lane::Ordinary, 0, read).await?;
            let cursor = stopped_at.unwrap_or(EventId::last(until));
            self.cursor = Some(cursor);
            self.seen = if stopped_at.is_some() { Revision(0) } else { until };
            if owes_mark || !events.is_empty() {
                return Ok((events, Cursor::of(&[&cursor])));
            }
        }
    }
}
