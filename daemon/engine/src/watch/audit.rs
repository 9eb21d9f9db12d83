//! The audit log as a stream. It is the same read as a list of events, made again whenever the log
//! has grown.

use memhold_core::Result;
use memhold_core::events::EventId;
use memhold_model::{Refusal, Revision};

use super::Stream;
use crate::read::{Cursor, Filter, Size, VisibleEvent, events_after, require_auditor};

pub struct AuditStream {
    stream: Stream,
    /// The revision up to which nothing is left to read.
    seen: Revision,
    filter: Filter,
    cursor: Option<EventId>,
}

impl AuditStream {
    pub(crate) fn new(stream: Stream, filter: Filter, cursor: &Cursor) -> Result<Self> {
        if filter.until.is_some() {
            let message = "a log that is followed has no end, so it takes no until";
            return Err(Refusal::invalid(message));
        }
        let view = stream.view()?;
        require_auditor(&view)?;
        let cursor = cursor.read::<(EventId,)>()?.map(|(id,)| id);
        if let Some(cursor) = cursor {
            view.state().history.check_cursor(cursor.revision)?;
        }
        Ok(Self { stream, seen: Revision(0), filter, cursor })
    }

    /// Gives events, or none as a progress mark, and the cursor that follows them.
    pub async fn next(&mut self, size: Size<VisibleEvent>) -> Result<(Vec<VisibleEvent>, Cursor)> {
        let published = self.stream.reads.published.clone();
        loop {
            let seen = self.seen;
            // If the engine has stopped, taking the view says so.
            let news = async { _ = published.wait_until(|state| state.revision() > seen).await };
            let is_time = self.stream.wait(news).await?;
            let view = self.stream.view()?;
            let (filter, after, until) = (self.filter.clone(), self.cursor, view.revision());
            let (events, stopped_at) =
                view.off_thread(move |view| events_after(view, &filter, after, size)).await?;
            let cursor = stopped_at.unwrap_or(EventId::last(until));
            self.cursor = Some(cursor);
            self.seen = if stopped_at.is_some() { Revision(0) } else { until };
            if is_time || !events.is_empty() {
                return Ok((events, Cursor::of(&[&cursor])));
            }
        }
    }
}
